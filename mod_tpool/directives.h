/* SPDX-License-Identifier: Apache-2.0 */
/* Reading the configuration. */
#ifndef TPOOL_DIRECTIVES_H
#define TPOOL_DIRECTIVES_H

#include "pool.h"

extern const command_rec directives[];

void *directives_create(apr_pool_t *p, char *path);
void *directives_merge(apr_pool_t *p, void *base, void *add);
void directives_hooks(void);

/* The pool that TPoolUse gives a request, or NULL. */
pool_t *directives_pool(const request_rec *r);

/* Whether TPoolStatusAdmin is on for a request. */
int directives_admin(const request_rec *r);

#endif
