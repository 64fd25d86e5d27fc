/* SPDX-License-Identifier: Apache-2.0 */
/* The kinds of alarm: a delayed task, a series and a timeout. */
#include "scheduler.h"

#include <stdlib.h>

#define TIMEOUT_BIN SLAB_BIN(sizeof(timeout_t))

/* A series' future has no task, and each run is a future of its own. While a
 * run exists the series is RUNNING, with a runner that stands in for the
 * worker's, so that its state tells whether a canceller wants an interrupt. */
typedef struct {
    delayed_t delayed;
    tpool_task_t task;
    apr_interval_time_t period;
    bool fixed_rate;
    tpool_future_t *run; /* under the scheduler's lock */
    listener_t run_listener;
    runner_t stand_in;
} series_t;

static series_t *series_of(alarm_t *alarm)
{
    return CONTAINER(alarm, series_t, delayed.alarm);
}

static void alarm_ended(listener_t *listener, tpool_future_t *future)
{
    alarm_t *alarm = CONTAINER(listener, alarm_t, listener);
    tpool_scheduler_t *scheduler = alarm->scheduler;
    tpool_future_t *run = NULL;

    scheduler_lock(scheduler);
    link_remove(&alarm->entry.link);
    scheduler->alarms--;
    if (alarm->kind == ALARM_SERIES && series_of(alarm)->run) {
        run = tpool_future_retain(series_of(alarm)->run);
    }
    scheduler_unlock_and_tidy(scheduler);
    if (run) {
        tpool_future_cancel(run, tpool_future_state(future)
                                     == TPOOL_FUTURE_INTERRUPTED);
        tpool_future_release(run);
    }
    if (alarm->kind == ALARM_TIMEOUT) {
        cache_give(alarm, TIMEOUT_BIN);
        tpool_future_release(future);
    }
}

/* Give an alarm its reference to its future, and listen. */
static bool attach(alarm_t *alarm)
{
    tpool_future_t *future = alarm_future(alarm);
    listener_t *listener = &alarm->listener;

    /* A scheduled future is not yet shared, which saves three locked steps.
     * Whoever notifies its listeners takes this reference over. */
    if (alarm->kind != ALARM_TIMEOUT) {
        future->listeners = listener->next = listener->previous = listener;
        STORE(&future->references, 2, relaxed);
        return true;
    }
    if (!future_listen(future, listener)) {
        return false;
    }
    tpool_future_retain(future);
    return true;
}

/* TPOOL_ECANCELLED if the future is complete. */
static apr_status_t alarm_set(alarm_t *alarm, alarm_kind_e kind,
                              tpool_scheduler_t *scheduler,
                              apr_interval_time_t delay)
{
    apr_time_t due = wait_deadline(delay < 0 ? 0 : delay);
    apr_status_t status = APR_SUCCESS;

    alarm->listener.notify = alarm_ended;
    alarm->scheduler = scheduler;
    alarm->kind = kind;
    link_init(&alarm->entry.link);
    scheduler_lock(scheduler);
    if (scheduler->shut_down) {
        status = TPOOL_EREJECTED;
    }
    else if (!attach(alarm)) {
        status = TPOOL_ECANCELLED;
    }
    else {
        scheduler->alarms++;
        scheduler_arm(scheduler, alarm, due);
    }
    scheduler_unlock(scheduler);
    return status;
}

static apr_time_t next_due(series_t *series)
{
    apr_time_t from = series->fixed_rate
                          ? LOAD(&series->delayed.alarm.entry.due, relaxed)
                          : tpool_now();

    return series->period < WAIT_NEVER - from ? from + series->period
                                              : WAIT_NEVER;
}

static void run_ended(listener_t *listener, tpool_future_t *run)
{
    series_t *series = CONTAINER(listener, series_t, run_listener);
    alarm_t *alarm = &series->delayed.alarm;
    tpool_scheduler_t *scheduler = alarm->scheduler;
    tpool_future_t *future = alarm_future(alarm);
    bool again = false;

    if (run->status == APR_SUCCESS) {
        future_move(future, FUTURE_RUNNING, FUTURE_LOOSE);
    }
    else if (future_move(future, FUTURE_RUNNING, FUTURE_SETTLING)) {
        future->reason = run->reason;
        future_publish(future, tpool_future_state(run), run->status,
                       run->result);
    }
    scheduler_lock(scheduler);
    series->run = NULL;
    scheduler->runs--;
    if (tpool_future_state(future) == TPOOL_FUTURE_PENDING
        && !(scheduler->cancelled & ALARM_SERIES)) {
        scheduler_arm(scheduler, alarm, next_due(series));
        again = true;
    }
    scheduler_unlock_and_tidy(scheduler);
    if (!again) {
        tpool_future_cancel(future, 0);
    }
    tpool_future_release(run);
    tpool_future_release(future);
}

/* Locked, and unlocks. The next run, with a reference; or NULL. */
static tpool_future_t *create_run(series_t *series,
                                  tpool_scheduler_t *scheduler)
{
    tpool_future_t *future = &series->delayed.future;
    tpool_future_t *run = future_create(series->task.fn, series->task.arg);

    if (!run) {
        scheduler_unlock(scheduler);
        future_complete(future, APR_ENOMEM, NULL);
        return NULL;
    }
    /* These references are run_ended()'s. */
    series->run = tpool_future_retain(run);
    tpool_future_retain(future);
    scheduler->runs++;
    future_listen(run, &series->run_listener);
    scheduler_unlock(scheduler);
    if (!future_move(future, FUTURE_LOOSE, FUTURE_RUNNING)) {
        tpool_future_cancel(run, 0);
    }
    return run;
}

void alarm_ring(alarm_t *alarm)
{
    tpool_scheduler_t *scheduler = alarm->scheduler;
    tpool_future_t *future = tpool_future_retain(alarm_future(alarm));
    tpool_future_t *run;

    if (alarm->kind == ALARM_TIMEOUT) {
        scheduler_unlock(scheduler);
        future_complete_and_release(future, APR_ETIMEDOUT, NULL);
        return;
    }
    run = create_run(series_of(alarm), scheduler);
    tpool_future_release(future);
    if (run) {
        pool_submit_future(scheduler->target, run);
    }
}

/* A `period` is that of a series, and NULL for a task that runs once. */
static apr_status_t schedule(tpool_future_t **future,
                             tpool_scheduler_t *scheduler, tpool_task_t task,
                             apr_interval_time_t delay,
                             const apr_interval_time_t *period, bool fixed_rate)
{
    delayed_t *delayed;
    apr_status_t status;

    if (future) {
        *future = NULL;
    }
    if (!task.fn || (period && *period <= 0)) {
        return APR_EINVAL;
    }
    delayed = period ? malloc(sizeof(series_t))
                     : cache_take(SLAB_BIN(sizeof(delayed_t)));
    if (!delayed) {
        return APR_ENOMEM;
    }
    delayed->future = (tpool_future_t){ .word = FUTURE_LOOSE,
                                        .references = 1,
                                        .scheduled = true };
    if (period) {
        series_t *series = (series_t *)delayed;

        *series = (series_t){ .delayed.future = delayed->future,
                              .task = task,
                              .period = *period,
                              .fixed_rate = fixed_rate,
                              .run_listener.notify = run_ended };
        delayed->future.runner = &series->stand_in;
    }
    else {
        delayed->future.bin = SLAB_BIN(sizeof(delayed_t));
        delayed->future.task = task;
    }
    status = alarm_set(&delayed->alarm, period ? ALARM_SERIES : ALARM_ONCE,
                       scheduler, delay);
    if (future && status == APR_SUCCESS) {
        *future = &delayed->future;
    }
    else {
        tpool_future_release(&delayed->future);
    }
    return status;
}

apr_status_t tpool_schedule(tpool_future_t **future,
                            tpool_scheduler_t *scheduler, tpool_task_fn fn,
                            void *arg, apr_interval_time_t delay)
{
    return schedule(future, scheduler, (tpool_task_t){ fn, arg }, delay, NULL,
                    false);
}

apr_status_t tpool_schedule_at_fixed_rate(tpool_future_t **future,
                                          tpool_scheduler_t *scheduler,
                                          tpool_task_fn fn, void *arg,
                                          apr_interval_time_t delay,
                                          apr_interval_time_t period)
{
    return schedule(future, scheduler, (tpool_task_t){ fn, arg }, delay,
                    &period, true);
}

apr_status_t tpool_schedule_with_fixed_delay(tpool_future_t **future,
                                             tpool_scheduler_t *scheduler,
                                             tpool_task_fn fn, void *arg,
                                             apr_interval_time_t delay,
                                             apr_interval_time_t period)
{
    return schedule(future, scheduler, (tpool_task_t){ fn, arg }, delay,
                    &period, false);
}

apr_interval_time_t tpool_future_delay(tpool_future_t *future)
{
    apr_interval_time_t left;

    if (!future->scheduled
        || tpool_future_state(future) != TPOOL_FUTURE_PENDING) {
        return 0;
    }
    left = LOAD(&((delayed_t *)future)->alarm.entry.due, relaxed) - tpool_now();
    return left > 0 ? left : 0;
}

apr_status_t tpool_future_timeout(tpool_future_t *future,
                                  tpool_scheduler_t *scheduler,
                                  apr_interval_time_t timeout)
{
    apr_status_t status;
    timeout_t *timer;

    if (timeout < 0) {
        return APR_SUCCESS;
    }
    timer = cache_take(TIMEOUT_BIN);
    if (!timer) {
        return APR_ENOMEM;
    }
    timer->future = future;
    status = alarm_set(&timer->alarm, ALARM_TIMEOUT, scheduler, timeout);
    if (status != APR_SUCCESS) {
        cache_give(timer, TIMEOUT_BIN);
    }
    return status == TPOOL_ECANCELLED ? APR_SUCCESS : status;
}
