/* SPDX-License-Identifier: Apache-2.0 */
#include "helpers.h"

#define EXPECT_INVALID(field, value)                                           \
    do {                                                                       \
        tpool_conf_t conf = TPOOL_CONF_DEFAULT;                                \
        conf.field = value;                                                    \
        expect_invalid(&conf, #field);                                         \
    } while (0)

static void expect_invalid(const tpool_conf_t *conf, const char *field)
{
    const char *message = tpool_conf_check(conf);
    tpool_t *tp;

    CU_ASSERT(message && strstr(message, field));
    EXPECT(tpool_create(&tp, conf, test_pool), APR_EINVAL);
    EXPECT(tpool_conf_set(start(tpool_conf_single()), conf), APR_EINVAL);
}

static void a_bad_setting_is_named(void)
{
    EXPECT_INVALID(name, NULL);
    EXPECT_INVALID(max_threads, 0);
    EXPECT_INVALID(max_threads, TPOOL_MAX_THREADS + 1);
    EXPECT_INVALID(core_threads, 17);
    EXPECT_INVALID(queue_size, TPOOL_MAX_QUEUE_SIZE + 1);
    EXPECT_INVALID(keep_alive, -2);
    EXPECT_INVALID(block_timeout, -2);
    EXPECT_INVALID(reject, 99);
    EXPECT_INVALID(reject, TPOOL_REJECT_CUSTOM);
    EXPECT_INVALID(order, 2);
    EXPECT_INVALID(stack_size, 1);
}

static void fixed_settings_cannot_change(void)
{
    tpool_conf_t confs[4];
    tpool_t *tp = start(sized(1, 2, 3));

    for (int i = 0; i < 4; i++) {
        confs[i] = sized(5, 5, 5);
    }
    confs[0].name = "other";
    confs[1].order = TPOOL_ORDER_PRIORITY;
    confs[2].timing = 1;
    confs[3].hooks.on_drop = drop_note;
    for (int i = 0; i < 4; i++) {
        EXPECT(tpool_conf_set(tp, &confs[i]), APR_EINVAL);
    }
    tpool_conf_get(tp, confs);
    EXPECT(confs->max_threads, 2);
    CU_ASSERT_STRING_EQUAL(confs->name, "tpool");
}

static void resizing_applies_whole(void)
{
    gate_t gate = { 0 };
    gate_t later = { 0 };
    tpool_t *tp = start_held(sized(2, 2, 100), &gate);
    tpool_conf_t conf = sized(8, 8, 100);

    for (int i = 0; i < 6; i++) {
        submit(tp, task_gate, &gate);
    }
    submit(tp, task_gate, &later);
    submit(tp, task_gate, &later);
    EXPECT_OK(tpool_conf_set(tp, &conf));
    CU_ASSERT(latch_await(&gate.arrived, 8));
    EXPECT(stats_of(tp).threads, 8);

    conf = sized(1, 1, 100);
    EXPECT_OK(tpool_conf_set(tp, &conf));
    gate_open(&gate);
    CU_ASSERT(latch_await(&later.arrived, 1));
    EVENTUALLY(stats_of(tp).threads == 1);
    EXPECT(stats_of(tp).queued, 1);
    EXPECT(finish(tp, &later).completed, 10);
}

static void a_shorter_queue_loses_nothing(void)
{
    gate_t gate = { 0 };
    tpool_t *tp = start_held(sized(1, 1, 10), &gate);
    tpool_conf_t conf = sized(1, 1, 5);

    for (int i = 1; i <= 10; i++) {
        EXPECT_OK(tpool_execute(tp, task_note, NUMBER(i)));
    }
    EXPECT_OK(tpool_conf_set(tp, &conf));
    for (int i = 1; i <= 6; i++) {
        EXPECT(tpool_execute(tp, task_note, NUMBER(0)), TPOOL_EREJECTED);
        EXPECT_OK(tpool_remove(tp, task_note, NUMBER(i)));
    }
    EXPECT_OK(tpool_execute(tp, task_note, NUMBER(11)));
    finish(tp, &gate);
    EXPECT_JOURNAL("7 8 9 10 11");
}

static void the_policy_and_queue_change_live(void)
{
    gate_t gate = { 0 };
    tpool_t *tp = start_held(sized(1, 1, 0), &gate);
    tpool_conf_t conf;

    tpool_conf_get(tp, &conf);
    conf.reject = TPOOL_REJECT_CALLER_RUNS;
    conf.queue_size = 1;
    EXPECT_OK(tpool_conf_set(tp, &conf));
    submit(tp, task_note, NUMBER(1));
    submit(tp, task_note, NUMBER(2));
    finish(tp, &gate);
    EXPECT_JOURNAL("2 1");
}

static void presets_have_their_shapes(void)
{
    gate_t gate = { 0 };
    tpool_t *fixed = start_held(tpool_conf_fixed(3), &gate);
    tpool_t *cached = start_held(tpool_conf_cached(2), &gate);
    tpool_t *single = start_held(tpool_conf_single(), &gate);

    EXPECT_OK(tpool_execute(fixed, task_echo, NULL));
    EXPECT(tpool_execute(cached, task_echo, NULL), TPOOL_EREJECTED);
    EXPECT_OK(tpool_execute(single, task_echo, NULL));
    EXPECT(finish(fixed, &gate).largest, 3);
    EXPECT(finish(cached, NULL).largest, 2);
    EXPECT(finish(single, NULL).largest, 1);
}

static void statuses_and_reasons_have_names(void)
{
    char text[64];

    CU_ASSERT_STRING_EQUAL(tpool_strerror(TPOOL_EREJECTED, text, sizeof(text)),
                           "The task was rejected");
    CU_ASSERT_STRING_EQUAL(tpool_strerror(TPOOL_ECANCELLED, text, 4), "The");
    CU_ASSERT_STRING_EQUAL(tpool_strerror(APR_EINVAL, text, sizeof(text)),
                           "Invalid argument");
    CU_ASSERT_STRING_EQUAL(tpool_reason_name(TPOOL_REASON_EVICTED), "evicted");
    CU_ASSERT_STRING_EQUAL(tpool_reason_name(TPOOL_REASON_COUNT), "unknown");
}

SUITE(conf, TEST(a_bad_setting_is_named), TEST(fixed_settings_cannot_change),
      TEST(resizing_applies_whole), TEST(a_shorter_queue_loses_nothing),
      TEST(the_policy_and_queue_change_live), TEST(presets_have_their_shapes),
      TEST(statuses_and_reasons_have_names));
