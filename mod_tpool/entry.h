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

/* Before a request enters. A quick pool is full only when its threads lack a
 * processor. A queue that begins then keeps itself alive, as each place lies
 * idle on its way to a waiter who is asleep. So this briefly lets those threads
 * finish, until a place is free and `is_ready`, if not NULL, agrees. */
void entry_give_way(pool_t *pool, int (*is_ready)(void));

#endif
