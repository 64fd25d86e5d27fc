/* SPDX-License-Identifier: Apache-2.0 */
/* Admission: which ticket runs, waits or is turned away.
 *
 *   NEW -> RUNNING | CALLER_RUNS | WAITING | FULL | DISCARDED | NO_SHARE
 *          | CLOSED
 *   WAITING -> RUNNING | EVICTED | TIMED_OUT | ABANDONED
 *   RUNNING, CALLER_RUNS -> DETACHED | COMPLETED | NO_THREAD | ABANDONED
 *   DETACHED -> COMPLETED
 *
 * Whoever frees a place gives it to the next waiter, under the lock, so no
 * newcomer overtakes the queue and no place is free while a ticket waits. */
#include "usage.h"
#include "visit.h"
#include "wait.h"

#define SAMPLE_SPACING apr_time_from_msec(20)

static void end_wait(visit_t *visit, entry_t *entry, tpool_ticket_e state)
{
    /* The clock is read before the lock is taken. */
    entry->decided = visit->now > entry->arrived ? visit->now : entry->arrived;
    tpool_times_add(&visit->page->meter.total.waited,
                    entry->decided - entry->arrived);
    roll_move(visit->roll, entry, state);
}

static void decide(visit_t *visit, entry_t *entry, tpool_ticket_e state)
{
    end_wait(visit, entry, state);
    visit_tell(visit, entry);
}

static apr_time_t deadline_of(const visit_t *visit, const entry_t *entry)
{
    apr_interval_time_t timeout = visit->page->conf.queue_timeout;

    return timeout < 0 || timeout >= WAIT_NEVER - entry->arrived
               ? WAIT_NEVER
               : entry->arrived + timeout;
}

static int has_place(const visit_t *visit)
{
    return visit->page->counts.tickets[TPOOL_TICKET_RUNNING]
               < LOAD(&visit->page->limit, relaxed)
           && visit->page->conf.gate != TPOOL_GATE_PAUSED;
}

void admission_advance(visit_t *visit)
{
    entry_t *entry;

    while ((entry = visit_oldest(visit))) {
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

/* What the limits and the policy give a newcomer. */
static tpool_ticket_e judge(const visit_t *visit)
{
    const tpool_budget_conf_t *conf = &visit->page->conf;

    if (conf->gate == TPOOL_GATE_DRAINING) {
        return TPOOL_TICKET_CLOSED;
    }
    if (has_place(visit)) {
        return TPOOL_TICKET_RUNNING;
    }
    if (LOAD(&visit->roll->ledger->quit, relaxed)) {
        return TPOOL_TICKET_ABANDONED;
    }
    if (visit->page->counts.tickets[TPOOL_TICKET_WAITING] < conf->queue_size) {
        return TPOOL_TICKET_WAITING;
    }
    switch (conf->reject) {
    case TPOOL_REJECT_CALLER_RUNS:
        return conf->gate == TPOOL_GATE_OPEN ? TPOOL_TICKET_CALLER_RUNS
                                             : TPOOL_TICKET_FULL;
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

    if (visit->page->counts.tickets[TPOOL_TICKET_WAITING]
        > visit->page->conf.queue_size) {
        decide(visit, visit_oldest(visit), TPOOL_TICKET_EVICTED);
    }
    if (entry->notified
        && deadline < (apr_time_t)LOAD(&visit->budget->alarm, relaxed)) {
        STORE(&visit->budget->alarm, (apr_uint64_t)deadline, relaxed);
        visit_ring(visit, entry->member);
    }
}

tpool_ticket_e tpool_budget_enter(tpool_budget_t *budget,
                                  tpool_ticket_t *ticket)
{
    unsigned holds = ticket->holds;
    entry_t *entry = NULL;
    tpool_ticket_e state;
    visit_t visit;

    visit_begin(&visit, budget);
    admission_advance(&visit);
    state = judge(&visit);
    if (state == TPOOL_TICKET_CALLER_RUNS) {
        holds |= TPOOL_HOLDING(TPOOL_HOLD_SHARED);
    }
    if (state < TPOOL_TICKET_COMPLETED) {
        entry = roll_add(visit.roll, ticket, &state, holds, visit.now);
    }
    ticket->state = state;
    if (!entry) {
        visit.page->counts.tickets[state]++;
    }
    else if (state == TPOOL_TICKET_WAITING) {
        join_queue(&visit, entry);
    }
    else {
        visit.page->counts.caller_runs += state == TPOOL_TICKET_CALLER_RUNS;
        tpool_times_add(&visit.page->meter.total.waited, 0);
    }
    visit.page->meter.total.arrived++;
    visit_end(&visit);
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

        visit_begin(&visit, budget);
        admission_advance(&visit);
        deadline = deadline_of(&visit, entry);
        if (entry_state(entry) == TPOOL_TICKET_WAITING
            && deadline <= visit.now) {
            end_wait(&visit, entry, TPOOL_TICKET_TIMED_OUT);
        }
        if (entry_state(entry) != TPOOL_TICKET_WAITING) {
            visit_collect(&visit, entry);
        }
        visit_end(&visit);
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

    visit_begin(&visit, budget);
    waiting = entry && entry_state(entry) == TPOOL_TICKET_WAITING
              && entry->member == budget->roll.ledger->me
              && entry->ticket == ticket;
    if (waiting) {
        end_wait(&visit, entry, TPOOL_TICKET_ABANDONED);
        visit_collect(&visit, entry);
    }
    visit_end(&visit);
    return waiting;
}

void tpool_budget_watch(tpool_budget_t *budget, tpool_ticket_t *ticket)
{
    atomic_u64 *due = &budget->roll.page->sample_due;
    apr_uint64_t now = (apr_uint64_t)tpool_now();

    if (now >= LOAD(due, relaxed)) {
        STORE(due, now + SAMPLE_SPACING, relaxed);
        usage_read(&ticket->usage);
    }
}

/* As visit_begin(), for a ticket whose work may have been sampled. */
static void begin_leaving(visit_t *visit, tpool_budget_t *budget,
                          tpool_ticket_t *ticket)
{
    tpool_usage_t now = { 0 };

    if (ticket->usage.at) {
        usage_read(&now);
    }
    visit_begin(visit, budget);
    if (now.at) {
        usage_add(&visit->page->meter.total, &ticket->usage, &now);
        ticket->usage.at = 0;
    }
}

static void give_place(visit_t *visit, entry_t *entry, tpool_ticket_e state)
{
    if (entry_state(entry) != TPOOL_TICKET_DETACHED) {
        entry->ticket->ran = visit->now - entry->decided;
        if (state <= TPOOL_TICKET_COMPLETED) {
            tpool_times_add(&visit->page->meter.total.ran, entry->ticket->ran);
        }
    }
    roll_move(visit->roll, entry, state);
    visit_collect(visit, entry);
    admission_advance(visit);
}

int tpool_budget_detach(tpool_budget_t *budget, tpool_ticket_t *ticket)
{
    entry_t *entry = roll_entry(&budget->roll, ticket->entry);
    visit_t visit;
    int detached;

    begin_leaving(&visit, budget, ticket);
    detached =
        ticket->state == TPOOL_TICKET_DETACHED
        || roll_trade(visit.roll, entry, TPOOL_HOLDING(TPOOL_HOLD_DETACHED));
    if (detached && ticket->state != TPOOL_TICKET_DETACHED) {
        give_place(&visit, entry, TPOOL_TICKET_DETACHED);
    }
    visit_end(&visit);
    return detached;
}

void tpool_budget_leave(tpool_budget_t *budget, tpool_ticket_t *ticket,
                        tpool_ticket_e outcome)
{
    visit_t visit;

    begin_leaving(&visit, budget, ticket);
    give_place(&visit, roll_entry(visit.roll, ticket->entry), outcome);
    visit_end(&visit);
}

apr_time_t budget_attend(tpool_budget_t *budget)
{
    apr_uint32_t me = budget->roll.ledger->me;
    apr_time_t alarm;
    visit_t visit;

    visit_begin(&visit, budget);
    visit_tell_all(&visit, me);
    admission_advance(&visit);
    alarm = (apr_time_t)LOAD(&budget->alarm, relaxed);
    if (visit.roll->seats[me].has.waiting) {
        alarm = deadline_of(&visit, visit_oldest(&visit));
    }
    else if (alarm <= visit.now) {
        /* One still to come stays, and saves the next waiter a ring. */
        alarm = WAIT_NEVER;
    }
    STORE(&budget->alarm, (apr_uint64_t)alarm, relaxed);
    visit_end(&visit);
    return alarm;
}

void budget_abandon_mine(tpool_budget_t *budget)
{
    apr_uint32_t me = budget->roll.ledger->me;
    visit_t visit;

    visit_begin(&visit, budget);
    visit_tell_all(&visit, me);
    for (entry_t *next = visit_oldest(&visit);
         visit.roll->seats[me].has.waiting;) {
        entry_t *entry = next;

        next = roll_entry(visit.roll, entry->next);
        if (entry->member == me) {
            decide(&visit, entry, TPOOL_TICKET_ABANDONED);
        }
    }
    visit_end(&visit);
}

void budget_reap(tpool_budget_t *budget, apr_uint32_t member)
{
    visit_t visit;

    visit_begin(&visit, budget);
    roll_purge(visit.roll, member);
    visit_recover(&visit);
    visit_end(&visit);
}
