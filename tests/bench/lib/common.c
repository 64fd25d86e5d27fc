/* SPDX-License-Identifier: Apache-2.0 */
/* The works that every pool does. Common.java has the same. */
#include "trial.h"

#include <apr_tables.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* Empty tasks between readings of the clock. */
#define CHUNK 512
/* Sleeps that a paced pool gets each millisecond. */
#define SLEEPS 50
/* Sleeps that a saturated pool has in hand, and how often they are made up. */
#define BACKLOG 4096
#define TOP_UP apr_time_from_msec(4)
/* How long its threads have to get going. */
#define RUN_UP 0.03

static void spin_1us(void)
{
    double until = now() + 1e-6;

    while (now() < until) {
    }
}

static void sleep_1ms(void)
{
    nanosleep(&(struct timespec){ .tv_nsec = 1000000 }, NULL);
}

static task_t empty;
static task_t spinner = { .body = spin_1us };
static task_t sleeper = { .body = sleep_1ms };

static sem_t arrived;
static sem_t released;

static void stay(void)
{
    sem_post(&arrived);
    sem_wait(&released);
}

void workers_hold(const trial_t *trial, void *pool)
{
    static task_t holder = { .body = stay };

    trial->peer->post(pool, &holder, trial->shape.workers);
    for (unsigned i = 0; i < trial->shape.workers; i++) {
        sem_wait(&arrived);
    }
}

void workers_release(const trial_t *trial)
{
    for (unsigned i = 0; i < trial->shape.workers; i++) {
        sem_post(&released);
    }
}

static __attribute__((constructor)) void init_semaphores(void)
{
    sem_init(&arrived, 0, 0);
    sem_init(&released, 0, 0);
}

/* A pool in use. */
typedef struct {
    const trial_t *trial;
    void *pool;
    double began;
    _Atomic apr_uint64_t expected; /* tasks_run(), once all have run */
} session_t;

static void begin(session_t *session, const trial_t *trial)
{
    session->trial = trial;
    session->pool = trial->peer->start(&trial->shape, trial->p);
    session->expected = tasks_run();
    session->began = now();
}

static bool has_time(const session_t *session)
{
    return now() < session->began + session->trial->seconds;
}

static void post(session_t *session, task_t *task, unsigned times)
{
    session->trial->peer->post(session->pool, task, times);
    session->expected += times;
}

/* A semaphore for each task is the lightest future for a pool that has none. */
static void call(session_t *session, task_t *task, unsigned times)
{
    static struct {
        task_t task;
        sem_t done;
    } futures[BATCH];
    const peer_t *peer = session->trial->peer;

    if (peer->call) {
        peer->call(session->pool, task, times);
        return;
    }
    for (unsigned i = 0; i < times; i++) {
        futures[i].task = (task_t){ task->body, &futures[i].done };
        sem_init(&futures[i].done, 0, 0);
        peer->post(session->pool, &futures[i].task, 1);
    }
    for (unsigned i = 0; i < times; i++) {
        sem_wait(&futures[i].done);
        sem_destroy(&futures[i].done);
    }
}

static void leave(const session_t *session)
{
    if (session->trial->peer->leave) {
        session->trial->peer->leave(session->pool);
    }
}

/* Wait for every task. Returns the seconds since the beginning. */
static double drain(const session_t *session)
{
    leave(session);
    tasks_await(session->expected);
    return now() - session->began;
}

static double end(const session_t *session, double figure)
{
    drain(session);
    if (session->trial->peer->stop) {
        session->trial->peer->stop(session->pool);
    }
    return figure;
}

static void run_threads(unsigned count, void *(*body)(void *), void *data,
                        apr_pool_t *p)
{
    pthread_t *threads = apr_palloc(p, count * sizeof(*threads));

    for (unsigned i = 0; i < count; i++) {
        require(pthread_create(&threads[i], NULL, body, data) == 0,
                "pthread_create");
    }
    for (unsigned i = 0; i < count; i++) {
        pthread_join(threads[i], NULL);
    }
}

static void *produce(void *session)
{
    while (has_time(session)) {
        post(session, &empty, CHUNK);
    }
    leave(session);
    return NULL;
}

/* Millions of tasks a second, until the last has run. */
static double empty_tasks(const trial_t *trial)
{
    apr_uint64_t before = tasks_run();
    session_t session;

    begin(&session, trial);
    run_threads(trial->shape.producers, produce, &session, trial->p);
    return end(&session,
               (double)(session.expected - before) / drain(&session) / 1e6);
}

static int compare(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b)
           - (*(const double *)a < *(const double *)b);
}

/* The median microseconds from submitting a task to seeing it done. */
static double round_trip(const trial_t *trial)
{
    apr_array_header_t *times =
        apr_array_make(trial->p, 1 << 20, sizeof(double));
    session_t session;

    begin(&session, trial);
    while (has_time(&session)) {
        double before = now();

        call(&session, &empty, 1);
        APR_ARRAY_PUSH(times, double) = now() - before;
    }
    session.expected += (apr_uint64_t)times->nelts;
    qsort(times->elts, (size_t)times->nelts, sizeof(double), compare);
    return end(&session, APR_ARRAY_IDX(times, times->nelts / 2, double) * 1e6);
}

/* Millions of futures a second. */
static double batches(const trial_t *trial)
{
    apr_uint64_t count = 0;
    session_t session;

    begin(&session, trial);
    for (; has_time(&session); count += BATCH) {
        call(&session, &spinner, BATCH);
    }
    session.expected += count;
    return end(&session, (double)count / drain(&session) / 1e6);
}

/* Submit tasks each millisecond, for some seconds. Returns how many. */
static unsigned pace(session_t *session, task_t *task, unsigned each,
                     double seconds)
{
    unsigned ticks = (unsigned)(seconds * 1e3);
    double began = now();

    for (unsigned tick = 1; tick <= ticks; tick++) {
        double left;

        post(session, task, each);
        left = began + tick / 1e3 - now();
        if (left > 0) {
            nanosleep(&(struct timespec){ .tv_nsec = (long)(left * 1e9) },
                      NULL);
        }
    }
    return ticks * each;
}

/* In microseconds, for the whole process. */
static double cpu_since(clock_t before)
{
    return (double)(clock() - before) * 1e6 / CLOCKS_PER_SEC;
}

/* CPU for each task. */
static double paced_cost(const trial_t *trial, task_t *task, unsigned each)
{
    session_t session;
    unsigned count;
    clock_t before;

    begin(&session, trial);
    pace(&session, task, each, RUN_UP);
    drain(&session);
    before = clock();
    count = pace(&session, task, each, trial->seconds);
    drain(&session);
    return end(&session, cpu_since(before) / count);
}

static double paced_sleeps(const trial_t *trial)
{
    return paced_cost(trial, &sleeper, SLEEPS);
}

static double sparse_tasks(const trial_t *trial)
{
    return paced_cost(trial, &empty, 1);
}

/* Thousands of tasks a second, over some seconds. A NULL session needs no more
 * tasks. */
static double sleep_rate(session_t *session, double seconds)
{
    apr_uint64_t before = tasks_run();
    double began = now();

    while (now() < began + seconds) {
        if (session) {
            post(session, &sleeper,
                 BACKLOG - (unsigned)(session->expected - tasks_run()));
        }
        apr_sleep(TOP_UP);
    }
    return (double)(tasks_run() - before) / (now() - began) / 1e3;
}

static double saturated(const trial_t *trial)
{
    session_t session;

    begin(&session, trial);
    sleep_rate(&session, RUN_UP);
    return end(&session, sleep_rate(&session, trial->seconds));
}

/* Threads that sleep again and again: what a pool that cost nothing would do.
 */
typedef struct {
    unsigned sleepers;
    double seconds;
    atomic_uint threads;
    atomic_bool over;
    double rate;
    double cost;
} bare_t;

/* The last thread to start times the others. */
static void *sleep_barely(void *data)
{
    bare_t *bare = data;

    if (bare->threads++ == bare->sleepers) {
        apr_uint64_t count;
        clock_t before;

        sleep_rate(NULL, RUN_UP);
        count = tasks_run();
        before = clock();
        bare->rate = sleep_rate(NULL, bare->seconds);
        bare->cost = cpu_since(before) / (double)(tasks_run() - count);
        bare->over = true;
    }
    while (!bare->over) {
        task_run(&sleeper, NULL);
    }
    return NULL;
}

static bare_t run_bare(const trial_t *trial, unsigned sleepers)
{
    bare_t bare = { .sleepers = sleepers, .seconds = trial->seconds };

    run_threads(sleepers + 1, sleep_barely, &bare, trial->p);
    return bare;
}

static double bare_paced(const trial_t *trial)
{
    return run_bare(trial, SLEEPS).cost;
}

static double bare_saturated(const trial_t *trial)
{
    return run_bare(trial, trial->shape.workers).rate;
}

static double resident_bytes(void)
{
    FILE *file = fopen("/proc/self/smaps_rollup", "r");
    const char *field = NULL;
    char line[128];

    require(file != NULL, "opening smaps_rollup");
    while (!field && fgets(line, sizeof(line), file)) {
        field = strstr(line, "Anonymous:");
    }
    fclose(file);
    require(field != NULL, "reading smaps_rollup");
    return strtod(strchr(line, ':') + 1, NULL) * 1024;
}

/* Bytes for each queued task. Only a process's first sample is true. */
static double memory(const trial_t *trial)
{
    unsigned count = 0;
    session_t session;
    double bytes;

    begin(&session, trial);
    workers_hold(trial, session.pool);
    session.expected += trial->shape.workers;
    bytes = -resident_bytes();
    for (; count < trial->shape.items && has_time(&session); count += BATCH) {
        post(&session, &empty, BATCH);
    }
    bytes += resident_bytes();
    workers_release(trial);
    return end(&session, bytes / count);
}

const work_t common_works[] = {
    { "empty", empty_tasks },     { "round-trip", round_trip },
    { "batches", batches },       { "paced", paced_sleeps },
    { "sparse", sparse_tasks },   { "saturated", saturated },
    { "bare-paced", bare_paced }, { "bare-saturated", bare_saturated },
    { "memory", memory },         { NULL, NULL }
};
