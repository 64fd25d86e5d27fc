/* SPDX-License-Identifier: Apache-2.0 */
/* Filling an HTML template from a JSON tree. The tags are like Mustache's:
 *
 *   {{key}}                 the value, always escaped
 *   {{key|time}}            seconds, in the unit that suits them
 *   {{key|rate}}            a number to one decimal place
 *   {{#key}}...{{/key}}     once for each item of an array; or once, unless the
 *                           value is absent, false, 0 or ""
 *   {{#key=word}}...{{/key}}    once, if the value is that word
 *   {{^key}}...{{/key}}     once, where # would give nothing
 *
 * A key is sought in the innermost section's value first, and then outwards.
 * A tag in an attribute needs double quotes around it.
 */
#ifndef TPOOL_TEMPLATE_H
#define TPOOL_TEMPLATE_H

#include "module.h"

#include <jansson.h>

void template_send(request_rec *r, const char *text, const json_t *values);

#endif
