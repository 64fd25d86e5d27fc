/* SPDX-License-Identifier: Apache-2.0 */
#include "status.h"
#include "admin.h"
#include "asset.h"
#include "describe.h"
#include "page.h"
#include "scrape.h"

#include <http_protocol.h>
#include <http_request.h>
#include <mod_status.h>

#include <errno.h>

static int say(request_rec *r, int status, const char *text)
{
    r->status = status;
    ap_set_content_type(r, "text/plain; charset=utf-8");
    ap_rvputs(r, text, "\n", NULL);
    return OK;
}

static int show_health(request_rec *r, const snapshot_t *snapshot)
{
    apr_array_header_t *names = apr_array_make(r->pool, 4, sizeof(char *));

    for (int i = 0; i < snapshot->count; i++) {
        if (!snapshot->pools[i].available) {
            APR_ARRAY_PUSH(names, const char *) = snapshot->pools[i].pool->name;
        }
    }
    if (!names->nelts) {
        return say(r, HTTP_OK, "available");
    }
    return say(r, HTTP_SERVICE_UNAVAILABLE,
               apr_pstrcat(r->pool, "unavailable: ",
                           apr_array_pstrcat(r->pool, names, ' '), NULL));
}

static int show(request_rec *r, const apr_table_t *query)
{
    const char *health = apr_table_get(query, "health");
    const char *name =
        health && *health ? health : apr_table_get(query, "pool");
    const pool_t *only = name ? pool_find(name) : NULL;
    const snapshot_t *snapshot;

    if (apr_table_get(query, "asset")) {
        return asset_send(r, query);
    }
    if (name && !only) {
        return say(r, HTTP_NOT_FOUND,
                   apr_psprintf(r->pool, "there is no pool '%s'", name));
    }
    snapshot = snapshot_take(only, r->pool);
    if (health) {
        return show_health(r, snapshot);
    }
    errno = 0;
    if (apr_table_get(query, "json")) {
        unsigned parts =
            (apr_table_get(query, "detail") ? DESCRIBE_DETAIL : 0)
            | (apr_table_get(query, "history") ? DESCRIBE_HISTORY : 0);

        return parts ? describe_send(r, describe(r, snapshot, parts))
                     : describe_send_figures(r, snapshot);
    }
    if (apr_table_get(query, "prometheus")) {
        ap_set_content_type(r, "text/plain; version=0.0.4; charset=utf-8");
        scrape_prometheus(r, snapshot);
    }
    else if (apr_table_get(query, "auto")) {
        ap_set_content_type(r, "text/plain; charset=utf-8");
        scrape_auto(r, snapshot);
    }
    else {
        return page_send(r, snapshot, query);
    }
    return OK;
}

/* ap_args_to_table() gives a bare word the value "1", which may name a pool. */
static apr_table_t *read_query(request_rec *r)
{
    apr_table_t *query = apr_table_make(r->pool, 4);

    for (const char *rest = r->args ? r->args : ""; *rest;) {
        char *value = ap_getword(r->pool, &rest, '&');
        const char *key = ap_getword_nc(r->pool, &value, '=');

        ap_unescape_urlencoded(value);
        apr_table_setn(query, key, value);
    }
    return query;
}

/* The browser goes back to the page, so that reloading it repeats nothing. */
static int change(request_rec *r, const apr_table_t *query)
{
    const char *error;
    int status = admin_apply(r, &error);

    /* A filter that refuses the body has answered already. */
    if (status == AP_FILTER_ERROR) {
        return status;
    }
    if (status != OK) {
        return say(r, status, error);
    }
    if (apr_table_get(query, "json")) {
        return show(r, query);
    }
    apr_table_setn(r->headers_out, "Location",
                   apr_pstrcat(r->pool, "?", r->args, NULL));
    return say(r, HTTP_SEE_OTHER, "done");
}

static int handle(request_rec *r)
{
    if (strcmp(r->handler, STATUS_HANDLER) != 0) {
        return DECLINED;
    }
    apr_table_setn(r->headers_out, "Cache-Control", "no-store");
    apr_table_setn(r->headers_out, "X-Content-Type-Options", "nosniff");
    ap_allow_standard_methods(r, REPLACE_ALLOW, M_GET, M_POST, M_OPTIONS, -1);
    switch (r->method_number) {
    case M_GET:
    case M_OPTIONS: /* HAProxy's default for a health check */
        return show(r, read_query(r));
    case M_POST:
        return change(r, read_query(r));
    default:
        return HTTP_METHOD_NOT_ALLOWED;
    }
}

static int add_to_server_status(request_rec *r, int flags)
{
    if (pool_count()) {
        (flags & AP_STATUS_SHORT ? scrape_auto : page_section)(
            r, snapshot_take(NULL, r->pool));
    }
    return OK;
}

void status_hooks(void)
{
    ap_hook_handler(handle, NULL, NULL, APR_HOOK_MIDDLE);
    APR_OPTIONAL_HOOK(ap, status_hook, add_to_server_status, NULL, NULL,
                      APR_HOOK_MIDDLE);
}
