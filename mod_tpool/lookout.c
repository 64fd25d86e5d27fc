/* SPDX-License-Identifier: Apache-2.0 */
#include "lookout.h"
#include "credit.h"
#include "poller.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

#define WAIT_MS 10
#define CHECK_MS 1
#define PATIENCE 4   /* checks */
#define READ_EVERY 8 /* chores */

/* For this long after a lookout has lost its processor, in microseconds, more
 * threads would only get in each other's way. */
#define CONTENTION 20000

/* A chore that takes longer, in microseconds, and has slept, is a blocking one.
 * One in fifty is too many. */
#define LONG_CHORE 200
#define BLOCKING_COST 50

/* `promises` counts those in force, above the number of times they lapsed. */
#define PROMISE 0x10000U
#define TERM (PROMISE - 1)

/* What lookouts report between two checks. */
#define PROGRESSED 1U
#define CAUGHT_UP 2U

static int bell;
static credit_t chores;
static apr_uint32_t promises;
static apr_uint32_t reports;
static apr_uint32_t leader; /* the thread that last began a chore */
static apr_time_t contended_until;
static apr_uint32_t waiting; /* whether a lookout is blocked in the poll */
static apr_uint32_t asleep; /* whether the poller is, and so checks on nobody */

/* Chores that wait for a lookout who has promised. */
static struct {
    apr_thread_mutex_t *lock;
    chore_t *first;
    chore_t *last;
    apr_uint32_t count;
} held;

typedef struct {
    apr_time_t away; /* the clock, less the thread's processor time */
    long sleeps;
    long preemptions;
} usage_t;

static _Thread_local struct {
    int promised;
    apr_uint32_t term;
    apr_time_t began; /* its chore; 0 if it did not find that itself */
    apr_uint32_t id;
    unsigned turns;
    usage_t usage;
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
 * it sees this chore, or this thread sees that it will not. A promise counts
 * only while the poller checks on it, since the lookout may block. */
void lookout_give_first(crew_t *crew, chore_t *chore)
{
    chore->crew = crew;
    chore->next = NULL;
    apr_thread_mutex_lock(held.lock);
    *(held.first ? &held.last->next : &held.first) = chore;
    held.last = chore;
    apr_atomic_inc32(&held.count);
    apr_thread_mutex_unlock(held.lock);
    if (!promised() || apr_atomic_read32(&asleep)
        || (!me.promised && apr_atomic_read32(&waiting))) {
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

static usage_t read_usage(void)
{
    struct rusage used;

    getrusage(RUSAGE_THREAD, &used);
    return (usage_t){
        tpool_now() - apr_time_make(used.ru_utime.tv_sec, used.ru_utime.tv_usec)
            - apr_time_make(used.ru_stime.tv_sec, used.ru_stime.tv_usec),
        used.ru_nvcsw, used.ru_nivcsw
    };
}

static int is_contended(void)
{
    return tpool_now() < __atomic_load_n(&contended_until, __ATOMIC_RELAXED);
}

/* Returns zero if this thread should leave the processor to the others. Under
 * contention, a chore may sleep only because a lock's holder is preempted. */
static int review_chore(void)
{
    apr_time_t now = tpool_now();
    int slept = 0;
    int preempted = 0;

    if (now - me.began > LONG_CHORE) {
        usage_t before = me.usage;

        me.usage = read_usage();
        slept = me.usage.sleeps != before.sleeps;
        preempted = me.usage.preemptions != before.preemptions
                    && me.usage.away - before.away > LONG_CHORE;
    }
    if (preempted) {
        __atomic_store_n(&contended_until, now + CONTENTION, __ATOMIC_RELAXED);
    }
    credit_note(&chores, slept && !is_contended() ? BLOCKING_COST : 0);
    report(PROGRESSED);
    return promised() <= 1 || !is_contended();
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

void lookout_step_aside(void)
{
    give_all_held();
    sched_yield();
}

/* Held chores go first, but an endless run of them must not stop all reading.
 */
static int find_chore(void)
{
    if (++me.turns % READ_EVERY == 0 && poller_poll(1, 0) > 0) {
        return 1;
    }
    return give_held() || (me.began && poller_poll(1, 0) > 0);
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
    found = find_chore();
    if (!found) {
        report(CAUGHT_UP);
        found = await_event();
        me.usage = read_usage();
    }
    me.began = tpool_now();
    me.id = me.id ? me.id : (apr_uint32_t)gettid();
    if (found && apr_atomic_read32(&leader) != me.id) {
        apr_atomic_set32(&leader, me.id);
    }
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

static int is_leader_runnable(void)
{
    char text[64];
    ssize_t length = 0;
    int file;

    apr_snprintf(text, sizeof(text), "/proc/self/task/%u/stat",
                 apr_atomic_read32(&leader));
    file = open(text, O_RDONLY | O_CLOEXEC);
    if (file >= 0) {
        length = read(file, text, sizeof(text));
        close(file);
    }
    return length > 0 && memmem(text, (apr_size_t)length, ") R ", 4);
}

/* Returns whether the lookouts need one more thread. */
static int check_on_lookouts(void)
{
    static int stalls;
    struct pollfd rung = { .fd = bell, .events = POLLIN };
    apr_uint32_t reported;
    eventfd_t rings;

    if (poll(&rung, 1, CHECK_MS) > 0) {
        eventfd_read(bell, &rings);
        return 0;
    }
    reported = apr_atomic_xchg32(&reports, 0);
    stalls = reported ? 0 : stalls;
    if (reported & CAUGHT_UP
        || (apr_atomic_read32(&waiting) && !apr_atomic_read32(&held.count))) {
        return 0;
    }
    /* A leader that is preempted cannot say so until it runs again. */
    if (!reported
        && !((is_contended() || ++stalls < PATIENCE) && is_leader_runnable())) {
        lapse();
    }
    return reported && !is_contended();
}

static void keep_watch(void)
{
    int found = 0;

    while (found >= 0) {
        if (!promised()) {
            apr_atomic_xchg32(&asleep, 1);
            give_all_held();
            found = poller_poll(POLLER_BATCH, -1);
            apr_atomic_set32(&asleep, 0);
        }
        else if (check_on_lookouts() && !give_held()) {
            found = poller_poll(1, 0);
        }
    }
}

apr_status_t lookout_start(apr_pool_t *pchild)
{
    apr_thread_mutex_create(&held.lock, APR_THREAD_MUTEX_DEFAULT, pchild);
    bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    return bell < 0 ? errno : poller_start(keep_watch, pchild);
}
