/* SPDX-License-Identifier: Apache-2.0 */
#include "refusal.h"
#include "dismiss.h"
#include "journal.h"

#include <util_filter.h>

/* Close the connection, or the stream, without a response. */
static int discard(request_rec *r)
{
    conn_rec *c = r->connection;

    if (!c->master && c->data_in_output_filters) {
        /* The answers to earlier pipelined requests are still due. */
        apr_bucket_brigade *nothing =
            apr_brigade_create(r->pool, c->bucket_alloc);

        ap_fflush(c->output_filters, nothing);
    }
    r->status = HTTP_SERVICE_UNAVAILABLE;
    c->keepalive = AP_CONN_CLOSE;
    c->aborted = 1;
    return DONE;
}

static int ask_policy(const place_t *place)
{
    pool_t *pool = place->pool;
    tpool_budget_conf_t live;

    if (!pool->policy || place->shows_error) {
        return DECLINED;
    }
    tpool_budget_conf_get(pool->budget, &live);
    return live.reject == TPOOL_REJECT_CUSTOM
               ? pool->policy->answer(place->r, pool, place->ticket.state)
               : DECLINED;
}

int refusal_answer(const place_t *place)
{
    request_rec *r = place->r;
    apr_interval_time_t delay;
    int result;

    journal_ended(place);
    if (!place->shows_error) {
        journal_refusal(place->pool, place->ticket.state, r);
    }
    dismiss(r);
    if (place->ticket.state == TPOOL_TICKET_DISCARDED) {
        return discard(r);
    }
    /* To keep the connection, httpd would read the body at the client's pace.
     */
    if (!r->main && ap_request_has_body(r)) {
        r->connection->keepalive = AP_CONN_CLOSE;
    }
    result = ask_policy(place);
    if (result != DECLINED) {
        return result;
    }
    delay = tpool_budget_retry_after(place->pool->budget);
    apr_table_setn(r->err_headers_out, "Retry-After",
                   apr_off_t_toa(r->pool, apr_time_sec(delay) + 1));
    return place->pool->too_many ? HTTP_TOO_MANY_REQUESTS
                                 : HTTP_SERVICE_UNAVAILABLE;
}
