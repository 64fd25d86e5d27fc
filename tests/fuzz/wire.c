/* SPDX-License-Identifier: Apache-2.0 */
/* The filters that follow bytes on a connection, which arrive in any pieces. */
#include "fuzz.h"
#include "../../mod_tpool/dismiss.h"
#include "../../mod_tpool/intake.h"
#include "../../mod_tpool/tunnel.h"

#include <mod_core.h>
#include <util_filter.h>

#define STREAMS 8

static apr_bucket_brigade *brigade(const trial_t *trial)
{
    return apr_brigade_create(trial->p, trial->sent->bucket_alloc);
}

static apr_status_t read_all(ap_filter_t *from, apr_bucket_brigade *all)
{
    apr_bucket_brigade *bb = apr_brigade_create(all->p, all->bucket_alloc);
    apr_status_t rv;

    while (!(rv = ap_get_brigade(from, bb, AP_MODE_READBYTES, APR_NONBLOCK_READ,
                                 100))) {
        APR_BRIGADE_CONCAT(all, bb);
    }
    return rv;
}

static void pass_frame(trial_t *trial, int outward, const char *frame,
                       apr_size_t size)
{
    conn_rec *c = trial->r->connection;
    apr_bucket_brigade *bb = brigade(trial);

    trial_scatter(trial, outward ? bb : trial->arriving, frame, size);
    if (outward) {
        apr_brigade_cleanup(trial->sent);
        ap_pass_brigade(c->output_filters, bb);
    }
    else {
        ap_assert(read_all(c->input_filters, bb) == APR_EAGAIN);
    }
    ap_assert(trial_holds(outward ? trial->sent : bb, frame, size));
}

/* A dismissed connection's input ends if, and only if, no stream is open. */
void fuzz_frames(trial_t *trial)
{
    static const char preface[] = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
    conn_rec *c = trial->r->connection;
    unsigned open = 0;
    unsigned newest = 0;

    dismiss_prepare(c);
    pass_frame(trial, 0, preface, strlen(preface));
    while (trial->size) {
        int outward = (int)trial_pick(trial, 2);
        unsigned length = trial_pick(trial, 32) * 9;
        unsigned type = trial_pick(trial, 10);
        unsigned flags = trial_pick(trial, 256);
        unsigned id = trial_pick(trial, STREAMS);
        unsigned char frame[32 * 9] = { 0,    length >> 8, length,
                                        type, flags,       flags & 0x80,
                                        0,    0,           id };

        /* The payload looks like frames. */
        memset(frame + 9, (int)trial_pick(trial, 4), length);
        pass_frame(trial, outward, (const char *)frame, 9 + length);
        if (!outward && type == 1 && id > newest) {
            newest = id;
            open |= 1U << id;
        }
        else if (type == 3 || (outward && type <= 1 && flags & 1)) {
            open &= ~(1U << id);
        }
    }
    dismiss(&(request_rec){ .connection = &(conn_rec){ .master = c } });
    ap_assert(read_all(c->input_filters, brigade(trial))
              == (open ? APR_EAGAIN : APR_EOF));
}

/* A place is given back for a 101, or a CONNECT's 200, and for nothing else. */
void fuzz_tunnel(trial_t *trial)
{
    request_rec *r = trial->r;
    place_t *place = place_make(r, pool_at(0));
    int connect = (int)trial_pick(trial, 2);
    const char *rest = trial->text;
    int watched = 1;
    int opened = 0;

    r->method_number = connect ? M_CONNECT : M_GET;
    apr_table_setn(r->headers_in, "Upgrade", "websocket");
    tpool_budget_enter(place->pool->budget, &place->ticket);
    tunnel_watch(place);
    while (*rest) {
        const char *head = ap_getword_nulls(trial->p, &rest, '\n');
        apr_bucket_brigade *bb = brigade(trial);

        trial_scatter(trial, bb, head, strlen(head));
        apr_brigade_cleanup(trial->sent);
        ap_pass_brigade(r->connection->output_filters, bb);
        ap_assert(trial_holds(trial->sent, head, strlen(head)));
        if (watched && strlen(head) >= strlen("HTTP/1.1 101")) {
            opened = trial_matches(head, connect ? "(?s-i)HTTP/.{4}200.*"
                                                 : "(?s-i)HTTP/.{4}101.*");
            watched = !opened && trial_matches(head, "(?s-i)HTTP/.{4}1.*");
        }
        ap_assert((place->ticket.state == TPOOL_TICKET_DETACHED) == opened);
    }
    tunnel_unwatch(place);
    tpool_budget_leave(place->pool->budget, &place->ticket,
                       TPOOL_TICKET_COMPLETED);
}

/* Whatever is taken in as a chunked body is replayed byte for byte. */
void fuzz_chunks(trial_t *trial)
{
    request_rec *r = trial->r;
    const char *data = trial->data;
    apr_size_t size = trial->size;
    apr_bucket_brigade *all = brigade(trial);
    ap_filter_t *http_in = ap_add_input_filter_handle(
        ap_http_input_filter_handle, NULL, r, r->connection);

    apr_table_setn(r->headers_in, "Transfer-Encoding", "chunked");
    trial_scatter(trial, trial->arriving, data, size);
    intake_begin(place_make(r, pool_at(0)));
    ap_assert(read_all(http_in->next, all) == APR_EAGAIN);
    ap_assert(trial_holds(all, data, size));
}
