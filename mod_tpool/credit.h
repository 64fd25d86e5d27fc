/* SPDX-License-Identifier: Apache-2.0 */
/* Credit: whether some kind of work has lately been quick. Any thread may use
 * one, and an update that a race loses does no harm. */
#ifndef TPOOL_CREDIT_H
#define TPOOL_CREDIT_H

#include <apr.h>

/* It takes this many quick runs. */
#define CREDIT_GOOD 100

typedef struct {
    int points;
} credit_t;

static inline int credit_is_good(const credit_t *credit)
{
    return __atomic_load_n(&credit->points, __ATOMIC_RELAXED) >= CREDIT_GOOD;
}

/* A quick run has no cost, and earns a point. */
static inline void credit_note(credit_t *credit, apr_int64_t cost)
{
    int points = __atomic_load_n(&credit->points, __ATOMIC_RELAXED);
    int next = points + (points < 2 * CREDIT_GOOD);

    if (cost > 0) {
        next = cost < points ? points - (int)cost : 0;
    }
    if (next != points) {
        __atomic_store_n(&credit->points, next, __ATOMIC_RELAXED);
    }
}

#endif
