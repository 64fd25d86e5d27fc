/* SPDX-License-Identifier: Apache-2.0 */
#include "helpers.h"

#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/prctl.h>

#define MS apr_time_from_msec(1)
#define HOUR apr_time_from_sec(3600)

static tpool_scheduler_t *scheduler;

static tpool_t *serve(tpool_t *tp, const tpool_scheduler_conf_t *conf)
{
    EXPECT_OK(tpool_scheduler_create(&scheduler, tp, conf, test_pool));
    return tp;
}

static apr_status_t release(void *future)
{
    tpool_future_release(future);
    return APR_SUCCESS;
}

static tpool_future_t *keep(tpool_future_t *future)
{
    apr_pool_cleanup_register(test_pool, future, release,
                              apr_pool_cleanup_null);
    return future;
}

static tpool_future_t *after(apr_interval_time_t delay, tpool_task_fn fn,
                             void *arg)
{
    tpool_future_t *future;

    EXPECT_OK(tpool_schedule(&future, scheduler, fn, arg, delay));
    return keep(future);
}

static tpool_future_t *every(apr_interval_time_t period, tpool_task_fn fn,
                             void *arg)
{
    tpool_future_t *future;

    EXPECT_OK(
        tpool_schedule_at_fixed_rate(&future, scheduler, fn, arg, 0, period));
    return keep(future);
}

static tpool_future_t *stuck(apr_interval_time_t timeout)
{
    tpool_future_t *future;

    EXPECT_OK(tpool_future_create(&future, task_echo, NULL));
    EXPECT_OK(tpool_future_timeout(future, scheduler, timeout));
    return keep(future);
}

static void tasks_run_in_order_of_time(void)
{
    tpool_future_t *last;
    void *result;

    serve(start(sized(1, 1, 8)), NULL);
    after(-1, task_note, NUMBER(1));
    after(MS, task_note, NUMBER(2));
    after(MS, task_note, NUMBER(3));
    last = after(5 * MS, task_echo, &result);
    EXPECT_OK(tpool_future_get(last, &result, PATIENCE));
    CU_ASSERT_PTR_EQUAL(result, &result);
    EXPECT_JOURNAL("1 2 3");
    EXPECT(tpool_schedule(NULL, scheduler, NULL, NULL, 0), APR_EINVAL);
    EXPECT(tpool_schedule_at_fixed_rate(NULL, scheduler, task_echo, NULL, 0, 0),
           APR_EINVAL);
}

static apr_status_t give_clock(void *clock, apr_status_t status, void *value,
                               void **result)
{
    (void)status;
    *result = value;
    return pthread_getcpuclockid(pthread_self(), clock);
}

/* The CPU clock of the scheduler's thread, on which a timeout's steps run. */
static clockid_t scheduler_clock(void)
{
    clockid_t clock = CLOCK_MONOTONIC;
    tpool_future_t *source;
    tpool_future_t *step;

    EXPECT_OK(tpool_future_create(&source, task_echo, NULL));
    EXPECT_OK(tpool_future_handle(&step, source, NULL, give_clock, &clock));
    EXPECT_OK(tpool_future_timeout(keep(source), scheduler, 0));
    EXPECT_OK(outcome(keep(step)));
    return clock;
}

static void the_largest_delay_neither_runs_nor_spins(void)
{
    tpool_future_t *never;
    clockid_t clock;

    serve(start(sized(0, 1, 8)), NULL);
    clock = scheduler_clock();
    never = after(APR_INT64_MAX, task_note, NUMBER(1));
    EXPECT_OK(outcome(after(MS, task_note, NUMBER(2))));
    EXPECT(tpool_future_get(never, NULL, 200 * MS), APR_TIMEUP);
    EVENTUALLY(is_still(clock));
    EXPECT_JOURNAL("2");
    CU_ASSERT(tpool_future_delay(never) > APR_INT64_MAX / 2);
    CU_ASSERT(tpool_future_cancel(never, 0));
    EXPECT(tpool_future_delay(never), 0);
}

static void completed_futures_leave_no_timer(void)
{
    enum {
        COUNT = 100000
    };
    tpool_future_t **futures = apr_palloc(test_pool, COUNT * sizeof(void *));

    serve(start(sized(1, 1, 8)), NULL);
    for (int i = 0; i < COUNT; i++) {
        futures[i] = stuck(HOUR);
    }
    EXPECT(tpool_scheduler_pending(scheduler), COUNT);
    for (int i = 0; i < COUNT; i++) {
        EXPECT_OK(tpool_future_run(futures[i]));
    }
    EXPECT_OK(tpool_future_timeout(futures[0], scheduler, HOUR));
    EXPECT(tpool_scheduler_pending(scheduler), 0);
}

static void a_full_pool_refuses_tasks_but_not_timeouts(void)
{
    gate_t gate = { 0 };
    tpool_t *tp = serve(start_held(sized(1, 1, 0), &gate), NULL);
    tpool_future_t *series = every(MS, task_echo, NULL);

    EXPECT(outcome(after(0, task_echo, NULL)), TPOOL_EREJECTED);
    EXPECT(outcome(series), TPOOL_EREJECTED);
    EXPECT(tpool_future_reason(series), TPOOL_REASON_FULL);
    EXPECT(outcome(stuck(MS)), APR_ETIMEDOUT);
    finish(tp, &gate);
}

static apr_status_t fail_third(void *latch, void **result)
{
    *result = latch;
    latch_raise(latch);
    return latch_count(latch) == 3 ? APR_EGENERAL : APR_SUCCESS;
}

static void timing_out_gives_every_place_back_at_once(void)
{
    gate_t gate = { 0 };
    tpool_t *tp = serve(start_held(sized(1, 1, 100), &gate), NULL);

    for (int round = 0; round < 2; round++) {
        tpool_future_t *futures[100];

        for (int i = 0; i < 100; i++) {
            futures[i] = submit(tp, task_echo, NULL);
        }
        EXPECT(tpool_execute(tp, task_echo, NULL), TPOOL_EREJECTED);
        for (int i = 0; i < 100; i++) {
            EXPECT_OK(tpool_future_timeout(futures[i], scheduler, 1000));
        }
        for (int i = 0; i < 100; i++) {
            EXPECT(outcome(futures[i]), APR_ETIMEDOUT);
        }
        EXPECT(stats_of(tp).queued, 0);
    }
    finish(tp, &gate);
}

static void a_failing_run_ends_its_series(void)
{
    tpool_t *tp = serve(start(sized(2, 2, 8)), NULL);
    latch_t runs = { 0 };

    EXPECT(outcome(every(1, fail_third, &runs)), APR_EGENERAL);
    EXPECT(finish(tp, NULL).submitted, 3);
}

static void a_rate_counts_from_the_start_and_a_delay_from_the_end(void)
{
    tpool_t *tp = serve(start(sized(2, 2, 8)), NULL);
    gate_t gate = { 0 };
    tpool_future_t *rate = every(HOUR, task_gate, &gate);
    tpool_future_t *delay;
    apr_time_t opened;

    EXPECT_OK(tpool_schedule_with_fixed_delay(&delay, scheduler, task_gate,
                                              &gate, 0, HOUR));
    CU_ASSERT(latch_await(&gate.arrived, 2));
    EXPECT(tpool_future_get(keep(delay), NULL, 20 * MS), APR_TIMEUP);
    opened = tpool_now();
    gate_open(&gate);
    EVENTUALLY(tpool_future_delay(rate) && tpool_future_delay(delay));
    CU_ASSERT(tpool_future_delay(rate) <= HOUR - 20 * MS);
    {
        apr_interval_time_t left = tpool_future_delay(delay);

        CU_ASSERT(tpool_now() + left >= opened + HOUR);
    }
    finish(tp, NULL);
}

static void cancelling_a_series_can_interrupt_its_run(void)
{
    tpool_t *tp = serve(start(sized(1, 1, 8)), NULL);
    latch_t dozing = { 0 };
    tpool_future_t *series = every(1, task_doze, &dozing);

    CU_ASSERT(latch_await(&dozing, 1));
    CU_ASSERT(tpool_future_cancel(series, 1));
    EXPECT(tpool_future_state(series), TPOOL_FUTURE_INTERRUPTED);
    EXPECT(finish(tp, NULL).submitted, 1);
}

static void shutdown_follows_the_two_policies(void)
{
    for (int i = 0; i < 4; i++) {
        tpool_scheduler_conf_t conf = { i % 2, i / 2 };
        tpool_future_t *once;
        tpool_future_t *series;
        tpool_future_t *guarded;

        serve(start(sized(1, 1, 8)), &conf);
        once = after(HOUR, task_echo, NULL);
        series = every(HOUR, task_echo, NULL);
        guarded = stuck(HOUR);
        EVENTUALLY(tpool_future_delay(series) > 0);
        tpool_scheduler_shutdown(scheduler);
        EXPECT(tpool_future_get(once, NULL, 0),
               conf.cancel_delayed ? TPOOL_ECANCELLED : APR_TIMEUP);
        EXPECT(tpool_future_get(series, NULL, 0),
               conf.keep_periodic ? APR_TIMEUP : TPOOL_ECANCELLED);
        EXPECT(tpool_schedule(NULL, scheduler, task_echo, NULL, 0),
               TPOOL_EREJECTED);
        EXPECT(tpool_scheduler_await_termination(scheduler, 0), APR_TIMEUP);
        EXPECT(tpool_scheduler_shutdown_now(scheduler),
               2 - conf.cancel_delayed + conf.keep_periodic);
        EXPECT(outcome(guarded), TPOOL_ECANCELLED);
        EXPECT_OK(tpool_scheduler_await_termination(scheduler, PATIENCE));
    }
}

static void shutting_the_pool_down_cancels_what_it_cannot_run(void)
{
    tpool_t *tp = serve(start(sized(1, 1, 8)), NULL);
    tpool_future_t *once = after(APR_INT64_MAX, task_echo, NULL);
    tpool_future_t *guarded = stuck(10 * MS);

    tpool_shutdown(tp);
    EXPECT(outcome(once), TPOOL_ECANCELLED);
    EXPECT(outcome(guarded), APR_ETIMEDOUT);
    EXPECT_OK(tpool_scheduler_await_termination(scheduler, PATIENCE));
    EXPECT(tpool_scheduler_create(&scheduler, tp, NULL, test_pool),
           TPOOL_EREJECTED);
}

enum {
    CLIENTS = 3,
    PROBES = 600,
    RUNS = 3
};

typedef struct {
    tpool_future_t *future;
    apr_time_t earliest;
    apr_interval_time_t period;
    atomic_int inside;
    atomic_int runs;
    atomic_int faults; /* runs that were early or overlapped */
    bool disturbed;
} probe_t;

typedef struct {
    unsigned seed;
    probe_t probes[PROBES];
} client_t;

static apr_status_t run_probe(void *arg, void **result)
{
    probe_t *probe = arg;
    int run = probe->runs++;

    (void)result;
    probe->faults += probe->inside++ != 0;
    probe->faults += tpool_now() < probe->earliest + run * probe->period;
    sched_yield();
    probe->inside--;
    return run + 1 == RUNS ? APR_EOF : APR_SUCCESS;
}

static apr_status_t act_at_random(void *arg, void **result)
{
    client_t *client = arg;
    apr_status_t status = APR_SUCCESS;

    (void)result;
    for (int i = 0; i < PROBES && status == APR_SUCCESS; i++) {
        probe_t *probe = &client->probes[i];
        probe_t *other = &client->probes[rand_r(&client->seed) % (i + 1)];
        int bits = rand_r(&client->seed) % 16;
        apr_interval_time_t delay = rand_r(&client->seed) % (1 << bits);
        int choice = rand_r(&client->seed);

        probe->earliest = tpool_now() + delay;
        probe->period = choice % 3 ? 1 + delay / 4 : 0;
        status = probe->period
                     ? (choice % 3 == 1 ? tpool_schedule_at_fixed_rate
                                        : tpool_schedule_with_fixed_delay)(
                         &probe->future, scheduler, run_probe, probe, delay,
                         probe->period)
                     : tpool_schedule(&probe->future, scheduler, run_probe,
                                      probe, delay);
        if (status == APR_SUCCESS && choice % 7 < 3) {
            other->disturbed = true;
            if (choice % 7 == 2) {
                status = tpool_future_timeout(other->future, scheduler, delay);
            }
            else {
                tpool_future_cancel(other->future, choice % 7);
            }
        }
    }
    return status;
}

static void check_probe(probe_t *probe, bool stopped)
{
    apr_status_t status = tpool_future_get(probe->future, NULL, 0);
    int runs = probe->period ? RUNS : 1;

    EXPECT(probe->faults, 0);
    if (status == TPOOL_ECANCELLED || status == APR_ETIMEDOUT) {
        CU_ASSERT((stopped || probe->disturbed) && probe->runs <= runs);
    }
    else {
        EXPECT(status, probe->period ? APR_EOF : APR_SUCCESS);
        EXPECT(probe->runs, runs);
    }
    tpool_future_release(probe->future);
}

static void random_timers_end_once_and_never_early(void)
{
    for (unsigned seed = 0; seed < 8; seed++) {
        client_t *clients = apr_pcalloc(test_pool, CLIENTS * sizeof(*clients));
        tpool_t *users = start(sized(CLIENTS, CLIENTS, 0));
        tpool_t *tp = serve(start(sized(3, 3, (apr_size_t)CLIENTS * PROBES)),
                            &(tpool_scheduler_conf_t){ .keep_periodic = 1 });
        bool stop = seed % 2;

        for (unsigned i = 0; i < CLIENTS; i++) {
            clients[i].seed = seed * CLIENTS + i;
            submit(users, act_at_random, &clients[i]);
        }
        EXPECT(finish(users, NULL).completed, CLIENTS);
        tpool_scheduler_shutdown(scheduler);
        if (stop) {
            tpool_scheduler_shutdown_now(scheduler);
        }
        EXPECT_OK(tpool_scheduler_await_termination(scheduler, PATIENCE));
        tpool_shutdown(tp);
        EXPECT_OK(tpool_await_termination(tp, PATIENCE));
        for (int i = 0; i < CLIENTS * PROBES; i++) {
            check_probe(&clients[i / PROBES].probes[i % PROBES], stop);
        }
    }
}

static apr_status_t note_slack(void *arg, void **result)
{
    (void)arg;
    *result = NUMBER(prctl(PR_GET_TIMERSLACK));
    return APR_SUCCESS;
}

static void a_worker_that_a_timer_starts_has_the_usual_slack(void)
{
    tpool_future_t *future;
    void *slack;

    EXPECT_OK(tpool_scheduler_create(&scheduler, start(sized(1, 1, 1)), NULL,
                                     test_pool));
    EXPECT_OK(tpool_schedule(&future, scheduler, note_slack, NULL, 5000));
    EXPECT_OK(tpool_future_get(future, &slack, PATIENCE));
    EXPECT((intptr_t)slack, prctl(PR_GET_TIMERSLACK));
    tpool_future_release(future);
}

SUITE(schedule, TEST(a_worker_that_a_timer_starts_has_the_usual_slack),
      TEST(tasks_run_in_order_of_time),
      TEST(the_largest_delay_neither_runs_nor_spins),
      TEST(completed_futures_leave_no_timer),
      TEST(a_full_pool_refuses_tasks_but_not_timeouts),
      TEST(timing_out_gives_every_place_back_at_once),
      TEST(a_failing_run_ends_its_series),
      TEST(a_rate_counts_from_the_start_and_a_delay_from_the_end),
      TEST(cancelling_a_series_can_interrupt_its_run),
      TEST(shutdown_follows_the_two_policies),
      TEST(shutting_the_pool_down_cancels_what_it_cannot_run),
      TEST(random_timers_end_once_and_never_early));
