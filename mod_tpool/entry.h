/* SPDX-License-Identifier: Apache-2.0 */
/* Entering a pool, or one that takes its overflow. */
#ifndef TPOOL_ENTRY_H
#define TPOOL_ENTRY_H

#include "pool.h"

/* Present a ticket for a request, or with NULL for a task. *pool is changed to
 * the pool that has the ticket before its `notify` can run. Set a task's
 * `nested` if this thread may wait for it: it then holds for each pool in turn.
 */
tpool_ticket_e entry_make(pool_t **pool, tpool_ticket_t *ticket,
                          request_rec *r);

#endif
