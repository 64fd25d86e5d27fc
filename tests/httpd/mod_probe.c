/* SPDX-License-Identifier: Apache-2.0 */
/* Drives mod_tpool.h for test_api.py. A query is ACTION&POOL&NAME. The work
 * called NAME waits until there is a file gates/NAME, and each event is a line
 * "probe: EVENT" in the error log. */
#include <mod_tpool.h>

#include <http_config.h>
#include <http_core.h>
#include <http_log.h>
#include <http_main.h>
#include <http_protocol.h>
#include <mpm_common.h>

#include <apr_strings.h>

#include <stdlib.h>
#include <unistd.h>

APLOG_USE_MODULE(probe);

#define API(name) (APR_RETRIEVE_OPTIONAL_FN(tpool_##name))
#define SAY(...)                                                               \
    ap_log_error(APLOG_MARK, APLOG_WARNING, 0, ap_server_conf,                 \
                 "probe: " __VA_ARGS__)
#define FAN 3

typedef struct {
    tpool_pool_t *pool;
    char name[32];
} order_t;

static const char *gates;

static const char *name_of(apr_status_t rv)
{
    switch (rv) {
    case APR_SUCCESS:
        return "ok";
    case APR_EINVAL:
        return "invalid";
    case TPOOL_EREJECTED:
        return "rejected";
    case TPOOL_ECANCELLED:
        return "cancelled";
    default:
        return "other";
    }
}

static void await_gate(const char *name, int interruptible)
{
    char path[APR_PATH_MAX];

    apr_snprintf(path, sizeof(path), "%s/%s", gates, name);
    while (access(path, F_OK) != 0) {
        if (interruptible && API(interrupted)()) {
            SAY("interrupted %s", name);
            return;
        }
        apr_sleep(apr_time_from_msec(5));
    }
}

static apr_status_t work(void *arg, void **result)
{
    order_t *order = arg;

    SAY("started %s", order->name);
    await_gate(order->name, 1);
    SAY("ended %s", order->name);
    *result = order->name;
    return APR_SUCCESS;
}

/* Reads its request's memory after it has been interrupted. */
static apr_status_t dawdle(void *arg, void **result)
{
    const order_t *order = arg;

    work(arg, result);
    await_gate("last", 0);
    SAY("left %s", order->name);
    return APR_SUCCESS;
}

static apr_status_t fan_out(order_t *order, request_rec *r)
{
    tpool_future_t *futures[FAN];
    apr_status_t worst = APR_SUCCESS;

    for (int i = 0; i < FAN; i++) {
        apr_status_t rv =
            API(pool_submit)(&futures[i], order->pool, r, work, order);

        worst = worst ? worst : rv;
    }
    for (int i = 0; i < FAN && futures[i]; i++) {
        void *result;
        apr_status_t rv = API(future_get)(futures[i], &result, TPOOL_FOREVER);

        rv = rv || result == order->name ? rv : APR_EGENERAL;
        worst = worst ? worst : rv;
        if (!r) {
            API(future_release)(futures[i]);
        }
    }
    return worst;
}

static void drop(void *arg)
{
    SAY("dropped %s", ((order_t *)arg)->name);
    free(arg);
}

static apr_status_t work_and_free(void *order, void **result)
{
    work(order, result);
    free(order);
    return APR_SUCCESS;
}

static apr_status_t work_then_fan_out(void *order, void **result)
{
    work(order, result);
    SAY("fanned %s", name_of(fan_out(order, NULL)));
    free(order);
    return APR_SUCCESS;
}

static apr_status_t execute(const order_t *order, tpool_task_fn fn)
{
    order_t *copy = ap_malloc(sizeof(*copy));
    apr_status_t rv;

    *copy = *order;
    rv = API(pool_execute)(order->pool, fn, copy, drop);
    if (rv != APR_SUCCESS) {
        free(copy);
    }
    return rv;
}

static apr_status_t repeat(void *order, void **result)
{
    apr_status_t rv;

    (void)result;
    apr_sleep(apr_time_from_msec(5));
    rv = execute(order, repeat);
    if (rv != APR_SUCCESS) {
        SAY("repeat %s", name_of(rv));
    }
    free(order);
    return APR_SUCCESS;
}

static apr_status_t cancel(order_t *order, request_rec *r)
{
    tpool_future_t *future;
    apr_status_t rv = API(pool_submit)(&future, order->pool, r, work, order);

    if (rv != APR_SUCCESS) {
        return rv;
    }
    API(future_cancel)(future, 0);
    return API(future_get)(future, NULL, 0);
}

static apr_status_t leave_early(order_t *order, request_rec *r)
{
    tpool_future_t *future;
    apr_status_t rv = API(pool_submit)(&future, order->pool, r, dawdle, order);

    await_gate("return", 0);
    return rv;
}

static apr_status_t note_cleanup(void *unused)
{
    (void)unused;
    SAY("cleaned up");
    return APR_SUCCESS;
}

static int carry_on(request_rec *r, void *order)
{
    void *name;

    work(order, &name);
    ap_rputs(name, r);
    return strcmp(name, "missing") == 0 ? HTTP_NOT_FOUND : OK;
}

static apr_status_t act(const char *action, order_t *order, request_rec *r)
{
    if (strcmp(action, "execute") == 0) {
        return execute(order, work_and_free);
    }
    if (strcmp(action, "nest") == 0) {
        return execute(order, work_then_fan_out);
    }
    if (strcmp(action, "repeat") == 0) {
        return execute(order, repeat);
    }
    if (strcmp(action, "fan") == 0) {
        return fan_out(order, r);
    }
    if (strcmp(action, "cancel") == 0) {
        return cancel(order, r);
    }
    if (strcmp(action, "early") == 0) {
        apr_pool_cleanup_register(r->pool, NULL, note_cleanup,
                                  apr_pool_cleanup_null);
        return leave_early(order, r);
    }
    return APR_ENOTIMPL;
}

static int handle(request_rec *r)
{
    const char *query = r->args;
    const char *action;
    order_t *order;

    if (strcmp(r->handler, "probe") != 0 || !query) {
        return DECLINED;
    }
    action = ap_getword(r->pool, &query, '&');
    order = apr_palloc(r->pool, sizeof(*order));
    order->pool = API(pool_find)(ap_getword(r->pool, &query, '&'));
    apr_cpystrn(order->name, query, sizeof(order->name));
    if (strcmp(action, "continue") == 0) {
        return API(pool_continue)(r, order->pool, carry_on, order);
    }
    if (strcmp(action, "find") == 0) {
        ap_rputs(order->pool ? API(pool_name)(order->pool) : "nothing", r);
    }
    else {
        ap_rputs(name_of(act(action, order, r)), r);
    }
    return OK;
}

static int handle_early(request_rec *r)
{
    return r->args && strcmp(r->args, "early") == 0 ? HTTP_GONE : DECLINED;
}

static int is_asked(const request_rec *r, const char *word)
{
    return r->args && strcmp(r->args, word) == 0;
}

static int choose(request_rec *r, tpool_pool_t **pool)
{
    if (r->args && strncmp(r->args, "choose=", 7) == 0) {
        *pool = API(pool_find)(r->args + 7);
        return OK;
    }
    return DECLINED;
}

static int before(request_rec *r, tpool_pool_t *pool)
{
    SAY("before %s %s", API(pool_name)(pool), r->uri);
    return is_asked(r, "forbid") ? HTTP_FORBIDDEN : DECLINED;
}

static int after(request_rec *r, tpool_pool_t *pool, int result)
{
    SAY("after %s %s %d", API(pool_name)(pool), r->uri, result);
    return OK;
}

static int rejected(request_rec *r, tpool_pool_t *pool, tpool_ticket_e reason)
{
    SAY("rejected %s %s %s", API(pool_name)(pool), r ? r->uri : "task",
        reason == TPOOL_TICKET_FULL ? "full" : "waiter");
    return OK;
}

static int apologise(request_rec *r, tpool_pool_t *pool, tpool_ticket_e reason)
{
    if (is_asked(r, "decline")) {
        return DECLINED;
    }
    r->status = HTTP_ACCEPTED;
    ap_rprintf(r, "%s is %s", API(pool_name)(pool),
               reason == TPOOL_TICKET_TIMED_OUT ? "slow" : "full");
    return OK;
}

/* Holds a new child just before its child_init hooks. */
static int hold_child(apr_pool_t *pchild, server_rec *s)
{
    (void)pchild;
    (void)s;
    if (ap_exists_config_define("HOLD")) {
        SAY("held");
        pause();
    }
    return DECLINED;
}

static void start(apr_pool_t *pchild, server_rec *s)
{
    (void)s;
    gates = ap_server_root_relative(pchild, "gates");
}

static void register_hooks(apr_pool_t *p)
{
    static const tpool_policy_t policy = { apologise };
    static const char *const after_tpool[] = { "mod_tpool.c", NULL };

    ap_register_provider(p, TPOOL_POLICY_GROUP, "Apologise",
                         TPOOL_POLICY_VERSION, &policy);
    ap_hook_drop_privileges(hold_child, NULL, NULL, APR_HOOK_FIRST);
    ap_hook_child_init(start, NULL, NULL, APR_HOOK_MIDDLE);
    ap_hook_handler(handle_early, after_tpool, NULL, APR_HOOK_REALLY_FIRST + 1);
    ap_hook_handler(handle, NULL, NULL, APR_HOOK_MIDDLE);
    APR_OPTIONAL_HOOK(tpool, pool_choose, choose, NULL, NULL, APR_HOOK_MIDDLE);
    APR_OPTIONAL_HOOK(tpool, pool_pre_handler, before, NULL, NULL,
                      APR_HOOK_MIDDLE);
    APR_OPTIONAL_HOOK(tpool, pool_post_handler, after, NULL, NULL,
                      APR_HOOK_MIDDLE);
    APR_OPTIONAL_HOOK(tpool, pool_rejected, rejected, NULL, NULL,
                      APR_HOOK_MIDDLE);
}

module AP_MODULE_DECLARE_DATA probe_module = { STANDARD20_MODULE_STUFF,
                                               .register_hooks =
                                                   register_hooks };
