/* SPDX-License-Identifier: Apache-2.0 */
#include "helpers.h"

static void grows_to_core_then_queues_then_grows_to_max(void)
{
    gate_t gate = { 0 };
    tpool_t *tp = start(sized(2, 4, 3));
    const int threads[] = { 1, 2, 2, 2, 2, 3, 4 };
    const int queued[] = { 0, 0, 1, 2, 3, 3, 3 };

    for (int i = 0; i < 7; i++) {
        EXPECT_OK(tpool_execute(tp, task_gate, &gate));
        EXPECT(stats_of(tp).threads, threads[i]);
        EXPECT(stats_of(tp).queued, queued[i]);
    }
    EXPECT(tpool_execute(tp, task_gate, &gate), TPOOL_EREJECTED);
    EXPECT(finish(tp, &gate).completed, 7);
}

/* The second burst meets 900 sleeping workers. */
static void a_burst_is_never_rejected_beside_an_idle_worker(void)
{
    tpool_conf_t conf = sized(80, 900, 160);
    gate_t gates[2] = { 0 };
    tpool_t *tp;

    conf.stack_size = (apr_size_t)256 * 1024;
    tp = start(conf);
    for (int burst = 0; burst < 2; burst++) {
        int accepted = 0;

        while (accepted < 2000
               && tpool_execute(tp, task_gate, &gates[burst]) == APR_SUCCESS) {
            accepted++;
        }
        EXPECT(accepted, 900 + 160);
        gate_open(&gates[burst]);
        EVENTUALLY(stats_of(tp).active == 0);
    }
    EXPECT(finish(tp, NULL).largest, 900);
}

static void the_worker_is_free_when_its_future_completes(void)
{
    tpool_t *tp = start(sized(1, 1, 0));

    for (int i = 0; i < 3000; i++) {
        EXPECT_OK(outcome(submit(tp, task_echo, NULL)));
    }
    EXPECT(finish(tp, NULL).rejected, 0);
}

static void eager_tasks_that_wait_for_each_other_all_start(void)
{
    tpool_conf_t conf = sized(0, 12, TPOOL_UNBOUNDED);
    tpool_t *tp;

    conf.eager = 1;
    conf.keep_alive = 300;
    tp = start(conf);
    /* Each round meets workers that are finishing, idle or timing out. */
    for (int round = 0; round < 100; round++) {
        gate_t *gate = apr_pcalloc(test_pool, sizeof(*gate));

        for (int i = 0; i < 12; i++) {
            EXPECT_OK(tpool_execute(tp, task_gate, gate));
        }
        CU_ASSERT_FATAL(latch_await(&gate->arrived, 12));
        gate_open(gate);
        apr_sleep((apr_interval_time_t)round * 5);
    }
    EXPECT(finish(tp, NULL).largest, 12);
}

static void eager_growth_prefers_an_idle_worker(void)
{
    tpool_conf_t conf = sized(4, TPOOL_MAX_THREADS, TPOOL_UNBOUNDED);
    tpool_t *tp;

    conf.eager = 1;
    tp = start(conf);
    for (int i = 0; i < 200; i++) {
        EXPECT_OK(outcome(submit(tp, task_echo, NULL)));
    }
    EXPECT(finish(tp, NULL).largest, 1);
}

static void no_task_is_stranded_by_the_last_worker_timing_out(void)
{
    tpool_conf_t conf = sized(0, 1, 10);
    tpool_t *tp;

    conf.keep_alive = 0;
    tp = start(conf);
    for (int i = 0; i < 500; i++) {
        CU_ASSERT_FATAL(outcome(submit(tp, task_echo, NULL)) == APR_SUCCESS);
    }
}

typedef struct {
    tpool_t *tp;
    latch_t runs;
} relay_t;

static apr_status_t relay(void *arg, void **result)
{
    relay_t *state = arg;

    task_raise(&state->runs, result);
    return latch_count(&state->runs) < 1000
               ? tpool_execute(state->tp, relay, arg)
               : APR_SUCCESS;
}

static void a_worker_may_submit(void)
{
    relay_t state = { .tp = start(sized(1, 1, 1)) };

    EXPECT_OK(tpool_execute(state.tp, relay, &state));
    CU_ASSERT(latch_await(&state.runs, 1000));
    EXPECT(finish(state.tp, NULL).completed, 1000);
}

static void a_batch_stops_at_the_first_refusal(void)
{
    const tpool_task_t tasks[] = { { task_note, NUMBER(1) },
                                   { task_note, NUMBER(2) },
                                   { task_note, NUMBER(3) } };
    gate_t gate = { 0 };
    tpool_t *tp = start_held(sized(1, 1, 2), &gate);
    tpool_future_t *futures[3];
    apr_size_t accepted;

    EXPECT(tpool_submit_batch(&accepted, futures, tp, tasks, 3),
           TPOOL_EREJECTED);
    EXPECT(accepted, 2);
    gate_open(&gate);
    for (apr_size_t i = 0; i < accepted; i++) {
        EXPECT_OK(outcome(futures[i]));
        tpool_future_release(futures[i]);
    }
    EXPECT_OK(tpool_submit_batch(&accepted, NULL, tp, tasks, 3));
    finish(tp, NULL);
    EXPECT_JOURNAL("1 2 1 2 3");
}

static void bad_submissions_are_refused(void)
{
    tpool_t *tp = start(sized(1, 1, 1));
    tpool_future_t *future;

    EXPECT(tpool_execute(tp, NULL, NULL), APR_EINVAL);
    EXPECT(tpool_submit(&future, tp, NULL, NULL), APR_EINVAL);
    CU_ASSERT_PTR_NULL(future);
    EXPECT(tpool_submit_ex(NULL, tp, task_echo, NULL,
                           &(tpool_options_t){ .priority = 1 }),
           APR_EINVAL);
    EXPECT(finish(tp, NULL).submitted, 0);
}

SUITE(admission, TEST(grows_to_core_then_queues_then_grows_to_max),
      TEST(a_burst_is_never_rejected_beside_an_idle_worker),
      TEST(the_worker_is_free_when_its_future_completes),
      TEST(eager_tasks_that_wait_for_each_other_all_start),
      TEST(eager_growth_prefers_an_idle_worker),
      TEST(no_task_is_stranded_by_the_last_worker_timing_out),
      TEST(a_worker_may_submit), TEST(a_batch_stops_at_the_first_refusal),
      TEST(bad_submissions_are_refused));
