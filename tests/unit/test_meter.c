/* SPDX-License-Identifier: Apache-2.0 */
#include "budgets.h"

#include <stdlib.h>

static void a_time_lands_in_the_bucket_that_bounds_it(void)
{
    for (int bucket = 0; bucket < TPOOL_TIME_BUCKETS - 1; bucket++) {
        tpool_times_t times = { 0 };

        tpool_times_add(&times, tpool_times_bound(bucket));
        tpool_times_add(&times, tpool_times_bound(bucket) + 1);
        EXPECT(times.buckets[bucket], 1);
        EXPECT(times.buckets[bucket + 1], 1);
    }
}

static void quantiles_are_close_to_the_exact_ones(void)
{
    tpool_times_t times = { 0 };

    EXPECT(tpool_times_quantile(&times, 0.5), 0);
    for (int time = 1; time <= 100000; time++) {
        tpool_times_add(&times, time);
    }
    for (long percent = 1; percent <= 100; percent++) {
        long found = tpool_times_quantile(&times, (double)percent / 100);

        CU_ASSERT(labs(found - percent * 1000) <= 1);
    }
}

static tpool_second_t whole_history(tpool_budget_t *budget)
{
    tpool_second_t seconds[TPOOL_HISTORY];
    tpool_second_t sum = { 0 };

    for (int i = tpool_budget_history(budget, seconds, TPOOL_HISTORY); i--;) {
        sum.arrived += seconds[i].arrived;
        sum.completed += seconds[i].completed;
        sum.rejected += seconds[i].rejected;
        sum.running += seconds[i].running > 0;
    }
    return sum;
}

static void history_and_histograms_add_up_to_the_counters(void)
{
    tpool_budget_t *budget = open_budget(joined_ledger(), limits(1, 1));
    guest_t guests[3] = { 0 };
    tpool_budget_stats_t stats;
    tpool_second_t sum;

    for (int i = 0; i < 3; i++) {
        arrive(budget, &guests[i]);
    }
    tpool_budget_watch(budget, &guests[0].ticket);
    tpool_sleep(apr_time_from_sec(1));
    depart(budget, &guests[0]);
    depart(budget, &guests[1]);
    sum = whole_history(budget);
    EXPECT(sum.arrived, 3);
    EXPECT(sum.completed, 2);
    EXPECT(sum.rejected, 1);
    CU_ASSERT(sum.running >= 2);
    tpool_budget_stats_get(budget, &stats);
    EXPECT(stats.recent.waited.count, 2);
    EXPECT(stats.recent.waited.sum, guests[1].ticket.waited);
    EXPECT(stats.total.ran.sum, guests[0].ticket.ran + guests[1].ticket.ran);
    EXPECT(stats.recent.samples, 1);
    CU_ASSERT(stats.recent.blocked > 10 * stats.recent.computing);
}

static void set_gate(tpool_budget_t *budget, tpool_gate_e gate)
{
    tpool_budget_conf_t conf;

    tpool_budget_conf_get(budget, &conf);
    conf.gate = gate;
    EXPECT_OK(tpool_budget_conf_set(budget, &conf));
}

static void a_pause_queues_and_a_drain_finishes_the_queue(void)
{
    tpool_budget_t *budget = open_budget(joined_ledger(), limits(1, 4));
    guest_t guests[3] = { 0 };

    set_gate(budget, TPOOL_GATE_PAUSED);
    EXPECT(arrive(budget, &guests[0]), TPOOL_TICKET_WAITING);
    set_gate(budget, TPOOL_GATE_DRAINING);
    EXPECT(verdict(&guests[0]), TPOOL_TICKET_RUNNING);
    depart(budget, &guests[0]);
    EXPECT(arrive(budget, &guests[1]), TPOOL_TICKET_CLOSED);
    set_gate(budget, TPOOL_GATE_OPEN);
    EXPECT(arrive(budget, &guests[2]), TPOOL_TICKET_RUNNING);
    depart(budget, &guests[2]);
}

SUITE(meter, TEST(a_time_lands_in_the_bucket_that_bounds_it),
      TEST(quantiles_are_close_to_the_exact_ones),
      TEST(history_and_histograms_add_up_to_the_counters),
      TEST(a_pause_queues_and_a_drain_finishes_the_queue));
