/* SPDX-License-Identifier: Apache-2.0 */
#include "inplace.h"
#include "connection.h"
#include "entry.h"
#include "tenancy.h"

/* Nothing tells a waiting thread that its client has left, so it looks. */
#define LOOK_INTERVAL apr_time_from_msec(50)

static unsigned workers_held(const request_rec *r)
{
    const conn_rec *c = r->connection;

    /* An outer place already accounts for this thread. */
    if (tenancy_in(NULL)) {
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

    while (tpool_budget_wait(place_budget(place), &place->ticket, interval)
           == TPOOL_TICKET_WAITING) {
        if (place_is_deserted(place)) {
            tpool_budget_withdraw(place_budget(place), &place->ticket);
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
    if (place->shows_error) {
        tpool_budget_enter(place_budget(place), &place->ticket);
    }
    else {
        entry_give_way(place->pool, NULL);
        place->ticket.holds = workers_held(place->r);
        entry_make(&place->pool, &place->ticket, place->r);
    }
    return inplace_run(place);
}
