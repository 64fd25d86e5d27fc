/* SPDX-License-Identifier: Apache-2.0 */
#include "offload.h"
#include "connection.h"
#include "entry.h"
#include "host.h"
#include "inplace.h"
#include "intake.h"
#include "spool.h"
#include "tenancy.h"
#include "tunnel.h"

#include <http_protocol.h>
#include <http_request.h>

/* A suspended request. */
typedef struct {
    place_t *place;
    kept_t *kept;
    const char *handler;  /* the core resets r->handler when the hook returns */
    ap_filter_t *filters; /* see unwind() */
    int waited;
    int result; /* of a handler that has run on the MPM's worker */
    apr_uint32_t decided;
} job_t;

/* The MPM's workers that are running a handler of a quick pool. */
static apr_uint32_t borrowed;

static int passes_through(const request_rec *r)
{
    const place_t *place = place_of(r);

    return place && place->unwinds && r->status == HTTP_OK;
}

int offload_possible(const request_rec *r)
{
    const conn_rec *c = r->connection;

    return host.offloads && !r->main && !c->master && c->cs
           && c->cs->state == CONN_STATE_HANDLER && !c->clogging_input_filters
           && !c->aborted && !tenancy_in(NULL)
           && (!r->prev || passes_through(r->prev));
}

/* Return from the handler hook of a request that is to be suspended.
 *
 * An internal redirect ends in ap_die(), which knows no SUSPENDED. But it does
 * nothing for a filter's error once the header filter is gone, so the filters
 * are hidden until the redirect has returned. */
static int unwind(job_t *job, request_rec *r)
{
    if (!r->prev) {
        return SUSPENDED;
    }
    job->filters = r->output_filters;
    r->output_filters = NULL;
    return AP_FILTER_ERROR;
}

int offload_through_rewrite(place_t *place)
{
    request_rec *r = place->r;
    job_t *job;
    int result;

    place->unwinds = 1;
    result = place_run_handlers(r);
    if (!r->next || r->next->output_filters) {
        return result;
    }
    job = connection_get(r->connection)->job;
    r->next->output_filters = job->filters;
    return unwind(job, r);
}

/* Do what the core would have done after the handler. */
static void finish(request_rec *r, int result)
{
    int status = r->status;

    /* On a first request, any other status would look like an error in an
     * error document. */
    if (!r->prev && result != OK && result != DONE) {
        r->status = HTTP_OK;
    }
    ap_die(result, r);
    if (r->status == HTTP_OK && !ap_is_HTTP_VALID_RESPONSE(result)) {
        r->status = status;
    }
    while (r->prev) {
        r = r->prev;
        ap_die(OK, r);
    }
    ap_process_request_after_handler(r);
}

static void resume(void *arg, int lost)
{
    const job_t *job = arg;
    place_t *place = job->place;
    request_rec *r = place->r;
    const char *handler = r->handler;
    int result;

    if (lost && place_is_held(place)) {
        tpool_budget_leave(place->pool->budget, &place->ticket,
                           TPOOL_TICKET_NO_THREAD);
    }
    connection_begin(job->kept, r);
    spool_begin(place);
    place->crew = job->kept->crew;
    r->handler = job->handler;
    apr_thread_mutex_lock(r->invoke_mtx);
    result = place_serve(place, job->waited);
    r->handler = handler;
    if (result == SUSPENDED) {
        spool_give_up(r->connection);
        r->connection->cs->state = CONN_STATE_SUSPENDED;
    }
    apr_thread_mutex_unlock(r->invoke_mtx);
    if (result != SUSPENDED) {
        finish(r, result);
    }
}

static void stop_watching(kept_t *kept)
{
    if (poller_unpark(&kept->watch)) {
        connection_release(kept);
    }
}

/* Moving a quick handler to the pool's threads costs more than running it. */
static void choose_crew(const job_t *job)
{
    pool_t *pool = job->place->pool;
    kept_t *kept = job->kept;

    if (!credit_is_good(&pool->credit) || crew_saturated(kept->home)) {
        pool_fit_crew(pool);
        kept->resume_crew = &pool->crew;
    }
}

static void on_decided(tpool_ticket_t *ticket)
{
    job_t *job = ticket->arg;

    choose_crew(job);
    apr_atomic_set32(&job->decided, 1);
    stop_watching(job->kept);
    connection_release(job->kept);
}

static void on_hangup(watch_t *watch, int timed_out)
{
    kept_t *kept = watch->owner;
    const job_t *job = kept->resume_arg;

    (void)timed_out;
    if (tpool_budget_withdraw(job->place->pool->budget, &job->place->ticket)) {
        connection_release(kept);
    }
    connection_release(kept);
}

/* The watch has its own hold. If the wait ends while it is being parked, one
 * side or the other finds it there. */
static void watch_for_hangup(job_t *job)
{
    kept_t *kept = job->kept;

    connection_hold(kept);
    if (poller_park(&kept->watch, WATCH_HANGUP, TPOOL_FOREVER, on_hangup)
        != APR_SUCCESS) {
        connection_release(kept);
    }
    else if (apr_atomic_read32(&job->decided)) {
        stop_watching(kept);
    }
}

/* Quick pools may borrow only so many, in case one has just turned slow. */
static apr_uint32_t lendable(void)
{
    return host.threads / 8;
}

static int has_worker_to_lend(void)
{
    return apr_atomic_read32(&borrowed) < lendable();
}

/* Suspend the connection, and ask for a place. Returns zero for a refusal,
 * after which the decision's hold is still to be undone. */
static int ask_for_place(job_t *job)
{
    place_t *place = job->place;
    kept_t *kept = job->kept;
    tpool_ticket_e state;

    place->ticket = (tpool_ticket_t){ .notify = on_decided,
                                      .arg = job,
                                      .holds = host.file_hold };

    entry_give_way(place->pool,
                   !kept->crew && lendable() ? has_worker_to_lend : NULL);

    /* One hold is this thread's, and one is the decision's. */
    connection_suspend(kept, kept->home, resume, job);
    connection_hold(kept);
    state = entry_make(&place->pool, &place->ticket, place->r);
    if (state != TPOOL_TICKET_RUNNING && state != TPOOL_TICKET_WAITING) {
        kept->resume_crew = &place->pool->crew;
        return 0;
    }

    job->waited = state == TPOOL_TICKET_WAITING;
    if (!job->waited) {
        choose_crew(job);
        connection_release(kept);
    }
    else if (place_is_droppable(place)) {
        watch_for_hangup(job);
    }
    return 1;
}

static void on_taken_in(void *arg, int lost)
{
    job_t *job = arg;
    request_rec *r = job->place->r;

    (void)lost;
    if (r->connection->aborted) {
        finish(r, HTTP_BAD_REQUEST);
    }
    else if (!ask_for_place(job)) {
        connection_release(job->kept);
    }
}

/* Taking a connection over costs more than a quick handler. */
static int borrow_worker(const job_t *job)
{
    if (job->waited || job->kept->crew
        || !credit_is_good(&job->place->pool->credit)
        || tunnel_is_asked_for(job->place->r)) {
        return 0;
    }
    if (apr_atomic_inc32(&borrowed) < lendable()) {
        return 1;
    }
    apr_atomic_dec32(&borrowed);
    return 0;
}

static void finish_later(void *arg, int lost)
{
    const job_t *job = arg;

    (void)lost;
    finish(job->place->r, job->result);
}

/* A connection that ends with this response stays with the MPM, unless its
 * client is slow. */
static int run_on_worker(job_t *job)
{
    request_rec *r = job->place->r;
    conn_rec *c = r->connection;
    int closes;

    connection_unsuspend(job->kept);
    connection_begin(job->kept, r);
    spool_begin(job->place);
    job->result = place_serve(job->place, 0);
    apr_atomic_dec32(&borrowed);
    closes = c->keepalive == AP_CONN_CLOSE
             || ap_find_token(
                 r->pool, apr_table_get(r->headers_in, "Connection"), "close")
             || (r->proto_num < HTTP_VERSION(1, 1)
                 && c->keepalive != AP_CONN_KEEPALIVE);
    if (job->result == SUSPENDED || c->aborted
        || (closes && spool_is_idle(c))) {
        spool_give_up(c);
        connection_forget(job->kept);
        return job->result;
    }
    connection_suspend(job->kept, job->kept->home, finish_later, job);
    return unwind(job, r);
}

int offload_serve(place_t *place)
{
    request_rec *r = place->r;
    kept_t *kept = connection_get(r->connection);
    job_t *job = apr_palloc(r->pool, sizeof(*job));
    intake_t *intake = intake_begin(place);

    *job = (job_t){ .place = place, .kept = kept, .handler = r->handler };
    kept->job = job;
    if (intake) {
        intake_suspend(intake, kept, on_taken_in, job);
    }
    else if (!ask_for_place(job)) {
        connection_unsuspend(kept);
        return inplace_run(place);
    }
    else if (borrow_worker(job)) {
        return run_on_worker(job);
    }
    return unwind(job, r);
}
