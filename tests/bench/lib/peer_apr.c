/* SPDX-License-Identifier: Apache-2.0 */
#include "peer.h"

#include <apr_thread_pool.h>

static void *APR_THREAD_FUNC run(apr_thread_t *thread, void *task)
{
    (void)thread;
    task_run(task, NULL);
    return NULL;
}

static void *start(const shape_t *shape, apr_pool_t *p)
{
    apr_thread_pool_t *pool;

    require(apr_thread_pool_create(&pool, shape->workers, shape->workers, p)
                == APR_SUCCESS,
            "apr_thread_pool_create");
    return pool;
}

static void post(void *pool, task_t *task, unsigned times)
{
    while (times--) {
        require(apr_thread_pool_push(pool, run, task,
                                     APR_THREAD_TASK_PRIORITY_NORMAL, NULL)
                    == APR_SUCCESS,
                "apr_thread_pool_push");
    }
}

static void stop(void *pool)
{
    apr_thread_pool_destroy(pool);
}

const peer_t peer_apr = { "apr", start, post, NULL, NULL, stop };
