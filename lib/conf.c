/* SPDX-License-Identifier: Apache-2.0 */
#include "pool.h"

#include <string.h>
#include <unistd.h>

tpool_conf_t tpool_conf_fixed(apr_uint32_t threads)
{
    tpool_conf_t conf = TPOOL_CONF_DEFAULT;

    conf.core_threads = conf.max_threads = threads;
    return conf;
}

tpool_conf_t tpool_conf_cached(apr_uint32_t max_threads)
{
    tpool_conf_t conf = TPOOL_CONF_DEFAULT;

    conf.core_threads = 0;
    conf.max_threads = max_threads;
    conf.queue_size = 0;
    return conf;
}

tpool_conf_t tpool_conf_single(void)
{
    return tpool_conf_fixed(1);
}

const char *tpool_conf_check(const tpool_conf_t *conf)
{
    if (!conf->name || !*conf->name) {
        return "name must not be empty";
    }
    if (conf->max_threads < 1 || conf->max_threads > TPOOL_MAX_THREADS) {
        return "max_threads must be from 1 to " APR_STRINGIFY(
            TPOOL_MAX_THREADS);
    }
    if (conf->core_threads > conf->max_threads) {
        return "core_threads must not exceed max_threads";
    }
    if (conf->queue_size > TPOOL_MAX_QUEUE_SIZE
        && conf->queue_size != TPOOL_UNBOUNDED) {
        return "queue_size must be TPOOL_UNBOUNDED or at most " APR_STRINGIFY(
            TPOOL_MAX_QUEUE_SIZE);
    }
    if (conf->keep_alive < TPOOL_FOREVER) {
        return "keep_alive must be TPOOL_FOREVER or at least 0";
    }
    if ((unsigned)conf->reject > TPOOL_REJECT_CUSTOM) {
        return "reject must be one of the TPOOL_REJECT_ policies";
    }
    if (conf->block_timeout < TPOOL_FOREVER) {
        return "block_timeout must be TPOOL_FOREVER or at least 0";
    }
    if (conf->reject == TPOOL_REJECT_CUSTOM && !conf->reject_fn) {
        return "reject_fn must be set for TPOOL_REJECT_CUSTOM";
    }
    if ((unsigned)conf->order > TPOOL_ORDER_PRIORITY) {
        return "order must be TPOOL_ORDER_FIFO or TPOOL_ORDER_PRIORITY";
    }
    if (conf->stack_size
        && conf->stack_size < (apr_size_t)sysconf(_SC_THREAD_STACK_MIN)) {
        return "stack_size must be 0 or at least PTHREAD_STACK_MIN";
    }
    return NULL;
}

void tpool_conf_get(tpool_t *tp, tpool_conf_t *conf)
{
    pool_lock(tp);
    *conf = tp->conf;
    pool_unlock(tp);
}

static bool keeps_fixed_settings(const tpool_t *tp, const tpool_conf_t *conf)
{
    return strcmp(conf->name, tp->name) == 0
           && (conf->order == TPOOL_ORDER_PRIORITY) == tp->queue.by_priority
           && (conf->timing != 0) == tp->queue.timed
           && memcmp(&conf->hooks, &tp->hooks, sizeof(tp->hooks)) == 0;
}

/* Locked. Whether the settings call for another thread for the queued jobs. */
static bool is_short_of_workers(tpool_t *tp)
{
    apr_uint32_t idle;

    return pool_state(tp) < POOL_STOP && pool_size(tp) < pool_growth_limit(tp)
           && queue_backlog(&tp->queue, &idle)
                  > (apr_int64_t)LOAD(&tp->holes, relaxed);
}

apr_status_t tpool_conf_set(tpool_t *tp, const tpool_conf_t *conf)
{
    if (tpool_conf_check(conf) || !keeps_fixed_settings(tp, conf)) {
        return APR_EINVAL;
    }
    pool_lock(tp);
    /* Submitters wait at the lock, so that none sees half of the change. */
    queue_divert(&tp->queue, true);
    tp->conf = *conf;
    tp->conf.name = tp->name;
    queue_set_capacity(&tp->queue, conf->queue_size);
    pool_resize(tp, 0);
    idle_wake_all(tp);
    pool_made_room(tp);
    while (is_short_of_workers(tp) && worker_start(tp, NULL)) {
    }
    pool_unlock_and_tidy(tp);
    return APR_SUCCESS;
}
