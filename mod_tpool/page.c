/* SPDX-License-Identifier: Apache-2.0 */
#include "page.h"
#include "metric.h"

#include <http_protocol.h>

void page_section(request_rec *r, const snapshot_t *snapshot)
{
    ap_rputs("<h2>Thread pools</h2>\n<table>\n<tr><th>Pool<th>Verdict"
             "<th>Running<th>Limit<th>Waiting<th>Queue size\n",
             r);
    for (int i = 0; i < snapshot->count; i++) {
        const reading_t *reading = &snapshot->pools[i];
        const apr_uint64_t *tickets = reading->stats.counts.tickets;

        ap_rprintf(r, "<tr><th>%s<td>%s<td>%u<td>%u<td>%u<td>%u\n",
                   reading->pool->name, verdict_name(reading->verdict),
                   (unsigned)tickets[TPOOL_TICKET_RUNNING],
                   reading->stats.limit,
                   (unsigned)tickets[TPOOL_TICKET_WAITING],
                   reading->stats.conf.queue_size);
    }
    ap_rputs("</table>\n", r);
}

int page_send(request_rec *r, const snapshot_t *snapshot,
              const apr_table_t *query)
{
    (void)query;
    ap_set_content_type(r, "text/html; charset=utf-8");
    ap_rputs("<!DOCTYPE html>\n<html lang=en><title>Thread pools</title>\n", r);
    page_section(r, snapshot);
    return OK;
}
