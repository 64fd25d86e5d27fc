/* SPDX-License-Identifier: Apache-2.0 */
/* A kept connection: one that the module took from the event MPM, and serves
 * until it closes, since httpd 2.4 has no way to hand it back.
 *
 * One thread at a time has a kept connection. Between threads it is parked in
 * the poller, queued for a crew, or suspended. */
#ifndef TPOOL_CONNECTION_H
#define TPOOL_CONNECTION_H

#include "crew.h"
#include "poller.h"
#include "slot.h"

typedef struct kept_t kept_t;

/* Continues a suspended connection, and leaves c->cs->state as a
 * process_connection hook would. `lost` means that its crew had no thread. */
typedef void (*resume_fn)(void *arg, int lost);

struct kept_t {
    conn_rec *c;
    watch_t watch;
    crew_t *home; /* reads its requests */
    crew_t *crew; /* has it now, or is next to; NULL while the MPM has it */

    void *job;   /* offload.c's, for the request that it has suspended */
    void *spool; /* spool.c's, once it has had a pooled request */

    /* While it is suspended. */
    resume_fn resume;
    void *resume_arg;
    crew_t *resume_crew;
    apr_uint32_t holds;

    /* The rest is private to connection.c. */
    int lost;
    void (*step)(kept_t *kept);
    chore_t chore;
    conn_state_t state;
    slot_t slot;
    const server_rec *timeouts;
    apr_time_t linger_until;
};

/* In child_init. `census` counts the connections and the crew. */
apr_status_t connection_init(census_t *census, apr_pool_t *pchild);

void connection_hooks(void);

/* The connection, if the module has taken it over; or NULL. */
kept_t *connection_kept(const conn_rec *c);

/* The module's record of a connection, made on first use. */
kept_t *connection_get(conn_rec *c);

/* Call this just before setting CONN_STATE_SUSPENDED. The connection goes on
 * with `resume`, on `crew`, once the calling thread has let go of it and each
 * connection_hold() has had its connection_release(). */
void connection_suspend(kept_t *kept, crew_t *crew, resume_fn resume,
                        void *arg);
void connection_hold(kept_t *kept);
void connection_release(kept_t *kept);

/* Undo connection_suspend() and its holds, if no other thread knows of them. */
void connection_unsuspend(kept_t *kept);

/* Leave to the MPM a connection whose watch may have been used. */
void connection_forget(kept_t *kept);

/* Before a request's response: note its timeouts, and refuse keep-alive if no
 * thread would be free to read the next request. */
void connection_begin(kept_t *kept, request_rec *r);

#endif
