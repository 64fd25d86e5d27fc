/* SPDX-License-Identifier: Apache-2.0 */
/* A seeded queue in simulated time, which keeps the figures of a budget. */
#ifndef TESTS_SIMULATION_H
#define TESTS_SIMULATION_H

#include <tpool.h>

#include <stdbool.h>

#define SIM_MOST_TASKS 2048

/* Times are in milliseconds. The fields up to `stats.conf` may be changed
 * between runs. */
typedef struct {
    unsigned seed;
    double rate;       /* Poisson arrivals a second */
    double burst_rate; /* instead, for `burst` in every four seconds */
    int burst;
    apr_uint32_t clients; /* each asks again at once, served or not */
    double run;
    bool exponential;
    double slots;  /* that the running tasks share; 0 for any number */
    bool computes; /* the slots are processors */
    bool dry;      /* no limit is enforced */
    tpool_budget_stats_t stats;

    int now;
    apr_uint32_t running;
    apr_uint32_t waiting;
    apr_uint32_t head;
    int arrived[SIM_MOST_TASKS];
    struct {
        int started;
        double work;
        double left;
    } tasks[SIM_MOST_TASKS];
    tpool_second_t seconds[TPOOL_HISTORY];
} sim_t;

/* From 0 up to 1. */
double sim_draw(unsigned *seed);

/* Returns the completions a second. */
double sim_run(sim_t *sim, int seconds);

#endif
