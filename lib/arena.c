/* SPDX-License-Identifier: Apache-2.0 */
#include "arena.h"

apr_pool_t *arena_create(void)
{
    apr_allocator_t *allocator;
    apr_pool_t *arena;

    /* If APR makes the allocator itself, a failure leaks it. */
    if (apr_allocator_create(&allocator) != APR_SUCCESS) {
        return NULL;
    }
    if (apr_pool_create_unmanaged_ex(&arena, NULL, allocator) != APR_SUCCESS) {
        apr_allocator_destroy(allocator);
        return NULL;
    }
    apr_allocator_owner_set(allocator, arena);
    return arena;
}

void *arena_take(apr_pool_t *p, apr_size_t size)
{
    void *memory = apr_palloc(p, size);
    apr_pool_t *spare;

    if (!memory || apr_pool_create(&spare, p) != APR_SUCCESS) {
        return NULL;
    }
    /* Its block stays with the allocator, which gives it to `p` if need be. */
    apr_pool_destroy(spare);
    return memory;
}
