/* SPDX-License-Identifier: Apache-2.0 */
#include "peer.h"

#include <sched.h>
#include <tpool.h>

static apr_status_t empty(void *arg, void **result)
{
    (void)arg;
    (void)result;
    return APR_SUCCESS;
}

static void *start_with(unsigned workers, apr_size_t queue_size, apr_pool_t *p)
{
    tpool_conf_t conf = tpool_conf_fixed(workers);
    tpool_t *tp;

    conf.queue_size = queue_size;
    require(tpool_create(&tp, &conf, p) == APR_SUCCESS, "tpool_create");
    require(tpool_prestart_all(tp) == workers, "tpool_prestart_all");
    return tp;
}

static void *start(unsigned workers, apr_pool_t *p)
{
    return start_with(workers, QUEUE_SIZE, p);
}

static void *start_unbounded(unsigned workers, apr_pool_t *p)
{
    return start_with(workers, TPOOL_UNBOUNDED, p);
}

static void execute(void *pool, unsigned count)
{
    while (count--) {
        while (tpool_execute(pool, empty, NULL) != APR_SUCCESS) {
            sched_yield();
        }
    }
}

static void call(void *pool)
{
    tpool_future_t *future;

    require(tpool_submit(&future, pool, empty, NULL) == APR_SUCCESS
                && tpool_future_get(future, NULL, TPOOL_FOREVER) == APR_SUCCESS,
            "a future");
    tpool_future_release(future);
}

static void finish(void *pool, apr_uint64_t submitted)
{
    tpool_stats_t stats;

    tpool_shutdown(pool);
    tpool_await_termination(pool, TPOOL_FOREVER);
    tpool_stats_get(pool, &stats);
    require(stats.completed == submitted, "running every task");
}

const peer_t peer_tpool = { "tpool", start, execute, call, finish };
const peer_t peer_tpool_unbounded = { "tpool-unbounded", start_unbounded,
                                      execute, call, finish };
