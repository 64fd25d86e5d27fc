/* SPDX-License-Identifier: Apache-2.0 */
#include "roll.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static int is_final(tpool_ticket_e state)
{
    return state >= TPOOL_TICKET_COMPLETED;
}

static apr_uint32_t index_of(const roll_t *roll, const entry_t *entry)
{
    return (apr_uint32_t)(entry - roll->entries);
}

static void chain_append(roll_t *roll, chain_t *chain, entry_t *entry)
{
    apr_uint32_t index = index_of(roll, entry);

    entry->prev = chain->last;
    entry->next = 0;
    *(chain->last ? &roll->entries[chain->last].next : &chain->first) = index;
    chain->last = index;
}

static void chain_remove(roll_t *roll, chain_t *chain, const entry_t *entry)
{
    *(entry->prev ? &roll->entries[entry->prev].next : &chain->first) =
        entry->next;
    *(entry->next ? &roll->entries[entry->next].prev : &chain->last) =
        entry->prev;
}

/* Put an entry in the list and the gauge that its fields call for. */
static void file(roll_t *roll, entry_t *entry)
{
    tpool_ticket_e state = entry_state(entry);

    if (state == TPOOL_TICKET_NEW) {
        entry->next = roll->page->free;
        roll->page->free = index_of(roll, entry);
        return;
    }
    if (state == TPOOL_TICKET_WAITING) {
        chain_append(roll, &roll->page->queue, entry);
        roll->seats[entry->member].has.waiting++;
    }
    else if (entry->untold) {
        chain_append(roll, &roll->seats[entry->member].mail, entry);
    }
    if (!is_final(state)) {
        roll->page->counts.tickets[state]++;
        roll->seats[entry->member].has.running += state == TPOOL_TICKET_RUNNING;
    }
}

/* The reverse, for an entry in use. */
static void unfile(roll_t *roll, const entry_t *entry)
{
    tpool_ticket_e state = entry_state(entry);

    if (state == TPOOL_TICKET_WAITING) {
        chain_remove(roll, &roll->page->queue, entry);
        roll->seats[entry->member].has.waiting--;
    }
    else if (entry->untold) {
        chain_remove(roll, &roll->seats[entry->member].mail, entry);
    }
    if (!is_final(state)) {
        roll->page->counts.tickets[state]--;
        roll->seats[entry->member].has.running -= state == TPOOL_TICKET_RUNNING;
    }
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

static int take_holds(roll_t *roll, unsigned holds)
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

entry_t *roll_add(roll_t *roll, tpool_ticket_t *ticket, tpool_ticket_e *state,
                  unsigned holds, apr_time_t now)
{
    roll_page_t *page = roll->page;
    entry_t *entry;

    holds &= TPOOL_HOLDING(TPOOL_HOLDS) - 1;
    if (!page->free && page->used == roll->capacity) {
        *state = TPOOL_TICKET_FULL;
        return NULL;
    }
    if (!take_holds(roll, holds)) {
        *state = TPOOL_TICKET_NO_SHARE;
        return NULL;
    }
    if (page->free) {
        entry = &roll->entries[page->free];
        page->free = entry->next;
    }
    else {
        entry = &roll->entries[++page->used];
    }
    entry->member = roll->ledger->me;
    entry->holds = (apr_byte_t)holds;
    entry->notified = ticket->notify != NULL;
    entry->untold = *state == TPOOL_TICKET_WAITING;
    entry->serial = page->serial++;
    entry->arrived = now;
    entry->decided = now;
    entry->ticket = ticket;
    ticket->entry = index_of(roll, entry);
    set_state(entry, *state);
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
    if (!take_holds(roll, holds)) {
        return 0;
    }
    give_holds(roll, entry->holds);
    entry->holds = (apr_byte_t)holds;
    return 1;
}

void roll_told(roll_t *roll, entry_t *entry)
{
    unfile(roll, entry);
    entry->untold = 0;
    if (is_final(entry_state(entry))) {
        give_holds(roll, entry->holds);
        entry->ticket = NULL;
        set_state(entry, TPOOL_TICKET_NEW);
    }
    file(roll, entry);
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

/* Work out every list and gauge from the entries. A death in here only makes
 * the next holder start again. */
static void repair(roll_t *roll)
{
    roll_page_t *page = roll->page;
    apr_uint32_t live = 0;

    page->queue = (chain_t){ 0 };
    page->free = 0;
    memset(roll->seats, 0, roll->ledger->members * sizeof(seat_t));
    memset(page->counts.tickets, 0,
           TPOOL_TICKET_COMPLETED * sizeof(page->counts.tickets[0]));
    STORE(&page->limit, page->conf.max_running, relaxed);
    for (apr_uint32_t i = page->used; i > 0; i--) {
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

    for (apr_uint32_t i = 1; i <= roll->page->used; i++) {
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
        repair(roll);
    }
    return found;
}

int roll_lock(roll_t *roll)
{
    if (pthread_mutex_lock(&roll->page->lock) != EOWNERDEAD) {
        return 0;
    }
    pthread_mutex_consistent(&roll->page->lock);
    repair(roll);
    return 1;
}

void roll_unlock(roll_t *roll)
{
    pthread_mutex_unlock(&roll->page->lock);
}

apr_status_t roll_create(roll_t *roll, tpool_ledger_t *ledger, apr_uint32_t id,
                         apr_uint32_t capacity, apr_pool_t *pool)
{
    apr_size_t slots = (apr_size_t)capacity + 1;
    apr_size_t seats = APR_ALIGN(sizeof(roll_page_t), CACHE_LINE);
    apr_size_t entries =
        seats + APR_ALIGN(ledger->members * sizeof(seat_t), CACHE_LINE);
    apr_size_t scratch = entries + slots * sizeof(entry_t);
    pthread_mutexattr_t attr;
    void *memory;
    apr_status_t rv =
        ledger_map(&memory, scratch + slots * sizeof(apr_uint32_t), pool);

    if (rv != APR_SUCCESS) {
        return rv;
    }
    *roll = (roll_t){ .ledger = ledger,
                      .id = id,
                      .capacity = capacity,
                      .page = memory,
                      .seats = (void *)((char *)memory + seats),
                      .entries = (void *)((char *)memory + entries),
                      .scratch = (void *)((char *)memory + scratch) };
    recount_holds(roll, 0);
    meter_start(&roll->page->meter, tpool_now());

    /* APR's process mutex hides the death of its holder from the next one. */
    pthread_mutexattr_init(&attr);
    pthread_mutexattr_setpshared(&attr, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attr, PTHREAD_MUTEX_ROBUST);
    rv = pthread_mutex_init(&roll->page->lock, &attr);
    pthread_mutexattr_destroy(&attr);
    return rv;
}
