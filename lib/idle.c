/* SPDX-License-Identifier: Apache-2.0 */
/* A worker with nothing to do searches, and then parks.
 *
 * A submitter wakes a parked worker only if none is searching. A searcher that
 * finds a job wakes the next if more are queued. No wake is lost, because these
 * steps are all seq_cst: a submitter advances the queue's tail and then reads
 * `resting`; a searcher changes `resting` and then reads the tail. A hush ends
 * as a search does. */
#include "pool.h"

/* In microseconds. A worker spins only if its last wait was under BRISK_GAP. It
 * spins longer soon after it has answered a waiter. That spin must outlast a
 * wake, or the two threads go on waking each other. */
#define SPIN_TIME 5
#define SPIN_TIME_AFTER_ANSWER 40
#define BRISK_GAP 50

/* Pauses between polls in a stream of jobs, so that the producer fills some
 * cache lines undisturbed. */
#define STREAM_PAUSES 64

/* About a microsecond, which is a fraction of what a wake costs its sender. */
#define ARRIVAL_POLLS 8

/* A worker that has been parked for this long trims the queue. */
#define TRIM_DELAY apr_time_from_msec(100)

void idle_enter(worker_t *worker)
{
    if (!worker->idle) {
        worker->idle = true;
        queue_add_idle(&worker->pool->queue, 1);
        pool_made_room(worker->pool);
    }
}

/* Locked. Make a parked worker a searcher. */
static void unpark(tpool_t *tp, worker_t *worker)
{
    APR_RING_REMOVE(worker, parked_link);
    FETCH_ADD(&tp->resting, SEARCHING - PARKED, seq_cst);
    /* Release: pairs with the acquire in sleep_until(). */
    STORE(&worker->signal, 1, release);
}

/* Locked. The word to wake, or NULL if nobody is parked. The most recent worker
 * goes first: its cache is warm, and the others get to time out. */
static atomic_u32 *unpark_latest(tpool_t *tp)
{
    worker_t *worker = APR_RING_FIRST(&tp->parked);

    if (APR_RING_EMPTY(&tp->parked, worker_t, parked_link)) {
        return NULL;
    }
    unpark(tp, worker);
    return &worker->signal;
}

static apr_uint64_t searchers(tpool_t *tp)
{
    return LOAD(&tp->resting, seq_cst) % HUSHING;
}

bool idle_one_is_awake(tpool_t *tp)
{
    return queue_idle_in(LOAD(&tp->queue.head, relaxed))
           > LOAD(&tp->resting, relaxed) / PARKED;
}

/* A worker that has just given an outcome is about to search, and whoever
 * waited for that outcome may well submit first. */
static bool is_on_its_way(tpool_t *tp)
{
    for (int polls = 0;
         polls < ARRIVAL_POLLS && pool_allows_spin(tp) && idle_one_is_awake(tp);
         polls++) {
        spin_pause(4);
        if (searchers(tp) > 0 || queue_length(&tp->queue) == 0) {
            return true;
        }
    }
    return false;
}

void idle_wake_one(tpool_t *tp)
{
    atomic_u32 *signal = NULL;

    if (is_on_its_way(tp)) {
        return;
    }
    pool_lock(tp);
    if (searchers(tp) == 0) {
        signal = unpark_latest(tp);
    }
    pool_unlock(tp);
    if (signal) {
        wait_wake(signal, 1, WAIT_PRIVATE);
    }
}

/* Take a searcher or a hush from `resting`, and wake a worker for what is
 * queued, unless a count below `covered_by` says that another thread will. */
static void pass_on(tpool_t *tp, apr_uint64_t count, apr_uint64_t covered_by)
{
    apr_uint64_t resting = FETCH_SUB(&tp->resting, count, seq_cst) - count;

    if (resting >= PARKED && resting % covered_by == 0
        && queue_length(&tp->queue) > 0) {
        idle_wake_one(tp);
    }
}

void idle_begin_hush(hush_t *hush)
{
    if (!hush->given) {
        hush->given = true;
        FETCH_ADD(&hush->pool->resting, HUSHING, seq_cst);
    }
}

/* Another hush is no cover, or those that overlap could put a wake off for
 * ever. */
void idle_end_hush(hush_t *hush)
{
    if (hush->given) {
        hush->given = false;
        pass_on(hush->pool, HUSHING, HUSHING);
    }
}

void idle_wake_all(tpool_t *tp)
{
    atomic_u32 *signal;

    while ((signal = unpark_latest(tp)) != NULL) {
        wait_wake(signal, 1, WAIT_PRIVATE);
    }
}

static bool spin_for_job(worker_t *worker)
{
    tpool_t *tp = worker->pool;
    unsigned pauses = worker->streak > 1 ? STREAM_PAUSES : 1;
    apr_time_t until;

    if (!worker->brisk || searchers(tp) > LOAD(&tp->spinners, relaxed)
        || !spin_is_worthwhile(&worker->luck)) {
        return false;
    }
    until = tpool_now()
            + (worker->runner.answered ? SPIN_TIME_AFTER_ANSWER : SPIN_TIME);
    do {
        for (unsigned paused = 0; paused < STREAM_PAUSES; paused += pauses) {
            spin_pause(pauses);
            if (idle_poll(worker)) {
                return spin_record(&worker->luck, true);
            }
        }
    } while (tpool_now() < until);
    return spin_record(&worker->luck, false);
}

/* Locked. When a worker that has been idle since `since` may end. */
static apr_time_t expiry(const tpool_t *tp, apr_time_t since)
{
    apr_interval_time_t keep_alive = tp->conf.keep_alive;

    if (keep_alive < 0 || keep_alive >= WAIT_NEVER - since
        || (tp->alive <= tp->conf.core_threads && !tp->conf.core_timeout)) {
        return WAIT_NEVER;
    }
    return since + keep_alive;
}

/* Locked. Retire the worker if it is not wanted. */
static bool try_retire(worker_t *worker, bool expired)
{
    tpool_t *tp = worker->pool;

    if (!LOAD(&tp->shedding, relaxed)) {
        if (!expired && pool_state(tp) == POOL_RUNNING) {
            return false;
        }
        /* From here no job arrives that counts on this worker. */
        queue_divert(&tp->queue, true);
        if (queue_length(&tp->queue) > 0) {
            pool_resize(tp, 0);
            return false;
        }
    }
    worker_retire(worker);
    return true;
}

/* Sleep, as a parked worker, and return as a searcher. */
static void sleep_until(worker_t *worker, apr_time_t deadline, apr_time_t now)
{
    tpool_t *tp = worker->pool;
    bool trim =
        LOAD(&tp->queue.swollen, relaxed) && deadline > now + TRIM_DELAY;

    /* Acquire: pairs with the release in unpark(). */
    while (!LOAD(&worker->signal, acquire)) {
        if (wait_while(&worker->signal, 0, trim ? now + TRIM_DELAY : deadline,
                       WAIT_PRIVATE)
            != APR_TIMEUP) {
            continue;
        }
        if (trim) {
            queue_trim(&tp->queue);
            trim = false;
            continue;
        }
        pool_lock(tp);
        if (!LOAD(&worker->signal, relaxed)) {
            unpark(tp, worker);
        }
        pool_unlock(tp);
    }
}

static bool park_for_job(worker_t *worker)
{
    tpool_t *tp = worker->pool;
    apr_time_t since = tpool_now();
    apr_time_t now = since;
    unsigned rounds = 0;

    do {
        apr_time_t deadline;

        pool_lock(tp);
        deadline = expiry(tp, since);
        if (try_retire(worker, now >= deadline)) {
            pool_unlock(tp);
            return false;
        }
        STORE(&worker->signal, 0, relaxed);
        APR_RING_INSERT_HEAD(&tp->parked, worker, worker_t, parked_link);
        FETCH_ADD(&tp->resting, PARKED - SEARCHING, seq_cst);
        /* A pool that is shut down will send no other wake. */
        if (queue_length(&tp->queue) > 0 || pool_state(tp) != POOL_RUNNING) {
            unpark(tp, worker);
            pool_unlock(tp);
            if (idle_poll(worker)) {
                break;
            }
            /* The next slot's producer has yet to fill it. */
            spin_yield(&rounds);
        }
        else {
            pool_unlock(tp);
            sleep_until(worker, deadline, now);
            rounds = 0;
        }
        now = tpool_now();
    } while (!idle_poll(worker));
    /* After an answer, the gap may hold the waiter's wake and its own. */
    worker->brisk =
        now - since < (worker->runner.answered ? 2 * BRISK_GAP : BRISK_GAP);
    worker->runner.answered = 0;
    return true;
}

bool idle_await_job(worker_t *worker)
{
    tpool_t *tp = worker->pool;
    bool found;

    idle_enter(worker);
    future_wake_nappers(&worker->nappers);
    FETCH_ADD(&tp->resting, SEARCHING, seq_cst);
    found = spin_for_job(worker) || park_for_job(worker);
    worker->streak = 0;
    worker->runner.answered -= worker->runner.answered > 0;
    pass_on(tp, SEARCHING, PARKED);
    return found;
}
