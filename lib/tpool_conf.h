/* SPDX-License-Identifier: Apache-2.0 */
/**
 * @file tpool_conf.h
 * A pool's settings.
 * Include tpool.h, not this file.
 */
#ifndef TPOOL_CONF_H
#define TPOOL_CONF_H

#include <apr_thread_proc.h>

#include "tpool_base.h"

#ifdef __cplusplus
extern "C" {
#endif

/** A `queue_size` with no limit. The queue grows and shrinks in blocks. */
#define TPOOL_UNBOUNDED APR_SIZE_MAX
/** The largest `max_threads`. */
#define TPOOL_MAX_THREADS 100000
/** The largest `queue_size` other than TPOOL_UNBOUNDED. */
#define TPOOL_MAX_QUEUE_SIZE 1000000000

/** The order in which queued tasks start. */
typedef enum {
    /** Oldest first. */
    TPOOL_ORDER_FIFO,
    /**
     * Highest priority first, and oldest first within a priority. This queue
     * takes a lock, and TPOOL_REJECT_DISCARD_OLDEST scans it.
     */
    TPOOL_ORDER_PRIORITY
} tpool_order_e;

/** Makes a joinable thread, as apr_thread_create() does. */
typedef apr_status_t (*tpool_thread_create_fn)(apr_thread_t **thread,
                                               apr_threadattr_t *attr,
                                               apr_thread_start_t start,
                                               void *data, apr_pool_t *p);

/**
 * A policy of the caller's own. It runs on the submitting thread, under no
 * lock, and never after shutdown.
 * @param future The task's future, or NULL if it has none.
 * @return The policy to apply to this task; or TPOOL_REJECT_CUSTOM to take the
 * task over, which the submitter sees as success. Whoever takes over a task
 * with a future retains that future, and runs or cancels it.
 */
typedef tpool_reject_e (*tpool_reject_fn)(tpool_t *tp, const tpool_task_t *task,
                                          tpool_future_t *future, void *baton);

/** Receives a task that will never start, so that its argument can be freed. */
typedef void (*tpool_drop_fn)(const tpool_task_t *task, tpool_reason_e reason,
                              void *baton);

/** Callbacks. Any may be NULL. None runs under a lock, and each must return. */
typedef struct {
    /** Passed to each hook, and to `reject_fn`. */
    void *baton;
    /** On each worker, before its first task. */
    void (*thread_start)(void *baton);
    /** On each worker, as it ends. */
    void (*thread_stop)(void *baton);
    /** On the worker, before each task. */
    void (*before_task)(const tpool_task_t *task, void *baton);
    /** On the worker, after each task and before its future completes. */
    void (*after_task)(const tpool_task_t *task, apr_status_t status,
                       void *baton);
    /**
     * Once for each task whose submission succeeded and that will never start,
     * on the thread that discards, evicts, expires, cancels or stops it.
     */
    tpool_drop_fn on_drop;
    /** Once for each count in `rejected`, on the thread that rejects. */
    void (*on_reject)(const char *name, tpool_reason_e reason, void *baton);
    /** Once, on the thread that first shuts the pool down. */
    void (*on_shutdown)(void *baton);
    /** Once, after the last task and before tpool_await_termination() ends. */
    void (*on_terminate)(void *baton);
} tpool_hooks_t;

/**
 * A pool's settings. Start from TPOOL_CONF_DEFAULT or a preset. Those marked
 * "fixed" keep the value that the pool was created with.
 */
typedef struct {
    /** Names the pool and its threads. It is copied. Fixed. Default "tpool". */
    const char *name;
    /** Threads that stay when idle. Default 1. */
    apr_uint32_t core_threads;
    /** The most threads. Default 16. */
    apr_uint32_t max_threads;
    /** The most waiting tasks; 0 for direct hand-off. Default 1024. */
    apr_size_t queue_size;
    /** How long other threads stay idle, or TPOOL_FOREVER. Default 60 s. */
    apr_interval_time_t keep_alive;
    /** What happens when the pool is full. Default TPOOL_REJECT_ABORT. */
    tpool_reject_e reject;
    /** The longest wait under TPOOL_REJECT_BLOCK. Default TPOOL_FOREVER. */
    apr_interval_time_t block_timeout;
    /** The policy under TPOOL_REJECT_CUSTOM. */
    tpool_reject_fn reject_fn;
    /**
     * Zero, the default: grow past `core_threads` only when the queue is full.
     * Otherwise use an idle worker, else a new thread, else the queue.
     */
    int eager;
    /** Non-zero applies `keep_alive` to core threads too. */
    int core_timeout;
    /** The queue's order. Fixed. Default TPOOL_ORDER_FIFO. */
    tpool_order_e order;
    /** Non-zero keeps histograms, at three clock readings a task. Fixed. */
    int timing;
    /** Bytes of stack for new threads; 0 for the system's default. */
    apr_size_t stack_size;
    /** Makes new threads; NULL for apr_thread_create(). */
    tpool_thread_create_fn thread_create;
    /** Callbacks. Fixed. */
    tpool_hooks_t hooks;
} tpool_conf_t;

/** Initialises a tpool_conf_t with the defaults. */
#define TPOOL_CONF_DEFAULT                                                     \
    {                                                                          \
        "tpool", 1, 16, 1024, 60 * APR_USEC_PER_SEC, TPOOL_REJECT_ABORT,       \
            TPOOL_FOREVER, NULL, 0, 0, TPOOL_ORDER_FIFO, 0, 0, NULL,           \
        {                                                                      \
            NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL               \
        }                                                                      \
    }

/** @return Settings for `threads` permanent threads and the default queue. */
TPOOL_API tpool_conf_t tpool_conf_fixed(apr_uint32_t threads);

/** @return Settings for no queue and up to `max_threads` threads on demand. */
TPOOL_API tpool_conf_t tpool_conf_cached(apr_uint32_t max_threads);

/** @return Settings for one thread, which runs tasks in order. */
TPOOL_API tpool_conf_t tpool_conf_single(void);

/**
 * Check settings. Any thread may call it.
 * @return NULL if they are valid, else a static message that names the field.
 */
TPOOL_API const char *tpool_conf_check(const tpool_conf_t *conf);

/** Read a pool's settings. Any thread may call it. The pool owns the name. */
TPOOL_API void tpool_conf_get(tpool_t *tp, tpool_conf_t *conf);

/**
 * Change a pool's settings, all at once. Any thread may call it; it does not
 * wait for tasks. No queued task is lost, and surplus threads end as their
 * tasks do.
 * @return APR_EINVAL, with nothing changed, if tpool_conf_check() objects or a
 * fixed setting differs.
 */
TPOOL_API apr_status_t tpool_conf_set(tpool_t *tp, const tpool_conf_t *conf);

#ifdef __cplusplus
}
#endif

#endif
