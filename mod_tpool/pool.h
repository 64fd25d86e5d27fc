/* SPDX-License-Identifier: Apache-2.0 */
/* A named pool, as the configuration defines it. */
#ifndef TPOOL_POOL_H
#define TPOOL_POOL_H

#include "crew.h"

#define POOL_MAX_POOLS 1000
#define POOL_MAX_NAME 63
#define POOL_MAX_THREADS 10000
#define POOL_MAX_QUEUE 100000

typedef struct {
    const char *name;
    const ap_directive_t *where;
    tpool_budget_conf_t limits;
    apr_uint32_t core_threads;
    apr_interval_time_t idle_timeout;
    int used; /* by a TPoolUse */

    /* From post_config on; they outlast a restart. */
    tpool_budget_t *budget;
    census_t *census; /* one for each member of the ledger */

    /* In a child that offloads. */
    crew_t crew;
} pool_t;

/* This generation's pools, in the order of their definition. */
int pool_count(void);
pool_t *pool_at(int index);

/* Whether any TPoolUse names a pool. */
int pool_any_used(void);

/* By name, in any letter case; or NULL. */
pool_t *pool_find(const char *name);

/* While the configuration is read. */
void pool_forget_all(apr_pool_t *pconf);
pool_t *pool_define(const char *name, const ap_directive_t *where);

#endif
