/* SPDX-License-Identifier: Apache-2.0 */
#include "errand.h"
#include "board.h"
#include "entry.h"
#include "host.h"
#include "journal.h"
#include "tenancy.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct {
    tpool_ticket_t ticket;
    chore_t chore;
    pool_t *pool;
    tpool_task_t task;
    void (*drop)(void *arg);
    tpool_future_t *future;
    tpool_promise_t *ending; /* given up at the end; or NULL */
    apr_uint32_t references;
} errand_t;

static enum {
    UNSTARTED,
    STARTED,
    STOPPING_GRACEFULLY
} child;
static apr_uint32_t unfinished;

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
                           void *arg)
{
    errand_t *errand;

    if (!pool || !fn || child == UNSTARTED) {
        return APR_EINVAL;
    }
    errand = malloc(sizeof(*errand));
    if (!errand) {
        return APR_ENOMEM;
    }
    /* One reference is the caller's, and one goes in end(). */
    *errand = (errand_t){ .ticket = { .notify = on_decided, .arg = errand },
                          .chore = { .run = perform, .owner = errand },
                          .pool = pool,
                          .task = { fn, arg },
                          .references = 2 };
    if (tpool_future_create(&errand->future, run_task, errand) != APR_SUCCESS) {
        free(errand);
        return APR_ENOMEM;
    }
    apr_atomic_inc32(&unfinished);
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
    apr_status_t rv = create(&errand, pool, fn, arg);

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
    apr_status_t rv = create(&errand, pool, fn, arg);

    *future = NULL;
    if (rv != APR_SUCCESS) {
        return rv;
    }
    errand->ticket.nested = tenancy_in(pool);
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

void errand_stopping(int graceful)
{
    graceful = host.threaded ? graceful : !is_in_signal_handler();
    if (graceful && child == STARTED) {
        child = STOPPING_GRACEFULLY;
    }
}

/* Tasks use what other modules keep in pchild, so it must outlast them. Prefork
 * may clear it in a signal handler, so this
 * takes no lock; and there the tasks can only end with the process. */
static apr_status_t await_errands(void *unused)
{
    (void)unused;
    if (!host.threaded && child != STOPPING_GRACEFULLY
        && apr_atomic_read32(&unfinished)) {
        _exit(0);
    }
    while (child == STOPPING_GRACEFULLY && apr_atomic_read32(&unfinished)) {
        apr_sleep(apr_time_from_msec(10));
    }
    return APR_SUCCESS;
}

void errand_init(apr_pool_t *pchild)
{
    child = STARTED;
    apr_pool_pre_cleanup_register(pchild, NULL, await_errands);
}
