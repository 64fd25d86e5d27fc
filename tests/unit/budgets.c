/* SPDX-License-Identifier: Apache-2.0 */
#include "budgets.h"

tpool_ledger_t *open_ledger(void)
{
    tpool_ledger_t *ledger = NULL;

    EXPECT_OK(tpool_ledger_create(&ledger, 8, test_pool));
    return ledger;
}

tpool_ledger_t *joined_ledger(void)
{
    tpool_ledger_t *ledger = open_ledger();

    EXPECT_OK(tpool_ledger_join(NULL, ledger, 1, test_pool));
    return ledger;
}

tpool_budget_conf_t limits(apr_uint32_t running, apr_uint32_t queue_size)
{
    return (tpool_budget_conf_t){ .max_running = running,
                                  .queue_size = queue_size,
                                  .queue_timeout = TPOOL_FOREVER };
}

tpool_budget_t *open_budget(tpool_ledger_t *ledger, tpool_budget_conf_t conf)
{
    tpool_budget_t *budget = NULL;

    EXPECT_OK(tpool_budget_create(&budget, ledger, &conf, 200000));
    return budget;
}

static void note_verdict(tpool_ticket_t *ticket)
{
    latch_raise(ticket->arg);
}

tpool_ticket_e arrive(tpool_budget_t *budget, guest_t *guest)
{
    guest->ticket.notify = note_verdict;
    guest->ticket.arg = &guest->told;
    return tpool_budget_enter(budget, &guest->ticket);
}

void depart(tpool_budget_t *budget, guest_t *guest)
{
    tpool_budget_leave(budget, &guest->ticket, TPOOL_TICKET_COMPLETED);
}

tpool_ticket_e verdict(guest_t *guest)
{
    return latch_await(&guest->told, 1) ? guest->ticket.state
                                        : TPOOL_TICKET_WAITING;
}

apr_uint64_t tickets(tpool_budget_t *budget, tpool_ticket_e state)
{
    tpool_budget_stats_t stats;

    tpool_budget_stats_get(budget, &stats);
    return stats.counts.tickets[state];
}
