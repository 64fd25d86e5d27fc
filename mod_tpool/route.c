/* SPDX-License-Identifier: Apache-2.0 */
#include "route.h"
#include "section.h"
#include "tenancy.h"
#include "inplace.h"
#include "offload.h"
#include "status.h"

#include <http_request.h>
#include <mod_rewrite.h>

static pool_t errors = { .name = "(errors)", .overflow_name = POOL_NONE };

pool_t *route_error_pool(void)
{
    return &errors;
}

/* Whether it is the error document of a request that has been to this pool. */
static int shows_error(const pool_t *pool, const request_rec *r)
{
    int in_error = 0;

    for (const request_rec *outer; (outer = place_outer(r)); r = outer) {
        const place_t *place = place_of(outer);

        in_error |= outer == r->prev && outer->status != HTTP_OK;
        for (const pool_t *at = pool; in_error && place && at;
             at = at->overflow) {
            if (place->pool == at) {
                return 1;
            }
        }
    }
    return 0;
}

static int is_static_page(const request_rec *r)
{
    return r->finfo.filetype == APR_REG
           && (AP_IS_DEFAULT_HANDLER_NAME(r->handler)
               || strcmp(r->handler, "text/html") == 0
               || strcmp(r->handler, "text/plain") == 0);
}

/* An error document must be served though its pool is full, and counts for
 * nothing there. One that needs the slow backend would still take every
 * worker, so those have a small limit of their own. */
static int serve_error_document(request_rec *r, pool_t *pool)
{
    place_t *place;

    if (is_static_page(r) || pool->limits.dry_run) {
        return DECLINED;
    }
    place = place_make(r, pool);
    place->shows_error = 1;
    return inplace_serve(place);
}

/* Whether mod_rewrite's handler will take the request, to redirect it. */
static int is_rewritten(const request_rec *r)
{
    static const char prefix[] = "redirect:";

    return strcmp(r->handler, REWRITE_REDIRECT_HANDLER_NAME) == 0 && r->filename
           && strncmp(r->filename, prefix, sizeof(prefix) - 1) == 0;
}

/* A rewrite does no work of its own, so only its target takes a place. */
static int pass_through(request_rec *r, pool_t *pool)
{
    place_t *place = place_make(r, NULL);

    place->fallback = pool;
    return offload_possible(r) ? offload_through_rewrite(place) : DECLINED;
}

static pool_t *pool_for(request_rec *r)
{
    pool_t *pool = section_pool(r);
    const place_t *before = r->prev ? place_of(r->prev) : NULL;

    pool = !pool && before ? before->fallback : pool;
    tpool_run_pool_choose(r, &pool);
    return pool;
}

/* A dry run leaves handlers on the server's workers, which bound them. */
static int serve(place_t *place)
{
    return offload_possible(place->r) && !place->pool->limits.dry_run
               ? offload_serve(place)
               : inplace_serve(place);
}

int route_continue(request_rec *r, pool_t *pool, tpool_handler_fn fn,
                   void *baton)
{
    place_t *outer = place_of(r);
    place_t *place;
    int result;

    if (!pool || tenancy_in(pool)) {
        return fn(r, baton);
    }
    place = place_make(r, pool);
    place->fn = fn;
    place->baton = baton;
    place->is_inner = outer && place_is_held(outer);
    result = serve(place);
    if (outer) {
        ap_set_module_config(r->request_config, &tpool_module, outer);
    }
    return result;
}

static int route(request_rec *r)
{
    pool_t *pool = pool_for(r);

    if (is_rewritten(r)) {
        return pass_through(r, pool);
    }
    if (!pool || strcmp(r->handler, STATUS_HANDLER) == 0 || tenancy_in(pool)) {
        return DECLINED;
    }
    return shows_error(pool, r) ? serve_error_document(r, pool)
                                : serve(place_make(r, pool));
}

void route_hooks(void)
{
    ap_hook_handler(route, NULL, NULL, PLACE_HOOK_ORDER);
}
