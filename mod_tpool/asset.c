/* SPDX-License-Identifier: Apache-2.0 */
#include "asset.h"

#include <http_protocol.h>

static const struct {
    const char *name;
    const char *type;
    const unsigned char *text;
} served[] = {
    { "page.css", "text/css; charset=utf-8", asset_page_css },
    { "page.js", "text/javascript; charset=utf-8", asset_page_js },
    { "chart.js", "text/javascript; charset=utf-8", asset_chart_js },
};

int asset_send(request_rec *r, const apr_table_t *query)
{
    const char *version = apr_table_get(query, "version");

    for (apr_size_t i = 0; i < sizeof(served) / sizeof(served[0]); i++) {
        if (strcmp(served[i].name, apr_table_get(query, "asset")) != 0) {
            continue;
        }
        /* During an upgrade, an old child may answer for a new one's page. */
        if (version && strcmp(version, asset_version) == 0) {
            apr_table_setn(r->headers_out, "Cache-Control",
                           "private, max-age=31536000, immutable");
        }
        ap_set_content_type(r, served[i].type);
        ap_rputs((const char *)served[i].text, r);
        return OK;
    }
    return HTTP_NOT_FOUND;
}
