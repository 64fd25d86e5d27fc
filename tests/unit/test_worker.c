/* SPDX-License-Identifier: Apache-2.0 */
#include "helpers.h"

#include <pthread.h>
#include <signal.h>
#include <time.h>

/* How many more threads create_rationed() makes. */
static atomic_int ration;

static apr_status_t create_rationed(apr_thread_t **thread,
                                    apr_threadattr_t *attr,
                                    apr_thread_start_t run, void *data,
                                    apr_pool_t *p)
{
    return ration-- > 0 ? apr_thread_create(thread, attr, run, data, p)
                        : APR_EAGAIN;
}

static tpool_conf_t rationed(tpool_conf_t conf, int threads)
{
    ration = threads;
    conf.thread_create = create_rationed;
    return conf;
}

static void with_no_thread_a_task_is_rejected(void)
{
    tpool_t *tp = start(rationed(sized(2, 4, 9), 0));

    EXPECT(tpool_execute(tp, task_echo, NULL), TPOOL_EREJECTED);
    EXPECT(stats_of(tp).rejected_by[TPOOL_REASON_NO_THREAD], 1);
    EXPECT(tpool_prestart_all(tp), 0);
    ration = 1;
    EXPECT_OK(outcome(submit(tp, task_echo, NULL)));
    EXPECT(finish(tp, NULL).thread_failures, 2);
}

static void a_pool_carries_on_with_the_threads_it_has(void)
{
    gate_t gate = { 0 };
    tpool_t *tp = start(rationed(sized(3, 4, 2), 1));

    for (int i = 0; i < 3; i++) {
        submit(tp, task_gate, &gate);
    }
    EXPECT(tpool_execute(tp, task_echo, NULL), TPOOL_EREJECTED);
    EXPECT(finish(tp, &gate).completed, 3);
}

static apr_status_t exit_thread(void *gate, void **result)
{
    task_gate(gate, result);
    pthread_exit(NULL);
}

static void a_worker_that_exits_is_replaced(void)
{
    gate_t gate = { 0 };
    tpool_t *tp = start(sized(1, 1, 9));
    tpool_future_t *exits = submit(tp, exit_thread, &gate);
    tpool_future_t *next;

    EXPECT_OK(tpool_execute(tp, exit_thread, &gate));
    next = submit(tp, task_echo, NULL);
    EXPECT(finish(tp, &gate).failed, 2);
    EXPECT(outcome(exits), TPOOL_EEXITED);
    EXPECT_OK(outcome(next));
}

static void a_queue_with_no_worker_left_is_dropped(void)
{
    gate_t gate = { 0 };
    tpool_t *tp = start(rationed(sized(1, 1, 9), 1));
    tpool_future_t *next;

    submit(tp, exit_thread, &gate);
    next = submit(tp, task_echo, NULL);
    gate_open(&gate);
    EXPECT(outcome(next), TPOOL_EREJECTED);
    EXPECT(tpool_future_reason(next), TPOOL_REASON_NO_THREAD);
    finish(tp, NULL);
}

static void idle_threads_end_down_to_the_core_or_to_none(void)
{
    tpool_conf_t conf = sized(2, 6, 0);
    gate_t gate = { 0 };
    tpool_t *tp;

    conf.keep_alive = 1000;
    tp = start_held(conf, &gate);
    gate_open(&gate);
    EVENTUALLY(stats_of(tp).threads == 2);
    tpool_sleep(20 * conf.keep_alive);
    EXPECT(stats_of(tp).threads, 2);
    conf.core_timeout = 1;
    EXPECT_OK(tpool_conf_set(tp, &conf));
    EVENTUALLY(stats_of(tp).threads == 0);
    EXPECT_OK(outcome(submit(tp, task_echo, NULL)));
}

static void core_threads_can_be_started_early(void)
{
    tpool_t *tp = start(sized(4, 8, 0));

    EXPECT(tpool_prestart(tp), 1);
    EXPECT(tpool_prestart_all(tp), 3);
    EXPECT(tpool_prestart(tp), 0);
    EXPECT(stats_of(tp).active, 0);
    EXPECT_OK(outcome(submit(tp, task_echo, NULL)));
    EXPECT(finish(tp, NULL).largest, 4);
}

typedef struct {
    char name[16];
    sigset_t mask;
    size_t stack_size;
    clockid_t clock;
} portrait_t;

static apr_status_t portray(void *arg, void **result)
{
    portrait_t *portrait = arg;
    pthread_attr_t attr;

    pthread_getname_np(pthread_self(), portrait->name, sizeof(portrait->name));
    pthread_sigmask(SIG_BLOCK, NULL, &portrait->mask);
    pthread_getcpuclockid(pthread_self(), &portrait->clock);
    pthread_getattr_np(pthread_self(), &attr);
    pthread_attr_getstacksize(&attr, &portrait->stack_size);
    pthread_attr_destroy(&attr);
    return task_echo(arg, result);
}

static void threads_have_a_name_a_stack_and_no_signals(void)
{
    tpool_conf_t conf = sized(1, 1, 0);
    portrait_t portrait = { 0 };

    conf.name = "a-very-long-pool-name";
    conf.stack_size = (apr_size_t)32 << 20;
    EXPECT_OK(outcome(submit(start(conf), portray, &portrait)));
    CU_ASSERT_STRING_EQUAL(portrait.name, "a-very-long-p-1");
    CU_ASSERT(portrait.stack_size >= conf.stack_size);
    CU_ASSERT(sigismember(&portrait.mask, SIGTERM)
              && sigismember(&portrait.mask, SIGUSR1));
    CU_ASSERT_FALSE(sigismember(&portrait.mask, SIGSEGV));
    pthread_sigmask(SIG_BLOCK, NULL, &portrait.mask);
    CU_ASSERT_FALSE(sigismember(&portrait.mask, SIGTERM));
}

static void an_idle_worker_uses_no_processor_time(void)
{
    tpool_t *tp = start(sized(1, 1, 0));
    portrait_t portrait = { 0 };

    for (int i = 0; i < 100; i++) {
        EXPECT_OK(outcome(submit(tp, portray, &portrait)));
    }
    EVENTUALLY(is_still(portrait.clock));
}

static void note_baton(void *number)
{
    journal_note((intptr_t)number);
}

static void note_before(const tpool_task_t *task, void *baton)
{
    (void)baton;
    journal_note(10 + (intptr_t)task->arg);
}

static void note_after(const tpool_task_t *task, apr_status_t status,
                       void *baton)
{
    (void)baton;
    journal_note(20 + (intptr_t)task->arg + status);
}

static void note_shutdown(void *baton)
{
    (void)baton;
    journal_note(30);
}

static void note_termination(void *baton)
{
    (void)baton;
    journal_note(40);
}

static void hooks_surround_tasks_threads_and_the_pool(void)
{
    tpool_conf_t conf = sized(1, 1, 9);
    tpool_t *tp;

    conf.hooks = (tpool_hooks_t){ .baton = NUMBER(9),
                                  .thread_start = note_baton,
                                  .thread_stop = note_baton,
                                  .before_task = note_before,
                                  .after_task = note_after,
                                  .on_terminate = note_termination };
    tp = start(conf);
    EXPECT_OK(tpool_execute(tp, task_note, NUMBER(1)));
    submit(tp, task_note, NUMBER(2));
    finish(tp, NULL);
    EXPECT_JOURNAL("9 11 1 21 12 2 22 9 40");

    conf.hooks.on_shutdown = note_shutdown;
    tp = start(conf);
    finish(tp, NULL);
    tpool_shutdown_now(tp, NULL, NULL);
    EXPECT_JOURNAL("30 40");
}

SUITE(worker, TEST(with_no_thread_a_task_is_rejected),
      TEST(a_pool_carries_on_with_the_threads_it_has),
      TEST(a_worker_that_exits_is_replaced),
      TEST(a_queue_with_no_worker_left_is_dropped),
      TEST(idle_threads_end_down_to_the_core_or_to_none),
      TEST(core_threads_can_be_started_early),
      TEST(threads_have_a_name_a_stack_and_no_signals),
      TEST(an_idle_worker_uses_no_processor_time),
      TEST(hooks_surround_tasks_threads_and_the_pool));
