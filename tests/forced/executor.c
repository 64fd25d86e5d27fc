/* SPDX-License-Identifier: Apache-2.0 */
/* Races of submitters, workers, settings and shutdown. */
#include "scenario.h"

static int arrived;
static int opened;
static int terminated;

static void *submit_and_wait(void *tp)
{
    for (int i = 0; i < 3; i++) {
        chore_t *chore = chore_make();

        dawdle();
        MUST(tpool_execute(tp, chore_run, chore));
        count_await(&chore->ran, 1);
    }
    return NULL;
}

void no_wake_is_lost(void)
{
    tpool_t *tp = pool_make(any_conf());

    rival(submit_and_wait, tp);
    submit_and_wait(tp);
    rivals_join();
    pool_finish(tp);
}

static apr_status_t hold(void *unused, void **result)
{
    *result = unused;
    count_up(&arrived);
    count_await(&opened, 1);
    return APR_SUCCESS;
}

static tpool_t *start_all(apr_uint32_t threads, apr_size_t queue_size)
{
    tpool_conf_t conf = tpool_conf_fixed(threads);
    tpool_t *tp;

    conf.queue_size = queue_size;
    tp = pool_make(conf);
    if (tpool_prestart_all(tp) < threads) {
        CHECK(recovers(APR_EAGAIN) && tpool_prestart_all(tp) > 0);
    }
    return tp;
}

void idle_workers_and_the_queue_take_a_whole_burst(void)
{
    unsigned threads = 1 + pick(3);
    unsigned places = pick(3);
    tpool_t *tp = start_all(threads, places);
    chore_t *chore = chore_make();
    tpool_future_t *future;

    arrived = opened = 0;
    MUST(tpool_submit(&future, tp, chore_run, chore));
    CHECK(collect(future) == APR_SUCCESS);
    dawdle();
    for (unsigned i = 0; i < threads + places; i++) {
        MUST(tpool_execute(tp, hold, NULL));
    }
    CHECK(tpool_execute(tp, hold, NULL) == TPOOL_EREJECTED);
    count_await(&arrived, (int)threads);
    count_up(&opened);
    pool_finish(tp);
    CHECK(arrived == (int)(threads + places));
}

static void *submit_some(void *tp)
{
    tpool_future_t *futures[4];

    for (int i = 0; i < 4; i++) {
        chore_t *chore = chore_make();
        tpool_options_t options = { .deadline =
                                        pick(4) ? 0 : turn_now() + pick(50) };

        futures[i] = NULL;
        if (tpool_submit_ex(pick(2) ? &futures[i] : NULL, tp, chore_run, chore,
                            &options)
            != APR_SUCCESS) {
            chore->kept++;
        }
        if (futures[i] && pick(3) == 0) {
            tpool_future_cancel(futures[i], (int)pick(2));
        }
        if (pick(4) == 0 && tpool_remove(tp, chore_run, chore) == APR_SUCCESS) {
            chore->kept++;
        }
    }
    for (int i = 0; i < 4; i++) {
        if (futures[i]) {
            collect(futures[i]);
        }
    }
    return NULL;
}

static tpool_reject_e any_policy(tpool_t *tp, const tpool_task_t *task,
                                 tpool_future_t *future, void *baton)
{
    tpool_reject_e policy = (tpool_reject_e)pick(TPOOL_REJECT_CUSTOM + 1);

    (void)tp;
    (void)baton;
    if (policy == TPOOL_REJECT_CUSTOM && future) {
        CHECK(tpool_future_run(future) == APR_SUCCESS);
    }
    else if (policy == TPOOL_REJECT_CUSTOM) {
        ((chore_t *)task->arg)->kept++;
    }
    return policy;
}

static void note_termination(void *baton)
{
    (void)baton;
    terminated++;
}

static void check_alive(const tpool_task_t *task, void *baton)
{
    (void)task;
    (void)baton;
    CHECK(!terminated);
}

static tpool_t *start_busy(void)
{
    tpool_conf_t conf = any_conf();
    tpool_t *tp;

    terminated = 0;
    conf.reject = (tpool_reject_e)pick(TPOOL_REJECT_CUSTOM + 1);
    conf.reject_fn = any_policy;
    conf.block_timeout = pick(2) ? TPOOL_FOREVER : 30;
    conf.hooks.on_terminate = note_termination;
    conf.hooks.before_task = check_alive;
    tp = pool_make(conf);
    rival(submit_some, tp);
    rival(submit_some, tp);
    return tp;
}

static void *shut_down(void *tp)
{
    dawdle();
    if (pick(2)) {
        tpool_shutdown(tp);
    }
    else {
        tpool_shutdown_now(tp, NULL, NULL);
    }
    CHECK(tpool_is_shutdown(tp) && !chore_offer(tp, chore_run));
    return NULL;
}

void shutdown_strands_no_task(void)
{
    tpool_t *tp = start_busy();

    rival(shut_down, tp);
    shut_down(tp);
    rivals_join();
    pool_finish(tp);
    CHECK(terminated == 1);
}

void resizing_and_sweeping_lose_no_task(void)
{
    tpool_t *tp = start_busy();

    for (int i = 0; i < 3; i++) {
        tpool_conf_t wanted = any_conf();
        tpool_conf_t conf;
        tpool_task_t tasks[2];

        dawdle();
        tpool_conf_get(tp, &conf);
        conf.core_threads = wanted.core_threads;
        conf.max_threads = wanted.max_threads;
        conf.queue_size = wanted.queue_size;
        CHECK(tpool_conf_set(tp, &conf) == APR_SUCCESS);
        tpool_purge(tp);
        CHECK(tpool_queue_list(tasks, 2, tp) < 2
              || tasks[0].arg != tasks[1].arg);
    }
    rivals_join();
    pool_finish(tp);
}

static int next_number[2];

static apr_status_t come_in_order(void *number, void **result)
{
    intptr_t both = (intptr_t)number;

    *result = NULL;
    CHECK(next_number[both % 2]++ == both / 2);
    return APR_SUCCESS;
}

static tpool_t *single;

static void *submit_numbers(void *first)
{
    for (intptr_t i = (intptr_t)first; i < 24; i += 2) {
        tpool_task_t task = { come_in_order, (void *)i };
        apr_size_t accepted;

        MUST(tpool_submit_batch(&accepted, NULL, single, &task, 1));
        /* Long enough for the queue to give its pages back. */
        if (pick(12) == 0) {
            apr_sleep(apr_time_from_msec(100));
        }
    }
    return NULL;
}

void the_queue_keeps_order_across_blocks(void)
{
    tpool_conf_t conf = tpool_conf_single();

    next_number[0] = next_number[1] = 0;
    conf.queue_size = TPOOL_UNBOUNDED;
    single = pool_make(conf);
    rival(submit_numbers, (void *)1);
    submit_numbers(NULL);
    rivals_join();
    pool_finish(single);
    CHECK(next_number[0] == 12 && next_number[1] == 12);
}

static void *submit_exits(void *tp)
{
    tpool_future_t *exits = chore_offer(tp, chore_exit);
    tpool_future_t *follows = chore_offer(tp, chore_run);

    CHECK(exits ? outcome(exits) == TPOOL_EEXITED || excused(outcome(exits))
                : faulted());
    CHECK(follows ? !outcome(follows) || excused(outcome(follows)) : faulted());
    tpool_future_release(exits);
    tpool_future_release(follows);
    return NULL;
}

void a_task_that_ends_its_thread_strands_no_other(void)
{
    tpool_t *tp = pool_make(any_conf());

    rival(submit_exits, tp);
    submit_exits(tp);
    rivals_join();
    pool_finish(tp);
}

void clearing_the_memory_stops_the_pool(void)
{
    tpool_conf_t conf = any_conf();
    tpool_t *tp;

    conf.reject = TPOOL_REJECT_DISCARD_OLDEST;
    tp = pool_make(conf);
    for (int i = 0; i < 4; i++) {
        tpool_future_release(chore_offer(tp, chore_doze));
    }
    dawdle();
}
