/* SPDX-License-Identifier: Apache-2.0 */
#include "future.h"

#include "pool.h"

#include <limits.h>
#include <pthread.h>

/* Complete futures whose listeners this thread has yet to call. */
typedef struct {
    tpool_future_t *first;
    tpool_future_t *last;
    tpool_t *next_stop; /* whose queue it goes to after that, or NULL */
} due_t;

static _Thread_local due_t due;

tpool_future_t *future_create(tpool_task_fn fn, void *arg)
{
    return future_create_in(FUTURE_LOOSE, (tpool_task_t){ fn, arg }, 1);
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
static inline bool unreference(tpool_future_t *future)
{
    /* Acq_rel: pairs with itself, so that every use precedes the free. */
    return future_is_unshared(future)
           || FETCH_SUB(&future->references, 1, acq_rel) == 1;
}

static inline void release_complete(tpool_future_t *future)
{
    if (unreference(future)) {
        cache_give(future, future->bin);
    }
}

static __attribute__((noinline)) void release_last(tpool_future_t *future)
{
    if (future_is_complete(future)) {
        cache_give(future, future->bin);
        return;
    }
    /* Nobody is left to complete it, and its listeners are owed a call. One
     * that holds no reference may be leaving, so the ring needs its lock. */
    STORE(&future->references, 1, relaxed);
    future_cancel_and_release(future);
}

void tpool_future_release(tpool_future_t *future)
{
    if (future && unreference(future)) {
        release_last(future);
    }
}

apr_uint32_t future_await_word(tpool_future_t *future, apr_uint32_t unwanted)
{
    unsigned rounds = 0;
    apr_uint32_t word;

    do {
        spin_yield(&rounds);
        word = future_observe(future);
    } while (word & FUTURE_LOCKED || (word & FUTURE_PHASE) == unwanted);
    return word;
}

void future_hand_on(tpool_future_t *future, future_phase_e to)
{
    future_lock_pending(future, FUTURE_NO_PHASE);
    future_unlock(future, to);
}

static inline void unlink_listener(tpool_future_t *future, listener_t *listener)
{
    if (listener->next == listener) {
        future->listeners = NULL;
        return;
    }
    listener->previous->next = listener->next;
    listener->next->previous = listener->previous;
    if (future->listeners == listener) {
        future->listeners = listener->next;
    }
}

static bool unlisten(tpool_future_t *future, listener_t *listener)
{
    future_phase_e phase = future_lock_pending(future, FUTURE_NO_PHASE);

    if (future_word_is_complete(phase)) {
        return false;
    }
    unlink_listener(future, listener);
    future_unlock(future, phase);
    return true;
}

/* Take a reference, unless at most one is left. */
static bool retain_if_shared(tpool_future_t *future)
{
    apr_uint32_t count = LOAD(&future->references, relaxed);

    while (count > 1
           && !CAS(&future->references, &count, count + 1, relaxed, relaxed)) {
    }
    return count > 1;
}

/* The last reference to a pending internal future is the library's, so it gains
 * no more listeners, and those that stay cannot pile up. Leaving them makes the
 * future private, and its phases then need no locked instructions. */
bool future_unlisten(tpool_future_t *future, listener_t *listener)
{
    bool removed;

    if (!future->internal) {
        return unlisten(future, listener);
    }
    if (!retain_if_shared(future)) {
        return false;
    }
    removed = unlisten(future, listener);
    tpool_future_release(future);
    return removed;
}

static void notify_due(due_t *own)
{
    tpool_future_t *future;

    while ((future = own->first) != NULL) {
        if (future->kind) {
            step_detach(future);
        }
        while (future->listeners) {
            listener_t *listener = future->listeners;

            unlink_listener(future, listener);
            listener->notify(listener, future);
        }
        own->first = future->next_due;
        release_complete(future);
    }
}

void future_notify_due(void)
{
    notify_due(&due);
    step_unwind();
}

/* This takes over a reference. */
static inline void notify_listeners(tpool_future_t *future, tpool_t *next_stop)
{
    due_t *own = thread_own(&due);

    future->next_due = NULL;
    if (own->first) {
        own->last = own->last->next_due = future;
        return;
    }
    *own = (due_t){ future, future, next_stop };
    notify_due(own);
}

const tpool_future_t *future_being_told(void)
{
    return due.first;
}

tpool_t *future_next_stop(const tpool_future_t *future)
{
    return future_is_last_call(future) ? due.next_stop : NULL;
}

/* Complete a locked future. Returns the flags of its waiters. */
static inline apr_uint32_t set_outcome(tpool_future_t *future,
                                       tpool_future_state_e state,
                                       apr_status_t status, void *result)
{
    apr_uint32_t word = LOAD(&future->word, relaxed);

    future->status = status;
    future->result = result;
    /* Release: pairs with future_observe(). */
    STORE(&future->word, state, release);
    return word & (FUTURE_SLEEPERS | FUTURE_NAPPERS);
}

/* Wake a complete future's waiters, if there are any, and call its listeners.
 * With `release`, give up the caller's reference. */
static ALWAYS_INLINE void tell(tpool_future_t *future, bool waiters,
                               bool release, tpool_t *next_stop)
{
    if (waiters) {
        runner_wake_waiters(&future->word);
    }
    if (future->listeners || future->kind) {
        /* A scheduled future's alarm leaves its reference to the notifier. */
        if (future->scheduled && release) {
            release_complete(future);
        }
        else if (!future->scheduled && !release) {
            tpool_future_retain(future);
        }
        notify_listeners(future, next_stop);
    }
    else if (release) {
        release_complete(future);
    }
}

void future_publish(tpool_future_t *future, tpool_future_state_e state,
                    apr_status_t status, void *result)
{
    future_lock_pending(future, FUTURE_NO_PHASE);
    tell(future, set_outcome(future, state, status, result), false, NULL);
}

void future_publish_and_release(tpool_future_t *future,
                                tpool_future_state_e state, apr_status_t status)
{
    future_lock_pending(future, FUTURE_NO_PHASE);
    tell(future, set_outcome(future, state, status, NULL), true, NULL);
}

static tpool_future_state_e state_for(apr_status_t status)
{
    return status == APR_SUCCESS ? TPOOL_FUTURE_DONE : TPOOL_FUTURE_FAILED;
}

void future_finish(tpool_future_t *future, apr_status_t status, void *result)
{
    future_publish(future, state_for(status), status, result);
}

void future_wake_nappers(atomic_u32 **nappers)
{
    if (*nappers) {
        wait_wake(*nappers, INT_MAX, WAIT_PRIVATE);
        *nappers = NULL;
    }
}

void future_conclude(tpool_future_t *future, apr_status_t status, void *result,
                     tpool_t *tp, atomic_u32 **nappers)
{
    apr_uint32_t waiters =
        set_outcome(future, state_for(status), status, result);

    if (waiters == FUTURE_NAPPERS) {
        future_wake_nappers(nappers);
        *nappers = &future->word;
    }
    tell(future, waiters & FUTURE_SLEEPERS, true, tp);
}

bool future_reclaim_locked(tpool_future_t *future, runner_t *runner)
{
    if (future_lock(future, FUTURE_RUNNING)) {
        return true;
    }
    if (tpool_future_state(future) == TPOOL_FUTURE_INTERRUPTED) {
        runner_withdraw(runner);
    }
    return false;
}

bool future_reclaim(tpool_future_t *future, runner_t *runner)
{
    if (!future_reclaim_locked(future, runner)) {
        return false;
    }
    future_unlock(future, FUTURE_SETTLING);
    return true;
}

/* A cancelled task, and whom to give it back to. */
typedef struct {
    tpool_task_t task;
    tpool_drop_fn on_drop;
    void *baton;
} refund_t;

static void hand_back(void *data)
{
    const refund_t *refund = data;

    refund->on_drop(&refund->task, TPOOL_REASON_CANCELLED, refund->baton);
}

/* A listener may end this thread. */
static __attribute__((noinline)) void tell_and_hand_back(tpool_future_t *future,
                                                         bool waiters,
                                                         bool release,
                                                         refund_t *refund)
{
    pthread_cleanup_push(hand_back, refund);
    tell(future, waiters, release, NULL);
    pthread_cleanup_pop(1);
}

/* Complete a future from outside its task. INTERRUPTED becomes CANCELLED if
 * there is nothing to interrupt. */
static ALWAYS_INLINE bool preempt(tpool_future_t *future,
                                  tpool_future_state_e state,
                                  apr_status_t status, void *result,
                                  bool release)
{
    future_phase_e phase = future_lock_pending(future, FUTURE_SETTLING);
    refund_t refund = { .on_drop = NULL };
    bool purge = false;
    bool waiters;

    if (future_word_is_complete(phase)) {
        return false;
    }
    if (phase != FUTURE_RUNNING) {
        future->reason = status == TPOOL_ECANCELLED ? TPOOL_REASON_CANCELLED
                                                    : TPOOL_REASON_NONE;
        state =
            state == TPOOL_FUTURE_INTERRUPTED ? TPOOL_FUTURE_CANCELLED : state;
    }
    if (phase == FUTURE_QUEUED) {
        /* The pool may be gone once the future is complete. */
        if (UNLIKELY(future->pool->hooks.on_drop) && !future->internal) {
            refund = (refund_t){ future->task, future->pool->hooks.on_drop,
                                 future->pool->hooks.baton };
        }
        purge = backlog_add_hole(future->pool);
    }
    /* These two wait for other threads, which the lock's holder may not. */
    if (purge || state == TPOOL_FUTURE_INTERRUPTED) {
        future_unlock(future, FUTURE_SETTLING);
        if (purge) {
            backlog_try_purge(future->pool);
        }
        else {
            runner_interrupt(future->runner);
        }
        future_lock_pending(future, FUTURE_NO_PHASE);
    }
    waiters = set_outcome(future, state, status, result);
    if (UNLIKELY(refund.on_drop)) {
        tell_and_hand_back(future, waiters, release, &refund);
    }
    else {
        tell(future, waiters, release, NULL);
    }
    return true;
}

bool future_complete(tpool_future_t *future, apr_status_t status, void *result)
{
    return preempt(future, state_for(status), status, result, false);
}

void future_complete_and_release(tpool_future_t *future, apr_status_t status,
                                 void *result)
{
    if (!preempt(future, state_for(status), status, result, true)) {
        release_complete(future);
    }
}

void future_cancel_and_release(tpool_future_t *future)
{
    if (!preempt(future, TPOOL_FUTURE_CANCELLED, TPOOL_ECANCELLED, NULL,
                 true)) {
        release_complete(future);
    }
}

int tpool_future_fail(tpool_future_t *future, apr_status_t error)
{
    return error != APR_SUCCESS && future_complete(future, error, NULL);
}

int tpool_future_cancel(tpool_future_t *future, int interrupt)
{
    return preempt(
        future, interrupt ? TPOOL_FUTURE_INTERRUPTED : TPOOL_FUTURE_CANCELLED,
        TPOOL_ECANCELLED, NULL, false);
}

tpool_future_state_e tpool_future_state(tpool_future_t *future)
{
    apr_uint32_t word = future_observe(future);

    return future_word_is_complete(word)
               ? (tpool_future_state_e)(word & FUTURE_PHASE)
               : TPOOL_FUTURE_PENDING;
}

tpool_reason_e tpool_future_reason(tpool_future_t *future)
{
    return future_is_complete(future) ? (tpool_reason_e)future->reason
                                      : TPOOL_REASON_NONE;
}
