/* SPDX-License-Identifier: Apache-2.0 */
/* APR keeps a destroyed pool's blocks for reuse, where no checker sees a use
 * after free. Preloaded into httpd, this has each block come from malloc() and
 * go back at once. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include <apr_pools.h>

#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* A block starts this far past a boundary, and so is never taken for a page. */
#define BOUNDARY 32
#define OFFSET 16

/* NOLINTBEGIN: these take the names and types of what they replace. */
#define NEXT(name) (__extension__(__typeof__(&name)) dlsym(RTLD_NEXT, #name))

apr_status_t apr_pool_create_ex(apr_pool_t **pool, apr_pool_t *parent,
                                apr_abortfunc_t abort_fn,
                                apr_allocator_t *allocator)
{
    apr_status_t rv =
        NEXT(apr_pool_create_ex)(pool, parent, abort_fn, allocator);

    if (rv == APR_SUCCESS) {
        apr_allocator_max_free_set(apr_pool_allocator_get(*pool), 1);
    }
    return rv;
}

/* Debian's APR maps its blocks. */
void *mmap(void *at, size_t size, int may, int how, int fd, off_t offset)
{
    Dl_info caller;
    void *block;

    if (how != (MAP_PRIVATE | MAP_ANONYMOUS)
        || !dladdr(__builtin_return_address(0), &caller)
        || !strstr(caller.dli_fname, "/libapr-")) {
        return NEXT(mmap)(at, size, may, how, fd, offset);
    }
    return posix_memalign(&block, BOUNDARY, OFFSET + size) == 0
               ? (char *)block + OFFSET
               : MAP_FAILED;
}

int munmap(void *at, size_t size)
{
    if ((uintptr_t)at % BOUNDARY != OFFSET) {
        return NEXT(munmap)(at, size);
    }
    free((char *)at - OFFSET);
    return 0;
}
/* NOLINTEND */
