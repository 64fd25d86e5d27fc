/* SPDX-License-Identifier: Apache-2.0 */
/* What the ledger and the courier ask of a budget. */
#ifndef TPOOL_BUDGET_PRIVATE_H
#define TPOOL_BUDGET_PRIVATE_H

#include "roll.h"

struct tpool_budget_t {
    roll_t roll;
    apr_pool_t *pool;
    /* When this process's courier must next look for waiters that have timed
     * out. Written under the roll's lock. */
    atomic_u64 alarm;
};

/* Time waiters out, and deliver this process's mail. Returns the alarm. */
apr_time_t budget_attend(tpool_budget_t *budget);

/* End this process's waits, and deliver its mail. */
void budget_abandon_mine(tpool_budget_t *budget);

/* Take back what a dead member held, and pass on what it had yet to say. */
void budget_reap(tpool_budget_t *budget, apr_uint32_t member);

#endif
