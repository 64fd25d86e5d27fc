/* SPDX-License-Identifier: Apache-2.0 */
/* The meter: a budget's traffic over time. It has no thread or timer: whoever
 * takes the budget's lock first closes the seconds that have passed. */
#ifndef TPOOL_METER_PRIVATE_H
#define TPOOL_METER_PRIVATE_H

#include "tpool_budget.h"

/* In shared memory, under the budget's lock. */
typedef struct {
    apr_time_t born;
    apr_time_t now;            /* of the last tick */
    apr_time_t second_ends;    /* of the open second */
    apr_uint32_t most_running; /* in it */
    apr_uint32_t most_waiting;
    tpool_traffic_t total;
    tpool_traffic_t marks[2]; /* `total` at two earlier times, older first */
    tpool_second_t ends[TPOOL_HISTORY]; /* a ring; counts since birth */
} meter_t;

void meter_start(meter_t *meter, apr_time_t now);

/* Before anything changes. */
void meter_tick(meter_t *meter, const tpool_budget_counts_t *counts,
                apr_uint32_t limit, apr_time_t now);

void meter_traffic(const meter_t *meter, tpool_traffic_t *total,
                   tpool_traffic_t *recent);

/* As tpool_budget_history(). */
int meter_history(const meter_t *meter, const tpool_budget_counts_t *counts,
                  apr_uint32_t limit, tpool_second_t *seconds, int room);

/* The sum of the states that are rejections. */
apr_uint64_t meter_rejected(const tpool_budget_counts_t *counts);

#endif
