/* SPDX-License-Identifier: Apache-2.0 */
#include "lookout.h"
#include "credit.h"
#include "poller.h"

#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#define WAIT_MS 10
#define CHECK_MS 1

/* Promises lapse after so many checks in which no chore has ended. */
#define PATIENCE 4

/* A chore that takes longer, in microseconds, and has slept, is a blocking one.
 * One in fifty is too many. */
#define LONG_CHORE 200
#define BLOCKING_COST 50

/* Lookouts hold off for so many microseconds, while places keep coming, and
 * then read for as long. All children go by one clock, and so act together. */
#define HOLD_OFF 2000L

/* `promises` counts those in force, above the number of times they lapsed. */
#define PROMISE 0x10000U
#define TERM (PROMISE - 1)

/* What lookouts report between two checks. */
#define PROGRESSED 1U
#define CAUGHT_UP 2U
#define PREEMPTED 4U

static int bell;
static credit_t chores;
static apr_uint32_t promises;
static apr_uint32_t reports;
static apr_uint32_t expected;
static apr_uint32_t waiting; /* whether a lookout is blocked in the poll */

/* Chores that wait for a lookout who has promised. */
static struct {
    apr_thread_mutex_t *lock;
    chore_t *first;
    chore_t *last;
    apr_uint32_t count;
    apr_time_t last_came;
} held;

static _Thread_local struct {
    int promised;
    apr_uint32_t term;
    apr_time_t began; /* its chore; 0 if it did not find that itself */
    struct rusage usage;
} me;

static apr_uint32_t promised(void)
{
    return apr_atomic_read32(&promises) / PROMISE;
}

static void report(apr_uint32_t what)
{
    if ((apr_atomic_read32(&reports) & what) != what) {
        __atomic_fetch_or(&reports, what, __ATOMIC_RELAXED);
    }
}

static int give_held(void)
{
    chore_t *chore;

    if (!apr_atomic_read32(&held.count)) {
        return 0;
    }
    apr_thread_mutex_lock(held.lock);
    chore = held.first;
    if (chore) {
        held.first = chore->next;
        apr_atomic_dec32(&held.count);
    }
    apr_thread_mutex_unlock(held.lock);
    if (chore) {
        crew_give(chore->crew, chore);
    }
    return chore != NULL;
}

static void give_all_held(void)
{
    while (give_held()) {
    }
}

/* Whoever begins to wait, or ends a promise, looks at the count afterwards. So
 * it sees this chore, or this thread sees that it will not. */
void lookout_give_first(crew_t *crew, chore_t *chore)
{
    chore->crew = crew;
    chore->next = NULL;
    __atomic_store_n(&held.last_came, tpool_now(), __ATOMIC_RELAXED);
    apr_thread_mutex_lock(held.lock);
    *(held.first ? &held.last->next : &held.first) = chore;
    held.last = chore;
    apr_atomic_inc32(&held.count);
    apr_thread_mutex_unlock(held.lock);
    if (!promised() || (!me.promised && apr_atomic_read32(&waiting))) {
        give_all_held();
    }
}

static void promise(void)
{
    if (!me.promised || me.term != (apr_atomic_read32(&promises) & TERM)) {
        me.term = apr_atomic_add32(&promises, PROMISE) & TERM;
        me.promised = 1;
    }
}

static void withdraw(void)
{
    while (me.promised) {
        apr_uint32_t word = apr_atomic_read32(&promises);

        me.promised =
            (word & TERM) == me.term
            && apr_atomic_cas32(&promises, word - PROMISE, word) != word;
        if (!me.promised && !promised()) {
            eventfd_write(bell, 1);
        }
    }
    if (!promised() || apr_atomic_read32(&waiting)) {
        give_all_held();
    }
}

/* Returns zero if this thread should leave the processor to the others. Time
 * alone would not tell a chore that blocks from one that is preempted. */
static int review_chore(void)
{
    int slept = 0;
    int preempted = 0;

    if (tpool_now() - me.began > LONG_CHORE) {
        struct rusage before = me.usage;

        getrusage(RUSAGE_THREAD, &me.usage);
        slept = me.usage.ru_nvcsw != before.ru_nvcsw;
        preempted = me.usage.ru_nivcsw != before.ru_nivcsw;
    }
    credit_note(&chores, slept && !preempted ? BLOCKING_COST : 0);
    report(PROGRESSED | (preempted ? PREEMPTED : 0));
    return !preempted || promised() <= 1;
}

/* epoll wakes the thread that began to wait last, so this one before the
 * poller. A second would only be woken for what the first could take next. */
static int await_event(void)
{
    int found = 0;

    if (!apr_atomic_xchg32(&waiting, 1)) {
        found = give_held() || poller_poll(1, WAIT_MS) > 0;
        apr_atomic_set32(&waiting, 0);
    }
    return found;
}

void lookout_expect(int change)
{
    apr_atomic_add32(&expected, (apr_uint32_t)change);
}

static int is_holding_off(void)
{
    apr_time_t now = apr_atomic_read32(&expected) ? tpool_now() : 0;

    return now && now % (2 * HOLD_OFF) < HOLD_OFF
           && now - __atomic_load_n(&held.last_came, __ATOMIC_RELAXED)
                  < HOLD_OFF;
}

static int await_held(void)
{
    while (!give_held()) {
        if (!me.promised || !is_holding_off()) {
            return 0;
        }
        sched_yield();
    }
    return 1;
}

static int look_promising(void)
{
    int found;

    if (me.began && !review_chore()) {
        return 0;
    }
    if (credit_is_good(&chores)) {
        promise();
    }
    else {
        withdraw();
    }
    found = await_held() || (me.began && poller_poll(1, 0) > 0);
    if (!found) {
        report(CAUGHT_UP);
        found = await_event();
        getrusage(RUSAGE_THREAD, &me.usage);
    }
    me.began = tpool_now();
    return found;
}

static void rest(void)
{
    me.began = 0;
    withdraw();
}

const between_t lookout_promising = { look_promising, rest };
const between_t lookout_passing = { await_event, rest };

static void lapse(void)
{
    apr_atomic_set32(&promises, (apr_atomic_read32(&promises) + 1) & TERM);
    give_all_held();
}

/* Returns how many more threads the lookouts need. */
static int check_on_lookouts(int *stalls)
{
    struct pollfd rung = { .fd = bell, .events = POLLIN };
    apr_uint32_t reported;
    eventfd_t rings;

    if (poll(&rung, 1, CHECK_MS) > 0) {
        eventfd_read(bell, &rings);
        return 0;
    }
    reported = apr_atomic_xchg32(&reports, 0);
    if (reported
        || (apr_atomic_read32(&waiting) && !apr_atomic_read32(&held.count))) {
        *stalls = 0;
        if (reported != PROGRESSED) {
            return 0;
        }
    }
    else if (++*stalls == PATIENCE) {
        *stalls = 0;
        lapse();
        return 0;
    }
    /* Threads that block add up, and so the help doubles. */
    return promised() > 2 ? (int)promised() : 1;
}

static void keep_watch(void)
{
    int stalls = 0;
    int found = 0;

    while (found >= 0) {
        int wanted = promised() ? check_on_lookouts(&stalls) : 0;

        while (wanted && give_held()) {
            wanted--;
        }
        if (!promised()) {
            found = poller_poll(POLLER_BATCH, -1);
        }
        else if (wanted && !is_holding_off()) {
            found =
                poller_poll(wanted < POLLER_BATCH ? wanted : POLLER_BATCH, 0);
        }
    }
}

apr_status_t lookout_start(apr_pool_t *pchild)
{
    apr_thread_mutex_create(&held.lock, APR_THREAD_MUTEX_DEFAULT, pchild);
    bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    return bell < 0 ? errno : poller_start(keep_watch, pchild);
}
