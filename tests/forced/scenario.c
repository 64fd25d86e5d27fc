/* SPDX-License-Identifier: Apache-2.0 */
#include "scenario.h"
#include "pool.h"

#include <errno.h>
#include <limits.h>

#define MOST_CHORES 512
#define MOST_RIVALS 8

apr_pool_t *memory;

static chore_t chores[MOST_CHORES];
static int chore_count;
static int rivals[MOST_RIVALS];
static int rival_count;

bool excused(apr_status_t status)
{
    return faulted()
           && (status == APR_ENOMEM || status == APR_EAGAIN
               || status == TPOOL_EREJECTED);
}

bool recovers(apr_status_t status)
{
    if (status == APR_SUCCESS) {
        return false;
    }
    CHECK(excused(status));
    faults_end();
    return true;
}

apr_status_t outcome(tpool_future_t *future)
{
    return tpool_future_get(future, NULL, TPOOL_FOREVER);
}

apr_status_t collect(tpool_future_t *future)
{
    apr_status_t status = outcome(future);

    tpool_future_release(future);
    return status;
}

chore_t *chore_make(void)
{
    CHECK(chore_count < MOST_CHORES);
    chores[chore_count] = (chore_t){ 0 };
    return &chores[chore_count++];
}

apr_status_t chore_run(void *chore, void **result)
{
    count_up(&((chore_t *)chore)->ran);
    *result = chore;
    return APR_SUCCESS;
}

apr_status_t chore_exit(void *chore, void **result)
{
    chore_run(chore, result);
    pthread_exit(NULL);
}

apr_status_t chore_doze(void *chore, void **result)
{
    chore_run(chore, result);
    return tpool_sleep(TPOOL_FOREVER);
}

static void chore_drop(const tpool_task_t *task, tpool_reason_e reason,
                       void *baton)
{
    (void)baton;
    CHECK(reason != TPOOL_REASON_NONE);
    if (task->fn == chore_run || task->fn == chore_exit
        || task->fn == chore_doze) {
        ((chore_t *)task->arg)->dropped++;
    }
}

tpool_future_t *chore_offer(tpool_t *tp, tpool_task_fn fn)
{
    chore_t *chore = chore_make();
    tpool_future_t *future;
    apr_status_t status = tpool_submit(&future, tp, fn, chore);

    CHECK(future ? status == APR_SUCCESS
                 : status == TPOOL_EREJECTED || excused(status));
    chore->kept += !future;
    return future;
}

void count_await(const int *count, int wanted)
{
    while (*count < wanted) {
        turn_sleep(count, NEVER);
    }
}

void count_up(int *count)
{
    ++*count;
    turn_wake(count, INT_MAX);
    turn_offer();
}

void dawdle(void)
{
    if (pick(2)) {
        apr_sleep(pick(1U << pick(8)));
    }
}

void rival(void *(*fn)(void *), void *arg)
{
    CHECK(rival_count < MOST_RIVALS);
    rivals[rival_count++] = turn_spawn(NULL, NULL, fn, arg);
}

void rivals_join(void)
{
    while (rival_count > 0) {
        turn_join(rivals[--rival_count]);
    }
}

apr_pool_t *memory_make(void)
{
    apr_allocator_t *allocator;
    apr_pool_t *made;

    MUST(apr_allocator_create(&allocator));
    MUST(apr_pool_create_unmanaged_ex(&made, NULL, allocator));
    apr_allocator_owner_set(allocator, made);
    /* Of a first block of 8 KB. It ends at once, or just after a tpool_t. */
    CHECK(
        apr_palloc(made, 8000 - pick(2) * (sizeof(tpool_t) + 96) - pick(160)));
    return made;
}

tpool_conf_t any_conf(void)
{
    tpool_conf_t conf = TPOOL_CONF_DEFAULT;

    conf.max_threads = 1 + pick(3);
    conf.core_threads = pick(conf.max_threads + 1);
    conf.queue_size = pick(5) ? pick(4) : TPOOL_UNBOUNDED;
    conf.keep_alive = pick(2) ? TPOOL_FOREVER : (apr_interval_time_t)pick(40);
    conf.core_timeout = (int)pick(2);
    conf.eager = (int)pick(2);
    conf.timing = pick(4) == 0;
    conf.order = pick(4) ? TPOOL_ORDER_FIFO : TPOOL_ORDER_PRIORITY;
    conf.reject = TPOOL_REJECT_BLOCK;
    return conf;
}

tpool_t *pool_make(tpool_conf_t conf)
{
    tpool_t *tp;

    conf.hooks.on_drop = chore_drop;
    MUST(tpool_create(&tp, &conf, memory));
    return tp;
}

void pool_finish(tpool_t *tp)
{
    tpool_stats_t stats;

    tpool_shutdown(tp);
    CHECK(tpool_await_termination(tp, TPOOL_FOREVER) == APR_SUCCESS);
    CHECK(tpool_is_terminated(tp) && !tpool_is_terminating(tp));
    tpool_stats_get(tp, &stats);
    CHECK(stats.threads + stats.active + stats.queued == 0);
    CHECK(stats.completed + stats.failed + stats.cancelled + stats.rejected
          == stats.submitted);
}

void scenario_run(void (*scenario)(void))
{
    chore_count = 0;
    memory = memory_make();
    scenario();
    apr_pool_destroy(memory);
    for (const chore_t *it = chores; it < chores + chore_count; it++) {
        CHECK(it->ran + it->dropped + it->kept == 1);
    }
}
