/* SPDX-License-Identifier: Apache-2.0 */
/* The files of web/ and Chart.js, which the build embeds. */
#ifndef TPOOL_ASSET_H
#define TPOOL_ASSET_H

#include "module.h"

/* Each is named after its file. */
extern const unsigned char asset_page_html[];
extern const unsigned char asset_section_html[];
extern const unsigned char asset_page_css[];
extern const unsigned char asset_page_js[];
extern const unsigned char asset_chart_js[];

/* Changes whenever one of them does. */
extern const char asset_version[];

/* Answer ?asset=NAME&version=VERSION. Returns what a handler would. */
int asset_send(request_rec *r, const apr_table_t *query);

#endif
