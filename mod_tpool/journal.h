/* SPDX-License-Identifier: Apache-2.0 */
/* What the logs are told about a request's time in a pool. */
#ifndef TPOOL_JOURNAL_H
#define TPOOL_JOURNAL_H

#include "place.h"

/* Set the notes that are known once the wait is over. */
void journal_waited(const place_t *place);

/* Set the rest, once the ticket's state is final. */
void journal_ended(const place_t *place);

/* Tell other modules of a refusal, and the error log unless it has heard of one
 * like it lately. `r` is NULL for a task. */
void journal_refusal(pool_t *pool, tpool_ticket_e state, request_rec *r);

void journal_hooks(void);

#endif
