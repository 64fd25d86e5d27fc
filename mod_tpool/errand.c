/* SPDX-License-Identifier: Apache-2.0 */
#include "errand.h"
#include "board.h"
#include "entry.h"
#include "host.h"
#include "journal.h"
#include "tenancy.h"

#include <scoreboard.h>

#include <apr_ring.h>
#include <apr_signal.h>

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct errand_t errand_t;
struct errand_t {
    APR_RING_ENTRY(errand_t) link; /* under `lock` */
    tpool_ticket_t ticket;
    chore_t chore;
    pool_t *pool;
    tpool_task_t task;
    void (*drop)(void *arg);
    tpool_future_t *future;
    tpool_promise_t *ending; /* given up at the end; or NULL */
    apr_uint32_t references;
};

/* A child's phase only advances. */
typedef enum {
    UNSTARTED,
    SERVING,
    STOPPING, /* gracefully; its requests may still need errands */
    DRAINING, /* they have ended; only a task may add one, to wait for it */
    HALTING   /* every errand is cancelled */
} phase_e;

/* It guards changes to the rest. A signal handler only reads the numbers. */
static apr_thread_mutex_t *lock;
static apr_uint32_t phase;
static apr_uint32_t unfinished;
static APR_RING_HEAD(errand_ring, errand_t) uncancelled;

static void advance(phase_e next)
{
    apr_thread_mutex_lock(lock);
    if (apr_atomic_read32(&phase) < next) {
        apr_atomic_set32(&phase, next);
    }
    apr_thread_mutex_unlock(lock);
}

/* Returns zero if the child takes no more. */
static int enlist(errand_t *errand, int awaited)
{
    phase_e latest = awaited && tenancy_in(NULL) ? DRAINING : STOPPING;
    int taken;

    apr_thread_mutex_lock(lock);
    taken = apr_atomic_read32(&phase) <= latest;
    if (taken) {
        apr_atomic_inc32(&unfinished);
        APR_RING_INSERT_TAIL(&uncancelled, errand, errand_t, link);
    }
    apr_thread_mutex_unlock(lock);
    return taken;
}

/* Call it under the lock, any number of times. */
static void delist(errand_t *errand)
{
    APR_RING_REMOVE(errand, link);
    APR_RING_ELEM_INIT(errand, link);
}

/* NOLINTBEGIN(clang-analyzer-unix.Malloc): it cannot count references */
static void release(errand_t *errand)
{
    if (!apr_atomic_dec32(&errand->references)) {
        tpool_future_release(errand->future);
        free(errand);
    }
}

static void end(errand_t *errand)
{
    apr_thread_mutex_lock(lock);
    delist(errand);
    apr_thread_mutex_unlock(lock);
    tpool_promise_release(errand->ending);
    release(errand);
    apr_atomic_dec32(&unfinished);
}

/* Its ticket's state is final, and its task has not run. */
static void turn_away(errand_t *errand, int accepted)
{
    journal_refusal(errand->pool, errand->ticket.state, NULL);
    tpool_future_fail(errand->future, TPOOL_EREJECTED);
    if (accepted && errand->drop) {
        errand->drop(errand->task.arg);
    }
    end(errand);
}

/* The place is free before the future completes. */
static apr_status_t run_task(void *arg, void **result)
{
    errand_t *errand = arg;
    pool_t *pool = errand->pool;
    post_t *post = board_post(pool, NULL);
    tenancy_t tenancy;
    apr_status_t rv;

    tpool_budget_watch(pool->budget, &errand->ticket);
    tenancy_begin(&tenancy, pool);
    rv = errand->task.fn(errand->task.arg, result);
    tenancy_end(&tenancy);
    tpool_budget_leave(pool->budget, &errand->ticket, TPOOL_TICKET_COMPLETED);
    if (post) {
        board_remove(post, pool, errand->ticket.ran);
    }
    return rv;
}

static void perform(chore_t *chore)
{
    errand_t *errand = chore->owner;

    if (tpool_future_run(errand->future) == APR_SUCCESS) {
        end(errand);
        return;
    }
    tpool_budget_leave(errand->pool->budget, &errand->ticket,
                       TPOOL_TICKET_ABANDONED);
    turn_away(errand, 1);
}

/* Returns zero if it was turned away. */
static int dispatch(errand_t *errand, int accepted)
{
    pool_t *pool = errand->pool;

    if (errand->ticket.state == TPOOL_TICKET_CALLER_RUNS) {
        perform(&errand->chore);
        return 1;
    }
    if (errand->ticket.state == TPOOL_TICKET_RUNNING) {
        pool_fit_crew(pool);
        if (crew_give(&pool->crew, &errand->chore) == APR_SUCCESS) {
            return 1;
        }
        tpool_budget_leave(pool->budget, &errand->ticket,
                           TPOOL_TICKET_NO_THREAD);
    }
    turn_away(errand, accepted);
    return 0;
}

static void on_decided(tpool_ticket_t *ticket)
{
    dispatch(ticket->arg, 1);
}

/* A task that is cancelled while it waits gives up its room in the queue. */
static void on_complete(tpool_future_t *future, void *baton)
{
    errand_t *errand = baton;

    if (tpool_future_state(future) == TPOOL_FUTURE_CANCELLED
        && tpool_budget_withdraw(errand->pool->budget, &errand->ticket)) {
        turn_away(errand, 1);
    }
    release(errand);
}

static apr_status_t create(errand_t **made, pool_t *pool, tpool_task_fn fn,
                           void *arg, int awaited)
{
    errand_t *errand;

    if (!pool || !fn || apr_atomic_read32(&phase) == UNSTARTED) {
        return APR_EINVAL;
    }
    errand = malloc(sizeof(*errand));
    if (!errand) {
        return APR_ENOMEM;
    }
    /* One reference is the caller's, and one goes in end(). */
    *errand = (errand_t){
        .ticket = { .notify = on_decided, .arg = errand, .nested = awaited },
        .chore = { .run = perform, .owner = errand },
        .pool = pool,
        .task = { fn, arg },
        .references = 2
    };
    if (tpool_future_create(&errand->future, run_task, errand) != APR_SUCCESS) {
        free(errand);
        return APR_ENOMEM;
    }
    if (!enlist(errand, awaited)) {
        tpool_future_release(errand->future);
        free(errand);
        return TPOOL_EREJECTED;
    }
    *made = errand;
    return APR_SUCCESS;
}

static apr_status_t enter(errand_t *errand)
{
    return entry_make(&errand->pool, &errand->ticket, NULL)
                       == TPOOL_TICKET_WAITING
                   || dispatch(errand, 0)
               ? APR_SUCCESS
               : TPOOL_EREJECTED;
}

apr_status_t errand_execute(pool_t *pool, tpool_task_fn fn, void *arg,
                            void (*drop)(void *arg))
{
    errand_t *errand;
    apr_status_t rv = create(&errand, pool, fn, arg, 0);

    if (rv == APR_SUCCESS) {
        errand->drop = drop;
        rv = enter(errand);
        release(errand);
    }
    return rv;
}

/* What a request keeps of its errand. */
typedef struct {
    tpool_future_t *future;
    tpool_future_t *ended;
} leash_t;

static apr_status_t recall(void *arg)
{
    const leash_t *leash = arg;

    tpool_future_cancel(leash->future, 1);
    /* An interrupt of this thread must not end the wait. */
    while (tpool_future_get(leash->ended, NULL, TPOOL_FOREVER)
           == TPOOL_EINTERRUPTED) {
        apr_sleep(apr_time_from_msec(1));
    }
    tpool_future_release(leash->ended);
    tpool_future_release(leash->future);
    return APR_SUCCESS;
}

static apr_status_t tie(errand_t *errand, request_rec *r)
{
    leash_t *leash = apr_palloc(r->pool, sizeof(*leash));
    apr_status_t rv = tpool_promise_create(&errand->ending, &leash->ended);

    if (rv == APR_SUCCESS) {
        leash->future = tpool_future_retain(errand->future);
        apr_pool_pre_cleanup_register(r->pool, leash, recall);
    }
    return rv;
}

apr_status_t errand_submit(tpool_future_t **future, pool_t *pool,
                           request_rec *r, tpool_task_fn fn, void *arg)
{
    errand_t *errand;
    apr_status_t rv = create(&errand, pool, fn, arg, 1);

    *future = NULL;
    if (rv != APR_SUCCESS) {
        return rv;
    }
    rv = r ? tie(errand, r) : APR_SUCCESS;
    if (rv == APR_SUCCESS) {
        rv = enter(errand);
    }
    else {
        end(errand);
    }
    if (rv == APR_SUCCESS) {
        *future = r ? errand->future : tpool_future_retain(errand->future);
    }
    /* Without the callback, a cancelled task keeps its room until its turn. */
    if (rv != APR_SUCCESS
        || tpool_future_on_complete(*future, on_complete, errand)
               != APR_SUCCESS) {
        release(errand);
    }
    return rv;
}

/* NOLINTEND(clang-analyzer-unix.Malloc) */

/* Prefork calls every stop ungraceful. One that is comes from the handler of a
 * signal, which is therefore blocked. */
static int is_in_signal_handler(void)
{
    sigset_t blocked;

    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    return sigismember(&blocked, SIGTERM) || sigismember(&blocked, SIGHUP);
}

/* This cannot wait for the crews to stop: the MPM first joins its workers, and
 * they may be waiting for these tasks. */
static void cancel_all(void)
{
    apr_thread_mutex_lock(lock);
    while (!APR_RING_EMPTY(&uncancelled, errand_t, link)) {
        errand_t *errand = APR_RING_LAST(&uncancelled);
        tpool_future_t *future = tpool_future_retain(errand->future);

        delist(errand);
        apr_thread_mutex_unlock(lock);
        tpool_future_cancel(future, 1);
        tpool_future_release(future);
        apr_thread_mutex_lock(lock);
    }
    apr_thread_mutex_unlock(lock);
}

void errand_stopping(int graceful)
{
    if (apr_atomic_read32(&phase) == UNSTARTED) {
        return;
    }
    if (host.threaded ? graceful : !is_in_signal_handler()) {
        advance(STOPPING);
    }
    else if (host.threaded) {
        advance(HALTING);
        cancel_all();
    }
}

static void exit_now(int number)
{
    (void)number;
    _exit(0);
}

/* By now the MPM ignores the signals of a hard stop or restart. Its own
 * listener has sent a SIGTERM too, which must still meet the old handler. */
static void heed_signals(void)
{
    apr_signal_unblock(SIGTERM);
    apr_signal(SIGTERM, exit_now);
    apr_signal(SIGHUP, exit_now);
}

/* The worker MPM replaces a lingering child only if one of its workers is
 * marked dead, and those that end before the listener are not. */
static void mark_workers_dead(void)
{
    for (int i = 0; i < (int)host.slots; i++) {
        for (int j = 0; j < (int)host.threads
                        && ap_get_scoreboard_process(i)->pid == getpid();
             j++) {
            unsigned char ended = SERVER_GRACEFUL;

            /* A successor may be taking the slot over. */
            __atomic_compare_exchange_n(
                &ap_get_scoreboard_worker_from_indexes(i, j)->status, &ended,
                SERVER_DEAD, 0, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
        }
    }
}

/* Tasks use what other modules keep in pchild, so it must outlast them. */
static apr_status_t await_errands(void *unused)
{
    (void)unused;
    /* In prefork's signal handler no lock is safe, so the tasks can only end
     * with the process. */
    if (!host.threaded && apr_atomic_read32(&phase) == SERVING) {
        if (apr_atomic_read32(&unfinished)) {
            _exit(0);
        }
        return APR_SUCCESS;
    }
    if (apr_atomic_read32(&phase) == STOPPING
        && apr_atomic_read32(&unfinished)) {
        heed_signals();
        if (host.threaded) {
            mark_workers_dead();
        }
    }
    advance(DRAINING);
    while (apr_atomic_read32(&unfinished)) {
        apr_sleep(apr_time_from_msec(10));
    }
    return APR_SUCCESS;
}

void errand_init(apr_pool_t *pchild, server_rec *s)
{
    /* Another module's thread may call after pchild has gone. */
    apr_thread_mutex_create(&lock, APR_THREAD_MUTEX_DEFAULT, s->process->pool);
    APR_RING_INIT(&uncancelled, errand_t, link);
    advance(SERVING);
    apr_pool_pre_cleanup_register(pchild, NULL, await_errands);
}
