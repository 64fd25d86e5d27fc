/* SPDX-License-Identifier: Apache-2.0 */
/* Spare blocks for futures. Past its first few blocks, malloc() takes a lock
 * each way, which is as much again as a future's own work.
 *
 * A thread keeps up to two magazines of blocks of each size, and trades whole
 * magazines with a small depot, so that those which workers free come back to
 * submitters. The blocks are malloc()'s, and the surplus goes back to it. */
#ifndef TPOOL_CACHE_H
#define TPOOL_CACHE_H

#include <apr.h>

/* The bin for a size, which must be under 248 bytes. Bin 0 is for blocks that
 * came straight from malloc(). */
#define CACHE_BIN(size) (((size) + 7) / 16)
#define CACHE_BINS 16

/* NULL if memory runs out. */
void *cache_take(unsigned bin);

/* Any thread may give back any block. */
void cache_give(void *block, unsigned bin);

#endif
