/* SPDX-License-Identifier: Apache-2.0 */
/* Histograms of times, with bounds that are round decimal numbers. */
#include "tpool_meter.h"

#define DECADE(unit)                                                           \
    10 * (unit), 12 * (unit), 15 * (unit), 20 * (unit), 25 * (unit),           \
        30 * (unit), 40 * (unit), 50 * (unit), 60 * (unit), 80 * (unit)
#define LAST (TPOOL_TIME_BUCKETS - 1)

static const int bounds[LAST] = { 0,
                                  DECADE(1),
                                  DECADE(10),
                                  DECADE(100),
                                  DECADE(1000),
                                  DECADE(10000),
                                  DECADE(100000),
                                  DECADE(1000000),
                                  DECADE(10000000) };

apr_interval_time_t tpool_times_bound(int bucket)
{
    return bucket >= 0 && bucket < LAST ? bounds[bucket] : TPOOL_FOREVER;
}

void tpool_times_add(tpool_times_t *times, apr_interval_time_t time)
{
    int bucket = 0;

    while (bucket + 10 <= LAST && time > bounds[bucket + 9]) {
        bucket += 10;
    }
    while (bucket < LAST && time > bounds[bucket]) {
        bucket++;
    }
    times->buckets[bucket]++;
    times->count++;
    times->sum += time > 0 ? (apr_uint64_t)time : 0;
}

apr_interval_time_t tpool_times_quantile(const tpool_times_t *times,
                                         double share)
{
    double rank = share * (double)times->count - (double)times->buckets[0];

    if (rank <= 0) {
        return 0;
    }
    for (int i = 1; i < LAST; i++) {
        double count = (double)times->buckets[i];

        if (rank <= count) {
            return bounds[i - 1]
                   + (apr_interval_time_t)(rank / count
                                           * (bounds[i] - bounds[i - 1]));
        }
        rank -= count;
    }
    return bounds[LAST - 1];
}
