/* SPDX-License-Identifier: Apache-2.0 */
/* From a budget's figures to a description of its workload. */
#include "advice.h"

#include <math.h>

#define SECOND 1e6

/* Load that lasts this many seconds is steady; anything shorter is a burst. */
#define STEADY 5

/* Rejections count for this many seconds. */
#define LATELY 30

/* Seconds are grouped by concurrency, in steps of a factor of root two. */
#define LEVELS 65

/* So many run times give a mean that can be compared with another. */
#define MANY_RUNS 30

/* A factor between two levels that is more than noise. */
#define CLEARLY 1.5

/* Several seconds, added up. */
typedef struct {
    double seconds;
    double limit;
    double running;
    double accepted;
    double completed;
    double rejected;
    double timed_out;
    double waited;
    double ran;
    double most_accepted;
    double most_running;
    double most_waiting;
} sum_t;

static void add(sum_t *sum, const tpool_second_t *second)
{
    double accepted = fmax((double)second->arrived - second->rejected, 0);

    sum->seconds++;
    sum->limit += second->limit;
    sum->running += second->running;
    sum->accepted += accepted;
    sum->completed += second->completed;
    sum->rejected += second->rejected;
    sum->timed_out += second->timed_out;
    sum->waited += (double)second->waited / SECOND;
    sum->ran += (double)second->ran / SECOND;
    sum->most_accepted = fmax(sum->most_accepted, accepted);
    sum->most_running = fmax(sum->most_running, second->running);
    sum->most_waiting = fmax(sum->most_waiting, second->waiting);
}

static sum_t add_up(const tpool_second_t *seconds, int count)
{
    sum_t sum = { 0 };

    for (int i = 0; i < count; i++) {
        add(&sum, &seconds[i]);
    }
    return sum;
}

static double spread_of(const tpool_times_t *times)
{
    double sum = 0;
    double squares = 0;

    for (int i = 1; i < TPOOL_TIME_BUCKETS; i++) {
        double below = (double)tpool_times_bound(i - 1);
        double middle = (below + fmax(below, (double)tpool_times_bound(i))) / 2;

        sum += middle * (double)times->buckets[i];
        squares += middle * middle * (double)times->buckets[i];
    }
    return sum > 0
               ? sqrt(fmax(squares * (double)times->count / (sum * sum) - 1, 0))
               : 0;
}

static void measure_runs(tpool_workload_t *work, const tpool_traffic_t *traffic)
{
    double run = (double)traffic->ran.sum / fmax((double)traffic->ran.count, 1);
    double own = (double)(traffic->computing + traffic->blocked);

    if (own > 0) {
        work->cpu_share = (double)traffic->computing / own;
        run *= own / (own + (double)traffic->runnable);
    }
    work->run_time = (apr_interval_time_t)fmax(run, 1);
    work->run_spread = spread_of(&traffic->ran);
}

/* The busiest stretch, so that quiet times around it do not dilute it. Traffic
 * starts somewhere within the first second, which is therefore left out. */
static void measure_rate(tpool_workload_t *work, const tpool_second_t *seconds,
                         int count)
{
    int length = count - 1 < STEADY ? count - 1 : STEADY;

    for (int i = 0; i + length <= count; i++) {
        work->arrival_rate = fmax(
            work->arrival_rate, add_up(seconds + i, length).accepted / length);
    }
}

/* A burst can be much shorter than the seconds that it falls in. Those that
 * did not pile up were served meanwhile, and those that did pile up arrived
 * within one timeout. */
static double burst_length(const tpool_workload_t *work, const sum_t *sum,
                           double waiting_before)
{
    double piled = fmin(sum->most_waiting - waiting_before, sum->accepted);
    double run = sum->completed > 0 ? sum->ran / sum->completed
                                    : (double)work->run_time / SECOND;
    /* Unless the limit clips it, a peak is some root above the usual. */
    double running =
        sum->most_running - (piled > 0 ? 0 : sqrt(sum->most_running));
    double length = sum->seconds;

    if (waiting_before == 0 || piled > 0) {
        length = fmin(length, (sum->accepted - piled) * run / fmax(running, 1));
    }
    if (piled > 0 && work->queue_timeout >= 0) {
        length = fmin(length, sum->accepted / piled
                                  * (double)work->queue_timeout / SECOND);
    }
    if (sum->seconds > 2) {
        /* The inner seconds are whole, and show the rate. */
        length = fmax(fmax(length, sum->seconds - 2),
                      sum->accepted / fmax(sum->most_accepted, 1));
    }
    return length;
}

/* The worst burst is the one that needs the highest rate of service. */
static void measure_burst(tpool_workload_t *work, const tpool_second_t *seconds,
                          int count, int since)
{
    double patience = advice_patience(work->queue_timeout);
    double worst = 0;

    for (int i = 0; i < count; i++) {
        sum_t sum = { 0 };

        for (int j = i; j < count && j < i + STEADY; j++) {
            double length;
            double tasks;
            double rate;

            add(&sum, &seconds[j]);
            length = burst_length(work, &sum, i ? seconds[i - 1].waiting : 0);
            tasks = advice_demand(sum.accepted, i >= since ? sum.rejected : 0);
            rate = tasks / fmax(length + patience, 1 / SECOND);
            if (rate > worst) {
                worst = rate;
                work->burst = (apr_uint32_t)fmin(tasks, APR_UINT32_MAX);
                work->burst_time = (apr_interval_time_t)(length * SECOND);
            }
        }
    }
}

/* A queue that neither empties, grows nor loses anyone is one whose callers
 * come back only when they are served. */
static void measure_clients(tpool_workload_t *work, const tpool_second_t *last)
{
    sum_t sum = add_up(last - 1, 2);
    double least = fmin(last[-1].waiting, last->waiting);

    if (least > 0 && least >= 0.8 * sum.most_waiting
        && sum.waited / sum.seconds >= sum.most_waiting / 2
        && sum.rejected + sum.timed_out == 0
        && fabs(sum.accepted - sum.completed) <= 1 + sum.completed / 50) {
        work->clients = last->running + last->waiting;
    }
}

/* The first of the late seconds that ran wholly under the present limit. What
 * an earlier limit held back says nothing about this one. */
static int limit_since(const tpool_second_t *seconds, int count,
                       apr_uint32_t limit)
{
    int since = count;

    while (since > 0 && count - since < LATELY
           && seconds[since - 1].limit == limit
           && (since == 1 || seconds[since - 2].limit == limit)) {
        since--;
    }
    return since;
}

static void measure_pressure(tpool_workload_t *work,
                             const tpool_second_t *seconds, int count)
{
    if (count >= 2) {
        measure_clients(work, &seconds[count - 1]);
    }
    if (count) {
        work->rejection_rate = add_up(seconds, count).rejected / count;
    }
}

static double mean_run(const sum_t *level)
{
    return level->ran / level->completed;
}

static double each_second(const sum_t *level, double figure)
{
    return figure / level->seconds;
}

/* A backend that merely became slower also shows more at once and longer runs.
 * So the cause must be on this side: a higher limit, or more arrivals. */
static int shows_saturation(const sum_t *low, const sum_t *high)
{
    int let_in = low->running >= low->limit
                 && each_second(high, high->limit)
                        >= CLEARLY * each_second(low, low->limit);
    int pushed = each_second(high, high->accepted + high->rejected)
                     > 1.2 * each_second(low, low->accepted + low->rejected)
                 && each_second(high, high->completed)
                        < 1.1 * each_second(low, low->completed);

    return (let_in || pushed) && mean_run(high) >= CLEARLY * mean_run(low)
           && each_second(high, high->running)
                  >= CLEARLY * each_second(low, low->running);
}

/* The levels that have enough data, lowest first. */
static int group_levels(sum_t *levels, const tpool_second_t *seconds, int count)
{
    int kept = 0;

    for (int i = 1; i < count; i++) {
        if (seconds[i].running && seconds[i].limit == seconds[i - 1].limit) {
            add(&levels[(int)(2 * log2(seconds[i].running))], &seconds[i]);
        }
    }
    for (int i = 0; i < LEVELS; i++) {
        if (levels[i].seconds >= 2 && levels[i].completed >= MANY_RUNS) {
            levels[kept++] = levels[i];
        }
    }
    return kept;
}

/* By Little's law, the best rate needs that rate times the unloaded run time
 * at once. */
static void measure_backend(tpool_workload_t *work,
                            const tpool_second_t *seconds, int count)
{
    sum_t levels[LEVELS] = { 0 };
    int kept = group_levels(levels, seconds, count);
    double run = INFINITY;
    double best = 0;
    double threads;

    for (const sum_t *at = levels; at < levels + kept; at++) {
        best = fmax(best, each_second(at, at->completed));
        if (shows_saturation(at, &levels[kept - 1])) {
            run = fmin(run, mean_run(at));
        }
    }
    if (isinf(run)) {
        return;
    }
    threads = 1.1 * best * run;
    /* Where run time rises gradually, that many prove too few. */
    for (const sum_t *at = levels;
         at < levels + kept && each_second(at, at->completed) < 0.9 * best;
         at++) {
        threads = fmax(threads, 1.1 * best * mean_run(at));
    }
    work->useful_threads = (apr_uint32_t)fmin(ceil(threads), APR_UINT32_MAX);
    work->useful_rate = best;
    work->run_time = (apr_interval_time_t)fmax(
        fmin((double)work->run_time, run * SECOND), 1);
}

void tpool_workload_measure(tpool_workload_t *workload,
                            const tpool_budget_stats_t *stats,
                            const tpool_second_t *seconds, int count)
{
    int busy = 0;
    int since;
    sum_t all;

    *workload = (tpool_workload_t){ .queue_timeout = stats->conf.queue_timeout,
                                    .threads = stats->conf.max_running,
                                    .queue_size = stats->conf.queue_size };
    for (count--; count > 0 && !seconds->arrived; count--) {
        seconds++;
    }
    for (int i = 0; i < count; i++) {
        apr_uint32_t tasks = seconds[i].running + seconds[i].waiting;

        busy += tasks || seconds[i].arrived;
        if (tasks > workload->peak_tasks) {
            workload->peak_tasks = tasks;
        }
    }
    all = add_up(seconds, count);
    if (busy < ADVICE_LEAST_SECONDS || all.completed < ADVICE_LEAST_RUNS
        || all.accepted + all.rejected < ADVICE_LEAST_ARRIVALS) {
        workload->scant = 1;
        return;
    }
    measure_runs(workload, stats->recent.ran.count >= MANY_RUNS
                               ? &stats->recent
                               : &stats->total);
    measure_rate(workload, seconds, count);
    since = limit_since(seconds, count, stats->limit);
    measure_burst(workload, seconds, count, since);
    measure_pressure(workload, seconds + since, count - since);
    measure_backend(workload, seconds, count);
}

void tpool_budget_workload(tpool_budget_t *budget, tpool_workload_t *workload)
{
    tpool_second_t seconds[TPOOL_HISTORY];
    int count = tpool_budget_history(budget, seconds, TPOOL_HISTORY);
    tpool_budget_stats_t stats;

    tpool_budget_stats_get(budget, &stats);
    tpool_workload_measure(workload, &stats, seconds, count);
}
