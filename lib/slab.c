/* SPDX-License-Identifier: Apache-2.0 */
#include "slab.h"

#include "spin.h"

#include <pthread.h>
#include <stddef.h>
#include <stdlib.h>
#include <sys/queue.h>

/* Wholly free slabs that each bin keeps. */
#define KEPT 32
#define ALL_FREE APR_UINT64_MAX

_Static_assert(
    SLAB_BLOCKS == 64 && CACHE_LINE >= 64,
    "`spares` has a bit for each block, and `home` room for its index");

/* It starts a cache line, and its cells follow from the next. */
typedef struct slab_t {
    _Alignas(CACHE_LINE) LIST_ENTRY(slab_t) link; /* while it has spares */
    apr_uint64_t spares;                          /* a bit for each */
    void *memory;                                 /* for free() */
} slab_t;

typedef struct {
    char *home; /* its slab's address, plus its index there */
    _Alignas(atomic_u64) spare_t block;
} cell_t;

typedef LIST_HEAD(, slab_t) slabs_t;

/* Over these, and every slab's `link` and `spares`. */
static atomic_u32 lock;
static struct {
    slabs_t slabs;
    unsigned unused; /* of those, the wholly free */
} stocks[SLAB_BINS];

static void lock_slabs(void)
{
    spin_lock(&lock);
}

static void unlock_slabs(void)
{
    spin_unlock(&lock);
}

/* A child must not inherit the lock from a thread that it lacks. */
static __attribute__((constructor)) void guard_forks(void)
{
    pthread_atfork(lock_slabs, unlock_slabs, unlock_slabs);
}

static apr_size_t stride_of(unsigned bin)
{
    return offsetof(cell_t, block) + SLAB_BLOCK_SIZE(bin);
}

static slab_t *create(unsigned bin)
{
    char *memory =
        malloc(CACHE_LINE + sizeof(slab_t) + SLAB_BLOCKS * stride_of(bin));
    slab_t *slab;

    if (!memory) {
        return NULL;
    }
    slab = (slab_t *)(memory + -(apr_uintptr_t)memory % CACHE_LINE);
    *slab = (slab_t){ .memory = memory };
    return slab;
}

/* Some of a slab's blocks, lowest first. */
static spare_t *list_of(slab_t *slab, apr_uint64_t spares, unsigned bin,
                        unsigned *count)
{
    spare_t *list;
    spare_t **end = &list;
    unsigned listed = 0;

    for (; spares; spares &= spares - 1, listed++) {
        apr_size_t index = (apr_size_t)__builtin_ctzll(spares);
        cell_t *cell = (cell_t *)((char *)(slab + 1) + index * stride_of(bin));

        /* Other cores had these last: fetch them all at once. */
        prefetch_to_write(cell);
        prefetch_to_write((char *)cell + stride_of(bin) - 1);
        cell->home = (char *)slab + index;
        *end = &cell->block;
        end = &cell->block.next;
    }
    *end = NULL;
    *count = listed;
    return list;
}

spare_t *slab_take(unsigned bin, unsigned *count)
{
    apr_uint64_t spares = ALL_FREE;
    slab_t *slab;

    lock_slabs();
    slab = LIST_FIRST(&stocks[bin].slabs);
    if (slab) {
        LIST_REMOVE(slab, link);
        spares = slab->spares;
        slab->spares = 0;
        stocks[bin].unused -= spares == ALL_FREE;
    }
    unlock_slabs();
    if (!slab) {
        slab = create(bin);
    }
    return slab ? list_of(slab, spares, bin, count) : NULL;
}

static void free_all(slabs_t *slabs)
{
    slab_t *slab;

    for (slab_t *next = LIST_FIRST(slabs); (slab = next) != NULL;) {
        next = LIST_NEXT(slab, link);
        free(slab->memory);
    }
}

static void discard(slab_t *slab, unsigned bin, slabs_t *surplus)
{
    stocks[bin].unused--;
    LIST_REMOVE(slab, link);
    LIST_INSERT_HEAD(surplus, slab, link);
}

static apr_uintptr_t home_of(const spare_t *spare)
{
    return (apr_uintptr_t)((const cell_t *)((const char *)spare
                                            - offsetof(cell_t, block)))
        ->home;
}

void slab_give(spare_t *list, unsigned bin)
{
    slabs_t surplus = { NULL };

    lock_slabs();
    while (list) {
        apr_uintptr_t home = home_of(list);
        slab_t *slab = (slab_t *)(home - home % CACHE_LINE);
        apr_uint64_t spares = 0;

        do {
            spares |= (apr_uint64_t)1 << home % CACHE_LINE;
            list = list->next;
        } while (list
                 && (home = home_of(list)) - (apr_uintptr_t)slab < CACHE_LINE);
        if (!slab->spares) {
            LIST_INSERT_HEAD(&stocks[bin].slabs, slab, link);
        }
        slab->spares |= spares;
        if (slab->spares == ALL_FREE && ++stocks[bin].unused > KEPT) {
            discard(slab, bin, &surplus);
        }
    }
    unlock_slabs();
    free_all(&surplus);
}

void slab_trim(void)
{
    slabs_t surplus = { NULL };
    slab_t *slab;

    lock_slabs();
    for (unsigned bin = 0; bin < SLAB_BINS; bin++) {
        for (slab_t *next = LIST_FIRST(&stocks[bin].slabs);
             (slab = next) != NULL;) {
            next = LIST_NEXT(slab, link);
            if (slab->spares == ALL_FREE) {
                discard(slab, bin, &surplus);
            }
        }
    }
    unlock_slabs();
    free_all(&surplus);
}
