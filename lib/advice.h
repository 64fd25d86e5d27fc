/* SPDX-License-Identifier: Apache-2.0 */
/* What sizing a workload and measuring one have in common. */
#ifndef TPOOL_ADVICE_PRIVATE_H
#define TPOOL_ADVICE_PRIVATE_H

#include "tpool_advice.h"

/* What advice needs. A pool that is far too small completes few tasks. */
#define ADVICE_LEAST_ARRIVALS 30
#define ADVICE_LEAST_RUNS 5
#define ADVICE_LEAST_SECONDS 3

/* Accepted and rejected tasks together. One rejected caller can retry thousands
 * of times a second, so rejections at most double the figure. */
double advice_demand(double accepted, double rejected);

/* How many seconds the last task of a burst is meant to wait. */
double advice_patience(apr_interval_time_t queue_timeout);

#endif
