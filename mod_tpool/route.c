/* SPDX-License-Identifier: Apache-2.0 */
#include "route.h"
#include "directives.h"
#include "inplace.h"
#include "offload.h"
#include "status.h"

#include <http_request.h>
#include <mod_rewrite.h>

static pool_t errors = { .name = "(errors)" };

pool_t *route_error_pool(void)
{
    return &errors;
}

typedef enum {
    FIRST_VISIT,
    HOLDS_PLACE,
    SHOWS_ERROR /* the error document of a request that has been here */
} visit_e;

static visit_e visit_to(const pool_t *pool, const request_rec *r)
{
    int in_error = 0;

    for (const request_rec *outer; (outer = place_outer(r)); r = outer) {
        const place_t *place = place_of(outer);

        in_error |= outer == r->prev && outer->status != HTTP_OK;
        if (place && place->pool == pool) {
            if (place_is_held(place)) {
                return HOLDS_PLACE;
            }
            if (in_error) {
                return SHOWS_ERROR;
            }
        }
    }
    return FIRST_VISIT;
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

    if (is_static_page(r)) {
        return DECLINED;
    }
    place = place_make(r, pool);
    place->budget = errors.budget;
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

static pool_t *pool_for(const request_rec *r)
{
    pool_t *pool = directives_pool(r);
    const place_t *before = r->prev ? place_of(r->prev) : NULL;

    return !pool && before ? before->fallback : pool;
}

static int route(request_rec *r)
{
    pool_t *pool = pool_for(r);

    if (is_rewritten(r)) {
        return pass_through(r, pool);
    }
    if (!pool || strcmp(r->handler, STATUS_HANDLER) == 0) {
        return DECLINED;
    }
    switch (visit_to(pool, r)) {
    case HOLDS_PLACE:
        return DECLINED;
    case SHOWS_ERROR:
        return serve_error_document(r, pool);
    default:
        return offload_possible(r) ? offload_serve(place_make(r, pool))
                                   : inplace_serve(place_make(r, pool));
    }
}

void route_hooks(void)
{
    ap_hook_handler(route, NULL, NULL, PLACE_HOOK_ORDER);
}
