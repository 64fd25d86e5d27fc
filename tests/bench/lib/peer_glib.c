/* SPDX-License-Identifier: Apache-2.0 */
#include "peer.h"

#include <glib.h>

static void run(gpointer task, gpointer unused)
{
    (void)unused;
    task_run(task, NULL);
}

static void *start(const shape_t *shape, apr_pool_t *p)
{
    GThreadPool *pool =
        g_thread_pool_new(run, NULL, (gint)shape->workers, TRUE, NULL);

    (void)p;
    require(pool != NULL, "g_thread_pool_new");
    return pool;
}

static void post(void *pool, task_t *task, unsigned times)
{
    while (times--) {
        g_thread_pool_push(pool, task, NULL);
    }
}

static void stop(void *pool)
{
    g_thread_pool_free(pool, FALSE, TRUE);
}

const peer_t peer_glib = { "glib", start, post, NULL, NULL, stop };
