/* SPDX-License-Identifier: Apache-2.0 */
#include "pool.h"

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
                                  .reject = TPOOL_REJECT_ABORT },
                      .core_threads = 1,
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

int pool_any_used(void)
{
    for (int i = 0; i < pool_count(); i++) {
        if (pool_at(i)->used) {
            return 1;
        }
    }
    return 0;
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
