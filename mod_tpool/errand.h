/* SPDX-License-Identifier: Apache-2.0 */
/* An errand: another module's task, under a pool's limits. */
#ifndef TPOOL_ERRAND_H
#define TPOOL_ERRAND_H

#include "pool.h"

/* In child_init, once the crews have started. */
void errand_init(apr_pool_t *pchild, server_rec *s);

/* In child_stopping. */
void errand_stopping(int graceful);

/* tpool_pool_execute() and tpool_pool_submit(). */
apr_status_t errand_execute(pool_t *pool, tpool_task_fn fn, void *arg,
                            void (*drop)(void *arg));
apr_status_t errand_submit(tpool_future_t **future, pool_t *pool,
                           request_rec *r, tpool_task_fn fn, void *arg);

#endif
