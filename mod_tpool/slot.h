/* SPDX-License-Identifier: Apache-2.0 */
/* Kept connections and httpd's scoreboard, where they have no slot. */
#ifndef TPOOL_SLOT_H
#define TPOOL_SLOT_H

#include "module.h"

#include <scoreboard.h>

/* What a connection remembers of the MPM worker that gave it up. */
typedef struct {
    ap_sb_handle_t *handle; /* what c->sbh is on the module's threads */
    worker_score *worker;
    apr_uint32_t *handovers; /* by that worker */
    apr_uint32_t handover;
    apr_time_t since;
} slot_t;

/* In child_init, before the MPM has threads. */
void slot_init(server_rec *s);

/* On the MPM's worker, in the suspend_connection hook. */
void slot_leave(slot_t *slot, conn_rec *c, int fd);

/* On the module's thread, before it uses the connection. */
void slot_enter(const slot_t *slot, conn_rec *c);

/* Whether the MPM's worker has made its last write to the connection. */
int slot_worker_gone(const slot_t *slot);

/* Add a finished request to mod_status's totals. */
void slot_count(const slot_t *slot, request_rec *r);

#endif
