/* SPDX-License-Identifier: Apache-2.0 */
/* The library's sizing advice, fitted to this server and its directives. */
#ifndef TPOOL_ADVISE_H
#define TPOOL_ADVISE_H

#include "pool.h"

#include <jansson.h>

/* A new object: kind, reason, lines, max_threads and queue_size. */
json_t *advise(const pool_t *pool, apr_pool_t *p);

#endif
