/* SPDX-License-Identifier: Apache-2.0 */
/* A pool's life. One control word holds the state and the number of workers.
 *
 *   RUNNING     accepts tasks
 *   SHUTDOWN    refuses tasks, and runs those it has
 *   STOP        refuses tasks, drops the queue and interrupts running tasks
 *   TIDYING     has no worker or task left; on_terminate is running
 *   TERMINATED  on_terminate has returned
 *
 *   RUNNING -> SHUTDOWN            tpool_shutdown()
 *   RUNNING, SHUTDOWN -> STOP      tpool_shutdown_now(), or clearing the pool
 *   SHUTDOWN, STOP -> TIDYING      the last worker or callback ends
 *   TIDYING -> TERMINATED
 *
 * The word changes under the pool's lock, and submitters do not read it.
 * Whenever a new task might need anything but a place in the queue (a thread, a
 * refusal), the queue is diverted, and they come to the lock. That flag is in
 * the word that they advance, so no task slips in behind a shutdown or a last
 * worker.
 *
 *   submit.c          the ways to submit            queue.c    the queue
 *   submit_locked.c   admission and the policies    future.c   outcomes
 *   worker.c          a thread, and running a job   idle.c     waiting for one
 *   backlog.c         jobs that will not run
 */
#include "pool.h"
#include "arena.h"
#include "usage.h"

#include <pthread.h>
#include <string.h>
#include <unistd.h>

static void set_control(tpool_t *tp, pool_state_e state, apr_uint32_t size)
{
    /* Release: pairs with pool_state() and tpool_await_termination(). */
    STORE(&tp->control, (apr_uint32_t)state << POOL_STATE_SHIFT | size,
          release);
}

apr_uint32_t pool_growth_limit(const tpool_t *tp)
{
    if (tp->conf.eager) {
        return tp->conf.max_threads;
    }
    return tp->conf.core_threads ? tp->conf.core_threads : 1;
}

void pool_resize(tpool_t *tp, int change)
{
    pool_state_e state = pool_state(tp);

    set_control(tp, state, pool_size(tp) + (apr_uint32_t)change);
    STORE(&tp->shedding, state >= POOL_STOP || tp->alive > tp->conf.max_threads,
          relaxed);
    STORE(&tp->spinners, tp->alive <= tp->processors ? tp->processors / 2 : 0,
          relaxed);
    STORE(&tp->crowded, tp->alive >= tp->processors, relaxed);
    queue_divert(&tp->queue,
                 state != POOL_RUNNING || tp->alive < pool_growth_limit(tp));
}

void pool_unlock_and_tidy(tpool_t *tp)
{
    pool_state_e state = pool_state(tp);

    if ((state == POOL_SHUTDOWN || state == POOL_STOP) && pool_size(tp) == 0
        && tp->holds == 0) {
        set_control(tp, POOL_TIDYING, 0);
        pool_unlock(tp);
        if (tp->hooks.on_terminate) {
            tp->hooks.on_terminate(tp->hooks.baton);
        }
        pool_lock(tp);
        set_control(tp, POOL_TERMINATED, 0);
        wait_wake(&tp->control, INT_MAX, WAIT_PRIVATE);
    }
    pool_unlock(tp);
}

/* Locked, but unlocks meanwhile. */
static void interrupt_workers(tpool_t *tp)
{
    worker_t *worker = APR_RING_FIRST(&tp->workers);

    /* No worker leaves the ring meanwhile, and new ones join at its front. */
    tp->interrupting = true;
    pool_unlock(tp);
    for (; worker != APR_RING_SENTINEL(&tp->workers, worker_t, link);
         worker = APR_RING_NEXT(worker, link)) {
        runner_interrupt(&worker->runner);
    }
    pool_lock(tp);
    tp->interrupting = false;
}

/* What a shutdown has yet to do. */
typedef struct {
    tpool_t *tp;
    bool drain;
    tpool_drop_fn take;
    void *baton;
    apr_size_t dropped;
    tpool_future_t *closing;
    bool hook;
} chores_t;

static void do_chores(chores_t *chores)
{
    tpool_t *tp = chores->tp;
    tpool_future_t *closing = chores->closing;

    if (chores->drain) {
        pool_lock(tp);
        chores->dropped = backlog_drain(tp, TPOOL_REASON_STOPPED, chores->take,
                                        chores->baton);
        pool_unlock(tp);
    }
    if (closing) {
        chores->closing = NULL;
        future_complete_and_release(closing, APR_SUCCESS, NULL);
    }
    if (chores->hook) {
        chores->hook = false;
        tp->hooks.on_shutdown(tp->hooks.baton);
    }
}

static void let_go(tpool_t *tp)
{
    pool_lock(tp);
    tp->holds--;
    pool_unlock_and_tidy(tp);
}

/* A listener of a dropped future has ended this thread. */
static void carry_on(void *data)
{
    chores_t *chores = data;

    do_chores(chores);
    let_go(chores->tp);
}

static void see_through(chores_t *chores)
{
    pthread_cleanup_push(carry_on, chores);
    do_chores(chores);
    pthread_cleanup_pop(0);
    let_go(chores->tp);
}

static apr_size_t shut_down(tpool_t *tp, pool_state_e target,
                            tpool_drop_fn take, void *baton)
{
    chores_t chores = {
        .tp = tp, .drain = target == POOL_STOP, .take = take, .baton = baton
    };
    pool_state_e state;

    pool_lock(tp);
    state = pool_state(tp);
    if (state >= target) {
        pool_unlock_and_tidy(tp);
        return 0;
    }
    tp->holds++;
    set_control(tp, target, pool_size(tp));
    pool_resize(tp, 0);
    idle_wake_all(tp);
    pool_made_room(tp);
    if (target == POOL_STOP) {
        interrupt_workers(tp);
    }
    if (state == POOL_RUNNING) {
        chores.closing = tp->closing;
        chores.hook = tp->hooks.on_shutdown != NULL;
    }
    pool_unlock(tp);
    see_through(&chores);
    return chores.dropped;
}

void tpool_shutdown(tpool_t *tp)
{
    shut_down(tp, POOL_SHUTDOWN, NULL, NULL);
}

apr_size_t tpool_shutdown_now(tpool_t *tp, tpool_drop_fn take, void *baton)
{
    return take ? shut_down(tp, POOL_STOP, take, baton)
                : shut_down(tp, POOL_STOP, tp->hooks.on_drop, tp->hooks.baton);
}

apr_status_t tpool_await_termination(tpool_t *tp, apr_interval_time_t timeout)
{
    apr_time_t deadline = wait_deadline(timeout);
    apr_status_t status = APR_SUCCESS;
    apr_uint32_t control;

    /* Acquire: pairs with set_control(). */
    while ((control = LOAD(&tp->control, acquire)) >> POOL_STATE_SHIFT
           != POOL_TERMINATED) {
        if (status != APR_SUCCESS) {
            return status;
        }
        status = runner_wait_while(&tp->control, control, deadline);
    }
    return APR_SUCCESS;
}

int tpool_is_shutdown(tpool_t *tp)
{
    return pool_state(tp) != POOL_RUNNING;
}

int tpool_is_terminating(tpool_t *tp)
{
    pool_state_e state = pool_state(tp);

    return state != POOL_RUNNING && state != POOL_TERMINATED;
}

int tpool_is_terminated(tpool_t *tp)
{
    return pool_state(tp) == POOL_TERMINATED;
}

static apr_status_t destroy(void *data)
{
    tpool_t *tp = data;
    runner_t *runner = runner_current();
    unsigned rounds = 0;
    worker_t *last;

    /* A forked child has the pool's memory, but none of its threads. */
    if (tp->process != getpid()) {
        return APR_SUCCESS;
    }
    tpool_shutdown_now(tp, NULL, NULL);
    /* An interrupt of the caller must not cut this wait short. */
    runner_set_current(NULL);
    tpool_await_termination(tp, TPOOL_FOREVER);
    runner_set_current(runner);
    /* Acquire: pairs with compose.c's leave_pool(). */
    while (LOAD(&tp->guests, acquire)) {
        spin_yield(&rounds);
    }
    pool_lock(tp);
    last = tp->unjoined;
    pool_unlock(tp);
    worker_join(last);
    queue_destroy(&tp->queue);
    return APR_SUCCESS;
}

apr_status_t tpool_create(tpool_t **tp, const tpool_conf_t *conf, apr_pool_t *p)
{
    const apr_size_t alignment = _Alignof(tpool_t);
    apr_status_t status;
    tpool_t *pool;
    char *memory;

    *tp = NULL;
    if (tpool_conf_check(conf)) {
        return APR_EINVAL;
    }
    memory = arena_take(p, alignment + sizeof(*pool) + strlen(conf->name) + 1);
    if (!memory) {
        return APR_ENOMEM;
    }
    pool = (tpool_t *)(memory + alignment - (apr_uintptr_t)memory % alignment);
    *pool = (tpool_t){
        .watched =
            conf->timing || conf->hooks.before_task || conf->hooks.after_task,
        .hooks = conf->hooks,
        .name = memcpy(pool + 1, conf->name, strlen(conf->name) + 1),
        .processors = usage_processors(),
        .process = getpid(),
        .conf = *conf,
    };
    pool->conf.name = pool->name;
    APR_RING_INIT(&pool->workers, worker_t, link);
    APR_RING_INIT(&pool->parked, worker_t, parked_link);
    status = apr_thread_mutex_create(&pool->lock, APR_THREAD_MUTEX_DEFAULT, p);
    if (status == APR_SUCCESS) {
        status = queue_init(&pool->queue, conf);
    }
    if (status != APR_SUCCESS) {
        return status;
    }
    queue_set_capacity(&pool->queue, conf->queue_size);
    /* Tasks may use subpools of `p`, which are gone before plain cleanups. */
    apr_pool_pre_cleanup_register(p, pool, destroy);
    *tp = pool;
    return APR_SUCCESS;
}

int tpool_prestart(tpool_t *tp)
{
    bool started;

    pool_lock(tp);
    started = pool_state(tp) == POOL_RUNNING
              && pool_size(tp) < tp->conf.core_threads
              && worker_start(tp, NULL);
    pool_unlock_and_tidy(tp);
    return started;
}

apr_uint32_t tpool_prestart_all(tpool_t *tp)
{
    apr_uint32_t started = 0;
    tpool_conf_t conf;

    /* Core threads that time out could otherwise keep this going for ever. */
    tpool_conf_get(tp, &conf);
    while (started < conf.core_threads && tpool_prestart(tp)) {
        started++;
    }
    return started;
}
