/* SPDX-License-Identifier: Apache-2.0 */
/* mod_tpool runs request handlers in named pools. This file starts its parts,
 * in the parent and in each child. */
#include "api.h"
#include "connection.h"
#include "directives.h"
#include "dismiss.h"
#include "dump.h"
#include "errand.h"
#include "host.h"
#include "intake.h"
#include "journal.h"
#include "registry.h"
#include "route.h"
#include "section.h"
#include "session.h"
#include "spool.h"
#include "stash.h"
#include "status.h"
#include "tunnel.h"

#include <mpm_common.h>

#include <unistd.h>

static apr_status_t attach_pools(apr_pool_t *ptemp)
{
    pool_t *errors = route_error_pool();
    apr_status_t rv;

    /* With the pools' three quarters, this leaves an eighth free. */
    errors->limits =
        (tpool_budget_conf_t){ .max_running =
                                   host.workers < 16 ? 2 : host.workers / 8,
                               .queue_timeout = TPOOL_FOREVER };
    rv = registry_attach(errors, ptemp);
    for (int i = 0; i < pool_count() && rv == APR_SUCCESS; i++) {
        rv = registry_attach(pool_at(i), ptemp);
    }
    return rv;
}

static int start_generation(apr_pool_t *pconf, apr_pool_t *plog,
                            apr_pool_t *ptemp, server_rec *s)
{
    apr_status_t rv;

    (void)pconf;
    (void)plog;
    if (ap_state_query(AP_SQ_MAIN_STATE) == AP_SQ_MS_CREATE_PRE_CONFIG) {
        return OK;
    }
    host_measure();
    rv = registry_open(s);
    if (rv == APR_SUCCESS) {
        host_fit(registry_ledger(), s, ptemp);
        rv = attach_pools(ptemp);
    }
    if (rv != APR_SUCCESS) {
        ap_log_error(APLOG_MARK, APLOG_EMERG, rv, s,
                     "cannot make the pools' shared memory");
        return HTTP_INTERNAL_SERVER_ERROR;
    }
    registry_find_exits();
    registry_sweep();
    return OK;
}

/* Where handlers run in place, a crew has threads only for errands. */
static apr_status_t start_crews(apr_uint32_t member, apr_pool_t *p)
{
    apr_status_t rv = APR_SUCCESS;

    for (int i = 0; i < pool_count() && rv == APR_SUCCESS; i++) {
        pool_t *pool = pool_at(i);
        crew_conf_t conf = { .name = pool->name,
                             .core = host.offloads ? pool->core_threads : 0,
                             .max = pool->limits.max_running + host.threads,
                             .idle_timeout = pool->idle_timeout,
                             .census = &pool->tally->census[member] };

        rv = crew_start(&pool->crew, &conf, p);
    }
    return rv;
}

static apr_status_t start_keeping(apr_uint32_t member, server_rec *s,
                                  apr_pool_t *pchild)
{
    census_t *census = &route_error_pool()->tally->census[member];
    apr_status_t rv =
        host.sessions ? session_init(census, pchild) : APR_SUCCESS;

    slot_init(s);
    stash_init(census, pchild);
    return rv == APR_SUCCESS ? connection_init(census, pchild) : rv;
}

/* What starts last stops first: connections, then errands, then the crews. */
static void start_child(apr_pool_t *pchild, server_rec *s)
{
    /* Prefork may clear pchild in a signal handler, where a cleanup must not
     * take a lock. The parent tidies up after the child in any case. */
    apr_pool_t *owner = host.threaded ? pchild : s->process->pool;
    apr_uint32_t member;
    apr_status_t rv;

    board_init();
    rv = tpool_ledger_join(&member, registry_ledger(), host.offloads, owner);
    if (rv == APR_SUCCESS) {
        rv = start_crews(member, owner);
        errand_init(pchild, s);
    }
    if (rv == APR_SUCCESS && host.offloads) {
        rv = start_keeping(member, s, pchild);
    }
    if (rv != APR_SUCCESS) {
        ap_log_error(APLOG_MARK, APLOG_ALERT, rv, s,
                     "cannot start the pools in this child");
        _exit(APEXIT_CHILDSICK);
    }
}

/* An MPM also calls this for a child that ends before its child_init hooks. */
static void stop_child(apr_pool_t *pchild, int graceful)
{
    (void)pchild;
    if (!graceful && host.threaded) {
        tpool_ledger_quit(registry_ledger());
    }
    errand_stopping(graceful);
}

static void register_hooks(apr_pool_t *p)
{
    (void)p;
    ap_hook_post_config(start_generation, NULL, NULL, APR_HOOK_LAST);
    /* Last, so that its threads are joined before other modules clean up. */
    ap_hook_child_init(start_child, NULL, NULL, APR_HOOK_REALLY_LAST);
    ap_hook_child_stopping(stop_child, NULL, NULL, APR_HOOK_MIDDLE);
    api_hooks();
    board_hooks();
    connection_hooks();
    directives_hooks();
    dismiss_hooks();
    dump_hooks();
    intake_hooks();
    journal_hooks();
    registry_hooks();
    route_hooks();
    session_hooks();
    spool_hooks();
    status_hooks();
    tunnel_hooks();
}

module tpool_module = { STANDARD20_MODULE_STUFF,
                        .create_dir_config = section_create,
                        .merge_dir_config = section_merge, .cmds = directives,
                        .register_hooks = register_hooks };
