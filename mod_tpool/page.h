/* SPDX-License-Identifier: Apache-2.0 */
/* The pools as HTML, for people. */
#ifndef TPOOL_PAGE_H
#define TPOOL_PAGE_H

#include "snapshot.h"

/* A table of the pools, for another page to include. */
void page_section(request_rec *r, const snapshot_t *snapshot);

/* The whole page. Returns what a handler would. */
int page_send(request_rec *r, const snapshot_t *snapshot,
              const apr_table_t *query);

#endif
