/* SPDX-License-Identifier: Apache-2.0 */
/* GThreadPool has no futures: a waiter uses a semaphore. */
#include "peer.h"

#include <glib.h>
#include <semaphore.h>

/* An empty task, since a task may not be NULL. */
static char nothing;

static void run(gpointer task, gpointer unused)
{
    (void)unused;
    if (task != &nothing) {
        sem_post(task);
    }
}

static void *start(unsigned workers, apr_pool_t *p)
{
    GThreadPool *pool = g_thread_pool_new(run, NULL, (gint)workers, TRUE, NULL);

    (void)p;
    require(pool != NULL, "g_thread_pool_new");
    return pool;
}

static void execute(void *pool, unsigned count)
{
    while (count--) {
        g_thread_pool_push(pool, &nothing, NULL);
    }
}

static void call(void *pool)
{
    sem_t done;

    sem_init(&done, 0, 0);
    g_thread_pool_push(pool, &done, NULL);
    sem_wait(&done);
    sem_destroy(&done);
}

static void finish(void *pool, apr_uint64_t submitted)
{
    (void)submitted;
    g_thread_pool_free(pool, FALSE, TRUE);
}

const peer_t peer_glib = { "glib", start, execute, call, finish };
