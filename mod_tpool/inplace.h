/* SPDX-License-Identifier: Apache-2.0 */
/* Serving a request that cannot suspend: it waits and runs on the thread that
 * it has. */
#ifndef TPOOL_INPLACE_H
#define TPOOL_INPLACE_H

#include "place.h"

/* Returns what a handler would. */
int inplace_serve(place_t *place);

/* Serve a place that has been decided, on the thread that has the request. */
int inplace_run(place_t *place);

#endif
