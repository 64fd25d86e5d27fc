/* SPDX-License-Identifier: Apache-2.0 */
#include "runner.h"

#include "spin.h"

#include <limits.h>

static _Thread_local runner_t *current;

runner_t *runner_current(void)
{
    return current;
}

void runner_set_current(runner_t *runner)
{
    current = runner;
}

/* Call the unblocker if it is due, and unlock. */
static void unlock(runner_t *runner)
{
    if (runner->unblocker.fn && LOAD(&runner->raised, relaxed)) {
        runner->unblocker.fn(runner->unblocker.baton);
        runner->unblocker.fn = NULL;
    }
    spin_unlock(&runner->busy);
}

void runner_interrupt(runner_t *runner)
{
    unsigned rounds = 0;
    atomic_u32 *word;

    /* Seq_cst: either runner_wait_while() sees this, or this sees it wait. */
    FETCH_ADD(&runner->raised, 1, seq_cst);
    spin_lock(&runner->busy);
    unlock(runner);
    /* The word does not change, so a wake just before the sleep is missed. */
    while ((word = LOAD(&runner->waiting, seq_cst)) != NULL) {
        wait_wake(word, INT_MAX, WAIT_PRIVATE);
        spin_yield(&rounds);
    }
}

void runner_withdraw(runner_t *runner)
{
    FETCH_SUB(&runner->raised, 1, relaxed);
}

unblocker_t runner_arm(runner_t *runner, unblocker_t unblocker)
{
    unblocker_t old;

    spin_lock(&runner->busy);
    old = runner->unblocker;
    runner->unblocker = unblocker;
    runner->armed = unblocker.fn != NULL;
    unlock(runner);
    return old;
}

apr_status_t runner_wait_while(atomic_u32 *word, apr_uint32_t expected,
                               apr_time_t deadline)
{
    runner_t *runner = current;
    apr_status_t status = TPOOL_EINTERRUPTED;

    if (!runner) {
        return wait_while(word, expected, deadline, WAIT_PRIVATE);
    }
    /* Seq_cst: pairs with runner_interrupt(). */
    STORE(&runner->waiting, word, seq_cst);
    if (!LOAD(&runner->raised, seq_cst)) {
        status = wait_while(word, expected, deadline, WAIT_PRIVATE);
    }
    STORE(&runner->waiting, NULL, seq_cst);
    return status;
}

void runner_wake_waiters(atomic_u32 *word)
{
    wait_wake(word, INT_MAX, WAIT_PRIVATE);
    if (current) {
        runner_note_answer(current);
    }
}

int tpool_interrupted(void)
{
    /* Acquire: pairs with runner_interrupt(). */
    return current && LOAD(&current->raised, acquire);
}

apr_status_t tpool_sleep(apr_interval_time_t duration)
{
    apr_time_t deadline = wait_deadline(duration);
    atomic_u32 never = 0;
    apr_status_t status;

    do {
        status = runner_wait_while(&never, 0, deadline);
    } while (status == APR_SUCCESS);
    return status == APR_TIMEUP ? APR_SUCCESS : status;
}

apr_status_t tpool_on_interrupt(tpool_interrupt_fn fn, void *baton)
{
    if (!current) {
        return APR_EINVAL;
    }
    runner_arm(current, (unblocker_t){ fn, baton });
    return APR_SUCCESS;
}
