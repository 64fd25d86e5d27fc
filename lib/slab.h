/* SPDX-License-Identifier: Apache-2.0 */
/* Blocks of one size, cut from a single allocation, so that a burst of futures
 * costs one malloc() and one free() for each slab. A slab's free blocks are
 * handed out together and lowest first, in whatever order they came back, so
 * futures that are made in a row lie in a row, and can be fetched ahead.
 *
 * A slab goes back to malloc() with its last block, but for a few of each size.
 * Any thread may call these. */
#ifndef TPOOL_SLAB_H
#define TPOOL_SLAB_H

#include <apr.h>

#define SLAB_BLOCKS 64

/* In bytes: how far ahead a walk over blocks that lie in a row fetches them. */
#define SLAB_LOOKAHEAD 2048

/* The bin for a size, which must be under 248 bytes, and the reverse. The sizes
 * leave nothing unused beside the word that precedes each block. */
#define SLAB_BIN(size) (((size) + 7) / 16)
#define SLAB_BLOCK_SIZE(bin) (16 * (apr_size_t)(bin) + 8)
#define SLAB_BINS 16

/* A free block, in a list. */
typedef struct spare_t {
    struct spare_t *next;
} spare_t;

/* A list of `*count` blocks, SLAB_BLOCKS at most; NULL if memory runs out. */
spare_t *slab_take(unsigned bin, unsigned *count);

/* Take back a list of blocks of one bin, from any slabs. */
void slab_give(spare_t *list, unsigned bin);

/* Free the slabs that are kept though wholly free. */
void slab_trim(void);

#endif
