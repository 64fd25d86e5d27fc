/* SPDX-License-Identifier: Apache-2.0 */
/**
 * @file tpool.h
 * libtpool: thread pools and futures on APR.
 */
#ifndef TPOOL_H
#define TPOOL_H

#include "tpool_advice.h"
#include "tpool_base.h"
#include "tpool_budget.h"
#include "tpool_compose.h"
#include "tpool_conf.h"
#include "tpool_executor.h"
#include "tpool_future.h"
#include "tpool_interrupt.h"
#include "tpool_invoke.h"
#include "tpool_meter.h"
#include "tpool_schedule.h"
#include "tpool_stats.h"

#endif
