/* SPDX-License-Identifier: Apache-2.0 */
#include "budgets.h"
#include "simulation.h"

#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SECOND APR_USEC_PER_SEC
#define PROCESSORS 4

#define EXPECT_WITHIN(actual, least, most)                                     \
    EXPECT(actual, fmin(fmax((double)(actual), least), most))
#define EXPECT_SAYS(advice, text) CU_ASSERT(strstr((advice).reason, text) != 0)

/* 20 threads are busy on average. */
static const tpool_workload_t steady = { .arrival_rate = 200,
                                         .run_time = SECOND / 10,
                                         .run_spread = 1,
                                         .queue_timeout = SECOND,
                                         .threads = 4,
                                         .queue_size = 1000,
                                         .processors = PROCESSORS };

static tpool_advice_t advice_for(const tpool_workload_t *workload)
{
    tpool_advice_t advice;

    tpool_advise(&advice, workload);
    return advice;
}

static sim_t *simulate(const sim_t *model, apr_uint32_t threads,
                       apr_uint32_t queue_size)
{
    sim_t *sim = apr_pmemdup(test_pool, model, sizeof(*sim));

    sim->stats.conf = limits(threads, queue_size);
    sim->stats.conf.queue_timeout = SECOND;
    return sim;
}

static tpool_advice_t consult(const sim_t *sim)
{
    tpool_workload_t workload;

    tpool_workload_measure(&workload, &sim->stats, sim->seconds,
                           sim->now / 1000 + 1);
    workload.processors = PROCESSORS;
    return advice_for(&workload);
}

/* Returns the last advice. */
static tpool_advice_t follow(sim_t *sim, int steps)
{
    tpool_advice_t advice = { 0 };

    while (steps--) {
        sim_run(sim, 8);
        advice = consult(sim);
        sim->stats.conf.max_running = advice.threads;
        sim->stats.conf.queue_size = advice.queue_size;
    }
    return advice;
}

static double throughput(const sim_t *model, apr_uint32_t threads,
                         apr_uint32_t queue_size)
{
    static sim_t sim;

    sim = *model;
    sim.stats.conf = limits(threads, queue_size);
    sim.stats.conf.queue_timeout = SECOND;
    sim_run(&sim, 4);
    return sim_run(&sim, 16);
}

/* Fewer than two thirds of the advised threads must be clearly too few. */
static void expect_near_best(const sim_t *model, tpool_advice_e kind)
{
    double highest = throughput(model, 200, 1000);

    for (apr_uint32_t start = 1; start <= 200; start += 199) {
        tpool_advice_t advice = follow(simulate(model, start, 256), 4);
        apr_uint32_t fewer = (advice.threads * 2 - 1) / 3;
        bool enough = throughput(model, advice.threads, advice.queue_size)
                      >= 0.9 * highest;
        bool lean = throughput(model, fewer, 1000) < 0.99 * highest;

        if (!enough || !lean) {
            printf("seed %u, from %u: %s\n", model->seed, start, advice.reason);
        }
        CU_ASSERT(enough);
        CU_ASSERT(lean);
        EXPECT(advice.kind == TPOOL_ADVICE_QUEUE ? TPOOL_ADVICE_KEEP
                                                 : advice.kind,
               kind);
    }
}

/* Erlang C for a load of 20 is 0.416 with 23 servers and 0.298 with 24, so the
 * mean waits are 0.139 and 0.075 of a run. */
static void steady_load_follows_erlang(void)
{
    tpool_advice_t advice = advice_for(&steady);

    EXPECT(advice.kind, TPOOL_ADVICE_GROW);
    EXPECT(advice.threads, 24);
    EXPECT(advice.queue_size, 192);
    CU_ASSERT_STRING_EQUAL(
        advice.reason,
        "Work arrives at 200/s and each run takes 100 ms, which needs 24 "
        "threads, assuming that the backend stays as fast with more at once; a "
        "queue of 192 drains in 800 ms.");
}

static void wider_spread_needs_more_threads(void)
{
    tpool_workload_t work = steady;

    work.run_spread = 0;
    EXPECT(advice_for(&work).threads, 23);
    work.run_spread = 3;
    EXPECT(advice_for(&work).threads, 27);
}

static void values_that_are_near_enough_stay(void)
{
    tpool_workload_t work = steady;

    work.queue_size = 100;
    for (work.threads = 22; work.threads <= 30; work.threads++) {
        EXPECT(advice_for(&work).kind, TPOOL_ADVICE_KEEP);
    }
    EXPECT(advice_for(&work).kind, TPOOL_ADVICE_SHRINK);
    work.threads = 24;
    work.queue_size = 241;
    EXPECT(advice_for(&work).kind, TPOOL_ADVICE_QUEUE);
}

static void processors_bound_work_that_computes(void)
{
    tpool_workload_t work = steady;
    tpool_advice_t advice;

    work.cpu_share = 1;
    advice = advice_for(&work);
    EXPECT(advice.kind, TPOOL_ADVICE_CPU_BOUND);
    EXPECT(advice.threads, PROCESSORS + 1);
    EXPECT(advice.queue_size, 32);
    EXPECT_SAYS(advice, "more than 5 threads will not help");
    work.cpu_share = 0.5;
    EXPECT(advice_for(&work).threads, 10);
    work.cpu_share = 0.1;
    EXPECT(advice_for(&work).kind, TPOOL_ADVICE_GROW);
}

static double draw_figure(unsigned *seed, double most)
{
    return sim_draw(seed) < 0.3 ? 0 : pow(most, sim_draw(seed));
}

static tpool_workload_t draw_workload(unsigned *seed)
{
    static const double odd[] = { NAN, INFINITY, -1, 1e300 };
    tpool_workload_t work = { 0 };
    double *reals[] = { &work.arrival_rate, &work.rejection_rate,
                        &work.useful_rate, &work.run_spread, &work.cpu_share };
    apr_uint32_t *counts[] = { &work.threads,        &work.queue_size,
                               &work.processors,     &work.burst,
                               &work.clients,        &work.peak_tasks,
                               &work.useful_threads, &work.most_threads,
                               &work.most_queued,    &work.most_tasks };

    for (int i = 0; i < 5; i++) {
        *reals[i] = sim_draw(seed) < 0.01
                        ? odd[(int)(4 * sim_draw(seed))]
                        : draw_figure(seed, 1e4) / (i < 3 ? 10 : 2000);
    }
    for (int i = 0; i < 10; i++) {
        *counts[i] = (apr_uint32_t)draw_figure(seed, 2000);
    }
    work.run_time = (apr_interval_time_t)draw_figure(seed, 1e7);
    work.burst_time = (apr_interval_time_t)draw_figure(seed, 1e7);
    work.queue_timeout = (apr_interval_time_t)draw_figure(seed, 1e8) - 1;
    return work;
}

static bool within(double value, apr_uint32_t bound)
{
    return !bound || value <= bound;
}

static void any_advice_is_bounded_drains_and_is_stable(void)
{
    unsigned seed = 1;
    int advised = 0;

    for (int i = 0; i < 3000; i++) {
        tpool_workload_t work = draw_workload(&seed);
        tpool_advice_t advice = advice_for(&work);
        double threads = advice.threads;

        EXPECT(advice.reason[strlen(advice.reason) - 1], '.');
        if (advice.kind == TPOOL_ADVICE_UNKNOWN) {
            EXPECT(advice.threads, work.threads);
            continue;
        }
        advised++;
        CU_ASSERT(threads >= 1 && within(threads, work.most_threads));
        CU_ASSERT(within(advice.queue_size, work.most_queued));
        CU_ASSERT(within(threads + advice.queue_size, work.most_tasks));
        CU_ASSERT(work.queue_timeout < 0
                  || advice.queue_size * (double)work.run_time
                         <= threads * (double)work.queue_timeout);
        work.threads = advice.threads;
        work.queue_size = advice.queue_size;
        EXPECT(advice_for(&work).threads, advice.threads);
        if (!(work.rejection_rate > 0)) {
            EXPECT(advice_for(&work).queue_size, advice.queue_size);
        }
    }
    CU_ASSERT(advised > 1000);
}

static void advice_is_near_the_best_for_steady_load(void)
{
    for (unsigned seed = 1; seed <= 6; seed++) {
        sim_t model = { .seed = seed, .exponential = seed % 2 };

        model.rate = 100 + 300 * sim_draw(&model.seed);
        model.run = 80 + 100 * sim_draw(&model.seed);
        expect_near_best(&model, TPOOL_ADVICE_KEEP);
    }
}

static void advice_is_near_the_best_for_bursts(void)
{
    for (unsigned seed = 1; seed <= 4; seed++) {
        sim_t model = { .seed = seed, .rate = 10, .run = 100 };

        model.burst = 500 * (int)(seed + 1);
        model.burst_rate = 400;
        expect_near_best(&model, TPOOL_ADVICE_KEEP);
    }
}

static void advice_is_near_the_best_for_computing(void)
{
    sim_t model = { .run = 20, .slots = PROCESSORS, .computes = true };

    model.clients = 50;
    expect_near_best(&model, TPOOL_ADVICE_CPU_BOUND);
    model.clients = 0;
    model.rate = 300;
    expect_near_best(&model, TPOOL_ADVICE_CPU_BOUND);
}

static void short_bursts_lose_nothing_once_advised(void)
{
    sim_t model = { .rate = 5, .run = 100, .burst = 20, .burst_rate = 10000 };
    tpool_advice_t advice = follow(simulate(&model, 2, 256), 2);

    CU_ASSERT(throughput(&model, advice.threads, advice.queue_size)
              >= 0.99 * throughput(&model, 1000, 1000));
    EXPECT_WITHIN(advice.threads, 20, 50);
}

static void queue_shows_the_demand_of_closed_loop_clients(void)
{
    sim_t model = { .clients = 30, .run = 50 };
    sim_t *sim = simulate(&model, 4, 256);
    tpool_advice_t advice = follow(sim, 1);

    EXPECT(advice.threads, 30);
    EXPECT_SAYS(advice, "30 clients");
    EXPECT(follow(sim, 2).kind, TPOOL_ADVICE_KEEP);
}

static void retries_do_not_inflate_the_advice(void)
{
    sim_t model = { .clients = 30, .run = 50 };
    sim_t *sim = simulate(&model, 4, 0);
    tpool_advice_t advice = follow(sim, 1);

    CU_ASSERT(sim->seconds[1].arrived > 20000);
    EXPECT_WITHIN(advice.threads, 5, 12);
    EXPECT(follow(sim, 3).threads, 30);
}

static void history_shows_a_saturated_backend(void)
{
    sim_t model = { .clients = 100, .run = 50, .slots = 10 };
    sim_t *sim = simulate(&model, 6, 256);
    tpool_advice_t advice = follow(sim, 1);

    EXPECT(advice.threads, 100);
    EXPECT_SAYS(advice, "assuming");
    for (int i = 0; i < 3; i++) {
        advice = follow(sim, 1);
        EXPECT(advice.kind, TPOOL_ADVICE_BACKEND_BOUND);
        EXPECT_WITHIN(advice.threads, 10, 12);
        EXPECT_WITHIN(advice.queue_size, 90, 200);
    }
}

static void backend_that_only_got_slower_is_not_saturated(void)
{
    sim_t model = { .rate = 100, .run = 50, .exponential = true };
    sim_t *sim = simulate(&model, 16, 100);

    sim_run(sim, 10);
    sim->run = 400;
    sim_run(sim, 10);
    sim->stats.recent = (tpool_traffic_t){ 0 };
    sim_run(sim, 10);
    EXPECT(consult(sim).kind, TPOOL_ADVICE_GROW);
    EXPECT_WITHIN(consult(sim).threads, 40, 60);
}

static void quiet_times_do_not_dilute_the_rate(void)
{
    for (int trickle = 0; trickle <= 1; trickle++) {
        sim_t model = { .rate = trickle, .run = 100 };
        sim_t *sim = simulate(&model, 100, 100);

        sim_run(sim, 20);
        EXPECT(consult(sim).kind, TPOOL_ADVICE_UNKNOWN);
        sim->rate = 200;
        sim_run(sim, 3 + 2 * trickle);
        EXPECT_WITHIN(consult(sim).threads, 21, 26);
        sim->rate = 0;
        sim_run(sim, 100);
        EXPECT_WITHIN(consult(sim).threads, 17, 26);
    }
}

static void work_past_the_limit_is_advised_on(void)
{
    sim_t model = { .rate = 200, .run = 100, .dry = true };

    EXPECT_WITHIN(follow(simulate(&model, 2, 10), 1).threads, 21, 26);
    model.rate = 0;
    model.clients = 30;
    EXPECT(follow(simulate(&model, 2, 10), 1).threads, 30);
}

static void new_budget_has_too_little_data(void)
{
    tpool_budget_t *budget = open_budget(joined_ledger(), limits(3, 7));
    guest_t guest = { 0 };
    tpool_workload_t workload;
    tpool_advice_t advice;

    arrive(budget, &guest);
    depart(budget, &guest);
    tpool_budget_workload(budget, &workload);
    advice = advice_for(&workload);
    CU_ASSERT_STRING_EQUAL(tpool_advice_name(advice.kind), "unknown");
    EXPECT(advice.threads, 3);
    EXPECT(advice.queue_size, 7);
    EXPECT_SAYS(advice, "too little data");
}

#define CROWD 8

static int crowded_processor;

static apr_status_t compute(void *budget, void **result)
{
    cpu_set_t one;
    unsigned seed = 1;

    CPU_ZERO(&one);
    CPU_SET(crowded_processor, &one);
    sched_setaffinity(0, sizeof(one), &one);
    for (int i = 0; i < 6; i++) {
        tpool_ticket_t ticket = { 0 };

        tpool_budget_enter(budget, &ticket);
        tpool_budget_watch(budget, &ticket);
        for (int j = 0; j < 1000000; j++) {
            rand_r(&seed);
        }
        tpool_budget_leave(budget, &ticket, TPOOL_TICKET_COMPLETED);
    }
    *result = NULL;
    return APR_SUCCESS;
}

static void waiting_for_a_processor_does_not_count_as_blocked(void)
{
    tpool_ledger_t *ledger = joined_ledger();
    tpool_conf_t conf = sized(CROWD, CROWD, 0);
    tpool_budget_t *budgets[CROWD];
    apr_uint64_t blocked = 0;
    apr_uint64_t runnable = 0;
    tpool_t *tp;

    crowded_processor = sched_getcpu();
    EXPECT_OK(tpool_create(&tp, &conf, test_pool));
    for (int i = 0; i < CROWD; i++) {
        budgets[i] = open_budget(ledger, limits(1, 0));
    }
    for (int i = 0; i < CROWD; i++) {
        EXPECT_OK(tpool_execute(tp, compute, budgets[i]));
    }
    tpool_shutdown(tp);
    EXPECT_OK(tpool_await_termination(tp, TPOOL_FOREVER));
    for (int i = 0; i < CROWD; i++) {
        tpool_budget_stats_t stats;

        tpool_budget_stats_get(budgets[i], &stats);
        blocked += stats.total.blocked;
        runnable += stats.total.runnable;
    }
    EXPECT_WITHIN(blocked, 0, (double)runnable / 5);
}

SUITE(advice, TEST(waiting_for_a_processor_does_not_count_as_blocked),
      TEST(steady_load_follows_erlang), TEST(wider_spread_needs_more_threads),
      TEST(values_that_are_near_enough_stay),
      TEST(processors_bound_work_that_computes),
      TEST(any_advice_is_bounded_drains_and_is_stable),
      TEST(advice_is_near_the_best_for_steady_load),
      TEST(advice_is_near_the_best_for_bursts),
      TEST(advice_is_near_the_best_for_computing),
      TEST(short_bursts_lose_nothing_once_advised),
      TEST(queue_shows_the_demand_of_closed_loop_clients),
      TEST(retries_do_not_inflate_the_advice),
      TEST(history_shows_a_saturated_backend),
      TEST(backend_that_only_got_slower_is_not_saturated),
      TEST(quiet_times_do_not_dilute_the_rate),
      TEST(work_past_the_limit_is_advised_on),
      TEST(new_budget_has_too_little_data));
