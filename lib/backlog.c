/* SPDX-License-Identifier: Apache-2.0 */
/* Queued jobs that will not run: cancelled, removed and dropped.
 *
 * Cancelling leaves the job where it is, as a hole, which admission discounts.
 * A hole leaves the count under the pool's lock, together with whatever
 * replaces it as room. */
#include "pool.h"

#include <pthread.h>

/* Fewer holes than this are not worth a sweep. */
#define PURGE_THRESHOLD 256

static bool is_hole(const job_t *job)
{
    return !job->fn && future_is_complete(job->arg);
}

typedef struct {
    tpool_t *tp;
    bin_t *bin;        /* this thread's, for plain futures */
    apr_uint64_t seen; /* of the holes that the pool counts */
} purge_t;

static unsigned release_hole(const job_t *job, void *baton)
{
    purge_t *purge = baton;
    tpool_future_t *future = job->arg;

    if (!is_hole(job)) {
        return SWEEP_KEEP;
    }
    /* Futures that were made in a row lie in a row. */
    prefetch_to_write((char *)future + SLAB_LOOKAHEAD);
    if (future->bin == FUTURE_BIN && future_is_unshared(future)) {
        cache_give_to(purge->bin, future, FUTURE_BIN);
    }
    else {
        tpool_future_release(future);
    }
    /* A hole is counted before its future is complete. */
    return ++purge->seen < LOAD(&purge->tp->holes, relaxed)
               ? SWEEP_REMOVE
               : SWEEP_REMOVE | SWEEP_STOP;
}

/* Locked. */
static void forget_holes(tpool_t *tp, apr_size_t count)
{
    FETCH_SUB(&tp->holes, count, relaxed);
    tp->withdrawn += count;
}

/* Locked. `own` holes are counted that the caller has yet to complete. */
static apr_size_t purge(tpool_t *tp, unsigned own)
{
    apr_size_t purged = queue_sweep(
        &tp->queue, release_hole, &(purge_t){ tp, cache_bin(FUTURE_BIN), own });

    forget_holes(tp, purged);
    return purged;
}

apr_size_t tpool_purge(tpool_t *tp)
{
    apr_size_t purged;

    pool_lock(tp);
    purged = purge(tp, 0);
    pool_unlock(tp);
    return purged;
}

bool backlog_add_hole(tpool_t *tp)
{
    /* Seq_cst: see pool_made_room(). */
    apr_int64_t holes = (apr_int64_t)FETCH_ADD(&tp->holes, 1, seq_cst);

    pool_made_room(tp);
    return holes >= PURGE_THRESHOLD && holes > queue_length(&tp->queue) / 2;
}

void backlog_try_purge(tpool_t *tp)
{
    /* The lock's holder may be waiting for the future that the caller holds. */
    if (apr_thread_mutex_trylock(tp->lock) == APR_SUCCESS) {
        purge(tp, 1);
        pool_unlock(tp);
    }
}

bool backlog_claim(tpool_t *tp, const job_t *job)
{
    if (job->fn || future_move(job->arg, FUTURE_QUEUED, FUTURE_SETTLING)) {
        return true;
    }
    forget_holes(tp, 1);
    tpool_future_release(job->arg);
    return false;
}

static void observe_rejection(const tpool_t *tp, tpool_reason_e reason)
{
    if (tp->hooks.on_reject) {
        tp->hooks.on_reject(tp->name, reason, tp->hooks.baton);
    }
}

void backlog_count_rejection(tpool_t *tp, tpool_reason_e reason)
{
    FETCH_ADD(&tp->rejected[reason], 1, relaxed);
    observe_rejection(tp, reason);
}

apr_size_t backlog_drain(tpool_t *tp, tpool_reason_e reason, tpool_drop_fn take,
                         void *baton)
{
    apr_size_t dropped = 0;
    job_t job;

    while ((reason == TPOOL_REASON_STOPPED || tp->alive == 0)
           && queue_take(&tp->queue, &job, false)) {
        if (backlog_claim(tp, &job)) {
            dropped += !job_is_internal(&job);
            pool_unlock(tp);
            backlog_drop(tp, &job, reason, take, baton);
            pool_lock(tp);
        }
    }
    return dropped;
}

typedef struct {
    const tpool_t *tp;
    tpool_task_t task;
    tpool_reason_e reason;
    tpool_drop_fn take;
    void *baton;
} drop_t;

static void report_drop(void *data)
{
    const drop_t *drop = data;

    observe_rejection(drop->tp, drop->reason);
    if (drop->take) {
        drop->take(&drop->task, drop->reason, drop->baton);
    }
}

/* A listener may end this thread. */
static void fail_and_report(tpool_future_t *future, drop_t *drop)
{
    future->reason = (unsigned char)drop->reason;
    pthread_cleanup_push(report_drop, drop);
    future_publish_and_release(future, TPOOL_FUTURE_FAILED, TPOOL_EREJECTED);
    pthread_cleanup_pop(1);
}

void backlog_drop(tpool_t *tp, const job_t *job, tpool_reason_e reason,
                  tpool_drop_fn take, void *baton)
{
    drop_t drop = { tp, job_task(job), reason,
                    job_is_internal(job) ? NULL : take, baton };

    /* No callback runs in SETTLING, where it could not touch the future. */
    FETCH_ADD(&tp->rejected[reason], 1, relaxed);
    if (job->fn) {
        report_drop(&drop);
    }
    else {
        fail_and_report(job->arg, &drop);
    }
}

typedef struct {
    tpool_task_t *tasks;
    apr_size_t room;
    apr_size_t count;
} listing_t;

static unsigned list_job(const job_t *job, void *baton)
{
    listing_t *listing = baton;

    if (listing->count == listing->room) {
        return SWEEP_STOP;
    }
    if (!is_hole(job) && !job_is_internal(job)) {
        listing->tasks[listing->count++] = job_task(job);
    }
    return SWEEP_KEEP;
}

apr_size_t tpool_queue_list(tpool_task_t *tasks, apr_size_t room, tpool_t *tp)
{
    listing_t listing = { tasks, room, 0 };

    queue_sweep(&tp->queue, list_job, &listing);
    return listing.count;
}

typedef struct {
    tpool_task_t wanted;
    tpool_future_t *future;
} removal_t;

static unsigned remove_job(const job_t *job, void *baton)
{
    removal_t *removal = baton;
    tpool_task_t task = job_task(job);

    if (task.fn != removal->wanted.fn || task.arg != removal->wanted.arg) {
        return SWEEP_KEEP;
    }
    if (!job->fn) {
        if (!future_move(job->arg, FUTURE_QUEUED, FUTURE_SETTLING)) {
            return SWEEP_KEEP;
        }
        removal->future = job->arg;
    }
    return SWEEP_REMOVE | SWEEP_STOP;
}

apr_status_t tpool_remove(tpool_t *tp, tpool_task_fn fn, void *arg)
{
    removal_t removal = { { fn, arg }, NULL };
    apr_size_t removed;

    /* The lock keeps a canceller, which this may wait for, from purging. */
    pool_lock(tp);
    removed = queue_sweep(&tp->queue, remove_job, &removal);
    tp->withdrawn += removed;
    pool_unlock(tp);
    if (!removed) {
        return APR_NOTFOUND;
    }
    pool_made_room(tp);
    if (removal.future) {
        removal.future->reason = TPOOL_REASON_CANCELLED;
        future_publish_and_release(removal.future, TPOOL_FUTURE_CANCELLED,
                                   TPOOL_ECANCELLED);
    }
    return APR_SUCCESS;
}
