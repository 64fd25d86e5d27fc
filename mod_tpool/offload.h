/* SPDX-License-Identifier: Apache-2.0 */
/* Serving a request on its pool's threads, with the server's worker let go. */
#ifndef TPOOL_OFFLOAD_H
#define TPOOL_OFFLOAD_H

#include "place.h"

int offload_possible(const request_rec *r);

/* These return what the handler hook must. */
int offload_serve(place_t *place);

/* Run mod_rewrite's redirect so that its target can still be offloaded. */
int offload_through_rewrite(place_t *place);

#endif
