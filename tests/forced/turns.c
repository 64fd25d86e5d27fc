/* SPDX-License-Identifier: Apache-2.0 */
/* The thread of the highest rank runs, and now and then loses its rank. So one
 * thread can stand still for long at any step, which is what most races need.
 */
#include "turns.h"

#include <limits.h>
#include <semaphore.h>
#include <stdlib.h>

#define MOST_THREADS 256
#define MOST_STEPS 2000000

WRAP(pthread_create);
WRAP(pthread_join);

typedef struct {
    pthread_t id;
    sem_t turn;
    void *(*fn)(void *);
    void *arg;
    const void *address; /* that it sleeps on, or NULL */
    apr_time_t deadline;
    long rank;
    unsigned doom;
    bool ended;
    bool joined;
} thread_t;

static thread_t threads[MOST_THREADS];
static _Thread_local thread_t *self;

static struct {
    unsigned random;
    unsigned patience; /* the mean number of steps for which a rank lasts */
    unsigned pace;     /* the mean number of steps in a microsecond */
    apr_time_t now;
    long lowest;
    long steps;
    int count;
    apr_uint64_t digest;
    sem_t over;
} run;

unsigned pick(unsigned bound)
{
    return (unsigned)rand_r(&run.random) % bound;
}

apr_time_t turn_now(void)
{
    return run.now += self != NULL;
}

/* Anywhere among the others. */
static long any_rank(void)
{
    return threads[pick((unsigned)run.count)].rank + (pick(2) ? 1 : -1);
}

/* NULL once all have ended. If all sleep, time jumps to the first deadline. */
static thread_t *choose(void)
{
    thread_t *ready = NULL;
    thread_t *soonest = NULL;

    for (thread_t *it = threads; it < threads + run.count; it++) {
        if (it->ended) {
            continue;
        }
        if (!it->address || it->deadline <= run.now) {
            ready = !ready || it->rank > ready->rank ? it : ready;
        }
        else if (!soonest || it->deadline < soonest->deadline) {
            soonest = it;
        }
    }
    if (ready || !soonest) {
        return ready;
    }
    if (soonest->deadline == NEVER) {
        fail(__FILE__, __LINE__, "every thread waits for ever");
    }
    run.now = soonest->deadline;
    return soonest;
}

static void await(sem_t *turn)
{
    while (sem_wait(turn) != 0) {
    }
}

static void pass(void)
{
    thread_t *next = choose();
    bool returns = !self->ended;

    if (++run.steps > MOST_STEPS) {
        fail(__FILE__, __LINE__, "the threads go on for ever");
    }
    if (next == self) {
        return;
    }
    run.digest = run.digest * 31 + (apr_uint64_t)run.steps;
    sem_post(next ? &next->turn : &run.over);
    if (returns) {
        await(&self->turn);
    }
}

static void demote(void)
{
    for (int i = 0; i < run.count; i++) {
        run.lowest =
            threads[i].rank < run.lowest ? threads[i].rank : run.lowest;
    }
    self->rank = run.lowest -= 2;
}

void turn_offer(void)
{
    if (!self) {
        return;
    }
    if (self->doom && --self->doom == 0) {
        pthread_exit(NULL);
    }
    run.now += pick(run.pace) == 0;
    if (pick(run.patience) == 0) {
        demote();
        /* Others that yield would soon give it the turn back. */
        if (pick(4) == 0) {
            turn_sleep(&run, run.now + pick(2000));
        }
    }
    pass();
}

void turn_yield(void)
{
    demote();
    run.now++;
    pass();
}

bool turn_sleep(const void *address, apr_time_t deadline)
{
    bool woken;

    self->address = address;
    self->deadline = deadline;
    pass();
    woken = !self->address;
    self->address = NULL;
    return woken;
}

void turn_wake(const void *address, int count)
{
    int first = (int)pick((unsigned)run.count);

    for (int i = 0; i < run.count && count > 0; i++) {
        thread_t *it = &threads[(first + i) % run.count];

        if (it->address == address) {
            it->address = NULL;
            it->rank = pick(2) ? any_rank() : it->rank;
            count--;
        }
    }
}

static void end(void *unused)
{
    (void)unused;
    self->ended = true;
    turn_wake(self, INT_MAX);
    pass();
    self = NULL;
}

static void *begin(void *thread)
{
    self = thread;
    await(&self->turn);
    pthread_cleanup_push(end, NULL);
    self->fn(self->arg);
    pthread_cleanup_pop(1);
    return NULL;
}

int turn_spawn(pthread_t *id, const pthread_attr_t *attr, void *(*fn)(void *),
               void *arg)
{
    thread_t *it = &threads[run.count++];

    CHECK(run.count <= MOST_THREADS);
    *it = (thread_t){ .fn = fn, .arg = arg };
    it->rank = any_rank();
    sem_init(&it->turn, 0, 0);
    CHECK(__real_pthread_create(&it->id, attr, begin, it) == 0);
    if (id) {
        *id = it->id;
    }
    return run.count - 1;
}

int turn_self(void)
{
    return self ? (int)(self - threads) : -1;
}

int turn_find(pthread_t id)
{
    int thread = run.count - 1;

    while (!pthread_equal(threads[thread].id, id)) {
        CHECK(--thread >= 0);
    }
    return thread;
}

bool turn_has_ended(int thread)
{
    return threads[thread].ended;
}

void turn_join(int thread)
{
    thread_t *it = &threads[thread];

    while (!it->ended) {
        turn_sleep(it, NEVER);
    }
    CHECK(!it->joined);
    it->joined = true;
    __real_pthread_join(it->id, NULL);
}

void turn_doom(unsigned steps)
{
    self->doom = steps;
}

apr_uint64_t turns_run(void *(*first)(void *), void *arg, unsigned seed)
{
    /* Neighbouring seeds would otherwise start alike. */
    run = (__typeof__(run)){ .random = seed * 2654435761U,
                             .now = apr_time_from_sec(1) };
    run.patience = 8U << pick(6);
    run.pace = 1U << pick(5);
    sem_init(&run.over, 0, 0);
    sem_post(&threads[turn_spawn(NULL, NULL, first, arg)].turn);
    await(&run.over);
    turn_join(0);
    for (int i = 0; i < run.count; i++) {
        CHECK(threads[i].joined);
    }
    return run.digest;
}
