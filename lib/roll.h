/* SPDX-License-Identifier: Apache-2.0 */
/* The roll: a budget's tickets, in shared memory, and the lock on them.
 *
 * A process may die at any instruction, so only an entry's own fields are the
 * truth, and its state is written last. Every list and gauge follows from
 * them. The lock is a robust mutex: the kernel frees it when its holder dies,
 * and the next holder works the lists and gauges out again. */
#ifndef TPOOL_ROLL_H
#define TPOOL_ROLL_H

#include "lanes.h"
#include "ledger.h"
#include "meter.h"
#include "sizer.h"

#include <pthread.h>

/* Entries are named by index, and index 0 is none. */
typedef struct {
    atomic_u32 state; /* a tpool_ticket_e; NEW is free */
    apr_uint32_t member;
    hook_t hook; /* in the queue; or in its mail, if its owner is untold */
    rank_t rank;
    apr_byte_t holds;
    apr_byte_t notified; /* by the courier, not by `wakes` */
    apr_byte_t untold;   /* the owner believes that it still waits */
    atomic_u32 wakes;    /* a blocked waiter sleeps on this */
    apr_uint64_t serial; /* the order of arrival */
    apr_time_t arrived;
    apr_time_t decided;
    tpool_ticket_t *ticket; /* valid in the owner's process */
} entry_t;

/* What a budget keeps for each member. */
typedef struct {
    chain_t mail;
    tpool_member_stats_t has;
} seat_t;

/* All under `lock`. */
typedef struct {
    pthread_mutex_t lock;
    atomic_u32 limit; /* on running tickets; also read without the lock */
    atomic_u32 busy;  /* whether it is reached; the same */
    chain_t queue;    /* oldest first */
    stock_t stock;
    apr_uint64_t serial;
    atomic_u64 sample_due; /* see tpool_budget_watch(); needs no lock */
    tpool_budget_conf_t conf;
    tpool_budget_counts_t counts;
    pace_t pace;
    sizer_t sizer;
    meter_t meter;
} roll_page_t;

/* A process's view of a roll. */
typedef struct {
    tpool_ledger_t *ledger;
    apr_uint32_t id;
    apr_uint32_t capacity;
    roll_page_t *page;
    seat_t *seats;
    entry_t *entries;
    lanes_t lanes;
    apr_uint32_t *scratch; /* so that a repair allocates nothing */
} roll_t;

apr_status_t roll_create(roll_t *roll, tpool_ledger_t *ledger, apr_uint32_t id,
                         apr_uint32_t capacity, apr_pool_t *pool);

/* Returns non-zero if the last holder died, and the roll has been repaired. */
int roll_lock(roll_t *roll);
void roll_unlock(roll_t *roll);

/* The rest need the lock. */

static inline tpool_ticket_e entry_state(const entry_t *entry)
{
    return (tpool_ticket_e)LOAD(&entry->state, relaxed);
}

static inline entry_t *roll_entry(const roll_t *roll, apr_uint32_t index)
{
    return index ? &roll->entries[index] : NULL;
}

static inline entry_t *roll_oldest(const roll_t *roll)
{
    return roll_entry(roll, roll->page->queue.first);
}

static inline int roll_is_full(const roll_t *roll)
{
    return !roll->page->stock.free && roll->page->stock.used == roll->capacity;
}

/* Take holds from the shares. Returns zero if those refuse. */
int roll_hold(roll_t *roll, unsigned holds);

/* Take holds from an entry that is about to end. Returns zero if it has not
 * got them to give. */
int roll_inherit(roll_t *roll, entry_t *from, unsigned holds);

/* Write down a ticket of this process, whose state is not final and whose
 * holds have been taken. */
entry_t *roll_add(roll_t *roll, tpool_ticket_t *ticket, const rank_t *rank,
                  unsigned holds, apr_time_t now);

/* Change an entry's state, and count it. A waiter's owner is now untold. */
void roll_move(roll_t *roll, entry_t *entry, tpool_ticket_e state);

/* Trade an entry's holds for others. Returns zero if the shares refuse. */
int roll_trade(roll_t *roll, entry_t *entry, unsigned holds);

/* Note that an entry's owner knows its state; a final one is freed. */
void roll_told(roll_t *roll, entry_t *entry);

/* Work out every list and gauge from the entries and the settings. */
void roll_rebuild(roll_t *roll);

/* Free a dead member's entries. Returns non-zero if it had any. */
int roll_purge(roll_t *roll, apr_uint32_t member);

#endif
