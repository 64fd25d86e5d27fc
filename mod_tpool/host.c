/* SPDX-License-Identifier: Apache-2.0 */
#include "host.h"
#include "pool.h"

#include <ap_mpm.h>

#include <stdlib.h>
#include <sys/resource.h>

/* The most stream workers that a child gains; a waiting stream holds one. */
#define MAX_STREAMS 4096

/* What an HTTP/2 connection opens besides its socket: a pollset and a pipe. */
#define FILES_PER_SESSION 3

/* The most slow clients that a child buffers for. Each has its socket, a
 * temporary file, and perhaps the file that it asked for. */
#define MAX_STASHES 1024
#define FILES_PER_STASH 3

host_t host;

static APR_OPTIONAL_FN_TYPE(http2_get_num_workers) * stream_workers;

static apr_uint32_t query(int what)
{
    int answer = 0;

    ap_mpm_query(what, &answer);
    return (apr_uint32_t)answer;
}

static apr_uint32_t least(apr_uint64_t a, apr_uint64_t b)
{
    return (apr_uint32_t)(a < b ? a : b);
}

static apr_uint32_t three_quarters(apr_uint32_t count)
{
    return count > 1 ? count * 3 / 4 : count;
}

void host_measure(void)
{
    apr_uint32_t threads = query(AP_MPMQ_MAX_THREADS);

    host = (host_t){
        .threaded = query(AP_MPMQ_IS_THREADED) != AP_MPMQ_NOT_SUPPORTED,
        .offloads = strcmp(ap_show_mpm(), "event") == 0 && pool_count(),
        .slots = query(AP_MPMQ_HARD_LIMIT_DAEMONS),
        .threads = threads ? threads : 1,
    };
    host.workers = host.threads * query(AP_MPMQ_MAX_DAEMONS);
}

/* What the pools ask for. All of it may fall on one child. */
typedef struct {
    int pools;
    apr_uint32_t running;
    apr_uint32_t requests; /* running or waiting */
} demand_t;

static demand_t add_up_demand(void)
{
    demand_t demand = { .pools = pool_count() };

    for (int i = 0; i < pool_count(); i++) {
        const pool_t *pool = pool_at(i);

        demand.running += pool->limits.max_running;
        demand.requests += pool->limits.max_running + pool->limits.queue_size;
    }
    return demand;
}

/* The argument that the configuration gives a top-level directive, or NULL. */
static const char *configured(const char *name, apr_pool_t *p)
{
    const char *args = NULL;

    for (const ap_directive_t *at = ap_conftree; at; at = at->next) {
        if (ap_cstr_casecmp(at->directive, name) == 0) {
            args = at->args;
        }
    }
    return args ? ap_getword_conf(p, &args) : NULL;
}

/* Set another module's directive through its own handler. */
static int raise_to(const char *name, apr_uint32_t value, server_rec *s,
                    apr_pool_t *p)
{
    module *owner = ap_top_module;
    ap_directive_t line = { .directive = name, .filename = "mod_tpool" };
    cmd_parms cmd = { .cmd = ap_find_command_in_modules(name, &owner),
                      .directive = &line,
                      .override = RSRC_CONF,
                      .limited = -1,
                      .server = s,
                      .pool = p,
                      .temp_pool = p };
    const char *error =
        cmd.cmd ? cmd.cmd->AP_TAKE1(&cmd, NULL, apr_psprintf(p, "%u", value))
                : "no such directive";

    if (error) {
        ap_log_error(APLOG_MARK, APLOG_WARNING, 0, s,
                     "cannot raise %s to %u for the pools' queues: %s", name,
                     value, error);
    }
    else {
        ap_log_error(APLOG_MARK, APLOG_NOTICE, 0, s,
                     "raised %s to %u for the pools' queues", name, value);
    }
    return !error;
}

static void report_short_queues(apr_uint32_t most, const char *workers,
                                server_rec *s)
{
    for (int i = 0; i < pool_count(); i++) {
        const pool_t *pool = pool_at(i);
        apr_uint32_t running = least(pool->limits.max_running, most);

        if (!pool->limits.dry_run
            && pool->limits.max_running + pool->limits.queue_size > most) {
            ap_log_error(APLOG_MARK, APLOG_WARNING, 0, s,
                         "pool %s: its share of %s is %u, so %u requests run "
                         "and its queue holds %u, shorter than the "
                         "TPoolQueueSize of %u",
                         pool->name, workers, most, running, most - running,
                         pool->limits.queue_size);
        }
    }
}

static void fit_workers(tpool_ledger_t *ledger, const demand_t *demand,
                        server_rec *s)
{
    apr_uint32_t most =
        tpool_ledger_share(ledger, TPOOL_HOLD_SHARED,
                           three_quarters(host.workers), demand->pools > 1);

    host.share = most;
    tpool_ledger_share(ledger, TPOOL_HOLD_DETACHED, host.workers, 0);
    if (!host.offloads) {
        report_short_queues(most, "MaxRequestWorkers", s);
    }
}

/* A stream cannot suspend, so each waiting one needs a stream worker. These
 * are made on demand, and a higher maximum costs little. */
static void fit_streams(tpool_ledger_t *ledger, const demand_t *demand,
                        server_rec *s, apr_pool_t *p)
{
    apr_uint32_t more = least((apr_uint64_t)demand->requests * 4 / 3 + 1,
                              host.offloads ? MAX_STREAMS : host.workers);
    int min;
    int max;
    apr_uint32_t share;

    stream_workers(s, &min, &max);
    share = three_quarters((apr_uint32_t)max);
    if (!configured("H2MaxWorkers", p)
        && raise_to("H2MaxWorkers", (apr_uint32_t)max + more, s, p)) {
        share = more;
    }
    report_short_queues(
        tpool_ledger_share(ledger, TPOOL_HOLD_LOCAL, share, demand->pools > 1),
        "a child's H2MaxWorkers for HTTP/2", s);
    if (host.offloads) {
        host.sessions = host.threads + share;
    }
}

static void shorten_queues(apr_uint32_t most, rlim_t files, server_rec *s)
{
    for (int i = 0; i < pool_count(); i++) {
        tpool_budget_conf_t *limits = &pool_at(i)->limits;
        apr_uint32_t fits = most - least(limits->max_running, most);

        if (limits->queue_size > fits) {
            ap_log_error(APLOG_MARK, APLOG_WARNING, 0, s,
                         "pool %s: TPoolQueueSize shortened from %u to %u, "
                         "because the limit on open files is %lu; raise it "
                         "(ulimit -n) for the whole queue",
                         pool_at(i)->name, limits->queue_size, fits,
                         (unsigned long)files);
            limits->queue_size = fits;
        }
    }
}

/* Returns how many requests a child has descriptors for, up to `room`. */
static apr_uint32_t fit_files(tpool_ledger_t *ledger, const demand_t *demand,
                              apr_uint32_t room, server_rec *s)
{
    /* Logs, listeners, and what the MPM's workers serve. */
    apr_uint64_t own = 64 + 4 * (apr_uint64_t)host.threads;
    /* A running handler opens a file or a backend, or a script's pipes. */
    apr_uint64_t running = 2 * (apr_uint64_t)demand->running;
    apr_uint64_t wanted;
    struct rlimit files;
    apr_uint32_t spare;

    for (const server_rec *vhost = s; vhost; vhost = vhost->next) {
        own += 2;
    }
    wanted = own + running + room
             + FILES_PER_SESSION * (apr_uint64_t)host.sessions
             + FILES_PER_STASH * (apr_uint64_t)MAX_STASHES;
    getrlimit(RLIMIT_NOFILE, &files);
    if (files.rlim_cur < wanted) {
        files.rlim_cur = least(wanted, files.rlim_max);
        setrlimit(RLIMIT_NOFILE, &files);
        getrlimit(RLIMIT_NOFILE, &files);
    }
    spare = least(files.rlim_cur, wanted);
    spare -= least(own, spare / 2);
    spare -= least(running, spare / 2);
    /* The queues come first, and keep a part of the rest as headroom. */
    host.stashes = least(three_quarters(spare - least(demand->requests, spare))
                             / FILES_PER_STASH,
                         MAX_STASHES);
    spare -= FILES_PER_STASH * host.stashes;
    if (spare < room) {
        host.file_hold = TPOOL_HOLDING(TPOOL_HOLD_FILE);
        shorten_queues(
            tpool_ledger_share(ledger, TPOOL_HOLD_FILE, spare,
                               demand->pools > 1 && spare < demand->requests),
            files.rlim_cur, s);
    }
    return least(spare, room);
}

/* A child that has paused its accepting resumes only with two idle workers,
 * besides one that its listener may have reserved; or with few connections. */
#define FEWEST_THREADS 3

/* The event MPM counts a suspended connection against ThreadsPerChild + idle
 * workers x this factor, and past that the child accepts no more. */
static void fit_accept_limit(apr_uint32_t connections, server_rec *s,
                             apr_pool_t *p)
{
    static const char name[] = "AsyncRequestWorkerFactor";
    const char *given = configured(name, p);
    apr_uint32_t idle = (host.threads + 3) / 4;
    apr_uint32_t factor = 2 + (connections + host.workers + idle - 1) / idle;

    if (!given || strtod(given, NULL) < factor) {
        raise_to(name, factor, s, p);
    }
    if (host.threads < FEWEST_THREADS) {
        ap_log_error(
            APLOG_MARK, APLOG_WARNING, 0, s,
            "with ThreadsPerChild %u, a child may stop accepting while "
            "requests wait in a pool: set it to %d or more",
            host.threads, FEWEST_THREADS);
    }
}

/* mod_proxy asks this function how many threads run handlers beside the MPM's,
 * and sizes every backend without a `max` by the answer. No other way reaches
 * the backends that it makes in a child, for SetHandler and RewriteRule. */
static void http2_get_num_workers(server_rec *s, int *min, int *max)
{
    *min = 0;
    *max = 0;
    if (stream_workers) {
        stream_workers(s, min, max);
    }
    *max += POOL_MAX_THREADS + (int)(host.workers + host.threads);
}

void host_fit(tpool_ledger_t *ledger, server_rec *s, apr_pool_t *ptemp)
{
    demand_t demand = add_up_demand();

    stream_workers = APR_RETRIEVE_OPTIONAL_FN(http2_get_num_workers);
    fit_workers(ledger, &demand, s);
    host.streams = stream_workers && host.threaded && demand.pools;
    if (host.streams) {
        fit_streams(ledger, &demand, s, ptemp);
    }
    if (host.offloads) {
        /* The headroom is for limits that are raised without a restart. */
        host.room = fit_files(ledger, &demand, 2 * demand.requests + 1024, s);
        fit_accept_limit(host.room + host.stashes, s, ptemp);
        APR_REGISTER_OPTIONAL_FN(http2_get_num_workers);
    }
}
