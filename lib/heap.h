/* SPDX-License-Identifier: Apache-2.0 */
/* Jobs by priority, oldest first within one. The caller serialises. */
#ifndef TPOOL_HEAP_H
#define TPOOL_HEAP_H

#include "job.h"

#include <stdbool.h>

typedef struct {
    apr_uint64_t rank; /* lowest first: its priority, above its serial */
    job_t job;
} heap_entry_t;

/* All zeroes is an empty heap. */
typedef struct {
    heap_entry_t *entries;
    apr_size_t count;
    apr_size_t room;
    apr_uint64_t pushed;
    apr_uint32_t serial; /* of the next entry */
} heap_t;

/* Make room for one more job. False if memory runs out. */
bool heap_reserve(heap_t *heap);

/* The room must be reserved. */
void heap_push(heap_t *heap, const job_t *job, int priority);

/* Remove the entry at an index. The next to start is at 0. */
void heap_take(heap_t *heap, apr_size_t index, job_t *job);

/* The index of the entry that has waited longest, found by a scan. */
apr_size_t heap_oldest(const heap_t *heap);

/* Visit jobs in starting order. Returns how many were removed. */
apr_size_t heap_sweep(heap_t *heap, sweep_fn visit, void *baton);

void heap_destroy(heap_t *heap);

#endif
