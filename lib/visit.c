/* SPDX-License-Identifier: Apache-2.0 */
#include "admission.h"
#include "wait.h"

/* Tickets that this thread has yet to notify. A callback that frees a place
 * adds to them, so that a run of such callbacks does not recurse. */
static _Thread_local tpool_ticket_t **due_last;

void visit_wake(visit_t *visit, atomic_u32 *next)
{
    /* Its waiter may have let go of the lock, and not be asleep yet. */
    if (next) {
        FETCH_ADD(next, 1, relaxed);
    }
    if (visit->sleeper) {
        wait_wake(visit->sleeper, 1, WAIT_SHARED);
    }
    visit->sleeper = next;
}

void visit_ring(visit_t *visit, apr_uint32_t next)
{
    if (visit->bell != NO_MEMBER && visit->bell != next) {
        ledger_ring(visit->roll->ledger, visit->bell, visit->roll->id);
    }
    visit->bell = next;
}

void visit_collect(visit_t *visit, entry_t *entry)
{
    tpool_ticket_t *ticket = entry->ticket;

    ticket->state = entry_state(entry);
    if (entry->untold) {
        ticket->waited = entry->decided - entry->arrived;
    }
    roll_told(visit->roll, entry);
}

void visit_tell(visit_t *visit, entry_t *entry)
{
    if (!entry->notified) {
        visit_wake(visit, &entry->wakes);
    }
    else if (entry->member != visit->roll->ledger->me) {
        visit_ring(visit, entry->member);
    }
    else {
        tpool_ticket_t *ticket = entry->ticket;

        visit_collect(visit, entry);
        ticket->next = NULL;
        *visit->last = ticket;
        visit->last = &ticket->next;
    }
}

void visit_tell_all(visit_t *visit, apr_uint32_t member)
{
    apr_uint32_t next = visit->roll->seats[member].mail.first;

    while (next) {
        entry_t *entry = roll_entry(visit->roll, next);

        next = entry->hook.next;
        visit_tell(visit, entry);
    }
}

/* A process that died may have decided waits without saying so. */
void visit_recover(visit_t *visit)
{
    for (apr_uint32_t i = 0; i < visit->roll->ledger->members; i++) {
        visit_tell_all(visit, i);
    }
    admission_advance(visit);
}

void visit_begin(visit_t *visit, tpool_budget_t *budget)
{
    int repaired;

    *visit = (visit_t){ .budget = budget,
                        .roll = &budget->roll,
                        .page = budget->roll.page,
                        .now = ledger_now(budget->roll.ledger),
                        .last = &visit->first,
                        .bell = NO_MEMBER };
    repaired = roll_lock(visit->roll);
    meter_tick(&visit->page->meter, &visit->page->counts,
               LOAD(&visit->page->limit, relaxed), visit->now);
    if (visit->page->conf.auto_size) {
        sizer_tick(&visit->page->sizer, visit->now,
                   (double)visit->page->counts.tickets[TPOOL_TICKET_RUNNING]);
    }
    if (repaired) {
        visit_recover(visit);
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

void visit_end(visit_t *visit)
{
    tpool_budget_counts_t *counts = &visit->page->counts;
    apr_uint64_t running = counts->tickets[TPOOL_TICKET_RUNNING];
    apr_uint64_t waiting = counts->tickets[TPOOL_TICKET_WAITING];

    raise_peak(&counts->peak_running, running);
    raise_peak(&counts->peak_waiting, waiting);
    raise_peak(&visit->page->meter.most_running, running);
    raise_peak(&visit->page->meter.most_waiting, waiting);
    STORE(&visit->page->busy,
          running >= LOAD(&visit->page->limit, relaxed)
              && !visit->page->conf.dry_run,
          relaxed);
    roll_unlock(visit->roll);
    visit_wake(visit, NULL);
    visit_ring(visit, NO_MEMBER);
    if (visit->first) {
        notify_all(visit);
    }
}

scene_t visit_scene(const visit_t *visit)
{
    const apr_uint64_t *tickets = visit->page->counts.tickets;
    const entry_t *oldest = roll_oldest(visit->roll);

    return (scene_t){ .conf = &visit->page->conf,
                      .now = visit->now,
                      .limit = LOAD(&visit->page->limit, relaxed),
                      .running = (apr_uint32_t)tickets[TPOOL_TICKET_RUNNING],
                      .waiting = (apr_uint32_t)tickets[TPOOL_TICKET_WAITING],
                      .oldest = oldest ? oldest->arrived : visit->now };
}
