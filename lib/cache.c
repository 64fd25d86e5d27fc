/* SPDX-License-Identifier: Apache-2.0 */
#include "cache.h"

#include "spin.h"

#include <pthread.h>
#include <stdlib.h>

/* Blocks in a full magazine, and magazines of each size in the depot. */
#define MAGAZINE 64
#define SHELVES 32

/* A kept block would hide its misuse from AddressSanitizer. */
#ifdef __SANITIZE_ADDRESS__
#define ENABLED false
#else
#define ENABLED true
#endif

/* A magazine is a list of these. */
typedef struct spare_t {
    struct spare_t *next;
} spare_t;

typedef struct {
    spare_t *open;
    spare_t *full;
    unsigned short room;   /* in `open`; 0 also until it is first used */
    unsigned short passes; /* misses before the depot is searched again */
} bin_t;

static _Thread_local bin_t bins[CACHE_BINS];

/* It has no lock, which fork() could leave held. */
static _Atomic(spare_t *) depot[CACHE_BINS][SHELVES];

static pthread_key_t at_thread_exit;
static bool have_key;

static void discard(spare_t *magazine)
{
    while (magazine) {
        spare_t *next = magazine->next;

        free(magazine);
        magazine = next;
    }
}

static void deposit(spare_t *magazine, unsigned bin)
{
    for (int i = 0; i < SHELVES; i++) {
        spare_t *found = LOAD(&depot[bin][i], relaxed);

        /* Release: pairs with withdraw(). */
        if (!found && CAS(&depot[bin][i], &found, magazine, release, relaxed)) {
            return;
        }
    }
    discard(magazine);
}

/* A full magazine, or NULL. */
static spare_t *withdraw(unsigned bin)
{
    spare_t *magazine = NULL;

    for (int i = 0; i < SHELVES && !magazine; i++) {
        if (LOAD(&depot[bin][i], relaxed)) {
            /* Acquire: pairs with deposit(). */
            magazine = SWAP(&depot[bin][i], NULL, acquire);
        }
    }
    return magazine;
}

static void empty_bins(void *unused)
{
    (void)unused;
    for (bin_t *own = bins; own < bins + CACHE_BINS; own++) {
        discard(own->open);
        discard(own->full);
        *own = (bin_t){ 0 };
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
    for (unsigned bin = 0; bin < CACHE_BINS; bin++) {
        spare_t *magazine;

        while ((magazine = withdraw(bin)) != NULL) {
            discard(magazine);
        }
    }
}

/* Whether this thread's bins will be emptied when it ends. */
static bool may_keep(void)
{
    return ENABLED && have_key
           && pthread_setspecific(at_thread_exit, bins) == 0;
}

/* Replace an empty magazine with a full one, if there is one. */
static bool reload(bin_t *own, unsigned bin)
{
    if (own->full) {
        own->open = own->full;
        own->full = NULL;
    }
    else if (own->passes > 0) {
        own->passes--;
    }
    else if (may_keep()) {
        own->open = withdraw(bin);
        own->passes = own->open ? 0 : MAGAZINE;
    }
    if (own->open) {
        own->room = 0;
    }
    return own->open != NULL;
}

void *cache_take(unsigned bin)
{
    bin_t *own = &bins[bin];
    spare_t *spare;

    if (UNLIKELY(!own->open) && !reload(own, bin)) {
        /* These sizes leave nothing unused beside malloc()'s own word. */
        return malloc((apr_size_t)bin * 16 + 8);
    }
    spare = own->open;
    own->open = spare->next;
    own->room++;
    prefetch_to_write(own->open);
    return spare;
}

/* Replace a full magazine with an empty one, if blocks may be kept. */
static bool make_room(bin_t *own, unsigned bin)
{
    if (bin == 0 || !may_keep()) {
        return false;
    }
    if (own->full) {
        deposit(own->full, bin);
    }
    *own = (bin_t){ .full = own->open, .room = MAGAZINE };
    return true;
}

void cache_give(void *block, unsigned bin)
{
    bin_t *own = &bins[bin];
    spare_t *spare = block;

    if (UNLIKELY(own->room == 0) && !make_room(own, bin)) {
        free(block);
        return;
    }
    spare->next = own->open;
    own->open = spare;
    own->room--;
}
