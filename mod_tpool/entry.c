/* SPDX-License-Identifier: Apache-2.0 */
#include "entry.h"
#include "lookout.h"
#include "section.h"
#include "tenancy.h"

#define GIVING_WAY apr_time_from_msec(5)

void entry_give_way(pool_t *pool, int (*is_ready)(void))
{
    apr_time_t until = 0;

    while (
        credit_is_good(&pool->credit)
        && (tpool_budget_is_busy(pool->budget) || (is_ready && !is_ready()))) {
        apr_time_t now = tpool_now();

        until = until ? until : now + GIVING_WAY;
        if (now >= until) {
            credit_note(&pool->credit, CREDIT_GOOD / 10);
            return;
        }
        lookout_step_aside();
    }
}

tpool_ticket_e entry_make(pool_t **pool, tpool_ticket_t *ticket, request_rec *r)
{
    int awaited = r || ticket->nested;

    for (;;) {
        pool_t *next = (*pool)->overflow;
        tpool_ticket_e state;

        if (r) {
            section_rank(ticket, r, *pool);
        }
        /* This thread would wait for the place that it has. */
        ticket->nested = awaited && tenancy_in(*pool);
        ticket->may_overflow = next != NULL;
        state = tpool_budget_enter((*pool)->budget, ticket);
        if (!next || state != TPOOL_TICKET_OVERFLOWED) {
            return state;
        }
        *pool = next;
    }
}
