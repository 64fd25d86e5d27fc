/* SPDX-License-Identifier: Apache-2.0 */
#include "simulation.h"

#include <math.h>
#include <stdlib.h>

#define MS 1000

double sim_draw(unsigned *seed)
{
    return rand_r(seed) / (RAND_MAX + 1.0);
}

static double exponential(sim_t *sim)
{
    return -log(1 - sim_draw(&sim->seed));
}

static void start(sim_t *sim)
{
    double work = sim->run * (sim->exponential ? exponential(sim) : 1);

    sim->tasks[sim->running].started = sim->now;
    sim->tasks[sim->running].work = sim->tasks[sim->running].left = work;
    sim->running++;
}

static bool has_place(const sim_t *sim)
{
    return sim->running
           < (sim->dry ? SIM_MOST_TASKS : sim->stats.conf.max_running);
}

static void arrive(sim_t *sim, tpool_second_t *second)
{
    second->arrived++;
    if (has_place(sim)) {
        start(sim);
    }
    else if (sim->waiting < sim->stats.conf.queue_size
             && sim->waiting < SIM_MOST_TASKS) {
        sim->arrived[(sim->head + sim->waiting++) % SIM_MOST_TASKS] = sim->now;
    }
    else {
        second->rejected++;
    }
}

static void complete(sim_t *sim, tpool_second_t *second, apr_uint32_t task)
{
    tpool_traffic_t *traffic = &sim->stats.recent;
    double ran = (sim->now - sim->tasks[task].started) * (double)MS;
    double computing = sim->computes ? sim->tasks[task].work * MS : 0;

    second->completed++;
    second->ran += (apr_uint64_t)ran;
    tpool_times_add(&traffic->ran, (apr_interval_time_t)ran);
    traffic->computing += (apr_uint64_t)computing;
    *(sim->computes ? &traffic->runnable : &traffic->blocked) +=
        (apr_uint64_t)(ran - computing);
    sim->tasks[task] = sim->tasks[--sim->running];
}

static void serve(sim_t *sim, tpool_second_t *second)
{
    double speed = sim->slots > 0 ? fmin(1, sim->slots / sim->running) : 1;

    for (apr_uint32_t i = sim->running; i-- > 0;) {
        sim->tasks[i].left -= speed;
        if (sim->tasks[i].left <= 0) {
            complete(sim, second, i);
        }
    }
    while (sim->waiting) {
        apr_interval_time_t waited =
            apr_time_from_msec(sim->now - sim->arrived[sim->head]);

        if (waited >= sim->stats.conf.queue_timeout) {
            second->timed_out++;
        }
        else if (has_place(sim)) {
            start(sim);
        }
        else {
            break;
        }
        second->waited += (apr_uint64_t)waited;
        sim->head = (sim->head + 1) % SIM_MOST_TASKS;
        sim->waiting--;
    }
}

static void tick(sim_t *sim, tpool_second_t *second)
{
    /* Bursts straddle the bounds of the seconds. */
    bool bursting = (sim->now + 3400) % 4000 < sim->burst;
    double due = (bursting ? sim->burst_rate : sim->rate) / MS;

    serve(sim, second);
    while ((due -= exponential(sim)) > 0) {
        arrive(sim, second);
    }
    for (apr_uint32_t i = sim->running + sim->waiting; i < sim->clients; i++) {
        arrive(sim, second);
    }
    second->running = (apr_uint32_t)fmax(second->running, sim->running);
    second->waiting = (apr_uint32_t)fmax(second->waiting, sim->waiting);
    sim->now++;
}

double sim_run(sim_t *sim, int seconds)
{
    double completed = 0;

    sim->stats.limit = sim->stats.conf.max_running;
    for (int i = 0; i < seconds; i++) {
        tpool_second_t *second = &sim->seconds[sim->now / MS];

        second->limit = sim->stats.limit;
        for (int ms = 0; ms < MS; ms++) {
            tick(sim, second);
        }
        completed += second->completed;
    }
    sim->stats.total = sim->stats.recent;
    return completed / seconds;
}
