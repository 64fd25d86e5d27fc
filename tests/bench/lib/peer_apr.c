/* SPDX-License-Identifier: Apache-2.0 */
/* apr_thread_pool has no futures: a waiter uses a semaphore. */
#include "peer.h"

#include <apr_thread_pool.h>
#include <sched.h>
#include <semaphore.h>

static void *APR_THREAD_FUNC run(apr_thread_t *thread, void *done)
{
    (void)thread;
    if (done) {
        sem_post(done);
    }
    return NULL;
}

static void *start(unsigned workers, apr_pool_t *p)
{
    apr_thread_pool_t *pool;

    require(apr_thread_pool_create(&pool, workers, workers, p) == APR_SUCCESS,
            "apr_thread_pool_create");
    return pool;
}

static void push(void *pool, sem_t *done)
{
    require(apr_thread_pool_push(pool, run, done,
                                 APR_THREAD_TASK_PRIORITY_NORMAL, NULL)
                == APR_SUCCESS,
            "apr_thread_pool_push");
}

static void execute(void *pool, unsigned count)
{
    while (count--) {
        push(pool, NULL);
    }
}

static void call(void *pool)
{
    sem_t done;

    sem_init(&done, 0, 0);
    push(pool, &done);
    sem_wait(&done);
    sem_destroy(&done);
}

static void finish(void *pool, apr_uint64_t submitted)
{
    while (apr_thread_pool_tasks_run_count(pool) < submitted) {
        sched_yield();
    }
    apr_thread_pool_destroy(pool);
}

const peer_t peer_apr = { "apr", start, execute, call, finish };
