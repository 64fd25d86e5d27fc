/* SPDX-License-Identifier: Apache-2.0 */
#include "helpers.h"

#include <pthread.h>
#include <time.h>

/* One pair serves every latch, so that a latch needs no set-up. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t raised = PTHREAD_COND_INITIALIZER;

static intptr_t journal[JOURNAL_SIZE];
static int journal_length;

void latch_raise(latch_t *latch)
{
    pthread_mutex_lock(&mutex);
    /* Otherwise each arrival at a gate wakes all that are already held. */
    if (latch->awaited) {
        pthread_cond_broadcast(&raised);
    }
    latch->count++;
    pthread_mutex_unlock(&mutex);
}

int latch_count(latch_t *latch)
{
    return latch->count;
}

bool latch_await(latch_t *latch, int count)
{
    struct timespec until;
    bool reached;

    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec += apr_time_sec(PATIENCE);
    pthread_mutex_lock(&mutex);
    latch->awaited = true;
    while (latch->count < count
           && pthread_cond_timedwait(&raised, &mutex, &until) == 0) {
    }
    reached = latch->count >= count;
    pthread_mutex_unlock(&mutex);
    return reached;
}

void gate_open(gate_t *gate)
{
    latch_raise(&gate->opened);
}

apr_status_t task_echo(void *arg, void **result)
{
    *result = arg;
    return APR_SUCCESS;
}

apr_status_t task_fail(void *arg, void **result)
{
    *result = arg;
    return APR_EGENERAL;
}

apr_status_t task_raise(void *latch, void **result)
{
    latch_raise(latch);
    return task_echo(latch, result);
}

apr_status_t task_gate(void *gate, void **result)
{
    task_raise(&((gate_t *)gate)->arrived, result);
    *result = gate;
    return latch_await(&((gate_t *)gate)->opened, 1) ? APR_SUCCESS : APR_TIMEUP;
}

apr_status_t task_doze(void *latch, void **result)
{
    task_raise(latch, result);
    return tpool_sleep(TPOOL_FOREVER);
}

void journal_note(intptr_t number)
{
    pthread_mutex_lock(&mutex);
    if (journal_length < JOURNAL_SIZE) {
        journal[journal_length++] = number;
    }
    pthread_mutex_unlock(&mutex);
}

apr_status_t task_note(void *number, void **result)
{
    journal_note((intptr_t)number);
    return task_echo(number, result);
}

/* Notes the argument's negative, to tell a drop from a run. */
void drop_note(const tpool_task_t *task, tpool_reason_e reason, void *baton)
{
    (void)reason;
    (void)baton;
    journal_note(-(intptr_t)task->arg);
}

void expect_journal(const char *expected, const char *file, unsigned line)
{
    const char *text = "";

    pthread_mutex_lock(&mutex);
    for (int i = 0; i < journal_length; i++) {
        text = apr_psprintf(test_pool, "%s%s%ld", text, i ? " " : "",
                            (long)journal[i]);
    }
    journal_length = 0;
    pthread_mutex_unlock(&mutex);
    CU_assertImplementation(
        strcmp(text, expected) == 0, line,
        apr_psprintf(test_pool, "journal is '%s', not '%s'", text, expected),
        file, "", CU_FALSE);
}

bool is_still(clockid_t clock)
{
    struct timespec before;
    struct timespec after;

    clock_gettime(clock, &before);
    tpool_sleep(50000);
    clock_gettime(clock, &after);
    return before.tv_sec == after.tv_sec && before.tv_nsec == after.tv_nsec;
}

tpool_conf_t sized(apr_uint32_t core, apr_uint32_t max, apr_size_t queue_size)
{
    tpool_conf_t conf = TPOOL_CONF_DEFAULT;

    conf.core_threads = core;
    conf.max_threads = max;
    conf.queue_size = queue_size;
    return conf;
}

tpool_t *start(tpool_conf_t conf)
{
    tpool_t *tp;

    CU_ASSERT_FATAL(tpool_create(&tp, &conf, test_pool) == APR_SUCCESS);
    return tp;
}

tpool_t *start_held(tpool_conf_t conf, gate_t *gate)
{
    tpool_t *tp = start(conf);

    for (apr_uint32_t i = 0; i < conf.max_threads; i++) {
        EXPECT_OK(tpool_execute(tp, task_gate, gate));
    }
    CU_ASSERT(latch_await(&gate->arrived, (int)conf.max_threads));
    return tp;
}

static apr_status_t release(void *future)
{
    tpool_future_release(future);
    return APR_SUCCESS;
}

tpool_future_t *submit_with(tpool_t *tp, tpool_task_fn fn, void *arg,
                            tpool_options_t options)
{
    tpool_future_t *future;

    CU_ASSERT_FATAL(tpool_submit_ex(&future, tp, fn, arg, &options)
                    == APR_SUCCESS);
    apr_pool_cleanup_register(test_pool, future, release,
                              apr_pool_cleanup_null);
    return future;
}

tpool_future_t *submit(tpool_t *tp, tpool_task_fn fn, void *arg)
{
    return submit_with(tp, fn, arg, (tpool_options_t){ 0 });
}

apr_status_t outcome(tpool_future_t *future)
{
    return tpool_future_get(future, NULL, PATIENCE);
}

tpool_stats_t stats_of(tpool_t *tp)
{
    tpool_stats_t stats;

    tpool_stats_get(tp, &stats);
    return stats;
}

tpool_stats_t finish(tpool_t *tp, gate_t *gate)
{
    tpool_stats_t stats;

    if (gate) {
        gate_open(gate);
    }
    tpool_shutdown(tp);
    EXPECT_OK(tpool_await_termination(tp, PATIENCE));
    stats = stats_of(tp);
    EXPECT(stats.threads + stats.active + stats.queued, 0);
    EXPECT(stats.completed + stats.failed + stats.cancelled + stats.rejected,
           stats.submitted);
    return stats;
}

apr_status_t task_await(void *future, void **result)
{
    return tpool_future_get(future, result, TPOOL_FOREVER);
}
