/* SPDX-License-Identifier: Apache-2.0 */
/* Usage: measure PEER WORK PRODUCERS WORKERS MILLISECONDS
 * Does the work once to warm up and once more, and prints the second figure.
 * Peer.java does the same for Java. */
#include "peer.h"

#include <apr_general.h>
#include <apr_strings.h>
#include <apr_tables.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* Tasks between readings of the clock. */
#define CHUNK 512

typedef struct {
    const peer_t *peer;
    unsigned producers;
    apr_pool_t *p;
    void *pool;
    double until;
    _Atomic apr_uint64_t submitted;
} trial_t;

void require(int condition, const char *what)
{
    if (!condition) {
        fprintf(stderr, "measure: failed at %s\n", what);
        _Exit(EXIT_FAILURE);
    }
}

static double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void *produce(void *data)
{
    trial_t *trial = data;
    apr_uint64_t submitted = 0;

    while (now() < trial->until) {
        trial->peer->execute(trial->pool, CHUNK);
        submitted += CHUNK;
    }
    trial->submitted += submitted;
    return NULL;
}

/* Millions of tasks a second, until the last has run. */
static double empty_tasks(trial_t *trial)
{
    pthread_t *threads =
        apr_palloc(trial->p, trial->producers * sizeof(*threads));
    double began = now();

    for (unsigned i = 0; i < trial->producers; i++) {
        require(pthread_create(&threads[i], NULL, produce, trial) == 0,
                "pthread_create");
    }
    for (unsigned i = 0; i < trial->producers; i++) {
        pthread_join(threads[i], NULL);
    }
    trial->peer->finish(trial->pool, trial->submitted);
    return (double)trial->submitted / (now() - began) / 1e6;
}

static int compare(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b)
           - (*(const double *)a < *(const double *)b);
}

/* The median microseconds from submitting a task to seeing it done. */
static double round_trip(trial_t *trial)
{
    apr_array_header_t *times =
        apr_array_make(trial->p, 1 << 20, sizeof(double));
    double after;

    do {
        double before = now();

        trial->peer->call(trial->pool);
        after = now();
        APR_ARRAY_PUSH(times, double) = after - before;
    } while (after < trial->until);
    trial->peer->finish(trial->pool, (apr_uint64_t)times->nelts);
    qsort(times->elts, (size_t)times->nelts, sizeof(double), compare);
    return APR_ARRAY_IDX(times, times->nelts / 2, double) * 1e6;
}

static const peer_t *const peers[] = { &peer_tpool, &peer_tpool_unbounded,
                                       &peer_apr, &peer_glib, NULL };

static const struct work {
    const char *name;
    double (*run)(trial_t *trial);
} works[] = { { "empty", empty_tasks },
              { "round-trip", round_trip },
              { NULL, NULL } };

int main(int argc, char **argv)
{
    const peer_t *const *peer = peers;
    const struct work *work = works;
    double figure = 0;

    require(argc == 6, "reading PEER WORK PRODUCERS WORKERS MILLISECONDS");
    while (*peer && strcmp((*peer)->name, argv[1]) != 0) {
        peer++;
    }
    while (work->name && strcmp(work->name, argv[2]) != 0) {
        work++;
    }
    require(*peer && work->name, "finding the peer and the work");
    require(apr_initialize() == APR_SUCCESS, "apr_initialize");
    for (int pass = 0; pass < 2; pass++) {
        trial_t trial = { .peer = *peer,
                          .producers = (unsigned)apr_atoi64(argv[3]) };

        require(apr_pool_create(&trial.p, NULL) == APR_SUCCESS,
                "apr_pool_create");
        trial.pool = trial.peer->start((unsigned)apr_atoi64(argv[4]), trial.p);
        trial.until = now() + (double)apr_atoi64(argv[5]) / 1e3;
        figure = work->run(&trial);
        apr_pool_destroy(trial.p);
    }
    printf("%f\n", figure);
    apr_terminate();
    return EXIT_SUCCESS;
}
