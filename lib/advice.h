/* SPDX-License-Identifier: Apache-2.0 */
/* What sizing a workload and measuring one have in common. */
#ifndef TPOOL_ADVICE_PRIVATE_H
#define TPOOL_ADVICE_PRIVATE_H

#include "tpool_advice.h"

/* Advice needs this many completions, and this many seconds with traffic. */
#define ADVICE_LEAST_RUNS 30
#define ADVICE_LEAST_SECONDS 3

/* How many seconds the last task of a burst is meant to wait. */
double advice_patience(apr_interval_time_t queue_timeout);

#endif
