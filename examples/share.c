/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Usage: share
 * Six processes do ten jobs each against something that takes two at a time.
 * One is killed in the middle of its first job, and its place comes back.
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include <tpool.h>

#include "example.h"

enum {
    PROCESSES = 6,
    JOBS = 10,
    PLACES = 2
};

static void work(tpool_ledger_t *ledger, tpool_budget_t *budget, int doomed,
                 apr_pool_t *p)
{
    must(tpool_ledger_join(NULL, ledger, 0, p), "joining the ledger");
    for (int i = 0; i < JOBS; i++) {
        tpool_ticket_t ticket = { 0 };
        tpool_ticket_e state = tpool_budget_enter(budget, &ticket);

        if (state == TPOOL_TICKET_WAITING) {
            state = tpool_budget_wait(budget, &ticket, TPOOL_FOREVER);
        }
        if (state != TPOOL_TICKET_RUNNING) {
            fprintf(stderr, "job not run: %s\n", tpool_ticket_name(state));
            continue;
        }
        if (doomed) {
            raise(SIGKILL);
        }
        tpool_sleep(apr_time_from_msec(2));
        tpool_budget_leave(budget, &ticket, TPOOL_TICKET_COMPLETED);
    }
}

int main(void)
{
    const tpool_budget_conf_t conf = { .max_running = PLACES,
                                       .queue_size = PROCESSES,
                                       .queue_timeout = apr_time_from_sec(30),
                                       .reject = TPOOL_REJECT_ABORT };
    apr_pool_t *p = start();
    tpool_ledger_t *ledger;
    tpool_budget_t *budget;
    tpool_budget_stats_t stats;
    pid_t pid;

    must(tpool_ledger_create(&ledger, PROCESSES, p), "making the ledger");
    must(tpool_budget_create(&budget, ledger, &conf, PLACES + PROCESSES + 1),
         "making the budget");
    for (int i = 0; i < PROCESSES; i++) {
        pid = fork();
        must(pid < 0 ? errno : APR_SUCCESS, "forking");
        if (pid == 0) {
            work(ledger, budget, i == 0, p);
            _exit(EXIT_SUCCESS);
        }
    }
    while ((pid = wait(NULL)) > 0) {
        tpool_ledger_reap(ledger, pid);
    }

    tpool_budget_stats_get(budget, &stats);
    printf("%" APR_UINT64_T_FMT " completed, %" APR_UINT64_T_FMT
           " lost, %" APR_UINT64_T_FMT " running, limit %s\n",
           stats.counts.tickets[TPOOL_TICKET_COMPLETED],
           stats.counts.tickets[TPOOL_TICKET_LOST],
           stats.counts.tickets[TPOOL_TICKET_RUNNING],
           stats.counts.peak_running <= PLACES ? "kept" : "passed");
    apr_terminate();
    return EXIT_SUCCESS;
}
