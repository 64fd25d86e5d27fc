/* SPDX-License-Identifier: Apache-2.0 */
/* Steps with one source: then, compose, recover and handle. A step is one
 * allocation: its future, its link to the source and its job in a pool. */
#include "compose_link.h"
#include "pool.h"
#include "tpool_compose.h"

#include <pthread.h>
#include <stddef.h>
#include <stdlib.h>

/* How deep steps on complete sources may nest before they take turns. */
#define MAX_DEPTH 16

typedef enum {
    STEP_THEN,
    STEP_COMPOSE,
    STEP_RECOVER,
    STEP_HANDLE,
    STEP_FOLLOW /* a compose that waits for the future its function gave */
} step_kind_e;

typedef union {
    tpool_then_fn then;
    tpool_compose_fn compose;
    tpool_handle_fn handle;
} step_fn;

typedef struct step_t step_t;
struct step_t {
    dependent_t dependent;
    link_t link;
    step_fn fn;
    void *baton;
    tpool_t *pool;
    void *value;         /* the source's outcome, */
    apr_status_t status; /* once it has one */
    step_kind_e kind;
};

_Static_assert(SLAB_BIN(sizeof(step_t)) < SLAB_BINS, "a step has a bin");

/* The job of a compose on a pool. The step cannot be its own job, because it
 * stays pending after its function returns. */
typedef struct {
    dependent_t dependent;
    step_t *step;       /* one reference for `ended` and one for the task */
    atomic_u32 claimed; /* the task's reference is taken */
} carrier_t;

/* This thread's steps on complete sources. Those that wait their turn are
 * chained through their listeners. */
static _Thread_local struct {
    unsigned depth;
    listener_t *first;
    listener_t *last;
} nest;

static tpool_future_t *future_of(step_t *step)
{
    return &step->dependent.future;
}

static step_t *owner_of(listener_t *listener)
{
    return (step_t *)((char *)listener - offsetof(step_t, link));
}

static void release_step(void *step)
{
    tpool_future_release(future_of(step));
}

static bool is_pending(step_t *step)
{
    return !future_is_complete(future_of(step));
}

static apr_status_t run_step(void *arg, void **result)
{
    step_t *step = arg;

    return step->kind == STEP_THEN
               ? step->fn.then(step->baton, step->value, result)
               : step->fn.handle(step->baton, step->status, step->value,
                                 result);
}

static void follow(step_t *step, tpool_future_t *next)
{
    tpool_future_t *future = future_of(step);
    bool attached;

    /* SETTLING keeps a canceller from detaching a half-made link. */
    if (!future_move(future, FUTURE_LOOSE, FUTURE_SETTLING)) {
        return;
    }
    step->kind = STEP_FOLLOW;
    tpool_future_retain(future);
    attached = link_attach(&step->link, next);
    future_hand_on(future, FUTURE_LOOSE);
    if (!attached) {
        dependent_pass_on(future, next->status, next->result);
        tpool_future_release(future);
    }
}

static void run_compose(step_t *step)
{
    tpool_future_t *next = NULL;
    apr_status_t status = step->fn.compose(step->baton, step->value, &next);

    if (status == APR_SUCCESS && (!next || next == future_of(step))) {
        status = APR_EINVAL;
    }
    if (status == APR_SUCCESS) {
        follow(step, next);
    }
    else {
        future_complete(future_of(step), status, NULL);
    }
    tpool_future_release(next);
}

static apr_status_t run_carrier(void *arg, void **result)
{
    carrier_t *carrier = arg;

    (void)result;
    if (!SWAP(&carrier->claimed, 1, relaxed)) {
        pthread_cleanup_push(release_step, carrier->step);
        if (is_pending(carrier->step)) {
            run_compose(carrier->step);
        }
        pthread_cleanup_pop(1);
    }
    return APR_SUCCESS;
}

static void end_carrier(listener_t *listener, tpool_future_t *job)
{
    carrier_t *carrier = (carrier_t *)job;
    tpool_future_t *future = future_of(carrier->step);

    (void)listener;
    if (job->status != APR_SUCCESS
        && future_move(future, FUTURE_LOOSE, FUTURE_SETTLING)) {
        future->reason = job->reason;
        future_publish(future, tpool_future_state(job), job->status, NULL);
    }
    if (!SWAP(&carrier->claimed, 1, relaxed)) {
        tpool_future_release(future);
    }
    tpool_future_release(future);
}

/* No other thread knows the future yet, so its ring needs no lock. */
static void init_dependent(dependent_t *dependent, apr_uint32_t references,
                           void (*ended)(listener_t *, tpool_future_t *))
{
    listener_t *own = &dependent->ended;

    /* In two parts, or the compiler zeroes it with a slow string instruction.
     */
    dependent->future = (tpool_future_t){ .word = FUTURE_LOOSE,
                                          .references = references,
                                          .internal = true,
                                          .listeners = own };
    *own = (listener_t){ ended, own, own };
}

/* This takes over a reference to the step. */
static void submit_carrier(step_t *step)
{
    carrier_t *carrier = malloc(sizeof(*carrier));
    tpool_future_t *job;

    if (!carrier) {
        future_complete(future_of(step), APR_ENOMEM, NULL);
        release_step(step);
        return;
    }
    init_dependent(&carrier->dependent, 1, end_carrier);
    job = &carrier->dependent.future;
    job->task = (tpool_task_t){ run_carrier, carrier };
    carrier->step = step;
    atomic_init(&carrier->claimed, 0);
    tpool_future_retain(future_of(step));
    pool_submit_future(step->pool, job);
}

/* This takes over a reference to the step. */
static inline void submit_step(step_t *step, bool returning)
{
    if (step->kind == STEP_COMPOSE) {
        submit_carrier(step);
    }
    else {
        /* With no task until now, tpool_future_run() cannot start it early. */
        pool_submit_step(step->pool, future_of(step),
                         (tpool_task_t){ run_step, step }, returning);
    }
}

static void leave_pool(void *tp)
{
    /* Release: pairs with pool.c's destroy(). */
    FETCH_SUB(&((tpool_t *)tp)->guests, 1, release);
}

/* Whoever sees the step complete may destroy its pool, and cannot know that
 * this thread is still in there. So the pool waits for it. */
static __attribute__((noinline)) void submit_as_guest(step_t *step)
{
    if (!future_lock(future_of(step), FUTURE_LOOSE)) {
        release_step(step);
        return;
    }
    FETCH_ADD(&step->pool->guests, 1, relaxed);
    future_unlock(future_of(step), FUTURE_LOOSE);
    pthread_cleanup_push(leave_pool, step->pool);
    submit_step(step, false);
    pthread_cleanup_pop(1);
}

static bool is_worker_of(const tpool_t *tp)
{
    const runner_t *runner = runner_current();

    return runner && runner->pool == tp;
}

static bool applies(const step_t *step)
{
    if (step->kind == STEP_THEN || step->kind == STEP_COMPOSE) {
        return step->status == APR_SUCCESS;
    }
    return step->kind == STEP_HANDLE
           || (step->kind == STEP_RECOVER && step->status != APR_SUCCESS);
}

/* Act on the source's outcome, and give up the link's reference. `next_stop` is
 * as from future_next_stop(). */
static void fire(step_t *step, const tpool_t *next_stop)
{
    tpool_future_t *future = future_of(step);

    if (!is_pending(step)) {
        release_step(step);
    }
    else if (!applies(step)) {
        dependent_pass_on(future, step->status, step->value);
        release_step(step);
    }
    else if (step->pool) {
        if (step->pool == next_stop || is_worker_of(step->pool)) {
            submit_step(step, step->pool == next_stop);
        }
        else {
            submit_as_guest(step);
        }
    }
    else if (step->kind == STEP_COMPOSE) {
        run_compose(step);
        release_step(step);
    }
    else {
        void *result = NULL;
        apr_status_t status = run_step(step, &result);

        future_complete_and_release(future, status, result);
    }
}

static void take_outcome(step_t *step, const tpool_future_t *source)
{
    step->status = source->status;
    step->value = source->result;
}

static void notify_step(listener_t *listener, tpool_future_t *source)
{
    step_t *step = owner_of(listener);

    link_arrive(&step->link, future_of(step));
    take_outcome(step, source);
    fire(step, step->pool ? future_next_stop(source) : NULL);
}

static void detach_step(listener_t *listener, tpool_future_t *future)
{
    (void)listener;
    link_detach(&((step_t *)future)->link, future);
}

/* A loop written as a compose that adds the next compose recurses through here
 * whenever its sources are already complete. */
static void fire_nested(step_t *step)
{
    listener_t *turn = &step->link.listener;

    if (nest.depth == MAX_DEPTH) {
        turn->next = NULL;
        *(nest.first ? &nest.last->next : &nest.first) = turn;
        nest.last = turn;
        return;
    }
    nest.depth++;
    fire(step, NULL);
    while (nest.depth == 1 && (turn = nest.first) != NULL) {
        nest.first = turn->next;
        fire(owner_of(turn), NULL);
    }
    nest.depth--;
}

static apr_status_t add_step(tpool_future_t **future, tpool_future_t *source,
                             tpool_t *tp, step_kind_e kind, step_fn fn,
                             void *baton)
{
    step_t *step;

    *future = NULL;
    if (!source || !fn.then) {
        return APR_EINVAL;
    }
    step = cache_take(SLAB_BIN(sizeof(*step)));
    if (!step) {
        return APR_ENOMEM;
    }
    init_dependent(&step->dependent, 2, detach_step);
    future_of(step)->bin = SLAB_BIN(sizeof(*step));
    step->link = (link_t){ .listener = { .notify = notify_step } };
    step->fn = fn;
    step->baton = baton;
    step->pool = tp;
    step->kind = kind;
    *future = future_of(step);
    if (!link_attach(&step->link, source)) {
        take_outcome(step, source);
        fire_nested(step);
    }
    return APR_SUCCESS;
}

apr_status_t tpool_future_then(tpool_future_t **future, tpool_future_t *source,
                               tpool_t *tp, tpool_then_fn fn, void *baton)
{
    return add_step(future, source, tp, STEP_THEN, (step_fn){ .then = fn },
                    baton);
}

apr_status_t tpool_future_compose(tpool_future_t **future,
                                  tpool_future_t *source, tpool_t *tp,
                                  tpool_compose_fn fn, void *baton)
{
    return add_step(future, source, tp, STEP_COMPOSE,
                    (step_fn){ .compose = fn }, baton);
}

apr_status_t tpool_future_recover(tpool_future_t **future,
                                  tpool_future_t *source, tpool_t *tp,
                                  tpool_handle_fn fn, void *baton)
{
    return add_step(future, source, tp, STEP_RECOVER, (step_fn){ .handle = fn },
                    baton);
}

apr_status_t tpool_future_handle(tpool_future_t **future,
                                 tpool_future_t *source, tpool_t *tp,
                                 tpool_handle_fn fn, void *baton)
{
    return add_step(future, source, tp, STEP_HANDLE, (step_fn){ .handle = fn },
                    baton);
}
