/* SPDX-License-Identifier: Apache-2.0 */
/* The tasks that every pool runs, and the count that shows that they ran. */
#ifndef BENCH_TASK_H
#define BENCH_TASK_H

#include <apr_errno.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    void (*body)(void); /* NULL in an empty task */
    sem_t *done;        /* NULL, or the future of a pool that has none */
} task_t;

/* A tpool_task_fn. */
apr_status_t task_run(void *task, void **result);

/* How many tasks this process has run. */
apr_uint64_t tasks_run(void);

/* Wait until that is `count`. */
void tasks_await(apr_uint64_t count);

/* Seconds on the monotonic clock. */
double now(void);

/* End the program unless the condition holds. */
static inline void require(bool condition, const char *what)
{
    if (!condition) {
        fprintf(stderr, "measure: failed at %s\n", what);
        _Exit(EXIT_FAILURE);
    }
}

#ifdef __cplusplus
}
#endif

#endif
