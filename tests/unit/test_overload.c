/* SPDX-License-Identifier: Apache-2.0 */
/* The overload algorithms, in seeded simulations. */
#include "world.h"

#define SEEDS 5

/* It serves 100 calls a second. */
static world_t *ten_places(tpool_queue_order_e order, unsigned seed)
{
    tpool_budget_conf_t conf = limits(10, 256);

    conf.queue_timeout = 10 * SECOND;
    conf.order = order;
    return world_start(conf, seed);
}

static tpool_budget_stats_t figures(const world_t *world)
{
    tpool_budget_stats_t stats;

    tpool_budget_stats_get(world->budget, &stats);
    return stats;
}

static int answers_at_three_times_capacity(world_t *world)
{
    world->rate = 300;
    world->patience = SECOND;
    world_run(world, 20 * SECOND);
    return world->scores[0].in_time;
}

static void an_adaptive_queue_keeps_answering_in_time(void)
{
    for (unsigned seed = 0; seed < SEEDS; seed++) {
        world_t *world = ten_places(TPOOL_QUEUE_ADAPTIVE, seed);
        int plain =
            answers_at_three_times_capacity(ten_places(TPOOL_QUEUE_FIFO, seed));

        CU_ASSERT(answers_at_three_times_capacity(world) > 1950);
        CU_ASSERT(plain < 300);
        CU_ASSERT(figures(world).newest_first);
        CU_ASSERT(tickets(world->budget, TPOOL_TICKET_SHED) > 3000);
        world->rate = 50;
        world_run(world, SECOND);
        world_mark(world);
        world_run(world, 10 * SECOND);
        EXPECT(world->scores[0].lost, 0);
        CU_ASSERT(!figures(world).newest_first);
    }
}

static void an_adaptive_queue_loses_nothing_of_a_burst(void)
{
    for (unsigned load = 0; load < 100; load += 10) {
        world_t *world = ten_places(TPOOL_QUEUE_ADAPTIVE, load);

        world->rate = load;
        world_run(world, SECOND);
        for (int i = 0; i < 220; i++) {
            world_call(world);
        }
        world_run(world, 40 * SECOND);
        EXPECT(world->scores[0].lost, 0);
    }
}

static void a_minority_is_served_beside_a_flood(void)
{
    for (unsigned seed = 0; seed < 4 * SEEDS; seed++) {
        world_t *world = ten_places((tpool_queue_order_e)(seed % 2), seed);

        world->rate = 300;
        world->minority = 0.05;
        world->minority_keys = seed & 2 ? 1000000 : 0;
        world->minority_priority = seed & 2 ? 0 : 1;
        world_run(world, 10 * SECOND);
        CU_ASSERT(world->scores[0].lost > 1000 && world->scores[1].sent > 100);
        EXPECT(world->scores[1].lost, 0);
        CU_ASSERT(world->scores[1].longest_wait <= 2 * world->service);
        world->rate = 0;
        world_run(world, 10 * SECOND);
        EXPECT(figures(world).keys, 0);
    }
}

static void an_adaptive_queue_answers_in_time_though_every_key_is_new(void)
{
    world_t *world = ten_places(TPOOL_QUEUE_ADAPTIVE, 1);

    world->minority = 1;
    world->minority_keys = 1000000000;
    answers_at_three_times_capacity(world);
    CU_ASSERT(world->scores[1].in_time > 1750);
}

static void expect_to_foretell(apr_uint32_t cap, double rate)
{
    world_t *real = ten_places(TPOOL_QUEUE_FIFO, 1);
    world_t *dry = ten_places(TPOOL_QUEUE_FIFO, 1);
    tpool_budget_conf_t conf = figures(dry).conf;
    double foretold;

    conf.max_per_key = cap;
    EXPECT_OK(tpool_budget_conf_set(real->budget, &conf));
    conf.dry_run = 1;
    EXPECT_OK(tpool_budget_conf_set(dry->budget, &conf));
    real->rate = dry->rate = rate;
    world_run(real, 30 * SECOND);
    world_run(dry, 30 * SECOND);
    foretold = (double)figures(dry).counts.would_reject;
    EXPECT(dry->scores[0].lost + dry->scores[0].longest_wait, 0);
    CU_ASSERT(real->scores[0].lost > 1000);
    CU_ASSERT_DOUBLE_EQUAL(foretold, real->scores[0].lost, 0.05 * foretold);
}

static void a_dry_run_foretells_the_real_one(void)
{
    expect_to_foretell(0, 150);
    expect_to_foretell(3, 90);
    expect_to_foretell(3, 300);
}

static void retry_after_follows_the_drain_with_jitter(void)
{
    world_t *world = ten_places(TPOOL_QUEUE_FIFO, 1);
    tpool_times_t told = { 0 };

    world->rate = 1000;
    world_run(world, 5 * SECOND);
    for (int i = 0; i < 100; i++) {
        tpool_times_add(&told, tpool_budget_retry_after(world->budget));
    }
    CU_ASSERT_DOUBLE_EQUAL(told.sum / 100e6, 2.56, 0.1);
    CU_ASSERT(tpool_times_quantile(&told, 0.9)
              > 2 * tpool_times_quantile(&told, 0.1));
}

static void history_and_recent_traffic_forget_the_distant_past(void)
{
    world_t *world = ten_places(TPOOL_QUEUE_FIFO, 1);
    tpool_second_t seconds[TPOOL_HISTORY];

    world->rate = 50;
    world_run(world, 10 * SECOND);
    world->rate = 0;
    world_run(world, 100000 * SECOND);
    world_call(world);
    EXPECT(figures(world).recent.arrived, 1);
    EXPECT(tpool_budget_history(world->budget, seconds, 1000), TPOOL_HISTORY);
    for (int i = 0; i < TPOOL_HISTORY - 1; i++) {
        EXPECT(seconds[i].arrived + seconds[i].running, 0);
        EXPECT(seconds[i].span, SECOND);
    }
}

SUITE(overload, TEST(an_adaptive_queue_keeps_answering_in_time),
      TEST(an_adaptive_queue_loses_nothing_of_a_burst),
      TEST(a_minority_is_served_beside_a_flood),
      TEST(an_adaptive_queue_answers_in_time_though_every_key_is_new),
      TEST(a_dry_run_foretells_the_real_one),
      TEST(retry_after_follows_the_drain_with_jitter),
      TEST(history_and_recent_traffic_forget_the_distant_past));
