/* SPDX-License-Identifier: Apache-2.0 */
/**
 * @file tpool_future.h
 * Futures. Any thread that holds a reference may call these functions, even
 * after the future's pool is gone.
 * Include tpool.h, not this file.
 */
#ifndef TPOOL_FUTURE_H
#define TPOOL_FUTURE_H

#include "tpool_base.h"

#ifdef __cplusplus
extern "C" {
#endif

/** Where a future stands. Only a pending future ever changes. */
typedef enum {
    /** Its task is waiting or running. */
    TPOOL_FUTURE_PENDING,
    /** Its task returned APR_SUCCESS. */
    TPOOL_FUTURE_DONE,
    /** Its task returned an error, ended its thread or was dropped. */
    TPOOL_FUTURE_FAILED,
    /** It was cancelled, and its task was not interrupted. */
    TPOOL_FUTURE_CANCELLED,
    /** It was cancelled, and its running task was interrupted. */
    TPOOL_FUTURE_INTERRUPTED
} tpool_future_state_e;

/** Is told that a future is complete. It borrows the future for the call. */
typedef void (*tpool_future_fn)(tpool_future_t *future, void *baton);

/**
 * Make a future that belongs to no pool, for tpool_future_run().
 * @param future Set to a future that the caller releases.
 * @return APR_SUCCESS, APR_ENOMEM, or APR_EINVAL for no `fn`.
 */
TPOOL_API apr_status_t tpool_future_create(tpool_future_t **future,
                                           tpool_task_fn fn, void *arg);

/**
 * Run a future's task on this thread. Of any number of calls, one runs it.
 * @return APR_SUCCESS if this call ran it, whatever the task returned; or
 * APR_EBUSY if it has started, is complete, has no task or is in a pool.
 */
TPOOL_API apr_status_t tpool_future_run(tpool_future_t *future);

/**
 * Block until a future is complete. Any number of threads may wait. A thread
 * that collects a batch of 64 or more short tasks, while their workers need
 * every core, may be woken up to 1 ms late, so that it is woken less often.
 * @param result NULL, or set to the task's result; to NULL if there is none.
 * @param timeout Microseconds, 0 to poll, or TPOOL_FOREVER.
 * @return The task's status, TPOOL_ECANCELLED, TPOOL_EREJECTED if it was
 * dropped or TPOOL_EEXITED; or, with the future still pending, APR_TIMEUP or
 * TPOOL_EINTERRUPTED if the calling task is interrupted.
 */
TPOOL_API apr_status_t tpool_future_get(tpool_future_t *future, void **result,
                                        apr_interval_time_t timeout);

/**
 * Complete a pending future as cancelled. A queued task gives up its place and
 * goes to `on_drop`. A running task carries on, still using its argument, and
 * its result is ignored. It does not wait for the task.
 * @param interrupt Non-zero to interrupt the task if it is running.
 * @return Non-zero if this call cancelled it.
 */
TPOOL_API int tpool_future_cancel(tpool_future_t *future, int interrupt);

/**
 * As tpool_future_cancel() without an interrupt, but the future fails.
 * @param future The future.
 * @param error What it then reports; not APR_SUCCESS.
 * @return Non-zero if this call completed it.
 */
TPOOL_API int tpool_future_fail(tpool_future_t *future, apr_status_t error);

/** @return The future's state. It does not block. */
TPOOL_API tpool_future_state_e tpool_future_state(tpool_future_t *future);

/** @return Why a complete future's task never ran, or TPOOL_REASON_NONE. */
TPOOL_API tpool_reason_e tpool_future_reason(tpool_future_t *future);

/**
 * Call `fn` once when a future completes in any way: on the completing thread,
 * or at once on this one if it is complete. Callbacks run in the order added,
 * under no lock. They should be brief and must not wait for other tasks: the
 * worker already counts as free, and the callbacks of futures that they
 * complete run after they return.
 * @return APR_SUCCESS, APR_ENOMEM, or APR_EINVAL for no `fn`.
 */
TPOOL_API apr_status_t tpool_future_on_complete(tpool_future_t *future,
                                                tpool_future_fn fn,
                                                void *baton);

/** Add a reference, which the caller releases. @return `future`. */
TPOOL_API tpool_future_t *tpool_future_retain(tpool_future_t *future);

/**
 * Give up a reference. This cancels nothing, except a future that nobody is
 * left to run or complete. NULL is ignored.
 */
TPOOL_API void tpool_future_release(tpool_future_t *future);

#ifdef __cplusplus
}
#endif

#endif
