/* SPDX-License-Identifier: Apache-2.0 */
#include "future.h"

#include "pool.h"

#include <limits.h>
#include <pthread.h>
#include <stdlib.h>

#define PHASE 0xFU
#define SLEEPERS 0x10U /* a waiter needs a wake */
#define LOCKED 0x20U   /* `listeners` is being changed */

/* How long a waiter spins, in microseconds: about one sleep and wake. */
#define SPIN_TIME 15

/* Complete futures whose listeners this thread has yet to call. */
static _Thread_local struct {
    tpool_future_t *first;
    tpool_future_t *last;
} due;

static bool is_complete(apr_uint32_t word)
{
    return (word & PHASE) < FUTURE_LOOSE;
}

/* Acquire: pairs with every release of the word in this file. */
static apr_uint32_t observe(tpool_future_t *future)
{
    return LOAD(&future->word, acquire);
}

static tpool_future_t *allocate(const tpool_task_t *task, future_phase_e phase,
                                apr_uint32_t references)
{
    tpool_future_t *future = malloc(sizeof(*future));

    if (future) {
        *future = (tpool_future_t){ .word = phase,
                                    .references = references,
                                    .task = *task };
    }
    return future;
}

tpool_future_t *future_create(tpool_task_fn fn, void *arg)
{
    return allocate(&(tpool_task_t){ fn, arg }, FUTURE_LOOSE, 1);
}

tpool_future_t *future_create_queued(tpool_t *tp, const tpool_task_t *task,
                                     bool spin)
{
    tpool_future_t *future = allocate(task, FUTURE_QUEUED, 2);

    if (future) {
        future->pool = tp;
        future->spin = spin;
    }
    return future;
}

apr_status_t tpool_future_create(tpool_future_t **future, tpool_task_fn fn,
                                 void *arg)
{
    *future = NULL;
    if (!fn) {
        return APR_EINVAL;
    }
    *future = future_create(fn, arg);
    return *future ? APR_SUCCESS : APR_ENOMEM;
}

tpool_future_t *tpool_future_retain(tpool_future_t *future)
{
    FETCH_ADD(&future->references, 1, relaxed);
    return future;
}

/* Whether that was the last reference. */
static bool unreference(tpool_future_t *future)
{
    /* Acq_rel: pairs with itself, so that every use precedes the free. */
    return FETCH_SUB(&future->references, 1, acq_rel) == 1;
}

void tpool_future_release(tpool_future_t *future)
{
    if (!future || !unreference(future)) {
        return;
    }
    /* Nobody is left to complete it, and its listeners are owed a call. One
     * that holds no reference may be leaving, so the ring needs its lock. */
    if (!is_complete(observe(future))) {
        STORE(&future->references, 1, relaxed);
        tpool_future_cancel(future, 0);
        if (!unreference(future)) {
            return;
        }
    }
    free(future);
}

/* The word, once nobody holds SETTLING. */
static apr_uint32_t settled(tpool_future_t *future)
{
    unsigned rounds = 0;
    apr_uint32_t word;

    while (((word = observe(future)) & PHASE) == FUTURE_SETTLING) {
        spin_yield(&rounds);
    }
    return word;
}

bool future_move(tpool_future_t *future, future_phase_e from, future_phase_e to)
{
    for (;;) {
        apr_uint32_t word = settled(future);

        if ((word & PHASE) != from) {
            return false;
        }
        /* Acq_rel: pairs with observe(), and with the phase's last change. */
        if (CAS(&future->word, &word, (word & ~PHASE) | to, acq_rel, relaxed)) {
            return true;
        }
    }
}

void future_hand_on(tpool_future_t *future, future_phase_e to)
{
    /* Release: pairs with observe(). */
    FETCH_SUB(&future->word, FUTURE_SETTLING - to, release);
}

/* Keep the `keep` bits of the word and add `set`, once it is not LOCKED. It is
 * left alone if it is complete. Returns what it was. */
static apr_uint32_t change_unlocked(tpool_future_t *future, apr_uint32_t keep,
                                    apr_uint32_t set)
{
    unsigned rounds = 0;

    for (;;) {
        apr_uint32_t word = observe(future);

        if (word & LOCKED) {
            spin_yield(&rounds);
        }
        /* Acq_rel: pairs with observe() and unlock_listeners(). */
        else if (is_complete(word)
                 || CAS(&future->word, &word, (word & keep) | set, acq_rel,
                        relaxed)) {
            return word;
        }
    }
}

static bool lock_listeners(tpool_future_t *future)
{
    return !is_complete(change_unlocked(future, ~0U, LOCKED));
}

static void unlock_listeners(tpool_future_t *future)
{
    /* Release: pairs with change_unlocked(). */
    FETCH_AND(&future->word, ~LOCKED, release);
}

bool future_listen(tpool_future_t *future, listener_t *listener)
{
    listener_t *first;

    if (!lock_listeners(future)) {
        return false;
    }
    first = future->listeners;
    if (first) {
        listener->next = first;
        listener->previous = first->previous;
        first->previous->next = listener;
        first->previous = listener;
    }
    else {
        future->listeners = listener->next = listener->previous = listener;
    }
    unlock_listeners(future);
    return true;
}

static void unlink_listener(tpool_future_t *future, listener_t *listener)
{
    listener->previous->next = listener->next;
    listener->next->previous = listener->previous;
    if (future->listeners == listener) {
        future->listeners = listener->next == listener ? NULL : listener->next;
    }
}

bool future_unlisten(tpool_future_t *future, listener_t *listener)
{
    if (!lock_listeners(future)) {
        return false;
    }
    unlink_listener(future, listener);
    unlock_listeners(future);
    return true;
}

void future_notify_due(void)
{
    tpool_future_t *future;

    while ((future = due.first) != NULL) {
        while (future->listeners) {
            listener_t *listener = future->listeners;

            unlink_listener(future, listener);
            listener->notify(listener, future);
        }
        due.first = future->next_due;
        if (unreference(future)) {
            free(future);
        }
    }
}

static void notify_listeners(tpool_future_t *future)
{
    tpool_future_retain(future)->next_due = NULL;
    if (due.first) {
        due.last = due.last->next_due = future;
        return;
    }
    due.first = due.last = future;
    future_notify_due();
}

bool future_publish(tpool_future_t *future, tpool_future_state_e state,
                    apr_status_t status, void *result)
{
    bool sleepers;

    future->status = status;
    future->result = result;
    sleepers = (change_unlocked(future, 0, state) & SLEEPERS) != 0;
    if (sleepers) {
        wait_wake(&future->word, INT_MAX, WAIT_PRIVATE);
    }
    if (future->listeners) {
        notify_listeners(future);
    }
    return sleepers;
}

static tpool_future_state_e state_for(apr_status_t status)
{
    return status == APR_SUCCESS ? TPOOL_FUTURE_DONE : TPOOL_FUTURE_FAILED;
}

bool future_finish(tpool_future_t *future, apr_status_t status, void *result)
{
    return future_publish(future, state_for(status), status, result);
}

bool future_reclaim(tpool_future_t *future, runner_t *runner)
{
    if (future_move(future, FUTURE_RUNNING, FUTURE_SETTLING)) {
        return true;
    }
    if (tpool_future_state(future) == TPOOL_FUTURE_INTERRUPTED) {
        runner_withdraw(runner);
    }
    return false;
}

/* Complete a future from outside its task. INTERRUPTED becomes CANCELLED if
 * there is nothing to interrupt. */
static bool preempt(tpool_future_t *future, tpool_future_state_e state,
                    apr_status_t status, void *result)
{
    tpool_task_t task = { 0 };
    tpool_drop_fn on_drop = NULL;
    void *baton = NULL;
    apr_uint32_t phase;

    do {
        phase = settled(future) & PHASE;
        if (is_complete(phase)) {
            return false;
        }
    } while (!future_move(future, (future_phase_e)phase, FUTURE_SETTLING));

    if (phase != FUTURE_RUNNING) {
        future->reason = status == TPOOL_ECANCELLED ? TPOOL_REASON_CANCELLED
                                                    : TPOOL_REASON_NONE;
        state =
            state == TPOOL_FUTURE_INTERRUPTED ? TPOOL_FUTURE_CANCELLED : state;
    }
    if (phase == FUTURE_QUEUED) {
        /* The pool may be gone once the future is complete. */
        task = future->task;
        on_drop = future->internal ? NULL : future->pool->hooks.on_drop;
        baton = future->pool->hooks.baton;
        backlog_add_hole(future->pool);
    }
    if (state == TPOOL_FUTURE_INTERRUPTED) {
        runner_interrupt(future->runner);
    }
    future_publish(future, state, status, result);
    if (on_drop) {
        on_drop(&task, TPOOL_REASON_CANCELLED, baton);
    }
    return true;
}

bool future_complete(tpool_future_t *future, apr_status_t status, void *result)
{
    return preempt(future, state_for(status), status, result);
}

int tpool_future_fail(tpool_future_t *future, apr_status_t error)
{
    return error != APR_SUCCESS && future_complete(future, error, NULL);
}

int tpool_future_cancel(tpool_future_t *future, int interrupt)
{
    return preempt(
        future, interrupt ? TPOOL_FUTURE_INTERRUPTED : TPOOL_FUTURE_CANCELLED,
        TPOOL_ECANCELLED, NULL);
}

/* A task that runs on a thread of the caller's, perhaps inside another task. */
typedef struct {
    tpool_future_t *future;
    runner_t *outer;
    unblocker_t outer_unblocker;
    runner_t own;
    apr_status_t status;
    void *result;
} visit_t;

static void end_visit(void *data)
{
    visit_t *visit = data;
    runner_t *runner = visit->future->runner;
    bool claimed;

    runner_arm(runner, (unblocker_t){ 0 });
    claimed = future_reclaim(visit->future, runner);
    runner_arm(runner, visit->outer_unblocker);
    runner_set_current(visit->outer);
    if (claimed) {
        future_finish(visit->future, visit->status, visit->result);
    }
}

apr_status_t tpool_future_run(tpool_future_t *future)
{
    visit_t visit = { .future = future,
                      .outer = runner_current(),
                      .status = TPOOL_EEXITED };

    if (!future_move(future, FUTURE_LOOSE, FUTURE_SETTLING)) {
        return APR_EBUSY;
    }
    /* Read under the claim, because a step gets its task late. */
    if (!future->task.fn) {
        future_hand_on(future, FUTURE_LOOSE);
        return APR_EBUSY;
    }
    /* A shared runner lets an interrupt of the outer task reach this one. */
    future->runner = visit.outer ? visit.outer : &visit.own;
    runner_set_current(future->runner);
    visit.outer_unblocker = runner_arm(future->runner, (unblocker_t){ 0 });
    future_hand_on(future, FUTURE_RUNNING);
    pthread_cleanup_push(end_visit, &visit);
    visit.status = future->task.fn(future->task.arg, &visit.result);
    pthread_cleanup_pop(1);
    return APR_SUCCESS;
}

static bool spin_until_complete(tpool_future_t *future)
{
    apr_time_t until = tpool_now() + SPIN_TIME;

    for (unsigned polls = 1; !is_complete(observe(future)); polls++) {
        if (polls % 32 == 0 && tpool_now() >= until) {
            return false;
        }
        spin_pause(1);
    }
    return true;
}

static apr_status_t await(tpool_future_t *future, apr_interval_time_t timeout)
{
    static _Thread_local spin_luck_t luck;
    apr_time_t deadline = wait_deadline(timeout);
    apr_status_t status = timeout == 0 ? APR_TIMEUP : APR_SUCCESS;
    apr_uint32_t word;

    if (future->spin && timeout != 0 && spin_is_worthwhile(&luck)) {
        spin_record(&luck, spin_until_complete(future));
    }
    while (!is_complete(word = observe(future))) {
        if (status != APR_SUCCESS) {
            return status;
        }
        if (CAS(&future->word, &word, word | SLEEPERS, relaxed, relaxed)) {
            status =
                runner_wait_while(&future->word, word | SLEEPERS, deadline);
        }
    }
    return APR_SUCCESS;
}

apr_status_t tpool_future_get(tpool_future_t *future, void **result,
                              apr_interval_time_t timeout)
{
    apr_status_t waited =
        is_complete(observe(future)) ? APR_SUCCESS : await(future, timeout);

    if (result) {
        *result = waited == APR_SUCCESS ? future->result : NULL;
    }
    return waited == APR_SUCCESS ? future->status : waited;
}

tpool_future_state_e tpool_future_state(tpool_future_t *future)
{
    apr_uint32_t word = observe(future);

    return is_complete(word) ? (tpool_future_state_e)(word & PHASE)
                             : TPOOL_FUTURE_PENDING;
}

tpool_reason_e tpool_future_reason(tpool_future_t *future)
{
    return is_complete(observe(future)) ? (tpool_reason_e)future->reason
                                        : TPOOL_REASON_NONE;
}

typedef struct {
    listener_t listener;
    tpool_future_fn fn;
    void *baton;
} callback_t;

static void call_back(listener_t *listener, tpool_future_t *future)
{
    callback_t callback = *(callback_t *)listener;

    free(listener);
    callback.fn(future, callback.baton);
}

apr_status_t tpool_future_on_complete(tpool_future_t *future,
                                      tpool_future_fn fn, void *baton)
{
    callback_t *callback;

    if (!fn) {
        return APR_EINVAL;
    }
    callback = malloc(sizeof(*callback));
    if (!callback) {
        return APR_ENOMEM;
    }
    *callback = (callback_t){ { .notify = call_back }, fn, baton };
    if (!future_listen(future, &callback->listener)) {
        call_back(&callback->listener, future);
    }
    return APR_SUCCESS;
}
