/* SPDX-License-Identifier: Apache-2.0 */
/* A ledger, budgets and tickets for the suites. */
#ifndef TESTS_BUDGETS_H
#define TESTS_BUDGETS_H

#include "helpers.h"

/* A ticket whose notice raises a latch. */
typedef struct {
    tpool_ticket_t ticket;
    latch_t told;
} guest_t;

/* A ledger in test_pool, with room for eight processes. */
tpool_ledger_t *open_ledger(void);

/* The same, which this process has joined, with a courier. */
tpool_ledger_t *joined_ledger(void);

tpool_budget_conf_t limits(apr_uint32_t running, apr_uint32_t queue_size);
tpool_budget_t *open_budget(tpool_ledger_t *ledger, tpool_budget_conf_t conf);

tpool_ticket_e arrive(tpool_budget_t *budget, guest_t *guest);
void depart(tpool_budget_t *budget, guest_t *guest);

/* Wait for a waiting guest's notice, and return its state. */
tpool_ticket_e verdict(guest_t *guest);

apr_uint64_t tickets(tpool_budget_t *budget, tpool_ticket_e state);

#endif
