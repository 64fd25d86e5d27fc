/* SPDX-License-Identifier: Apache-2.0 */
#include "completions.h"

#include "arena.h"
#include "future.h"

#include <stdlib.h>
#include <unistd.h>

struct arrival_t {
    listener_t listener;
    tpool_completions_t *queue;
    tpool_future_t *future;
    arrival_t *next;
};

#define BIN SLAB_BIN(sizeof(arrival_t))

/* Locked, and unlocks. The queue may be freed. */
static void announce(tpool_completions_t *queue)
{
    bool sleepers = queue->sleepers > 0;
    bool unwanted = queue->orphaned && queue->pending == 0;
    arrival_t *arrival = unwanted ? queue->first : NULL;

    STORE(&queue->changes, LOAD(&queue->changes, relaxed) + 1, relaxed);
    spin_unlock(&queue->lock);
    if (sleepers) {
        /* All, since one that is woken may be leaving with a timeout. */
        runner_wake_waiters(&queue->changes);
    }
    while (arrival) {
        arrival_t *next = arrival->next;

        tpool_future_release(arrival->future);
        cache_give(arrival, BIN);
        arrival = next;
    }
    if (unwanted) {
        free(queue);
    }
}

tpool_completions_t *completions_create(void)
{
    tpool_completions_t *queue = malloc(sizeof(*queue));

    if (queue) {
        *queue = (tpool_completions_t){ .last = &queue->first };
    }
    return queue;
}

void completions_release(tpool_completions_t *queue)
{
    spin_lock(&queue->lock);
    queue->orphaned = true;
    announce(queue);
}

static apr_status_t release(void *data)
{
    tpool_completions_t *queue = data;

    /* A forked child may have the lock as another thread held it. */
    if (queue->process == getpid()) {
        completions_release(queue);
    }
    return APR_SUCCESS;
}

apr_status_t tpool_completions_create(tpool_completions_t **completions,
                                      apr_pool_t *p)
{
    *completions = arena_take(p, 0) ? completions_create() : NULL;
    if (!*completions) {
        return APR_ENOMEM;
    }
    (*completions)->process = getpid();
    apr_pool_cleanup_register(p, *completions, release, apr_pool_cleanup_null);
    return APR_SUCCESS;
}

static void arrive(listener_t *listener, tpool_future_t *future)
{
    arrival_t *arrival = (arrival_t *)listener;
    tpool_completions_t *queue = arrival->queue;

    arrival->future = tpool_future_retain(future);
    spin_lock(&queue->lock);
    queue->pending--;
    *queue->last = arrival;
    queue->last = &arrival->next;
    announce(queue);
}

apr_status_t tpool_completions_add(tpool_completions_t *completions,
                                   tpool_future_t *future)
{
    arrival_t *arrival = cache_take(BIN);
    bool closed;

    if (!arrival) {
        return APR_ENOMEM;
    }
    spin_lock(&completions->lock);
    closed = completions->closed;
    completions->pending += !closed;
    completions->spin = future->spin;
    spin_unlock(&completions->lock);
    if (closed) {
        cache_give(arrival, BIN);
        return APR_EOF;
    }
    *arrival = (arrival_t){ { .notify = arrive }, .queue = completions };
    if (!future_listen(future, &arrival->listener)) {
        arrive(&arrival->listener, future);
    }
    return APR_SUCCESS;
}

void tpool_completions_close(tpool_completions_t *completions)
{
    spin_lock(&completions->lock);
    completions->closed = true;
    announce(completions);
}

apr_status_t tpool_completions_take(tpool_future_t **future,
                                    tpool_completions_t *completions,
                                    apr_interval_time_t timeout)
{
    apr_time_t deadline = wait_deadline(timeout);
    apr_status_t status = timeout == 0 ? APR_TIMEUP : APR_SUCCESS;
    arrival_t *arrival;

    spin_lock(&completions->lock);
    if (!completions->first && completions->pending && completions->spin
        && timeout != 0) {
        apr_uint32_t changes = LOAD(&completions->changes, relaxed);

        spin_unlock(&completions->lock);
        future_spin_while(&completions->changes, changes);
        spin_lock(&completions->lock);
    }
    while (!(arrival = completions->first)) {
        apr_uint32_t changes = LOAD(&completions->changes, relaxed);

        if (completions->closed && completions->pending == 0) {
            status = APR_EOF;
        }
        if (status != APR_SUCCESS) {
            break;
        }
        completions->sleepers++;
        spin_unlock(&completions->lock);
        status = runner_wait_while(&completions->changes, changes, deadline);
        spin_lock(&completions->lock);
        completions->sleepers--;
    }
    if (arrival) {
        completions->first = arrival->next;
        if (!arrival->next) {
            completions->last = &completions->first;
        }
        status = APR_SUCCESS;
    }
    spin_unlock(&completions->lock);
    *future = arrival ? arrival->future : NULL;
    if (arrival) {
        cache_give(arrival, BIN);
    }
    return status;
}
