/* SPDX-License-Identifier: Apache-2.0 */
/* The calling thread's processors, and how it has spent its time. */
#ifndef TPOOL_USAGE_H
#define TPOOL_USAGE_H

#include "tpool_budget.h"

/* How many processors it may run on. */
apr_uint32_t usage_processors(void);

/* Makes four system calls. */
void usage_read(tpool_usage_t *usage);

/* Add what a thread spent between two readings, as one sample. */
void usage_add(tpool_traffic_t *traffic, const tpool_usage_t *start,
               const tpool_usage_t *end);

#endif
