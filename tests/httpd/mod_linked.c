/* SPDX-License-Identifier: Apache-2.0 */
/* A module that links libtpool, for test_api.py. It starts a sentence in the
 * pool p, if there is one, and ends it in a tpool_t of its own. */
#include <mod_tpool.h>

#include <http_config.h>
#include <http_protocol.h>

#include <apr_strings.h>

static tpool_t *own;

static apr_status_t echo(void *arg, void **result)
{
    *result = arg;
    return tpool_sleep(1);
}

static apr_status_t add_ending(void *sentence, void *start, void **result)
{
    apr_snprintf(sentence, HUGE_STRING_LEN, "%s, then mine", (char *)start);
    *result = sentence;
    return APR_SUCCESS;
}

static apr_status_t begin(tpool_future_t **future)
{
    APR_OPTIONAL_FN_TYPE(tpool_pool_find) *find =
        APR_RETRIEVE_OPTIONAL_FN(tpool_pool_find);
    APR_OPTIONAL_FN_TYPE(tpool_pool_submit) *submit =
        APR_RETRIEVE_OPTIONAL_FN(tpool_pool_submit);

    return find ? submit(future, find("p"), NULL, echo, "shared")
                : tpool_submit(future, own, echo, "mine");
}

static int handle(request_rec *r)
{
    tpool_future_t *first = NULL;
    tpool_future_t *second = NULL;
    void *sentence;
    int failed;

    if (strcmp(r->handler, "linked") != 0) {
        return DECLINED;
    }
    failed = begin(&first)
             || tpool_future_then(&second, first, own, add_ending,
                                  apr_palloc(r->pool, HUGE_STRING_LEN))
             || tpool_future_get(second, &sentence, TPOOL_FOREVER);
    tpool_future_release(first);
    tpool_future_release(second);
    if (failed) {
        return HTTP_INTERNAL_SERVER_ERROR;
    }
    ap_rputs(sentence, r);
    return OK;
}

static void start(apr_pool_t *pchild, server_rec *s)
{
    tpool_conf_t conf = TPOOL_CONF_DEFAULT;

    (void)s;
    ap_assert(tpool_create(&own, &conf, pchild) == APR_SUCCESS);
}

static void register_hooks(apr_pool_t *p)
{
    (void)p;
    ap_hook_child_init(start, NULL, NULL, APR_HOOK_MIDDLE);
    ap_hook_handler(handle, NULL, NULL, APR_HOOK_MIDDLE);
}

module AP_MODULE_DECLARE_DATA linked_module = { STANDARD20_MODULE_STUFF,
                                                .register_hooks =
                                                    register_hooks };
