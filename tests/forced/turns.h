/* SPDX-License-Identifier: Apache-2.0 */
/* One thread runs at a time, and a seed decides which. Time is simulated too,
 * so a run depends on nothing else, and scenarios need no atomics. */
#ifndef FORCED_TURNS_H
#define FORCED_TURNS_H

#include <apr_time.h>
#include <pthread.h>
#include <stdbool.h>

#define NEVER APR_INT64_MAX

/* Declare a stand-in, to which the linker sends the calls of `name`. */
#define WRAP(name) __typeof__(name) __real_##name, __wrap_##name

/* End the program, saying how to replay this run. In main.c. */
_Noreturn void fail(const char *file, int line, const char *text);

#define CHECK(condition)                                                       \
    ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition))

/* Run `first`, and the threads that come of it, to their ends. It fails if they
 * all wait for ever, or go on for too long. Returns a digest of the schedule.
 */
apr_uint64_t turns_run(void *(*first)(void *), void *arg, unsigned seed);

/* The rest are for the thread whose turn it is. */

/* A seeded number below `bound`. */
unsigned pick(unsigned bound);

apr_time_t turn_now(void);

/* Perhaps let another thread run. */
void turn_offer(void);

/* Let the others run first. */
void turn_yield(void);

/* Sleep until a wake on `address`. False if the deadline came first. */
bool turn_sleep(const void *address, apr_time_t deadline);
void turn_wake(const void *address, int count);

/* Threads have numbers, which are not reused within a run. */
int turn_spawn(pthread_t *id, const pthread_attr_t *attr, void *(*fn)(void *),
               void *arg);
int turn_self(void);
int turn_find(pthread_t id);
bool turn_has_ended(int thread);
void turn_join(int thread);

/* End the calling thread at its `steps`th offer from now; 0 for never. */
void turn_doom(unsigned steps);

#endif
