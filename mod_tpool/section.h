/* SPDX-License-Identifier: Apache-2.0 */
/* What a section of the configuration says about its requests. */
#ifndef TPOOL_SECTION_H
#define TPOOL_SECTION_H

#include "pool.h"

/* One TPoolUse. A pool may be defined later, so check_config finds it. */
typedef struct {
    const ap_directive_t *where;
    const ap_expr_info_t *expr; /* gives a name; or NULL */
    const char *name;           /* with `expr`, for when that names no pool */
    pool_t *pool;
} use_t;

typedef enum {
    FLAG_UNSET,
    FLAG_OFF,
    FLAG_ON
} flag_e;

/* Zeroes are as the enclosing section, and then as the pool's. */
struct section_t {
    const use_t *use;
    const apr_array_header_t *priorities;
    const ap_expr_info_t *key;
    flag_e admin;
    flag_e buffering;
};

void *section_create(apr_pool_t *p, char *path);
void *section_merge(apr_pool_t *p, void *base, void *add);

/* The directives' handlers. */
const char *section_set_use(cmd_parms *cmd, void *config, const char *name,
                            const char *otherwise);
const char *section_set_priority(cmd_parms *cmd, void *config,
                                 const char *level, const char *condition);
const char *section_set_key(cmd_parms *cmd, void *config, const char *key);
const char *section_set_flag(cmd_parms *cmd, void *config, int on);

/* Each TPoolUse of this generation, as a use_t *. */
void section_forget_uses(apr_pool_t *pconf);
const apr_array_header_t *section_uses(void);

/* The pool that TPoolUse gives a request, or NULL. */
pool_t *section_pool(request_rec *r);

/* Set a ticket's priority and key, for a request in a pool. */
void section_rank(tpool_ticket_t *ticket, request_rec *r, const pool_t *pool);

/* Whether TPoolBuffering is on for a request in a pool. */
int section_buffers(const request_rec *r, const pool_t *pool);

/* Whether TPoolStatusAdmin is on for a request. */
int section_admin(const request_rec *r);

#endif
