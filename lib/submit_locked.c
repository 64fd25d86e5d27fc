/* SPDX-License-Identifier: Apache-2.0 */
/* Admission: a new core thread, else an idle worker or the queue, else a new
 * thread up to the maximum, else the rejection policy. An eager pool tries an
 * idle worker, then a new thread, then the queue. */
#include "pool.h"

#include <pthread.h>

/* Locked. Queue a job if fewer than `places` others wait with no worker. */
static tpool_reason_e enqueue(tpool_t *tp, const job_t *job, int priority,
                              apr_uint64_t places)
{
    /* Seq_cst: see pool_made_room(). */
    return queue_push(&tp->queue, job, priority,
                      (apr_int64_t)(places + LOAD(&tp->holes, seq_cst)));
}

/* Locked. One pass through the order above, short of starting a thread. */
static tpool_reason_e place(tpool_t *tp, const job_t *job, int priority,
                            bool may_grow)
{
    if (pool_state(tp) != POOL_RUNNING) {
        return TPOOL_REASON_SHUTDOWN;
    }
    if (tp->alive == 0) {
        return TPOOL_REASON_NO_THREAD;
    }
    if (may_grow && pool_size(tp) < pool_growth_limit(tp)) {
        return tp->conf.eager ? enqueue(tp, job, priority, 0)
                              : TPOOL_REASON_FULL;
    }
    return enqueue(tp, job, priority, LOAD(&tp->queue.capacity, relaxed));
}

/* Locked, but may unlock meanwhile. TPOOL_REASON_NONE if the job is accepted.
 */
static tpool_reason_e admit(tpool_t *tp, const job_t *job, int priority)
{
    unsigned rounds = 0;
    bool may_grow = true;

    for (;;) {
        tpool_reason_e reason = place(tp, job, priority, may_grow);

        if (reason != TPOOL_REASON_FULL && reason != TPOOL_REASON_NO_THREAD) {
            return reason;
        }
        if (may_grow && pool_size(tp) < tp->conf.max_threads) {
            if (worker_start(tp, job)) {
                return TPOOL_REASON_NONE;
            }
            may_grow = false;
        }
        else if (reason == TPOOL_REASON_FULL || pool_size(tp) == 0) {
            return reason;
        }
        else {
            /* The only workers are still being made, and that may fail. */
            pool_unlock(tp);
            spin_yield(&rounds);
            pool_lock(tp);
        }
    }
}

/* Locked, in a full pool. Swap the job for the oldest, which is claimed and
 * stored in `evicted` if there is one. The queue keeps its length, even if that
 * is above a capacity that was lowered. */
static tpool_reason_e displace(tpool_t *tp, const job_t *job, int priority,
                               job_t *evicted)
{
    tpool_reason_e reason = TPOOL_REASON_FULL;
    apr_uint32_t idle;
    job_t oldest;

    /* Nobody else may take the place that this frees. */
    queue_divert(&tp->queue, true);
    while (reason == TPOOL_REASON_FULL) {
        bool waiting = queue_backlog(&tp->queue, &idle)
                       > (apr_int64_t)LOAD(&tp->holes, relaxed);

        reason = place(tp, job, priority, false);
        if (reason != TPOOL_REASON_FULL || !waiting) {
            break;
        }
        if (queue_take(&tp->queue, &oldest, true)
            && backlog_claim(tp, &oldest)) {
            *evicted = oldest;
            reason = queue_push(&tp->queue, job, priority, APR_INT64_MAX);
        }
    }
    pool_resize(tp, 0);
    return reason;
}

/* Locked, but unlocks meanwhile. Sets `*status` if the wait is interrupted. */
static tpool_reason_e await_room(tpool_t *tp, const job_t *job, int priority,
                                 apr_status_t *status)
{
    apr_time_t deadline = wait_deadline(tp->conf.block_timeout);
    apr_status_t waited = APR_SUCCESS;
    /* Workers that have a queue to get through need every core they have. */
    bool spin = pool_allows_spin(tp) && tp->conf.block_timeout != 0
                && (tp->conf.queue_size == 0 || !LOAD(&tp->crowded, relaxed));

    for (;;) {
        apr_uint32_t room = LOAD(&tp->room, seq_cst);
        tpool_reason_e reason;

        /* Seq_cst: see pool_made_room(). */
        STORE(&tp->blocked, 1, seq_cst);
        reason = admit(tp, job, priority);
        if (reason != TPOOL_REASON_FULL || waited != APR_SUCCESS) {
            if (waited == TPOOL_EINTERRUPTED) {
                *status = waited;
            }
            return reason;
        }
        pool_unlock(tp);
        if (spin) {
            future_spin_while(&tp->room, room);
        }
        waited = runner_wait_while(&tp->room, room, deadline);
        /* Room that others keep taking must not extend the wait. */
        if (waited == APR_SUCCESS && tpool_now() >= deadline) {
            waited = APR_TIMEUP;
        }
        pool_lock(tp);
    }
}

/* Locked, but unlocks meanwhile. Ask the caller's own policy. The job's future
 * is LOOSE during the call, so that the policy can run it or pass it on. */
static tpool_reject_e consult(tpool_t *tp, const job_t *job)
{
    tpool_reject_fn policy = tp->conf.reject_fn;
    tpool_future_t *future = job->fn ? NULL : job->arg;
    tpool_task_t task = job_task(job);
    tpool_reject_e choice;

    if (job_is_internal(job)) {
        return TPOOL_REJECT_ABORT;
    }
    if (future && !future_move(future, FUTURE_QUEUED, FUTURE_LOOSE)) {
        return TPOOL_REJECT_DISCARD;
    }
    pool_unlock(tp);
    choice = policy(tp, &task, future, tp->hooks.baton);
    pool_lock(tp);
    if (future && choice != TPOOL_REJECT_CUSTOM
        && !pool_adopt(tp, future, NULL)) {
        return TPOOL_REJECT_CUSTOM;
    }
    return choice;
}

/* The references that go if a task ends its submitter's thread. */
typedef struct {
    tpool_future_t *of_job;
    tpool_future_t *of_submitter;
} stranded_t;

static void abandon(void *data)
{
    stranded_t *stranded = data;

    tpool_future_release(stranded->of_job);
    tpool_future_release(stranded->of_submitter);
    future_notify_due();
}

static void run_future_here(tpool_future_t *future, tpool_future_t *held)
{
    stranded_t stranded = { future, held };

    pthread_cleanup_push(abandon, &stranded);
    tpool_future_run(future);
    pthread_cleanup_pop(0);
}

static void run_here(const job_t *job, tpool_future_t *held)
{
    void *result = NULL;

    if (job->fn) {
        job->fn(job->arg, &result);
    }
    else {
        run_future_here(job->arg, held);
    }
}

static void drop(tpool_t *tp, const job_t *job, tpool_reason_e reason,
                 tpool_drop_fn take, tpool_future_t *held)
{
    stranded_t stranded = { NULL, held };

    pthread_cleanup_push(abandon, &stranded);
    backlog_drop(tp, job, reason, take, tp->hooks.baton);
    pthread_cleanup_pop(0);
}

/* Locked, and unlocks. End a job that was not accepted. Returns `refusal` if
 * the submitter keeps it. */
static apr_status_t turn_away(tpool_t *tp, const job_t *job,
                              tpool_future_t *held, tpool_reason_e reason,
                              tpool_reject_e policy, apr_status_t refusal)
{
    bool discard =
        policy == TPOOL_REJECT_DISCARD || policy == TPOOL_REJECT_DISCARD_OLDEST;
    bool claimed = policy == TPOOL_REJECT_CUSTOM || backlog_claim(tp, job);

    FETCH_ADD(&tp->unqueued, 1, relaxed);
    pool_unlock_and_tidy(tp);
    if (!claimed) {
        return APR_SUCCESS;
    }
    if (policy != TPOOL_REJECT_CALLER_RUNS && policy != TPOOL_REJECT_CUSTOM) {
        drop(tp, job, reason, discard ? tp->hooks.on_drop : NULL, held);
        return discard ? APR_SUCCESS : refusal;
    }
    if (policy == TPOOL_REJECT_CALLER_RUNS && !job->fn) {
        future_hand_on(job->arg, FUTURE_LOOSE);
    }
    backlog_count_rejection(tp, reason);
    if (policy == TPOOL_REJECT_CALLER_RUNS) {
        run_here(job, held);
    }
    if (!job->fn) {
        tpool_future_release(job->arg);
    }
    return APR_SUCCESS;
}

apr_status_t submit_locked(tpool_t *tp, job_t job, int priority,
                           tpool_future_t *held)
{
    tpool_reject_e policy = TPOOL_REJECT_ABORT;
    apr_status_t status = TPOOL_EREJECTED;
    job_t evicted = { 0 };
    tpool_reason_e reason;

    pool_lock(tp);
    reason = admit(tp, &job, priority);
    if (reason == TPOOL_REASON_FULL) {
        policy = tp->conf.reject;
    }
    if (policy == TPOOL_REJECT_CUSTOM) {
        policy = consult(tp, &job);
        /* The policy may have made room, or shut the pool down. */
        if (policy != TPOOL_REJECT_CUSTOM) {
            reason = admit(tp, &job, priority);
        }
    }
    if (reason == TPOOL_REASON_FULL && policy == TPOOL_REJECT_BLOCK) {
        reason = await_room(tp, &job, priority, &status);
    }
    else if (reason == TPOOL_REASON_FULL
             && policy == TPOOL_REJECT_DISCARD_OLDEST) {
        reason = displace(tp, &job, priority, &evicted);
    }

    if (reason == TPOOL_REASON_NONE) {
        pool_unlock(tp);
        idle_announce(tp);
        status = APR_SUCCESS;
    }
    else {
        status = turn_away(
            tp, &job, held, reason,
            reason == TPOOL_REASON_FULL ? policy : TPOOL_REJECT_ABORT, status);
    }
    if (evicted.fn || evicted.arg) {
        drop(tp, &evicted, TPOOL_REASON_EVICTED, tp->hooks.on_drop, held);
    }
    return status;
}
