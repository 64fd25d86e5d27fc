/* SPDX-License-Identifier: Apache-2.0 */
/* A share: one limit on what all budgets hold of a scarce thing. Each budget
 * writes only its own count, under its own lock, so there is no total that a
 * dying process could leave wrong. */
#ifndef TPOOL_SHARE_H
#define TPOOL_SHARE_H

#include "atomic.h"
#include "tpool_budget.h"

typedef struct {
    atomic_u32 limit;
    atomic_u32 leave_room;
    atomic_u32 budgets; /* no count at or past this index is in use */
    atomic_u32 held[TPOOL_LEDGER_BUDGETS];
} share_t;

/* Returns the most that one budget can hold. */
apr_uint32_t share_limit(share_t *share, apr_uint32_t limit, int leave_room);

/* Whether share_take() would succeed now. */
int share_has_room(share_t *share, apr_uint32_t id);

/* The rest need the lock of budget `id`. */

/* Returns zero if the budget may hold no more. */
int share_take(share_t *share, apr_uint32_t id);
void share_give(share_t *share, apr_uint32_t id);
void share_reset(share_t *share, apr_uint32_t id, apr_uint32_t held);

#endif
