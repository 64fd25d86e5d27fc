/* SPDX-License-Identifier: Apache-2.0 */
/**
 * @file tpool_interrupt.h
 * Cooperative interruption, as a task sees it. tpool_future_cancel() and
 * tpool_shutdown_now() interrupt; the task decides when to return.
 * Include tpool.h, not this file.
 */
#ifndef TPOOL_INTERRUPT_H
#define TPOOL_INTERRUPT_H

#include "tpool_base.h"

#ifdef __cplusplus
extern "C" {
#endif

/** Unblocks a task, for example by shutting its socket down. */
typedef void (*tpool_interrupt_fn)(void *baton);

/**
 * @return Non-zero if the calling task is interrupted; 0 outside a task. It
 * stays so until that task returns, and libtpool's waits end at once.
 */
TPOOL_API int tpool_interrupted(void);

/**
 * Block for a time on the monotonic clock. Any thread may call it.
 * @return APR_SUCCESS, or TPOOL_EINTERRUPTED as soon as the task is.
 */
TPOOL_API apr_status_t tpool_sleep(apr_interval_time_t duration);

/**
 * Set what unblocks the calling task. `fn` runs at most once: on the thread
 * that interrupts, or here if that has happened. It must be brief, and must not
 * call libtpool. Pass NULL before `baton` becomes invalid: that waits for a
 * call in progress. The task's return does the same.
 * @return APR_SUCCESS, or APR_EINVAL outside a task.
 */
TPOOL_API apr_status_t tpool_on_interrupt(tpool_interrupt_fn fn, void *baton);

#ifdef __cplusplus
}
#endif

#endif
