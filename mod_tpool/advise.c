/* SPDX-License-Identifier: Apache-2.0 */
#include "advise.h"
#include "host.h"

/* Also when only the live values are right, since a restart undoes those. */
static const char *lines_to_paste(const pool_t *pool,
                                  const tpool_workload_t *live,
                                  const tpool_advice_t *advice, apr_pool_t *p)
{
    int in_force = advice->threads == live->threads
                   && advice->queue_size == live->queue_size;
    int in_file = advice->threads == pool->limits.max_running
                  && advice->queue_size == pool->limits.queue_size;

    if (advice->kind == TPOOL_ADVICE_UNKNOWN || (in_force && in_file)) {
        return "";
    }
    return apr_psprintf(p, "TPoolMaxThreads %u\nTPoolQueueSize %u\n",
                        advice->threads, advice->queue_size);
}

json_t *advise(const pool_t *pool, apr_pool_t *p)
{
    tpool_workload_t workload;
    tpool_advice_t advice;

    tpool_budget_workload(pool->budget, &workload);
    workload.most_threads = POOL_MAX_THREADS;
    workload.most_queued = POOL_MAX_QUEUE;
    workload.most_tasks = host.offloads ? 0 : host.share;
    tpool_advise(&advice, &workload);
    return json_pack("{ss ss ss si si}", "kind", tpool_advice_name(advice.kind),
                     "reason", advice.reason, "lines",
                     lines_to_paste(pool, &workload, &advice, p), "max_threads",
                     advice.threads, "queue_size", advice.queue_size);
}
