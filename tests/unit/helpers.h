/* SPDX-License-Identifier: Apache-2.0 */
/* Latches, stock tasks and pools for the suites. */
#ifndef TESTS_HELPERS_H
#define TESTS_HELPERS_H

#include "suite.h"

#include <apr_strings.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <time.h>

/* How long a test waits for what must happen. */
#define PATIENCE apr_time_from_sec(30)

/* Assert that a condition, which no latch can signal, comes to hold. */
#define EVENTUALLY(condition)                                                  \
    do {                                                                       \
        apr_time_t give_up = tpool_now() + PATIENCE;                           \
        bool held;                                                             \
        while (!(held = (condition)) && tpool_now() < give_up) {               \
            apr_sleep(200);                                                    \
        }                                                                      \
        expect_equal(held, true, #condition, __FILE__, __LINE__);              \
    } while (0)

/* A count that threads raise and wait for. It starts as all zeroes. */
typedef struct {
    atomic_int count;
    bool awaited; /* under the latches' mutex */
} latch_t;

void latch_raise(latch_t *latch);
int latch_count(latch_t *latch);

/* False if the count is still below `count` after PATIENCE. */
bool latch_await(latch_t *latch, int count);

/* Holds threads until it is opened. It starts as all zeroes, closed. */
typedef struct {
    latch_t arrived;
    latch_t opened;
} gate_t;

void gate_open(gate_t *gate);

/* Tasks. Each gives its argument as its result. */
apr_status_t task_echo(void *arg, void **result);
apr_status_t task_fail(void *arg, void **result); /* returns APR_EGENERAL */
apr_status_t task_raise(void *latch, void **result);
apr_status_t task_gate(void *gate, void **result); /* ignores interrupts */
/* Waits for a future, and passes its outcome on. */
apr_status_t task_await(void *future, void **result);
/* Raises the latch, and sleeps until interrupted. */
apr_status_t task_doze(void *latch, void **result);

/* Numbers, in the order in which tasks or callbacks noted them. */
#define JOURNAL_SIZE 4096
#define NUMBER(n) ((void *)(intptr_t)(n))
void journal_note(intptr_t number);
apr_status_t task_note(void *number, void **result);
void drop_note(const tpool_task_t *task, tpool_reason_e reason, void *baton);

/* Assert what the journal holds, such as "3 1 2", and empty it. */
#define EXPECT_JOURNAL(text) expect_journal(text, __FILE__, __LINE__)
void expect_journal(const char *expected, const char *file, unsigned line);

/* Whether a thread's CPU clock stands still for the next 50 ms. */
bool is_still(clockid_t clock);

tpool_conf_t sized(apr_uint32_t core, apr_uint32_t max, apr_size_t queue_size);

/* A pool in test_pool. */
tpool_t *start(tpool_conf_t conf);

/* The same, with every thread held at the gate. */
tpool_t *start_held(tpool_conf_t conf, gate_t *gate);

/* Submit a task that must be accepted. The future lasts as long as the test. */
tpool_future_t *submit(tpool_t *tp, tpool_task_fn fn, void *arg);
tpool_future_t *submit_with(tpool_t *tp, tpool_task_fn fn, void *arg,
                            tpool_options_t options);

/* Wait for a future, and return its status. */
apr_status_t outcome(tpool_future_t *future);

tpool_stats_t stats_of(tpool_t *tp);

/* Open the gate (if any), shut down, wait, and check that the counters add up.
 */
tpool_stats_t finish(tpool_t *tp, gate_t *gate);

#endif
