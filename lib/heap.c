/* SPDX-License-Identifier: Apache-2.0 */
#include "heap.h"

#include "spin.h"

#include <limits.h>
#include <stdlib.h>

#define MIN_ROOM 1024
#define LOOKAHEAD 1024 /* bytes */
/* Half of the serials, so that renumbering is rare. */
#define MAX_ROOM ((apr_size_t)1 << 31)
/* Four children halve the depth, and are fetched from memory together. */
#define WAYS 4
/* About this many entries at the top stay in the nearest cache. */
#define CACHED 256

static int by_rank(const void *a, const void *b)
{
    apr_uint64_t first = ((const heap_entry_t *)a)->rank;
    apr_uint64_t second = ((const heap_entry_t *)b)->rank;

    return (first > second) - (first < second);
}

static apr_uint32_t serial_of(const heap_entry_t *entry)
{
    return (apr_uint32_t)entry->rank;
}

static int by_serial(const void *a, const void *b)
{
    return (serial_of(a) > serial_of(b)) - (serial_of(a) < serial_of(b));
}

/* A sorted array is a heap, and stays one when entries leave it. */
static void sort(heap_t *heap, int (*compare)(const void *, const void *))
{
    qsort(heap->entries, heap->count, sizeof(*heap->entries), compare);
}

/* The serials have run out: start them again, in the same order. */
static void renumber(heap_t *heap)
{
    sort(heap, by_serial);
    for (heap->serial = 0; heap->serial < heap->count; heap->serial++) {
        heap_entry_t *entry = &heap->entries[heap->serial];

        entry->rank -= serial_of(entry) - heap->serial;
    }
    sort(heap, by_rank);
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
    while (index > 0 && entry.rank < entries[(index - 1) / WAYS].rank) {
        entries[index] = entries[(index - 1) / WAYS];
        index = (index - 1) / WAYS;
    }
    entries[index] = entry;
}

bool heap_reserve(heap_t *heap)
{
    return heap->count < heap->room
           || (heap->room < MAX_ROOM
               && resize(heap, heap->room ? heap->room * 2 : MIN_ROOM));
}

void heap_push(heap_t *heap, const job_t *job, int priority)
{
    apr_uint64_t rank = (apr_uint64_t)((apr_int64_t)INT_MAX - priority) << 32;

    if (heap->serial == APR_UINT32_MAX) {
        renumber(heap);
    }
    heap->pushed++;
    /* Workers had these lines last. */
    prefetch_to_write((char *)&heap->entries[heap->count] + LOOKAHEAD);
    rise(heap->entries, heap->count++,
         (heap_entry_t){ rank | heap->serial++, *job });
}

/* Which starts first of the siblings from `first` that lie before `end`. */
static inline apr_size_t earliest(const heap_entry_t *entries, apr_size_t first,
                                  apr_size_t end)
{
    const heap_entry_t *at = &entries[first];
    apr_size_t best = first;

    /* Without branches, which would be mispredicted half of the time. */
    if (first + WAYS <= end) {
        apr_size_t left = at[1].rank < at[0].rank;
        apr_size_t right = 2 + (at[3].rank < at[2].rank);
        apr_uint64_t of_left =
            at[1].rank < at[0].rank ? at[1].rank : at[0].rank;
        apr_uint64_t of_right =
            at[3].rank < at[2].rank ? at[3].rank : at[2].rank;

        return first
               + (left ^ ((left ^ right) & -(apr_size_t)(of_right < of_left)));
    }
    while (++first < end) {
        best = entries[first].rank < entries[best].rank ? first : best;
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
        if (serial_of(&heap->entries[i]) < serial_of(&heap->entries[oldest])) {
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
    sort(heap, by_rank);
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
