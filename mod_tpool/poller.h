/* SPDX-License-Identifier: Apache-2.0 */
/* Waiting on a child's kept sockets. Any thread may call these functions. */
#ifndef TPOOL_POLLER_H
#define TPOOL_POLLER_H

#include "module.h"

#include <apr_ring.h>

typedef enum {
    WATCH_READ,
    WATCH_WRITE,
    WATCH_IDLE,   /* as WATCH_READ, but cut short once the child is stopping */
    WATCH_HANGUP, /* the client has stopped sending */
    WATCH_TIME    /* the timeout alone; parking for it cannot fail */
} watch_e;

typedef struct watch_t watch_t;

/* Runs on the thread that polls, once for each park. It must not
 * block. */
typedef void (*watch_fn)(watch_t *watch, int timed_out);

struct watch_t {
    int fd;
    void *owner;

    /* The poller's own, under its lock. */
    APR_RING_ENTRY(watch_t) link;
    watch_fn fire;
    apr_time_t since;
    apr_uint32_t turn; /* tells this park's event from an earlier one's */
    int parked;
    int registered;
};

/* `loop` is the poller's own thread, which only polls and times. */
apr_status_t poller_start(void (*loop)(void), apr_pool_t *pchild);

/* Bracket the life of a kept socket. Parking adds it too. Only an unparked one
 * may be removed. */
void poller_add(watch_t *watch);
void poller_remove(watch_t *watch);

/* On success, `fire` may have run before this returns. */
apr_status_t poller_park(watch_t *watch, watch_e what,
                         apr_interval_time_t timeout, watch_fn fire);

/* Returns non-zero if the watch was parked, and so will not fire. */
int poller_unpark(watch_t *watch);

#define POLLER_BATCH 128

/* Wait for at most so many events, and fire their watches on this thread.
 * Returns how many came, or -1 once the poller has stopped. */
int poller_poll(int most, int milliseconds);

/* The child is stopping. Unless gracefully, shut every socket. */
void poller_stopping(int graceful);

#endif
