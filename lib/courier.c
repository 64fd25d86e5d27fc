/* SPDX-License-Identifier: Apache-2.0 */
/* The courier: the one thread of a process that waits on behalf of all its
 * tickets with `notify`. It sleeps until another process rings or a deadline
 * comes. */
#include "budget.h"
#include "tpool.h"
#include "wait.h"

/* Every process with waiters wakes for the oldest waiter's deadline. While
 * waiters time out in a stream, this spacing bounds the cost. */
#define ALARM_SPACING apr_time_from_msec(2)

static apr_time_t earlier(apr_time_t a, apr_time_t b)
{
    return a < b ? a : b;
}

static apr_time_t answer_bell(tpool_ledger_t *ledger, apr_time_t alarm)
{
    member_t *me = &ledger->page->members[ledger->me];

    for (apr_uint32_t word = 0; word * 64 < ledger_ids(ledger); word++) {
        apr_uint64_t news = SWAP(&me->news[word], 0, relaxed);

        for (; news; news &= news - 1) {
            tpool_budget_t *budget = ledger_budget(
                ledger, word * 64 + (unsigned)__builtin_ctzll(news));

            if (budget) {
                alarm = earlier(alarm, budget_attend(budget));
            }
        }
    }
    return alarm;
}

static apr_time_t answer_alarm(tpool_ledger_t *ledger)
{
    apr_time_t now = tpool_now();
    apr_time_t alarm = WAIT_NEVER;

    for (apr_uint32_t id = 0; id < ledger_ids(ledger); id++) {
        tpool_budget_t *budget = ledger_budget(ledger, id);

        if (budget) {
            apr_time_t due = (apr_time_t)LOAD(&budget->alarm, relaxed);

            alarm = earlier(alarm, due <= now ? budget_attend(budget) : due);
        }
    }
    return alarm < now + ALARM_SPACING ? now + ALARM_SPACING : alarm;
}

static apr_status_t courier_run(void *arg, void **result)
{
    tpool_ledger_t *ledger = arg;
    member_t *me = &ledger->page->members[ledger->me];
    apr_time_t alarm = WAIT_NEVER;

    (void)result;
    for (;;) {
        /* Pairs with the release in ledger_ring(). */
        apr_uint32_t rung = LOAD(&me->bell, acquire);

        if (LOAD(&ledger->courier_done, relaxed)) {
            return APR_SUCCESS;
        }
        alarm = answer_bell(ledger, alarm);
        if (alarm <= tpool_now()) {
            alarm = answer_alarm(ledger);
        }
        wait_while(&me->bell, rung, alarm, WAIT_SHARED);
    }
}

static apr_status_t courier_stop(void *arg)
{
    tpool_ledger_t *ledger = arg;

    STORE(&ledger->courier_done, 1, relaxed);
    ledger_ring(ledger, ledger->me, 0);
    return APR_SUCCESS;
}

apr_status_t courier_create(tpool_ledger_t *ledger, int start, apr_pool_t *pool)
{
    tpool_conf_t conf = TPOOL_CONF_DEFAULT;
    apr_status_t rv;

    conf.name = "courier";
    conf.core_threads = 1;
    conf.max_threads = 1;
    conf.queue_size = 0;
    STORE(&ledger->courier_done, 0, relaxed);
    STORE(&ledger->courier_started, 0, relaxed);
    rv = tpool_create(&ledger->courier, &conf, pool);
    if (rv == APR_SUCCESS && start) {
        rv = courier_start(ledger);
    }
    if (rv != APR_SUCCESS) {
        return rv;
    }
    /* Cleanups run last in, first out: this one before the join. */
    apr_pool_pre_cleanup_register(pool, ledger, courier_stop);
    return APR_SUCCESS;
}

apr_status_t courier_start(tpool_ledger_t *ledger)
{
    tpool_stats_t stats;

    if (ledger->clock || LOAD(&ledger->courier_started, relaxed)) {
        return APR_SUCCESS;
    }
    /* Of two threads that race here, the pool refuses one. */
    if (tpool_execute(ledger->courier, courier_run, ledger) != APR_SUCCESS) {
        tpool_stats_get(ledger->courier, &stats);
        return stats.threads ? APR_SUCCESS : APR_EAGAIN;
    }
    STORE(&ledger->courier_started, 1, relaxed);
    return APR_SUCCESS;
}
