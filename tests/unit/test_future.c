/* SPDX-License-Identifier: Apache-2.0 */
#include "helpers.h"
#include "pool.h"

#include <malloc.h>

static void reports_the_status_and_result(void)
{
    tpool_t *tp = start(sized(1, 1, 9));
    tpool_future_t *good = submit(tp, task_echo, NUMBER(7));
    tpool_future_t *bad = submit(tp, task_fail, NUMBER(8));
    void *result;

    EXPECT_OK(tpool_future_get(good, &result, TPOOL_FOREVER));
    EXPECT((intptr_t)result, 7);
    EXPECT(tpool_future_state(good), TPOOL_FUTURE_DONE);
    EXPECT(tpool_future_get(bad, &result, APR_INT64_MAX), APR_EGENERAL);
    EXPECT(tpool_future_state(bad), TPOOL_FUTURE_FAILED);
    EXPECT(tpool_future_reason(bad), TPOOL_REASON_NONE);
    CU_ASSERT_FALSE(tpool_future_cancel(good, 1));
}

static void a_timed_wait_lasts_its_time(void)
{
    gate_t gate = { 0 };
    tpool_t *tp = start(sized(1, 1, 9));
    tpool_future_t *future = submit(tp, task_gate, &gate);
    apr_time_t began = tpool_now();

    EXPECT(tpool_future_get(future, NULL, 0), APR_TIMEUP);
    EXPECT(tpool_future_get(future, NULL, 20000), APR_TIMEUP);
    CU_ASSERT(tpool_now() - began >= 20000);
    EXPECT(tpool_future_state(future), TPOOL_FUTURE_PENDING);
    finish(tp, &gate);
}

static void every_waiter_is_woken(void)
{
    gate_t gate = { 0 };
    tpool_t *tp = start(sized(9, 9, 0));
    tpool_future_t *future = submit(tp, task_gate, &gate);

    for (int i = 0; i < 8; i++) {
        submit(tp, task_await, future);
    }
    EXPECT(finish(tp, &gate).completed, 9);
}

static void cancelling_gives_every_place_back_at_once(void)
{
    gate_t gate = { 0 };
    tpool_t *tp = start_held(sized(1, 1, 100), &gate);
    tpool_future_t *futures[100];

    for (int round = 0; round < 20; round++) {
        for (int i = 0; i < 100; i++) {
            futures[i] = submit(tp, task_note, NULL);
        }
        EXPECT(tpool_execute(tp, task_note, NULL), TPOOL_EREJECTED);
        for (int i = 100; i-- > 0;) {
            CU_ASSERT(tpool_future_cancel(futures[i], i % 2));
            EXPECT(outcome(futures[i]), TPOOL_ECANCELLED);
            EXPECT(tpool_future_state(futures[i]), TPOOL_FUTURE_CANCELLED);
        }
        EXPECT(stats_of(tp).queued, 0);
    }
    /* The pool has purged the rest by itself. */
    CU_ASSERT(tpool_purge(tp) < 400);
    EXPECT(finish(tp, &gate).cancelled, 2000);
    EXPECT_JOURNAL("");
}

static void a_cancelled_task_hands_its_argument_back(void)
{
    tpool_conf_t conf = sized(1, 1, 9);
    gate_t gate = { 0 };
    tpool_future_t *future;
    tpool_t *tp;

    conf.hooks.on_drop = drop_note;
    tp = start_held(conf, &gate);
    future = submit(tp, task_note, NUMBER(1));
    submit(tp, task_note, NUMBER(2));
    CU_ASSERT(tpool_future_cancel(future, 0));
    CU_ASSERT_FALSE(tpool_future_cancel(future, 0));
    EXPECT(tpool_future_reason(future), TPOOL_REASON_CANCELLED);
    finish(tp, &gate);
    EXPECT_JOURNAL("-1 2");
}

static void note_completion(tpool_future_t *future, void *number)
{
    journal_note(
        tpool_future_get(future, NULL, 0) == APR_TIMEUP ? 0 : (intptr_t)number);
}

static void callbacks_run_once_in_order(void)
{
    gate_t gate = { 0 };
    tpool_t *tp = start_held(sized(1, 1, 9), &gate);
    tpool_future_t *future = submit(tp, task_note, NUMBER(1));

    EXPECT_OK(tpool_future_on_complete(future, note_completion, NUMBER(2)));
    EXPECT_OK(tpool_future_on_complete(future, note_completion, NUMBER(3)));
    finish(tp, &gate);
    EXPECT_OK(tpool_future_on_complete(future, note_completion, NUMBER(4)));
    EXPECT_JOURNAL("1 2 3 4");
}

static void an_abandoned_future_tells_its_callbacks(void)
{
    tpool_future_t *future;

    EXPECT_OK(tpool_future_create(&future, task_note, NUMBER(1)));
    EXPECT_OK(tpool_future_on_complete(future, note_completion, NUMBER(2)));
    tpool_future_release(future);
    EXPECT_JOURNAL("2");
}

static void run_next(tpool_future_t *future, void *next)
{
    (void)future;
    tpool_future_run(next);
    tpool_future_release(next);
}

static void a_long_chain_of_callbacks_uses_no_stack(void)
{
    tpool_future_t *first;
    tpool_future_t *last;

    EXPECT_OK(tpool_future_create(&last, task_echo, NULL));
    first = tpool_future_retain(last);
    for (int i = 0; i < 200000; i++) {
        tpool_future_t *next = first;

        tpool_future_create(&first, task_echo, NULL);
        tpool_future_on_complete(first, run_next, next);
    }
    run_next(NULL, first);
    EXPECT(tpool_future_state(last), TPOOL_FUTURE_DONE);
    tpool_future_release(last);
}

static apr_status_t run_future(void *future, void **result)
{
    (void)result;
    return tpool_future_run(future);
}

static void a_lone_future_runs_once(void)
{
    tpool_t *tp = start(sized(4, 4, 99));
    tpool_future_t *future;

    EXPECT_OK(tpool_future_create(&future, task_note, NUMBER(1)));
    for (int i = 0; i < 20; i++) {
        submit(tp, run_future, future);
    }
    EXPECT_OK(outcome(future));
    EXPECT(finish(tp, NULL).completed, 1);
    EXPECT_JOURNAL("1");
    tpool_future_release(future);
}

static void a_future_outlives_its_pool(void)
{
    tpool_conf_t conf = sized(1, 1, 9);
    tpool_future_t *future;
    latch_t dozing = { 0 };
    tpool_t *tp = start(conf);

    EXPECT_OK(tpool_execute(tp, task_doze, &dozing));
    EXPECT_OK(tpool_submit(&future, tp, task_echo, NULL));
    EXPECT(tpool_future_run(future), APR_EBUSY);
    apr_pool_clear(test_pool);
    CU_ASSERT_FALSE(tpool_future_cancel(future, 1));
    EXPECT(outcome(future), TPOOL_EREJECTED);
    tpool_future_release(future);
}

static void failing_a_future_keeps_its_task_from_running(void)
{
    gate_t gate = { 0 };
    latch_t ran = { 0 };
    tpool_t *tp = start_held(sized(1, 1, 1), &gate);
    tpool_future_t *future = submit(tp, task_raise, &ran);

    EXPECT(tpool_future_fail(future, APR_SUCCESS), 0);
    EXPECT(tpool_future_state(future), TPOOL_FUTURE_PENDING);
    EXPECT(tpool_future_fail(future, APR_ENOSPC), 1);
    EXPECT(tpool_future_fail(future, APR_EGENERAL), 0);
    EXPECT(tpool_future_state(future), TPOOL_FUTURE_FAILED);
    EXPECT(outcome(future), APR_ENOSPC);
    EXPECT_OK(tpool_execute(tp, task_echo, NULL));
    finish(tp, &gate);
    EXPECT(latch_count(&ran), 0);
}

static apr_status_t work_briefly(void *arg, void **result)
{
    apr_time_t until = tpool_now() + 3;

    while (tpool_now() < until) {
    }
    return task_echo(arg, result);
}

/* The worker that owes a napping collector its wake stops at a gate, which only
 * the collector opens. */
static void a_batch_is_collected_while_its_worker_is_blocked(void)
{
    tpool_t *tp = start(sized(1, 1, 999));

    tpool_prestart_all(tp);
    STORE(&tp->crowded, 1, relaxed);
    for (int round = 0; round < 20; round++) {
        tpool_future_t *futures[900];
        gate_t gate = { 0 };

        for (int i = 0; i < 900; i++) {
            futures[i] = i == 200 ? submit(tp, task_gate, &gate)
                                  : submit(tp, work_briefly, NULL);
        }
        for (int i = 0; i < 900; i++) {
            if (i == 200) {
                CU_ASSERT_FALSE(future_is_complete(futures[i]));
                gate_open(&gate);
            }
            EXPECT_OK(outcome(futures[i]));
        }
    }
    finish(tp, NULL);
}

/* Each future is made by this thread, and most are freed by a worker. */
static apr_status_t submit_and_forget(void *tp, void **result)
{
    apr_status_t status = APR_SUCCESS;

    (void)result;
    for (int i = 0; i < 500 && status == APR_SUCCESS; i++) {
        tpool_future_t *future;

        status = tpool_submit(&future, tp, task_echo, NULL);
        tpool_future_release(future);
    }
    return status;
}

static void spare_futures_are_bounded_and_end_with_their_threads(void)
{
    size_t before = mallinfo2().uordblks;

    for (int round = 0; round < 300; round++) {
        tpool_t *tp = start(sized(2, 2, 500));
        tpool_t *submitter = start(sized(1, 1, 1));

        EXPECT_OK(outcome(submit(submitter, submit_and_forget, tp)));
        EXPECT(finish(tp, NULL).completed, 500);
        apr_pool_clear(test_pool);
    }
    CU_ASSERT(mallinfo2().uordblks < before + 500000);
}

/* Make a burst of futures, and release all but one in a hundred. */
static void keep_a_few(tpool_future_t **kept, int count)
{
    tpool_future_t **burst =
        apr_pcalloc(test_pool, (apr_size_t)count * 100 * sizeof(void *));
    int failures = 0;

    for (int i = 0; i < count * 100; i++) {
        failures += tpool_future_create(&burst[i], task_echo, NULL) != 0;
    }
    EXPECT(failures, 0);
    for (int i = 0; i < count * 100; i++) {
        if (i % 100 == 0) {
            kept[i / 100] = burst[i];
        }
        else {
            tpool_future_release(burst[i]);
        }
    }
    apr_pool_clear(test_pool);
}

static void memory_around_kept_futures_is_reused_and_then_returned(void)
{
    static tpool_future_t *kept[10][1000];
    size_t before = mallinfo2().uordblks;

    for (int round = 0; round < 10; round++) {
        keep_a_few(kept[round], 1000);
    }
    /* One burst takes 13 MB. */
    CU_ASSERT(mallinfo2().uordblks < before + 20000000);
    for (int i = 0; i < 10 * 1000; i++) {
        tpool_future_release(kept[i / 1000][i % 1000]);
    }
    CU_ASSERT(mallinfo2().uordblks < before + 4000000);
}

static void futures_lie_in_a_row_however_the_last_were_released(void)
{
    enum {
        COUNT = 1024,
        SCATTER = 389
    };
    static tpool_future_t *futures[COUNT];

    for (int round = 0; round < 10; round++) {
        int ascending = 0;

        for (int i = 0; i < COUNT; i++) {
            EXPECT_OK(tpool_future_create(&futures[i], task_echo, NULL));
            ascending +=
                i > 0
                && (apr_uintptr_t)futures[i] - (apr_uintptr_t)futures[i - 1]
                       < 1024;
        }
        CU_ASSERT(ascending > COUNT / 2);
        for (int i = 0; i < COUNT; i++) {
            tpool_future_release(futures[i * SCATTER % COUNT]);
        }
    }
}

SUITE(future, TEST(futures_lie_in_a_row_however_the_last_were_released),
      TEST(memory_around_kept_futures_is_reused_and_then_returned),
      TEST(a_batch_is_collected_while_its_worker_is_blocked),
      TEST(spare_futures_are_bounded_and_end_with_their_threads),
      TEST(reports_the_status_and_result), TEST(a_timed_wait_lasts_its_time),
      TEST(every_waiter_is_woken),
      TEST(cancelling_gives_every_place_back_at_once),
      TEST(a_cancelled_task_hands_its_argument_back),
      TEST(callbacks_run_once_in_order),
      TEST(an_abandoned_future_tells_its_callbacks),
      TEST(a_long_chain_of_callbacks_uses_no_stack),
      TEST(a_lone_future_runs_once), TEST(a_future_outlives_its_pool),
      TEST(failing_a_future_keeps_its_task_from_running));
