/* SPDX-License-Identifier: Apache-2.0 */
/* The sizer moves a budget's limit to where its work just begins to slow down.
 * It is in shared memory, under the budget's lock. */
#ifndef TPOOL_SIZER_H
#define TPOOL_SIZER_H

#include "knee.h"
#include "pace.h"

/* What has been measured at the present limit. Times are in microseconds. */
typedef struct {
    double runs;
    double sum;     /* of their times */
    double squares; /* of the step from each time to the next */
    double length;
    double busy;    /* the number running, summed over time */
    double crowded; /* its square, likewise */
} trial_t;

typedef struct {
    trial_t trial;
    apr_time_t ticked;
    apr_uint32_t settling; /* runs still to pass before the trial begins */
    apr_uint64_t trials;
    int is_rising;
    double last_run;
    double last_mean;
    double variety; /* the variance of run times, over their mean squared */
    knee_t knee;
} sizer_t;

/* The limit under new settings. `limit` is the one that the sizer had set, or
 * 0 if it was off. */
apr_uint32_t sizer_start(sizer_t *sizer, const tpool_budget_conf_t *conf,
                         apr_uint32_t limit);

/* So many have been running since the last tick. */
void sizer_tick(sizer_t *sizer, apr_time_t now, double running);

/* A run ends, which `scene` still counts. Returns the limit. */
apr_uint32_t sizer_ran(sizer_t *sizer, const scene_t *scene,
                       apr_interval_time_t ran);

#endif
