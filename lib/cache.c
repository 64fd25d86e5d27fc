/* SPDX-License-Identifier: Apache-2.0 */
#include "cache.h"

#include <pthread.h>

/* Blocks in a full magazine. */
#define MAGAZINE SLAB_BLOCKS

_Thread_local bin_t cache_bins[SLAB_BINS];

static pthread_key_t at_thread_exit;
static bool have_key;

static void empty_bins(void *unused)
{
    (void)unused;
    for (unsigned bin = 0; bin < SLAB_BINS; bin++) {
        if (cache_bins[bin].open || cache_bins[bin].full) {
            slab_give(cache_bins[bin].open, bin);
            slab_give(cache_bins[bin].full, bin);
        }
        cache_bins[bin] = (bin_t){ 0 };
    }
}

static __attribute__((constructor)) void load(void)
{
    have_key = pthread_key_create(&at_thread_exit, empty_bins) == 0;
}

/* No thread may call into the library once it is unloaded. */
static __attribute__((destructor)) void unload(void)
{
    if (have_key) {
        pthread_key_delete(at_thread_exit);
    }
    empty_bins(NULL);
    slab_trim();
}

/* Whether this thread's bins will be emptied when it ends. */
static bool may_keep(void)
{
    return have_key && pthread_setspecific(at_thread_exit, cache_bins) == 0;
}

void *cache_reload_and_pop(bin_t *own, unsigned bin)
{
    unsigned count = MAGAZINE;
    spare_t *magazine = own->full ? own->full : slab_take(bin, &count);

    if (!magazine) {
        return NULL;
    }
    if (!own->full && !may_keep()) {
        slab_give(magazine->next, bin);
        return magazine;
    }
    *own = (bin_t){ .open = magazine, .room = MAGAZINE - count };
    return cache_pop(own);
}

/* Replace a full magazine with an empty one, if blocks may be kept. */
void cache_make_room_and_push(bin_t *own, void *block, unsigned bin)
{
    spare_t *spare = block;

    if (!may_keep()) {
        spare->next = NULL;
        slab_give(spare, bin);
        return;
    }
    if (own->full) {
        slab_give(own->full, bin);
    }
    *own = (bin_t){ .full = own->open, .room = MAGAZINE };
    cache_push(own, spare);
}
