/* SPDX-License-Identifier: Apache-2.0 */
/* One sample of one work. Each work returns its figure. */
#ifndef BENCH_TRIAL_H
#define BENCH_TRIAL_H

#include "peer.h"

#include <tpool.h>

#define OK(call) require((call) == APR_SUCCESS, #call)

typedef struct {
    const peer_t *peer;
    shape_t shape;
    double seconds;
    apr_pool_t *p; /* cleared after the sample */
} trial_t;

typedef struct {
    const char *name;
    double (*run)(const trial_t *trial);
} work_t;

/* Each ends with a NULL name. */
extern const work_t common_works[];  /* for any peer */
extern const work_t feature_works[]; /* for libtpool alone */
extern const work_t wait_works[];    /* the same */

/* A step that does nothing. */
apr_status_t pass_on(void *baton, void *value, void **result);

/* A libtpool pool with all of its threads started. */
tpool_t *start_tpool(unsigned workers, apr_size_t queue_size,
                     tpool_order_e order, apr_pool_t *p);

/* Keep each of a pool's workers in a task, until workers_release(). */
void workers_hold(const trial_t *trial, void *pool);
void workers_release(const trial_t *trial);

#endif
