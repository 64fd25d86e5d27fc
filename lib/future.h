/* SPDX-License-Identifier: Apache-2.0 */
/* Making a future, listening to it and completing it. future_word.h describes
 * its phases. */
#ifndef TPOOL_FUTURE_PRIVATE_H
#define TPOOL_FUTURE_PRIVATE_H

#include "cache.h"
#include "future_word.h"

#define FUTURE_BIN SLAB_BIN(sizeof(tpool_future_t))

/* Futures made in a row go to different workers at once. */
_Static_assert(sizeof(void *) < 8
                   || SLAB_BLOCK_SIZE(FUTURE_BIN) + 8 == CACHE_LINE,
               "a future has one cache line, to itself");

/* NULL if memory runs out. */
static inline tpool_future_t *future_create_in(future_phase_e phase,
                                               tpool_task_t task,
                                               apr_uint32_t references)
{
    tpool_future_t *future = cache_take(FUTURE_BIN);

    if (LIKELY(future)) {
        *future = (tpool_future_t){ .word = phase,
                                    .references = references,
                                    .bin = FUTURE_BIN,
                                    .task = task };
    }
    return future;
}

/* A LOOSE future with one reference, or NULL. With no `fn` it is a promise. */
tpool_future_t *future_create(tpool_task_fn fn, void *arg);

/* Complete a pending future by hand, in any phase, as cancelling does. False if
 * it was complete. */
bool future_complete(tpool_future_t *future, apr_status_t status, void *result);

/* The same, and give up the caller's reference. */
void future_complete_and_release(tpool_future_t *future, apr_status_t status,
                                 void *result);

/* The same, as tpool_future_cancel() does without an interrupt. */
void future_cancel_and_release(tpool_future_t *future);

/* Add a listener. False, with no call made, if the future is complete. */
static inline bool future_listen(tpool_future_t *future, listener_t *listener)
{
    future_phase_e phase = future_lock_pending(future, FUTURE_NO_PHASE);
    listener_t *first;

    if (future_word_is_complete(phase)) {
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
    future_unlock(future, phase);
    return true;
}

/* Remove a listener. False if it is too late: the call has been made, or will
 * be. */
bool future_unlisten(tpool_future_t *future, listener_t *listener);

/* Change phase, as the holder of SETTLING. */
void future_hand_on(tpool_future_t *future, future_phase_e to);

/* Complete, as the holder of SETTLING, and tell waiters and listeners. */
void future_publish(tpool_future_t *future, tpool_future_state_e state,
                    apr_status_t status, void *result);

/* The same, in the state that the status implies. */
void future_finish(tpool_future_t *future, apr_status_t status, void *result);

/* As future_publish() with no result, and give up the caller's reference, which
 * a listener that ends the thread would otherwise strand. */
void future_publish_and_release(tpool_future_t *future,
                                tpool_future_state_e state,
                                apr_status_t status);

/* The thread is exiting, perhaps from inside a listener: call those that it
 * still owes a call, and the steps that wait their turn. */
void future_notify_due(void);

/* After its task returns, claim a RUNNING future. False if it was completed
 * meanwhile; an interrupt that came with that is withdrawn. */
bool future_reclaim(tpool_future_t *future, runner_t *runner);

/* The same, but lock it instead. */
bool future_reclaim_locked(tpool_future_t *future, runner_t *runner);

/* As future_finish(), for an idle worker of `tp` that has the lock, and give up
 * its reference. If the future's waiters only nap, their word replaces
 * `*nappers`, for the worker to pass to future_wake_nappers(). */
void future_conclude(tpool_future_t *future, apr_status_t status, void *result,
                     tpool_t *tp, atomic_u32 **nappers);

/* Wake the threads that nap on `*nappers`, if it is not NULL, and clear it. */
void future_wake_nappers(atomic_u32 **nappers);

/* For a listener of `future`: the pool whose queue this thread goes to as soon
 * as the listener returns, or NULL. */
tpool_t *future_next_stop(const tpool_future_t *future);

/* The future whose listener this thread is in, or NULL. */
const tpool_future_t *future_being_told(void);

/* For that future: whether no other call is due after this one. */
static inline bool future_is_last_call(const tpool_future_t *future)
{
    return !future->listeners && !future->next_due;
}

/* The futures that a thread last submitted in a row. See future_wait.c. */
typedef struct {
    apr_int64_t submitted;
    apr_int64_t collected;
    apr_time_t waited;   /* when its last wait for one began, or 0 */
    apr_int64_t by_then; /* `collected` at that time */
} future_batch_t;

extern _Thread_local future_batch_t future_batch HIDDEN;

/* Note that this thread is submitting a future that it may wait for. */
static inline void future_expect(void)
{
    future_batch_t *own = thread_own(&future_batch);

    if (own->collected > 0) {
        own->submitted = own->collected = 0;
    }
    own->waited = 0;
    own->submitted++;
}

/* Spin for a result for less time than a wake takes, if that has been paying.
 */
void future_glance(tpool_future_t *future);

/* Before a sleep on a word that the end of a task changes: spin as a waiter for
 * its future would. */
void future_spin_while(atomic_u32 *word, apr_uint32_t was);

/* compose.c */

/* A step is complete: stop it listening to its source. */
void step_detach(tpool_future_t *future);

/* The thread is exiting: run the steps that it has put off to save its stack.
 */
void step_unwind(void);

/* A future's task has succeeded on this thread. If nobody could see that but
 * one unseen step that is to run in `tp`, free the future and return that
 * step's, LOOSE, with its task and its only reference. Otherwise NULL. */
tpool_future_t *step_take_over(tpool_future_t *future, void *result,
                               const tpool_t *tp);

#endif
