/* SPDX-License-Identifier: Apache-2.0 */
#include "completions.h"
#include "pool.h"

#include <pthread.h>
#include <stdlib.h>

/* So many tasks are queued in less time than a wake takes. */
#define HUSHED_MOST 64

static apr_interval_time_t time_left(apr_time_t deadline)
{
    apr_time_t now;

    if (deadline == WAIT_NEVER) {
        return TPOOL_FOREVER;
    }
    now = tpool_now();
    return deadline > now ? deadline - now : 0;
}

static void release_all(tpool_future_t **futures, apr_size_t count)
{
    for (apr_size_t i = 0; i < count; i++) {
        tpool_future_release(futures[i]);
        futures[i] = NULL;
    }
}

static apr_status_t create_all(tpool_future_t **futures, tpool_t *tp,
                               const tpool_task_t *tasks, apr_size_t count)
{
    apr_status_t status = APR_SUCCESS;

    for (apr_size_t i = 0; i < count; i++) {
        futures[i] = NULL;
        if (status == APR_SUCCESS) {
            status =
                tpool_future_create(&futures[i], tasks[i].fn, tasks[i].arg);
        }
        if (futures[i]) {
            futures[i]->spin = pool_allows_spin(tp);
        }
    }
    if (status != APR_SUCCESS) {
        release_all(futures, count);
    }
    return status;
}

/* Last first, so that an interrupted task's thread finds none left to start. */
static void cancel_all(tpool_future_t **futures, apr_size_t count)
{
    while (count > 0) {
        tpool_future_cancel(futures[--count], 1);
    }
}

/* What a call holds while it submits, when a task may end its thread. */
typedef struct {
    tpool_future_t **futures;
    apr_size_t count;
    tpool_completions_t *ended; /* a race has these, and owns `futures` */
} batch_t;

static void end_batch(void *data)
{
    batch_t *batch = data;

    cancel_all(batch->futures, batch->count);
    release_all(batch->futures, batch->count);
    if (batch->ended) {
        completions_release(batch->ended);
        free(batch->futures);
    }
}

static void submit_one(hush_t *hush, batch_t *batch, apr_size_t index)
{
    pthread_cleanup_push(end_batch, batch);
    pool_submit_hushed(hush, tpool_future_retain(batch->futures[index]));
    pthread_cleanup_pop(0);
}

/* A worker that is awake may finish a few short tasks before another can wake,
 * and then the wake is only a cost. */
static void submit_all(tpool_t *tp, batch_t *batch, apr_time_t deadline)
{
    bool awake = pool_allows_spin(tp) && idle_one_is_awake(tp);
    hush_t hush = { .pool = tp };

    for (apr_size_t i = 0; i < batch->count && time_left(deadline) != 0; i++) {
        submit_one(&hush, batch, i);
        if (i % HUSHED_MOST == (awake ? HUSHED_MOST - 1 : 0)) {
            idle_end_hush(&hush);
        }
    }
    if (awake && hush.given) {
        future_glance(batch->futures[batch->count - 1]);
    }
    idle_end_hush(&hush);
}

/* A task may itself return APR_TIMEUP, so the state tells whose that is. */
static apr_status_t await_one(tpool_future_t *future, apr_time_t deadline)
{
    apr_status_t status = tpool_future_get(future, NULL, time_left(deadline));

    return tpool_future_state(future) == TPOOL_FUTURE_PENDING ? status
                                                              : APR_SUCCESS;
}

apr_status_t tpool_invoke_all(tpool_future_t **futures, tpool_t *tp,
                              const tpool_task_t *tasks, apr_size_t count,
                              apr_interval_time_t timeout)
{
    apr_time_t deadline = wait_deadline(timeout);
    apr_status_t status = create_all(futures, tp, tasks, count);

    if (status != APR_SUCCESS) {
        return status;
    }
    submit_all(tp, &(batch_t){ futures, count, NULL }, deadline);
    /* The last is likely to end last, so this thread sleeps about once. */
    for (apr_size_t i = count; i > 0 && status == APR_SUCCESS; i--) {
        status = await_one(futures[i - 1], deadline);
    }
    if (status != APR_SUCCESS) {
        cancel_all(futures, count);
    }
    return status;
}

/* Submit the futures one by one, until one that has ended has succeeded. */
static apr_status_t race(void **result, tpool_t *tp, batch_t *batch,
                         apr_time_t deadline)
{
    tpool_completions_t *ended = batch->ended;
    hush_t hush = { .pool = tp };
    apr_size_t submitted = 0;
    apr_size_t failed = 0;

    for (;;) {
        apr_interval_time_t left = time_left(deadline);
        bool more = submitted < batch->count && left != 0;
        tpool_future_t *future;
        apr_status_t status =
            tpool_completions_take(&future, ended, more ? 0 : left);

        if (future) {
            status = tpool_future_get(future, result, 0);
            tpool_future_release(future);
            if (status == APR_SUCCESS || ++failed == batch->count) {
                return status;
            }
            continue;
        }
        if (more) {
            status = tpool_completions_add(ended, batch->futures[submitted]);
        }
        if (status != APR_SUCCESS) {
            return status;
        }
        submit_one(&hush, batch, submitted++);
        idle_end_hush(&hush);
    }
}

apr_status_t tpool_invoke_any(void **result, tpool_t *tp,
                              const tpool_task_t *tasks, apr_size_t count,
                              apr_interval_time_t timeout)
{
    apr_time_t deadline = wait_deadline(timeout);
    bool valid = count > 0 && count <= APR_SIZE_MAX / sizeof(void *);
    apr_status_t status = valid ? APR_ENOMEM : APR_EINVAL;
    batch_t batch = { .ended = valid ? completions_create() : NULL };
    void *found = NULL;

    if (batch.ended) {
        batch.futures = malloc(count * sizeof(void *));
        if (batch.futures) {
            status = create_all(batch.futures, tp, tasks, count);
        }
        if (status == APR_SUCCESS) {
            batch.count = count;
            status = race(&found, tp, &batch, deadline);
        }
        end_batch(&batch);
    }
    if (result) {
        *result = status == APR_SUCCESS ? found : NULL;
    }
    return status;
}
