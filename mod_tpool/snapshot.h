/* SPDX-License-Identifier: Apache-2.0 */
/* A snapshot: the pools' figures, from which every report is made. */
#ifndef TPOOL_SNAPSHOT_H
#define TPOOL_SNAPSHOT_H

#include "pool.h"

/* In order of gravity. */
typedef enum {
    VERDICT_HEALTHY,
    VERDICT_QUEUEING,
    VERDICT_REJECTING,
    VERDICT_STUCK
} verdict_e;

/* One pool. Times and rates are in millionths. */
typedef struct {
    const pool_t *pool;
    tpool_budget_stats_t stats;
    verdict_e verdict;
    apr_uint32_t available; /* what the health address says */
    apr_uint32_t threads;
    apr_uint32_t stuck;
    apr_uint32_t stuck_total;
    apr_uint64_t arrival_rate; /* each a second, over the last ten */
    apr_uint64_t completion_rate;
    apr_uint64_t rejection_rate;
    apr_uint64_t timeout_rate;
    apr_uint64_t wait[3]; /* p50, p95 and p99 of the recent traffic */
    apr_uint64_t run[3];
} reading_t;

typedef struct {
    reading_t *pools;
    int count;
    census_t connections; /* the kept ones, and their threads */
} snapshot_t;

/* Of one pool, or with NULL of all. */
snapshot_t *snapshot_take(const pool_t *only, apr_pool_t *p);

const char *verdict_name(verdict_e verdict);

#endif
