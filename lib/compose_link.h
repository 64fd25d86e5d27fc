/* SPDX-License-Identifier: Apache-2.0 */
/* What ties a dependent future to a source.
 *
 * A link holds a reference to its owner and none to its source. So there is no
 * cycle, freeing a chain does not recurse, and a source that nobody is left to
 * complete is cancelled. The source lives until it has notified the link, and
 * that notification waits for anyone who is detaching the link. */
#ifndef TPOOL_COMPOSE_LINK_H
#define TPOOL_COMPOSE_LINK_H

#include "future.h"
#include "spin.h"

/* The start of an allocation, which the future's last release frees. */
typedef struct {
    tpool_future_t future;
    listener_t ended; /* on `future` itself, to detach its links */
} dependent_t;

enum {
    LINK_IDLE,
    LINK_WAITING,
    LINK_DETACHING
};

typedef struct {
    listener_t listener;
    union {
        tpool_future_t *source;
        void *value; /* a step's: the source's result, once it has arrived */
    };
    atomic_u32 state;
    union {
        apr_uint32_t index;  /* a gather's: among its links */
        apr_status_t status; /* a step's: goes with `value` */
    };
} link_t;

/* Listen, while nobody can detach the link. False if the source is complete. */
static inline bool link_attach(link_t *link, tpool_future_t *source)
{
    link->source = source;
    STORE(&link->state, LINK_WAITING, relaxed);
    if (future_listen(source, &link->listener)) {
        return true;
    }
    STORE(&link->state, LINK_IDLE, relaxed);
    return false;
}

/* Call first when notified. */
static inline void link_arrive(link_t *link, tpool_future_t *owner)
{
    apr_uint32_t state = LINK_WAITING;
    unsigned rounds = 0;

    /* Detaching takes a reference to the owner other than the link's. */
    if (future_is_unshared(owner)) {
        STORE(&link->state, LINK_IDLE, relaxed);
    }
    /* Acquire: pairs with link_detach(), whose use of the source is over. */
    else if (!CAS(&link->state, &state, LINK_IDLE, acquire, acquire)) {
        while (LOAD(&link->state, acquire) == LINK_DETACHING) {
            spin_yield(&rounds);
        }
    }
}

/* Stop listening, if it is not too late. The caller holds its own reference to
 * the owner, which is complete. */
static inline void link_detach(link_t *link, tpool_future_t *owner)
{
    apr_uint32_t state = LOAD(&link->state, relaxed);

    if (state == LINK_WAITING
        && CAS(&link->state, &state, LINK_DETACHING, relaxed, relaxed)) {
        bool removed = future_unlisten(link->source, &link->listener);

        /* Release: pairs with link_arrive(). */
        STORE(&link->state, LINK_IDLE, release);
        if (removed) {
            tpool_future_release(owner);
        }
    }
}

/* Give a pending future another's outcome. */
static inline void dependent_pass_on(tpool_future_t *future,
                                     apr_status_t status, void *result)
{
    if (status == TPOOL_ECANCELLED) {
        tpool_future_cancel(future, 0);
    }
    else {
        future_complete(future, status, result);
    }
}

#endif
