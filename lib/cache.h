/* SPDX-License-Identifier: Apache-2.0 */
/* Spare blocks for futures and their listeners. Past its first few blocks,
 * malloc() takes a lock each way, which is as much again as a future's work.
 *
 * A thread keeps up to two magazines of blocks of each size. The surplus goes
 * back to the slabs, so the blocks that workers free come back to submitters.
 */
#ifndef TPOOL_CACHE_H
#define TPOOL_CACHE_H

#include "slab.h"
#include "spin.h"

#include <stdlib.h>

/* A kept block would hide its misuse from AddressSanitizer. */
#ifdef __SANITIZE_ADDRESS__
#define CACHE_ENABLED false
#else
#define CACHE_ENABLED true
#endif

/* One thread's blocks of one size. */
typedef struct {
    spare_t *open;
    spare_t *full;
    unsigned room; /* in `open`; 0 also until it is first used */
} bin_t;

extern _Thread_local bin_t cache_bins[SLAB_BINS] HIDDEN;

/* The slow parts of the inline functions below. */
void *cache_reload_and_pop(bin_t *own, unsigned bin);
void cache_make_room_and_push(bin_t *own, void *block, unsigned bin);

static inline void *cache_pop(bin_t *own)
{
    spare_t *spare = own->open;

    own->open = spare->next;
    own->room++;
    prefetch_to_write(own->open);
    return spare;
}

static inline void cache_push(bin_t *own, spare_t *spare)
{
    spare->next = own->open;
    own->open = spare;
    own->room--;
}

/* This thread's bin. Finding it is a call, so a loop does that once. */
static inline bin_t *cache_bin(unsigned bin)
{
    return thread_own(&cache_bins[bin]);
}

/* NULL if memory runs out. */
static inline void *cache_take(unsigned bin)
{
    bin_t *own = cache_bin(bin);

    if (!CACHE_ENABLED) {
        return malloc(SLAB_BLOCK_SIZE(bin));
    }
    return LIKELY(own->open) ? cache_pop(own) : cache_reload_and_pop(own, bin);
}

/* As cache_give(), with `own` from cache_bin(). */
static inline void cache_give_to(bin_t *own, void *block, unsigned bin)
{
    if (!CACHE_ENABLED || UNLIKELY(bin == 0)) {
        free(block);
    }
    else if (LIKELY(own->room > 0)) {
        cache_push(own, block);
    }
    else {
        cache_make_room_and_push(own, block, bin);
    }
}

/* Any thread may give back any block. Bin 0 is for those that came straight
 * from malloc(). */
static inline void cache_give(void *block, unsigned bin)
{
    cache_give_to(cache_bin(bin), block, bin);
}

#endif
