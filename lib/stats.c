/* SPDX-License-Identifier: Apache-2.0 */
#include "pool.h"

void tally_time(atomic_u64 *histogram, apr_interval_time_t elapsed)
{
    int bucket = elapsed > 0 ? 64 - __builtin_clzll((apr_uint64_t)elapsed) : 0;

    tally_add(&histogram[bucket < TPOOL_BUCKETS ? bucket : TPOOL_BUCKETS - 1],
              1);
}

static void add_counters(atomic_u64 *sums, atomic_u64 *parts, int count)
{
    for (int i = 0; i < count; i++) {
        tally_add(&sums[i], LOAD(&parts[i], relaxed));
    }
}

void tally_merge(tally_t *sum, tally_t *part, bool timed)
{
    add_counters(sum->outcomes, part->outcomes, OUTCOME_COUNT);
    add_counters(&sum->taken_over, &part->taken_over, 1);
    if (timed) {
        add_counters(sum->wait_time, part->wait_time, TPOOL_BUCKETS);
        add_counters(sum->run_time, part->run_time, TPOOL_BUCKETS);
    }
}

/* Locked. A queued job that an idle worker is about to take counts as active.
 */
static void read_gauges(tpool_t *tp, tpool_stats_t *stats)
{
    apr_int64_t holes = (apr_int64_t)LOAD(&tp->holes, relaxed);
    apr_uint32_t idle;
    apr_int64_t backlog = queue_backlog(&tp->queue, &idle) - holes;
    apr_int64_t unclaimed = backlog < -(apr_int64_t)idle ? idle : -backlog;

    stats->threads = tp->alive;
    stats->largest = tp->largest;
    stats->queued = backlog > 0 ? (apr_size_t)backlog : 0;
    stats->active = tp->alive - (backlog < 0 ? (apr_uint32_t)unclaimed : 0);
}

void tpool_stats_get(tpool_t *tp, tpool_stats_t *stats)
{
    tally_t sum = { 0 };
    worker_t *worker;

    *stats = (tpool_stats_t){ 0 };
    pool_lock(tp);
    read_gauges(tp, stats);
    stats->thread_failures = tp->thread_failures;
    stats->cancelled = tp->withdrawn + LOAD(&tp->holes, relaxed);
    tally_merge(&sum, &tp->former, tp->queue.timed);
    for (worker = APR_RING_FIRST(&tp->workers);
         worker != APR_RING_SENTINEL(&tp->workers, worker_t, link);
         worker = APR_RING_NEXT(worker, link)) {
        tally_merge(&sum, &worker->tally, tp->queue.timed);
    }
    pool_unlock(tp);

    stats->completed = LOAD(&sum.outcomes[OUTCOME_COMPLETED], relaxed);
    stats->failed = LOAD(&sum.outcomes[OUTCOME_FAILED], relaxed);
    stats->cancelled += LOAD(&sum.outcomes[OUTCOME_CANCELLED], relaxed);
    for (int i = 0; i < TPOOL_REASON_COUNT; i++) {
        stats->rejected_by[i] = LOAD(&tp->rejected[i], relaxed);
        stats->rejected += stats->rejected_by[i];
    }
    for (int i = 0; i < TPOOL_BUCKETS; i++) {
        stats->wait_time[i] = LOAD(&sum.wait_time[i], relaxed);
        stats->run_time[i] = LOAD(&sum.run_time[i], relaxed);
    }
    stats->submitted = queue_pushed(&tp->queue) + LOAD(&tp->unqueued, relaxed)
                       + LOAD(&sum.taken_over, relaxed);
}
