/* SPDX-License-Identifier: Apache-2.0 */
/* The ways to submit. A job that finds room in the queue takes no lock. */
#include "pool.h"

/* A returning worker takes a lone job sooner than one that it wakes. */
static inline apr_status_t announce(tpool_t *tp, bool returning)
{
    if (!returning || queue_length(&tp->queue) > 1) {
        idle_announce(tp);
    }
    return APR_SUCCESS;
}

static ALWAYS_INLINE apr_status_t push(tpool_t *tp, job_t job, int priority,
                                       tpool_future_t *held, claim_e offered,
                                       bool returning)
{
    job.submitted = tp->queue.timed ? tpool_now() : 0;
    return queue_try_push(&tp->queue, &job, priority, offered)
               ? announce(tp, returning)
               : submit_locked(tp, job, priority, held);
}

static __attribute__((noinline)) apr_status_t
submit_slowly(tpool_t *tp, tpool_task_fn fn, void *arg, int priority,
              tpool_future_t *held, claim_e offered)
{
    return push(tp, (job_t){ fn, arg, 0 }, priority, held, offered, false);
}

static ALWAYS_INLINE apr_status_t submit(tpool_t *tp, tpool_task_fn fn,
                                         void *arg, int priority,
                                         tpool_future_t *held)
{
    claim_e claim = queue_offer(&tp->queue, fn, arg);

    return LIKELY(claim == CLAIM_WON)
               ? announce(tp, false)
               : submit_slowly(tp, fn, arg, priority, held, claim);
}

apr_status_t tpool_execute(tpool_t *tp, tpool_task_fn fn, void *arg)
{
    return fn ? submit(tp, fn, arg, 0, NULL) : APR_EINVAL;
}

static void submit_loose(tpool_t *tp, tpool_future_t *future,
                         const tpool_task_t *task, bool returning)
{
    if (pool_adopt(tp, future, task)) {
        push(tp, (job_t){ NULL, future, 0 }, 0, NULL, CLAIM_UNTRIED, returning);
    }
    else {
        tpool_future_release(future);
    }
}

void pool_submit_future(tpool_t *tp, tpool_future_t *future)
{
    submit_loose(tp, future, NULL, false);
}

void pool_submit_hushed(hush_t *hush, tpool_future_t *future)
{
    tpool_t *tp = hush->pool;
    claim_e claim;

    if (!pool_adopt(tp, future, NULL)) {
        tpool_future_release(future);
        return;
    }
    claim = queue_offer(&tp->queue, NULL, future);
    if (claim == CLAIM_WON) {
        idle_begin_hush(hush);
    }
    else {
        idle_end_hush(hush);
        submit_slowly(tp, NULL, future, 0, NULL, claim);
    }
}

void pool_submit_step(tpool_t *tp, tpool_future_t *future, tpool_task_t task,
                      bool returning)
{
    submit_loose(tp, future, &task, returning);
}

static ALWAYS_INLINE apr_status_t submit_with_future(tpool_future_t **future,
                                                     tpool_t *tp,
                                                     tpool_task_t task,
                                                     int priority,
                                                     apr_time_t deadline)
{
    tpool_future_t *made = future_create_in(FUTURE_QUEUED, task, 2);
    apr_status_t status;

    if (UNLIKELY(!made)) {
        return APR_ENOMEM;
    }
    made->pool = tp;
    made->deadline = deadline;
    made->spin = pool_allows_spin(tp);
    made->crowded = LOAD(&tp->crowded, relaxed) != 0;
    status = submit(tp, NULL, made, priority, made);
    if (LIKELY(future && status == APR_SUCCESS)) {
        future_expect();
        *future = made;
    }
    else {
        tpool_future_release(made);
    }
    return status;
}

static ALWAYS_INLINE apr_status_t submit_as(tpool_future_t **future,
                                            tpool_t *tp, tpool_task_t task,
                                            int priority, apr_time_t deadline)
{
    if (future) {
        *future = NULL;
    }
    if (UNLIKELY(!task.fn || (priority && !tp->queue.by_priority))) {
        return APR_EINVAL;
    }
    return future || deadline
               ? submit_with_future(future, tp, task, priority, deadline)
               : submit(tp, task.fn, task.arg, priority, NULL);
}

apr_status_t tpool_submit_ex(tpool_future_t **future, tpool_t *tp,
                             tpool_task_fn fn, void *arg,
                             const tpool_options_t *options)
{
    return submit_as(future, tp, (tpool_task_t){ fn, arg },
                     options ? options->priority : 0,
                     options ? options->deadline : 0);
}

apr_status_t tpool_submit(tpool_future_t **future, tpool_t *tp,
                          tpool_task_fn fn, void *arg)
{
    return submit_as(future, tp, (tpool_task_t){ fn, arg }, 0, 0);
}

apr_status_t tpool_submit_batch(apr_size_t *accepted, tpool_future_t **futures,
                                tpool_t *tp, const tpool_task_t *tasks,
                                apr_size_t count)
{
    apr_status_t status = APR_SUCCESS;
    apr_size_t i;

    for (i = 0; i < count; i++) {
        status = tpool_submit(futures ? &futures[i] : NULL, tp, tasks[i].fn,
                              tasks[i].arg);
        if (status != APR_SUCCESS) {
            break;
        }
    }
    *accepted = i;
    return status;
}
