/* SPDX-License-Identifier: Apache-2.0 */
/**
 * @file tpool_meter.h
 * What a budget measures of its work. These are plain values: any thread may
 * use its own. Include tpool.h, not this file.
 */
#ifndef TPOOL_METER_H
#define TPOOL_METER_H

#include "tpool_base.h"

#ifdef __cplusplus
extern "C" {
#endif

/** One bucket for zero, ten a decade from 10 us to 800 s, and one above. */
#define TPOOL_TIME_BUCKETS 82

/** A histogram of times. All zeroes is an empty one. */
typedef struct {
    /** How many times are in it. */
    apr_uint64_t count;
    /** Their sum, in microseconds. */
    apr_uint64_t sum;
    /** How many are above the bound before, and at most the bucket's own. */
    apr_uint64_t buckets[TPOOL_TIME_BUCKETS];
} tpool_times_t;

/** @return A bucket's upper bound; TPOOL_FOREVER for the last. */
TPOOL_API apr_interval_time_t tpool_times_bound(int bucket);

/** Count a time. A negative one counts as zero. */
TPOOL_API void tpool_times_add(tpool_times_t *times, apr_interval_time_t time);

/**
 * Estimate a quantile, by interpolation within its bucket.
 * @param times The histogram.
 * @param share From 0 to 1, such as 0.99.
 * @return The time, or 0 for an empty histogram.
 */
TPOOL_API apr_interval_time_t tpool_times_quantile(const tpool_times_t *times,
                                                   double share);

/** A budget's work over some stretch of time. Times are in microseconds. */
typedef struct {
    /** The length of the stretch. */
    apr_uint64_t span;
    /** Tickets presented. */
    apr_uint64_t arrived;
    /** The wait of each ticket that was not turned away on arrival. */
    tpool_times_t waited;
    /** The time that each completed ticket had its place. */
    tpool_times_t ran;
    /** Runs that tpool_budget_watch() sampled. The next three are their sums.
     */
    apr_uint64_t samples;
    /** Time on a processor. */
    apr_uint64_t computing;
    /** Time ready to run, but waiting for a processor. */
    apr_uint64_t runnable;
    /** Time waiting for anything else. */
    apr_uint64_t blocked;
} tpool_traffic_t;

/** How many seconds a budget remembers. */
#define TPOOL_HISTORY 300

/** One second in the life of a budget. Times are in microseconds. */
typedef struct {
    apr_uint32_t span;      /**< Its length: less for the first and the last. */
    apr_uint32_t limit;     /**< The limit on running tickets, at its end. */
    apr_uint32_t running;   /**< The most that ran at once. */
    apr_uint32_t waiting;   /**< The most that waited at once. */
    apr_uint32_t arrived;   /**< Tickets presented. */
    apr_uint32_t completed; /**< Tickets completed. */
    apr_uint32_t rejected;  /**< Tickets rejected. */
    apr_uint32_t timed_out; /**< Tickets timed out. */
    apr_uint64_t waits;     /**< Waits that ended, those of no time too. */
    apr_uint64_t waited;    /**< Their sum. */
    apr_uint64_t ran;       /**< The sum of the completed tickets' run times. */
} tpool_second_t;

#ifdef __cplusplus
}
#endif

#endif
