/* SPDX-License-Identifier: Apache-2.0 */
/* A filter below TLS writes to the socket in the core's stead, since the core
 * blocks at a flush, and what it has set aside no other thread may touch. What
 * the socket does not take goes to a backlog. The *pump* sends that from the
 * keepers' threads, even while the handler waits for its backend. */
#include "spool.h"
#include "backlog.h"
#include "connection.h"
#include "section.h"
#include "tunnel.h"

#include <http_request.h>
#include <util_filter.h>

#include <errno.h>
#include <poll.h>
#include <sys/param.h>
#include <sys/socket.h>

/* A handler waits for its client this long, and earns the time back as the
 * client reads. One that takes 20 MB a second is thus never spooled for. */
#define PATIENCE apr_time_from_msec(20)
#define BYTES_PER_MICROSECOND 20

/* The pump may take the room that a blocked handler polls for, so it looks. */
#define LOOK_MILLISECONDS 100

/* Less than this waits for more, or for a flush, as it does in the core. */
#define SMALL 4096
#define VECTORS 64

typedef struct {
    kept_t *kept;
    chore_t pump;
    apr_interval_time_t timeout;

    /* For the thread that has the connection. */
    int active;
    apr_bucket_brigade *small;
    apr_size_t small_length;
    apr_bucket *eor; /* destroying it logs the request */

    apr_thread_mutex_t *lock; /* for all below */
    backlog_t backlog;
    apr_status_t error;
    apr_interval_time_t patience;
    apr_time_t moved_at;
    apr_off_t unlogged; /* bytes sent */
    int claimed;
    int pumping; /* the watch is parked, or the pump is due */
    int ended;   /* the connection is suspended, and each park holds it */
} spool_t;

static ap_filter_rec_t *spooler;
static APR_OPTIONAL_FN_TYPE(ap_logio_add_bytes_out) * add_bytes_out;

static void count_sent(spool_t *spool, apr_size_t sent)
{
    spool->unlogged += (apr_off_t)sent;
    spool->patience += (apr_interval_time_t)(sent / BYTES_PER_MICROSECOND);
    spool->patience = MIN(spool->patience, PATIENCE);
}

static void send_backlog(spool_t *spool)
{
    apr_size_t sent = 0;

    if (backlog_is_empty(&spool->backlog)) {
        return;
    }
    spool->error = backlog_send(&spool->backlog, spool->kept->watch.fd, &sent);
    count_sent(spool, sent);
    if (sent) {
        spool->moved_at = tpool_now();
    }
    else if (!spool->error && tpool_now() - spool->moved_at >= spool->timeout) {
        spool->error = APR_TIMEUP;
    }
}

/* Before adding to the backlog. Without a claim, the core takes over. */
static int claim(spool_t *spool)
{
    if (backlog_is_empty(&spool->backlog)) {
        spool->moved_at = tpool_now();
    }
    if (!spool->claimed && stash_claim()) {
        spool->claimed = 1;
        apr_atomic_inc32(&stash_census()->spooled);
    }
    spool->active = spool->claimed;
    return spool->claimed;
}

static void on_writable(watch_t *watch, int timed_out);

/* Before unlocking: see that a backlog has its pump, and that nothing is held
 * without one. */
static void settle(spool_t *spool)
{
    if (!spool->error && !spool->pumping
        && !backlog_is_empty(&spool->backlog)) {
        spool->error = poller_park(&spool->kept->watch, WATCH_WRITE,
                                   spool->timeout, on_writable);
        spool->pumping = !spool->error;
        if (spool->pumping && spool->ended) {
            connection_hold(spool->kept);
        }
    }
    if (spool->claimed && (spool->error || !spool->pumping)) {
        backlog_clear(&spool->backlog);
    }
    if (spool->claimed && !spool->pumping) {
        spool->claimed = 0;
        stash_unclaim();
        apr_atomic_dec32(&stash_census()->spooled);
    }
}

static void pump(chore_t *chore)
{
    spool_t *spool = chore->owner;
    kept_t *kept = spool->kept;
    int holds;

    apr_thread_mutex_lock(spool->lock);
    holds = spool->ended;
    spool->pumping = 0;
    send_backlog(spool);
    settle(spool);
    apr_thread_mutex_unlock(spool->lock);
    if (holds) {
        connection_release(kept);
    }
}

static void on_writable(watch_t *watch, int timed_out)
{
    kept_t *kept = watch->owner;
    spool_t *spool = kept->spool;

    (void)timed_out;
    crew_give(kept->home, &spool->pump);
}

/* Call off a pump that has nothing to do, unless it is already due. */
static void stop_idle_pump(spool_t *spool)
{
    if (spool->pumping && (spool->error || backlog_is_empty(&spool->backlog))
        && poller_unpark(&spool->kept->watch)) {
        spool->pumping = 0;
    }
    settle(spool);
}

/* Tell the connection what the core would have. */
static apr_status_t report(spool_t *spool)
{
    conn_rec *c = spool->kept->c;
    apr_status_t rv;

    apr_thread_mutex_lock(spool->lock);
    if (add_bytes_out) {
        add_bytes_out(c, spool->unlogged);
    }
    spool->unlogged = 0;
    rv = spool->error;
    apr_thread_mutex_unlock(spool->lock);
    if (rv != APR_SUCCESS && !c->aborted) {
        ap_log_cerror(APLOG_MARK, APLOG_TRACE1, rv, c,
                      "cannot send the response");
        c->aborted = 1;
    }
    return rv;
}

static void conclude(spool_t *spool)
{
    apr_bucket *eor = spool->eor;

    report(spool);
    spool->active = 0;
    spool->eor = NULL;
    if (eor) {
        apr_bucket_destroy(eor);
    }
}

static void on_drained(void *arg, int lost)
{
    spool_t *spool = arg;

    (void)lost;
    conclude(spool);
    spool->kept->c->cs->state = CONN_STATE_WRITE_COMPLETION;
}

static void end(spool_t *spool, apr_status_t error)
{
    apr_thread_mutex_lock(spool->lock);
    spool->error = spool->error ? spool->error : error;
    stop_idle_pump(spool);
    spool->ended = spool->pumping;
    if (spool->ended) {
        connection_suspend(spool->kept, spool->kept->home, on_drained, spool);
        connection_hold(spool->kept);
    }
    apr_thread_mutex_unlock(spool->lock);
    if (!spool->ended) {
        conclude(spool);
    }
}

/* On an aborted connection, the request may end in a filter above. */
static apr_status_t on_request_gone(void *arg)
{
    spool_t *spool = arg;

    if (spool->active && !spool->ended) {
        apr_brigade_cleanup(spool->small);
        end(spool, APR_ECONNABORTED);
    }
    return APR_SUCCESS;
}

static void await_room(spool_t *spool, int milliseconds)
{
    struct pollfd client = { .fd = spool->kept->watch.fd, .events = POLLOUT };
    apr_time_t start = tpool_now();

    apr_thread_mutex_unlock(spool->lock);
    poll(&client, 1, milliseconds);
    apr_thread_mutex_lock(spool->lock);
    spool->patience -= MIN(spool->patience, tpool_now() - start);
}

static apr_size_t send_directly(spool_t *spool, const struct msghdr *message,
                                int flags)
{
    ssize_t sent =
        sendmsg(spool->kept->watch.fd, message, flags | MSG_DONTWAIT);

    if (sent < 0) {
        spool->error = APR_STATUS_IS_EAGAIN(errno) ? APR_SUCCESS : errno;
        return 0;
    }
    count_sent(spool, (apr_size_t)sent);
    return (apr_size_t)sent;
}

static apr_size_t put_aside(spool_t *spool, const struct msghdr *message)
{
    apr_size_t total = 0;

    for (apr_size_t i = 0; i < message->msg_iovlen; i++) {
        const struct iovec *part = &message->msg_iov[i];
        apr_size_t taken = stash_put(&spool->backlog.stash, part->iov_base,
                                     part->iov_len, spool->kept->c);

        total += taken;
        if (taken < part->iov_len) {
            break;
        }
    }
    return total;
}

/* Returns how much the socket or the backlog took. Blocks while both are full.
 */
static apr_size_t emit(spool_t *spool, const struct msghdr *message, int flags)
{
    apr_size_t taken = 0;

    for (;;) {
        int patience;

        send_backlog(spool);
        if (!spool->error && backlog_is_empty(&spool->backlog)) {
            taken = send_directly(spool, message, flags);
        }
        patience = (int)apr_time_as_msec(spool->patience);
        if (!taken && !spool->error && !patience && claim(spool)) {
            taken = put_aside(spool, message);
        }
        settle(spool);
        if (taken || spool->error || !spool->active) {
            return taken;
        }
        await_room(spool, patience ? patience : LOOK_MILLISECONDS);
    }
}

static int is_large_file(const apr_bucket *b)
{
    return APR_BUCKET_IS_FILE(b) && b->length > STASH_MEMORY;
}

static void consume(apr_bucket_brigade *bb, apr_size_t length)
{
    while (length) {
        apr_bucket *b = APR_BRIGADE_FIRST(bb);

        if (b->length > length) {
            apr_bucket_split(b, length);
        }
        length -= b->length;
        apr_bucket_delete(b);
    }
}

/* Write some of the data at the front. Only the first bucket's read may block,
 * so that nothing waits behind a script's pipe. */
static apr_status_t write_data(spool_t *spool, apr_bucket_brigade *bb)
{
    struct iovec parts[VECTORS];
    struct msghdr message = { .msg_iov = parts };
    apr_bucket *b = APR_BRIGADE_FIRST(bb);
    apr_size_t total = 0;
    apr_status_t rv;
    int last;

    do {
        const char *data;
        apr_size_t length;

        /* Mapping and unmapping a small file costs more than reading it. */
        if (APR_BUCKET_IS_FILE(b) && b->length <= APR_BUCKET_BUFF_SIZE) {
            apr_bucket_file_enable_mmap(b, 0);
        }
        rv = apr_bucket_read(b, &data, &length, APR_BLOCK_READ);
        if (rv != APR_SUCCESS) {
            return rv;
        }
        if (length) {
            parts[message.msg_iovlen++] =
                (struct iovec){ (void *)data, length };
        }
        total += length;
        b = APR_BUCKET_NEXT(b);
        last = b == APR_BRIGADE_SENTINEL(bb);
    } while (!last && total <= STASH_MEMORY && message.msg_iovlen < VECTORS
             && b->length != (apr_size_t)-1 && !is_large_file(b)
             && !AP_BUCKET_IS_EOR(b));
    if (!total) {
        return APR_SUCCESS;
    }
    apr_thread_mutex_lock(spool->lock);
    total = emit(spool, &message, !last && is_large_file(b) ? MSG_MORE : 0);
    rv = spool->error;
    apr_thread_mutex_unlock(spool->lock);
    consume(bb, total);
    return rv;
}

static apr_status_t write_file(spool_t *spool, apr_bucket_brigade *bb)
{
    apr_bucket *b = APR_BRIGADE_FIRST(bb);
    int added;

    apr_thread_mutex_lock(spool->lock);
    added =
        !spool->error && claim(spool) && backlog_add_file(&spool->backlog, b);
    send_backlog(spool);
    settle(spool);
    apr_thread_mutex_unlock(spool->lock);
    if (added) {
        apr_bucket_delete(b);
    }
    return added || !spool->active ? APR_SUCCESS : write_data(spool, bb);
}

static apr_status_t write_all(spool_t *spool, apr_bucket_brigade *bb)
{
    apr_status_t rv = spool->kept->c->aborted ? APR_ECONNABORTED : APR_SUCCESS;

    APR_BRIGADE_PREPEND(bb, spool->small);
    spool->small_length = 0;
    while (rv == APR_SUCCESS && spool->active && !APR_BRIGADE_EMPTY(bb)) {
        apr_bucket *b = APR_BRIGADE_FIRST(bb);

        if (AP_BUCKET_IS_EOR(b) && !spool->ended) {
            APR_BUCKET_REMOVE(b);
            spool->eor = b;
            end(spool, APR_SUCCESS);
        }
        else if (!b->length) {
            apr_bucket_delete(b);
        }
        else {
            rv = is_large_file(b) ? write_file(spool, bb)
                                  : write_data(spool, bb);
        }
    }
    if (rv != APR_SUCCESS) {
        report(spool);
        spool->kept->c->aborted = 1;
        apr_brigade_cleanup(bb);
        return rv;
    }
    return report(spool);
}

/* Whether all of it can wait for more output. */
static int is_small(const spool_t *spool, apr_bucket_brigade *bb)
{
    apr_size_t room = SMALL - spool->small_length;

    for (const apr_bucket *b = APR_BRIGADE_FIRST(bb);
         b != APR_BRIGADE_SENTINEL(bb); b = APR_BUCKET_NEXT(b)) {
        if (b->length >= room || APR_BUCKET_IS_FLUSH(b) || APR_BUCKET_IS_FILE(b)
            || AP_BUCKET_IS_EOR(b)) {
            return 0;
        }
        room -= b->length;
    }
    return !spool->ended && !spool->kept->c->aborted;
}

static apr_status_t keep_small(spool_t *spool, apr_bucket_brigade *bb)
{
    char data[SMALL];
    apr_size_t length = sizeof(data);
    apr_status_t rv = apr_brigade_flatten(bb, data, &length);

    apr_brigade_cleanup(bb);
    if (rv != APR_SUCCESS || !length) {
        return rv;
    }
    spool->small_length += length;
    return apr_brigade_write(spool->small, NULL, NULL, data, length);
}

static apr_status_t spool_output(ap_filter_t *f, apr_bucket_brigade *bb)
{
    spool_t *spool = f->ctx;

    if (spool->active) {
        apr_status_t rv =
            is_small(spool, bb) ? keep_small(spool, bb) : write_all(spool, bb);

        if (rv != APR_SUCCESS || APR_BRIGADE_EMPTY(bb)) {
            return rv;
        }
    }
    return ap_pass_brigade(f->next, bb);
}

static spool_t *spool_make(kept_t *kept, request_rec *r)
{
    conn_rec *c = kept->c;
    spool_t *spool = apr_pcalloc(c->pool, sizeof(*spool));

    spool->kept = kept;
    spool->pump = (chore_t){ .run = pump, .owner = spool, .urgent = 1 };
    spool->small = apr_brigade_create(c->pool, c->bucket_alloc);
    apr_thread_mutex_create(&spool->lock, APR_THREAD_MUTEX_DEFAULT, c->pool);
    ap_add_output_filter_handle(spooler, spool, r, c);
    return spool;
}

void spool_begin(const place_t *place)
{
    request_rec *r = place->r;
    conn_rec *c = r->connection;
    kept_t *kept = connection_get(c);
    spool_t *spool;

    /* A tunnel polls the socket and drives the core's filter by itself. */
    if (c->aborted || c->data_in_output_filters
        || !section_buffers(r, place->pool) || tunnel_is_asked_for(r)) {
        return;
    }
    if (!kept->spool) {
        kept->spool = spool_make(kept, r);
    }
    spool = kept->spool;
    if (!spool->active) {
        spool->active = 1;
        spool->ended = 0;
        spool->patience = PATIENCE;
        spool->timeout = r->server->timeout;
        apr_pool_cleanup_register(r->pool, spool, on_request_gone,
                                  apr_pool_cleanup_null);
    }
}

int spool_is_idle(conn_rec *c)
{
    spool_t *spool = connection_get(c)->spool;
    int pumping = 0;

    if (spool && spool->active) {
        apr_thread_mutex_lock(spool->lock);
        stop_idle_pump(spool);
        pumping = spool->pumping;
        apr_thread_mutex_unlock(spool->lock);
    }
    return !pumping;
}

void spool_give_up(conn_rec *c)
{
    spool_t *spool = connection_get(c)->spool;
    apr_bucket_brigade *bb;

    if (!spool || !spool->active) {
        return;
    }
    apr_thread_mutex_lock(spool->lock);
    for (stop_idle_pump(spool); spool->pumping; stop_idle_pump(spool)) {
        await_room(spool, LOOK_MILLISECONDS);
        send_backlog(spool);
    }
    apr_thread_mutex_unlock(spool->lock);
    conclude(spool);
    bb = spool->small;
    spool->small_length = 0;
    for (ap_filter_t *f = c->output_filters; f; f = f->next) {
        if (f->frec == spooler) {
            ap_pass_brigade(f->next, bb);
        }
    }
}

static void find_logio(void)
{
    add_bytes_out = APR_RETRIEVE_OPTIONAL_FN(ap_logio_add_bytes_out);
}

void spool_hooks(void)
{
    spooler = ap_register_output_filter("TPOOL_SPOOL", spool_output, NULL,
                                        AP_FTYPE_NETWORK - 1);
    ap_hook_optional_fn_retrieve(find_logio, NULL, NULL, APR_HOOK_MIDDLE);
}
