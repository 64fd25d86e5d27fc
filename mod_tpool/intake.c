/* SPDX-License-Identifier: Apache-2.0 */
/* The body is taken as it is on the wire, and replayed below HTTP_IN. That
 * filter thus checks it when the handler reads, as on any server. It cannot do
 * the taking: it answers errors by itself, and blocks on trailers. */
#include "intake.h"
#include "section.h"
#include "stash.h"

#include <http_protocol.h>
#include <http_request.h>
#include <mod_core.h>
#include <util_filter.h>

#include <apr_lib.h>

#include <sys/param.h>

/* So that a fast sender holds no thread. */
#define READS_PER_TURN 64

/* mod_reqtimeout looks at the time only when it is read. */
#define LOOK_INTERVAL apr_time_from_sec(1)

/* What comes next. This only finds the body's end, and gives up at anything
 * odd. */
typedef enum {
    PART_BODY, /* of a known length */
    PART_SIZE,
    PART_CHUNK,
    PART_CHUNK_END,
    PART_TRAILER,
    PART_NONE
} part_e;

struct intake_t {
    request_rec *r;
    ap_filter_t *filter;
    stash_t stash;
    apr_bucket_brigade *rest; /* read, but not in the stash */
    apr_status_t error;       /* for the handler, after those two */
    int closes;               /* the error ends keep-alive */
    int claimed;

    part_e part;
    apr_off_t left;      /* of the body or the chunk */
    apr_off_t allowance; /* what is left of LimitRequestBody */
    char line[32];       /* the start of it */
    apr_size_t line_length;

    apr_time_t heard_at;
    kept_t *kept;
    resume_fn resume;
    void *resume_arg;
};

static ap_filter_rec_t *replayer;

static int wants_line(const intake_t *in)
{
    return in->part != PART_BODY && in->part != PART_CHUNK;
}

static part_e after_line(intake_t *in)
{
    int blank = in->line[0] == '\r' || in->line[0] == '\n';
    char *end;

    if (in->part == PART_CHUNK_END) {
        return blank ? PART_SIZE : PART_NONE;
    }
    if (in->part == PART_TRAILER) {
        return blank ? PART_NONE : PART_TRAILER;
    }
    if (!apr_isxdigit(in->line[0])
        || apr_strtoff(&in->left, in->line, &end, 16) != APR_SUCCESS || !*end
        || !strchr("; \t\r", *end)) {
        return PART_NONE;
    }
    return in->left ? PART_CHUNK : PART_TRAILER;
}

static void follow_line(intake_t *in, const char *data, apr_size_t length)
{
    apr_size_t have = MIN(in->line_length, sizeof(in->line) - 1);
    apr_size_t more = MIN(length, sizeof(in->line) - 1 - have);

    memcpy(in->line + have, data, more);
    in->line[have + more] = '\0';
    in->line_length += length;
    if (in->line_length > (apr_size_t)in->r->server->limit_req_fieldsize) {
        in->part = PART_NONE;
    }
    else if (data[length - 1] == '\n') {
        in->part = after_line(in);
        in->line_length = 0;
    }
}

static void follow(intake_t *in, const char *data, apr_size_t length)
{
    if (wants_line(in)) {
        follow_line(in, data, length);
        return;
    }
    in->left -= (apr_off_t)length;
    in->allowance -= (apr_off_t)length;
    if (in->allowance < 0) {
        in->part = PART_NONE;
    }
    else if (!in->left) {
        in->part = in->part == PART_CHUNK ? PART_CHUNK_END : PART_NONE;
    }
}

/* Move what was read to the stash. Returns whether it moved any. */
static int store(intake_t *in)
{
    apr_off_t have;
    int any = 0;

    /* The last read stays as it is, so a small body needs no stash. */
    apr_brigade_length(in->rest, 0, &have);
    if (in->part == PART_BODY && have == in->left) {
        in->part = PART_NONE;
    }
    while (!APR_BRIGADE_EMPTY(in->rest) && in->part != PART_NONE) {
        apr_bucket *b = APR_BRIGADE_FIRST(in->rest);
        const char *data;
        apr_size_t length = 0;

        in->error = APR_BUCKET_IS_EOS(b)
                        ? APR_EOF
                        : apr_bucket_read(b, &data, &length, APR_BLOCK_READ);
        if (in->error) {
            in->part = PART_NONE;
        }
        else if (length) {
            apr_size_t taken =
                stash_put(&in->stash, data, length, in->r->connection);

            any = 1;
            follow(in, data, length);
            if (taken < length) {
                apr_bucket_split(b, taken);
                in->part = PART_NONE;
            }
        }
        apr_bucket_delete(b);
    }
    for (apr_bucket *b = APR_BRIGADE_FIRST(in->rest);
         b != APR_BRIGADE_SENTINEL(in->rest); b = APR_BUCKET_NEXT(b)) {
        apr_bucket_setaside(b, in->r->pool);
    }
    return any;
}

static void fail(intake_t *in, apr_status_t rv)
{
    in->error = rv;
    in->part = PART_NONE;
}

/* Returns whether more may be ready, in a filter where no poll would see it. */
static int take_turn(intake_t *in)
{
    conn_rec *c = in->r->connection;
    ap_conn_keepalive_e keepalive = c->keepalive;

    for (int i = 0; i < READS_PER_TURN && in->part != PART_NONE; i++) {
        int line = wants_line(in);
        apr_status_t rv = ap_get_brigade(
            in->filter->next, in->rest,
            line ? AP_MODE_GETLINE : AP_MODE_READBYTES, APR_NONBLOCK_READ,
            line ? 0 : MIN(in->left, STASH_MEMORY));
        int any = store(in);

        if (rv != APR_SUCCESS && !APR_STATUS_IS_EAGAIN(rv)) {
            /* httpd skips the body of a closing connection, and so the error.
             */
            in->closes = c->keepalive == AP_CONN_CLOSE;
            c->keepalive = keepalive;
            fail(in, rv);
        }
        if (!any) {
            return 0;
        }
        in->heard_at = tpool_now();
    }
    return 1;
}

static void unclaim(intake_t *in)
{
    if (in->claimed) {
        in->claimed = 0;
        stash_unclaim();
    }
}

static apr_status_t discard(void *arg)
{
    intake_t *in = arg;

    stash_clear(&in->stash);
    unclaim(in);
    return APR_SUCCESS;
}

/* A body in memory needs no descriptor, and the queue bounds their number. */
static void stop_taking(intake_t *in)
{
    if (!in->stash.length) {
        unclaim(in);
    }
}

static apr_status_t peek(intake_t *in, const char **data, apr_size_t *length)
{
    return stash_length(&in->stash)
               ? stash_peek(&in->stash, data, length)
               : apr_bucket_read(APR_BRIGADE_FIRST(in->rest), data, length,
                                 APR_BLOCK_READ);
}

static void drop(intake_t *in, apr_size_t length)
{
    if (stash_length(&in->stash)) {
        stash_drop(&in->stash, length);
    }
    else {
        apr_bucket *b = APR_BRIGADE_FIRST(in->rest);

        if (length < b->length) {
            apr_bucket_split(b, length);
        }
        apr_bucket_delete(b);
    }
}

static int is_spent(const intake_t *in)
{
    return !stash_length(&in->stash) && APR_BRIGADE_EMPTY(in->rest);
}

static apr_status_t replay(ap_filter_t *f, apr_bucket_brigade *bb,
                           ap_input_mode_t mode, apr_read_type_e block,
                           apr_off_t wanted)
{
    intake_t *in = f->ctx;
    const char *data;
    apr_size_t length;
    apr_status_t rv;

    if (is_spent(in)) {
        if (in->closes) {
            f->c->keepalive = AP_CONN_CLOSE;
        }
        return in->error ? in->error
                         : ap_get_brigade(f->next, bb, mode, block, wanted);
    }
    if (mode == AP_MODE_INIT || mode == AP_MODE_EATCRLF) {
        return APR_SUCCESS;
    }
    rv = peek(in, &data, &length);
    if (rv != APR_SUCCESS) {
        return rv;
    }
    if (mode == AP_MODE_GETLINE) {
        const char *end = memchr(data, '\n', length);

        length = end ? (apr_size_t)(end + 1 - data) : length;
    }
    else if (mode != AP_MODE_EXHAUSTIVE) {
        length = MIN(length, (apr_size_t)wanted);
    }
    APR_BRIGADE_INSERT_TAIL(
        bb, apr_bucket_heap_create(data, length, NULL, bb->bucket_alloc));
    if (mode != AP_MODE_SPECULATIVE) {
        drop(in, length);
    }
    if (is_spent(in)) {
        discard(in);
    }
    return APR_SUCCESS;
}

/* Whether no module has begun to read the body. */
static int is_untouched(const request_rec *r)
{
    const ap_filter_t *f = r->proto_input_filters;

    while (f && f->frec != ap_http_input_filter_handle) {
        f = f->next;
    }
    return f && !f->ctx;
}

/* HTTP_IN does not apply LimitRequestBody to what is proxied. */
static apr_off_t limit_of(const request_rec *r)
{
    static const char proxy[] = "proxy:";
    apr_off_t limit = ap_get_limit_req_body(r);

    return !limit || r->proxyreq
                   || (r->handler
                       && strncmp(r->handler, proxy, sizeof(proxy) - 1) == 0)
               ? APR_INT64_MAX
               : limit;
}

static part_e first_part(request_rec *r, apr_off_t *length)
{
    const char *coding = apr_table_get(r->headers_in, "Transfer-Encoding");
    const char *text = apr_table_get(r->headers_in, "Content-Length");

    if (coding) {
        return ap_is_chunked(r->pool, coding) ? PART_SIZE : PART_NONE;
    }
    return text && ap_parse_strict_length(length, text) && *length > 0
                   && *length <= limit_of(r)
               ? PART_BODY
               : PART_NONE;
}

/* Whether the pool would refuse it now, which is best said before an upload. */
static int is_hopeless(const place_t *place)
{
    tpool_ticket_t rank = { 0 };
    tpool_budget_stats_t stats;

    if (place->pool->overflow) {
        return 0;
    }
    section_rank(&rank, place->r, place->pool);
    tpool_budget_stats_get(place->pool->budget, &stats);
    return stats.conf.gate == TPOOL_GATE_DRAINING
           || (stats.conf.reject == TPOOL_REJECT_ABORT && rank.priority <= 0
               && !rank.key
               && stats.counts.tickets[TPOOL_TICKET_RUNNING] >= stats.limit
               && stats.counts.tickets[TPOOL_TICKET_WAITING]
                      >= stats.conf.queue_size);
}

intake_t *intake_begin(const place_t *place)
{
    request_rec *r = place->r;
    apr_off_t length = 0;
    part_e part = first_part(r, &length);
    intake_t *in;

    /* Only the handler, or its backend, can say whether to send a 100. */
    if (part == PART_NONE || r->expecting_100
        || !section_buffers(r, place->pool) || !is_untouched(r)
        || !stash_claim()) {
        return NULL;
    }
    in = apr_palloc(r->pool, sizeof(*in));
    *in = (intake_t){
        .r = r,
        .filter = ap_add_input_filter_handle(replayer, in, r, r->connection),
        .rest = apr_brigade_create(r->pool, r->connection->bucket_alloc),
        .claimed = 1,
        .part = part,
        .left = length,
        .allowance = limit_of(r),
        .heard_at = tpool_now()
    };
    apr_pool_cleanup_register(r->pool, in, discard, apr_pool_cleanup_null);
    take_turn(in);
    if (in->part == PART_NONE || is_hopeless(place)) {
        stop_taking(in);
        return NULL;
    }
    return in;
}

static void on_readable(watch_t *watch, int timed_out)
{
    (void)timed_out;
    connection_release(watch->owner);
}

static void take_more(void *arg, int lost);

static apr_status_t await_more(intake_t *in)
{
    apr_interval_time_t timeout = in->r->server->timeout;
    kept_t *kept = in->kept;
    apr_status_t rv;

    if (tpool_now() - in->heard_at >= timeout) {
        return APR_TIMEUP;
    }
    connection_suspend(kept, kept->home, take_more, in);
    connection_hold(kept);
    rv = poller_park(&kept->watch, WATCH_READ, MIN(timeout, LOOK_INTERVAL),
                     on_readable);
    if (rv != APR_SUCCESS) {
        connection_unsuspend(kept);
    }
    return rv;
}

static void take_more(void *arg, int lost)
{
    intake_t *in = arg;
    int ready = !in->r->connection->aborted && take_turn(in);

    if (in->part != PART_NONE && !in->r->connection->aborted) {
        apr_status_t rv = APR_SUCCESS;

        if (ready) {
            connection_suspend(in->kept, in->kept->home, take_more, in);
        }
        else {
            rv = await_more(in);
        }
        if (rv == APR_SUCCESS) {
            return;
        }
        /* If it cannot be awaited here, the handler reads the rest. */
        fail(in, APR_STATUS_IS_TIMEUP(rv) ? rv : APR_SUCCESS);
    }
    stop_taking(in);
    apr_atomic_dec32(&stash_census()->uploads);
    in->resume(in->resume_arg, lost);
}

void intake_suspend(intake_t *intake, kept_t *kept, resume_fn resume, void *arg)
{
    intake->kept = kept;
    intake->resume = resume;
    intake->resume_arg = arg;
    apr_atomic_inc32(&stash_census()->uploads);
    connection_suspend(kept, kept->home, take_more, intake);
}

void intake_hooks(void)
{
    replayer = ap_register_input_filter("TPOOL_INTAKE", replay, NULL,
                                        AP_FTYPE_CONNECTION - 1);
}
