/* SPDX-License-Identifier: Apache-2.0 */
/* The system as the library and APR see it: each wait is a turn given up. */
#include "faults.h"
#include "queue.h"
#include "turns.h"
#include "usage.h"
#include "wait.h"

#include <errno.h>

#define MOST_HELD 32

WRAP(clock_gettime);
WRAP(sched_yield);
WRAP(apr_sleep);
WRAP(wait_while);
WRAP(wait_wake);
WRAP(pthread_create);
WRAP(pthread_join);
WRAP(pthread_mutex_lock);
WRAP(pthread_mutex_timedlock);
WRAP(pthread_mutex_trylock);
WRAP(pthread_mutex_unlock);
WRAP(usage_processors);
WRAP(queue_init);

typedef struct {
    const pthread_mutex_t *mutex;
    int owner;
} hold_t;

static hold_t holds[MOST_HELD];

int __wrap_clock_gettime(clockid_t clock, struct timespec *time)
{
    apr_time_t now = turn_now();

    (void)clock;
    *time = (struct timespec){ apr_time_sec(now), apr_time_usec(now) * 1000 };
    return 0;
}

int __wrap_sched_yield(void)
{
    turn_yield();
    return 0;
}

void __wrap_apr_sleep(apr_interval_time_t duration)
{
    turn_sleep(&duration, turn_now() + duration);
}

apr_status_t __wrap_wait_while(atomic_u32 *word, apr_uint32_t expected,
                               apr_time_t deadline, wait_scope_e scope)
{
    (void)scope;
    turn_offer();
    /* A futex may also return for no reason. */
    if (*word != expected || pick(16) == 0) {
        return APR_SUCCESS;
    }
    return turn_sleep(word, deadline) ? APR_SUCCESS : APR_TIMEUP;
}

void __wrap_wait_wake(atomic_u32 *word, int count, wait_scope_e scope)
{
    (void)scope;
    turn_offer();
    turn_wake(word, count);
    turn_offer();
}

int __wrap_pthread_create(pthread_t *id, const pthread_attr_t *attr,
                          void *(*fn)(void *), void *arg)
{
    turn_offer();
    if (fault_strikes()) {
        return EAGAIN;
    }
    turn_spawn(id, attr, fn, arg);
    turn_offer();
    return 0;
}

int __wrap_pthread_join(pthread_t id, void **result)
{
    (void)result;
    turn_join(turn_find(id));
    return 0;
}

/* With NULL, a free record. */
static hold_t *hold_on(const pthread_mutex_t *mutex)
{
    for (hold_t *hold = holds; hold < holds + MOST_HELD; hold++) {
        if (hold->mutex == mutex) {
            return hold;
        }
    }
    CHECK(mutex);
    return NULL;
}

int __wrap_pthread_mutex_trylock(pthread_mutex_t *mutex)
{
    hold_t *hold;

    turn_offer();
    hold = hold_on(mutex);
    if (hold && !turn_has_ended(hold->owner)) {
        return EBUSY;
    }
    *(hold ? hold : hold_on(NULL)) = (hold_t){ mutex, turn_self() };
    return hold ? EOWNERDEAD : 0;
}

int __wrap_pthread_mutex_lock(pthread_mutex_t *mutex)
{
    int status;

    while ((status = __wrap_pthread_mutex_trylock(mutex)) == EBUSY) {
        turn_yield();
    }
    return status;
}

int __wrap_pthread_mutex_timedlock(pthread_mutex_t *mutex,
                                   const struct timespec *until)
{
    (void)until;
    return __wrap_pthread_mutex_lock(mutex);
}

int __wrap_pthread_mutex_unlock(pthread_mutex_t *mutex)
{
    hold_t *hold = hold_on(mutex);

    CHECK(hold && hold->owner == turn_self());
    hold->mutex = NULL;
    turn_offer();
    return 0;
}

apr_uint32_t __wrap_usage_processors(void)
{
    return 1U << pick(3);
}

/* Tiny blocks let a few tasks cross, reuse and trim them. */
apr_status_t __wrap_queue_init(queue_t *queue, const tpool_conf_t *conf)
{
    apr_status_t status = __real_queue_init(queue, conf);

    if (pick(4)) {
        queue->block_slots = 1 + pick(3);
    }
    return status;
}
