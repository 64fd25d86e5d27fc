/* SPDX-License-Identifier: Apache-2.0 */
/* The spool: taking a response off its handler's hands when the client reads
 * slowly, so that the client holds no place. */
#ifndef TPOOL_SPOOL_H
#define TPOOL_SPOOL_H

#include "place.h"

/* Before the handler. The spool uses the connection's watch from then on, and
 * if the request ends before its output, suspends the connection until that is
 * sent. So by then the connection must be kept, or the spool given up. */
void spool_begin(const place_t *place);

/* Whether giving up would not have to wait. */
int spool_is_idle(conn_rec *c);

/* For a request that the MPM or another module goes on with: wait until all is
 * sent, and leave further output to the core. */
void spool_give_up(conn_rec *c);

void spool_hooks(void);

#endif
