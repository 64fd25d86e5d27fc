/* SPDX-License-Identifier: Apache-2.0 */
#include "helpers.h"

#include <unistd.h>

static apr_status_t report_interrupt(void *arg, void **result)
{
    *result = arg;
    return tpool_interrupted() ? TPOOL_EINTERRUPTED : APR_SUCCESS;
}

static apr_status_t gate_then_note(void *gate, void **result)
{
    task_gate(gate, result);
    journal_note(tpool_interrupted());
    return APR_SUCCESS;
}

static void only_an_interrupting_cancel_interrupts(void)
{
    for (int interrupt = 0; interrupt < 2; interrupt++) {
        gate_t gate = { 0 };
        tpool_t *tp = start(sized(1, 1, 0));
        tpool_future_t *future = submit(tp, gate_then_note, &gate);

        CU_ASSERT(latch_await(&gate.arrived, 1));
        CU_ASSERT(tpool_future_cancel(future, interrupt));
        EXPECT(outcome(future), TPOOL_ECANCELLED);
        EXPECT(tpool_future_state(future),
               interrupt ? TPOOL_FUTURE_INTERRUPTED : TPOOL_FUTURE_CANCELLED);
        EXPECT(finish(tp, &gate).cancelled, 1);
    }
    EXPECT_JOURNAL("0 1");
}

static apr_status_t flag_start(void *started, void **result)
{
    *(atomic_int *)started = 1;
    for (volatile int i = 0; i < 100; i++) {
    }
    return task_echo(NULL, result);
}

static void a_late_interrupt_misses_the_next_task(void)
{
    tpool_t *tp = start(sized(1, 1, 9));

    for (int i = 0; i < 3000; i++) {
        atomic_int started = 0;
        tpool_future_t *first = submit(tp, flag_start, &started);
        tpool_future_t *next = submit(tp, report_interrupt, NULL);

        for (int polls = 0; !started && polls < 20000; polls++) {
        }
        tpool_future_cancel(first, 1);
        EXPECT_OK(outcome(next));
    }
}

typedef struct {
    tpool_future_t *awaited;
    latch_t waiting;
    latch_t cancelled;
    apr_status_t status;
    int pending;
} race_t;

static apr_status_t wait_in_race(void *arg, void **result)
{
    race_t *race = arg;

    latch_raise(&race->waiting);
    race->status = task_await(race->awaited, result);
    latch_await(&race->cancelled, 1);
    race->pending = tpool_interrupted();
    return APR_SUCCESS;
}

static void an_interrupt_that_races_a_completion_is_not_lost(void)
{
    tpool_t *waiters = start(sized(1, 1, 9));
    tpool_t *others = start(sized(1, 1, 9));

    for (int i = 0; i < 300; i++) {
        gate_t gate = { 0 };
        race_t race = { .awaited = submit(others, task_gate, &gate) };
        tpool_future_t *waiter = submit(waiters, wait_in_race, &race);

        CU_ASSERT(latch_await(&race.waiting, 1));
        gate_open(&gate);
        CU_ASSERT(tpool_future_cancel(waiter, 1));
        latch_raise(&race.cancelled);
        EXPECT_OK(outcome(submit(waiters, report_interrupt, NULL)));
        EXPECT_OK(outcome(race.awaited));
        CU_ASSERT(race.status == APR_SUCCESS
                  || race.status == TPOOL_EINTERRUPTED);
        CU_ASSERT(race.pending);
    }
}

static apr_status_t await_pool(void *tp, void **result)
{
    (void)result;
    return tpool_await_termination(tp, TPOOL_FOREVER);
}

static apr_status_t submit_to(void *tp, void **result)
{
    (void)result;
    return tpool_execute(tp, task_echo, NULL);
}

static void note_interruption(const tpool_task_t *task, apr_status_t status,
                              void *baton)
{
    (void)task;
    (void)baton;
    journal_note(status == TPOOL_EINTERRUPTED);
}

static void every_wait_ends_early(void)
{
    tpool_conf_t conf = sized(1, 1, 1);
    gate_t gate = { 0 };
    latch_t dozing = { 0 };
    tpool_t *full;
    tpool_t *tp;

    conf.reject = TPOOL_REJECT_BLOCK;
    full = start_held(conf, &gate);
    conf = sized(4, 4, 0);
    conf.hooks.after_task = note_interruption;
    tp = start(conf);
    submit(tp, task_await, submit(full, task_echo, NULL));
    submit(tp, await_pool, full);
    submit(tp, submit_to, full);
    submit(tp, task_doze, &dozing);
    CU_ASSERT(latch_await(&dozing, 1));
    tpool_shutdown_now(tp, NULL, NULL);
    finish(tp, NULL);
    EXPECT_JOURNAL("1 1 1 1");
    finish(full, &gate);
}

typedef struct {
    int ends[2];
    latch_t reading;
} pipe_t;

static void close_writer(void *channel)
{
    close(((pipe_t *)channel)->ends[1]);
    journal_note(1);
}

static apr_status_t read_pipe(void *arg, void **result)
{
    pipe_t *channel = arg;
    char byte;

    task_raise(&channel->reading, result);
    tpool_on_interrupt(close_writer, channel);
    return read(channel->ends[0], &byte, 1) == 0 ? APR_SUCCESS : APR_EGENERAL;
}

static void a_callback_unblocks_io_once(void)
{
    tpool_t *tp = start(sized(1, 1, 0));
    pipe_t channel = { 0 };
    tpool_future_t *future;

    EXPECT(tpool_on_interrupt(close_writer, NULL), APR_EINVAL);
    EXPECT(pipe(channel.ends), 0);
    future = submit(tp, read_pipe, &channel);
    CU_ASSERT(latch_await(&channel.reading, 1));
    CU_ASSERT(tpool_future_cancel(future, 1));
    tpool_shutdown_now(tp, NULL, NULL);
    finish(tp, NULL);
    EXPECT_JOURNAL("1");
    close(channel.ends[0]);
}

static apr_status_t run_inside(void *future, void **result)
{
    tpool_future_run(future);
    return report_interrupt(NULL, result);
}

static void interrupting_an_inner_task_spares_the_outer(void)
{
    tpool_t *tp = start(sized(1, 1, 0));
    latch_t dozing = { 0 };
    tpool_future_t *inner;
    tpool_future_t *outer;

    EXPECT_OK(tpool_future_create(&inner, task_doze, &dozing));
    outer = submit(tp, run_inside, inner);
    CU_ASSERT(latch_await(&dozing, 1));
    CU_ASSERT(tpool_future_cancel(inner, 1));
    EXPECT_OK(outcome(outer));
    tpool_future_release(inner);
}

SUITE(interrupt, TEST(only_an_interrupting_cancel_interrupts),
      TEST(a_late_interrupt_misses_the_next_task),
      TEST(an_interrupt_that_races_a_completion_is_not_lost),
      TEST(every_wait_ends_early), TEST(a_callback_unblocks_io_once),
      TEST(interrupting_an_inner_task_spares_the_outer));
