/* SPDX-License-Identifier: Apache-2.0 */
/* A WebSocket or a CONNECT tunnel lives for hours, so it gives its place back
 * once it is established. */
#ifndef TPOOL_TUNNEL_H
#define TPOOL_TUNNEL_H

#include "place.h"

/* Bracket the handler. */
void tunnel_watch(place_t *place);
void tunnel_unwatch(place_t *place);

int tunnel_is_asked_for(const request_rec *r);

void tunnel_hooks(void);

#endif
