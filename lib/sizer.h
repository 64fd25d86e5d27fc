/* SPDX-License-Identifier: Apache-2.0 */
/* The sizer moves a budget's limit to where its work just begins to slow down.
 * It is in shared memory, under the budget's lock. */
#ifndef TPOOL_SIZER_H
#define TPOOL_SIZER_H

#include "pace.h"

/* All zeroes knows nothing yet. Times are in microseconds. */
typedef struct {
    double base;   /* the run time without a load */
    double growth; /* the last step up, as a share of the limit */

    /* The trial of the present limit. */
    apr_uint32_t settling; /* runs still to pass before it counts any */
    apr_uint32_t pressed;  /* runs that ended with the limit reached */
    apr_time_t began;
    double runs;
    double sum;
    double squares;

    /* Where the limit was before it began to go down; 0 if it has not. */
    apr_uint32_t high_limit;
    double high_run;

    apr_uint32_t probed_from; /* the limit to go back to; 0 for no probe */
    apr_uint32_t probe_in;    /* trials */
    apr_time_t probe_at;
} sizer_t;

/* The limit under new settings. `limit` is the one that the sizer had set, or
 * 0 if it was off. */
apr_uint32_t sizer_start(sizer_t *sizer, const tpool_budget_conf_t *conf,
                         apr_uint32_t limit);

/* A run ends, which `scene` still counts. Returns the limit. */
apr_uint32_t sizer_ran(sizer_t *sizer, const scene_t *scene,
                       apr_interval_time_t ran);

#endif
