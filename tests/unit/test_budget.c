/* SPDX-License-Identifier: Apache-2.0 */
/* Admission, within one process. */
#include "budgets.h"

#include <apr_file_info.h>
#include <stdio.h>
#include <string.h>

static guest_t *guests(apr_size_t count)
{
    return apr_pcalloc(test_pool, count * sizeof(guest_t));
}

static void places_go_to_waiters_in_order(void)
{
    tpool_budget_t *budget = open_budget(joined_ledger(), limits(1, 3));
    guest_t *guest = guests(5);

    EXPECT(arrive(budget, &guest[0]), TPOOL_TICKET_RUNNING);
    for (int i = 1; i < 4; i++) {
        EXPECT(arrive(budget, &guest[i]), TPOOL_TICKET_WAITING);
    }
    EXPECT(arrive(budget, &guest[4]), TPOOL_TICKET_FULL);
    for (int i = 1; i < 4; i++) {
        EXPECT(latch_count(&guest[i].told), 0);
        depart(budget, &guest[i - 1]);
        EXPECT(verdict(&guest[i]), TPOOL_TICKET_RUNNING);
    }
    EXPECT(tickets(budget, TPOOL_TICKET_COMPLETED), 3);
    EXPECT(tickets(budget, TPOOL_TICKET_FULL), 1);
    EXPECT(latch_count(&guest[4].told), 0);
}

static void each_policy_answers_a_full_budget(void)
{
    static const struct {
        tpool_reject_e policy;
        apr_uint32_t queue_size;
        tpool_ticket_e newcomer;
        apr_uint64_t evicted;
    } rows[] = {
        { TPOOL_REJECT_ABORT, 1, TPOOL_TICKET_FULL, 0 },
        { TPOOL_REJECT_CALLER_RUNS, 1, TPOOL_TICKET_CALLER_RUNS, 0 },
        { TPOOL_REJECT_DISCARD, 1, TPOOL_TICKET_DISCARDED, 0 },
        { TPOOL_REJECT_DISCARD_OLDEST, 2, TPOOL_TICKET_WAITING, 1 },
        { TPOOL_REJECT_DISCARD_OLDEST, 0, TPOOL_TICKET_FULL, 0 },
    };
    tpool_ledger_t *ledger = joined_ledger();

    for (apr_size_t row = 0; row < sizeof(rows) / sizeof(rows[0]); row++) {
        tpool_budget_conf_t conf = limits(1, rows[row].queue_size);
        guest_t *guest = guests(4);
        tpool_budget_t *budget;

        conf.reject = rows[row].policy;
        budget = open_budget(ledger, conf);
        for (apr_uint32_t i = 0; i <= conf.queue_size; i++) {
            arrive(budget, &guest[i]);
        }
        EXPECT(arrive(budget, &guest[3]), rows[row].newcomer);
        EXPECT(tickets(budget, TPOOL_TICKET_EVICTED), rows[row].evicted);
        EXPECT(latch_count(&guest[1].told), rows[row].evicted);
        EXPECT(tickets(budget, TPOOL_TICKET_RUNNING), 1);
    }
}

static void waiters_time_out_without_traffic(void)
{
    tpool_budget_conf_t conf = limits(1, 101);
    guest_t *guest = guests(101);
    tpool_ticket_t blocking = { 0 };
    tpool_budget_t *budget;

    conf.queue_timeout = apr_time_from_msec(20);
    budget = open_budget(joined_ledger(), conf);
    for (int i = 0; i <= 100; i++) {
        arrive(budget, &guest[i]);
    }
    for (int i = 1; i <= 100; i++) {
        EXPECT(verdict(&guest[i]), TPOOL_TICKET_TIMED_OUT);
        CU_ASSERT(guest[i].ticket.waited >= conf.queue_timeout);
    }
    tpool_budget_enter(budget, &blocking);
    EXPECT(tpool_budget_wait(budget, &blocking, TPOOL_FOREVER),
           TPOOL_TICKET_TIMED_OUT);
    EXPECT(tickets(budget, TPOOL_TICKET_WAITING), 0);
}

static void a_withdrawn_ticket_frees_its_room_and_is_not_told(void)
{
    tpool_budget_t *budget = open_budget(joined_ledger(), limits(1, 1));
    guest_t *guest = guests(3);

    arrive(budget, &guest[0]);
    arrive(budget, &guest[1]);
    CU_ASSERT(tpool_budget_withdraw(budget, &guest[1].ticket));
    EXPECT(arrive(budget, &guest[2]), TPOOL_TICKET_WAITING);
    /* The newcomer has the first one's entry. */
    CU_ASSERT(!tpool_budget_withdraw(budget, &guest[1].ticket));
    depart(budget, &guest[0]);
    CU_ASSERT(!tpool_budget_withdraw(budget, &guest[2].ticket));
    EXPECT(verdict(&guest[2]), TPOOL_TICKET_RUNNING);
    EXPECT(latch_count(&guest[1].told), 0);
}

static void new_limits_apply_at_once_and_lose_nothing(void)
{
    tpool_budget_t *budget = open_budget(joined_ledger(), limits(1, 10));
    tpool_budget_conf_t conf = limits(3, 5);
    guest_t *guest = guests(12);

    for (int i = 0; i < 11; i++) {
        arrive(budget, &guest[i]);
    }
    EXPECT_OK(tpool_budget_conf_set(budget, &conf));
    EXPECT(tpool_budget_limit(budget), 3);
    EXPECT(verdict(&guest[2]), TPOOL_TICKET_RUNNING);
    EXPECT(tickets(budget, TPOOL_TICKET_WAITING), 8);
    EXPECT(arrive(budget, &guest[11]), TPOOL_TICKET_FULL);
    conf.queue_timeout = apr_time_from_msec(30);
    EXPECT_OK(tpool_budget_conf_set(budget, &conf));
    EXPECT(verdict(&guest[10]), TPOOL_TICKET_TIMED_OUT);
}

static void bad_limits_name_the_field(void)
{
    tpool_budget_conf_t conf = limits(0, 0);
    tpool_budget_t *budget;

    CU_ASSERT(strstr(tpool_budget_conf_check(&conf, 9), "max_running") != NULL);
    EXPECT(tpool_budget_create(&budget, open_ledger(), &conf, 9), APR_EINVAL);
    conf = limits(1, 8);
    CU_ASSERT(strstr(tpool_budget_conf_check(&conf, 9), "queue_size") != NULL);
    conf.queue_timeout = 0;
    CU_ASSERT(strstr(tpool_budget_conf_check(&conf, 10), "timeout") != NULL);
    conf = limits(1, 8);
    conf.reject = TPOOL_REJECT_BLOCK;
    CU_ASSERT(strstr(tpool_budget_conf_check(&conf, 10), "reject") != NULL);
}

static apr_uint32_t hold_all_it_can(tpool_budget_t *budget, tpool_hold_e kind)
{
    guest_t *guest = guests(200);
    apr_uint32_t held = 0;

    for (int i = 0; i < 200; i++) {
        guest[i].ticket.holds = TPOOL_HOLDING(kind);
        held += arrive(budget, &guest[i]) != TPOOL_TICKET_NO_SHARE;
    }
    return held;
}

static void a_flooded_budget_leaves_workers_for_the_others(void)
{
    static const apr_uint32_t expected[] = { 84, 21, 6, 1, 0 };
    tpool_ledger_t *ledger = joined_ledger();

    EXPECT(tpool_ledger_share(ledger, TPOOL_HOLD_SHARED, 112, 1), 84);
    for (int i = 0; i < 5; i++) {
        EXPECT(hold_all_it_can(open_budget(ledger, limits(4, 500)),
                               TPOOL_HOLD_SHARED),
               expected[i]);
    }
    EXPECT(tpool_ledger_share(ledger, TPOOL_HOLD_LOCAL, 27, 0), 27);
    EXPECT(
        hold_all_it_can(open_budget(ledger, limits(4, 500)), TPOOL_HOLD_LOCAL),
        27);
}

static void a_detached_ticket_gives_its_place_back_once(void)
{
    tpool_ledger_t *ledger = joined_ledger();
    tpool_budget_t *budget = open_budget(ledger, limits(1, 1));
    guest_t *guest = guests(2);

    tpool_ledger_share(ledger, TPOOL_HOLD_DETACHED, 1, 0);
    arrive(budget, &guest[0]);
    arrive(budget, &guest[1]);
    CU_ASSERT(tpool_budget_detach(budget, &guest[0].ticket));
    EXPECT(verdict(&guest[1]), TPOOL_TICKET_RUNNING);
    CU_ASSERT(!tpool_budget_detach(budget, &guest[1].ticket));
    depart(budget, &guest[0]);
    EXPECT(tickets(budget, TPOOL_TICKET_COMPLETED), 1);
    EXPECT(tickets(budget, TPOOL_TICKET_RUNNING), 1);
    CU_ASSERT(tpool_budget_detach(budget, &guest[1].ticket));
}

static void leave_at_once(tpool_ticket_t *ticket)
{
    tpool_budget_leave(ticket->arg, ticket, TPOOL_TICKET_NO_THREAD);
}

static void callbacks_that_free_places_do_not_recurse(void)
{
    enum {
        MANY = 150000
    };
    tpool_budget_t *budget = open_budget(joined_ledger(), limits(1, MANY));
    guest_t *guest = guests(MANY + 1);

    arrive(budget, &guest[MANY]);
    for (int i = 0; i < MANY; i++) {
        guest[i].ticket.notify = leave_at_once;
        guest[i].ticket.arg = budget;
        tpool_budget_enter(budget, &guest[i].ticket);
    }
    depart(budget, &guest[MANY]);
    EXPECT(tickets(budget, TPOOL_TICKET_NO_THREAD), MANY);
}

static void quitting_ends_every_wait(void)
{
    tpool_ledger_t *ledger = joined_ledger();
    tpool_budget_t *budget = open_budget(ledger, limits(1, 5));
    tpool_ticket_t blocking = { 0 };
    guest_t *guest = guests(3);

    arrive(budget, &guest[0]);
    arrive(budget, &guest[1]);
    tpool_budget_enter(budget, &blocking);
    EXPECT(tpool_budget_wait(budget, &blocking, 0), TPOOL_TICKET_WAITING);
    tpool_ledger_quit(ledger);
    EXPECT(verdict(&guest[1]), TPOOL_TICKET_ABANDONED);
    EXPECT(tpool_budget_wait(budget, &blocking, TPOOL_FOREVER),
           TPOOL_TICKET_ABANDONED);
    EXPECT(arrive(budget, &guest[2]), TPOOL_TICKET_ABANDONED);
    EXPECT(tickets(budget, TPOOL_TICKET_RUNNING), 1);
}

static void a_nested_ticket_never_waits(void)
{
    tpool_budget_conf_t conf = limits(1, 4);
    tpool_budget_t *budget = open_budget(joined_ledger(), conf);
    guest_t first = { .ticket.nested = 1 };
    guest_t second = { .ticket = { .nested = 1, .may_overflow = 1 } };
    guest_t third = { .ticket.nested = 1 };
    guest_t stranger = { 0 };

    EXPECT(arrive(budget, &first), TPOOL_TICKET_RUNNING);
    EXPECT(arrive(budget, &second), TPOOL_TICKET_CALLER_RUNS);
    conf.gate = TPOOL_GATE_DRAINING;
    EXPECT_OK(tpool_budget_conf_set(budget, &conf));
    EXPECT(arrive(budget, &stranger), TPOOL_TICKET_CLOSED);
    EXPECT(arrive(budget, &third), TPOOL_TICKET_CALLER_RUNS);
    depart(budget, &third);
    depart(budget, &second);
    depart(budget, &first);
    EXPECT(tickets(budget, TPOOL_TICKET_COMPLETED), 3);
}

static int couriers(void)
{
    apr_dir_t *threads;
    apr_finfo_t thread;
    int count = 0;

    EXPECT_OK(apr_dir_open(&threads, "/proc/self/task", test_pool));
    while (apr_dir_read(&thread, APR_FINFO_NAME, threads) == APR_SUCCESS) {
        char path[64];
        char name[16];
        FILE *file;

        apr_snprintf(path, sizeof(path), "/proc/self/task/%s/comm",
                     thread.name);
        file = fopen(path, "r");
        if (file) {
            count += fgets(name, sizeof(name), file) && strstr(name, "courier");
            fclose(file);
        }
    }
    apr_dir_close(threads);
    return count;
}

static void the_courier_starts_with_the_first_ticket_that_needs_it(void)
{
    tpool_ledger_t *ledger = open_ledger();
    tpool_budget_conf_t conf = limits(1, 4);
    tpool_budget_t *budget;
    tpool_ticket_t runner = { 0 };
    tpool_ticket_t waiter = { 0 };
    guest_t guests[2] = { 0 };

    conf.queue_timeout = apr_time_from_msec(10);
    budget = open_budget(ledger, conf);
    EXPECT_OK(tpool_ledger_join(NULL, ledger, 0, test_pool));
    EXPECT(tpool_budget_enter(budget, &runner), TPOOL_TICKET_RUNNING);
    EXPECT(tpool_budget_enter(budget, &waiter), TPOOL_TICKET_WAITING);
    EXPECT(tpool_budget_wait(budget, &waiter, PATIENCE),
           TPOOL_TICKET_TIMED_OUT);
    EVENTUALLY(couriers() == 0);
    for (int i = 0; i < 2; i++) {
        EXPECT(arrive(budget, &guests[i]), TPOOL_TICKET_WAITING);
        EXPECT(verdict(&guests[i]), TPOOL_TICKET_TIMED_OUT);
        EXPECT(couriers(), 1);
    }
    tpool_budget_leave(budget, &runner, TPOOL_TICKET_COMPLETED);
}

SUITE(budget, TEST(places_go_to_waiters_in_order),
      TEST(each_policy_answers_a_full_budget),
      TEST(waiters_time_out_without_traffic),
      TEST(a_withdrawn_ticket_frees_its_room_and_is_not_told),
      TEST(new_limits_apply_at_once_and_lose_nothing),
      TEST(bad_limits_name_the_field),
      TEST(a_flooded_budget_leaves_workers_for_the_others),
      TEST(a_detached_ticket_gives_its_place_back_once),
      TEST(callbacks_that_free_places_do_not_recurse),
      TEST(quitting_ends_every_wait), TEST(a_nested_ticket_never_waits),
      TEST(the_courier_starts_with_the_first_ticket_that_needs_it));
