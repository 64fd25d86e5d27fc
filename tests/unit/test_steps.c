/* SPDX-License-Identifier: Apache-2.0 */
/* Steps that their maker has released follow each other by a shorter path than
 * those that it holds. Each test makes both kinds of chain, which must agree.
 */
#include "helpers.h"

#define STEPS 4

/* What the second step does, besides noting its number. */
typedef apr_status_t (*act_fn)(tpool_t *tp);

typedef struct {
    tpool_t *tp;
    act_fn act;
    tpool_promise_t *promise;
    tpool_future_t *steps[STEPS];
} chain_t;

static apr_status_t note(void *baton, void *value, void **result)
{
    chain_t *chain = baton;
    intptr_t number = (intptr_t)value + 1;

    journal_note(number);
    *result = NUMBER(number);
    return number == 2 && chain->act ? chain->act(chain->tp) : APR_SUCCESS;
}

static void build(chain_t *chain, tpool_t *tp, act_fn act)
{
    tpool_future_t *head;

    *chain = (chain_t){ .tp = tp, .act = act };
    EXPECT_OK(tpool_promise_create(&chain->promise, &head));
    for (int i = 0; i < STEPS; i++) {
        EXPECT_OK(tpool_future_then(
            &chain->steps[i], i ? chain->steps[i - 1] : head, tp, note, chain));
    }
    tpool_future_release(head);
}

/* Returns the last step's status. */
static apr_status_t run(chain_t *chain, bool held)
{
    apr_status_t status;

    for (int i = 0; !held && i < STEPS - 1; i++) {
        tpool_future_release(chain->steps[i]);
    }
    EXPECT_OK(tpool_promise_complete(chain->promise, NULL));
    tpool_promise_release(chain->promise);
    status = outcome(chain->steps[STEPS - 1]);
    for (int i = held ? 0 : STEPS - 1; i < STEPS; i++) {
        tpool_future_release(chain->steps[i]);
    }
    return status;
}

static void each_step_is_counted_and_timed(void)
{
    for (int held = 0; held < 2; held++) {
        tpool_conf_t conf = sized(1, 1, 9);
        apr_uint64_t timed = 0;
        tpool_stats_t stats;
        chain_t chain;

        conf.timing = 1;
        build(&chain, start(conf), NULL);
        EXPECT_OK(run(&chain, held));
        stats = finish(chain.tp, NULL);
        for (int i = 0; i < TPOOL_BUCKETS; i++) {
            timed += stats.wait_time[i] + stats.run_time[i];
        }
        EXPECT(stats.submitted, STEPS);
        EXPECT(stats.completed, STEPS);
        EXPECT(timed / 2, STEPS);
        EXPECT_JOURNAL("1 2 3 4");
    }
}

static apr_status_t queue_a_task(tpool_t *tp)
{
    return tpool_execute(tp, task_note, NUMBER(9));
}

static void a_step_does_not_pass_a_queued_task(void)
{
    for (int held = 0; held < 2; held++) {
        chain_t chain;

        build(&chain, start(sized(1, 1, 9)), queue_a_task);
        EXPECT_OK(run(&chain, held));
        finish(chain.tp, NULL);
        EXPECT_JOURNAL("1 2 9 3 4");
    }
}

static apr_status_t shut_down(tpool_t *tp)
{
    tpool_shutdown(tp);
    return APR_SUCCESS;
}

static void a_pool_that_is_shut_down_refuses_the_next_step(void)
{
    for (int held = 0; held < 2; held++) {
        chain_t chain;

        build(&chain, start(sized(1, 1, 9)), shut_down);
        EXPECT(run(&chain, held), TPOOL_EREJECTED);
        EXPECT(finish(chain.tp, NULL).rejected, 1);
        EXPECT_JOURNAL("1 2");
    }
}

static apr_status_t fail(tpool_t *tp)
{
    (void)tp;
    return APR_EGENERAL;
}

/* Inline and in a pool, released and held. */
static void in_each_way(void (*prepare)(chain_t *), act_fn act,
                        apr_status_t status, const char *journal)
{
    for (int way = 0; way < 4; way++) {
        tpool_t *tp = start(sized(1, 1, 9));
        chain_t chain;

        build(&chain, way & 2 ? tp : NULL, act);
        if (prepare) {
            prepare(&chain);
        }
        EXPECT(run(&chain, way & 1), status);
        /* The last step may be complete before the second is submitted. */
        EVENTUALLY(!chain.tp || stats_of(tp).submitted >= 2);
        finish(tp, NULL);
        EXPECT_JOURNAL(journal);
    }
}

static void a_failure_stops_the_rest(void)
{
    in_each_way(NULL, fail, APR_EGENERAL, "1 2");
}

static void cancel_the_third(chain_t *chain)
{
    /* With the second released, the third cannot leave its list. */
    tpool_future_release(chain->steps[1]);
    chain->steps[1] = NULL;
    CU_ASSERT(tpool_future_cancel(chain->steps[2], 0));
}

static void a_cancelled_step_is_not_run(void)
{
    in_each_way(cancel_the_third, NULL, TPOOL_ECANCELLED, "1 2");
}

static void tell(tpool_future_t *future, void *latch)
{
    void *result;

    if (tpool_future_get(future, &result, 0) == APR_SUCCESS
        && result == NUMBER(2)) {
        latch_raise(latch);
    }
}

static latch_t told;

static void watch_the_second(chain_t *chain)
{
    EXPECT_OK(tpool_future_on_complete(chain->steps[1], tell, &told));
}

static void a_second_listener_is_told(void)
{
    in_each_way(watch_the_second, NULL, APR_SUCCESS, "1 2 3 4");
    EXPECT(latch_count(&told), 4);
}

static void note_nine(tpool_future_t *future, void *unused)
{
    (void)future;
    (void)unused;
    journal_note(9);
}

static void a_step_does_not_pass_a_callback_that_is_due(void)
{
    for (int held = 0; held < 2; held++) {
        chain_t chain;

        build(&chain, NULL, NULL);
        EXPECT_OK(tpool_future_on_complete(chain.steps[0], note_nine, NULL));
        EXPECT_OK(run(&chain, held));
        EXPECT_JOURNAL("1 2 9 3 4");
    }
}

SUITE(steps, TEST(a_step_does_not_pass_a_callback_that_is_due),
      TEST(each_step_is_counted_and_timed),
      TEST(a_step_does_not_pass_a_queued_task),
      TEST(a_pool_that_is_shut_down_refuses_the_next_step),
      TEST(a_failure_stops_the_rest), TEST(a_cancelled_step_is_not_run),
      TEST(a_second_listener_is_told));
