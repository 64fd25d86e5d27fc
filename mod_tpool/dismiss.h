/* SPDX-License-Identifier: Apache-2.0 */
/* Ending a rejected request's connection, on the prefork and worker MPMs. Left
 * open it would hold a worker, and a flood of rejections all of them. */
#ifndef TPOOL_DISMISS_H
#define TPOOL_DISMISS_H

#include "module.h"

/* Before an HTTP/2 connection's first byte is read. Later calls do nothing. */
void dismiss_prepare(conn_rec *c);

/* On the request's thread. The connection ends after the response, or on HTTP/2
 * once no stream is open. */
void dismiss(request_rec *r);

void dismiss_hooks(void);

#endif
