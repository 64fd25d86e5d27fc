/* SPDX-License-Identifier: Apache-2.0 */
/* scheduler.c keeps alarms and rings them; schedule.c says what each kind does.
 *
 * An alarm holds a reference to a future and listens to it. It is in the wheel
 * until it is due and in `rung` after that, and it ends only when the future
 * completes. */
#ifndef TPOOL_SCHEDULER_H
#define TPOOL_SCHEDULER_H

#include "pool.h"
#include "tpool_schedule.h"
#include "wheel.h"

#include <stddef.h>

#define CONTAINER(pointer, type, member)                                       \
    ((type *)((char *)(pointer)-offsetof(type, member)))

/* The most delayed tasks that the ticker takes for one turn at the lock. */
#define SCHEDULER_BATCH 64

typedef enum {
    ALARM_ONCE = 1,
    ALARM_SERIES = 2,
    ALARM_TIMEOUT = 4,
    ALARM_ANY = ALARM_ONCE | ALARM_SERIES | ALARM_TIMEOUT
} alarm_kind_e;

typedef struct {
    wheel_entry_t entry;
    listener_t listener;
    tpool_scheduler_t *scheduler;
    alarm_kind_e kind;
} alarm_t;

/* The future is first, so that its last release frees the whole. */
typedef struct {
    tpool_future_t future;
    alarm_t alarm;
} delayed_t;

_Static_assert(SLAB_BIN(sizeof(delayed_t)) <= SLAB_BIN(2 * CACHE_LINE - 8),
               "a timer has two lines");

typedef struct {
    alarm_t alarm;
    tpool_future_t *future;
} timeout_t;

static inline tpool_future_t *alarm_future(alarm_t *alarm)
{
    return alarm->kind == ALARM_TIMEOUT
               ? ((timeout_t *)alarm)->future
               : &CONTAINER(alarm, delayed_t, alarm)->future;
}

struct tpool_scheduler_t {
    tpool_t *target;
    tpool_t *ticker;         /* a pool of one thread, which rings the alarms */
    unsigned orderly;        /* the kinds that an orderly shutdown cancels */
    tpool_future_t *closing; /* completes when `target` is shut down */
    listener_t closing_listener;
    atomic_u32 detached;   /* that listener has been called */
    atomic_u32 terminated; /* written under `lock` */
    atomic_u32 signal;     /* the ticker sleeps on it; written under `lock` */

    /* The ticker's: delayed tasks that are rung, but not yet submitted. The
     * array keeps the counts off the lock's cache line. */
    unsigned batched;
    unsigned submitted;
    tpool_future_t *batch[SCHEDULER_BATCH];

    atomic_u32 lock;

    /* Under `lock`. */
    bool shut_down;
    unsigned cancelled; /* the kinds that may no longer wait */
    apr_size_t alarms;
    apr_size_t runs;  /* of series: their listeners are yet to be called */
    apr_time_t wakes; /* when the ticker's sleep ends; 0 if it is awake */
    link_t rung;
    wheel_t wheel;
};

static inline void scheduler_lock(tpool_scheduler_t *scheduler)
{
    spin_lock(&scheduler->lock);
}

static inline void scheduler_unlock(tpool_scheduler_t *scheduler)
{
    spin_unlock(&scheduler->lock);
}

/* Locked. Put an alarm in the wheel. */
void scheduler_arm(tpool_scheduler_t *scheduler, alarm_t *alarm,
                   apr_time_t due);

/* Locked, and unlocks. Terminate the scheduler if its time has come, after
 * which it may be gone. */
void scheduler_unlock_and_tidy(tpool_scheduler_t *scheduler);

/* Locked, and unlocks. Do what a due series or timeout is for. */
void alarm_ring(alarm_t *alarm);

#endif
