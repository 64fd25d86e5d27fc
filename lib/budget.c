/* SPDX-License-Identifier: Apache-2.0 */
/* Admission: which ticket runs, waits or is turned away.
 *
 *   NEW -> RUNNING | CALLER_RUNS | WAITING | FULL | DISCARDED | NO_SHARE
 *   WAITING -> RUNNING | EVICTED | TIMED_OUT | ABANDONED
 *   RUNNING, CALLER_RUNS -> DETACHED | COMPLETED | NO_THREAD | ABANDONED
 *   DETACHED -> COMPLETED
 *
 * Whoever frees a place gives it to the next waiter, under the lock, so no
 * newcomer overtakes the queue and no place is free while a ticket waits. */
#include "budget.h"
#include "wait.h"

/* Keeps a roll's size within 32 bits. */
#define MAX_CAPACITY 10000000

/* One hold of a budget's lock, and what must be said once it is let go. */
typedef struct {
    tpool_budget_t *budget;
    roll_t *roll;
    tpool_budget_stats_t *stats;
    apr_time_t now;
    tpool_ticket_t *first; /* tickets of this process to notify */
    tpool_ticket_t **last;
    atomic_u32 *sleeper; /* a waiter to wake */
    apr_uint32_t bell;   /* a member to ring, or NO_MEMBER */
} visit_t;

/* Tickets that this thread has yet to notify. A callback that frees a place
 * adds to them, so that a run of such callbacks does not recurse. */
static _Thread_local tpool_ticket_t **due_last;

static void wake_sleeper(visit_t *visit, atomic_u32 *next)
{
    if (visit->sleeper) {
        wait_wake(visit->sleeper, 1, WAIT_SHARED);
    }
    visit->sleeper = next;
}

static void ring_bell(visit_t *visit, apr_uint32_t next)
{
    if (visit->bell != NO_MEMBER && visit->bell != next) {
        ledger_ring(visit->roll->ledger, visit->bell, visit->roll->id);
    }
    visit->bell = next;
}

/* Bring a ticket of this process up to date with its entry. */
static tpool_ticket_e collect(visit_t *visit, entry_t *entry)
{
    tpool_ticket_t *ticket = entry->ticket;

    ticket->state = entry_state(entry);
    if (entry->untold) {
        ticket->waited = entry->decided - entry->arrived;
    }
    roll_told(visit->roll, entry);
    return ticket->state;
}

/* Get word to the owner of an entry whose wait is over. */
static void tell(visit_t *visit, entry_t *entry)
{
    if (!entry->notified) {
        wake_sleeper(visit, &entry->state);
    }
    else if (entry->member != visit->roll->ledger->me) {
        ring_bell(visit, entry->member);
    }
    else {
        tpool_ticket_t *ticket = entry->ticket;

        collect(visit, entry);
        ticket->next = NULL;
        *visit->last = ticket;
        visit->last = &ticket->next;
    }
}

static void tell_all(visit_t *visit, apr_uint32_t member)
{
    apr_uint32_t next = visit->roll->seats[member].mail.first;

    while (next) {
        entry_t *entry = roll_entry(visit->roll, next);

        next = entry->next;
        tell(visit, entry);
    }
}

static void end_wait(visit_t *visit, entry_t *entry, tpool_ticket_e state)
{
    /* The clock is read before the lock is taken. */
    entry->decided = visit->now > entry->arrived ? visit->now : entry->arrived;
    roll_move(visit->roll, entry, state);
}

static void decide(visit_t *visit, entry_t *entry, tpool_ticket_e state)
{
    end_wait(visit, entry, state);
    tell(visit, entry);
}

static entry_t *oldest(const visit_t *visit)
{
    return roll_entry(visit->roll, visit->roll->page->queue.first);
}

static apr_time_t deadline_of(const visit_t *visit, const entry_t *entry)
{
    apr_interval_time_t timeout = visit->stats->conf.queue_timeout;

    return timeout < 0 || timeout >= WAIT_NEVER - entry->arrived
               ? WAIT_NEVER
               : entry->arrived + timeout;
}

static int has_place(const visit_t *visit)
{
    return visit->stats->tickets[TPOOL_TICKET_RUNNING]
           < visit->stats->conf.max_running;
}

/* Time out the waiters that are due, and give the free places to the next. */
static void advance(visit_t *visit)
{
    entry_t *entry;

    while ((entry = oldest(visit))) {
        if (deadline_of(visit, entry) <= visit->now) {
            decide(visit, entry, TPOOL_TICKET_TIMED_OUT);
        }
        else if (has_place(visit)) {
            decide(visit, entry, TPOOL_TICKET_RUNNING);
        }
        else {
            break;
        }
    }
}

/* A process that died may have decided waits without saying so. */
static void recover(visit_t *visit)
{
    for (apr_uint32_t i = 0; i < visit->roll->ledger->members; i++) {
        tell_all(visit, i);
    }
    advance(visit);
}

static void begin(visit_t *visit, tpool_budget_t *budget)
{
    *visit = (visit_t){ .budget = budget,
                        .roll = &budget->roll,
                        .stats = &budget->roll.page->stats,
                        .now = tpool_now(),
                        .last = &visit->first,
                        .bell = NO_MEMBER };
    if (roll_lock(visit->roll)) {
        recover(visit);
    }
}

static void notify_all(visit_t *visit)
{
    tpool_ticket_t *ticket;

    if (due_last) {
        *due_last = visit->first;
        due_last = visit->last;
        return;
    }
    due_last = visit->last;
    while ((ticket = visit->first)) {
        visit->first = ticket->next;
        if (!visit->first) {
            due_last = &visit->first;
        }
        ticket->notify(ticket);
    }
    due_last = NULL;
}

static void raise_peak(apr_uint32_t *peak, apr_uint64_t now)
{
    if (now > *peak) {
        *peak = (apr_uint32_t)now;
    }
}

static void end(visit_t *visit)
{
    tpool_budget_stats_t *stats = visit->stats;

    raise_peak(&stats->peak_running, stats->tickets[TPOOL_TICKET_RUNNING]);
    raise_peak(&stats->peak_waiting, stats->tickets[TPOOL_TICKET_WAITING]);
    roll_unlock(visit->roll);
    wake_sleeper(visit, NULL);
    ring_bell(visit, NO_MEMBER);
    if (visit->first) {
        notify_all(visit);
    }
}

/* What the limits and the policy give a newcomer. */
static tpool_ticket_e judge(const visit_t *visit)
{
    const tpool_budget_conf_t *conf = &visit->stats->conf;

    if (has_place(visit)) {
        return TPOOL_TICKET_RUNNING;
    }
    if (LOAD(&visit->roll->ledger->quit, relaxed)) {
        return TPOOL_TICKET_ABANDONED;
    }
    if (visit->stats->tickets[TPOOL_TICKET_WAITING] < conf->queue_size) {
        return TPOOL_TICKET_WAITING;
    }
    switch (conf->reject) {
    case TPOOL_REJECT_CALLER_RUNS:
        return TPOOL_TICKET_CALLER_RUNS;
    case TPOOL_REJECT_DISCARD:
        return TPOOL_TICKET_DISCARDED;
    case TPOOL_REJECT_DISCARD_OLDEST:
        return conf->queue_size ? TPOOL_TICKET_WAITING : TPOOL_TICKET_FULL;
    default:
        return TPOOL_TICKET_FULL;
    }
}

static void join_queue(visit_t *visit, const entry_t *entry)
{
    apr_time_t deadline = deadline_of(visit, entry);

    if (visit->stats->tickets[TPOOL_TICKET_WAITING]
        > visit->stats->conf.queue_size) {
        decide(visit, oldest(visit), TPOOL_TICKET_EVICTED);
    }
    if (entry->notified
        && deadline < (apr_time_t)LOAD(&visit->budget->alarm, relaxed)) {
        STORE(&visit->budget->alarm, (apr_uint64_t)deadline, relaxed);
        ring_bell(visit, entry->member);
    }
}

tpool_ticket_e tpool_budget_enter(tpool_budget_t *budget,
                                  tpool_ticket_t *ticket)
{
    unsigned holds = ticket->holds;
    entry_t *entry = NULL;
    tpool_ticket_e state;
    visit_t visit;

    begin(&visit, budget);
    advance(&visit);
    state = judge(&visit);
    if (state == TPOOL_TICKET_CALLER_RUNS) {
        holds |= TPOOL_HOLDING(TPOOL_HOLD_SHARED);
    }
    if (state < TPOOL_TICKET_COMPLETED) {
        entry = roll_add(visit.roll, ticket, &state, holds, visit.now);
    }
    ticket->state = state;
    if (!entry) {
        visit.stats->tickets[state]++;
    }
    else if (state == TPOOL_TICKET_WAITING) {
        join_queue(&visit, entry);
    }
    else if (state == TPOOL_TICKET_CALLER_RUNS) {
        visit.stats->caller_runs++;
    }
    end(&visit);
    return state;
}

tpool_ticket_e tpool_budget_wait(tpool_budget_t *budget, tpool_ticket_t *ticket,
                                 apr_interval_time_t timeout)
{
    entry_t *entry = roll_entry(&budget->roll, ticket->entry);
    apr_time_t give_up = wait_deadline(timeout);

    while (ticket->state == TPOOL_TICKET_WAITING) {
        apr_time_t deadline;
        visit_t visit;

        begin(&visit, budget);
        advance(&visit);
        deadline = deadline_of(&visit, entry);
        if (entry_state(entry) == TPOOL_TICKET_WAITING
            && deadline <= visit.now) {
            end_wait(&visit, entry, TPOOL_TICKET_TIMED_OUT);
        }
        if (entry_state(entry) != TPOOL_TICKET_WAITING) {
            collect(&visit, entry);
        }
        end(&visit);
        if (ticket->state != TPOOL_TICKET_WAITING || visit.now >= give_up) {
            break;
        }
        wait_while(&entry->state, TPOOL_TICKET_WAITING,
                   deadline < give_up ? deadline : give_up, WAIT_SHARED);
    }
    return ticket->state;
}

int tpool_budget_withdraw(tpool_budget_t *budget, tpool_ticket_t *ticket)
{
    entry_t *entry = roll_entry(&budget->roll, ticket->entry);
    visit_t visit;
    int waiting;

    begin(&visit, budget);
    waiting = entry && entry_state(entry) == TPOOL_TICKET_WAITING
              && entry->member == budget->roll.ledger->me
              && entry->ticket == ticket;
    if (waiting) {
        end_wait(&visit, entry, TPOOL_TICKET_ABANDONED);
        collect(&visit, entry);
    }
    end(&visit);
    return waiting;
}

static void give_place(visit_t *visit, entry_t *entry, tpool_ticket_e state)
{
    if (entry_state(entry) != TPOOL_TICKET_DETACHED) {
        entry->ticket->ran = visit->now - entry->decided;
    }
    roll_move(visit->roll, entry, state);
    collect(visit, entry);
    advance(visit);
}

int tpool_budget_detach(tpool_budget_t *budget, tpool_ticket_t *ticket)
{
    entry_t *entry = roll_entry(&budget->roll, ticket->entry);
    visit_t visit;
    int detached;

    begin(&visit, budget);
    detached =
        ticket->state == TPOOL_TICKET_DETACHED
        || roll_trade(visit.roll, entry, TPOOL_HOLDING(TPOOL_HOLD_DETACHED));
    if (detached && ticket->state != TPOOL_TICKET_DETACHED) {
        give_place(&visit, entry, TPOOL_TICKET_DETACHED);
    }
    end(&visit);
    return detached;
}

void tpool_budget_leave(tpool_budget_t *budget, tpool_ticket_t *ticket,
                        tpool_ticket_e outcome)
{
    visit_t visit;

    begin(&visit, budget);
    give_place(&visit, roll_entry(visit.roll, ticket->entry), outcome);
    end(&visit);
}

apr_time_t budget_attend(tpool_budget_t *budget)
{
    apr_uint32_t me = budget->roll.ledger->me;
    apr_time_t alarm;
    visit_t visit;

    begin(&visit, budget);
    tell_all(&visit, me);
    advance(&visit);
    alarm = (apr_time_t)LOAD(&budget->alarm, relaxed);
    if (visit.roll->seats[me].waiting) {
        alarm = deadline_of(&visit, oldest(&visit));
    }
    else if (alarm <= visit.now) {
        /* One still to come stays, and saves the next waiter a ring. */
        alarm = WAIT_NEVER;
    }
    STORE(&budget->alarm, (apr_uint64_t)alarm, relaxed);
    end(&visit);
    return alarm;
}

void budget_abandon_mine(tpool_budget_t *budget)
{
    apr_uint32_t me = budget->roll.ledger->me;
    visit_t visit;

    begin(&visit, budget);
    tell_all(&visit, me);
    for (entry_t *next = oldest(&visit); visit.roll->seats[me].waiting;) {
        entry_t *entry = next;

        next = roll_entry(visit.roll, entry->next);
        if (entry->member == me) {
            decide(&visit, entry, TPOOL_TICKET_ABANDONED);
        }
    }
    end(&visit);
}

void budget_reap(tpool_budget_t *budget, apr_uint32_t member)
{
    visit_t visit;

    begin(&visit, budget);
    roll_purge(visit.roll, member);
    recover(&visit);
    end(&visit);
}

const char *tpool_budget_conf_check(const tpool_budget_conf_t *conf,
                                    apr_uint32_t capacity)
{
    if (capacity > MAX_CAPACITY) {
        return "capacity must be at most " APR_STRINGIFY(MAX_CAPACITY);
    }
    if (conf->max_running == 0) {
        return "max_running must be at least 1";
    }
    /* A newcomer is written down before the one that it evicts is gone. */
    if ((apr_uint64_t)conf->max_running + conf->queue_size >= capacity) {
        return "max_running and queue_size must add up to less than capacity";
    }
    if (conf->queue_timeout <= 0 && conf->queue_timeout != TPOOL_FOREVER) {
        return "queue_timeout must be positive, or TPOOL_FOREVER";
    }
    if ((unsigned)conf->reject > TPOOL_REJECT_DISCARD_OLDEST) {
        return "reject must be TPOOL_REJECT_ABORT, _CALLER_RUNS, _DISCARD or "
               "_DISCARD_OLDEST";
    }
    return NULL;
}

apr_status_t tpool_budget_conf_set(tpool_budget_t *budget,
                                   const tpool_budget_conf_t *conf)
{
    visit_t visit;
    int retimed;

    if (tpool_budget_conf_check(conf, budget->roll.capacity)) {
        return APR_EINVAL;
    }
    begin(&visit, budget);
    retimed = conf->queue_timeout != visit.stats->conf.queue_timeout;
    visit.stats->conf = *conf;
    STORE(&visit.roll->page->limit, conf->max_running, relaxed);
    advance(&visit);
    for (entry_t *entry = oldest(&visit); retimed && entry;
         entry = roll_entry(visit.roll, entry->next)) {
        if (!entry->notified) {
            wake_sleeper(&visit, &entry->state);
        }
    }
    for (apr_uint32_t i = 0; retimed && i < visit.roll->ledger->members; i++) {
        if (visit.roll->seats[i].waiting) {
            ring_bell(&visit, i);
        }
    }
    end(&visit);
    return APR_SUCCESS;
}

apr_uint32_t tpool_budget_limit(const tpool_budget_t *budget)
{
    return LOAD(&budget->roll.page->limit, relaxed);
}

void tpool_budget_stats_get(tpool_budget_t *budget, tpool_budget_stats_t *stats)
{
    visit_t visit;

    begin(&visit, budget);
    *stats = *visit.stats;
    end(&visit);
    for (int state = TPOOL_TICKET_FULL; state <= TPOOL_TICKET_NO_THREAD;
         state++) {
        stats->rejected += stats->tickets[state];
    }
}

apr_status_t tpool_budget_create(tpool_budget_t **budget,
                                 tpool_ledger_t *ledger,
                                 const tpool_budget_conf_t *conf,
                                 apr_uint32_t capacity)
{
    tpool_budget_t *made;
    apr_pool_t *pool;
    apr_uint32_t id = 0;
    apr_status_t rv;

    if (tpool_budget_conf_check(conf, capacity)) {
        return APR_EINVAL;
    }
    while (id < ledger_ids(ledger) && ledger_budget(ledger, id)) {
        id++;
    }
    if (id == TPOOL_LEDGER_BUDGETS) {
        return APR_ENOSPC;
    }
    rv = apr_pool_create(&pool, ledger->pool);
    if (rv != APR_SUCCESS) {
        return rv;
    }
    made = apr_palloc(pool, sizeof(*made));
    rv = made ? roll_create(&made->roll, ledger, id, capacity, pool)
              : APR_ENOMEM;
    if (rv != APR_SUCCESS) {
        apr_pool_destroy(pool);
        return rv;
    }
    made->pool = pool;
    STORE(&made->alarm, WAIT_NEVER, relaxed);
    tpool_budget_conf_set(made, conf);
    /* Release: pairs with ledger_budget() and ledger_ids(). */
    STORE(&ledger->budgets[id], made, release);
    FETCH_ADD(&ledger->ids, id == ledger_ids(ledger), release);
    *budget = made;
    return APR_SUCCESS;
}

void tpool_budget_destroy(tpool_budget_t *budget)
{
    STORE(&budget->roll.ledger->budgets[budget->roll.id], NULL, relaxed);
    apr_pool_destroy(budget->pool);
}

const char *tpool_ticket_name(tpool_ticket_e state)
{
    static const char *const names[TPOOL_TICKET_STATES] = {
        [TPOOL_TICKET_NEW] = "new",
        [TPOOL_TICKET_WAITING] = "waiting",
        [TPOOL_TICKET_RUNNING] = "running",
        [TPOOL_TICKET_CALLER_RUNS] = "caller_runs",
        [TPOOL_TICKET_DETACHED] = "detached",
        [TPOOL_TICKET_COMPLETED] = "completed",
        [TPOOL_TICKET_FULL] = "full",
        [TPOOL_TICKET_DISCARDED] = "discarded",
        [TPOOL_TICKET_EVICTED] = "evicted",
        [TPOOL_TICKET_NO_SHARE] = "no_share",
        [TPOOL_TICKET_NO_THREAD] = "no_thread",
        [TPOOL_TICKET_TIMED_OUT] = "timed_out",
        [TPOOL_TICKET_ABANDONED] = "abandoned",
        [TPOOL_TICKET_LOST] = "lost",
    };

    return (unsigned)state < TPOOL_TICKET_STATES ? names[state] : "unknown";
}
