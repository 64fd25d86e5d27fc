/* SPDX-License-Identifier: Apache-2.0 */
#include "world.h"

#include <math.h>
#include <string.h>

static apr_time_t read_clock(void *world)
{
    return ((world_t *)world)->now;
}

/* Above 0, up to 1. */
static double uniform(world_t *world)
{
    world->random = world->random * APR_UINT64_C(6364136223846793005) + 1;
    return (double)((world->random >> 11) + 1) / 0x1p53;
}

world_t *world_start(tpool_budget_conf_t conf, unsigned seed)
{
    world_t *world = apr_palloc(test_pool, sizeof(*world));
    tpool_ledger_t *ledger = open_ledger();

    *world =
        (world_t){ .service = 100 * MS,
                   .capacity = 1e9,
                   .patience = 3600 * SECOND,
                   .now = SECOND,
                   .random = seed,
                   .running = apr_array_make(test_pool, 64, sizeof(void *)) };
    tpool_ledger_clock(ledger, read_clock, world);
    EXPECT_OK(tpool_ledger_join(NULL, ledger, 0, test_pool));
    world->budget = open_budget(ledger, conf);
    return world;
}

void world_mark(world_t *world)
{
    world->scores[0] = world->scores[1] = (score_t){ 0 };
}

static score_t *score_of(const call_t *call)
{
    return &call->world->scores[call->ticket.key > 1 || call->ticket.priority];
}

static void hear(tpool_ticket_t *ticket)
{
    call_t *call = ticket->arg;
    score_t *score = score_of(call);

    if (ticket->state != TPOOL_TICKET_RUNNING) {
        score->lost++;
        call->world->open--;
        return;
    }
    if (ticket->waited > score->longest_wait) {
        score->longest_wait = ticket->waited;
    }
    APR_ARRAY_PUSH(call->world->running, call_t *) = call;
}

/* Its mean is 1. */
static double draw_work(world_t *world)
{
    double draw = uniform(world);

    switch (world->shape) {
    case EXPONENTIAL:
        return -log(draw);
    case LOGNORMAL:
        return exp(sqrt(-2 * log(draw)) * cos(2 * M_PI * uniform(world)) - 0.5);
    case BIMODAL:
        return (draw <= 0.1 ? 20 : 1) / 2.9;
    default:
        return 1;
    }
}

void world_call(world_t *world)
{
    call_t *call = apr_palloc(test_pool, sizeof(*call));

    *call = (call_t){ .ticket = { .notify = hear, .arg = call, .key = 1 },
                      .world = world,
                      .arrived = world->now,
                      .work = (double)world->service * draw_work(world) };
    if (uniform(world) <= world->minority) {
        call->ticket.priority = world->minority_priority;
        call->ticket.key +=
            (apr_uint64_t)ceil(uniform(world) * world->minority_keys);
    }
    score_of(call)->sent++;
    world->open++;
    if (tpool_budget_enter(world->budget, &call->ticket)
        != TPOOL_TICKET_WAITING) {
        hear(&call->ticket);
    }
}

static call_t **running(const world_t *world)
{
    return (call_t **)world->running->elts;
}

static void finish_calls(world_t *world)
{
    for (int i = world->running->nelts - 1; i >= 0; i--) {
        call_t *call = running(world)[i];

        if (call->work <= 0) {
            memmove(running(world) + i, running(world) + i + 1,
                    (size_t)(--world->running->nelts - i) * sizeof(void *));
            world->open--;
            tpool_budget_leave(world->budget, &call->ticket,
                               TPOOL_TICKET_COMPLETED);
            tpool_times_add(&score_of(call)->ran, call->ticket.ran);
            score_of(call)->in_time +=
                world->now - call->arrived <= world->patience;
        }
    }
}

/* Move on to the next end of a call, or to `until` if that comes first. */
static void serve(world_t *world, apr_time_t until)
{
    double step = (double)(until - world->now);
    double slowdown;
    int served;

    for (int i = world->clients - world->open; i > 0; i--) {
        world_call(world);
    }
    served = world->running->nelts;
    if (world->nature == QUEUES) {
        served = (int)fmin(served, world->capacity);
    }
    slowdown = fmax(1, served / world->capacity);
    slowdown *= world->nature == THRASHES ? slowdown : 1;
    for (int i = 0; i < served; i++) {
        double left = running(world)[i]->work * slowdown;

        step = left < step ? ceil(left) : step;
    }
    for (int i = 0; i < served; i++) {
        running(world)[i]->work -= step / slowdown;
    }
    world->now += (apr_time_t)step;
    finish_calls(world);
}

void world_run(world_t *world, apr_interval_time_t time)
{
    apr_time_t end = world->now + time;

    while (world->now < end) {
        double gap = -log(uniform(world)) * SECOND / fmax(world->rate, 1e-9);
        apr_time_t next =
            world->now + (apr_time_t)fmin(gap, (double)(end - world->now));

        while (world->now < next) {
            serve(world, next);
        }
        if (next < end) {
            world_call(world);
        }
    }
}
