/* SPDX-License-Identifier: Apache-2.0 */
#include "api.h"
#include "errand.h"
#include "route.h"

/* APR has only the kind that runs all, which stops at any other result. */
APR_IMPLEMENT_OPTIONAL_HOOK_RUN_ALL(tpool, TPOOL_HOOK, int, pool_choose,
                                    (request_rec * r, pool_t **pool), (r, pool),
                                    DECLINED, DECLINED)
APR_IMPLEMENT_OPTIONAL_HOOK_RUN_ALL(tpool, TPOOL_HOOK, int, pool_pre_handler,
                                    (request_rec * r, pool_t *pool), (r, pool),
                                    OK, DECLINED)
APR_IMPLEMENT_OPTIONAL_HOOK_RUN_ALL(tpool, TPOOL_HOOK, int, pool_post_handler,
                                    (request_rec * r, pool_t *pool, int result),
                                    (r, pool, result), OK, DECLINED)
APR_IMPLEMENT_OPTIONAL_HOOK_RUN_ALL(tpool, TPOOL_HOOK, int, pool_rejected,
                                    (request_rec * r, pool_t *pool,
                                     tpool_ticket_e reason),
                                    (r, pool, reason), OK, DECLINED)

static const char *name_of(const pool_t *pool)
{
    return pool->name;
}

/* As APR_REGISTER_OPTIONAL_FN, for a function that has another name here. */
#define OFFER(name, function)                                                  \
    do {                                                                       \
        APR_OPTIONAL_FN_TYPE(name) *typed = function;                          \
        apr_dynamic_fn_register(#name, (apr_opt_fn_t *)typed);                 \
    } while (0)

void api_hooks(void)
{
    OFFER(tpool_pool_find, pool_find);
    OFFER(tpool_pool_name, name_of);
    OFFER(tpool_pool_execute, errand_execute);
    OFFER(tpool_pool_submit, errand_submit);
    OFFER(tpool_pool_continue, route_continue);
    APR_REGISTER_OPTIONAL_FN(tpool_future_get);
    APR_REGISTER_OPTIONAL_FN(tpool_future_cancel);
    APR_REGISTER_OPTIONAL_FN(tpool_future_release);
    APR_REGISTER_OPTIONAL_FN(tpool_interrupted);
}
