/* SPDX-License-Identifier: Apache-2.0 */
/* Races of tickets, in threads that each stand for a process. */
#include "budget.h"
#include "scenario.h"

#define PROCESSES 3
#define DOOMED_PID 1

typedef struct {
    tpool_ledger_t ledger;
    tpool_budget_t budget;
    apr_pool_t *memory;
} process_t;

static process_t processes[PROCESSES];
static tpool_ledger_t *ledger;
static tpool_budget_t *budget;
static tpool_budget_conf_t conf;
static apr_uint32_t inside;

static void start(apr_interval_time_t timeout)
{
    conf =
        (tpool_budget_conf_t){ .max_running = 1 + (pick(4) == 0),
                               .queue_size = 1 + pick(3),
                               .queue_timeout = timeout,
                               .reject = pick(2) ? TPOOL_REJECT_DISCARD_OLDEST
                                                 : TPOOL_REJECT_ABORT,
                               .max_per_key = pick(2) };
    inside = 0;
    MUST(tpool_ledger_create(&ledger, PROCESSES, memory));
    MUST(tpool_budget_create(&budget, ledger, &conf, 16));
}

/* Copy what fork() would, and join. */
static process_t *fork_process(int number)
{
    process_t *it = &processes[number];
    int courier = (int)pick(2);

    *it = (process_t){ *ledger, *budget, memory_make() };
    it->budget.roll.ledger = &it->ledger;
    it->ledger.budgets[budget->roll.id] = &it->budget;
    MUST(tpool_ledger_join(NULL, &it->ledger, courier, it->memory));
    return it;
}

static void note_verdict(tpool_ticket_t *ticket)
{
    CHECK(*(int *)ticket->arg == 0);
    count_up(ticket->arg);
}

static void get_verdict(tpool_budget_t *own, tpool_ticket_t *ticket)
{
    if (tpool_budget_enter(own, ticket) != TPOOL_TICKET_WAITING
        || (pick(6) == 0 && tpool_budget_withdraw(own, ticket))) {
        return;
    }
    if (ticket->notify) {
        count_await(ticket->arg, 1);
    }
    else {
        tpool_budget_wait(own, ticket, TPOOL_FOREVER);
    }
}

static void *take_turns(void *process)
{
    tpool_budget_t *own = &((process_t *)process)->budget;

    for (int i = 0; i < 2; i++) {
        int told = 0;
        tpool_ticket_t ticket = { .notify = pick(2) ? note_verdict : NULL,
                                  .arg = &told,
                                  .holds = TPOOL_HOLDING(TPOOL_HOLD_SHARED),
                                  .key = pick(3) };

        get_verdict(own, &ticket);
        CHECK(ticket.state != TPOOL_TICKET_WAITING);
        CHECK(ticket.state != TPOOL_TICKET_NO_THREAD || faulted());
        if (ticket.state == TPOOL_TICKET_RUNNING) {
            CHECK(++inside <= conf.max_running);
            dawdle();
            inside--;
            CHECK(pick(4) || tpool_budget_detach(own, &ticket));
            tpool_budget_leave(own, &ticket, TPOOL_TICKET_COMPLETED);
        }
    }
    return NULL;
}

/* Check that every place and hold has come back. */
static tpool_budget_stats_t finish(void)
{
    tpool_budget_stats_t stats;

    rivals_join();
    for (int i = 0; i < PROCESSES; i++) {
        apr_pool_destroy(processes[i].memory);
    }
    tpool_budget_stats_get(budget, &stats);
    for (int state = 0; state < TPOOL_TICKET_COMPLETED; state++) {
        CHECK(stats.counts.tickets[state] == 0);
    }
    tpool_ledger_share(ledger, TPOOL_HOLD_SHARED, 1, 0);
    CHECK(tpool_budget_can_hold(budget, TPOOL_HOLD_SHARED));
    tpool_ledger_share(ledger, TPOOL_HOLD_SHARED, 0, 0);
    CHECK(!tpool_budget_can_hold(budget, TPOOL_HOLD_SHARED));
    tpool_budget_destroy(budget);
    return stats;
}

void a_budget_keeps_its_limit_and_answers_every_ticket(void)
{
    tpool_budget_stats_t stats;
    apr_uint64_t ended = 0;

    start(pick(2) ? TPOOL_FOREVER : 40);
    for (int i = 0; i < PROCESSES; i++) {
        rival(take_turns, fork_process(i));
    }
    dawdle();
    conf.queue_timeout = pick(2) ? conf.queue_timeout : 20;
    CHECK(tpool_budget_conf_set(budget, &conf) == APR_SUCCESS);
    if (pick(4) == 0) {
        tpool_ledger_quit(&processes[0].ledger);
    }
    stats = finish();
    for (int state = 0; state < TPOOL_TICKET_STATES; state++) {
        ended += stats.counts.tickets[state];
    }
    CHECK(ended == stats.total.arrived && ended == (apr_uint64_t)2 * PROCESSES);
}

void waiters_time_out_while_nothing_else_happens(void)
{
    tpool_budget_stats_t stats;

    start(pick(4) ? TPOOL_FOREVER : 1 + (apr_interval_time_t)pick(200));
    conf.gate = TPOOL_GATE_PAUSED;
    CHECK(tpool_budget_conf_set(budget, &conf) == APR_SUCCESS);
    for (int i = 0; i < PROCESSES; i++) {
        process_t *process = fork_process(i);

        /* Mostly a lone waiter, whom no other's visit times out. */
        if (i == PROCESSES - 1 || pick(4) == 0) {
            rival(take_turns, process);
        }
    }
    for (unsigned turns = pick(4); turns > 0; turns--) {
        turn_yield();
    }
    conf.queue_timeout = 1 + pick(200);
    CHECK(tpool_budget_conf_set(budget, &conf) == APR_SUCCESS);
    stats = finish();
    CHECK(stats.counts.peak_running == 0);
}

static void *take_shares(void *own)
{
    for (int i = 0; i < 3; i++) {
        tpool_ticket_t ticket = { .holds = TPOOL_HOLDING(TPOOL_HOLD_SHARED) };

        if (tpool_budget_enter(own, &ticket) == TPOOL_TICKET_RUNNING) {
            CHECK(++inside == 1);
            dawdle();
            inside--;
            tpool_budget_leave(own, &ticket, TPOOL_TICKET_COMPLETED);
        }
        CHECK(ticket.state == TPOOL_TICKET_COMPLETED
              || ticket.state == TPOOL_TICKET_NO_SHARE);
    }
    return NULL;
}

void budgets_never_both_get_the_last_of_a_share(void)
{
    tpool_budget_t *other;

    start(TPOOL_FOREVER);
    MUST(tpool_budget_create(&other, ledger, &conf, 16));
    MUST(tpool_ledger_join(NULL, ledger, 0, memory));
    tpool_ledger_share(ledger, TPOOL_HOLD_SHARED, 1, (int)pick(2));
    rival(take_shares, other);
    take_shares(budget);
    rivals_join();
    CHECK(tpool_budget_can_hold(budget, TPOOL_HOLD_SHARED));
    CHECK(tpool_budget_can_hold(other, TPOOL_HOLD_SHARED));
}

static void *take_turns_and_die(void *process)
{
    tpool_budget_t *own = &((process_t *)process)->budget;

    turn_doom(1 + pick(100));
    for (;;) {
        tpool_ticket_t ticket = { .holds = TPOOL_HOLDING(TPOOL_HOLD_SHARED) };

        get_verdict(own, &ticket);
        if (ticket.state == TPOOL_TICKET_RUNNING) {
            tpool_budget_leave(own, &ticket, TPOOL_TICKET_COMPLETED);
        }
    }
    return NULL;
}

void a_process_that_dies_at_any_step_blocks_nobody(void)
{
    process_t *doomed;

    start(TPOOL_FOREVER);
    doomed = fork_process(0);
    ledger->page->members[doomed->ledger.me].pid = DOOMED_PID;
    /* Its courier, if it has one, must not outlive it. */
    apr_pool_clear(doomed->memory);
    doomed->ledger.quit = 0;
    for (int i = 1; i < PROCESSES; i++) {
        rival(take_turns, fork_process(i));
    }
    turn_join(turn_spawn(NULL, NULL, take_turns_and_die, doomed));
    dawdle();
    tpool_ledger_reap(ledger, DOOMED_PID);
    CHECK(tpool_ledger_member(ledger, doomed->ledger.me) == 0);
    finish();
}
