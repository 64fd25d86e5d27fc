/* SPDX-License-Identifier: Apache-2.0 */
/* A thread that waits for a future spins, naps or sleeps.
 *
 * One that collects a large batch of short tasks, from workers that need every
 * core, would either spin on a core of theirs or be woken for every few
 * results. So it naps: it sleeps for as long as the batch should take, and
 * workers wake it early only when they run out of jobs. */
#include "future.h"

/* In microseconds. A spin outlasts the wake of the worker that it waits for. */
#define SPIN_TIME 40
/* A result that takes longer than this may have waited for such a wake. */
#define PROMPT 4
#define SHORTEST_NAP 30
#define LONGEST_NAP 1000
/* Results that come further apart are worth a wake each. */
#define SLOWEST_PACE 20

/* Fewer futures than this are no batch. */
#define SMALLEST_BATCH 64

_Thread_local future_batch_t future_batch;

/* How long the rest of the batch should take, or 0 if that calls for no nap. */
static apr_interval_time_t nap_time(apr_time_t now)
{
    apr_int64_t left = future_batch.submitted - future_batch.collected;
    apr_int64_t results = future_batch.collected - future_batch.by_then;
    apr_interval_time_t elapsed = now - future_batch.waited;
    apr_interval_time_t time = 0;

    if (future_batch.waited && left >= SMALLEST_BATCH
        && elapsed < results * SLOWEST_PACE) {
        time = elapsed * left / results;
    }
    future_batch.waited = now;
    future_batch.by_then = future_batch.collected;
    if (time < SHORTEST_NAP) {
        return 0;
    }
    return time < LONGEST_NAP ? time : LONGEST_NAP;
}

static _Thread_local spin_luck_t luck;

/* Spin until `is_over`. False at the deadline. */
static ALWAYS_INLINE bool spin(bool (*is_over)(apr_uint32_t, apr_uint32_t),
                               atomic_u32 *word, apr_uint32_t was,
                               apr_time_t deadline)
{
    for (unsigned polls = 1; !is_over(LOAD(word, relaxed), was); polls++) {
        if (polls % 32 == 0 && tpool_now() >= deadline) {
            return false;
        }
        spin_pause(1);
    }
    return true;
}

static bool has_completed(apr_uint32_t word, apr_uint32_t was)
{
    (void)was;
    return future_word_is_complete(word);
}

static bool has_changed(apr_uint32_t word, apr_uint32_t was)
{
    return word != was;
}

void future_spin_while(atomic_u32 *word, apr_uint32_t was)
{
    if (spin_is_worthwhile(&luck)) {
        spin_record(&luck,
                    spin(has_changed, word, was, tpool_now() + SPIN_TIME));
    }
}

/* False if the future is complete or locked, or its word changes meanwhile. */
static bool try_flag(tpool_future_t *future, apr_uint32_t word,
                     apr_uint32_t flag)
{
    return !future_word_is_complete(word) && !(word & FUTURE_LOCKED)
           && CAS(&future->word, &word, word | flag, relaxed, relaxed);
}

void future_glance(tpool_future_t *future)
{
    static _Thread_local spin_luck_t own;

    if (spin_is_worthwhile(&own)) {
        spin_record(
            &own, spin(has_completed, &future->word, 0, tpool_now() + PROMPT));
    }
}

static bool spin_until_complete(tpool_future_t *future, apr_time_t now)
{
    if (spin(has_completed, &future->word, 0, now + PROMPT)) {
        return true;
    }
    try_flag(future, LOAD(&future->word, relaxed), FUTURE_SPINNERS);
    return spin(has_completed, &future->word, 0, now + SPIN_TIME);
}

/* `flag` says what kind of wake this thread needs. */
static apr_status_t sleep_until_complete(tpool_future_t *future,
                                         apr_uint32_t flag, apr_time_t deadline)
{
    apr_status_t status = APR_SUCCESS;
    unsigned rounds = 0;
    apr_uint32_t word;

    while (!future_word_is_complete(word = future_observe(future))) {
        if (status != APR_SUCCESS) {
            return status;
        }
        if (word & FUTURE_LOCKED) {
            spin_yield(&rounds);
        }
        else if (try_flag(future, word, flag)) {
            status = runner_wait_while(&future->word, word | flag, deadline);
        }
    }
    return APR_SUCCESS;
}

static apr_status_t await(tpool_future_t *future, apr_interval_time_t timeout)
{
    apr_time_t deadline = wait_deadline(timeout);
    apr_time_t now = tpool_now();
    apr_interval_time_t nap = future->crowded ? nap_time(now) : 0;

    if (nap > 0 && now + nap < deadline) {
        sleep_until_complete(future, FUTURE_NAPPERS, now + nap);
    }
    else if (future->spin && spin_is_worthwhile(&luck)) {
        spin_record(&luck, spin_until_complete(future, now));
    }
    return sleep_until_complete(future, FUTURE_SLEEPERS, deadline);
}

apr_status_t tpool_future_get(tpool_future_t *future, void **result,
                              apr_interval_time_t timeout)
{
    apr_status_t waited = APR_SUCCESS;

    if (!future_is_complete(future)) {
        waited = timeout == 0 ? APR_TIMEUP : await(future, timeout);
    }
    if (result) {
        *result = waited == APR_SUCCESS ? future->result : NULL;
    }
    if (waited != APR_SUCCESS) {
        return waited;
    }
    future_batch.collected++;
    return future->status;
}
