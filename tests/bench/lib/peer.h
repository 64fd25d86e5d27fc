/* SPDX-License-Identifier: Apache-2.0 */
/* What the benchmark asks of each pool that is not Java's. */
#ifndef BENCH_PEER_H
#define BENCH_PEER_H

#include "task.h"

#include <apr_pools.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The most futures in one call(). */
#define BATCH 1000

typedef struct {
    unsigned producers;
    unsigned workers;
    unsigned items; /* the queue's bound, for the pools that have one */
} shape_t;

typedef struct {
    const char *name;
    void *(*start)(const shape_t *shape, apr_pool_t *p);
    /* Submit a task so many times, waiting while the queue is full. */
    void (*post)(void *pool, task_t *task, unsigned times);
    /* The same with futures, and wait for each. NULL if it has no futures. */
    void (*call)(void *pool, task_t *task, unsigned times);
    /* The calling thread will post no more. May be NULL. */
    void (*leave)(void *pool);
    /* Every task has run. May be NULL. */
    void (*stop)(void *pool);
} peer_t;

extern const peer_t peer_tpool;
extern const peer_t peer_apr;
extern const peer_t peer_asio;
extern const peer_t peer_glib;
extern const peer_t peer_tbb;
extern const peer_t peer_tbb_group;
extern const peer_t peer_uv;

#ifdef __cplusplus
}
#endif

#endif
