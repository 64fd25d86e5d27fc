/* SPDX-License-Identifier: Apache-2.0 */
/**
 * @file tpool_executor.h
 * Creating a pool, giving it tasks and ending it. Any thread may call these
 * functions, the pool's own included, for as long as the pool exists.
 * Include tpool.h, not this file.
 */
#ifndef TPOOL_EXECUTOR_H
#define TPOOL_EXECUTOR_H

#include "tpool_conf.h"

#ifdef __cplusplus
extern "C" {
#endif

/** What tpool_submit_ex() can say about one task. Zeroes are the defaults. */
typedef struct {
    /** Under TPOOL_ORDER_PRIORITY, higher starts sooner. */
    int priority;
    /** The tpool_now() time after which it is dropped, not started; or 0. */
    apr_time_t deadline;
} tpool_options_t;

/**
 * Create a pool. It starts no thread until it has a task. Workers start with
 * all asynchronous signals blocked.
 * @param p Owns the pool. Clearing it calls tpool_shutdown_now() and joins the
 * threads, so it waits for running tasks and a worker must not do it.
 * @return APR_EINVAL if tpool_conf_check() objects, or APR_ENOMEM.
 */
TPOOL_API apr_status_t tpool_create(tpool_t **tp, const tpool_conf_t *conf,
                                    apr_pool_t *p);

/**
 * Run a task. It blocks only as the rejection policy says, and allocates only
 * to start a thread or to lengthen the queue's storage.
 * @return APR_SUCCESS: the task runs once, or else goes to `on_drop` (the
 * discard policies). Otherwise the caller keeps `arg`: TPOOL_EREJECTED,
 * TPOOL_EINTERRUPTED if interrupted while blocked, or APR_EINVAL for no `fn`.
 */
TPOOL_API apr_status_t tpool_execute(tpool_t *tp, tpool_task_fn fn, void *arg);

/**
 * As tpool_execute(), with a future.
 * @param future Set to a future that the caller releases, or NULL on failure.
 * @return As tpool_execute(), or APR_ENOMEM.
 */
TPOOL_API apr_status_t tpool_submit(tpool_future_t **future, tpool_t *tp,
                                    tpool_task_fn fn, void *arg);

/**
 * As tpool_submit(), with options. `future` and `options` may each be NULL.
 * @return As tpool_submit(), or APR_EINVAL for a priority in a FIFO pool.
 */
TPOOL_API apr_status_t tpool_submit_ex(tpool_future_t **future, tpool_t *tp,
                                       tpool_task_fn fn, void *arg,
                                       const tpool_options_t *options);

/**
 * Submit tasks in order, up to the first that fails.
 * @param accepted Set to the number that succeeded.
 * @param futures NULL, or room for `count` futures, of which the caller
 * releases the first `*accepted`.
 * @return APR_SUCCESS, or that failure, as from tpool_submit().
 */
TPOOL_API apr_status_t tpool_submit_batch(apr_size_t *accepted,
                                          tpool_future_t **futures, tpool_t *tp,
                                          const tpool_task_t *tasks,
                                          apr_size_t count);

/**
 * Start a core thread ahead of need.
 * @return 1, or 0 if all exist, the pool is shut down or creation fails.
 */
TPOOL_API int tpool_prestart(tpool_t *tp);

/** Start every missing core thread. @return How many started. */
TPOOL_API apr_uint32_t tpool_prestart_all(tpool_t *tp);

/**
 * Copy up to `room` queued tasks, in the order in which they would start. The
 * pool still owns them. No task starts meanwhile.
 * @return How many were copied.
 */
TPOOL_API apr_size_t tpool_queue_list(tpool_task_t *tasks, apr_size_t room,
                                      tpool_t *tp);

/**
 * Take back the first queued task with this function and argument, and cancel
 * its future if it has one. The caller gets `arg`; `on_drop` is not called.
 * @return APR_SUCCESS or APR_NOTFOUND.
 */
TPOOL_API apr_status_t tpool_remove(tpool_t *tp, tpool_task_fn fn, void *arg);

/**
 * Free the memory of cancelled tasks now. Their places are free from the moment
 * of cancellation, and the pool purges by itself when they are half its queue.
 * @return How many were purged.
 */
TPOOL_API apr_size_t tpool_purge(tpool_t *tp);

/** Refuse new tasks and finish the rest. It neither waits nor interrupts. */
TPOOL_API void tpool_shutdown(tpool_t *tp);

/**
 * Refuse new tasks, interrupt running ones and drop the queued ones, whose
 * futures report TPOOL_EREJECTED. It does not wait for running tasks.
 * @param take Receives each dropped task, on this thread, with `baton`. If it
 * is NULL, `on_drop` does.
 * @return How many were dropped, not counting steps (see tpool_compose.h).
 */
TPOOL_API apr_size_t tpool_shutdown_now(tpool_t *tp, tpool_drop_fn take,
                                        void *baton);

/**
 * Block until the pool is shut down and its last task has ended.
 * @return APR_SUCCESS, APR_TIMEUP or TPOOL_EINTERRUPTED.
 */
TPOOL_API apr_status_t tpool_await_termination(tpool_t *tp,
                                               apr_interval_time_t timeout);

/** @return Non-zero once the pool has been shut down, in either way. */
TPOOL_API int tpool_is_shutdown(tpool_t *tp);

/** @return Non-zero between shutdown and termination. */
TPOOL_API int tpool_is_terminating(tpool_t *tp);

/** @return Non-zero once tpool_await_termination() would succeed. */
TPOOL_API int tpool_is_terminated(tpool_t *tp);

#ifdef __cplusplus
}
#endif

#endif
