/* SPDX-License-Identifier: Apache-2.0 */
/**
 * @file tpool_invoke.h
 * Waiting for many tasks: for all, for the first, or for each as it ends. Any
 * thread may call these functions.
 * Include tpool.h, not this file.
 */
#ifndef TPOOL_INVOKE_H
#define TPOOL_INVOKE_H

#include "tpool_future.h"

#ifdef __cplusplus
extern "C" {
#endif

/** A queue of futures, in the order in which they complete. */
typedef struct tpool_completions_t tpool_completions_t;

/**
 * Make a completion queue.
 * @param completions Set to the queue.
 * @param p Owns it. Clearing `p` cancels nothing and waits for nothing; no
 * thread may then be in a call on the queue.
 * @return APR_SUCCESS or APR_ENOMEM.
 */
TPOOL_API apr_status_t
tpool_completions_create(tpool_completions_t **completions, apr_pool_t *p);

/**
 * Have a future, of any pool or none, join the queue when it completes. The
 * caller keeps its own reference, and may release it at once.
 * @return APR_SUCCESS, APR_ENOMEM, or APR_EOF if the queue is closed.
 */
TPOOL_API apr_status_t tpool_completions_add(tpool_completions_t *completions,
                                             tpool_future_t *future);

/** Say that no more futures will be added. It does not block. */
TPOOL_API void tpool_completions_close(tpool_completions_t *completions);

/**
 * Block until a future is complete, and take it from the queue.
 * @param future Set to a future that the caller releases, or to NULL.
 * @param completions The queue.
 * @param timeout Microseconds, 0 to poll, or TPOOL_FOREVER.
 * @return APR_SUCCESS, APR_TIMEUP, TPOOL_EINTERRUPTED, or APR_EOF once the
 * queue is closed and every future has been taken.
 */
TPOOL_API apr_status_t tpool_completions_take(tpool_future_t **future,
                                              tpool_completions_t *completions,
                                              apr_interval_time_t timeout);

/**
 * Run tasks, and block until all have ended. If the time runs out or the caller
 * is interrupted, the rest are cancelled, with an interrupt; one that is
 * running keeps using its argument until it returns. The timeout does not cut
 * short a rejection policy that blocks or runs the task.
 * @param futures Room for `count` futures. Each is set to a complete one, which
 * the caller releases; that of a refused task reports TPOOL_EREJECTED.
 * @param tp The pool.
 * @param tasks The tasks.
 * @param count How many.
 * @param timeout Microseconds for all together, or TPOOL_FOREVER.
 * @return APR_SUCCESS, whatever the tasks returned; APR_TIMEUP or
 * TPOOL_EINTERRUPTED; or APR_ENOMEM or APR_EINVAL (a task has no `fn`), in
 * which case nothing ran and each future is NULL.
 */
TPOOL_API apr_status_t tpool_invoke_all(tpool_future_t **futures, tpool_t *tp,
                                        const tpool_task_t *tasks,
                                        apr_size_t count,
                                        apr_interval_time_t timeout);

/**
 * Run tasks, and block until one succeeds. The rest are then cancelled, or
 * never submitted, as for a timeout of tpool_invoke_all(); any results are
 * ignored.
 * @param result NULL, or set to that task's result; to NULL if none succeeded.
 * @param tp The pool.
 * @param tasks The tasks.
 * @param count How many; at least 1.
 * @param timeout Microseconds for all together, or TPOOL_FOREVER.
 * @return APR_SUCCESS; the status of the last to fail, if all did; APR_TIMEUP,
 * TPOOL_EINTERRUPTED, APR_ENOMEM or APR_EINVAL.
 */
TPOOL_API apr_status_t tpool_invoke_any(void **result, tpool_t *tp,
                                        const tpool_task_t *tasks,
                                        apr_size_t count,
                                        apr_interval_time_t timeout);

#ifdef __cplusplus
}
#endif

#endif
