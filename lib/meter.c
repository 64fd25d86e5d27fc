/* SPDX-License-Identifier: Apache-2.0 */
#include "meter.h"

#define SECOND APR_USEC_PER_SEC

/* Recent traffic is that of between one and two of these. */
#define MARK_SPACING (30 * SECOND)

void meter_start(meter_t *meter, apr_time_t now)
{
    meter->born = meter->now = now;
    meter->second_ends = now - now % SECOND + SECOND;
}

apr_uint64_t meter_rejected(const tpool_budget_counts_t *counts)
{
    apr_uint64_t sum = 0;

    for (int i = TPOOL_TICKET_FULL; i <= TPOOL_TICKET_NO_THREAD; i++) {
        sum += counts->tickets[i];
    }
    return sum;
}

/* The open second, with counts since birth. They wrap, which differences
 * survive. */
static tpool_second_t open_second(const meter_t *meter,
                                  const tpool_budget_counts_t *counts,
                                  apr_uint32_t limit)
{
    return (tpool_second_t){
        .span = (apr_uint32_t)(meter->now - meter->born),
        .limit = limit,
        .running = meter->most_running,
        .waiting = meter->most_waiting,
        .arrived = (apr_uint32_t)meter->total.arrived,
        .completed = (apr_uint32_t)counts->tickets[TPOOL_TICKET_COMPLETED],
        .rejected = (apr_uint32_t)meter_rejected(counts),
        .timed_out = (apr_uint32_t)counts->tickets[TPOOL_TICKET_TIMED_OUT],
        .waits = meter->total.waited.count,
        .waited = meter->total.waited.sum,
        .ran = meter->total.ran.sum,
    };
}

static void close_second(meter_t *meter, const tpool_budget_counts_t *counts,
                         apr_uint32_t limit)
{
    meter->now = meter->second_ends;
    meter->ends[meter->now / SECOND % TPOOL_HISTORY] =
        open_second(meter, counts, limit);
    meter->total.span = (apr_uint64_t)(meter->now - meter->born);
    if (meter->total.span - meter->marks[1].span >= MARK_SPACING) {
        meter->marks[0] = meter->marks[1];
        meter->marks[1] = meter->total;
    }
    meter->most_running = (apr_uint32_t)counts->tickets[TPOOL_TICKET_RUNNING];
    meter->most_waiting = (apr_uint32_t)counts->tickets[TPOOL_TICKET_WAITING];
    meter->second_ends += SECOND;
}

void meter_tick(meter_t *meter, const tpool_budget_counts_t *counts,
                apr_uint32_t limit, apr_time_t now)
{
    while (now >= meter->second_ends) {
        apr_time_t forgotten =
            (now - meter->second_ends) / SECOND - TPOOL_HISTORY - 1;

        close_second(meter, counts, limit);
        if (forgotten > 0) {
            meter->second_ends += forgotten * SECOND;
        }
    }
    /* The clock is read before the lock is taken. */
    if (now > meter->now) {
        meter->now = now;
    }
}

static void subtract_times(tpool_times_t *from, const tpool_times_t *times)
{
    from->count -= times->count;
    from->sum -= times->sum;
    for (int i = 0; i < TPOOL_TIME_BUCKETS; i++) {
        from->buckets[i] -= times->buckets[i];
    }
}

void meter_traffic(const meter_t *meter, tpool_traffic_t *total,
                   tpool_traffic_t *recent)
{
    const tpool_traffic_t *mark = &meter->marks[0];

    *total = meter->total;
    total->span = (apr_uint64_t)(meter->now - meter->born);
    *recent = *total;
    recent->span -= mark->span;
    recent->arrived -= mark->arrived;
    subtract_times(&recent->waited, &mark->waited);
    subtract_times(&recent->ran, &mark->ran);
    recent->samples -= mark->samples;
    recent->computing -= mark->computing;
    recent->runnable -= mark->runnable;
    recent->blocked -= mark->blocked;
}

int meter_history(const meter_t *meter, const tpool_budget_counts_t *counts,
                  apr_uint32_t limit, tpool_second_t *seconds, int room)
{
    apr_time_t newest = meter->second_ends / SECOND;
    apr_time_t lived = newest - meter->born / SECOND;
    tpool_second_t end = open_second(meter, counts, limit);
    int count = room < TPOOL_HISTORY ? room : TPOOL_HISTORY;

    count = lived < count ? (int)lived : count;
    for (int age = 1; age <= count; age++) {
        /* The ring is zeroes from before birth. */
        const tpool_second_t *start =
            &meter->ends[(newest - age) % TPOOL_HISTORY];

        end.span -= start->span;
        end.arrived -= start->arrived;
        end.completed -= start->completed;
        end.rejected -= start->rejected;
        end.timed_out -= start->timed_out;
        end.waits -= start->waits;
        end.waited -= start->waited;
        end.ran -= start->ran;
        seconds[count - age] = end;
        end = *start;
    }
    return count;
}
