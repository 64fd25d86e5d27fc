/* SPDX-License-Identifier: Apache-2.0 */
/* What the fuzz targets share. Each checks properties of one parser. */
#ifndef TPOOL_FUZZ_H
#define TPOOL_FUZZ_H

#include "../../mod_tpool/pool.h"

#include <apr_buckets.h>

/* One input, and a request whose connection leads to two brigades. */
typedef struct {
    const char *data;
    apr_size_t size;
    const char *text; /* the input up to any NUL, with a red zone after it */
    apr_pool_t *p;
    request_rec *r;
    apr_bucket_brigade *arriving;
    apr_bucket_brigade *sent;
} trial_t;

/* Take a number below `bound` off the input; 0 once it is used up. */
unsigned trial_pick(trial_t *trial, unsigned bound);

/* Append bytes in pieces, whose sizes come off the input. */
void trial_scatter(trial_t *trial, apr_bucket_brigade *bb, const char *data,
                   apr_size_t size);

/* Whether a brigade holds exactly these bytes. */
int trial_holds(apr_bucket_brigade *bb, const char *data, apr_size_t size);

/* What the request has written. */
const char *trial_output(trial_t *trial);

/* Whether all of the text matches a pattern, in any letter case. */
int trial_matches(const char *text, const char *pattern);

void fuzz_setting(trial_t *trial);
void fuzz_name(trial_t *trial);
void fuzz_priority(trial_t *trial);

void fuzz_query(trial_t *trial);
void fuzz_form(trial_t *trial);
void fuzz_template(trial_t *trial);

void fuzz_frames(trial_t *trial);
void fuzz_tunnel(trial_t *trial);
void fuzz_chunks(trial_t *trial);

#endif
