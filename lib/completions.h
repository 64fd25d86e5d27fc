/* SPDX-License-Identifier: Apache-2.0 */
/* A queue of completions that belongs to no APR pool. */
#ifndef TPOOL_COMPLETIONS_H
#define TPOOL_COMPLETIONS_H

#include "tpool_invoke.h"

/* NULL if memory runs out. */
tpool_completions_t *completions_create(void);

/* The queue goes once none of its futures is pending. */
void completions_release(tpool_completions_t *queue);

#endif
