/* SPDX-License-Identifier: Apache-2.0 */
/**
 * @file tpool_schedule.h
 * Tasks that run later or repeatedly, and timeouts for futures. A scheduler has
 * one thread, which hands each task to a pool when it is due. Times are
 * microseconds on the clock of tpool_now(). A timer takes one allocation, and
 * constant time to add or cancel.
 *
 * A due task is submitted like any other, so the pool's rejection policy
 * applies, on the scheduler's thread: a policy that blocks or runs the task
 * there makes other timers late. If the pool refuses or drops the task, its
 * future fails with TPOOL_EREJECTED, and that ends a series. The pool's hooks,
 * `on_drop` included, see a task only once it is due.
 *
 * Any thread may call these functions while the scheduler exists. They do not
 * block unless they say so.
 * Include tpool.h, not this file.
 */
#ifndef TPOOL_SCHEDULE_H
#define TPOOL_SCHEDULE_H

#include "tpool_base.h"

#ifdef __cplusplus
extern "C" {
#endif

/** Holds timers for a pool. */
typedef struct tpool_scheduler_t tpool_scheduler_t;

/** What tpool_scheduler_shutdown() does. Zeroes are the defaults. */
typedef struct {
    /** Non-zero to cancel the delayed tasks; by default they run when due. */
    int cancel_delayed;
    /** Non-zero to let each series go on; by default they are cancelled. */
    int keep_periodic;
} tpool_scheduler_conf_t;

/**
 * Create a scheduler and start its thread.
 * @param tp Runs the tasks, and must outlive the scheduler. Shutting it down
 * shuts the scheduler down too, and cancels every task that is not yet due. To
 * let those run, shut the scheduler down first and await its termination.
 * @param conf NULL for the defaults.
 * @param p Owns the scheduler. Clearing it calls tpool_scheduler_shutdown_now()
 * and joins the thread, so a task or a future's callback must not do it.
 * @return APR_SUCCESS, APR_ENOMEM, APR_EINVAL for no `tp`, or TPOOL_EREJECTED
 * if `tp` is shut down or the thread cannot start.
 */
TPOOL_API apr_status_t
tpool_scheduler_create(tpool_scheduler_t **scheduler, tpool_t *tp,
                       const tpool_scheduler_conf_t *conf, apr_pool_t *p);

/**
 * Run a task once, no sooner than `delay` from now. A negative delay counts as
 * 0. Cancelling the future removes the timer at once.
 * @param future NULL, or set to a future that the caller releases; to NULL on
 * failure.
 * @return APR_SUCCESS, APR_ENOMEM, APR_EINVAL for no `fn`, or TPOOL_EREJECTED
 * after shutdown.
 */
TPOOL_API apr_status_t tpool_schedule(tpool_future_t **future,
                                      tpool_scheduler_t *scheduler,
                                      tpool_task_fn fn, void *arg,
                                      apr_interval_time_t delay);

/**
 * Run a task after `delay`, `delay + period`, `delay + 2 * period` and so on.
 * Runs never overlap: those that are late follow one another until the series
 * has caught up. The future stays pending until it is cancelled, or a run fails
 * and gives it its status and result.
 * @return As tpool_schedule(), or APR_EINVAL unless `period` is positive.
 */
TPOOL_API apr_status_t tpool_schedule_at_fixed_rate(
    tpool_future_t **future, tpool_scheduler_t *scheduler, tpool_task_fn fn,
    void *arg, apr_interval_time_t delay, apr_interval_time_t period);

/**
 * As tpool_schedule_at_fixed_rate(), but each run after the first is due
 * `period` after the end of the one before.
 */
TPOOL_API apr_status_t tpool_schedule_with_fixed_delay(
    tpool_future_t **future, tpool_scheduler_t *scheduler, tpool_task_fn fn,
    void *arg, apr_interval_time_t delay, apr_interval_time_t period);

/**
 * Read a scheduled future's remaining delay, even after its scheduler is gone.
 * @return The time until its next run is due; 0 if it is due, running, complete
 * or was not scheduled.
 */
TPOOL_API apr_interval_time_t tpool_future_delay(tpool_future_t *future);

/**
 * Fail any future with APR_ETIMEDOUT unless it completes within `timeout`. The
 * timer goes when the future completes. A task that has not started by then
 * never does; one that has is not interrupted. The future's callbacks run on
 * the scheduler's thread; the pool takes no part.
 * @param timeout Microseconds. TPOOL_FOREVER sets no timer.
 * @return APR_SUCCESS, APR_ENOMEM, or TPOOL_EREJECTED after shutdown.
 */
TPOOL_API apr_status_t tpool_future_timeout(tpool_future_t *future,
                                            tpool_scheduler_t *scheduler,
                                            apr_interval_time_t timeout);

/** @return How many scheduled tasks, series and timeouts have yet to end. */
TPOOL_API apr_size_t tpool_scheduler_pending(tpool_scheduler_t *scheduler);

/**
 * Refuse new timers, and treat the rest as tpool_scheduler_conf_t says. Runs
 * that the pool already has finish, and timeouts stay in force. The pool is not
 * shut down.
 */
TPOOL_API void tpool_scheduler_shutdown(tpool_scheduler_t *scheduler);

/**
 * Refuse new timers, and cancel with interruption every future that is
 * scheduled or has a timeout. The pool is not shut down.
 * @return How many futures this call cancelled.
 */
TPOOL_API apr_size_t tpool_scheduler_shutdown_now(tpool_scheduler_t *scheduler);

/**
 * Block until the scheduler is shut down and all its futures are complete. A
 * cancelled task may still be running in the pool.
 * @return APR_SUCCESS, APR_TIMEUP or TPOOL_EINTERRUPTED.
 */
TPOOL_API apr_status_t tpool_scheduler_await_termination(
    tpool_scheduler_t *scheduler, apr_interval_time_t timeout);

#ifdef __cplusplus
}
#endif

#endif
