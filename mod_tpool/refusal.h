/* SPDX-License-Identifier: Apache-2.0 */
/* The answer to a request that gets no place. */
#ifndef TPOOL_REFUSAL_H
#define TPOOL_REFUSAL_H

#include "place.h"

/* Returns what a handler would. */
int refusal_answer(const place_t *place);

#endif
