/* SPDX-License-Identifier: Apache-2.0 */
/* The ledger: which processes share budgets, and how one calls another. */
#ifndef TPOOL_LEDGER_H
#define TPOOL_LEDGER_H

#include "share.h"

#define NO_MEMBER APR_UINT32_MAX
#define NEWS_WORDS (TPOOL_LEDGER_BUDGETS / 64)

/* A joined process. */
typedef struct {
    _Alignas(CACHE_LINE) atomic_u32 pid; /* 0: free */
    atomic_u32 bell;                     /* its courier sleeps on this */
    atomic_u64 news[NEWS_WORDS];         /* the budgets that need its courier */
} member_t;

/* The part in shared memory. */
typedef struct {
    share_t workers;
    share_t detached;
    member_t members[];
} ledger_page_t;

/* The part of which each process has its own copy, from its fork. */
struct tpool_ledger_t {
    apr_pool_t *pool;
    ledger_page_t *page;
    apr_uint32_t members;
    apr_uint32_t me; /* or NO_MEMBER */
    atomic_u32 quit;
    tpool_clock_fn clock; /* NULL for tpool_now() */
    void *clock_baton;
    tpool_t *courier;
    atomic_u32 courier_started;
    atomic_u32 courier_done;
    share_t *shares[TPOOL_HOLDS];
    share_t local_workers;
    share_t files;
    atomic_u32 ids; /* no budget has this id or a higher one */
    _Atomic(tpool_budget_t *) budgets[TPOOL_LEDGER_BUDGETS];
};

/* Acquire: these pair with the releases in tpool_budget_create(), which may run
 * beside the courier. */
static inline apr_uint32_t ledger_ids(tpool_ledger_t *ledger)
{
    return LOAD(&ledger->ids, acquire);
}

static inline tpool_budget_t *ledger_budget(tpool_ledger_t *ledger,
                                            apr_uint32_t id)
{
    return LOAD(&ledger->budgets[id], acquire);
}

static inline apr_time_t ledger_now(const tpool_ledger_t *ledger)
{
    return ledger->clock ? ledger->clock(ledger->clock_baton) : tpool_now();
}

/* Zeroed, aligned, anonymous shared memory that lasts as long as the pool. */
apr_status_t ledger_map(void **memory, apr_size_t size, apr_pool_t *pool);

/* Have a member's courier attend to a budget. */
void ledger_ring(tpool_ledger_t *ledger, apr_uint32_t member, apr_uint32_t id);

/* Make ready this process's courier, and perhaps start it. Clearing the pool
 * joins it. */
apr_status_t courier_create(tpool_ledger_t *ledger, int start,
                            apr_pool_t *pool);

/* Start its thread, unless that has been done. */
apr_status_t courier_start(tpool_ledger_t *ledger);

#endif
