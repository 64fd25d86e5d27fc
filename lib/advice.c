/* SPDX-License-Identifier: Apache-2.0 */
/* From a workload to a size. docs/sizing.md explains the arithmetic. */
#include "advice.h"
#include "usage.h"

#include <apr_strings.h>

#include <math.h>
#include <stdarg.h>
#include <string.h>

/* Under steady load, the mean wait is at most this share of the run time. */
#define WAIT_SHARE 0.1
/* The share of steady arrivals that may find the queue full. */
#define OVERFLOW 0.001
/* The worst burst may use this share of the timeout, up to so many seconds. */
#define PATIENCE 0.7
#define LONGEST_PATIENCE 5.0
/* With one thread, a single slow task holds up all the others. */
#define FEWEST_THREADS 2
#define MOST_THREADS 1e6
#define MOST_QUEUED 1e9

/* Present threads within these multiples of the ideal stay. */
#define KEEP_FROM 0.9
#define KEEP_TO 1.25

/* Shares of what drains within the timeout. A new queue lies between the
 * bounds that keep one, so that noise does not move it again. */
#define QUEUE_LONG_ENOUGH PATIENCE
#define QUEUE_NEW 0.8

typedef enum {
    NEED_STEADY,
    NEED_BURST,
    NEED_CLIENTS
} need_e;

/* Times are in seconds. */
typedef struct {
    const tpool_workload_t *work;
    double run;
    double rate;
    double load;        /* threads that are busy on average */
    double variability; /* scales the waits of M/M/n to M/G/n */
    double cpu_share;
    double processors;
    need_e need;
    tpool_advice_e bound; /* or TPOOL_ADVICE_KEEP, if the need can be met */
    double ideal;
} sizing_t;

static double sane(double figure)
{
    return isfinite(figure) && figure > 0 ? fmin(figure, 1e12) : 0;
}

static double in_seconds(apr_interval_time_t time)
{
    return sane((double)time / APR_USEC_PER_SEC);
}

static double bounded(double value, apr_uint32_t bound)
{
    return bound ? fmin(value, bound) : value;
}

double advice_demand(double accepted, double rejected)
{
    return accepted + fmin(rejected, accepted);
}

double advice_patience(apr_interval_time_t queue_timeout)
{
    return queue_timeout < 0
               ? LONGEST_PATIENCE
               : fmin(in_seconds(queue_timeout) * PATIENCE, LONGEST_PATIENCE);
}

/* Erlang's C formula, by way of the recurrence for B, with the correction of
 * Allen and Cunneen. */
static double threads_for_steady_load(const sizing_t *s)
{
    double wait =
        fmin(WAIT_SHARE * s->run, advice_patience(s->work->queue_timeout) / 5);
    double blocking = 1;
    int n = 1;

    for (; n < MOST_THREADS; n++) {
        blocking = s->load * blocking / (n + s->load * blocking);
        if (n > s->load) {
            double queueing = blocking / (1 - s->load / n * (1 - blocking));

            if (queueing < OVERFLOW
                || queueing * s->variability * s->run / (n - s->load) <= wait) {
                break;
            }
        }
    }
    return n;
}

static double threads_for_burst(const sizing_t *s)
{
    double time = in_seconds(s->work->burst_time)
                  + advice_patience(s->work->queue_timeout);

    return ceil(s->work->burst * s->run / fmax(time, s->run));
}

static void raise_need(sizing_t *s, need_e need, double threads)
{
    if (threads > s->ideal) {
        s->ideal = threads;
        s->need = need;
    }
}

static void find_need(sizing_t *s)
{
    raise_need(s, NEED_STEADY, threads_for_steady_load(s));
    raise_need(s, NEED_BURST, threads_for_burst(s));
    if (s->work->clients) {
        /* They make their own arrival rate, and no bursts. */
        s->ideal = 0;
        raise_need(s, NEED_CLIENTS, s->work->clients);
    }
    if (sane(s->work->rejection_rate) == 0) {
        s->ideal = bounded(s->ideal, s->work->peak_tasks);
    }
    s->ideal = fmax(s->ideal, FEWEST_THREADS);
}

static void lower_to(sizing_t *s, tpool_advice_e bound, double threads)
{
    if (threads < s->ideal) {
        s->ideal = threads;
        s->bound = bound;
    }
}

static double most_threads(const tpool_workload_t *work)
{
    return bounded(bounded(MOST_THREADS, work->most_threads), work->most_tasks);
}

static void find_bound(sizing_t *s)
{
    double useful = s->work->useful_threads;

    if (s->cpu_share > 0) {
        double filling = s->processors / s->cpu_share;
        /* The number that are blocked varies by about its square root, and
         * at least one spare covers the hand-over between tasks. */
        double threads =
            round(filling + fmax(sqrt(filling - s->processors), 1));

        if (s->load >= filling * KEEP_FROM || s->need != NEED_STEADY) {
            lower_to(s, TPOOL_ADVICE_CPU_BOUND, threads);
        }
        /* Busy processors also make run time grow with concurrency. */
        if (s->bound == TPOOL_ADVICE_CPU_BOUND && threads <= 2 * useful) {
            useful = 0;
        }
    }
    if (useful > 0) {
        lower_to(s, TPOOL_ADVICE_BACKEND_BOUND, useful);
    }
    lower_to(s, TPOOL_ADVICE_CAPPED, most_threads(s->work));
}

static double choose_threads(const sizing_t *s)
{
    double present = s->work->threads;
    int copes = s->bound != TPOOL_ADVICE_KEEP || present > s->load;

    return copes && present >= s->ideal * KEEP_FROM
                   && present <= fmin(s->ideal * KEEP_TO, most_threads(s->work))
               ? present
               : s->ideal;
}

/* Completions a second, with every thread busy. */
static double capacity(const sizing_t *s, double threads)
{
    double rate = threads / s->run;

    if (s->cpu_share > 0) {
        rate = fmin(rate, s->processors / (s->cpu_share * s->run));
    }
    return sane(s->work->useful_rate) > 0 ? fmin(rate, s->work->useful_rate)
                                          : rate;
}

static double queue_needed(const sizing_t *s, double threads, double rate)
{
    const tpool_workload_t *work = s->work;
    double needed = work->burst - rate * in_seconds(work->burst_time);

    if (work->clients) {
        needed = work->clients - threads;
    }
    else if (s->rate < rate) {
        /* The queue's length has a geometric tail. */
        needed =
            fmax(needed, s->variability * log(OVERFLOW) / log(s->rate / rate));
    }
    else {
        needed = fmax(needed, rate * advice_patience(work->queue_timeout));
    }
    if (sane(work->rejection_rate) > 0) {
        needed = fmax(needed, work->queue_size + 1.0);
    }
    return ceil(fmax(needed, 0));
}

static double choose_queue(const sizing_t *s, double threads)
{
    const tpool_workload_t *work = s->work;
    double rate = capacity(s, threads);
    double drains = work->queue_timeout < 0
                        ? MOST_QUEUED
                        : rate * in_seconds(work->queue_timeout);
    double room = bounded(MOST_QUEUED, work->most_queued);
    double needed = queue_needed(s, threads, rate);
    double present = work->queue_size;

    if (work->most_tasks) {
        room = fmin(room, work->most_tasks - threads);
    }
    if (present > drains) {
        present = floor(drains * QUEUE_NEW);
    }
    else if (present < fmin(needed, floor(drains * QUEUE_LONG_ENOUGH))) {
        present = fmin(2 * needed, floor(drains * QUEUE_NEW));
    }
    return fmin(present, room);
}

static tpool_advice_e kind_of(const sizing_t *s, const tpool_advice_t *advice)
{
    if (s->bound != TPOOL_ADVICE_KEEP) {
        return s->bound;
    }
    if (advice->threads != s->work->threads) {
        return advice->threads > s->work->threads ? TPOOL_ADVICE_GROW
                                                  : TPOOL_ADVICE_SHRINK;
    }
    return advice->queue_size == s->work->queue_size ? TPOOL_ADVICE_KEEP
                                                     : TPOOL_ADVICE_QUEUE;
}

__attribute__((format(printf, 2, 3))) static void say(tpool_advice_t *advice,
                                                      const char *format, ...)
{
    apr_size_t length = strlen(advice->reason);
    va_list arguments;

    va_start(arguments, format);
    apr_vsnprintf(advice->reason + length, sizeof(advice->reason) - length,
                  format, arguments);
    va_end(arguments);
}

static void say_number(tpool_advice_t *advice, double number, const char *then)
{
    say(advice, "%.*f%s", (number < 10) + (number < 1), number, then);
}

static void say_time(tpool_advice_t *advice, double time)
{
    say_number(advice, time < 1 ? time * 1000 : time, time < 1 ? " ms" : " s");
}

static void say_need(tpool_advice_t *advice, const sizing_t *s)
{
    if (s->need == NEED_CLIENTS) {
        say(advice, "%u clients ask again as soon as they are answered",
            s->work->clients);
    }
    else if (s->need == NEED_BURST) {
        say(advice, "Bursts of %u arrive within ", s->work->burst);
        say_time(advice, in_seconds(s->work->burst_time));
    }
    else {
        say(advice, "Work arrives at ");
        say_number(advice, sane(s->work->arrival_rate), "/s");
    }
    if (sane(s->work->rejection_rate) > 0) {
        say(advice, " (and ");
        say_number(advice, sane(s->work->rejection_rate),
                   "/s are rejected, which may be retries)");
    }
    say(advice, " and each run takes ");
    say_time(advice, s->run);
}

static void say_threads(tpool_advice_t *advice, const sizing_t *s)
{
    const char *plural = advice->threads == 1 ? "" : "s";

    switch (advice->kind) {
    case TPOOL_ADVICE_CPU_BOUND:
        say(advice,
            ", %.0f%% of it computing, so the work is CPU-bound on %.0f "
            "processor%s and more than %u thread%s will not help",
            s->cpu_share * 100, s->processors, s->processors > 1 ? "s" : "",
            advice->threads, plural);
        break;
    case TPOOL_ADVICE_BACKEND_BOUND:
        say(advice,
            ", but longer when more run at once, so the backend is saturated "
            "and more than %u thread%s will not help",
            advice->threads, plural);
        break;
    case TPOOL_ADVICE_CAPPED:
        say(advice, ", which needs more than the %.0f allowed at once",
            most_threads(s->work));
        break;
    case TPOOL_ADVICE_GROW:
        say(advice,
            ", which needs %u threads, assuming that the backend stays as "
            "fast with more at once",
            advice->threads);
        break;
    default:
        say(advice, ", so %u threads are enough", advice->threads);
    }
}

static void say_queue(tpool_advice_t *advice, const sizing_t *s)
{
    if (advice->queue_size) {
        say(advice, "; a queue of %u drains in ", advice->queue_size);
        say_time(advice, advice->queue_size / capacity(s, advice->threads));
    }
    say(advice, ".");
}

void tpool_advise(tpool_advice_t *advice, const tpool_workload_t *workload)
{
    double spread = sane(workload->run_spread);
    sizing_t s = {
        .work = workload,
        .run = in_seconds(workload->run_time),
        .rate = advice_demand(sane(workload->arrival_rate),
                              sane(workload->rejection_rate)),
        .variability = (1 + spread * spread) / 2,
        .cpu_share = fmin(sane(workload->cpu_share), 1),
        .processors =
            workload->processors ? workload->processors : usage_processors(),
        .bound = TPOOL_ADVICE_KEEP,
    };

    *advice = (tpool_advice_t){ .threads = workload->threads,
                                .queue_size = workload->queue_size };
    if (workload->scant || s.run == 0 || s.rate == 0) {
        say(advice,
            "There is too little data: advice needs %d seconds of traffic, "
            "with %d arrivals and %d completed runs.",
            ADVICE_LEAST_SECONDS, ADVICE_LEAST_ARRIVALS, ADVICE_LEAST_RUNS);
        return;
    }
    s.load = s.rate * s.run;
    find_need(&s);
    find_bound(&s);
    advice->threads = (apr_uint32_t)choose_threads(&s);
    advice->queue_size = (apr_uint32_t)choose_queue(&s, advice->threads);
    advice->kind = kind_of(&s, advice);
    say_need(advice, &s);
    say_threads(advice, &s);
    say_queue(advice, &s);
}

const char *tpool_advice_name(tpool_advice_e kind)
{
    static const char *const names[] = {
        [TPOOL_ADVICE_UNKNOWN] = "unknown",
        [TPOOL_ADVICE_KEEP] = "keep",
        [TPOOL_ADVICE_GROW] = "grow",
        [TPOOL_ADVICE_SHRINK] = "shrink",
        [TPOOL_ADVICE_QUEUE] = "queue",
        [TPOOL_ADVICE_CPU_BOUND] = "cpu_bound",
        [TPOOL_ADVICE_BACKEND_BOUND] = "backend_bound",
        [TPOOL_ADVICE_CAPPED] = "capped",
    };

    return names[(unsigned)kind <= TPOOL_ADVICE_CAPPED ? kind : 0];
}
