/* SPDX-License-Identifier: Apache-2.0 */
/* A snapshot as lines of text, for programs. */
#ifndef TPOOL_SCRAPE_H
#define TPOOL_SCRAPE_H

#include "snapshot.h"

/* "Key: value", as mod_status's ?auto. */
void scrape_auto(request_rec *r, const snapshot_t *snapshot);

/* Prometheus's text format, version 0.0.4. */
void scrape_prometheus(request_rec *r, const snapshot_t *snapshot);

#endif
