/* SPDX-License-Identifier: Apache-2.0 */
/* A pool's name has no character that either format would need escaped.
 *
 * 200 pools make 10,000 lines. They are put together here, since a call to
 * ap_rprintf() for each would take ten times as long as all the rest. */
#include "scrape.h"
#include "metric.h"

#include <http_protocol.h>

#include <apr_lib.h>

#define CHUNK 60000
#define LONGEST_LINE 400
#define MILLION 1000000

/* The bounds that a histogram shows, of the library's many. */
static const struct {
    apr_interval_time_t bound;
    const char *label;
} bounds[] = {
    { 1000, ",le=\"0.001\"" },  { 5000, ",le=\"0.005\"" },
    { 25000, ",le=\"0.025\"" }, { 100000, ",le=\"0.1\"" },
    { 250000, ",le=\"0.25\"" }, { 500000, ",le=\"0.5\"" },
    { 1000000, ",le=\"1\"" },   { 2500000, ",le=\"2.5\"" },
    { 5000000, ",le=\"5\"" },   { 10000000, ",le=\"10\"" },
    { 60000000, ",le=\"60\"" }, { TPOOL_FOREVER, ",le=\"+Inf\"" },
};

#define BOUNDS (sizeof(bounds) / sizeof(bounds[0]))

typedef struct {
    request_rec *r;
    char *start;
    char *at;
} lines_t;

static lines_t open_lines(request_rec *r)
{
    char *start = apr_palloc(r->pool, CHUNK + LONGEST_LINE);

    return (lines_t){ r, start, start };
}

static void flush(lines_t *lines)
{
    ap_rwrite(lines->start, (int)(lines->at - lines->start), lines->r);
    lines->at = lines->start;
}

static inline void put(lines_t *lines, const char *text)
{
    lines->at = stpcpy(lines->at, text);
}

static void end_line(lines_t *lines)
{
    *lines->at++ = '\n';
    if (lines->at - lines->start >= CHUNK) {
        flush(lines);
    }
}

static void put_digits(lines_t *lines, apr_uint64_t value, int least)
{
    char digits[20];
    int count = 0;

    for (; value || count < least; value /= 10) {
        digits[count++] = (char)('0' + value % 10);
    }
    while (count) {
        *lines->at++ = digits[--count];
    }
}

static void end_with(lines_t *lines, apr_uint64_t value, int millionths)
{
    *lines->at++ = ' ';
    put_digits(lines, millionths ? value / MILLION : value, 1);
    if (millionths && value % MILLION) {
        *lines->at++ = '.';
        put_digits(lines, value % MILLION, 6);
    }
    end_line(lines);
}

static const char **camel_keys(const metric_t *metrics, apr_pool_t *p)
{
    apr_array_header_t *keys = apr_array_make(p, 64, sizeof(char *));

    for (; metrics->key; metrics++) {
        char *to = apr_pcalloc(p, strlen(metrics->key) + 2);

        APR_ARRAY_PUSH(keys, char *) = to;
        for (const char *from = metrics->key; *from; from++) {
            int starts = from == metrics->key || from[-1] == '_';

            if (*from != '_') {
                *to++ = (char)(starts ? apr_toupper(*from) : *from);
            }
        }
        *to = ':';
    }
    return (const char **)keys->elts;
}

static void put_keys(lines_t *lines, const char *prefix, const char **keys,
                     const metric_t *metrics, const void *of)
{
    for (; metrics->key; metrics++) {
        put(lines, prefix);
        put(lines, *keys++);
        end_with(lines, metric_value(metrics, of), metrics->millionths);
    }
}

static void put_word(lines_t *lines, const char *prefix, const char *key,
                     const char *word)
{
    put(lines, prefix);
    put(lines, key);
    put(lines, word);
    end_line(lines);
}

void scrape_auto(request_rec *r, const snapshot_t *snapshot)
{
    const char **keys = camel_keys(pool_metrics, r->pool);
    lines_t lines = open_lines(r);

    for (int i = 0; i < snapshot->count; i++) {
        const reading_t *reading = &snapshot->pools[i];
        const char *prefix =
            apr_pstrcat(r->pool, "TPool[", reading->pool->name, "]", NULL);

        put_word(&lines, prefix, "Verdict: ", verdict_name(reading->verdict));
        put_word(&lines, prefix,
                 "State: ", gate_name(reading->stats.conf.gate));
        put_keys(&lines, prefix, keys, pool_metrics, reading);
    }
    put_keys(&lines, "TPoolConnections",
             camel_keys(connection_metrics, r->pool), connection_metrics,
             &snapshot->connections);
    flush(&lines);
}

static void put_heading(lines_t *lines, const char *family, const char *help,
                        const char *type)
{
    lines->at +=
        apr_snprintf(lines->at, LONGEST_LINE, "# HELP %s %s.\n# TYPE %s %s",
                     family, help, family, type);
    end_line(lines);
}

/* `opening` is a name with the start of its pool label. */
static void put_sample(lines_t *lines, const char *opening,
                       const reading_t *reading, const char *label,
                       apr_uint64_t value, int millionths)
{
    put(lines, opening);
    put(lines, reading->pool->name);
    *lines->at++ = '"';
    put(lines, label);
    *lines->at++ = '}';
    end_with(lines, value, millionths);
}

static const char *opening_of(const lines_t *lines, const char *family,
                              const char *suffix)
{
    return apr_pstrcat(lines->r->pool, family, suffix, "{pool=\"", NULL);
}

static void put_metric(lines_t *lines, const snapshot_t *snapshot,
                       const metric_t *metric)
{
    const char *opening = opening_of(lines, metric->family, "");

    if (!*metric->label || !*metric[-1].label) {
        put_heading(lines, metric->family, metric->help,
                    strstr(metric->family, "_total") ? "counter" : "gauge");
    }
    for (int i = 0; i < snapshot->count; i++) {
        const reading_t *reading = &snapshot->pools[i];

        put_sample(lines, opening, reading, metric->label,
                   metric_value(metric, reading), metric->millionths);
    }
}

static void put_histogram(lines_t *lines, const snapshot_t *snapshot,
                          const char *family, const char *help, int of_waits)
{
    const char *bucket = opening_of(lines, family, "_bucket");
    const char *sum = opening_of(lines, family, "_sum");
    const char *count = opening_of(lines, family, "_count");
    int last[BOUNDS] = { 0 };

    for (apr_size_t i = 0; i < BOUNDS; i++) {
        while (tpool_times_bound(last[i]) != bounds[i].bound) {
            last[i]++;
        }
    }
    put_heading(lines, family, help, "histogram");
    for (int i = 0; i < snapshot->count; i++) {
        const reading_t *reading = &snapshot->pools[i];
        const tpool_traffic_t *total = &reading->stats.total;
        const tpool_times_t *times = of_waits ? &total->waited : &total->ran;
        apr_uint64_t below = 0;
        int next = 0;

        for (apr_size_t shown = 0; shown < BOUNDS; shown++) {
            while (next <= last[shown]) {
                below += times->buckets[next++];
            }
            put_sample(lines, bucket, reading, bounds[shown].label, below, 0);
        }
        put_sample(lines, sum, reading, "", times->sum, 1);
        put_sample(lines, count, reading, "", below, 0);
    }
}

void scrape_prometheus(request_rec *r, const snapshot_t *snapshot)
{
    lines_t lines = open_lines(r);

    for (const metric_t *metric = pool_metrics; metric->key; metric++) {
        if (metric->family) {
            put_metric(&lines, snapshot, metric);
        }
    }
    put_histogram(&lines, snapshot, "tpool_wait_seconds", "Time in the queue",
                  1);
    put_histogram(&lines, snapshot, "tpool_run_seconds",
                  "Time that a handler had its place", 0);
    for (const metric_t *metric = connection_metrics; metric->key; metric++) {
        put_heading(&lines, metric->family, metric->help, "gauge");
        put(&lines, metric->family);
        end_with(&lines, metric_value(metric, &snapshot->connections), 0);
    }
    flush(&lines);
}
