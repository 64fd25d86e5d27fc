/* SPDX-License-Identifier: Apache-2.0 */
/* A runner is a thread's side of interruption. Whoever interrupts keeps the
 * runner alive for the call: a canceller by holding the future in SETTLING, and
 * tpool_shutdown_now() by holding the pool's workers back. */
#ifndef TPOOL_RUNNER_H
#define TPOOL_RUNNER_H

#include "tpool_interrupt.h"
#include "wait.h"

typedef struct {
    tpool_interrupt_fn fn;
    void *baton;
} unblocker_t;

/* All zeroes is a runner that is not interrupted. */
typedef struct {
    atomic_u32 raised;             /* interrupts in force */
    _Atomic(atomic_u32 *) waiting; /* the word that the thread sleeps on */
    atomic_u32 busy;               /* a lock over `unblocker` and its call */
    unblocker_t unblocker;
    int armed;           /* the thread's own note that it has set `unblocker` */
    unsigned answered;   /* its own too: see runner_note_answer() */
    const tpool_t *pool; /* whose worker it is, or NULL */
} runner_t;

/* The thread has ended another's wait, and so is likely to hear from it again.
 * That holds for this many of its own waits for work: see idle.c. */
static inline void runner_note_answer(runner_t *runner)
{
    runner->answered = 64;
}

/* The calling thread's runner, or NULL. */
runner_t *runner_current(void);
void runner_set_current(runner_t *runner);

void runner_interrupt(runner_t *runner);

/* Withdraw one interrupt, when the task that it was meant for has ended. */
void runner_withdraw(runner_t *runner);

/* Replace the unblocker, on the runner's thread. Returns the old one. */
unblocker_t runner_arm(runner_t *runner, unblocker_t unblocker);

/* As wait_while() on a private word, but TPOOL_EINTERRUPTED if the calling task
 * is interrupted. */
apr_status_t runner_wait_while(atomic_u32 *word, apr_uint32_t expected,
                               apr_time_t deadline);

/* Wake all who sleep on a private word for a result. */
void runner_wake_waiters(atomic_u32 *word);

#endif
