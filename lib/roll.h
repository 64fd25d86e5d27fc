/* SPDX-License-Identifier: Apache-2.0 */
/* The roll: a budget's tickets, in shared memory, and the lock on them.
 *
 * A process may die at any instruction, so only an entry's own fields are the
 * truth, and its state is written last. Every list and gauge follows from
 * them. The lock is a robust mutex: the kernel frees it when its holder dies,
 * and the next holder works the lists and gauges out again. */
#ifndef TPOOL_ROLL_H
#define TPOOL_ROLL_H

#include "ledger.h"
#include "meter.h"

#include <pthread.h>

/* Entries are named by index, and index 0 is none. */
typedef struct {
    atomic_u32 state; /* a tpool_ticket_e; NEW is free. Waiters sleep on it */
    apr_uint32_t member;
    apr_uint32_t prev; /* a waiter is in the queue; one whose owner has not */
    apr_uint32_t next; /* been told is in its mail; a free one is in `free` */
    apr_byte_t holds;
    apr_byte_t notified; /* by the courier, not by a wake on `state` */
    apr_byte_t untold;   /* the owner believes that it still waits */
    apr_uint64_t serial; /* the order of arrival */
    apr_time_t arrived;
    apr_time_t decided;
    tpool_ticket_t *ticket; /* valid in the owner's process */
} entry_t;

typedef struct {
    apr_uint32_t first;
    apr_uint32_t last;
} chain_t;

/* What a budget keeps for each member. */
typedef struct {
    chain_t mail;
    tpool_member_stats_t has;
} seat_t;

/* All under `lock`. */
typedef struct {
    pthread_mutex_t lock;
    atomic_u32 limit; /* on running tickets; also read without the lock */
    chain_t queue;    /* oldest first */
    apr_uint32_t free;
    apr_uint32_t used; /* no later entry is in use */
    apr_uint64_t serial;
    atomic_u64 sample_due; /* see tpool_budget_watch(); needs no lock */
    tpool_budget_conf_t conf;
    tpool_budget_counts_t counts;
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

/* Write a ticket of this process down in a state that is not final. Returns
 * NULL, with the reason in *state, if there is no room or no share. */
entry_t *roll_add(roll_t *roll, tpool_ticket_t *ticket, tpool_ticket_e *state,
                  unsigned holds, apr_time_t now);

/* Change an entry's state, and count it. A waiter's owner is now untold. */
void roll_move(roll_t *roll, entry_t *entry, tpool_ticket_e state);

/* Trade an entry's holds for others. Returns zero if the shares refuse. */
int roll_trade(roll_t *roll, entry_t *entry, unsigned holds);

/* Note that an entry's owner knows its state; a final one is freed. */
void roll_told(roll_t *roll, entry_t *entry);

/* Free a dead member's entries. Returns non-zero if it had any. */
int roll_purge(roll_t *roll, apr_uint32_t member);

#endif
