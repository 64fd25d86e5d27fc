/* SPDX-License-Identifier: Apache-2.0 */
/* Tasks, steps and callbacks that end a thread that is not their own.
 * AddressSanitizer reports any future that they leave behind. */
#include "helpers.h"

#include <pthread.h>

static apr_status_t quit(void *arg, void **result)
{
    (void)result;
    pthread_exit(arg);
}

static apr_status_t quit_step(void *baton, void *value, void **result)
{
    (void)value;
    return quit(baton, result);
}

static const tpool_task_t quitters[] = { { quit, NULL }, { quit, NULL } };

static tpool_t *start_full(gate_t *gate)
{
    tpool_conf_t conf = sized(1, 1, 0);

    conf.reject = TPOOL_REJECT_CALLER_RUNS;
    return start_held(conf, gate);
}

static apr_status_t by_submit(void *tp, void **result)
{
    tpool_future_t *future;

    (void)result;
    return tpool_submit(&future, tp, quit, NULL);
}

static apr_status_t by_invoke_all(void *tp, void **result)
{
    tpool_future_t *futures[2];

    (void)result;
    return tpool_invoke_all(futures, tp, quitters, 2, PATIENCE);
}

static apr_status_t by_invoke_any(void *tp, void **result)
{
    return tpool_invoke_any(result, tp, quitters, 2, PATIENCE);
}

static void a_submitter_that_is_ended_leaves_nothing(void)
{
    gate_t gate = { 0 };
    tpool_t *full = start_full(&gate);
    tpool_t *callers = start(sized(1, 1, 1));

    EXPECT(outcome(submit(callers, by_submit, full)), TPOOL_EEXITED);
    EXPECT(outcome(submit(callers, by_invoke_all, full)), TPOOL_EEXITED);
    EXPECT(outcome(submit(callers, by_invoke_any, full)), TPOOL_EEXITED);
    EXPECT(finish(full, &gate).rejected, 3);
}

static void expect_exited(tpool_future_t *future)
{
    EXPECT(outcome(future), TPOOL_EEXITED);
    tpool_future_release(future);
}

static void a_scheduler_outlives_its_thread(void)
{
    gate_t gate = { 0 };
    tpool_t *full = start_full(&gate);
    tpool_scheduler_t *scheduler;
    tpool_future_t *future;

    EXPECT_OK(tpool_scheduler_create(&scheduler, full, NULL, test_pool));
    EXPECT_OK(tpool_schedule(&future, scheduler, quit, NULL, 0));
    expect_exited(future);
    EXPECT_OK(
        tpool_schedule_at_fixed_rate(&future, scheduler, quit, NULL, 0, 1));
    expect_exited(future);
    finish(full, &gate);
}

static apr_status_t keep_promise(void *promise, void **result)
{
    (void)result;
    return tpool_promise_complete(promise, NULL);
}

static void a_step_that_exits_still_ends_its_dependents(void)
{
    gate_t gate = { 0 };
    tpool_t *full = start_full(&gate);
    tpool_promise_t *promise;
    tpool_future_t *source;
    tpool_future_t *step;
    tpool_future_t *last;

    EXPECT_OK(tpool_promise_create(&promise, &source));
    EXPECT_OK(tpool_future_then(&step, source, full, quit_step, NULL));
    EXPECT_OK(tpool_future_then(&last, step, NULL, quit_step, NULL));
    EXPECT(outcome(submit(start(sized(1, 1, 1)), keep_promise, promise)),
           TPOOL_EEXITED);
    expect_exited(step);
    expect_exited(last);
    tpool_future_release(source);
    tpool_promise_release(promise);
    finish(full, &gate);
}

/* The scheduler's thread takes the timers together, once it leaves the gate. */
static void timers_due_with_one_that_exits_still_run(void)
{
    gate_t gate = { 0 };
    gate_t ticker = { 0 };
    tpool_t *full = start_full(&gate);
    tpool_scheduler_t *scheduler;
    latch_t ran = { 0 };

    EXPECT_OK(tpool_scheduler_create(&scheduler, full, NULL, test_pool));
    EXPECT_OK(tpool_schedule(NULL, scheduler, task_gate, &ticker, 0));
    CU_ASSERT(latch_await(&ticker.arrived, 1));
    for (int i = 0; i < 200; i++) {
        EXPECT_OK(tpool_schedule(NULL, scheduler,
                                 i % 50 == 9 ? quit : task_raise, &ran, 0));
    }
    gate_open(&ticker);
    tpool_scheduler_shutdown(scheduler);
    EXPECT_OK(tpool_scheduler_await_termination(scheduler, PATIENCE));
    EXPECT(latch_count(&ran), 196);
    finish(full, &gate);
}

static apr_status_t quit_compose(void *baton, void *value,
                                 tpool_future_t **next)
{
    (void)next;
    return quit(baton, &value);
}

static void quit_callback(tpool_future_t *future, void *baton)
{
    (void)future;
    quit(baton, NULL);
}

static void raise_latch(tpool_future_t *future, void *latch)
{
    (void)future;
    latch_raise(latch);
}

static void *keep_promise_alone(void *promise)
{
    keep_promise(promise, NULL);
    return NULL;
}

static void a_listener_that_exits_strands_no_other(void)
{
    tpool_t *tp = start(sized(1, 1, 1));

    for (int way = 0; way < 6; way++) {
        tpool_future_t *step = NULL;
        tpool_promise_t *promise;
        tpool_future_t *source;
        latch_t told = { 0 };
        pthread_t thread;

        EXPECT_OK(tpool_promise_create(&promise, &source));
        EXPECT_OK(way % 3 == 0
                      ? tpool_future_on_complete(source, quit_callback, NULL)
                  : way % 3 == 1
                      ? tpool_future_then(&step, source, NULL, quit_step, NULL)
                      : tpool_future_compose(&step, source, NULL, quit_compose,
                                             NULL));
        EXPECT_OK(tpool_future_on_complete(source, raise_latch, &told));
        if (way < 3) {
            EXPECT(outcome(submit(tp, keep_promise, promise)), TPOOL_EEXITED);
        }
        else {
            EXPECT(pthread_create(&thread, NULL, keep_promise_alone, promise),
                   0);
            pthread_join(thread, NULL);
        }
        EXPECT(latch_count(&told), 1);
        if (step) {
            EXPECT(tpool_future_get(step, NULL, 0), TPOOL_EEXITED);
        }
        tpool_future_release(step);
        tpool_future_release(source);
        tpool_promise_release(promise);
    }
}

static apr_status_t quit_handler(void *baton, apr_status_t status, void *value,
                                 void **result)
{
    (void)status;
    return quit_step(baton, value, result);
}

/* Have `fn` end a future, on a thread that the future's step then ends. */
static void end_fatally(tpool_future_t *future, tpool_task_fn fn, void *arg)
{
    tpool_future_t *step;

    EXPECT_OK(tpool_future_handle(&step, future, NULL, quit_handler, NULL));
    EXPECT(outcome(submit(start(sized(1, 1, 1)), fn, arg)), TPOOL_EEXITED);
    expect_exited(step);
}

static apr_status_t cancel(void *future, void **result)
{
    (void)result;
    return tpool_future_cancel(future, 0);
}

static apr_status_t withdraw(void *tp, void **result)
{
    (void)result;
    return tpool_remove(tp, task_note, NUMBER(2));
}

static apr_status_t stop(void *tp, void **result)
{
    (void)result;
    tpool_shutdown_now(tp, NULL, NULL);
    return APR_SUCCESS;
}

static void note_shutdown(void *baton)
{
    (void)baton;
    journal_note(0);
}

static void dropped_tasks_come_back_though_their_steps_exit(void)
{
    tpool_conf_t conf = sized(1, 1, 4);
    tpool_future_t *queued[4];
    gate_t gate = { 0 };
    tpool_t *tp;

    conf.hooks.on_drop = drop_note;
    conf.hooks.on_shutdown = note_shutdown;
    tp = start_held(conf, &gate);
    for (int i = 0; i < 4; i++) {
        queued[i] = submit(tp, task_note, NUMBER(i + 1));
    }
    end_fatally(queued[0], cancel, queued[0]);
    end_fatally(queued[1], withdraw, tp);
    end_fatally(queued[2], stop, tp);
    EXPECT(outcome(queued[3]), TPOOL_EREJECTED);
    EXPECT_JOURNAL("-1 -3 -4 0");
    finish(tp, &gate);
}

static void an_evicted_task_comes_back_though_its_step_exits(void)
{
    tpool_conf_t conf = sized(1, 1, 1);
    gate_t gate = { 0 };
    tpool_t *tp;

    conf.reject = TPOOL_REJECT_DISCARD_OLDEST;
    conf.hooks.on_drop = drop_note;
    tp = start_held(conf, &gate);
    end_fatally(submit(tp, task_note, NUMBER(1)), by_submit, tp);
    EXPECT_JOURNAL("-1");
    EXPECT(finish(tp, &gate).failed, 1);
}

static apr_status_t break_promise(void *promise, void **result)
{
    (void)result;
    tpool_promise_release(promise);
    return APR_SUCCESS;
}

static void a_broken_promise_goes_though_its_step_exits(void)
{
    tpool_promise_t *promise;
    tpool_future_t *future;

    EXPECT_OK(tpool_promise_create(&promise, &future));
    end_fatally(future, break_promise, promise);
    EXPECT(tpool_future_get(future, NULL, 0), TPOOL_ECANCELLED);
    tpool_future_release(future);
}

static apr_status_t stop_timers(void *scheduler, void **result)
{
    (void)result;
    tpool_scheduler_shutdown_now(scheduler);
    return APR_SUCCESS;
}

static void a_scheduler_stops_though_a_step_exits(void)
{
    tpool_scheduler_t *scheduler;
    tpool_future_t *timers[3];

    EXPECT_OK(tpool_scheduler_create(&scheduler, start(sized(1, 1, 1)), NULL,
                                     test_pool));
    for (int i = 0; i < 3; i++) {
        EXPECT_OK(tpool_schedule(&timers[i], scheduler, task_echo, NULL,
                                 (i + 10) * PATIENCE));
    }
    end_fatally(timers[1], stop_timers, scheduler);
    EXPECT_OK(tpool_scheduler_await_termination(scheduler, PATIENCE));
    for (int i = 0; i < 3; i++) {
        EXPECT(tpool_future_get(timers[i], NULL, 0), TPOOL_ECANCELLED);
        tpool_future_release(timers[i]);
    }
}

static void await_timeout(tpool_scheduler_t *scheduler)
{
    tpool_future_t *future;
    tpool_future_t *step;

    EXPECT_OK(tpool_future_create(&future, task_echo, NULL));
    EXPECT_OK(tpool_future_handle(&step, future, NULL, quit_handler, NULL));
    EXPECT_OK(tpool_future_timeout(future, scheduler, 0));
    tpool_future_release(future);
    expect_exited(step);
}

static void timeouts_go_on_though_their_steps_exit(void)
{
    tpool_scheduler_t *scheduler;

    EXPECT_OK(tpool_scheduler_create(&scheduler, start(sized(1, 1, 1)), NULL,
                                     test_pool));
    await_timeout(scheduler);
    await_timeout(scheduler);
}

SUITE(exit, TEST(an_evicted_task_comes_back_though_its_step_exits),
      TEST(a_broken_promise_goes_though_its_step_exits),
      TEST(dropped_tasks_come_back_though_their_steps_exit),
      TEST(a_scheduler_stops_though_a_step_exits),
      TEST(timeouts_go_on_though_their_steps_exit),
      TEST(a_listener_that_exits_strands_no_other),
      TEST(timers_due_with_one_that_exits_still_run),
      TEST(a_submitter_that_is_ended_leaves_nothing),
      TEST(a_scheduler_outlives_its_thread),
      TEST(a_step_that_exits_still_ends_its_dependents));
