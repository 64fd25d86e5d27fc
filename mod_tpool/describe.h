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

/* Each pool's name and verdict, and the figures that mod_status shows. */
json_t *describe_briefly(request_rec *r, const snapshot_t *snapshot);

/* Jansson leaves out what it has no memory for, and only errno tells. So clear
 * errno before building anything, and ask this before using it. */
int describe_is_partial(void);

/* Returns OK, or a 503 if the text would be partial. */
int describe_send(request_rec *r, const json_t *json);

/* Sends what describe() gives with no parts, in half the time. */
int describe_send_figures(request_rec *r, const snapshot_t *snapshot);

#endif
