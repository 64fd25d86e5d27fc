/* SPDX-License-Identifier: Apache-2.0 */
/* A crew: some of a child's threads, as a libtpool pool that never refuses for
 * lack of room. What limits its work is a budget, or the connections. Any
 * thread may call these functions. */
#ifndef TPOOL_CREW_H
#define TPOOL_CREW_H

#include "module.h"

/* One child's gauges, in shared memory, each on its own cache line. */
typedef struct {
    apr_uint32_t threads;
    apr_uint32_t active;
    apr_uint32_t queued;
    apr_uint32_t kept; /* connections */
    apr_uint32_t uploads;
    apr_uint32_t spooled;
    apr_uint64_t disk_bytes;
    apr_uint32_t unused[8];
} census_t;

/* What a thread does between chores, as a lookout. */
typedef struct {
    /* Wait briefly, and perhaps give the crew a chore, which this thread then
     * takes. Returns zero to let the thread sleep. */
    int (*look)(void);
    void (*rest)(void); /* before it sleeps */
} between_t;

typedef struct crew_t crew_t;

typedef struct {
    const char *name;
    apr_uint32_t core;
    apr_uint32_t max;
    apr_interval_time_t idle_timeout;
    census_t *census;
    const between_t *between; /* or NULL */
    crew_t *relief; /* takes the urgent chores that would wait; or NULL */
} crew_conf_t;

struct crew_t {
    crew_t *relief;
    tpool_t *threads;
    census_t *census;
    const between_t *between;
    apr_thread_mutex_t *lock; /* for applying the next two */
    apr_uint32_t max;
    apr_uint32_t lent;
    apr_uint32_t applied;    /* the size that `threads` has */
    apr_uint32_t unfinished; /* chores, queued or running, and lookouts */
    apr_uint32_t lookouts;
    apr_uint32_t started_at; /* when one last started, in wrapping ms */
    apr_uint32_t delay;      /* how long that one had waited, in ms */
};

typedef struct chore_t chore_t;
struct chore_t {
    void (*run)(chore_t *chore); /* may free the chore, or give it again */
    void *owner;
    crew_t *crew;
    chore_t *next; /* for whoever holds it back */
    apr_uint32_t given_at;
    int urgent;
};

/* In child_init. Clearing pchild joins the threads. */
apr_status_t crew_start(crew_t *crew, const crew_conf_t *conf,
                        apr_pool_t *pchild);

/* Fails only if the crew has no thread and cannot make one. */
apr_status_t crew_give(crew_t *crew, chore_t *chore);

/* Cheap if nothing changes. */
void crew_resize(crew_t *crew, apr_uint32_t max);

/* Allow one more thread while one is taken up elsewhere (1), or undo it (-1).
 */
void crew_lend(crew_t *crew, int threads);

/* Whether a new chore would wait for blocked threads, not just for the CPU. */
int crew_saturated(crew_t *crew);

#endif
