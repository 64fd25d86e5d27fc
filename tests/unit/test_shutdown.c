/* SPDX-License-Identifier: Apache-2.0 */
#include "completions.h"
#include "helpers.h"

#include <sys/wait.h>
#include <unistd.h>

static apr_status_t gate_uninterrupted(void *gate, void **result)
{
    task_gate(gate, result);
    return tpool_interrupted() ? TPOOL_EINTERRUPTED : APR_SUCCESS;
}

static void an_orderly_shutdown_finishes_everything(void)
{
    gate_t gate = { 0 };
    tpool_t *tp = start(sized(2, 2, 9));

    for (int i = 0; i < 6; i++) {
        submit(tp, gate_uninterrupted, &gate);
    }
    CU_ASSERT(!tpool_is_shutdown(tp) && !tpool_is_terminating(tp));
    tpool_shutdown(tp);
    CU_ASSERT(tpool_is_shutdown(tp) && tpool_is_terminating(tp)
              && !tpool_is_terminated(tp));
    EXPECT(tpool_await_termination(tp, 1000), APR_TIMEUP);
    EXPECT(finish(tp, &gate).completed, 6);
    CU_ASSERT(tpool_is_shutdown(tp) && !tpool_is_terminating(tp)
              && tpool_is_terminated(tp));
}

static void stopping_hands_tasks_back_and_ends_every_wait(void)
{
    tpool_t *waiters = start(sized(3, 3, 0));
    tpool_t *tp = start(sized(1, 1, 9));
    latch_t dozing = { 0 };
    tpool_future_t *running = submit(tp, task_doze, &dozing);
    tpool_future_t *waits[3];

    for (int i = 0; i < 3; i++) {
        waits[i] =
            submit(waiters, task_await, submit(tp, task_note, NUMBER(i + 1)));
    }
    tpool_future_cancel(submit(tp, task_note, NUMBER(4)), 0);
    EXPECT_OK(tpool_execute(tp, task_note, NUMBER(5)));
    tpool_shutdown(tp);
    EXPECT(tpool_shutdown_now(tp, drop_note, NULL), 4);
    EXPECT(tpool_shutdown_now(tp, drop_note, NULL), 0);
    EXPECT(outcome(running), TPOOL_EINTERRUPTED);
    for (int i = 0; i < 3; i++) {
        EXPECT(outcome(waits[i]), TPOOL_EREJECTED);
    }
    EXPECT(finish(tp, NULL).rejected_by[TPOOL_REASON_STOPPED], 4);
    EXPECT_JOURNAL("-1 -2 -3 -5");
}

static void clearing_the_owner_stops_and_joins(void)
{
    tpool_conf_t conf = sized(1, 1, 9);
    latch_t dozing = { 0 };
    tpool_t *tp;

    conf.hooks.on_drop = drop_note;
    tp = start(conf);
    EXPECT_OK(tpool_execute(tp, task_doze, &dozing));
    EXPECT_OK(tpool_execute(tp, task_note, NUMBER(1)));
    apr_pool_clear(test_pool);
    EXPECT(latch_count(&dozing), 1);
    EXPECT_JOURNAL("-1");
}

static void an_unused_pool_terminates_at_once(void)
{
    tpool_t *tp = start(sized(4, 4, 9));

    tpool_shutdown(tp);
    CU_ASSERT(tpool_is_terminated(tp));
    EXPECT(tpool_prestart_all(tp), 0);
}

static apr_status_t stop_own_pool(void *tp, void **result)
{
    (void)result;
    tpool_shutdown_now(tp, NULL, NULL);
    return tpool_sleep(TPOOL_FOREVER);
}

static void a_task_may_stop_its_own_pool(void)
{
    tpool_t *tp = start(sized(1, 1, 9));

    EXPECT(outcome(submit(tp, stop_own_pool, tp)), TPOOL_EINTERRUPTED);
    finish(tp, NULL);
}

static void a_forked_child_can_clear_the_owner(void)
{
    gate_t gate = { 0 };
    tpool_t *tp = start_held(sized(1, 1, 9), &gate);
    tpool_completions_t *completions;
    int status = -1;
    pid_t child;

    EXPECT_OK(tpool_completions_create(&completions, test_pool));
    /* As another thread may have it. */
    spin_lock(&completions->lock);
    child = fork();
    if (child == 0) {
        alarm((unsigned)apr_time_sec(PATIENCE));
        apr_pool_clear(test_pool);
        execl("/bin/true", "true", (char *)NULL);
        _exit(1);
    }
    spin_unlock(&completions->lock);
    EXPECT(waitpid(child, &status, 0), child);
    EXPECT(status, 0);
    finish(tp, &gate);
}

SUITE(shutdown, TEST(an_orderly_shutdown_finishes_everything),
      TEST(stopping_hands_tasks_back_and_ends_every_wait),
      TEST(clearing_the_owner_stops_and_joins),
      TEST(an_unused_pool_terminates_at_once),
      TEST(a_task_may_stop_its_own_pool),
      TEST(a_forked_child_can_clear_the_owner));
