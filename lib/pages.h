/* SPDX-License-Identifier: Apache-2.0 */
/* The pages that hold a queue. A page stays readable until pages_destroy(),
 * even when its memory has gone back to the system, so a thread that holds a
 * stale pointer to one reads stale values or zeroes. The caller serialises. */
#ifndef TPOOL_PAGES_H
#define TPOOL_PAGES_H

#include <apr.h>

/* Producers and consumers meet at the queue's lock once a page, which costs
 * several transfers of cache lines. */
#define PAGES_MIN_SIZE 16384

/* Each extent is at least as large as all before it. */
#define PAGES_EXTENTS 28

typedef struct {
    apr_size_t size;  /* of a page: a multiple of the system's */
    apr_size_t first; /* pages in the first extent */
    apr_size_t used;  /* pages handed out since the last reset */
    char *kept;       /* the page that the last reset spared */
    char *extents[PAGES_EXTENTS];
} pages_t;

/* `bytes` is the address space to reserve with the first page. */
void pages_init(pages_t *pages, apr_size_t bytes);

/* A page, or NULL. It is zeroed, or under mlockall() wholly as it was left. */
void *pages_take(pages_t *pages);

/* Take back every page but one, and return their memory to the system. */
void pages_reset(pages_t *pages, void *keep);

void pages_destroy(pages_t *pages);

#endif
