/* SPDX-License-Identifier: Apache-2.0 */
/* Native waits. APR's timed waits follow the wall clock, and its condition
 * variables do not work between processes. */
#ifndef TPOOL_WAIT_H
#define TPOOL_WAIT_H

#include "atomic.h"
#include "tpool_base.h"

/* A deadline that never comes. */
#define WAIT_NEVER APR_INT64_MAX

typedef enum {
    WAIT_PRIVATE, /* only this process uses the word */
    WAIT_SHARED   /* the word is in shared memory */
} wait_scope_e;

/* The tpool_now() time at which a timeout ends. A negative timeout, or one
 * too large to add, gives WAIT_NEVER. */
apr_time_t wait_deadline(apr_interval_time_t timeout);

/* Sleep while *word is `expected`. Returns APR_TIMEUP at the deadline. It may
 * return APR_SUCCESS early, so callers loop. */
apr_status_t wait_while(atomic_u32 *word, apr_uint32_t expected,
                        apr_time_t deadline, wait_scope_e scope);

/* Wake up to `count` threads that sleep on the word. The word's memory may
 * already be freed or reused: sleepers tolerate a stray wake. */
void wait_wake(atomic_u32 *word, int count, wait_scope_e scope);

#endif
