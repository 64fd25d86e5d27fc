/* SPDX-License-Identifier: Apache-2.0 */
#include "slot.h"
#include "host.h"

#include <ap_mpm.h>

#include <sched.h>

/* A status that the event MPM never sets, and overwrites when it moves on. */
#define MARK SERVER_BUSY_DNS

/* Above the ids of the MPM's workers and of their HTTP/2 streams. */
#define FIRST_ID (1L << (sizeof(long) * 5))

/* mod_http2 puts a stream worker's number in the low bits of id << 8. */
#define ID_SPACING 32

static int row_length;
static apr_uint32_t *handovers;
static APR_OPTIONAL_FN_TYPE(ap_logio_get_last_bytes) * last_bytes;

/* The core writes through c->sbh without checking its range, and a connection
 * without one is logged as "[remote ...]". So this child's private index of
 * the scoreboard's rows gains a second half, which nobody reads. */
void slot_init(server_rec *s)
{
    apr_pool_t *p = s->process->pool;
    worker_score **rows = apr_palloc(p, 2 * sizeof(void *) * host.slots);
    worker_score *unread;

    ap_mpm_query(AP_MPMQ_HARD_LIMIT_THREADS, &row_length);
    unread = apr_pcalloc(p, (apr_size_t)row_length * sizeof(*unread));
    handovers = apr_pcalloc(p, (apr_size_t)row_length * sizeof(*handovers));
    for (apr_uint32_t i = 0; i < host.slots; i++) {
        rows[i] = ap_scoreboard_image->servers[i];
        rows[host.slots + i] = unread;
    }
    ap_scoreboard_image->servers = rows;
    last_bytes = APR_RETRIEVE_OPTIONAL_FN(ap_logio_get_last_bytes);
}

static int child_of(const slot_t *slot)
{
    return slot->worker->thread_num / row_length;
}

void slot_leave(slot_t *slot, conn_rec *c, int fd)
{
    slot->worker = ap_get_scoreboard_worker(c->sbh);
    slot->handovers = &handovers[slot->worker->thread_num % row_length];
    slot->handover = apr_atomic_inc32(slot->handovers) + 1;
    slot->since = tpool_now();
    slot->worker->status = MARK;
    ap_create_sb_handle(&slot->handle, c->pool,
                        (int)host.slots + child_of(slot), fd % row_length);

    /* mod_cgid finds a script by this id, so it must be unique in the server;
     * and it never forgets one, so they must be reused. */
    c->id = FIRST_ID + ID_SPACING * ((long)fd * host.slots + child_of(slot));
}

void slot_enter(const slot_t *slot, conn_rec *c)
{
    /* The MPM clears c->sbh just after its hook returns, and would undo an
     * earlier store. Its worker only needs the processor back for that. */
    for (int tries = 0;; tries++) {
        ap_sb_handle_t *handle = __atomic_load_n(&c->sbh, __ATOMIC_ACQUIRE);

        if (!handle || handle == slot->handle) {
            break;
        }
        if (tries < 4) {
            sched_yield();
        }
        else {
            apr_sleep(50);
        }
    }
    c->sbh = slot->handle;
}

int slot_worker_gone(const slot_t *slot)
{
    int status = __atomic_load_n(&slot->worker->status, __ATOMIC_ACQUIRE);

    if (apr_atomic_read32(slot->handovers) != slot->handover) {
        return 1;
    }
    /* When the child starts to stop, its listener writes this for everyone. */
    if (status == SERVER_GRACEFUL) {
        return tpool_now() - slot->since > apr_time_from_msec(250);
    }
    return status != MARK;
}

/* mod_status adds up every slot, and the last of a row is normally spare. */
void slot_count(const slot_t *slot, request_rec *r)
{
    worker_score *totals =
        ap_get_scoreboard_worker_from_indexes(child_of(slot), row_length - 1);
    apr_time_t now = apr_time_now();
    apr_off_t bytes = r->header_only ? 0 : r->bytes_sent;

    if (last_bytes) {
        bytes = last_bytes(r->connection);
    }
    __atomic_fetch_add(&totals->access_count, 1, __ATOMIC_RELAXED);
    __atomic_fetch_add(&totals->bytes_served, bytes, __ATOMIC_RELAXED);
    __atomic_fetch_add(&totals->duration, now - r->request_time,
                       __ATOMIC_RELAXED);
    __atomic_store_n(&totals->last_used, now, __ATOMIC_RELAXED);
}
