/* SPDX-License-Identifier: Apache-2.0 */
/* A queue of completions. The library's own belong to no APR pool. */
#ifndef TPOOL_COMPLETIONS_H
#define TPOOL_COMPLETIONS_H

#include "spin.h"
#include "tpool_invoke.h"

#include <sys/types.h>

typedef struct arrival_t arrival_t;

struct tpool_completions_t {
    pid_t process; /* set only if an APR pool owns it */
    atomic_u32 lock;
    atomic_u32 changes; /* takers sleep on it; written under `lock` */

    /* Under `lock`. */
    arrival_t *first;
    arrival_t **last;
    apr_size_t pending;
    apr_uint32_t sleepers;
    bool spin; /* as in the future that was added last */
    bool closed;
    bool orphaned; /* it has been released */
};

/* NULL if memory runs out. */
tpool_completions_t *completions_create(void);

/* The queue goes once none of its futures is pending. */
void completions_release(tpool_completions_t *queue);

#endif
