/* SPDX-License-Identifier: Apache-2.0 */
/* Doubly linked lists in shared memory. A record is named by its index in its
 * table, and index 0 is none. */
#ifndef TPOOL_CHAIN_H
#define TPOOL_CHAIN_H

#include <apr.h>

typedef struct {
    apr_uint32_t first;
    apr_uint32_t last;
} chain_t;

typedef struct {
    apr_uint32_t prev;
    apr_uint32_t next;
} hook_t;

/* Where a table's records keep their hooks for one kind of chain. */
typedef struct {
    char *base;
    apr_size_t stride;
} hooks_t;

#define HOOKS(table, field)                                                    \
    ((hooks_t){ (char *)&(table)->field, sizeof(*(table)) })

static inline hook_t *hook_at(hooks_t hooks, apr_uint32_t index)
{
    return (hook_t *)(hooks.base + index * hooks.stride);
}

static inline void chain_append(chain_t *chain, hooks_t hooks,
                                apr_uint32_t index)
{
    *hook_at(hooks, index) = (hook_t){ .prev = chain->last };
    *(chain->last ? &hook_at(hooks, chain->last)->next : &chain->first) = index;
    chain->last = index;
}

static inline void chain_remove(chain_t *chain, hooks_t hooks,
                                apr_uint32_t index)
{
    hook_t hook = *hook_at(hooks, index);

    *(hook.prev ? &hook_at(hooks, hook.prev)->next : &chain->first) = hook.next;
    *(hook.next ? &hook_at(hooks, hook.next)->prev : &chain->last) = hook.prev;
}

/* A table's free records. */
typedef struct {
    apr_uint32_t free;
    apr_uint32_t used; /* no later record is in use */
} stock_t;

static inline apr_uint32_t stock_take(stock_t *stock, hooks_t hooks)
{
    apr_uint32_t index = stock->free;

    if (!index) {
        return ++stock->used;
    }
    stock->free = hook_at(hooks, index)->next;
    return index;
}

static inline void stock_give(stock_t *stock, hooks_t hooks, apr_uint32_t index)
{
    hook_at(hooks, index)->next = stock->free;
    stock->free = index;
}

#endif
