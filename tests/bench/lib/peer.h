/* SPDX-License-Identifier: Apache-2.0 */
/* What the benchmark asks of each pool written in C. */
#ifndef BENCH_PEER_H
#define BENCH_PEER_H

#include <apr_pools.h>

/* For the pools that have a bound. Peer.java has the same. */
#define QUEUE_SIZE 65536

typedef struct {
    const char *name;
    /* A pool with all of its threads started. */
    void *(*start)(unsigned workers, apr_pool_t *p);
    /* Submit empty tasks, yielding while the queue is full. */
    void (*execute)(void *pool, unsigned count);
    /* Submit an empty task and wait for it. */
    void (*call)(void *pool);
    /* Wait for the `submitted` tasks, and stop the threads. */
    void (*finish)(void *pool, apr_uint64_t submitted);
} peer_t;

extern const peer_t peer_tpool;
extern const peer_t peer_tpool_unbounded;
extern const peer_t peer_apr;
extern const peer_t peer_glib;

/* End the program unless the condition holds. */
void require(int condition, const char *what);

#endif
