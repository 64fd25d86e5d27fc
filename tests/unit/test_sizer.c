/* SPDX-License-Identifier: Apache-2.0 */
/* A limit that sizes itself, in seeded simulations. */
#include "world.h"

#define MOST 200
#define SEEDS 12

/* Bit 0 of the seed says whether there is a queue. */
static world_t *sizing_itself(unsigned seed, apr_uint32_t floor)
{
    static const apr_interval_time_t services[] = { 5 * MS, 200 * MS, SECOND };
    tpool_budget_conf_t conf = limits(MOST, seed & 1 ? 0 : 256);
    world_t *world;

    conf.auto_size = 1;
    conf.min_running = floor;
    world = world_start(conf, 1000003 * (seed + 1));
    world->service = services[seed % 3];
    return world;
}

/* Offer work that would keep so many running on an unloaded backend. */
static void offer(world_t *world, double load)
{
    world->rate = load * SECOND / (double)world->service;
}

typedef struct {
    double throughput; /* as a share of the backend's best */
    double run;        /* as a multiple of the unloaded time */
} result_t;

/* It has 50 service times to follow: 10 s at 200 ms. */
static result_t follow(world_t *world, double capacity)
{
    const score_t *score = &world->scores[0];

    world->capacity = capacity;
    world_run(world, 50 * world->service + SECOND / 2);
    world_mark(world);
    world_run(world, 100 * world->service);
    return (result_t){ score->in_time / (100 * capacity),
                       (double)score->ran.sum / score->in_time
                           / (double)world->service };
}

static void expect_to_follow(shape_e shape, nature_e nature, double least)
{
    result_t sum = { 0 };

    for (unsigned seed = 0; seed < SEEDS; seed++) {
        world_t *world = sizing_itself(seed, 1);

        world->shape = shape;
        world->nature = nature;
        if (seed % 4 == 2) {
            world->clients = 100;
        }
        else {
            offer(world, 60);
        }
        for (int phase = 0; phase < 3; phase++) {
            result_t result = follow(world, phase == 1 ? 10 : 40);

            sum.throughput += result.throughput;
            sum.run += result.run;
        }
        apr_pool_clear(test_pool);
    }
    CU_ASSERT(sum.throughput / (3 * SEEDS) >= least);
    CU_ASSERT(sum.run / (3 * SEEDS) <= 1.7);
}

static void the_limit_follows_a_backend_that_shares_or_queues(void)
{
    for (shape_e shape = 0; shape < SHAPES; shape++) {
        expect_to_follow(shape, SHARES, shape == BIMODAL ? 0.9 : 0.95);
        expect_to_follow(shape, QUEUES, shape == BIMODAL ? 0.9 : 0.95);
    }
}

/* Only a limit within a tenth of the capacity gets 90% here, and the more that
 * runs vary, the longer that takes to find. */
static void the_limit_follows_a_backend_that_thrashes(void)
{
    expect_to_follow(FIXED, THRASHES, 0.9);
    expect_to_follow(EXPONENTIAL, THRASHES, 0.88);
    expect_to_follow(LOGNORMAL, THRASHES, 0.83);
    expect_to_follow(BIMODAL, THRASHES, 0.75);
}

static void throughput_survives_work_that_gets_slower_or_faster(void)
{
    for (unsigned seed = 0; seed < SEEDS; seed++) {
        world_t *world = sizing_itself(seed, 1);
        apr_interval_time_t usual = world->service;

        world->shape = seed & 2 ? EXPONENTIAL : FIXED;
        for (int phase = 0; phase < 3; phase++) {
            world->service = phase == 1 ? 4 * usual : usual;
            offer(world, 60);
            CU_ASSERT(follow(world, 30).throughput >= 0.9);
        }
        apr_pool_clear(test_pool);
    }
}

static void a_pool_with_room_delays_and_refuses_nothing(void)
{
    for (unsigned seed = 0; seed < SHAPES * SEEDS; seed++) {
        world_t *world = sizing_itself(seed, 1);

        world->shape = (shape_e)(seed / SEEDS);
        offer(world, seed & 2 ? 20 : 2);
        world_run(world, 300 * world->service);
        offer(world, 120);
        world_run(world, 30 * world->service);
        EXPECT(world->scores[0].lost + world->scores[0].longest_wait, 0);
        apr_pool_clear(test_pool);
    }
}

static void a_fixed_number_of_clients_is_soon_left_alone(void)
{
    for (shape_e shape = 0; shape < SHAPES; shape++) {
        world_t *world = sizing_itself(4, 1);

        world->shape = shape;
        world->clients = 30;
        world_run(world, 100 * world->service);
        EXPECT(world->scores[0].lost, 0);
        world_mark(world);
        world_run(world, 300 * world->service);
        CU_ASSERT(world->scores[0].in_time >= 0.95 * 30 * 300);
        apr_pool_clear(test_pool);
    }
}

static void the_limit_rests_on_its_floor_and_returns_to_its_maximum(void)
{
    for (shape_e shape = FIXED; shape <= EXPONENTIAL; shape++) {
        world_t *world = sizing_itself(4, 4);
        double sum = 0;

        world->shape = shape;
        offer(world, 300);
        world->capacity = 1;
        world_run(world, 3000 * world->service);
        for (int i = 0; i < 1000; i++) {
            world_run(world, world->service);
            CU_ASSERT(tpool_budget_limit(world->budget) >= 4);
            sum += tpool_budget_limit(world->budget);
        }
        CU_ASSERT(sum / 1000 < 4.2);
        world->capacity = 1000;
        world_run(world, 150 * world->service);
        EXPECT(tpool_budget_limit(world->budget), MOST);
        apr_pool_clear(test_pool);
    }
}

SUITE(sizer, TEST(the_limit_follows_a_backend_that_shares_or_queues),
      TEST(the_limit_follows_a_backend_that_thrashes),
      TEST(throughput_survives_work_that_gets_slower_or_faster),
      TEST(a_pool_with_room_delays_and_refuses_nothing),
      TEST(a_fixed_number_of_clients_is_soon_left_alone),
      TEST(the_limit_rests_on_its_floor_and_returns_to_its_maximum));
