/* SPDX-License-Identifier: Apache-2.0 */
/* This uses epoll itself. APR's pollset cannot report a hang-up behind unread
 * data, and takes two system calls a wait where a one-shot event takes one. */
#include "poller.h"

#include <http_main.h>

#include <apr_thread_cond.h>

#include <errno.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <unistd.h>

#define NEVER APR_INT64_MAX
#define ALARM_EVENT APR_UINT64_MAX

/* A client that was just told to keep its connection may be sending its next
 * request, which a close would lose. */
#define STOPPING_GRACE apr_time_from_msec(500)

/* The watches with one timeout, which therefore expire in order. */
typedef struct lane_t {
    APR_RING_HEAD(lane_ring_t, watch_t) watches;
    apr_interval_time_t timeout;
    int idle;
    struct lane_t *next;
} lane_t;

typedef struct {
    watch_t *watch;
    int timed_out;
} firing_t;

static struct {
    int epoll;
    int timer;
    void (*loop)(void);
    apr_thread_mutex_t *lock; /* for all below */
    apr_thread_cond_t *emptied;
    apr_pool_t *memory;
    apr_array_header_t *by_fd; /* an event names a descriptor, not a pointer,
                                * since its watch may be gone by then */
    apr_uint32_t watches;
    apr_uint32_t turn;
    lane_t *lanes;
    apr_time_t alarm; /* the timer rings by then */
    int stopping;
    int shut;
    int done;
} poller;

static watch_t **slot_of(int fd)
{
    while (poller.by_fd->nelts <= fd) {
        APR_ARRAY_PUSH(poller.by_fd, watch_t *) = NULL;
    }
    return &APR_ARRAY_IDX(poller.by_fd, fd, watch_t *);
}

static void add(watch_t *watch)
{
    if (*slot_of(watch->fd) == watch) {
        return;
    }
    *slot_of(watch->fd) = watch;
    poller.watches++;
    if (poller.shut) {
        shutdown(watch->fd, SHUT_RDWR);
    }
}

void poller_add(watch_t *watch)
{
    apr_thread_mutex_lock(poller.lock);
    add(watch);
    apr_thread_mutex_unlock(poller.lock);
}

void poller_remove(watch_t *watch)
{
    apr_thread_mutex_lock(poller.lock);
    if (*slot_of(watch->fd) == watch) {
        *slot_of(watch->fd) = NULL;
        if (--poller.watches == 0) {
            apr_thread_cond_signal(poller.emptied);
        }
    }
    apr_thread_mutex_unlock(poller.lock);
}

static lane_t *lane_for(apr_interval_time_t timeout, int idle)
{
    lane_t *lane = poller.lanes;

    while (lane && (lane->timeout != timeout || lane->idle != idle)) {
        lane = lane->next;
    }
    if (!lane) {
        lane = apr_palloc(poller.memory, sizeof(*lane));
        *lane =
            (lane_t){ .timeout = timeout, .idle = idle, .next = poller.lanes };
        APR_RING_INIT(&lane->watches, watch_t, link);
        poller.lanes = lane;
    }
    return lane;
}

static apr_time_t deadline_of(const lane_t *lane, const watch_t *watch)
{
    if (lane->idle && poller.stopping && lane->timeout > STOPPING_GRACE) {
        return watch->since + STOPPING_GRACE;
    }
    return lane->timeout < 0 ? NEVER : watch->since + lane->timeout;
}

/* Setting the timer also silences it. */
static void set_alarm(apr_time_t deadline)
{
    struct itimerspec when = { 0 };

    if (deadline != NEVER) {
        when.it_value.tv_sec = apr_time_sec(deadline);
        when.it_value.tv_nsec = apr_time_usec(deadline) * 1000 + 1;
    }
    poller.alarm = deadline;
    timerfd_settime(poller.timer, TFD_TIMER_ABSTIME, &when, NULL);
}

static void wake_by(apr_time_t deadline)
{
    if (deadline < poller.alarm) {
        set_alarm(deadline);
    }
}

apr_status_t poller_park(watch_t *watch, watch_e what,
                         apr_interval_time_t timeout, watch_fn fire)
{
    static const apr_uint32_t events[] = { [WATCH_READ] = EPOLLIN,
                                           [WATCH_WRITE] = EPOLLOUT,
                                           [WATCH_IDLE] = EPOLLIN,
                                           [WATCH_HANGUP] = EPOLLRDHUP,
                                           [WATCH_TIME] = 0 };
    struct epoll_event event = { .events = events[what] | EPOLLONESHOT };
    apr_status_t rv = APR_SUCCESS;

    watch->since = tpool_now();
    apr_thread_mutex_lock(poller.lock);
    add(watch);
    watch->turn = ++poller.turn;
    event.data.u64 = (apr_uint64_t)watch->turn << 32 | (apr_uint32_t)watch->fd;
    if (what == WATCH_TIME
        || epoll_ctl(poller.epoll,
                     watch->registered ? EPOLL_CTL_MOD : EPOLL_CTL_ADD,
                     watch->fd, &event)
               == 0) {
        lane_t *lane = lane_for(timeout, what == WATCH_IDLE);

        watch->fire = fire;
        watch->registered |= what != WATCH_TIME;
        watch->parked = 1;
        APR_RING_INSERT_TAIL(&lane->watches, watch, watch_t, link);
        wake_by(deadline_of(lane, watch));
    }
    else {
        rv = errno;
    }
    apr_thread_mutex_unlock(poller.lock);
    if (rv != APR_SUCCESS) {
        ap_log_error(APLOG_MARK, APLOG_ERR, rv, ap_server_conf,
                     "cannot wait for a client");
    }
    return rv;
}

static int take(watch_t *watch)
{
    if (!watch->parked) {
        return 0;
    }
    watch->parked = 0;
    APR_RING_REMOVE(watch, link);
    return 1;
}

int poller_unpark(watch_t *watch)
{
    int taken;

    apr_thread_mutex_lock(poller.lock);
    taken = take(watch);
    apr_thread_mutex_unlock(poller.lock);
    return taken;
}

/* Takes up to POLLER_BATCH, and sets the alarm by those that are left. */
static int take_expired(firing_t *firings)
{
    apr_time_t now = tpool_now();
    apr_time_t alarm = NEVER;
    int taken = 0;

    for (lane_t *lane = poller.lanes; lane; lane = lane->next) {
        while (!APR_RING_EMPTY(&lane->watches, watch_t, link)) {
            watch_t *watch = APR_RING_FIRST(&lane->watches);
            apr_time_t deadline = deadline_of(lane, watch);

            if (deadline > now || taken == POLLER_BATCH) {
                alarm = deadline < alarm ? deadline : alarm;
                break;
            }
            take(watch);
            firings[taken++] = (firing_t){ watch, 1 };
        }
    }
    /* At the end it rings for good, and so wakes every thread that polls. */
    set_alarm(poller.done ? 0 : alarm);
    return taken;
}

static int take_ready(firing_t *firings, const struct epoll_event *events,
                      int count)
{
    int rang = 0;
    int taken = 0;

    for (int i = 0; i < count; i++) {
        apr_uint64_t name = events[i].data.u64;
        watch_t *watch =
            name == ALARM_EVENT ? NULL : *slot_of((int)(apr_uint32_t)name);

        rang |= name == ALARM_EVENT;
        if (watch && watch->turn == name >> 32 && take(watch)) {
            firings[taken++] = (firing_t){ watch, 0 };
        }
    }
    return rang ? taken + take_expired(firings + taken) : taken;
}

int poller_poll(int most, int milliseconds)
{
    struct epoll_event events[POLLER_BATCH];
    firing_t firings[2 * POLLER_BATCH];
    int count = epoll_wait(poller.epoll, events, most, milliseconds);
    int taken;

    if (count <= 0) {
        return 0;
    }
    apr_thread_mutex_lock(poller.lock);
    taken = take_ready(firings, events, count);
    count = poller.done ? -1 : count;
    apr_thread_mutex_unlock(poller.lock);
    for (int i = 0; i < taken; i++) {
        firings[i].watch->fire(firings[i].watch, firings[i].timed_out);
    }
    return count;
}

static apr_status_t poll_loop(void *arg, void **result)
{
    (void)arg;
    (void)result;
    poller.loop();
    return APR_SUCCESS;
}

void poller_stopping(int graceful)
{
    apr_thread_mutex_lock(poller.lock);
    poller.stopping = 1;
    poller.shut |= !graceful;
    for (int fd = 0; poller.shut && fd < poller.by_fd->nelts; fd++) {
        if (*slot_of(fd)) {
            shutdown(fd, SHUT_RDWR);
        }
    }
    wake_by(0);
    apr_thread_mutex_unlock(poller.lock);
}

/* Handlers use what other modules keep in pchild, so it must outlast them. Even
 * a graceful stop may leave some: the MPM stops counting connections before its
 * workers have taken the last ones that it accepted. */
static apr_status_t poller_stop(void *unused)
{
    (void)unused;
    poller_stopping(1);
    apr_thread_mutex_lock(poller.lock);
    while (poller.watches) {
        apr_thread_cond_wait(poller.emptied, poller.lock);
    }
    poller.done = 1;
    set_alarm(0);
    apr_thread_mutex_unlock(poller.lock);
    return APR_SUCCESS;
}

apr_status_t poller_start(void (*loop)(void), apr_pool_t *pchild)
{
    struct epoll_event event = { .events = EPOLLIN, .data.u64 = ALARM_EVENT };
    tpool_conf_t conf = TPOOL_CONF_DEFAULT;
    tpool_t *thread;
    apr_status_t rv;

    poller.loop = loop;
    poller.alarm = NEVER;
    poller.epoll = epoll_create1(EPOLL_CLOEXEC);
    poller.timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    if (poller.epoll < 0 || poller.timer < 0
        || epoll_ctl(poller.epoll, EPOLL_CTL_ADD, poller.timer, &event) != 0) {
        return errno;
    }
    apr_pool_create(&poller.memory, pchild);
    poller.by_fd = apr_array_make(poller.memory, 256, sizeof(watch_t *));
    apr_thread_mutex_create(&poller.lock, APR_THREAD_MUTEX_DEFAULT, pchild);
    apr_thread_cond_create(&poller.emptied, pchild);

    conf.name = "poller";
    conf.core_threads = 1;
    conf.max_threads = 1;
    conf.queue_size = 0;
    rv = tpool_create(&thread, &conf, pchild);
    if (rv != APR_SUCCESS) {
        return rv;
    }
    /* Cleanups run last in, first out: this one before any thread's join. */
    apr_pool_pre_cleanup_register(pchild, NULL, poller_stop);
    return tpool_execute(thread, poll_loop, NULL);
}
