/* SPDX-License-Identifier: Apache-2.0 */
#include "helpers.h"

static void release(tpool_future_t **futures, int count)
{
    for (int i = 0; i < count; i++) {
        tpool_future_release(futures[i]);
    }
}

static void futures_are_taken_in_order_of_completion(void)
{
    static const int order[] = { 2, 0, 1 };
    tpool_t *tp = start(sized(3, 3, 0));
    gate_t *gates = apr_pcalloc(test_pool, 3 * sizeof(*gates));
    tpool_completions_t *queue;
    tpool_future_t *futures[3];
    tpool_future_t *taken;

    EXPECT_OK(tpool_completions_create(&queue, test_pool));
    for (int i = 0; i < 3; i++) {
        futures[i] = submit(tp, task_gate, &gates[i]);
        EXPECT_OK(tpool_completions_add(queue, futures[i]));
    }
    EXPECT(tpool_completions_take(&taken, queue, 0), APR_TIMEUP);
    EXPECT(tpool_completions_take(&taken, queue, 1000), APR_TIMEUP);
    tpool_completions_close(queue);
    EXPECT(tpool_completions_add(queue, futures[0]), APR_EOF);
    for (int i = 0; i < 3; i++) {
        gate_open(&gates[order[i]]);
        EXPECT_OK(tpool_completions_take(&taken, queue, PATIENCE));
        CU_ASSERT(taken == futures[order[i]]);
        tpool_future_release(taken);
    }
    EXPECT(tpool_completions_take(&taken, queue, TPOOL_FOREVER), APR_EOF);
    finish(tp, NULL);
}

static void a_future_may_outlive_its_completion_queue(void)
{
    tpool_completions_t *queue;
    tpool_future_t *futures[2];
    apr_pool_t *brief;

    apr_pool_create(&brief, test_pool);
    EXPECT_OK(tpool_completions_create(&queue, brief));
    for (int i = 0; i < 2; i++) {
        EXPECT_OK(tpool_future_create(&futures[i], task_echo, NULL));
        EXPECT_OK(tpool_completions_add(queue, futures[i]));
    }
    EXPECT_OK(tpool_future_run(futures[0]));
    apr_pool_destroy(brief);
    EXPECT_OK(tpool_future_run(futures[1]));
    release(futures, 2);
}

static void invoke_all_gives_every_outcome(void)
{
    tpool_task_t tasks[] = { { task_echo, NUMBER(7) }, { task_fail, NULL } };
    tpool_t *tp = start(sized(2, 2, 8));
    tpool_future_t *futures[2];
    void *result;

    EXPECT_OK(tpool_invoke_all(futures, tp, tasks, 2, TPOOL_FOREVER));
    EXPECT_OK(tpool_future_get(futures[0], &result, 0));
    CU_ASSERT(result == NUMBER(7));
    EXPECT(tpool_future_get(futures[1], NULL, 0), APR_EGENERAL);
    release(futures, 2);

    tpool_shutdown(tp);
    EXPECT_OK(tpool_invoke_all(futures, tp, tasks, 2, TPOOL_FOREVER));
    EXPECT(tpool_future_get(futures[0], NULL, 0), TPOOL_EREJECTED);
    release(futures, 2);

    tasks[1].fn = NULL;
    EXPECT(tpool_invoke_all(futures, tp, tasks, 2, TPOOL_FOREVER), APR_EINVAL);
    CU_ASSERT(!futures[0] && !futures[1]);
}

static void a_timeout_cancels_the_rest(void)
{
    latch_t dozing = { 0 };
    latch_t ran = { 0 };
    tpool_task_t tasks[] = { { task_doze, &dozing }, { task_raise, &ran } };
    tpool_t *tp = start(sized(1, 1, 8));
    tpool_future_t *futures[2];

    EXPECT(tpool_invoke_all(futures, tp, tasks, 2, 20000), APR_TIMEUP);
    EXPECT(tpool_future_get(futures[0], NULL, 0), TPOOL_ECANCELLED);
    EXPECT(tpool_future_get(futures[1], NULL, 0), TPOOL_ECANCELLED);
    release(futures, 2);
    EXPECT(tpool_invoke_any(NULL, tp, tasks, 2, 20000), APR_TIMEUP);
    finish(tp, NULL);
    EXPECT(latch_count(&ran), 0);
}

static void invoke_any_gives_the_first_success_or_a_failure(void)
{
    latch_t dozing = { 0 };
    tpool_task_t tasks[] = { { task_fail, NUMBER(1) },
                             { task_doze, &dozing },
                             { task_echo, NUMBER(3) } };
    tpool_t *tp = start(sized(3, 3, 8));
    void *result;

    EXPECT_OK(tpool_invoke_any(&result, tp, tasks, 3, TPOOL_FOREVER));
    CU_ASSERT(result == NUMBER(3));
    EXPECT(tpool_invoke_any(&result, tp, tasks, 1, PATIENCE), APR_EGENERAL);
    CU_ASSERT(result == NULL);
    EXPECT(tpool_invoke_any(&result, tp, tasks, 0, PATIENCE), APR_EINVAL);
    /* This ends only if the dozing task was interrupted. */
    finish(tp, NULL);
    EXPECT(tpool_invoke_any(&result, tp, tasks, 3, PATIENCE), TPOOL_EREJECTED);
}

static apr_status_t meet(void *latch, void **result)
{
    (void)result;
    latch_raise(latch);
    return latch_await(latch, 2) ? APR_SUCCESS : APR_TIMEUP;
}

/* A run of short tasks leaves one worker awake, and the other asleep. */
static void invoke_all_runs_its_tasks_side_by_side(void)
{
    tpool_t *tp = start(sized(2, 2, 10));
    int failures = 0;

    for (int round = 0; round < 1000 && !failures; round++) {
        latch_t arrived = { 0 };
        tpool_task_t task = { round % 20 == 19 ? meet : task_echo, &arrived };
        tpool_future_t *futures[2];

        EXPECT_OK(tpool_invoke_all(futures, tp, (tpool_task_t[]){ task, task },
                                   2, TPOOL_FOREVER));
        for (int i = 0; i < 2; i++) {
            failures += outcome(futures[i]) != APR_SUCCESS;
            tpool_future_release(futures[i]);
        }
    }
    EXPECT(failures, 0);
}

SUITE(invoke, TEST(invoke_all_runs_its_tasks_side_by_side),
      TEST(futures_are_taken_in_order_of_completion),
      TEST(a_future_may_outlive_its_completion_queue),
      TEST(invoke_all_gives_every_outcome), TEST(a_timeout_cancels_the_rest),
      TEST(invoke_any_gives_the_first_success_or_a_failure));
