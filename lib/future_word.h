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
#ifndef TPOOL_FUTURE_WORD_H
#define TPOOL_FUTURE_WORD_H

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
#define FUTURE_NO_PHASE FUTURE_PHASE
#define FUTURE_LOCKED 0x10U
#define FUTURE_SLEEPERS 0x20U /* a waiter needs a wake */
#define FUTURE_NAPPERS 0x40U  /* a waiter can do with a late one, or none */
#define FUTURE_SPINNERS 0x80U /* a waiter has been spinning for some time */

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

/* Acquire: pairs with every release of the word. */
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

/* The slow part of future_steady(). */
__attribute__((cold)) apr_uint32_t future_await_word(tpool_future_t *future,
                                                     apr_uint32_t unwanted);

/* The word, once it is not locked and not in an unwanted phase. */
static inline apr_uint32_t future_steady(tpool_future_t *future,
                                         apr_uint32_t unwanted)
{
    apr_uint32_t word = future_observe(future);

    return UNLIKELY(word & FUTURE_LOCKED || (word & FUTURE_PHASE) == unwanted)
               ? future_await_word(future, unwanted)
               : word;
}

/* Change the word, unless it has changed from `word`. */
static inline bool future_replace(tpool_future_t *future, apr_uint32_t word,
                                  apr_uint32_t to)
{
    /* The last to let go may have changed it since. Release and acq_rel: pair
     * with future_observe(), and with the last change. */
    if (future_is_private(future) && LOAD(&future->word, relaxed) == word) {
        STORE(&future->word, to, release);
        return true;
    }
    return CAS(&future->word, &word, to, acq_rel, relaxed);
}

/* Replace the phase `from` with other bits. */
static inline bool future_shift(tpool_future_t *future, future_phase_e from,
                                apr_uint32_t to)
{
    for (;;) {
        apr_uint32_t word = future_steady(future, FUTURE_SETTLING);

        if ((word & FUTURE_PHASE) != from) {
            return false;
        }
        if (future_replace(future, word, (word & ~FUTURE_PHASE) | to)) {
            return true;
        }
    }
}

/* Change phase, waiting out another's SETTLING. False if it is not in `from`.
 */
static inline bool future_move(tpool_future_t *future, future_phase_e from,
                               future_phase_e to)
{
    return future_shift(future, from, to);
}

/* Lock, waiting out another's SETTLING. False if it is not in that phase. */
static inline bool future_lock(tpool_future_t *future, future_phase_e phase)
{
    return future_shift(future, phase, phase | FUTURE_LOCKED);
}

/* Lock a future in any pending phase but one. Returns its phase, which is a
 * state if it is complete and so not locked. */
static inline future_phase_e future_lock_pending(tpool_future_t *future,
                                                 apr_uint32_t unwanted)
{
    apr_uint32_t word;

    do {
        word = future_steady(future, unwanted);
    } while (!future_word_is_complete(word)
             && !future_replace(future, word, word | FUTURE_LOCKED));
    return (future_phase_e)(word & FUTURE_PHASE);
}

/* Unlock, and change phase. */
static inline void future_unlock(tpool_future_t *future, future_phase_e to)
{
    apr_uint32_t word = LOAD(&future->word, relaxed);

    /* Release: pairs with future_observe(). */
    STORE(&future->word, (word & ~(FUTURE_PHASE | FUTURE_LOCKED)) | to,
          release);
}

#endif
