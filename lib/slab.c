/* SPDX-License-Identifier: Apache-2.0 */
#include "slab.h"

#include "spin.h"

#include <pthread.h>
#include <stddef.h>
#include <stdlib.h>
#include <sys/queue.h>

/* Its cells follow it, from the next cache line. All under `lock`. */
typedef struct slab_t {
    LIST_ENTRY(slab_t) link; /* in `partial`, while it has spares */
    spare_t *spares;
    unsigned count; /* of those */
} slab_t;

typedef struct {
    slab_t *slab;
    _Alignas(atomic_u64) spare_t block;
} cell_t;

static atomic_u32 lock;
static LIST_HEAD(, slab_t) partial[SLAB_BINS];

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

/* Every block of a new slab, lowest first. */
static spare_t *cut(unsigned bin)
{
    apr_size_t stride = offsetof(cell_t, block) + SLAB_BLOCK_SIZE(bin);
    slab_t *slab = malloc(sizeof(*slab) + CACHE_LINE + SLAB_BLOCKS * stride);
    spare_t *list;
    spare_t **end = &list;
    char *cells;

    if (!slab) {
        return NULL;
    }
    *slab = (slab_t){ .count = 0 };
    cells = (char *)(slab + 1);
    cells += -(apr_uintptr_t)cells % CACHE_LINE;
    for (apr_size_t i = 0; i < SLAB_BLOCKS; i++) {
        cell_t *cell = (cell_t *)(cells + i * stride);

        cell->slab = slab;
        *end = &cell->block;
        end = &cell->block.next;
    }
    *end = NULL;
    return list;
}

spare_t *slab_take(unsigned bin, unsigned *count)
{
    spare_t *list = NULL;
    slab_t *slab;

    *count = SLAB_BLOCKS;
    lock_slabs();
    slab = LIST_FIRST(&partial[bin]);
    if (slab) {
        LIST_REMOVE(slab, link);
        list = slab->spares;
        *count = slab->count;
        *slab = (slab_t){ .count = 0 };
    }
    unlock_slabs();
    return list ? list : cut(bin);
}

void slab_give(spare_t *list, unsigned bin)
{
    LIST_HEAD(, slab_t) unused = { NULL };
    slab_t *slab;

    lock_slabs();
    while (list) {
        spare_t *spare = list;

        list = spare->next;
        slab = ((cell_t *)((char *)spare - offsetof(cell_t, block)))->slab;
        spare->next = slab->spares;
        slab->spares = spare;
        if (++slab->count == 1) {
            LIST_INSERT_HEAD(&partial[bin], slab, link);
        }
        else if (slab->count == SLAB_BLOCKS) {
            LIST_REMOVE(slab, link);
            LIST_INSERT_HEAD(&unused, slab, link);
        }
    }
    unlock_slabs();
    for (slab_t *next = LIST_FIRST(&unused); (slab = next) != NULL;) {
        next = LIST_NEXT(slab, link);
        free(slab);
    }
}
