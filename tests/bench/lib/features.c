/* SPDX-License-Identifier: Apache-2.0 */
/* The works that only libtpool and Java do. Each takes its items through a
 * whole cycle, again and again, and gives millions of items a second.
 * Features.java has the same. */
#include "trial.h"

#include <sched.h>
#include <stdatomic.h>

typedef struct {
    const trial_t *trial;
    unsigned items;
    tpool_t *tp;
    tpool_future_t **futures;
    tpool_scheduler_t *scheduler;
    tpool_budget_t *budget;
    tpool_ticket_t *tickets;
} fixture_t;

static task_t empty;

/* A number below 2^bits that looks random. */
static int scatter(unsigned item, int bits)
{
    return (int)(item * 2654435761U >> (32 - bits));
}

static fixture_t set_up(const trial_t *trial, tpool_order_e order)
{
    const shape_t *shape = &trial->shape;

    return (fixture_t){
        .trial = trial,
        .items = shape->items,
        .tp = start_tpool(shape->workers, TPOOL_UNBOUNDED, order, trial->p),
        .futures = apr_pcalloc(trial->p, shape->items * sizeof(void *)),
    };
}

static double repeat(fixture_t fixture, void (*cycle)(const fixture_t *))
{
    double began = now();
    double items = 0;

    do {
        cycle(&fixture);
        items += fixture.items;
    } while (now() < began + fixture.trial->seconds);
    return items / (now() - began) / 1e6;
}

/* Wait for a task that comes after all the others. */
static void await_last(const fixture_t *fixture, int priority)
{
    tpool_future_t *last;

    OK(tpool_submit_ex(&last, fixture->tp, task_run, &empty,
                       &(tpool_options_t){ .priority = priority }));
    OK(tpool_future_get(last, NULL, TPOOL_FOREVER));
    tpool_future_release(last);
}

static void fill_and_drain(const fixture_t *fixture)
{
    workers_hold(fixture->trial, fixture->tp);
    peer_tpool.post(fixture->tp, &empty, fixture->items);
    workers_release(fixture->trial);
    await_last(fixture, 0);
}

static double unbounded(const trial_t *trial)
{
    return repeat(set_up(trial, TPOOL_ORDER_FIFO), fill_and_drain);
}

static void fill_and_drain_by_priority(const fixture_t *fixture)
{
    workers_hold(fixture->trial, fixture->tp);
    for (unsigned i = 0; i < fixture->items; i++) {
        OK(tpool_submit_ex(NULL, fixture->tp, task_run, &empty,
                           &(tpool_options_t){ .priority = scatter(i, 16) }));
    }
    workers_release(fixture->trial);
    await_last(fixture, -1);
}

static double priority(const trial_t *trial)
{
    return repeat(set_up(trial, TPOOL_ORDER_PRIORITY),
                  fill_and_drain_by_priority);
}

static void cancel_all(const fixture_t *fixture)
{
    for (unsigned i = 0; i < fixture->items; i++) {
        require(tpool_future_cancel(fixture->futures[i], 0), "cancelling");
        tpool_future_release(fixture->futures[i]);
    }
}

static void submit_and_cancel(const fixture_t *fixture)
{
    for (unsigned i = 0; i < fixture->items; i++) {
        OK(tpool_submit(&fixture->futures[i], fixture->tp, task_run, &empty));
    }
    cancel_all(fixture);
    tpool_purge(fixture->tp);
}

static double cancellation(const trial_t *trial)
{
    fixture_t fixture = set_up(trial, TPOOL_ORDER_FIFO);
    double figure;

    workers_hold(trial, fixture.tp);
    figure = repeat(fixture, submit_and_cancel);
    workers_release(trial);
    await_last(&fixture, 0);
    return figure;
}

static fixture_t set_up_scheduler(const trial_t *trial)
{
    fixture_t fixture = set_up(trial, TPOOL_ORDER_FIFO);

    OK(tpool_scheduler_create(&fixture.scheduler, fixture.tp, NULL, trial->p));
    return fixture;
}

/* Timers are due from `least` to `least` + 2^bits microseconds from now. */
static void set_timers(const fixture_t *fixture, apr_interval_time_t least,
                       int bits)
{
    for (unsigned i = 0; i < fixture->items; i++) {
        OK(tpool_schedule(&fixture->futures[i], fixture->scheduler, task_run,
                          &empty, least + scatter(i, bits)));
    }
}

static void set_and_cancel(const fixture_t *fixture)
{
    set_timers(fixture, apr_time_from_sec(60), 26);
    cancel_all(fixture);
}

static double timers_cancelled(const trial_t *trial)
{
    return repeat(set_up_scheduler(trial), set_and_cancel);
}

static void set_and_await(const fixture_t *fixture)
{
    set_timers(fixture, 0, 6);
    for (unsigned i = fixture->items; i-- > 0;) {
        OK(tpool_future_get(fixture->futures[i], NULL, TPOOL_FOREVER));
        tpool_future_release(fixture->futures[i]);
    }
}

static double timers_run(const trial_t *trial)
{
    return repeat(set_up_scheduler(trial), set_and_await);
}

apr_status_t pass_on(void *baton, void *value, void **result)
{
    (void)baton;
    *result = value;
    return APR_SUCCESS;
}

static void chain(const fixture_t *fixture)
{
    tpool_promise_t *promise;
    tpool_future_t *last;
    void *result;

    OK(tpool_promise_create(&promise, &last));
    for (unsigned i = 0; i < fixture->items; i++) {
        tpool_future_t *source = last;

        OK(tpool_future_then(&last, source, fixture->tp, pass_on, NULL));
        tpool_future_release(source);
    }
    OK(tpool_promise_complete(promise, &empty));
    OK(tpool_future_get(last, &result, TPOOL_FOREVER));
    require(result == &empty, "passing a result down a chain");
    tpool_future_release(last);
    tpool_promise_release(promise);
}

static double chain_inline(const trial_t *trial)
{
    fixture_t fixture = set_up(trial, TPOOL_ORDER_FIFO);

    fixture.tp = NULL;
    return repeat(fixture, chain);
}

static double chain_pooled(const trial_t *trial)
{
    return repeat(set_up(trial, TPOOL_ORDER_FIFO), chain);
}

static atomic_uint admitted;

static void admit(tpool_ticket_t *ticket)
{
    (void)ticket;
    admitted++;
}

/* Half of the tickets find a place, and each that leaves lets a waiter in. */
static void enter_and_leave(const fixture_t *fixture)
{
    admitted = 0;
    for (unsigned i = 0; i < fixture->items; i++) {
        fixture->tickets[i] = (tpool_ticket_t){ .notify = admit };
        if (tpool_budget_enter(fixture->budget, &fixture->tickets[i])
            != TPOOL_TICKET_WAITING) {
            admit(&fixture->tickets[i]);
        }
    }
    require(admitted == fixture->items / 2, "keeping to the limit");
    for (unsigned i = 0; i < fixture->items; i++) {
        while (admitted <= i) {
            sched_yield();
        }
        require(fixture->tickets[i].state == TPOOL_TICKET_RUNNING, "a place");
        tpool_budget_leave(fixture->budget, &fixture->tickets[i],
                           TPOOL_TICKET_COMPLETED);
    }
}

static double budget(const trial_t *trial)
{
    unsigned items = trial->shape.items;
    tpool_budget_conf_t conf = { .max_running = items / 2,
                                 .queue_size = items / 2,
                                 .queue_timeout = TPOOL_FOREVER };
    fixture_t fixture = { .trial = trial, .items = items };
    tpool_ledger_t *ledger;

    fixture.tickets = apr_pcalloc(trial->p, items * sizeof(tpool_ticket_t));
    OK(tpool_ledger_create(&ledger, 1, trial->p));
    OK(tpool_budget_create(&fixture.budget, ledger, &conf, items + 1));
    OK(tpool_ledger_join(NULL, ledger, 1, trial->p));
    /* A new budget's memory is not yet resident. */
    enter_and_leave(&fixture);
    return repeat(fixture, enter_and_leave);
}

const work_t feature_works[] = {
    { "unbounded", unbounded },       { "priority", priority },
    { "cancel", cancellation },       { "timers-cancel", timers_cancelled },
    { "timers-run", timers_run },     { "chain-inline", chain_inline },
    { "chain-pooled", chain_pooled }, { "budget", budget },
    { "timed-budget", budget },       { NULL, NULL }
};
