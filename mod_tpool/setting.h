/* SPDX-License-Identifier: Apache-2.0 */
/* The settings of a pool: their names, ranges and written forms. */
#ifndef TPOOL_SETTING_H
#define TPOOL_SETTING_H

#include "pool.h"

typedef enum {
    SETTING_COUNT,    /* apr_uint32_t */
    SETTING_DURATION, /* apr_interval_time_t */
    SETTING_WORD,     /* an enum, by its index in `words` */
    SETTING_POLICY,   /* the same, or a provider's name */
    SETTING_NAME      /* const char * */
} setting_kind_e;

typedef struct {
    const char *directive;
    setting_kind_e kind;
    apr_size_t offset; /* in pool_t */
    apr_uint32_t least;
    apr_uint32_t most;
    const char *const *words;
} setting_t;

/* Ends with a NULL directive. */
extern const setting_t settings[];

/* By directive, in any letter case; or NULL. */
const setting_t *setting_find(const char *directive);

/* Returns NULL, or a message that says what is allowed. */
const char *setting_parse(const setting_t *setting, pool_t *pool,
                          const char *text, apr_pool_t *p);

/* A value as it would be written in the configuration. */
const char *setting_print(const setting_t *setting, const pool_t *pool,
                          apr_pool_t *p);

/* Whether it is one of the limits, which can change without a restart. */
int setting_is_live(const setting_t *setting);

/* Returns NULL, or why a pool's limits do not go together. */
const char *setting_check(const pool_t *pool, apr_pool_t *p);

/* What changed, in words; "" for nothing. */
const char *setting_differences(const pool_t *before, const pool_t *after,
                                apr_pool_t *p);

#endif
