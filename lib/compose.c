/* SPDX-License-Identifier: Apache-2.0 */
/* Steps with one source: then, compose, recover and handle. A step is one
 * allocation: its future, its link to the source and its job in a pool. */
#include "compose_link.h"
#include "pool.h"
#include "tpool_compose.h"

#include <pthread.h>
#include <stddef.h>

/* How deep steps on complete sources may nest before they take turns. */
#define MAX_DEPTH 16

typedef enum {
    STEP_THEN = 1,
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
    tpool_future_t future;
    link_t link;
    step_fn fn;
    void *baton;
    tpool_t *pool;
};

#define BIN SLAB_BIN(sizeof(step_t))

_Static_assert(BIN <= SLAB_BIN(2 * CACHE_LINE - 8), "a step has two lines");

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

static step_t *owner_of(listener_t *listener)
{
    return (step_t *)((char *)listener - offsetof(step_t, link));
}

static void release_step(void *step)
{
    tpool_future_release(&((step_t *)step)->future);
}

static bool is_pending(step_t *step)
{
    return !future_is_complete(&step->future);
}

static inline apr_status_t run_step(void *arg, void **result)
{
    step_t *step = arg;

    return LIKELY(step->future.kind == STEP_THEN)
               ? step->fn.then(step->baton, step->link.value, result)
               : step->fn.handle(step->baton, step->link.status,
                                 step->link.value, result);
}

static void follow(step_t *step, tpool_future_t *next)
{
    tpool_future_t *future = &step->future;
    bool attached;

    /* SETTLING keeps a canceller from detaching a half-made link. */
    if (!future_move(future, FUTURE_LOOSE, FUTURE_SETTLING)) {
        return;
    }
    step->future.kind = STEP_FOLLOW;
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
    apr_status_t status =
        step->fn.compose(step->baton, step->link.value, &next);

    if (status == APR_SUCCESS && (!next || next == &step->future)) {
        status = APR_EINVAL;
    }
    if (status == APR_SUCCESS) {
        follow(step, next);
    }
    else {
        future_complete(&step->future, status, NULL);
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
    tpool_future_t *future = &carrier->step->future;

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

/* This takes over a reference to the step. */
static void submit_carrier(step_t *step)
{
    carrier_t *carrier = cache_take(SLAB_BIN(sizeof(*carrier)));
    tpool_future_t *job;

    if (!carrier) {
        future_complete(&step->future, APR_ENOMEM, NULL);
        release_step(step);
        return;
    }
    job = &carrier->dependent.future;
    *carrier = (carrier_t){
        .dependent = { .future = { .word = FUTURE_LOOSE,
                                   .references = 1,
                                   .bin = SLAB_BIN(sizeof(*carrier)),
                                   .internal = true,
                                   .task = { run_carrier, carrier } },
                       .ended = { .notify = end_carrier } },
        .step = step
    };
    future_listen(job, &carrier->dependent.ended);
    tpool_future_retain(&step->future);
    pool_submit_future(step->pool, job);
}

/* This takes over a reference to the step. */
static inline void submit_step(step_t *step, bool returning)
{
    if (step->future.kind == STEP_COMPOSE) {
        submit_carrier(step);
    }
    else {
        /* With no task until now, tpool_future_run() cannot start it early. */
        pool_submit_step(step->pool, &step->future,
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
    if (!future_lock(&step->future, FUTURE_LOOSE)) {
        release_step(step);
        return;
    }
    FETCH_ADD(&step->pool->guests, 1, relaxed);
    future_unlock(&step->future, FUTURE_LOOSE);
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
    if (step->future.kind == STEP_THEN || step->future.kind == STEP_COMPOSE) {
        return step->link.status == APR_SUCCESS;
    }
    return step->future.kind == STEP_HANDLE
           || (step->future.kind == STEP_RECOVER
               && step->link.status != APR_SUCCESS);
}

static void notify_step(listener_t *listener, tpool_future_t *source);

/* The step that takes over from a future, as for step_take_over(). The caller
 * frees that future, which is a step too. */
static inline step_t *take_over(tpool_future_t *future, void *result,
                                const tpool_t *tp)
{
    listener_t *listener = future_is_private(future) ? future->listeners : NULL;
    step_t *step;

    if (!listener || listener->next != listener
        || listener->notify != notify_step) {
        return NULL;
    }
    step = owner_of(listener);
    /* One that was cancelled and released may still be in the list. */
    if (!future_is_unshared(&step->future) || !is_pending(step)
        || step->pool != tp || step->future.kind != STEP_THEN) {
        return NULL;
    }
    STORE(&step->link.state, LINK_IDLE, relaxed);
    step->link.value = result;
    /* Steps that were made in a row lie in a row. */
    prefetch_to_write((char *)step + SLAB_LOOKAHEAD);
    prefetch_to_write((char *)step + SLAB_LOOKAHEAD + CACHE_LINE);
    return step;
}

tpool_future_t *step_take_over(tpool_future_t *future, void *result,
                               const tpool_t *tp)
{
    step_t *step = take_over(future, result, tp);

    if (!step) {
        return NULL;
    }
    cache_give(future, BIN);
    step->future.task = (tpool_task_t){ run_step, step };
    return &step->future;
}

/* Run a step, and those that take over from it. `*at` is the one in hand. */
static __attribute__((noinline)) apr_status_t run_in_a_row(step_t **at,
                                                           void **result)
{
    const tpool_future_t *told = future_being_told();
    bin_t *bin = cache_bin(BIN);

    for (;;) {
        apr_status_t status = run_step(*at, result);
        step_t *next =
            status == APR_SUCCESS && (!told || future_is_last_call(told))
                ? take_over(&(*at)->future, *result, NULL)
                : NULL;

        if (!next) {
            return status;
        }
        cache_give_to(bin, *at, BIN);
        *at = next;
        *result = NULL;
    }
}

/* An inline step whose function ends the thread fails, as a task would. */
static void end_inline(void *at)
{
    future_complete_and_release(&(*(step_t **)at)->future, TPOOL_EEXITED, NULL);
    future_notify_due();
}

/* These two take over a reference to the step. */

static __attribute__((noinline)) void compose_inline(step_t **at)
{
    pthread_cleanup_push(end_inline, at);
    run_compose(*at);
    pthread_cleanup_pop(0);
    release_step(*at);
}

static __attribute__((noinline)) void run_inline(step_t **at)
{
    volatile apr_status_t status; /* pthread_cleanup_push() calls setjmp() */
    void *result = NULL;

    pthread_cleanup_push(end_inline, at);
    status = run_in_a_row(at, &result);
    pthread_cleanup_pop(0);
    future_complete_and_release(&(*at)->future, status, result);
}

/* Act on the source's outcome, and give up the link's reference. `next_stop` is
 * as from future_next_stop(). */
static void fire(step_t *step, const tpool_t *next_stop)
{
    tpool_future_t *future = &step->future;

    if (!is_pending(step)) {
        release_step(step);
    }
    else if (!applies(step)) {
        dependent_pass_on(future, step->link.status, step->link.value);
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
    else if (step->future.kind == STEP_COMPOSE) {
        compose_inline(&step);
    }
    else {
        run_inline(&step);
    }
}

static void take_outcome(step_t *step, const tpool_future_t *source)
{
    step->link.status = source->status;
    step->link.value = source->result;
}

static void notify_step(listener_t *listener, tpool_future_t *source)
{
    step_t *step = owner_of(listener);

    link_arrive(&step->link, &step->future);
    take_outcome(step, source);
    fire(step, step->pool ? future_next_stop(source) : NULL);
}

void step_detach(tpool_future_t *future)
{
    link_detach(&((step_t *)future)->link, future);
}

static void take_turns(void)
{
    listener_t *turn;

    while ((turn = nest.first) != NULL) {
        nest.first = turn->next;
        fire(owner_of(turn), NULL);
    }
}

void step_unwind(void)
{
    take_turns();
    nest.depth = 0;
}

/* A loop written as a compose that adds the next compose recurses through here
 * whenever its sources are already complete. */
static __attribute__((noinline)) void fire_nested(step_t *step)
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
    if (nest.depth == 1) {
        take_turns();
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
    step = cache_take(BIN);
    if (!step) {
        return APR_ENOMEM;
    }
    /* In parts, or the compiler zeroes it with a slow string instruction. */
    step->future =
        (tpool_future_t){ .word = FUTURE_LOOSE,
                          .references = 2,
                          .bin = BIN,
                          .kind = (unsigned char)kind,
                          .internal = true,
                          .spin = tp ? pool_allows_spin(tp) : source->spin };
    step->link = (link_t){ .listener = { .notify = notify_step } };
    step->fn = fn;
    step->baton = baton;
    step->pool = tp;
    *future = &step->future;
    if (UNLIKELY(!link_attach(&step->link, source))) {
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
