/* SPDX-License-Identifier: Apache-2.0 */
/**
 * @file tpool_base.h
 * What every part of libtpool shares: errors, time and policies.
 * Include tpool.h, not this file.
 */
#ifndef TPOOL_BASE_H
#define TPOOL_BASE_H

#include <apr_errno.h>
#include <apr_pools.h>
#include <apr_time.h>

#ifdef __cplusplus
extern "C" {
#endif

/** Marks a symbol that the library exports. */
#define TPOOL_API __attribute__((visibility("default")))

/** The first of libtpool's status codes. */
#define TPOOL_ESTART (APR_OS_START_USERERR + 7000)
/** The task was not accepted, or was dropped before it started. */
#define TPOOL_EREJECTED (TPOOL_ESTART + 1)
/** The task was cancelled. */
#define TPOOL_ECANCELLED (TPOOL_ESTART + 2)

/** A timeout that never ends. */
#define TPOOL_FOREVER ((apr_interval_time_t)-1)

/** What happens to a task that finds every thread busy and the queue full. */
typedef enum {
    /** Refuse it. */
    TPOOL_REJECT_ABORT,
    /** Run it on the thread that submitted it. */
    TPOOL_REJECT_CALLER_RUNS,
    /** Drop it. */
    TPOOL_REJECT_DISCARD,
    /** Queue it, and drop the task that has waited longest. */
    TPOOL_REJECT_DISCARD_OLDEST
} tpool_reject_e;

/**
 * A task.
 * @param arg What was submitted with it.
 * @param result Where to store a value for the task's future; never NULL.
 * @return The status that the task's future reports.
 */
typedef apr_status_t (*tpool_task_fn)(void *arg, void **result);

/**
 * Read the monotonic clock that all timeouts follow. Any thread may call it.
 * @return Microseconds since an arbitrary moment, the same for all processes.
 */
TPOOL_API apr_time_t tpool_now(void);

#ifdef __cplusplus
}
#endif

#endif
