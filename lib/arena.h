/* SPDX-License-Identifier: Apache-2.0 */
/* APR pools that survive a lack of memory. */
#ifndef TPOOL_ARENA_H
#define TPOOL_ARENA_H

#include <apr_pools.h>

/* An APR pool with no parent and an allocator of its own, since a shared one
 * has no lock; or NULL. Its first few kilobytes cannot fail. */
apr_pool_t *arena_create(void);

/* As apr_palloc(), and the next few kilobytes cannot fail either. APR crashes
 * if there is no memory for a mutex, a mapping's record or a cleanup. */
void *arena_take(apr_pool_t *p, apr_size_t size);

#endif
