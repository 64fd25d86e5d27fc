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
/** The calling task was interrupted while it waited. */
#define TPOOL_EINTERRUPTED (TPOOL_ESTART + 3)
/** The task ended its thread instead of returning. */
#define TPOOL_EEXITED (TPOOL_ESTART + 4)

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
    TPOOL_REJECT_DISCARD_OLDEST,
    /** Wait up to `block_timeout` for room, then refuse it. */
    TPOOL_REJECT_BLOCK,
    /** Ask `reject_fn`. */
    TPOOL_REJECT_CUSTOM
} tpool_reject_e;

/** Why a pool did not run a task. */
typedef enum {
    /** It ran, or still may. */
    TPOOL_REASON_NONE,
    /** Every thread was busy and the queue was full. */
    TPOOL_REASON_FULL,
    /** It was submitted after shutdown. */
    TPOOL_REASON_SHUTDOWN,
    /** The pool had no thread and could not make one. */
    TPOOL_REASON_NO_THREAD,
    /** The queue could not grow. */
    TPOOL_REASON_NO_MEMORY,
    /** It made way for a newer task. */
    TPOOL_REASON_EVICTED,
    /** Its deadline passed before its turn came. */
    TPOOL_REASON_EXPIRED,
    /** It was still queued when the pool was stopped. */
    TPOOL_REASON_STOPPED,
    /** Its future was cancelled before it started. This is no rejection. */
    TPOOL_REASON_CANCELLED,
    /** The number of reasons. */
    TPOOL_REASON_COUNT
} tpool_reason_e;

/** A thread pool. */
typedef struct tpool_t tpool_t;

/** The outcome of a task, now or later. */
typedef struct tpool_future_t tpool_future_t;

/**
 * A task.
 * @param arg What was submitted with it.
 * @param result Where to store a value for the task's future; never NULL.
 * @return The status that the task's future reports.
 */
typedef apr_status_t (*tpool_task_fn)(void *arg, void **result);

/** A task with its argument. */
typedef struct {
    tpool_task_fn fn; /**< What to call. */
    void *arg;        /**< What to pass to it. */
} tpool_task_t;

/**
 * Describe a status of libtpool, APR or the system, as apr_strerror() does.
 * Any thread may call it.
 * @return `buf`, which holds the text, cut to `size` bytes.
 */
TPOOL_API char *tpool_strerror(apr_status_t status, char *buf, apr_size_t size);

/**
 * Name a reason. Any thread may call it.
 * @return A static lower-case word, such as "full".
 */
TPOOL_API const char *tpool_reason_name(tpool_reason_e reason);

/**
 * Read the monotonic clock that all timeouts follow. Any thread may call it.
 * @return Microseconds since an arbitrary moment, the same for all processes.
 */
TPOOL_API apr_time_t tpool_now(void);

#ifdef __cplusplus
}
#endif

#endif
