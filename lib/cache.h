/* SPDX-License-Identifier: Apache-2.0 */
/* Spare blocks for futures and their listeners. Past its first few blocks,
 * malloc() takes a lock each way, which is as much again as a future's work.
 *
 * A thread keeps up to two magazines of blocks of each size, and trades whole
 * magazines with a small depot, so that those which workers free come back to
 * submitters. The surplus goes back to the slabs that it was cut from. */
#ifndef TPOOL_CACHE_H
#define TPOOL_CACHE_H

#include "slab.h"

/* NULL if memory runs out. */
void *cache_take(unsigned bin);

/* Any thread may give back any block. Bin 0 is for those that came straight
 * from malloc(). */
void cache_give(void *block, unsigned bin);

#endif
