/* SPDX-License-Identifier: Apache-2.0 */
#include "crew.h"

#include <mpm_common.h>

/* With every thread taken, a crew that has started nothing for this long, or
 * whose chores wait this long, is blocked. In milliseconds. */
#define STALLED 20
#define DELAYED 250

static apr_uint32_t milliseconds(void)
{
    return (apr_uint32_t)(tpool_now() / 1000);
}

static void count_start(void *census)
{
    apr_atomic_inc32(&((census_t *)census)->threads);
}

static void count_stop(void *census)
{
    apr_atomic_dec32(&((census_t *)census)->threads);
}

apr_status_t crew_start(crew_t *crew, const crew_conf_t *conf,
                        apr_pool_t *pchild)
{
    tpool_conf_t threads = TPOOL_CONF_DEFAULT;
    apr_status_t rv;

    *crew = (crew_t){ .census = conf->census,
                      .between = conf->between,
                      .relief = conf->relief,
                      .max = conf->max,
                      .applied = conf->max };
    threads.name = conf->name;
    threads.core_threads = conf->core;
    threads.max_threads = conf->max;
    threads.keep_alive = conf->idle_timeout;
    threads.queue_size = TPOOL_UNBOUNDED;
    threads.eager = 1;
    threads.stack_size = ap_thread_stacksize;
    threads.thread_create = ap_thread_create;
    threads.hooks.baton = conf->census;
    threads.hooks.thread_start = count_start;
    threads.hooks.thread_stop = count_stop;
    apr_thread_mutex_create(&crew->lock, APR_THREAD_MUTEX_DEFAULT, pchild);
    rv = tpool_create(&crew->threads, &threads, pchild);
    if (rv == APR_SUCCESS && tpool_prestart_all(crew->threads) == 0
        && conf->core) {
        return APR_EAGAIN;
    }
    return rv;
}

static apr_uint32_t size_of(crew_t *crew)
{
    return apr_atomic_read32(&crew->max) + apr_atomic_read32(&crew->lent);
}

/* Resizing the threads takes a lock, so it waits until the size matters. And
 * threads that are lent for a moment are not ended only to be made again. */
static void apply_size(crew_t *crew, apr_uint32_t unfinished)
{
    apr_uint32_t size = size_of(crew);
    apr_uint32_t applied = apr_atomic_read32(&crew->applied);
    tpool_conf_t threads;

    if (size > applied ? unfinished <= applied
                       : unfinished <= size || applied <= 2 * size) {
        return;
    }
    apr_thread_mutex_lock(crew->lock);
    tpool_conf_get(crew->threads, &threads);
    do {
        size = size_of(crew);
        apr_atomic_xchg32(&crew->applied, size);
    } while (size != size_of(crew));
    threads.max_threads =
        size > threads.core_threads ? size : threads.core_threads;
    tpool_conf_set(crew->threads, &threads);
    apr_thread_mutex_unlock(crew->lock);
}

/* While this thread is a lookout: its crew, and the chore that it found. */
static _Thread_local struct {
    const crew_t *crew;
    chore_t *chore;
} lookout;

/* Chores that are given meanwhile must find a thread, so one stays free. */
static chore_t *look_for_chore(crew_t *crew)
{
    apr_atomic_inc32(&crew->lookouts);
    lookout.crew = crew;
    lookout.chore = NULL;
    while (!lookout.chore
           && apr_atomic_read32(&crew->unfinished) < size_of(crew)
           && crew->between->look()) {
    }
    lookout.crew = NULL;
    apr_atomic_dec32(&crew->lookouts);
    if (!lookout.chore) {
        crew->between->rest();
    }
    return lookout.chore;
}

static apr_status_t run_chores(void *arg, void **result)
{
    chore_t *chore = arg;
    crew_t *crew = chore->crew;

    (void)result;
    apr_atomic_dec32(&crew->census->queued);
    do {
        apr_uint32_t now = milliseconds();

        __atomic_store_n(&crew->started_at, now, __ATOMIC_RELAXED);
        __atomic_store_n(&crew->delay, now - chore->given_at, __ATOMIC_RELAXED);
        apr_atomic_inc32(&crew->census->active);
        chore->run(chore);
        apr_atomic_dec32(&crew->census->active);
    } while (crew->between && (chore = look_for_chore(crew)));
    apr_atomic_dec32(&crew->unfinished);
    return APR_SUCCESS;
}

/* The chore has been counted as the crew's `unfinished`th. */
static apr_status_t enqueue(crew_t *crew, chore_t *chore,
                            apr_uint32_t unfinished)
{
    apr_status_t rv;

    chore->crew = crew;
    apply_size(crew, unfinished);
    apr_atomic_inc32(&crew->census->queued);
    rv = tpool_execute(crew->threads, run_chores, chore);
    if (rv != APR_SUCCESS) {
        apr_atomic_dec32(&crew->census->queued);
        apr_atomic_dec32(&crew->unfinished);
    }
    return rv;
}

apr_status_t crew_give(crew_t *crew, chore_t *chore)
{
    crew_t *relief = chore->urgent ? crew->relief : NULL;
    apr_uint32_t unfinished;

    chore->given_at = milliseconds();
    if (lookout.crew == crew && !lookout.chore) {
        chore->crew = crew;
        lookout.chore = chore;
        return APR_SUCCESS;
    }
    unfinished = apr_atomic_inc32(&crew->unfinished) + 1;
    if (relief && unfinished > size_of(crew)
        && enqueue(relief, chore, apr_atomic_inc32(&relief->unfinished) + 1)
               == APR_SUCCESS) {
        apr_atomic_dec32(&crew->unfinished);
        return APR_SUCCESS;
    }
    return enqueue(crew, chore, unfinished);
}

void crew_resize(crew_t *crew, apr_uint32_t max)
{
    if (apr_atomic_read32(&crew->max) != max) {
        apr_atomic_set32(&crew->max, max);
        apply_size(crew, apr_atomic_read32(&crew->unfinished));
    }
}

void crew_lend(crew_t *crew, int threads)
{
    apr_atomic_add32(&crew->lent, (apr_uint32_t)threads);
    apply_size(crew, apr_atomic_read32(&crew->unfinished));
}

int crew_saturated(crew_t *crew)
{
    apr_uint32_t started_at = apr_atomic_read32(&crew->started_at);

    return apr_atomic_read32(&crew->unfinished) >= size_of(crew)
           && !apr_atomic_read32(&crew->lookouts)
           && (milliseconds() - started_at >= STALLED
               || apr_atomic_read32(&crew->delay) >= DELAYED);
}
