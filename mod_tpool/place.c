/* SPDX-License-Identifier: Apache-2.0 */
#include "place.h"
#include "journal.h"
#include "refusal.h"
#include "route.h"
#include "tenancy.h"
#include "tunnel.h"

#include <http_connection.h>
#include <http_protocol.h>
#include <http_request.h>

#include <apr_portable.h>

#include <poll.h>

/* A pool is quick while two handlers in three take less, in microseconds. */
#define QUICK 200
#define SLOW_COST 2

place_t *place_make(request_rec *r, pool_t *pool)
{
    place_t *place = apr_pcalloc(r->pool, sizeof(*place));

    place->r = r;
    place->pool = pool;
    ap_set_module_config(r->request_config, &tpool_module, place);
    return place;
}

tpool_budget_t *place_budget(const place_t *place)
{
    return place->shows_error ? route_error_pool()->budget
                              : place->pool->budget;
}

place_t *place_of(const request_rec *r)
{
    return ap_get_module_config(r->request_config, &tpool_module);
}

request_rec *place_outer(const request_rec *r)
{
    return r->prev ? r->prev : r->main;
}

int place_is_held(const place_t *place)
{
    return place->ticket.state >= TPOOL_TICKET_RUNNING
           && place->ticket.state <= TPOOL_TICKET_DETACHED;
}

/* A client may send a POST and hang up, and mean it. But the body of an
 * HTTP/2 stream goes with the stream. */
int place_is_droppable(const place_t *place)
{
    request_rec *first = place->r;

    while (place_outer(first)) {
        first = place_outer(first);
    }
    return first->method_number == M_GET
           || (first->connection->master && ap_request_has_body(first));
}

int place_is_deserted(const place_t *place)
{
    conn_rec *c = place->r->connection;
    struct pollfd client = { .events = POLLRDHUP };

    if (!place_is_droppable(place)) {
        return 0;
    }
    if (c->aborted || c->master) {
        return c->aborted != 0;
    }
    apr_os_sock_get(&client.fd, ap_get_conn_socket(c));
    return poll(&client, 1, 0) > 0;
}

int place_run_handlers(request_rec *r)
{
    const apr_array_header_t *hooks = ap_hook_get_handler();
    int result = DECLINED;
    int is_later = 0;

    for (int i = 0; i < hooks->nelts && result == DECLINED; i++) {
        const ap_LINK_handler_t *hook =
            &APR_ARRAY_IDX(hooks, i, const ap_LINK_handler_t);

        if (is_later) {
            result = hook->pFunc(r);
        }
        else {
            is_later = hook->nOrder == PLACE_HOOK_ORDER
                       && strcmp(hook->szName, tpool_module.name) == 0;
        }
    }
    return result == DECLINED ? HTTP_INTERNAL_SERVER_ERROR : result;
}

void place_unlist(place_t *place)
{
    if (place->post) {
        board_remove(place->post, place->pool, place->ticket.ran);
        place->post = NULL;
    }
}

static int run(const place_t *place)
{
    request_rec *r = place->r;
    apr_time_t began = tpool_now();
    tenancy_t tenancy;
    int result;

    tenancy_begin(&tenancy, place->pool);
    result = tpool_run_pool_pre_handler(r, place->pool);
    if (result == OK) {
        result = place->fn ? place->fn(r, place->baton) : place_run_handlers(r);
    }
    result = result == DECLINED ? HTTP_INTERNAL_SERVER_ERROR : result;
    tpool_run_pool_post_handler(r, place->pool, result);
    tenancy_end(&tenancy);
    credit_note(&place->pool->credit,
                tpool_now() - began > QUICK ? SLOW_COST : 0);
    return result;
}

int place_serve(place_t *place, int waited)
{
    int result;

    if (waited && place_is_held(place) && place_is_deserted(place)) {
        tpool_budget_leave(place_budget(place), &place->ticket,
                           TPOOL_TICKET_ABANDONED);
    }
    journal_waited(place);
    if (!place_is_held(place)) {
        return refusal_answer(place);
    }
    tpool_budget_watch(place_budget(place), &place->ticket);
    place->post = board_post(place->pool, place->r);
    tunnel_watch(place);
    result = run(place);
    tunnel_unwatch(place);
    tpool_budget_leave(place_budget(place), &place->ticket,
                       TPOOL_TICKET_COMPLETED);
    place_unlist(place);
    journal_ended(place);
    return result;
}
