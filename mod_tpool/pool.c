/* SPDX-License-Identifier: Apache-2.0 */
#include "pool.h"
#include "host.h"

#include <apr_hash.h>

static apr_array_header_t *pools;
static apr_hash_t *by_name; /* in lower case */

void pool_forget_all(apr_pool_t *pconf)
{
    pools = apr_array_make(pconf, 8, sizeof(pool_t *));
    by_name = apr_hash_make(pconf);
}

pool_t *pool_define(const char *name, const ap_directive_t *where)
{
    pool_t *pool = apr_palloc(pools->pool, sizeof(*pool));
    char *key = apr_pstrdup(pools->pool, name);

    *pool = (pool_t){ .name = apr_pstrdup(pools->pool, name),
                      .index = pools->nelts,
                      .where = where,
                      .limits = { .max_running = 16,
                                  .queue_size = 256,
                                  .queue_timeout = apr_time_from_sec(10),
                                  .reject = TPOOL_REJECT_ABORT,
                                  .min_running = 1 },
                      .core_threads = 1,
                      .overflow_name = POOL_NONE,
                      .stuck_time = apr_time_from_sec(60),
                      .idle_timeout = apr_time_from_sec(60) };
    APR_ARRAY_PUSH(pools, pool_t *) = pool;
    ap_str_tolower(key);
    apr_hash_set(by_name, key, APR_HASH_KEY_STRING, pool);
    return pool;
}

int pool_count(void)
{
    return pools->nelts;
}

pool_t *pool_at(int index)
{
    return APR_ARRAY_IDX(pools, index, pool_t *);
}

pool_t *pool_being_defined(const cmd_parms *cmd)
{
    const ap_directive_t *section = cmd->directive->parent;

    return section && ap_cstr_casecmp(section->directive, "<TPool") == 0
               ? section->data
               : NULL;
}

/* The spare threads are for requests that have given their place back and are
 * being logged, and for refusals. */
void pool_fit_crew(pool_t *pool)
{
    apr_uint32_t limit = pool->limits.dry_run
                             ? POOL_MAX_THREADS
                             : tpool_budget_limit(pool->budget);

    crew_resize(&pool->crew, limit + host.threads);
}

pool_t *pool_find(const char *name)
{
    char key[POOL_MAX_NAME + 2]; /* a longer name, cut, matches nothing */

    apr_cpystrn(key, name, sizeof(key));
    ap_str_tolower(key);
    return apr_hash_get(by_name, key, APR_HASH_KEY_STRING);
}

const char *gate_name(tpool_gate_e gate)
{
    static const char *const names[] = { "open", "paused", "draining" };

    return names[gate];
}
