/* SPDX-License-Identifier: Apache-2.0 */
/**
 * @file tpool_advice.h
 * How many threads, and how long a queue, a workload needs. These are plain
 * values: any thread may use its own. Include tpool.h, not this file.
 */
#ifndef TPOOL_ADVICE_H
#define TPOOL_ADVICE_H

#include "tpool_budget.h"

#ifdef __cplusplus
extern "C" {
#endif

/**
 * A pool's work and its present size. Zero it, and fill in what is known: the
 * first five fields are needed. Rates are in tasks a second. A figure that is
 * negative or not finite counts as zero.
 */
typedef struct {
    /** The rate at which tasks are accepted, when it is busy. */
    double arrival_rate;
    /** A task's mean run time, less any wait for a processor. */
    apr_interval_time_t run_time;
    /** The longest wait in the queue, or TPOOL_FOREVER. */
    apr_interval_time_t queue_timeout;
    /** The present limit on threads. */
    apr_uint32_t threads;
    /** The present size of the queue. */
    apr_uint32_t queue_size;

    /** The run time's standard deviation, divided by its mean. */
    double run_spread;
    /** The share of the run time that is spent computing, from 0 to 1. */
    double cpu_share;
    /** How many processors there are; 0 for those this thread may use. */
    apr_uint32_t processors;

    /** The tasks in the worst burst. */
    apr_uint32_t burst;
    /** The time over which they arrive; 0 for all at once. */
    apr_interval_time_t burst_time;
    /** The rate of rejections, which may hold retries. */
    double rejection_rate;
    /** Callers that each submit again as soon as their task has run. */
    apr_uint32_t clients;
    /** The most tasks that ran and waited at once; 0 if unknown. */
    apr_uint32_t peak_tasks;

    /** Past this many threads, tasks only get slower; 0 if unknown. */
    apr_uint32_t useful_threads;
    /** The rate of completions at that point. */
    double useful_rate;

    /** Set if the figures rest on too little traffic to be trusted. */
    int scant;

    /** Advise no more threads than this; 0 for no bound. */
    apr_uint32_t most_threads;
    /** Advise no longer a queue than this; 0 for no bound. */
    apr_uint32_t most_queued;
    /** A bound on threads and queue together; 0 for none. */
    apr_uint32_t most_tasks;
} tpool_workload_t;

/** What advice comes to. */
typedef enum {
    /** There is too little data. The values are the present ones. */
    TPOOL_ADVICE_UNKNOWN,
    /** The present values are right. */
    TPOOL_ADVICE_KEEP,
    /** More threads are needed. */
    TPOOL_ADVICE_GROW,
    /** Fewer threads do the same work. */
    TPOOL_ADVICE_SHRINK,
    /** The threads are right, and the queue is not. */
    TPOOL_ADVICE_QUEUE,
    /** The processors are the limit: more threads will not help. */
    TPOOL_ADVICE_CPU_BOUND,
    /** What the tasks wait for is the limit: more threads will not help. */
    TPOOL_ADVICE_BACKEND_BOUND,
    /** More threads are needed than the workload's bounds allow. */
    TPOOL_ADVICE_CAPPED
} tpool_advice_e;

/** A size, and why. */
typedef struct {
    tpool_advice_e kind;     /**< What it comes to. */
    apr_uint32_t threads;    /**< The limit on threads. */
    apr_uint32_t queue_size; /**< The size of the queue. */
    char reason[400];        /**< One sentence, with the figures. */
} tpool_advice_t;

/**
 * Work out a size. A present value that is near enough is kept, and a full
 * queue of the advised size drains within the timeout. It does not block, and
 * cannot fail.
 */
TPOOL_API void tpool_advise(tpool_advice_t *advice,
                            const tpool_workload_t *workload);

/** A kind's name, such as "cpu_bound": a constant string. */
TPOOL_API const char *tpool_advice_name(tpool_advice_e kind);

/**
 * Describe a workload from a budget's figures. The bounds are left at zero.
 * @param workload The description.
 * @param stats From tpool_budget_stats_get().
 * @param seconds From tpool_budget_history(); the last is under way.
 * @param count How many there are.
 */
TPOOL_API void tpool_workload_measure(tpool_workload_t *workload,
                                      const tpool_budget_stats_t *stats,
                                      const tpool_second_t *seconds, int count);

/** The same, from a budget as it is now. It holds the budget's lock briefly. */
TPOOL_API void tpool_budget_workload(tpool_budget_t *budget,
                                     tpool_workload_t *workload);

#ifdef __cplusplus
}
#endif

#endif
