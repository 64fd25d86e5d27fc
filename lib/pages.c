/* SPDX-License-Identifier: Apache-2.0 */
#include "pages.h"

#include <apr_general.h>
#include <sys/mman.h>
#include <unistd.h>

static apr_size_t extent_bytes(const pages_t *pages, int extent)
{
    return (pages->first << extent) * pages->size;
}

void pages_init(pages_t *pages, apr_size_t bytes)
{
    apr_size_t size =
        APR_ALIGN(PAGES_MIN_SIZE, (apr_size_t)sysconf(_SC_PAGESIZE));

    *pages = (pages_t){ .size = size, .first = bytes / size + 4 };
}

static char *page_at(pages_t *pages, apr_size_t index)
{
    int extent = 0;

    while (index >= pages->first << extent) {
        index -= pages->first << extent;
        if (++extent == PAGES_EXTENTS) {
            return NULL;
        }
    }
    if (!pages->extents[extent]) {
        void *memory =
            mmap(NULL, extent_bytes(pages, extent), PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

        if (memory == MAP_FAILED) {
            return NULL;
        }
        /* A huge page would make a short queue cost megabytes. */
        madvise(memory, extent_bytes(pages, extent), MADV_NOHUGEPAGE);
        pages->extents[extent] = memory;
    }
    return pages->extents[extent] + index * pages->size;
}

void *pages_take(pages_t *pages)
{
    char *page;

    do {
        page = page_at(pages, pages->used);
        if (!page) {
            return NULL;
        }
        pages->used++;
    } while (page == pages->kept);
    return page;
}

void pages_reset(pages_t *pages, void *keep)
{
    for (int i = 0; i < PAGES_EXTENTS && pages->extents[i]; i++) {
        char *start = pages->extents[i];
        apr_size_t bytes = extent_bytes(pages, i);
        apr_size_t before = (apr_uintptr_t)keep - (apr_uintptr_t)start;

        if (before < bytes) {
            madvise(start, before, MADV_DONTNEED);
            start += before + pages->size;
            bytes -= before + pages->size;
        }
        madvise(start, bytes, MADV_DONTNEED);
    }
    pages->kept = keep;
    pages->used = 0;
}

void pages_destroy(pages_t *pages)
{
    for (int i = 0; i < PAGES_EXTENTS && pages->extents[i]; i++) {
        munmap(pages->extents[i], extent_bytes(pages, i));
    }
}
