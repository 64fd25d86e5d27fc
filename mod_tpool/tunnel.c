/* SPDX-License-Identifier: Apache-2.0 */
/* Handlers write a tunnel's status line straight to the connection, past the
 * request's filters, so a connection filter reads it there. */
#include "tunnel.h"

#include <util_filter.h>

#define PROTOCOL "HTTP/"
#define VERSION_LENGTH (sizeof(PROTOCOL "1.1 ") - 1)
#define STATUS_LENGTH 3

static ap_filter_rec_t *watcher;

static ap_filter_t *watcher_of(const conn_rec *c)
{
    ap_filter_t *f = c->output_filters;

    while (f && f->frec != watcher) {
        f = f->next;
    }
    return f;
}

static void detach_all(const place_t *innermost)
{
    for (const request_rec *r = innermost->r; r; r = place_outer(r)) {
        place_t *place = place_of(r);

        if (place && place_is_held(place)
            && tpool_budget_detach(place_budget(place), &place->ticket)) {
            place_unlist(place);
            if (place->crew) {
                crew_lend(place->crew, 1);
            }
        }
    }
}

static apr_status_t watch_status(ap_filter_t *f, apr_bucket_brigade *bb)
{
    const place_t *place = f->ctx;
    char line[VERSION_LENGTH + STATUS_LENGTH];
    apr_size_t length = sizeof(line);

    if (place && apr_brigade_flatten(bb, line, &length) == APR_SUCCESS
        && length == sizeof(line)) {
        const char *status = line + VERSION_LENGTH;
        const char *opens =
            place->r->method_number == M_CONNECT ? "200" : "101";
        /* An answer to HTTP/0.9, or on a stream, may begin with its body. */
        int is_head = memcmp(line, PROTOCOL, strlen(PROTOCOL)) == 0;

        if (is_head && memcmp(status, opens, STATUS_LENGTH) == 0) {
            f->ctx = NULL;
            detach_all(place);
        }
        else if (!is_head || status[0] != '1') {
            f->ctx = NULL;
        }
    }
    return ap_pass_brigade(f->next, bb);
}

int tunnel_is_asked_for(const request_rec *r)
{
    return r->method_number == M_CONNECT
           || apr_table_get(r->headers_in, "Upgrade");
}

void tunnel_watch(place_t *place)
{
    request_rec *r = place->r;
    ap_filter_t *f;

    if (r->main || !tunnel_is_asked_for(r)) {
        return;
    }
    f = watcher_of(r->connection);
    if (!f) {
        f = ap_add_output_filter_handle(watcher, NULL, r, r->connection);
    }
    f->ctx = place;
}

void tunnel_unwatch(place_t *place)
{
    ap_filter_t *f = watcher_of(place->r->connection);

    if (f && f->ctx == place) {
        f->ctx = NULL;
    }
    if (place->ticket.state == TPOOL_TICKET_DETACHED && place->crew) {
        crew_lend(place->crew, -1);
    }
}

void tunnel_hooks(void)
{
    watcher = ap_register_output_filter("TPOOL_TUNNEL", watch_status, NULL,
                                        AP_FTYPE_CONNECTION);
}
