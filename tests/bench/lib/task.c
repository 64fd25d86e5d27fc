/* SPDX-License-Identifier: Apache-2.0 */
#include "task.h"

#include <apr_time.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

/* Each thread counts in a cache line of its own, which outlasts it. */
typedef struct counter_t {
    _Alignas(128) _Atomic apr_uint64_t count;
    struct counter_t *next;
} counter_t;

static _Atomic(counter_t *) counters;
static _Thread_local counter_t *own;

double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void add_counter(void)
{
    own = aligned_alloc(_Alignof(counter_t), sizeof(*own));
    require(own != NULL, "aligned_alloc");
    *own = (counter_t){ .next = counters };
    while (!atomic_compare_exchange_weak(&counters, &own->next, own)) {
    }
}

apr_status_t task_run(void *task, void **result)
{
    task_t copy = *(task_t *)task;

    (void)result;
    if (copy.body) {
        copy.body();
    }
    if (!own) {
        add_counter();
    }
    atomic_store_explicit(&own->count, own->count + 1, memory_order_release);
    if (copy.done) {
        sem_post(copy.done);
    }
    return APR_SUCCESS;
}

apr_uint64_t tasks_run(void)
{
    apr_uint64_t sum = 0;

    for (counter_t *counter = counters; counter; counter = counter->next) {
        sum += counter->count;
    }
    return sum;
}

void tasks_await(apr_uint64_t count)
{
    while (tasks_run() < count) {
        apr_sleep(100);
    }
    require(tasks_run() == count, "running each task once");
}
