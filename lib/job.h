/* SPDX-License-Identifier: Apache-2.0 */
/* A task as it travels through a pool. */
#ifndef TPOOL_JOB_H
#define TPOOL_JOB_H

#include "tpool_base.h"

typedef struct {
    tpool_task_fn
        fn; /* NULL: `arg` is a future, and the job holds a reference */
    void *arg;
    apr_time_t submitted; /* only in a pool that keeps histograms */
} job_t;

/* What a sweep of the queue does with a job. */
enum {
    SWEEP_KEEP = 0,
    SWEEP_REMOVE = 1,
    SWEEP_STOP = 2
};

/* Returns SWEEP_ flags. It runs under the queue's lock. */
typedef unsigned (*sweep_fn)(const job_t *job, void *baton);

#endif
