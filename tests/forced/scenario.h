/* SPDX-License-Identifier: Apache-2.0 */
/* What scenarios share. Each must pass under any schedule, and whichever
 * request for memory or a thread fails. */
#ifndef FORCED_SCENARIO_H
#define FORCED_SCENARIO_H

#include "faults.h"
#include "turns.h"

#include <tpool.h>

#define EACH_SCENARIO(name) void name(void);
#include "scenarios.h"
#undef EACH_SCENARIO

/* A call that succeeds; or that reports a fault, and then succeeds again. */
#define MUST(call) CHECK(recovers(call) ? (call) == APR_SUCCESS : true)

/* False for success. Anything else must be excused, and ends the faults. */
bool recovers(apr_status_t status);

/* Whether a status is the clear report of a fault that did happen. */
bool excused(apr_status_t status);

/* Wait for a future, which the caller still holds. */
apr_status_t outcome(tpool_future_t *future);

/* Wait for a future, and release it. */
apr_status_t collect(tpool_future_t *future);

/* A task's argument, which records what became of the task. */
typedef struct {
    int ran;
    int dropped;
    int kept; /* by its submitter */
} chore_t;

chore_t *chore_make(void);
apr_status_t chore_run(void *chore, void **result);
apr_status_t chore_exit(void *chore, void **result);
/* Runs until it is interrupted. */
apr_status_t chore_doze(void *chore, void **result);

/* Submit a new chore. Returns its future, or NULL if it is refused. */
tpool_future_t *chore_offer(tpool_t *tp, tpool_task_fn fn);

/* Sleep until a count, which count_up() raises, has reached `wanted`. */
void count_await(const int *count, int wanted);
void count_up(int *count);

/* Let up to some tens of microseconds pass. */
void dawdle(void);

/* Run a function beside the scenario, until rivals_join(). */
void rival(void *(*fn)(void *), void *arg);
void rivals_join(void);

/* An APR pool with its own allocator, whose block is nearly used up. */
apr_pool_t *memory_make(void);

/* Small settings of any kind, with the policy TPOOL_REJECT_BLOCK. */
tpool_conf_t any_conf(void);

/* A pool in `memory`, whose drops the chores record. */
tpool_t *pool_make(tpool_conf_t conf);

/* Shut it down, and check its counters. */
void pool_finish(tpool_t *tp);

/* It lasts for one run. */
extern apr_pool_t *memory;

/* Run a scenario, and check that each chore ended exactly once. */
void scenario_run(void (*scenario)(void));

#endif
