/* SPDX-License-Identifier: Apache-2.0 */
#include "trial.h"

#include <sched.h>

tpool_t *start_tpool(unsigned workers, apr_size_t queue_size,
                     tpool_order_e order, apr_pool_t *p)
{
    tpool_conf_t conf = tpool_conf_fixed(workers);
    tpool_t *tp;

    conf.queue_size = queue_size;
    conf.order = order;
    require(tpool_create(&tp, &conf, p) == APR_SUCCESS, "tpool_create");
    require(tpool_prestart_all(tp) == workers, "tpool_prestart_all");
    return tp;
}

static void *start(const shape_t *shape, apr_pool_t *p)
{
    return start_tpool(shape->workers, shape->items, TPOOL_ORDER_FIFO, p);
}

static void post(void *pool, task_t *task, unsigned times)
{
    while (times--) {
        while (tpool_execute(pool, task_run, task) != APR_SUCCESS) {
            sched_yield();
        }
    }
}

static void call(void *pool, task_t *task, unsigned times)
{
    tpool_future_t *futures[BATCH];

    for (unsigned i = 0; i < times; i++) {
        require(tpool_submit(&futures[i], pool, task_run, task) == APR_SUCCESS,
                "tpool_submit");
    }
    for (unsigned i = 0; i < times; i++) {
        require(tpool_future_get(futures[i], NULL, TPOOL_FOREVER)
                    == APR_SUCCESS,
                "tpool_future_get");
        tpool_future_release(futures[i]);
    }
}

const peer_t peer_tpool = { "tpool", start, post, call, NULL, NULL };
