/* SPDX-License-Identifier: Apache-2.0 */
#include "heap.h"

#include <stdlib.h>

#define MIN_ROOM 64

static bool precedes(const heap_entry_t *a, const heap_entry_t *b)
{
    return a->priority != b->priority ? a->priority > b->priority
                                      : a->serial < b->serial;
}

static int compare(const void *a, const void *b)
{
    return (int)precedes(b, a) - (int)precedes(a, b);
}

static bool resize(heap_t *heap, apr_size_t room)
{
    heap_entry_t *entries = reallocarray(heap->entries, room, sizeof(*entries));

    if (!entries) {
        return false;
    }
    heap->entries = entries;
    heap->room = room;
    return true;
}

/* Put an entry in the gap at `index`, or as far above it as it belongs. */
static void rise(heap_t *heap, apr_size_t index, heap_entry_t entry)
{
    while (index > 0 && precedes(&entry, &heap->entries[(index - 1) / 2])) {
        heap->entries[index] = heap->entries[(index - 1) / 2];
        index = (index - 1) / 2;
    }
    heap->entries[index] = entry;
}

bool heap_push(heap_t *heap, const job_t *job, int priority)
{
    if (heap->count == heap->room
        && !resize(heap, heap->room ? heap->room * 2 : MIN_ROOM)) {
        return false;
    }
    rise(heap, heap->count++, (heap_entry_t){ *job, heap->pushed++, priority });
    return true;
}

void heap_take(heap_t *heap, apr_size_t index, job_t *job)
{
    heap_entry_t *entries = heap->entries;
    apr_size_t last = --heap->count;

    *job = entries[index].job;
    if (index < last) {
        /* The gap sinks to a leaf, where the last entry most likely belongs. */
        for (apr_size_t child = 2 * index + 1; child < last;
             child = 2 * index + 1) {
            child += child + 1 < last
                     && precedes(&entries[child + 1], &entries[child]);
            entries[index] = entries[child];
            index = child;
        }
        rise(heap, index, entries[last]);
    }
    if (heap->room > MIN_ROOM && heap->count < heap->room / 4) {
        resize(heap, heap->room / 2);
    }
}

apr_size_t heap_oldest(const heap_t *heap)
{
    apr_size_t oldest = 0;

    for (apr_size_t i = 1; i < heap->count; i++) {
        if (heap->entries[i].serial < heap->entries[oldest].serial) {
            oldest = i;
        }
    }
    return oldest;
}

apr_size_t heap_sweep(heap_t *heap, sweep_fn visit, void *baton)
{
    apr_size_t count = heap->count;
    unsigned verdict = SWEEP_KEEP;

    if (count == 0) {
        return 0;
    }
    /* A sorted array is a heap, and stays one when entries leave it. */
    qsort(heap->entries, count, sizeof(*heap->entries), compare);
    heap->count = 0;
    for (apr_size_t i = 0; i < count; i++) {
        verdict = verdict & SWEEP_STOP ? SWEEP_STOP
                                       : visit(&heap->entries[i].job, baton);
        if (!(verdict & SWEEP_REMOVE)) {
            heap->entries[heap->count++] = heap->entries[i];
        }
    }
    return count - heap->count;
}

void heap_destroy(heap_t *heap)
{
    free(heap->entries);
}
