/* SPDX-License-Identifier: Apache-2.0 */
/* Clients, a real budget and a backend, on a simulated clock. */
#ifndef TESTS_WORLD_H
#define TESTS_WORLD_H

#include "budgets.h"

#define SECOND APR_USEC_PER_SEC
#define MS (SECOND / 1000)

typedef struct world_t world_t;

/* How service times vary. */
typedef enum {
    FIXED,
    EXPONENTIAL,
    LOGNORMAL, /* the p99 is 10 times the median */
    BIMODAL,   /* a tenth take 20 times as long as the rest */
    SHAPES
} shape_e;

/* What a backend does with more calls than its capacity. */
typedef enum {
    SHARES,   /* all slow down in proportion */
    THRASHES, /* all slow down by the square */
    QUEUES,   /* the later ones wait their turn */
    NATURES
} nature_e;

typedef struct {
    tpool_ticket_t ticket;
    world_t *world;
    apr_time_t arrived;
    double work; /* what is left, in microseconds on an unloaded backend */
} call_t;

/* What happened to the calls of one kind since world_mark(). */
typedef struct {
    int sent;
    int in_time;
    int lost;
    apr_interval_time_t longest_wait;
    tpool_times_t ran;
} score_t;

struct world_t {
    /* For a test to set, at any time. */
    double rate;                 /* arrivals a second, at random */
    apr_interval_time_t service; /* the mean, when unloaded */
    shape_e shape;
    double capacity;
    nature_e nature;
    int clients; /* beside `rate`: each calls again when it is answered */
    apr_interval_time_t patience; /* a client's; it says nothing as it leaves */
    double minority;              /* the share of calls of the second kind */
    int minority_keys;            /* which have one of this many keys, */
    int minority_priority;        /* and this priority */

    tpool_budget_t *budget;
    score_t scores[2];
    apr_time_t now;
    apr_uint64_t random;
    int open;                    /* calls that run or wait */
    apr_array_header_t *running; /* in the order in which they started */
};

/* It lasts as long as test_pool. */
world_t *world_start(tpool_budget_conf_t conf, unsigned seed);

void world_call(world_t *world);
void world_run(world_t *world, apr_interval_time_t time);
void world_mark(world_t *world);

#endif
