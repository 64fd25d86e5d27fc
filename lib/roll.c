/* SPDX-License-Identifier: Apache-2.0 */
#include "roll.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define ENTRIES HOOKS(roll->entries, hook)

/* A thread that waits for the lock looks again after this long. */
#define LOCK_PATIENCE apr_time_from_msec(100)

static int is_final(tpool_ticket_e state)
{
    return state >= TPOOL_TICKET_COMPLETED;
}

static apr_uint32_t index_of(const roll_t *roll, const entry_t *entry)
{
    return (apr_uint32_t)(entry - roll->entries);
}

static void count(roll_t *roll, const entry_t *entry, int change)
{
    tpool_ticket_e state = entry_state(entry);
    tpool_member_stats_t *has = &roll->seats[entry->member].has;

    if (!is_final(state)) {
        roll->page->counts.tickets[state] += (apr_uint64_t)change;
    }
    if (state == TPOOL_TICKET_WAITING) {
        has->waiting += (apr_uint32_t)change;
    }
    else if (state == TPOOL_TICKET_RUNNING) {
        has->running += (apr_uint32_t)change;
        if (entry->rank.key) {
            lanes_run(&roll->lanes, entry->rank.key, change);
        }
    }
}

/* Put an entry in the lists and gauges that its fields call for. */
static void file(roll_t *roll, entry_t *entry)
{
    tpool_ticket_e state = entry_state(entry);
    apr_uint32_t index = index_of(roll, entry);
    seat_t *seat = &roll->seats[entry->member];

    if (state == TPOOL_TICKET_NEW) {
        stock_give(&roll->page->stock, ENTRIES, index);
        return;
    }
    if (state == TPOOL_TICKET_WAITING) {
        chain_append(&roll->page->queue, ENTRIES, index);
        lanes_join(&roll->lanes, &entry->rank, index);
    }
    else if (entry->untold) {
        chain_append(&seat->mail, ENTRIES, index);
    }
    count(roll, entry, 1);
}

/* The reverse, for an entry in use. */
static void unfile(roll_t *roll, const entry_t *entry)
{
    apr_uint32_t index = index_of(roll, entry);

    if (entry_state(entry) == TPOOL_TICKET_WAITING) {
        chain_remove(&roll->page->queue, ENTRIES, index);
        lanes_leave(&roll->lanes, &entry->rank, index);
    }
    else if (entry->untold) {
        chain_remove(&roll->seats[entry->member].mail, ENTRIES, index);
    }
    count(roll, entry, -1);
}

static void set_state(entry_t *entry, tpool_ticket_e state)
{
    /* Release keeps the other fields' stores before this one, for a repair. */
    STORE(&entry->state, state, release);
}

static void give_holds(roll_t *roll, unsigned holds)
{
    for (unsigned kind = 0; holds >> kind; kind++) {
        if (holds & TPOOL_HOLDING(kind)) {
            share_give(roll->ledger->shares[kind], roll->id);
        }
    }
}

int roll_hold(roll_t *roll, unsigned holds)
{
    for (unsigned kind = 0; holds >> kind; kind++) {
        if ((holds & TPOOL_HOLDING(kind))
            && !share_take(roll->ledger->shares[kind], roll->id)) {
            give_holds(roll, holds & (TPOOL_HOLDING(kind) - 1));
            return 0;
        }
    }
    return 1;
}

int roll_inherit(roll_t *roll, entry_t *from, unsigned holds)
{
    unsigned usable = from->member == roll->ledger->me
                          ? from->holds
                          : from->holds & TPOOL_HOLDING(TPOOL_HOLD_SHARED);

    if (holds & ~usable) {
        return 0;
    }
    from->holds &= (apr_byte_t)~holds;
    return 1;
}

entry_t *roll_add(roll_t *roll, tpool_ticket_t *ticket, const rank_t *rank,
                  unsigned holds, apr_time_t now)
{
    roll_page_t *page = roll->page;
    entry_t *entry = &roll->entries[stock_take(&page->stock, ENTRIES)];

    entry->rank = *rank;
    entry->member = roll->ledger->me;
    entry->holds = (apr_byte_t)holds;
    entry->notified = ticket->notify != NULL;
    entry->untold = ticket->state == TPOOL_TICKET_WAITING;
    entry->serial = page->serial++;
    entry->arrived = now;
    entry->decided = now;
    entry->ticket = ticket;
    ticket->entry = index_of(roll, entry);
    set_state(entry, ticket->state);
    file(roll, entry);
    return entry;
}

void roll_move(roll_t *roll, entry_t *entry, tpool_ticket_e state)
{
    apr_uint64_t *tickets = roll->page->counts.tickets;
    int counted = entry_state(entry) == TPOOL_TICKET_DETACHED;

    unfile(roll, entry);
    set_state(entry, state);
    file(roll, entry);
    if (state == TPOOL_TICKET_DETACHED) {
        tickets[TPOOL_TICKET_COMPLETED]++;
    }
    else if (is_final(state) && !counted) {
        tickets[state]++;
    }
}

int roll_trade(roll_t *roll, entry_t *entry, unsigned holds)
{
    if (!roll_hold(roll, holds)) {
        return 0;
    }
    give_holds(roll, entry->holds);
    entry->holds = (apr_byte_t)holds;
    return 1;
}

void roll_told(roll_t *roll, entry_t *entry)
{
    if (entry->untold) {
        chain_remove(&roll->seats[entry->member].mail, ENTRIES,
                     index_of(roll, entry));
        entry->untold = 0;
    }
    if (is_final(entry_state(entry))) {
        give_holds(roll, entry->holds);
        entry->ticket = NULL;
        set_state(entry, TPOOL_TICKET_NEW);
        file(roll, entry);
    }
}

static int by_arrival(const void *a, const void *b, void *entries)
{
    const entry_t *all = entries;

    return all[*(const apr_uint32_t *)a].serial
                   < all[*(const apr_uint32_t *)b].serial
               ? -1
               : 1;
}

/* A local share needs no recount: its only writer is alive or gone. */
static void recount_holds(roll_t *roll, apr_uint32_t live)
{
    for (unsigned kind = 0; kind < TPOOL_HOLDS; kind++) {
        apr_uint32_t held = 0;

        if (kind == TPOOL_HOLD_LOCAL || kind == TPOOL_HOLD_FILE) {
            continue;
        }
        for (apr_uint32_t i = 0; i < live; i++) {
            held += (roll->entries[roll->scratch[i]].holds >> kind) & 1U;
        }
        share_reset(roll->ledger->shares[kind], roll->id, held);
    }
}

/* A death in here only makes the next holder start again. */
void roll_rebuild(roll_t *roll)
{
    roll_page_t *page = roll->page;
    apr_uint32_t live = 0;

    page->queue = (chain_t){ 0 };
    page->stock.free = 0;
    lanes_reset(&roll->lanes, &page->conf);
    memset(roll->seats, 0, roll->ledger->members * sizeof(seat_t));
    memset(page->counts.tickets, 0,
           TPOOL_TICKET_COMPLETED * sizeof(page->counts.tickets[0]));
    if (!page->conf.auto_size) {
        STORE(&page->limit, page->conf.max_running, relaxed);
    }
    for (apr_uint32_t i = page->stock.used; i > 0; i--) {
        if (entry_state(&roll->entries[i]) == TPOOL_TICKET_NEW) {
            file(roll, &roll->entries[i]);
        }
        else {
            roll->scratch[live++] = i;
        }
    }
    qsort_r(roll->scratch, live, sizeof(roll->scratch[0]), by_arrival,
            roll->entries);
    for (apr_uint32_t i = 0; i < live; i++) {
        file(roll, &roll->entries[roll->scratch[i]]);
    }
    recount_holds(roll, live);
}

int roll_purge(roll_t *roll, apr_uint32_t member)
{
    int found = 0;

    for (apr_uint32_t i = 1; i <= roll->page->stock.used; i++) {
        entry_t *entry = &roll->entries[i];
        tpool_ticket_e state = entry_state(entry);

        if (state != TPOOL_TICKET_NEW && entry->member == member) {
            set_state(entry, TPOOL_TICKET_NEW);
            roll->page->counts.tickets[TPOOL_TICKET_LOST] +=
                state < TPOOL_TICKET_DETACHED;
            found = 1;
        }
    }
    if (found) {
        roll_rebuild(roll);
    }
    return found;
}

/* An unlock wakes one waiter, which must wake the next. If it dies first, while
 * a newcomer has the lock, only the latest kernels do that for it. */
static int await_lock(pthread_mutex_t *lock)
{
    int status;

    do {
        apr_time_t time = apr_time_now() + LOCK_PATIENCE;
        struct timespec until = { (time_t)apr_time_sec(time),
                                  (long)apr_time_usec(time) * 1000 };

        status = pthread_mutex_timedlock(lock, &until);
    } while (status == ETIMEDOUT);
    return status;
}

int roll_lock(roll_t *roll)
{
    int status = pthread_mutex_trylock(&roll->page->lock);

    if (status == EBUSY) {
        status = await_lock(&roll->page->lock);
    }
    if (status != EOWNERDEAD) {
        return 0;
    }
    pthread_mutex_consistent(&roll->page->lock);
    roll_rebuild(roll);
    return 1;
}

void roll_unlock(roll_t *roll)
{
    pthread_mutex_unlock(&roll->page->lock);
}

/* Add a part to a mapping's size. Returns the part's offset. */
static apr_size_t lay_out(apr_size_t *size, apr_size_t part)
{
    apr_size_t offset = *size;

    *size += APR_ALIGN(part, (apr_size_t)CACHE_LINE);
    return offset;
}

apr_status_t roll_create(roll_t *roll, tpool_ledger_t *ledger, apr_uint32_t id,
                         apr_uint32_t capacity, apr_pool_t *pool)
{
    apr_size_t slots = (apr_size_t)capacity + 1;
    apr_size_t size = 0;
    apr_size_t page = lay_out(&size, sizeof(roll_page_t));
    apr_size_t seats = lay_out(&size, ledger->members * sizeof(seat_t));
    apr_size_t levels = lay_out(&size, sizeof(lanes_page_t));
    apr_size_t entries = lay_out(&size, slots * sizeof(entry_t));
    apr_size_t parties = lay_out(&size, slots * sizeof(party_t));
    apr_size_t lanes = lay_out(&size, slots * sizeof(lane_t));
    apr_size_t scratch = lay_out(&size, slots * sizeof(apr_uint32_t));
    pthread_mutexattr_t attr;
    void *memory;
    apr_status_t rv = ledger_map(&memory, size, pool);

    if (rv != APR_SUCCESS) {
        return rv;
    }
#define AT(offset) ((void *)((char *)memory + (offset)))
    *roll = (roll_t){ .ledger = ledger,
                      .id = id,
                      .capacity = capacity,
                      .page = AT(page),
                      .seats = AT(seats),
                      .entries = AT(entries),
                      .lanes = { .page = AT(levels),
                                 .parties = AT(parties),
                                 .lanes = AT(lanes) },
                      .scratch = AT(scratch) };
    roll->lanes.waiters = HOOKS(roll->entries, rank.in_lane);
    recount_holds(roll, 0);
    meter_start(&roll->page->meter, ledger_now(ledger));

    /* APR's process mutex hides the death of its holder from the next one. */
    pthread_mutexattr_init(&attr);
    pthread_mutexattr_setpshared(&attr, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attr, PTHREAD_MUTEX_ROBUST);
    rv = pthread_mutex_init(&roll->page->lock, &attr);
    pthread_mutexattr_destroy(&attr);
    return rv;
}
