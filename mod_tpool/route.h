/* SPDX-License-Identifier: Apache-2.0 */
/* The handler hook: which pool a request needs, and how it gets there. */
#ifndef TPOOL_ROUTE_H
#define TPOOL_ROUTE_H

#include "pool.h"

/* The pool, in no configuration, that limits error documents. */
pool_t *route_error_pool(void);

/* tpool_pool_continue(). */
int route_continue(request_rec *r, pool_t *pool, tpool_handler_fn fn,
                   void *baton);

void route_hooks(void);

#endif
