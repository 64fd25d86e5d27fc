/* SPDX-License-Identifier: Apache-2.0 */
#include "journal.h"

#include <http_main.h>
#include <http_protocol.h>

/* Seconds between two lines for one pool and reason, in the whole server. */
#define LOG_SPACING 10

enum {
    NAME,
    WAIT,
    RUN,
    OUTCOME,
    REHEARSED,
    NOTES
};

static const char *const notes[NOTES] = { "tpool-name", "tpool-wait",
                                          "tpool-run", "tpool-outcome",
                                          "tpool-dry-run" };

/* An error document keeps the notes of the request that it is shown for. */
static void note(const place_t *place, int which, const char *value)
{
    if (!place->shows_error && !place->is_inner) {
        apr_table_setn(place->r->notes, notes[which], value);
    }
}

static const char *explain(tpool_ticket_e state)
{
    switch (state) {
    case TPOOL_TICKET_EVICTED:
        return "another request took its place in the queue";
    case TPOOL_TICKET_SHED:
        return "it went stale in an overloaded queue";
    case TPOOL_TICKET_WAITING:
        return "the pool is at its limit";
    case TPOOL_TICKET_NO_SHARE:
        return "the pool holds its share of the server's workers or files";
    case TPOOL_TICKET_CLOSED:
        return "the pool is draining";
    case TPOOL_TICKET_NO_THREAD:
        return "no thread could be made";
    case TPOOL_TICKET_TIMED_OUT:
        return "it waited too long";
    default:
        return "the pool and its queue are full";
    }
}

static void log_sparingly(const pool_t *pool, const char *verb,
                          tpool_ticket_e state, const request_rec *r)
{
    refusals_t *refusals = &pool->tally->refusals[state];
    apr_uint32_t now = (apr_uint32_t)apr_time_sec(tpool_now());
    apr_uint32_t due = apr_atomic_read32(&refusals->log_due);
    char line[256];

    if (now < due
        || apr_atomic_cas32(&refusals->log_due, now + LOG_SPACING, due)
               != due) {
        apr_atomic_inc32(&refusals->unlogged);
        return;
    }
    apr_snprintf(line, sizeof(line),
                 "pool %s: %s (%s): %s; %u more since the last such line",
                 pool->name, verb, tpool_ticket_name(state), explain(state),
                 apr_atomic_xchg32(&refusals->unlogged, 0));
    if (r) {
        ap_log_rerror(APLOG_MARK, APLOG_WARNING, 0, r, "%s", line);
    }
    else {
        ap_log_error(APLOG_MARK, APLOG_WARNING, 0, ap_server_conf, "%s", line);
    }
}

static void log_rehearsal(const place_t *place)
{
    tpool_ticket_e state = place->ticket.rehearsed;

    note(place, REHEARSED, tpool_ticket_name(state));
    if (state != TPOOL_TICKET_RUNNING) {
        log_sparingly(place->pool,
                      state == TPOOL_TICKET_WAITING
                          ? "dry run, would have queued"
                          : "dry run, would have rejected",
                      state, place->r);
    }
}

void journal_waited(const place_t *place)
{
    note(place, NAME, place->pool->name);
    note(place, WAIT, apr_off_t_toa(place->r->pool, place->ticket.waited));
    if (place->ticket.rehearsed) {
        log_rehearsal(place);
    }
}

void journal_ended(const place_t *place)
{
    note(place, RUN, apr_off_t_toa(place->r->pool, place->ticket.ran));
    note(place, OUTCOME, tpool_ticket_name(place->ticket.state));
}

void journal_refusal(pool_t *pool, tpool_ticket_e state, request_rec *r)
{
    if (state != TPOOL_TICKET_ABANDONED) {
        log_sparingly(pool, "rejected", state, r);
    }
    tpool_run_pool_rejected(r, pool, state);
}

/* A log format may read the notes of any request in a chain of redirects. */
static int spread_notes(request_rec *r)
{
    const request_rec *source = r->next ? r : NULL;

    while (source && !apr_table_get(source->notes, notes[NAME])) {
        source = source->next;
    }
    for (const request_rec *at = r; source && at; at = at->next) {
        for (int i = apr_table_get(at->notes, notes[NAME]) ? NOTES : 0;
             i < NOTES; i++) {
            const char *value = apr_table_get(source->notes, notes[i]);

            apr_table_setn(at->notes, notes[i], value ? value : "-");
        }
    }
    return DECLINED;
}

void journal_hooks(void)
{
    ap_hook_log_transaction(spread_notes, NULL, NULL, APR_HOOK_REALLY_FIRST);
}
