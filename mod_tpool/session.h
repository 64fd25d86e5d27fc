/* SPDX-License-Identifier: Apache-2.0 */
/* Moving HTTP/2 connections onto the module's threads. mod_http2 keeps the
 * thread of a connection for as long as any of its streams is active, so each
 * client that waits in a pool would otherwise hold an MPM worker. */
#ifndef TPOOL_SESSION_H
#define TPOOL_SESSION_H

#include "crew.h"

/* In child_init, if host.sessions is not 0. */
apr_status_t session_init(census_t *census, apr_pool_t *pchild);

void session_hooks(void);

#endif
