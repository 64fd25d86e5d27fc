/* SPDX-License-Identifier: Apache-2.0 */
/* The shared memory that outlasts a restart, found by each pool's name, so
 * that old and new children share one limit. */
#ifndef TPOOL_REGISTRY_H
#define TPOOL_REGISTRY_H

#include "board.h"

/* In the parent, for each generation. */
apr_status_t registry_open(server_rec *s);

/* Give a pool its budget and tally, and apply its limits at once. */
apr_status_t registry_attach(pool_t *pool, apr_pool_t *ptemp);

/* Free the pools that neither the configuration nor any child still has. */
void registry_sweep(void);

/* Take back what children held whose exit httpd has not reported. */
void registry_find_exits(void);

tpool_ledger_t *registry_ledger(void);
board_t *registry_board(void);

/* Secrets that last until the server stops: for forms, and for hashing. */
const char *registry_nonce(void);
const unsigned char *registry_salt(void);

/* The length of each census. */
apr_uint32_t registry_members(void);

void registry_hooks(void);

#endif
