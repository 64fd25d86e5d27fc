/* SPDX-License-Identifier: Apache-2.0 */
/**
 * @file tpool_stats.h
 * A pool's counters.
 * Include tpool.h, not this file.
 */
#ifndef TPOOL_STATS_H
#define TPOOL_STATS_H

#include "tpool_base.h"

#ifdef __cplusplus
extern "C" {
#endif

/**
 * Buckets in a histogram. Bucket 0 counts times under 1 us, bucket i those from
 * 2^(i-1) up to 2^i us, and the last also all that are longer.
 */
#define TPOOL_BUCKETS 32

/**
 * At rest, `submitted` is the sum of `active`, `queued`, `completed`, `failed`,
 * `cancelled` and `rejected`. A task is counted before its future completes.
 */
typedef struct {
    apr_uint32_t threads;   /**< Workers now. */
    apr_uint32_t active;    /**< Workers that have a task. */
    apr_uint32_t largest;   /**< The most workers there have been at once. */
    apr_size_t queued;      /**< Tasks that wait for a worker. */
    apr_uint64_t submitted; /**< Tasks offered, accepted or not. */
    apr_uint64_t completed; /**< Tasks that returned APR_SUCCESS. */
    apr_uint64_t failed;    /**< Tasks that ended in any other way. */
    apr_uint64_t cancelled; /**< Tasks cancelled or removed. */
    /** Tasks refused, dropped, or left to the caller or its policy to run. */
    apr_uint64_t rejected;
    /** `rejected`, by tpool_reason_e. */
    apr_uint64_t rejected_by[TPOOL_REASON_COUNT];
    /** Attempts to make a thread that failed. */
    apr_uint64_t thread_failures;
    /** Times from submission to start, if `timing` is set. */
    apr_uint64_t wait_time[TPOOL_BUCKETS];
    /** Times from start to end, if `timing` is set. */
    apr_uint64_t run_time[TPOOL_BUCKETS];
} tpool_stats_t;

/** Read the counters. Any thread may call it; busy workers do not pause. */
TPOOL_API void tpool_stats_get(tpool_t *tp, tpool_stats_t *stats);

#ifdef __cplusplus
}
#endif

#endif
