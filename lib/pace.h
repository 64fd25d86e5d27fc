/* SPDX-License-Identifier: Apache-2.0 */
/* The pace: how fast a budget's queue drains, and what follows from that. All
 * in shared memory, under the budget's lock. */
#ifndef TPOOL_PACE_H
#define TPOOL_PACE_H

#include "tpool_budget.h"

/* In a dry run, the queue that a limit would have. */
typedef struct {
    double waiting;
    apr_time_t at;
} shadow_t;

typedef struct {
    double run;          /* a moving mean, in microseconds; 0 for none yet */
    apr_time_t moved_at; /* when a ticket last started */
    apr_uint64_t draws;

    /* Since the queue was last empty. */
    apr_time_t since;
    apr_int64_t excess; /* arrivals less starts: a plain queue's length */
    apr_int64_t earlier_excess;
    apr_time_t compared_at;
    int standing;
    int shrinking;

    shadow_t shadow;
} pace_t;

/* A budget at one moment. */
typedef struct {
    const tpool_budget_conf_t *conf;
    apr_time_t now;
    apr_uint32_t limit;
    apr_uint32_t running;
    apr_uint32_t waiting;
    apr_time_t oldest; /* when the longest waiter came */
} scene_t;

void pace_ran(pace_t *pace, apr_interval_time_t ran);

/* A newcomer finds no place. */
void pace_crowded(pace_t *pace, const scene_t *scene);

/* A ticket starts. */
void pace_started(pace_t *pace, apr_time_t now, int waited);

/* Under TPOOL_QUEUE_ADAPTIVE: whether the newest go first. */
int pace_newest_first(pace_t *pace, const scene_t *scene);

/* The same: waiters that came before the time returned are to be shed. */
apr_time_t pace_stale_before(const pace_t *pace, const scene_t *scene);

/* As tpool_budget_retry_after(). */
apr_interval_time_t pace_retry_after(pace_t *pace, const scene_t *scene);

/* In a dry run: what a newcomer would have been told. */
tpool_ticket_e pace_rehearse(const pace_t *pace, shadow_t *shadow,
                             const scene_t *scene);

#endif
