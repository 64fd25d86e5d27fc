/* SPDX-License-Identifier: Apache-2.0 */
/* What the examples share: starting APR and reporting errors. */
#ifndef EXAMPLE_H
#define EXAMPLE_H

#include <stdio.h>
#include <stdlib.h>

#include <apr_general.h>
#include <tpool.h>

static inline void report(apr_status_t status, const char *what)
{
    char text[128];

    fprintf(stderr, "%s: %s\n", what,
            tpool_strerror(status, text, sizeof text));
}

/* End the program on an error. */
static inline void must(apr_status_t status, const char *what)
{
    if (status != APR_SUCCESS) {
        report(status, what);
        _Exit(EXIT_FAILURE);
    }
}

/* The program's memory pool, which apr_terminate() destroys. */
static inline apr_pool_t *start(void)
{
    apr_pool_t *p;

    must(apr_initialize(), "starting APR");
    must(apr_pool_create(&p, NULL), "making a memory pool");
    return p;
}

#endif
