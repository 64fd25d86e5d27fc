/* SPDX-License-Identifier: Apache-2.0 */
#include "helpers.h"

/* One held thread, and task 1 in a queue of one. */
static tpool_t *start_full(tpool_conf_t conf, gate_t *gate)
{
    tpool_t *tp;

    conf.hooks.on_drop = drop_note;
    tp = start_held(conf, gate);
    EXPECT_OK(tpool_execute(tp, task_note, NUMBER(1)));
    return tp;
}

static tpool_conf_t with_policy(tpool_reject_e policy)
{
    tpool_conf_t conf = sized(1, 1, 1);

    conf.reject = policy;
    return conf;
}

static void each_policy_ends_each_task_once(void)
{
    static const struct {
        tpool_reject_e policy;
        apr_status_t status;
        const char *journal;
    } cases[] = {
        { TPOOL_REJECT_ABORT, TPOOL_EREJECTED, "1" },
        { TPOOL_REJECT_CALLER_RUNS, APR_SUCCESS, "2 1" },
        { TPOOL_REJECT_DISCARD, APR_SUCCESS, "-2 1" },
        { TPOOL_REJECT_DISCARD_OLDEST, APR_SUCCESS, "-1 2" },
        { TPOOL_REJECT_BLOCK, TPOOL_EREJECTED, "1" },
    };

    for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
        tpool_conf_t conf = with_policy(cases[i].policy);
        gate_t gate = { 0 };
        tpool_t *tp;

        conf.block_timeout = 1000;
        tp = start_full(conf, &gate);
        EXPECT(tpool_execute(tp, task_note, NUMBER(2)), cases[i].status);
        tpool_shutdown(tp);
        /* After shutdown no policy runs or evicts anything. */
        EXPECT(tpool_execute(tp, task_note, NUMBER(3)), TPOOL_EREJECTED);
        EXPECT(stats_of(tp).rejected_by[TPOOL_REASON_SHUTDOWN], 1);
        EXPECT(finish(tp, &gate).rejected, 2);
        EXPECT_JOURNAL(cases[i].journal);
    }
}

static void discarded_futures_report_the_reason(void)
{
    for (int oldest = 0; oldest < 2; oldest++) {
        tpool_conf_t conf = sized(1, 1, 5);
        tpool_future_t *futures[20];
        gate_t gate = { 0 };
        tpool_t *tp;

        conf.reject =
            oldest ? TPOOL_REJECT_DISCARD_OLDEST : TPOOL_REJECT_DISCARD;
        tp = start_held(conf, &gate);
        for (int i = 0; i < 20; i++) {
            futures[i] = submit(tp, task_echo, NULL);
        }
        finish(tp, &gate);
        for (int i = 0; i < 20; i++) {
            bool ran = oldest ? i >= 15 : i < 5;
            tpool_reason_e reason =
                oldest ? TPOOL_REASON_EVICTED : TPOOL_REASON_FULL;

            EXPECT(outcome(futures[i]), ran ? APR_SUCCESS : TPOOL_EREJECTED);
            EXPECT(tpool_future_reason(futures[i]),
                   ran ? TPOOL_REASON_NONE : reason);
        }
    }
}

static void with_no_queue_the_newest_is_the_oldest(void)
{
    tpool_conf_t conf = with_policy(TPOOL_REJECT_DISCARD_OLDEST);
    gate_t gate = { 0 };
    tpool_t *tp;

    conf.queue_size = 0;
    tp = start_held(conf, &gate);
    EXPECT(outcome(submit(tp, task_echo, NULL)), TPOOL_EREJECTED);
    finish(tp, &gate);
}

static void a_blocked_submitter_gets_every_place_that_opens(void)
{
    for (apr_size_t size = 0; size < 3; size++) {
        tpool_conf_t conf = with_policy(TPOOL_REJECT_BLOCK);
        tpool_t *tp;

        conf.queue_size = size;
        tp = start(conf);
        for (int i = 0; i < 2000; i++) {
            EXPECT_OK(tpool_execute(tp, task_echo, NULL));
        }
        EXPECT(finish(tp, NULL).completed, 2000);
    }
}

static apr_status_t submit_second(void *tp, void **result)
{
    (void)result;
    return tpool_execute(tp, task_note, NUMBER(2));
}

static void shutdown_releases_a_blocked_submitter(void)
{
    gate_t gate = { 0 };
    tpool_t *tp = start_full(with_policy(TPOOL_REJECT_BLOCK), &gate);
    tpool_future_t *blocked = submit(start(sized(1, 1, 0)), submit_second, tp);

    EXPECT(tpool_future_get(blocked, NULL, 10000), APR_TIMEUP);
    tpool_shutdown(tp);
    EXPECT(outcome(blocked), TPOOL_EREJECTED);
    finish(tp, &gate);
    EXPECT_JOURNAL("1");
}

/* Takes task 2 over, discards 3 and makes room for 4. */
static tpool_reject_e choose(tpool_t *tp, const tpool_task_t *task,
                             tpool_future_t *future, void *baton)
{
    tpool_conf_t conf;

    (void)baton;
    if (task->arg == NUMBER(2)) {
        tpool_future_run(future);
        return TPOOL_REJECT_CUSTOM;
    }
    if (task->arg == NUMBER(3)) {
        return TPOOL_REJECT_DISCARD;
    }
    tpool_conf_get(tp, &conf);
    conf.queue_size++;
    tpool_conf_set(tp, &conf);
    return TPOOL_REJECT_ABORT;
}

static void a_custom_policy_decides_for_each_task(void)
{
    tpool_conf_t conf = with_policy(TPOOL_REJECT_CUSTOM);
    gate_t gate = { 0 };
    tpool_t *tp;

    conf.reject_fn = choose;
    tp = start_full(conf, &gate);
    EXPECT_OK(outcome(submit(tp, task_note, NUMBER(2))));
    EXPECT(outcome(submit(tp, task_note, NUMBER(3))), TPOOL_EREJECTED);
    submit(tp, task_note, NUMBER(4));
    EXPECT(finish(tp, &gate).rejected, 2);
    EXPECT_JOURNAL("2 -3 1 4");
}

static void observe(const char *name, tpool_reason_e reason, void *expected)
{
    journal_note(strcmp(name, expected) == 0 ? reason : 0);
}

static void the_observer_sees_every_rejection(void)
{
    char name[] = "watched";
    tpool_conf_t conf = sized(1, 1, 1);
    gate_t gate = { 0 };
    tpool_t *tp;

    conf.name = conf.hooks.baton = name;
    conf.hooks.on_reject = observe;
    tp = start_held(conf, &gate);
    submit(tp, task_echo, NULL);
    tpool_execute(tp, task_echo, NULL);
    tpool_shutdown_now(tp, NULL, NULL);
    tpool_execute(tp, task_echo, NULL);
    finish(tp, &gate);
    EXPECT_JOURNAL(apr_psprintf(test_pool, "%d %d %d", TPOOL_REASON_FULL,
                                TPOOL_REASON_STOPPED, TPOOL_REASON_SHUTDOWN));
}

SUITE(policy, TEST(each_policy_ends_each_task_once),
      TEST(discarded_futures_report_the_reason),
      TEST(with_no_queue_the_newest_is_the_oldest),
      TEST(a_blocked_submitter_gets_every_place_that_opens),
      TEST(shutdown_releases_a_blocked_submitter),
      TEST(a_custom_policy_decides_for_each_task),
      TEST(the_observer_sees_every_rejection));
