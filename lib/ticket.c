/* SPDX-License-Identifier: Apache-2.0 */
/* What a ticket's owner, and its process, can ask of a budget. */
#include "admission.h"
#include "usage.h"
#include "wait.h"

#define SAMPLE_SPACING apr_time_from_msec(20)

static void set_alarm(visit_t *visit, const entry_t *entry)
{
    apr_time_t deadline = admission_deadline(visit, entry);

    if (deadline < (apr_time_t)LOAD(&visit->budget->alarm, relaxed)) {
        STORE(&visit->budget->alarm, (apr_uint64_t)deadline, relaxed);
        visit_ring(visit, entry->member);
    }
}

tpool_ticket_e tpool_budget_enter(tpool_budget_t *budget,
                                  tpool_ticket_t *ticket)
{
    int can_hear =
        !ticket->notify || courier_start(budget->roll.ledger) == APR_SUCCESS;
    const entry_t *entry = NULL;
    tpool_ticket_e state;
    visit_t visit;

    visit_begin(&visit, budget);
    ticket->state = TPOOL_TICKET_NO_THREAD;
    if (can_hear) {
        entry = admission_enter(&visit, ticket);
    }
    state = ticket->state;
    visit.page->meter.total.arrived++;
    if (!entry) {
        visit.page->counts.tickets[state]++;
    }
    else if (state == TPOOL_TICKET_WAITING && ticket->notify) {
        set_alarm(&visit, entry);
    }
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
        apr_uint32_t wakes;
        visit_t visit;

        visit_begin(&visit, budget);
        admission_advance(&visit);
        deadline = admission_deadline(&visit, entry);
        if (entry_state(entry) == TPOOL_TICKET_WAITING
            && deadline <= visit.now) {
            admission_end_wait(&visit, entry, TPOOL_TICKET_TIMED_OUT);
        }
        if (entry_state(entry) != TPOOL_TICKET_WAITING) {
            visit_collect(&visit, entry);
        }
        wakes = LOAD(&entry->wakes, relaxed);
        visit_end(&visit);
        if (ticket->state != TPOOL_TICKET_WAITING || visit.now >= give_up) {
            break;
        }
        wait_while(&entry->wakes, wakes,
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
        admission_end_wait(&visit, entry, TPOOL_TICKET_ABANDONED);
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
            admission_ran(visit, entry->ticket->ran);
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
        alarm = admission_deadline(&visit, roll_oldest(visit.roll));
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
    for (entry_t *next = roll_oldest(visit.roll);
         visit.roll->seats[me].has.waiting;) {
        entry_t *entry = next;

        next = roll_entry(visit.roll, entry->hook.next);
        if (entry->member == me) {
            admission_end_wait(&visit, entry, TPOOL_TICKET_ABANDONED);
            visit_tell(&visit, entry);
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
