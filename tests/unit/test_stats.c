/* SPDX-License-Identifier: Apache-2.0 */
#include "helpers.h"

static void the_counters_add_up_at_rest(void)
{
    gate_t gate = { 0 };
    tpool_t *tp = start(sized(1, 1, 2));
    tpool_stats_t stats;

    outcome(submit(tp, task_echo, NULL));
    outcome(submit(tp, task_fail, NULL));
    EXPECT(stats_of(tp).active, 0);
    submit(tp, task_gate, &gate);
    tpool_future_cancel(submit(tp, task_echo, NULL), 0);
    for (int i = 0; i < 5; i++) {
        tpool_execute(tp, task_echo, NULL);
    }
    stats = stats_of(tp);
    EXPECT(stats.submitted, 9);
    EXPECT(stats.active, 1);
    EXPECT(stats.queued, 2);
    EXPECT(stats.completed, 1);
    EXPECT(stats.failed, 1);
    EXPECT(stats.cancelled, 1);
    EXPECT(stats.rejected, 3);
    EXPECT(stats.rejected_by[TPOOL_REASON_FULL], 3);
    finish(tp, &gate);
}

static apr_status_t sleep_5ms(void *arg, void **result)
{
    *result = arg;
    return tpool_sleep(5000);
}

static apr_uint64_t sum_from(const apr_uint64_t *histogram, int bucket)
{
    apr_uint64_t sum = 0;

    while (bucket < TPOOL_BUCKETS) {
        sum += histogram[bucket++];
    }
    return sum;
}

static void histograms_are_kept_on_request(void)
{
    for (int timing = 0; timing < 2; timing++) {
        tpool_conf_t conf = sized(1, 1, 999);
        gate_t gate = { 0 };
        tpool_stats_t stats;
        tpool_t *tp;

        conf.timing = timing;
        tp = start_held(conf, &gate);
        for (int i = 0; i < 500; i++) {
            EXPECT_OK(tpool_execute(tp, i ? task_echo : sleep_5ms, NULL));
        }
        stats = finish(tp, &gate);
        EXPECT(sum_from(stats.run_time, 0), timing * 501);
        EXPECT(sum_from(stats.wait_time, 0), timing * 501);
        /* Bucket 13 starts at 4,096 us, and bucket 27 at over a minute. */
        CU_ASSERT(sum_from(stats.run_time, 13) >= (apr_uint64_t)timing);
        CU_ASSERT(sum_from(stats.wait_time, 13) >= (apr_uint64_t)timing * 499);
        EXPECT(sum_from(stats.wait_time, 27), 0);
    }
}

SUITE(stats, TEST(the_counters_add_up_at_rest),
      TEST(histograms_are_kept_on_request));
