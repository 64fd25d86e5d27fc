/* SPDX-License-Identifier: Apache-2.0 */
#include "inplace.h"
#include "connection.h"

/* Nothing tells a waiting thread that its client has left, so it looks. */
#define LOOK_INTERVAL apr_time_from_msec(50)

/* Whether an outer request's place already accounts for this thread. */
static int is_nested(const request_rec *r)
{
    while ((r = place_outer(r))) {
        const place_t *outer = place_of(r);

        if (outer && place_is_held(outer)) {
            return 1;
        }
    }
    return 0;
}

static unsigned workers_held(const request_rec *r)
{
    const conn_rec *c = r->connection;

    if (is_nested(r)) {
        return 0;
    }
    if (!c->master) {
        return TPOOL_HOLDING(TPOOL_HOLD_SHARED);
    }
    return TPOOL_HOLDING(TPOOL_HOLD_LOCAL)
           | (connection_kept(c->master) ? 0
                                         : TPOOL_HOLDING(TPOOL_HOLD_SHARED));
}

static void await_turn(place_t *place)
{
    apr_interval_time_t interval =
        place_is_droppable(place) ? LOOK_INTERVAL : TPOOL_FOREVER;

    while (tpool_budget_wait(place->budget, &place->ticket, interval)
           == TPOOL_TICKET_WAITING) {
        if (place_is_deserted(place)) {
            tpool_budget_withdraw(place->budget, &place->ticket);
        }
    }
}

int inplace_run(place_t *place)
{
    const kept_t *kept = connection_kept(place->r->connection);
    int waits = place->ticket.state == TPOOL_TICKET_WAITING;
    /* The keepers are few, and other connections need them meanwhile. */
    crew_t *crew =
        kept && kept->crew == kept->home && (waits || place_is_held(place))
            ? kept->crew
            : NULL;
    int result;

    if (crew) {
        crew_lend(crew, 1);
    }
    if (waits) {
        await_turn(place);
    }
    result = place_serve(place, waits);
    if (crew) {
        crew_lend(crew, -1);
    }
    return result;
}

int inplace_serve(place_t *place)
{
    if (place->budget == place->pool->budget) {
        place->ticket.holds = workers_held(place->r);
    }
    tpool_budget_enter(place->budget, &place->ticket);
    return inplace_run(place);
}
