/* SPDX-License-Identifier: Apache-2.0 */
/* The one table of what the reports show. */
#ifndef TPOOL_METRIC_H
#define TPOOL_METRIC_H

#include "snapshot.h"

typedef struct {
    const char *key;    /* in ?json; in CamelCase, in ?auto */
    const char *family; /* in ?prometheus, a counter if it ends in _total */
    const char *label;  /* tells the members of a family apart */
    const char *help;   /* on a family's first member */
    apr_size_t offset;
    apr_size_t size;
    int millionths;
} metric_t;

/* Of a reading_t and of a census_t. Each ends with a NULL key. */
extern const metric_t pool_metrics[];
extern const metric_t connection_metrics[];

static inline apr_uint64_t metric_value(const metric_t *metric, const void *of)
{
    const void *field = (const char *)of + metric->offset;

    return metric->size == sizeof(apr_uint64_t) ? *(const apr_uint64_t *)field
                                                : *(const apr_uint32_t *)field;
}

#endif
