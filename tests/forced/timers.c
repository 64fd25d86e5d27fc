/* SPDX-License-Identifier: Apache-2.0 */
/* Races of the scheduler's thread with cancellation and shutdown. */
#include "scenario.h"

static tpool_t *target;
static tpool_scheduler_t *scheduler;
static int started;
static int inside;

static void start(tpool_conf_t conf)
{
    tpool_scheduler_conf_t chosen = { .cancel_delayed = (int)pick(2) };

    started = inside = 0;
    target = pool_make(conf);
    MUST(tpool_scheduler_create(&scheduler, target, &chosen, memory));
}

static void finish(void)
{
    rivals_join();
    tpool_scheduler_shutdown(scheduler);
    CHECK(tpool_scheduler_await_termination(scheduler, TPOOL_FOREVER)
          == APR_SUCCESS);
    CHECK(tpool_scheduler_pending(scheduler) == 0);
}

static void *stop(void *future)
{
    dawdle();
    switch (pick(5)) {
    case 0:
        tpool_scheduler_shutdown(scheduler);
        break;
    case 1:
        tpool_scheduler_shutdown_now(scheduler);
        break;
    case 2:
        tpool_shutdown(target);
        break;
    default:
        tpool_future_cancel(future, (int)pick(2));
    }
    tpool_future_release(future);
    return NULL;
}

static apr_status_t be_on_time(void *due, void **result)
{
    *result = NULL;
    CHECK(turn_now() >= (intptr_t)due);
    return APR_SUCCESS;
}

void a_delayed_task_is_never_early_or_forgotten(void)
{
    tpool_future_t *futures[3];
    bool stopped = pick(2);

    start(any_conf());
    for (int i = 0; i < 3; i++) {
        apr_interval_time_t delay = pick(100);
        void *due = (void *)(intptr_t)(turn_now() + delay);

        MUST(tpool_schedule(&futures[i], scheduler, be_on_time, due, delay));
        CHECK(tpool_future_delay(futures[i]) <= delay);
        dawdle();
    }
    if (stopped) {
        rival(stop, tpool_future_retain(futures[pick(3)]));
    }
    for (int i = 0; i < 3; i++) {
        apr_status_t status = collect(futures[i]);

        CHECK(status == APR_SUCCESS || stopped || excused(status));
    }
    finish();
}

static apr_status_t repeat(void *unused, void **result)
{
    *result = unused;
    CHECK(++inside == 1);
    tpool_sleep(pick(20));
    inside--;
    return ++started < 4 ? APR_SUCCESS : APR_EOF;
}

void a_series_never_overlaps_and_always_ends(void)
{
    tpool_future_t *series;
    bool stopped = pick(4);
    apr_status_t status;

    start(any_conf());
    MUST((pick(2) ? tpool_schedule_at_fixed_rate
                  : tpool_schedule_with_fixed_delay)(&series, scheduler, repeat,
                                                     NULL, 0, 10));
    if (stopped) {
        apr_sleep(pick(200));
        rival(stop, tpool_future_retain(series));
    }
    status = collect(series);
    CHECK(status == APR_EOF ? started == 4 : stopped || excused(status));
    if (pick(2)) {
        finish();
    }
    rivals_join();
}

void a_timeout_races_its_task(void)
{
    tpool_future_t *future;
    apr_status_t status;

    start(any_conf());
    MUST(tpool_submit(&future, target, repeat, NULL));
    MUST(tpool_future_timeout(future, scheduler, pick(40)));
    if (pick(4) == 0) {
        tpool_future_fail(future, APR_ETIMEDOUT);
    }
    status = collect(future);
    CHECK(status == APR_ETIMEDOUT || (status == APR_SUCCESS && started == 1));
    if (pick(2)) {
        finish();
    }
}

static apr_status_t leave(void *unused, void **result)
{
    *result = unused;
    pthread_exit(NULL);
}

void timers_outlive_a_task_that_ends_the_scheduler_s_thread(void)
{
    tpool_conf_t conf = tpool_conf_cached(1);
    chore_t *occupant = chore_make();
    tpool_future_t *futures[2];
    bool awaited = pick(2);

    conf.reject = TPOOL_REJECT_CALLER_RUNS;
    start(conf);
    MUST(tpool_execute(target, chore_doze, occupant));
    MUST(tpool_schedule(&futures[0], scheduler, leave, NULL, 50));
    MUST(tpool_schedule(&futures[1], scheduler, be_on_time, NULL, 50));
    if (!awaited) {
        apr_sleep(pick(100));
        tpool_scheduler_shutdown_now(scheduler);
    }
    CHECK(collect(futures[0]) == TPOOL_EEXITED || !awaited || faulted());
    CHECK(collect(futures[1]) == APR_SUCCESS || !awaited || faulted());
}
