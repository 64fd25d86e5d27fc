/* SPDX-License-Identifier: Apache-2.0 */
/* A stash: bytes held for a slow client, first in, first out. The oldest are in
 * memory, and the rest in a temporary file that has no name. One thread at a
 * time may use a stash; it takes nothing from an APR pool, so any thread. */
#ifndef TPOOL_STASH_H
#define TPOOL_STASH_H

#include "crew.h"

#define STASH_MEMORY 65536

/* Zeroes are an empty stash. */
typedef struct {
    char *memory;
    apr_size_t start;
    apr_size_t end;

    /* The file is a ring, so that there is room again as soon as any is read.
     */
    int fd;
    apr_off_t capacity; /* 0 while there is no file */
    apr_off_t extent;   /* the file's size */
    apr_off_t head;
    apr_off_t length;
    int barred; /* no file is to be had */
} stash_t;

/* In child_init. */
void stash_init(census_t *census, apr_pool_t *pchild);

census_t *stash_census(void);

/* Ask to be one of the child's host.stashes requests that hold bytes. */
int stash_claim(void);
void stash_unclaim(void);

/* Returns how many bytes it took, which is some if it was empty. */
apr_size_t stash_put(stash_t *stash, const char *data, apr_size_t length,
                     const conn_rec *c);

/* The oldest bytes of a stash that has some, valid until the next call. */
apr_status_t stash_peek(stash_t *stash, const char **data, apr_size_t *length);

/* Forget so many of those that stash_peek() gave. */
void stash_drop(stash_t *stash, apr_size_t length);

apr_off_t stash_length(const stash_t *stash);

void stash_clear(stash_t *stash);

#endif
