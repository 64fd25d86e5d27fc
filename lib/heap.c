/* SPDX-License-Identifier: Apache-2.0 */
#include "heap.h"

#include "atomic.h"

#include <stdlib.h>

#define MIN_ROOM 64
/* Four children halve the depth, and are fetched from memory together. */
#define WAYS 4
/* About this many entries at the top stay in the nearest cache. */
#define CACHED 256

/* Without branches, which would be mispredicted half of the time. */
static inline bool precedes(const heap_entry_t *a, const heap_entry_t *b)
{
    return (apr_int64_t)a->priority + (a->serial < b->serial) > b->priority;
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
static inline void rise(heap_entry_t *entries, apr_size_t index,
                        heap_entry_t entry)
{
    while (index > 0 && precedes(&entry, &entries[(index - 1) / WAYS])) {
        entries[index] = entries[(index - 1) / WAYS];
        index = (index - 1) / WAYS;
    }
    entries[index] = entry;
}

bool heap_reserve(heap_t *heap)
{
    return heap->count < heap->room
           || resize(heap, heap->room ? heap->room * 2 : MIN_ROOM);
}

void heap_push(heap_t *heap, const job_t *job, int priority)
{
    rise(heap->entries, heap->count++,
         (heap_entry_t){ *job, heap->pushed++, priority });
}

static inline apr_size_t earlier(const heap_entry_t *entries, apr_size_t a,
                                 apr_size_t b)
{
    return a + (b - a) * precedes(&entries[b], &entries[a]);
}

/* Which starts first of the siblings from `first` that lie before `end`. */
static inline apr_size_t earliest(const heap_entry_t *entries, apr_size_t first,
                                  apr_size_t end)
{
    apr_size_t best = first;

    if (first + WAYS <= end) {
        return earlier(entries, earlier(entries, first, first + 1),
                       earlier(entries, first + 2, first + 3));
    }
    while (++first < end) {
        best = earlier(entries, best, first);
    }
    return best;
}

/* Ask for the children of a set of siblings, before it is known whose are
 * needed. */
static inline void prefetch_children(const heap_entry_t *entries,
                                     apr_size_t first)
{
    const char *start = (const char *)&entries[WAYS * first + 1];

    for (apr_size_t at = 0; at <= sizeof(*entries) * WAYS * WAYS;
         at += CACHE_LINE) {
        __builtin_prefetch(start + at);
    }
}

void heap_take(heap_t *heap, apr_size_t index, job_t *job)
{
    heap_entry_t *entries = heap->entries;
    apr_size_t last = --heap->count;

    *job = entries[index].job;
    if (index < last) {
        /* The gap sinks to a leaf, where the last entry most likely belongs. */
        for (apr_size_t child = WAYS * index + 1; child < last;
             child = WAYS * index + 1) {
            if (child > CACHED && WAYS * (child + WAYS) < last) {
                prefetch_children(entries, child);
            }
            child = earliest(entries, child, last);
            entries[index] = entries[child];
            index = child;
        }
        rise(entries, index, entries[last]);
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
