/* SPDX-License-Identifier: Apache-2.0 */
#include "connection.h"
#include "host.h"
#include "lookout.h"

#include <http_connection.h>
#include <http_protocol.h>
#include <http_request.h>
#include <mpm_common.h>
#include <util_filter.h>

#include <apr_portable.h>

/* Lingering close lasts as long as the event MPM's. */
#define LINGER_SHORT apr_time_from_sec(2)
#define LINGER_LONG apr_time_from_sec(30)

/* What one turn of lingering reads, so that a fast sender holds no thread. */
#define LINGER_READS 16

/* Reads further requests, and serves those that belong to no pool. */
static crew_t keepers;

/* A client that stalls in a request holds a keeper. Responses, uploads, closes
 * and requests that have a place must not wait behind such clients. */
static crew_t relief;

static census_t *census;
static apr_uint32_t stopping;

static void read_request(kept_t *kept);
static void carry_on(kept_t *kept);
static void resume_step(kept_t *kept);

static kept_t *record_of(const conn_rec *c)
{
    return host.offloads ? ap_get_module_config(c->conn_config, &tpool_module)
                         : NULL;
}

kept_t *connection_kept(const conn_rec *c)
{
    kept_t *kept = record_of(c);

    return kept && kept->crew ? kept : NULL;
}

static void take_step(chore_t *chore)
{
    kept_t *kept = chore->owner;

    slot_enter(&kept->slot, kept->c);
    kept->c->current_thread = ap_thread_current();
    kept->step(kept);
}

kept_t *connection_get(conn_rec *c)
{
    kept_t *kept = record_of(c);

    if (!kept) {
        kept = apr_pcalloc(c->pool, sizeof(*kept));
        kept->c = c;
        kept->home = &keepers;
        kept->timeouts = c->base_server;
        kept->chore = (chore_t){ .run = take_step, .owner = kept };
        kept->watch.owner = kept;
        apr_os_sock_get(&kept->watch.fd, ap_get_conn_socket(c));
        ap_set_module_config(c->conn_config, &tpool_module, kept);
    }
    return kept;
}

/* The keepers always have a thread, so they never refuse. */
static void hand_to(kept_t *kept, crew_t *crew, void (*step)(kept_t *))
{
    kept->step = step;
    kept->chore.urgent = step != read_request;
    kept->crew = crew;
    kept->lost = 0;
    if (crew == &keepers && step == resume_step) {
        lookout_give_first(crew, &kept->chore);
    }
    else if (crew_give(crew, &kept->chore) != APR_SUCCESS) {
        kept->crew = &keepers;
        kept->lost = 1;
        crew_give(&keepers, &kept->chore);
    }
}

static void destroy(kept_t *kept);

static void destroy_later(watch_t *watch, int timed_out)
{
    kept_t *kept = watch->owner;

    (void)timed_out;
    hand_to(kept, kept->home, destroy);
}

/* Destroying the pool closes the socket and corrects the MPM's counts. */
static void destroy(kept_t *kept)
{
    if (!slot_worker_gone(&kept->slot)) {
        poller_park(&kept->watch, WATCH_TIME, apr_time_from_msec(2),
                    destroy_later);
        return;
    }
    poller_remove(&kept->watch);
    apr_pool_destroy(kept->c->pool);
    apr_atomic_dec32(&census->kept);
}

static void park(kept_t *kept, watch_e what, apr_interval_time_t timeout,
                 watch_fn fire)
{
    if (poller_park(&kept->watch, what, timeout, fire) != APR_SUCCESS) {
        kept->c->aborted = 1;
        destroy(kept);
    }
}

static void linger(kept_t *kept);

static void on_lingering(watch_t *watch, int timed_out)
{
    kept_t *kept = watch->owner;

    hand_to(kept, kept->home,
            timed_out && apr_atomic_read32(&stopping) ? destroy : linger);
}

/* Read until the client stops: closing on unread data resets the connection,
 * and the client may lose the response. */
static void linger(kept_t *kept)
{
    apr_socket_t *socket = ap_get_conn_socket(kept->c);
    apr_status_t rv = APR_SUCCESS;
    char unwanted[16384];

    for (int i = 0; i < LINGER_READS && rv == APR_SUCCESS; i++) {
        apr_size_t length = sizeof(unwanted);

        rv = apr_socket_recv(socket, unwanted, &length);
    }
    if ((rv == APR_SUCCESS || APR_STATUS_IS_EAGAIN(rv))
        && tpool_now() < kept->linger_until) {
        park(kept, WATCH_IDLE, LINGER_SHORT, on_lingering);
    }
    else {
        destroy(kept);
    }
}

static void start_closing(kept_t *kept)
{
    conn_rec *c = kept->c;
    apr_socket_t *socket = ap_get_conn_socket(c);
    int brief = apr_table_get(c->notes, "short-lingering-close")
                || apr_atomic_read32(&stopping);

    kept->state.state = CONN_STATE_LINGER;
    apr_socket_timeout_set(socket, LINGER_SHORT);
    if (ap_start_lingering_close(c)) {
        destroy(kept);
        return;
    }
    apr_socket_timeout_set(socket, 0);
    apr_socket_opt_set(socket, APR_INCOMPLETE_READ, 0);
    kept->linger_until = tpool_now() + (brief ? LINGER_SHORT : LINGER_LONG);
    linger(kept);
}

static void time_out(kept_t *kept)
{
    apr_table_setn(kept->c->notes, "short-lingering-close", "1");
    start_closing(kept);
}

static void on_ready(watch_t *watch, int timed_out)
{
    kept_t *kept = watch->owner;
    int writing = kept->state.state == CONN_STATE_WRITE_COMPLETION
                  && !kept->c->clogging_input_filters;

    if (timed_out) {
        hand_to(kept, kept->home, time_out);
    }
    else {
        hand_to(kept, kept->home, writing ? carry_on : read_request);
    }
}

/* A filter may ask to wait the other way round. */
static void await_io(kept_t *kept, watch_e usual)
{
    conn_sense_e sense = kept->state.sense;

    kept->state.sense = CONN_SENSE_DEFAULT;
    if (sense != CONN_SENSE_DEFAULT) {
        usual = sense == CONN_SENSE_WANT_READ ? WATCH_READ : WATCH_WRITE;
    }
    park(kept, usual, kept->timeouts->timeout, on_ready);
}

/* Write what the socket takes of the output that the core has set aside. */
static apr_status_t write_pending(conn_rec *c)
{
    ap_filter_t *core = c->output_filters;

    while (core->next) {
        core = core->next;
    }
    return core->frec->filter_func.out_func(core, NULL);
}

static void finish_response(kept_t *kept)
{
    conn_rec *c = kept->c;
    int failed = write_pending(c) != APR_SUCCESS;

    if (!failed
        && (c->data_in_output_filters
            || kept->state.sense == CONN_SENSE_WANT_READ)) {
        await_io(kept, WATCH_WRITE);
    }
    else if (failed || c->keepalive != AP_CONN_KEEPALIVE) {
        start_closing(kept);
    }
    else if (c->data_in_input_filters) {
        hand_to(kept, kept->home, read_request);
    }
    else {
        kept->state = (conn_state_t){ CONN_STATE_CHECK_REQUEST_LINE_READABLE,
                                      CONN_SENSE_DEFAULT };
        park(kept, WATCH_IDLE, kept->timeouts->keep_alive_timeout, on_ready);
    }
}

/* Act on the state that a hook or a handler left. */
static void carry_on(kept_t *kept)
{
    conn_state_e state = kept->state.state;

    if (kept->resume) {
        connection_release(kept);
        return;
    }
    if (state == CONN_STATE_SUSPENDED) {
        /* Another module has it now, and httpd never takes one back. */
        poller_remove(&kept->watch);
        apr_atomic_dec32(&census->kept);
        return;
    }
    switch (kept->c->aborted ? CONN_STATE_LINGER : state) {
    case CONN_STATE_CHECK_REQUEST_LINE_READABLE:
    case CONN_STATE_WRITE_COMPLETION:
        kept->state.state = CONN_STATE_WRITE_COMPLETION;
        finish_response(kept);
        break;
    case CONN_STATE_ASYNC_WAITIO:
        await_io(kept, WATCH_READ);
        break;
    default:
        start_closing(kept);
    }
}

static void read_request(kept_t *kept)
{
    int rc;

    kept->state.state = CONN_STATE_READ_REQUEST_LINE;
    rc = ap_run_process_connection(kept->c);
    if (rc != OK && rc != DONE) {
        kept->state.state = CONN_STATE_LINGER;
    }
    /* With only this thread's hold left, it can resume without a hand-over. */
    if (kept->resume && apr_atomic_read32(&kept->holds) == 1
        && kept->resume_crew == kept->crew) {
        apr_atomic_set32(&kept->holds, 0);
        kept->lost = 0;
        resume_step(kept);
    }
    else {
        carry_on(kept);
    }
}

static void call_resume(kept_t *kept)
{
    resume_fn resume = kept->resume;

    kept->resume = NULL;
    kept->state.state = CONN_STATE_HANDLER;
    resume(kept->resume_arg, kept->lost);
}

/* A handler that runs on a keeper must not keep other connections waiting. */
static void resume_step(kept_t *kept)
{
    crew_t *lent = kept->crew == &keepers ? kept->chore.crew : NULL;

    if (lent) {
        crew_lend(lent, 1);
    }
    call_resume(kept);
    if (lent) {
        crew_lend(lent, -1);
    }
    carry_on(kept);
}

void connection_suspend(kept_t *kept, crew_t *crew, resume_fn resume, void *arg)
{
    kept->resume = resume;
    kept->resume_arg = arg;
    kept->resume_crew = crew;
    connection_hold(kept);
}

void connection_unsuspend(kept_t *kept)
{
    kept->resume = NULL;
    apr_atomic_set32(&kept->holds, 0);
}

void connection_forget(kept_t *kept)
{
    if (kept->watch.registered) {
        poller_remove(&kept->watch);
    }
}

void connection_hold(kept_t *kept)
{
    apr_atomic_inc32(&kept->holds);
}

void connection_release(kept_t *kept)
{
    if (!apr_atomic_dec32(&kept->holds)) {
        hand_to(kept, kept->resume_crew, resume_step);
    }
}

/* The MPM calls this as its worker lets go of a connection, for any reason. */
static void take_over(conn_rec *c, request_rec *r)
{
    kept_t *kept = record_of(c);
    int closing;

    (void)r;
    if (!kept || !kept->resume) {
        return;
    }
    closing = c->cs->state != CONN_STATE_SUSPENDED;
    c->cs = &kept->state;
    if (closing) {
        /* The MPM frees it next, so its place must be given back first. */
        c->aborted = 1;
        while (apr_atomic_read32(&kept->holds) > 1) {
            apr_sleep(apr_time_from_msec(1));
        }
        kept->lost = 1;
        call_resume(kept);
        poller_remove(&kept->watch);
        return;
    }
    slot_leave(&kept->slot, c, kept->watch.fd);
    poller_add(&kept->watch);
    apr_atomic_inc32(&census->kept);
    connection_release(kept);
}

void connection_begin(kept_t *kept, request_rec *r)
{
    kept->timeouts =
        r->server->keep_alive_timeout_set ? r->server : kept->c->base_server;
    if (crew_saturated(kept->home)) {
        kept->c->keepalive = AP_CONN_CLOSE;
    }
}

static int note_request(request_rec *r)
{
    kept_t *kept = connection_kept(r->connection);

    if (kept) {
        connection_begin(kept, r);
    }
    return DECLINED;
}

static int count_request(request_rec *r)
{
    const conn_rec *c = r->connection;
    const kept_t *kept = connection_kept(c->master ? c->master : c);

    /* A stream may be logged before it is given its connection's handle. */
    if (kept && ap_extended_status
        && (c->sbh == kept->slot.handle || (c->master && !c->sbh))) {
        slot_count(&kept->slot, r);
    }
    return DECLINED;
}

static void note_stopping(apr_pool_t *pchild, int graceful)
{
    (void)pchild;
    if (census) {
        apr_atomic_set32(&stopping, 1);
        poller_stopping(graceful);
    }
}

apr_status_t connection_init(census_t *child_census, apr_pool_t *pchild)
{
    crew_conf_t conf = { .name = "keeper",
                         .max = host.threads,
                         .idle_timeout = apr_time_from_sec(60),
                         .census = child_census };
    apr_status_t rv = crew_start(&relief, &conf, pchild);

    if (rv == APR_SUCCESS) {
        conf.core = 1;
        conf.between = &lookout_promising;
        conf.relief = &relief;
        rv = crew_start(&keepers, &conf, pchild);
    }
    if (rv == APR_SUCCESS) {
        rv = lookout_start(pchild);
    }
    if (rv == APR_SUCCESS) {
        census = child_census;
    }
    return rv;
}

void connection_hooks(void)
{
    ap_hook_suspend_connection(take_over, NULL, NULL, APR_HOOK_REALLY_LAST);
    ap_hook_post_read_request(note_request, NULL, NULL, APR_HOOK_MIDDLE);
    ap_hook_log_transaction(count_request, NULL, NULL, APR_HOOK_REALLY_LAST);
    ap_hook_child_stopping(note_stopping, NULL, NULL, APR_HOOK_MIDDLE);
}
