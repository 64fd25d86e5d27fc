/* SPDX-License-Identifier: Apache-2.0 */
/* The pools in which the calling thread's work has a place. */
#ifndef TPOOL_TENANCY_H
#define TPOOL_TENANCY_H

#include "pool.h"

typedef struct tenancy_t tenancy_t;
struct tenancy_t {
    const pool_t *pool;
    const tenancy_t *outer;
};

/* Bracket a handler or a task. */
void tenancy_begin(tenancy_t *tenancy, const pool_t *pool);
void tenancy_end(const tenancy_t *tenancy);

/* Whether it has one in this pool; or with NULL, in any. */
int tenancy_in(const pool_t *pool);

#endif
