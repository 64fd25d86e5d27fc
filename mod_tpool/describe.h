/* SPDX-License-Identifier: Apache-2.0 */
/* A snapshot as JSON. */
#ifndef TPOOL_DESCRIBE_H
#define TPOOL_DESCRIBE_H

#include "snapshot.h"

#include <jansson.h>

/* What to add to the figures. */
#define DESCRIBE_DETAIL 1U  /* settings, children and running handlers */
#define DESCRIBE_HISTORY 2U /* each of the last seconds */

/* The result lasts as long as the request. */
json_t *describe(request_rec *r, const snapshot_t *snapshot, unsigned parts);

void describe_send(request_rec *r, const json_t *json);

/* Sends what describe() gives with no parts, in half the time. */
void describe_send_figures(request_rec *r, const snapshot_t *snapshot);

#endif
