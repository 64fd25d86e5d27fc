/* SPDX-License-Identifier: Apache-2.0 */
#include "entry.h"
#include "section.h"
#include "tenancy.h"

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
