/* SPDX-License-Identifier: Apache-2.0 */
/* A future's phases:
 *
 *   LOOSE ---> QUEUED ---> RUNNING
 *     |          |            |
 *     +----------+------------+---> SETTLING ---> complete
 *
 * LOOSE belongs to no pool: it has no task, or waits for tpool_future_run() or
 * pool_submit_future(). SETTLING is a brief exclusive claim: its holder writes
 * the outcome, or hands the future on to another phase. While a future is
 * QUEUED, or SETTLING from there, its pool cannot end.
 *
 * A future also has a lock, which freezes its word, so that one locked
 * instruction does for a claim and its end. Its holder waits for nothing.
 *
 * Whoever may complete a future holds a reference to it. */
#ifndef TPOOL_FUTURE_PRIVATE_H
#define TPOOL_FUTURE_PRIVATE_H

#include "cache.h"
#include "runner.h"
#include "spin.h"
#include "tpool_future.h"

#include <stdbool.h>

/* A complete future's phase is its tpool_future_state_e. */
typedef enum {
    FUTURE_LOOSE = TPOOL_FUTURE_INTERRUPTED + 1,
    FUTURE_QUEUED,
    FUTURE_RUNNING,
    FUTURE_SETTLING
} future_phase_e;

/* The parts of a future's word. */
#define FUTURE_PHASE 0xFU
#define FUTURE_LOCKED 0x10U
#define FUTURE_SLEEPERS 0x20U /* a waiter needs a wake */
#define FUTURE_NAPPERS 0x40U  /* a waiter can do with a late one, or none */

/* Embed one in whatever waits for a future, and set `notify`. */
typedef struct listener_t listener_t;
struct listener_t {
    /* Called once, under no lock, and may free the listener. Calls never nest:
     * those that one causes follow it, so a chain of any length is safe. */
    void (*notify)(listener_t *listener, tpool_future_t *future);
    listener_t *next;
    listener_t *previous;
};

struct tpool_future_t {
    atomic_u32 word; /* the phase and flags; waiters sleep on it */
    atomic_u32 references;
    apr_status_t status;  /* the outcome: written in SETTLING, */
    unsigned char reason; /* and read once complete */
    unsigned char bin;    /* its allocation's, in the cache */
    unsigned char kind;   /* of step, if it is the start of one; else 0 */
    bool scheduled : 1;   /* whether an alarm follows it in memory */
    bool internal : 1;    /* whether `task` is the library's own */
    bool spin : 1;        /* whether a waiter may spin first */
    bool crowded : 1;     /* whether its pool has a worker for every core */
    tpool_task_t task;
    union {
        tpool_t *pool;            /* while QUEUED */
        tpool_future_t *next_due; /* once complete, awaiting notification */
    };
    union {
        apr_time_t deadline; /* until it starts; read under its lock */
        runner_t *runner;    /* while RUNNING */
        void *result;        /* once complete */
    };
    listener_t *listeners; /* a ring, under the future's lock */
};

/* A LOOSE future with one reference, or NULL. With no `fn` it is a promise. */
tpool_future_t *future_create(tpool_task_fn fn, void *arg);

/* A future already QUEUED in a pool, with a reference for the job and one for
 * the submitter; or NULL. */
tpool_future_t *future_create_queued(tpool_t *tp, const tpool_task_t *task);

/* Complete a pending future by hand, in any phase, as cancelling does. False if
 * it was complete. */
bool future_complete(tpool_future_t *future, apr_status_t status, void *result);

/* The same, and give up the caller's reference. */
void future_complete_and_release(tpool_future_t *future, apr_status_t status,
                                 void *result);

/* Add a listener. False, with no call made, if the future is complete. */
bool future_listen(tpool_future_t *future, listener_t *listener);

/* Remove a listener. False if it is too late: the call has been made, or will
 * be. */
bool future_unlisten(tpool_future_t *future, listener_t *listener);

/* Change phase, waiting out another's SETTLING. False if it is not in `from`.
 */
bool future_move(tpool_future_t *future, future_phase_e from,
                 future_phase_e to);

/* Change phase, as the holder of SETTLING. */
void future_hand_on(tpool_future_t *future, future_phase_e to);

/* Complete, as the holder of SETTLING, and tell waiters and listeners. */
void future_publish(tpool_future_t *future, tpool_future_state_e state,
                    apr_status_t status, void *result);

/* The same, in the state that the status implies. */
void future_finish(tpool_future_t *future, apr_status_t status, void *result);

/* The thread is exiting, perhaps from inside a listener: call those that it
 * still owes a call, and the steps that wait their turn. */
void future_notify_due(void);

/* After its task returns, claim a RUNNING future. False if it was completed
 * meanwhile; an interrupt that came with that is withdrawn. */
bool future_reclaim(tpool_future_t *future, runner_t *runner);

/* The same, but lock it instead. */
bool future_reclaim_locked(tpool_future_t *future, runner_t *runner);

/* Lock, waiting out another's SETTLING. False if it is not in that phase. */
bool future_lock(tpool_future_t *future, future_phase_e phase);

/* Unlock, and change phase. */
void future_unlock(tpool_future_t *future, future_phase_e to);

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

/* Note that this thread has submitted a future that it may wait for. */
void future_expect(void);

/* Before a sleep on a word that the end of a task changes: spin as a waiter for
 * its future would. */
void future_spin_while(atomic_u32 *word, apr_uint32_t was);

/* compose.c */

/* A step is complete: stop it listening to its source. */
void step_detach(tpool_future_t *future);

/* Run the steps that this thread has put off to save its stack. */
void step_take_turns(void);

/* A future's task has succeeded on this thread. If nobody could see that but
 * one unseen step that is to run in `tp`, free the future and return that
 * step's, LOOSE, with its task and its only reference. Otherwise NULL. */
tpool_future_t *step_take_over(tpool_future_t *future, void *result,
                               const tpool_t *tp);

/* Acquire: pairs with every release of the word in future.c. */
static inline apr_uint32_t future_observe(tpool_future_t *future)
{
    return LOAD(&future->word, acquire);
}

static inline bool future_word_is_complete(apr_uint32_t word)
{
    return (word & FUTURE_PHASE) < FUTURE_LOOSE;
}

static inline bool future_is_complete(tpool_future_t *future)
{
    return future_word_is_complete(future_observe(future));
}

/* Whether the caller's reference is the only one, and so will stay the only
 * one. Acquire: pairs with the releases of the others. */
static inline bool future_is_unshared(tpool_future_t *future)
{
    return LOAD(&future->references, acquire) == 1;
}

/* Whether no other thread can reach the future: see future_unlisten(). */
static inline bool future_is_private(tpool_future_t *future)
{
    return future->internal && future_is_unshared(future);
}

#endif
