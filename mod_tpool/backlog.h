/* SPDX-License-Identifier: Apache-2.0 */
/* A backlog: output that a socket has yet to take. It holds no bucket, so that
 * one thread may send it while the handler's thread makes more. The caller
 * locks. */
#ifndef TPOOL_BACKLOG_H
#define TPOOL_BACKLOG_H

#include "stash.h"

#include <apr_buckets.h>

/* Zeroes are an empty backlog. */
typedef struct {
    stash_t stash;

    /* One stretch of a plain file, which is not copied. */
    int fd;
    int sendfile;
    apr_off_t offset;
    apr_off_t left;
    apr_off_t ahead; /* bytes of the stash that go before it */
} backlog_t;

int backlog_is_empty(const backlog_t *backlog);

/* Append a file bucket's contents. Returns zero if they must be copied. */
int backlog_add_file(backlog_t *backlog, const apr_bucket *b);

/* Send what the socket takes, and add that to `sent`. Does not block. */
apr_status_t backlog_send(backlog_t *backlog, int socket, apr_size_t *sent);

void backlog_clear(backlog_t *backlog);

#endif
