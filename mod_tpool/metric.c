/* SPDX-License-Identifier: Apache-2.0 */
#include "metric.h"

#include <stddef.h>

#define FIELD(type, field) offsetof(type, field), sizeof(((type *)0)->field)
#define COUNT(field) FIELD(reading_t, field), 0
#define FRACTION(field) FIELD(reading_t, field), 1
#define TICKETS(state) COUNT(stats.counts.tickets[TPOOL_TICKET_##state])
#define REJECTED(reason)                                                       \
    "rejected_" reason, "tpool_rejected_total", ",reason=\"" reason "\"",      \
        "Requests rejected"

/* Prometheus works these out by itself. */
#define DERIVED NULL, "", NULL

const metric_t pool_metrics[] = {
    { "available", "tpool_available", "",
      "1 if the pool's health address answers 200", COUNT(available) },
    { "max_threads", "tpool_max_threads", "", "TPoolMaxThreads",
      COUNT(stats.conf.max_running) },
    { "queue_size", "tpool_queue_size", "", "TPoolQueueSize",
      COUNT(stats.conf.queue_size) },
    { "queue_timeout", "tpool_queue_timeout_seconds", "", "TPoolQueueTimeout",
      FRACTION(stats.conf.queue_timeout) },
    { "limit", "tpool_limit", "", "The limit on running handlers now in force",
      COUNT(stats.limit) },
    { "active", "tpool_active", "", "Handlers running within the limit",
      TICKETS(RUNNING) },
    { "queued", "tpool_queued", "", "Requests waiting", TICKETS(WAITING) },
    { "peak_active", DERIVED, COUNT(stats.counts.peak_running) },
    { "peak_queued", DERIVED, COUNT(stats.counts.peak_waiting) },
    { "over_limit", "tpool_over_limit", "", "Handlers running past the limit",
      TICKETS(CALLER_RUNS) },
    { "tunnels", "tpool_tunnels", "", "Tunnels that gave their place back",
      TICKETS(DETACHED) },
    { "threads", "tpool_threads", "", "Threads, busy or idle", COUNT(threads) },
    { "stuck", "tpool_stuck", "", "Handlers now past TPoolStuckTime",
      COUNT(stuck) },
    { "stuck_total", "tpool_stuck_handlers_total", "",
      "Handlers that ran past TPoolStuckTime", COUNT(stuck_total) },
    { "arrived", "tpool_arrived_total", "", "Requests that asked for a place",
      COUNT(stats.total.arrived) },
    { "completed", "tpool_completed_total", "", "Requests whose handler ran",
      TICKETS(COMPLETED) },
    { "rejected", DERIVED, COUNT(stats.rejected) },
    { REJECTED("full"), TICKETS(FULL) },
    { REJECTED("discarded"), TICKETS(DISCARDED) },
    { REJECTED("evicted"), TICKETS(EVICTED) },
    { REJECTED("shed"), TICKETS(SHED) },
    { REJECTED("no_share"), TICKETS(NO_SHARE) },
    { REJECTED("closed"), TICKETS(CLOSED) },
    { REJECTED("no_thread"), TICKETS(NO_THREAD) },
    { "timed_out", "tpool_timed_out_total", "", "Requests that waited too long",
      TICKETS(TIMED_OUT) },
    { "abandoned", "tpool_abandoned_total", "",
      "Requests whose client left while they waited", TICKETS(ABANDONED) },
    { "overflowed", "tpool_overflowed_total", "",
      "Requests passed to TPoolOverflow's pool", TICKETS(OVERFLOWED) },
    { "lost", "tpool_lost_total", "", "Requests whose child died",
      TICKETS(LOST) },
    { "caller_runs", "tpool_caller_runs_total", "",
      "Requests that CallerRuns ran past the limit",
      COUNT(stats.counts.caller_runs) },
    { "keys", "tpool_keys", "", "Values of TPoolFairKey that run or wait",
      COUNT(stats.keys) },
    { "newest_first", "tpool_newest_first", "",
      "1 while an adaptive queue serves the newest first",
      COUNT(stats.newest_first) },
    { "dry_run", "tpool_dry_run", "", "1 if the pool limits nothing",
      COUNT(stats.conf.dry_run) },
    { "auto_size", DERIVED, COUNT(stats.conf.auto_size) },
    { "would_wait", "tpool_would_wait_total", "",
      "Requests that would have waited, in a dry run",
      COUNT(stats.counts.would_wait) },
    { "would_reject", "tpool_would_reject_total", "",
      "Requests that would have been refused, in a dry run",
      COUNT(stats.counts.would_reject) },
    { "arrival_rate", DERIVED, FRACTION(arrival_rate) },
    { "completion_rate", DERIVED, FRACTION(completion_rate) },
    { "rejection_rate", DERIVED, FRACTION(rejection_rate) },
    { "timeout_rate", DERIVED, FRACTION(timeout_rate) },
    { "wait_p50", DERIVED, FRACTION(wait[0]) },
    { "wait_p95", DERIVED, FRACTION(wait[1]) },
    { "wait_p99", DERIVED, FRACTION(wait[2]) },
    { "run_p50", DERIVED, FRACTION(run[0]) },
    { "run_p95", DERIVED, FRACTION(run[1]) },
    { "run_p99", DERIVED, FRACTION(run[2]) },
    { 0 }
};

const metric_t connection_metrics[] = {
    { "kept", "tpool_kept_connections", "", "Connections that the module keeps",
      FIELD(census_t, kept), 0 },
    { "threads", "tpool_keeper_threads", "", "Threads that serve them",
      FIELD(census_t, threads), 0 },
    { "active", "tpool_keeper_active", "", "Of those threads, the busy ones",
      FIELD(census_t, active), 0 },
    { "queued", "tpool_keeper_queued", "", "Connections that wait for one",
      FIELD(census_t, queued), 0 },
    { "uploads", "tpool_buffered_uploads", "", "Request bodies being taken in",
      FIELD(census_t, uploads), 0 },
    { "spooled", "tpool_buffered_responses", "", "Responses being spooled",
      FIELD(census_t, spooled), 0 },
    { "disk_bytes", "tpool_buffered_disk_bytes", "",
      "The size of their temporary files", FIELD(census_t, disk_bytes), 0 },
    { 0 }
};
