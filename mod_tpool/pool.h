/* SPDX-License-Identifier: Apache-2.0 */
/* A named pool, as the configuration defines it. */
#ifndef TPOOL_POOL_H
#define TPOOL_POOL_H

#include "credit.h"
#include "crew.h"

#define POOL_NONE "none"
#define POOL_MAX_POOLS 1000
#define POOL_MAX_NAME 63
#define POOL_MAX_THREADS 10000
#define POOL_MAX_QUEUE 100000

/* The most tickets of one pool. The margin is for tunnels, for requests over
 * the limit, and for rejections that their child has yet to pick up. */
#define POOL_CAPACITY (POOL_MAX_THREADS + POOL_MAX_QUEUE + 20000)

typedef struct {
    apr_uint32_t log_due; /* in seconds of tpool_now() */
    apr_uint32_t unlogged;
} refusals_t;

/* What the module counts for a pool beside its budget, in shared memory. */
typedef struct {
    apr_uint32_t stuck;
    refusals_t refusals[TPOOL_TICKET_STATES];
    _Alignas(64) census_t census[]; /* one for each member of the ledger */
} tally_t;

typedef struct section_t section_t;
typedef tpool_pool_t pool_t;

struct tpool_pool_t {
    const char *name;
    int index; /* for pool_at() */
    const ap_directive_t *where;
    tpool_budget_conf_t limits;
    apr_uint32_t core_threads;
    apr_interval_time_t idle_timeout;
    apr_interval_time_t stuck_time;
    unsigned too_many;       /* whether a refusal is a 429 */
    const char *policy_name; /* under TPOOL_REJECT_CUSTOM */
    const tpool_policy_t *policy;
    const char *overflow_name;
    pool_t *overflow;   /* from check_config on */
    section_t *section; /* defaults for its requests */

    /* From post_config on; they outlast a restart. */
    tpool_budget_t *budget;
    tally_t *tally;

    /* In a child. */
    crew_t crew;
    credit_t credit; /* good while its handlers are quick */
};

/* This generation's pools, in the order of their definition. */
int pool_count(void);
pool_t *pool_at(int index);

/* "open", "paused" or "draining". */
const char *gate_name(tpool_gate_e gate);

/* By name, in any letter case; or NULL. */
pool_t *pool_find(const char *name);

/* While the configuration is read. */
void pool_forget_all(apr_pool_t *pconf);
pool_t *pool_define(const char *name, const ap_directive_t *where);

/* The pool whose section a directive is in, or NULL. */
pool_t *pool_being_defined(const cmd_parms *cmd);

/* In a child: let the crew have threads for the limit now in force. */
void pool_fit_crew(pool_t *pool);

#endif
