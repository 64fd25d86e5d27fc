/* SPDX-License-Identifier: Apache-2.0 */
#include "snapshot.h"
#include "board.h"
#include "host.h"
#include "registry.h"
#include "route.h"

/* Rates and verdicts look back this many seconds. */
#define LATELY 10

static census_t add_up(census_t *census, apr_uint32_t members)
{
    census_t sum = { 0 };

    for (apr_uint32_t i = 0; i < members; i++) {
        sum.threads += apr_atomic_read32(&census[i].threads);
        sum.active += apr_atomic_read32(&census[i].active);
        sum.queued += apr_atomic_read32(&census[i].queued);
        sum.kept += apr_atomic_read32(&census[i].kept);
        sum.uploads += apr_atomic_read32(&census[i].uploads);
        sum.spooled += apr_atomic_read32(&census[i].spooled);
        sum.disk_bytes += apr_atomic_read64(&census[i].disk_bytes);
    }
    return sum;
}

/* No later member has threads. */
static apr_uint32_t members_in_use(void)
{
    apr_uint32_t count = registry_members();

    while (count && !tpool_ledger_member(registry_ledger(), count - 1)) {
        count--;
    }
    return count;
}

static void count_stuck(const runner_t *runner, void *baton)
{
    apr_uint32_t *stuck = baton;

    stuck[runner->pool->index] += runner->stuck != 0;
}

static void measure_rates(reading_t *reading)
{
    tpool_second_t seconds[LATELY];
    int count = tpool_budget_history(reading->pool->budget, seconds, LATELY);
    tpool_second_t sum = { 0 };
    double scale;

    for (int i = 0; i < count; i++) {
        sum.span += seconds[i].span;
        sum.arrived += seconds[i].arrived;
        sum.completed += seconds[i].completed;
        sum.rejected += seconds[i].rejected;
        sum.timed_out += seconds[i].timed_out;
    }
    scale = 1e12 / (sum.span > APR_USEC_PER_SEC ? sum.span : 1e6);
    reading->arrival_rate = (apr_uint64_t)(sum.arrived * scale);
    reading->completion_rate = (apr_uint64_t)(sum.completed * scale);
    reading->rejection_rate = (apr_uint64_t)(sum.rejected * scale);
    reading->timeout_rate = (apr_uint64_t)(sum.timed_out * scale);
}

static void measure_times(apr_uint64_t *quantiles, const tpool_times_t *times)
{
    static const double shares[] = { 0.5, 0.95, 0.99 };

    for (int i = 0; i < 3; i++) {
        quantiles[i] = (apr_uint64_t)tpool_times_quantile(times, shares[i]);
    }
}

/* Where every request holds a worker, the share may end before the limit. */
static int is_out_of_workers(const pool_t *pool)
{
    return !host.offloads
           && !tpool_budget_can_hold(pool->budget, TPOOL_HOLD_SHARED);
}

/* A pool with a free place is available whatever happened lately, so that a
 * load balancer comes back as soon as a flood ends. */
static void judge(reading_t *reading)
{
    const tpool_budget_stats_t *stats = &reading->stats;
    apr_uint64_t waiting = stats->counts.tickets[TPOOL_TICKET_WAITING];
    int busy = stats->counts.tickets[TPOOL_TICKET_RUNNING] >= stats->limit
               && !stats->conf.dry_run;
    int refusing = reading->rejection_rate || reading->timeout_rate;
    int jammed = refusing || waiting >= stats->conf.queue_size
                 || reading->stuck >= stats->limit;

    reading->available = stats->conf.gate == TPOOL_GATE_OPEN
                         && !(busy && jammed)
                         && !is_out_of_workers(reading->pool);
    if (reading->stuck) {
        reading->verdict = VERDICT_STUCK;
    }
    else if (refusing) {
        reading->verdict = VERDICT_REJECTING;
    }
    else {
        reading->verdict = waiting ? VERDICT_QUEUEING : VERDICT_HEALTHY;
    }
}

snapshot_t *snapshot_take(const pool_t *only, apr_pool_t *p)
{
    snapshot_t *snapshot = apr_palloc(p, sizeof(*snapshot));
    apr_uint32_t *stuck = apr_pcalloc(p, pool_count() * sizeof(*stuck));
    apr_uint32_t members = members_in_use();

    board_scan(count_stuck, stuck);
    snapshot->count = only ? 1 : pool_count();
    snapshot->pools = apr_palloc(p, snapshot->count * sizeof(reading_t));
    snapshot->connections = add_up(route_error_pool()->tally->census, members);
    for (int i = 0; i < snapshot->count; i++) {
        const pool_t *pool = only ? only : pool_at(i);
        reading_t *reading = &snapshot->pools[i];

        reading->pool = pool;
        tpool_budget_stats_get(pool->budget, &reading->stats);
        reading->threads = add_up(pool->tally->census, members).threads;
        reading->stuck = stuck[pool->index];
        reading->stuck_total = apr_atomic_read32(&pool->tally->stuck);
        measure_rates(reading);
        measure_times(reading->wait, &reading->stats.recent.waited);
        measure_times(reading->run, &reading->stats.recent.ran);
        judge(reading);
    }
    return snapshot;
}

const char *verdict_name(verdict_e verdict)
{
    static const char *const names[] = { "healthy", "queueing", "rejecting",
                                         "stuck" };

    return names[verdict];
}
