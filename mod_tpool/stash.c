/* SPDX-License-Identifier: Apache-2.0 */
#include "stash.h"
#include "host.h"

#include <http_main.h>

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#define FILE_BYTES ((apr_off_t)64 << 20)
#define CHILD_BYTES ((apr_uint64_t)1 << 30)
#define SECONDS_BETWEEN_LOGS 10

static census_t *census;
static const char *folder = P_tmpdir;
static apr_uint32_t claims;
static apr_uint32_t log_due;

void stash_init(census_t *child_census, apr_pool_t *pchild)
{
    census = child_census;
    apr_temp_dir_get(&folder, pchild);
}

census_t *stash_census(void)
{
    return census;
}

static int may_log(void)
{
    apr_uint32_t now = (apr_uint32_t)apr_time_sec(tpool_now());
    apr_uint32_t due = apr_atomic_read32(&log_due);

    return now >= due
           && apr_atomic_cas32(&log_due, now + SECONDS_BETWEEN_LOGS, due)
                  == due;
}

int stash_claim(void)
{
    if (apr_atomic_inc32(&claims) < host.stashes) {
        return 1;
    }
    stash_unclaim();
    if (host.stashes && may_log()) {
        ap_log_error(APLOG_MARK, APLOG_WARNING, 0, ap_server_conf,
                     "this child buffers for %u slow clients already, so "
                     "further ones hold a place in their pool",
                     host.stashes);
    }
    return 0;
}

void stash_unclaim(void)
{
    apr_atomic_dec32(&claims);
}

static void report(apr_status_t rv, const conn_rec *c)
{
    if (may_log()) {
        ap_log_cerror(APLOG_MARK, APLOG_WARNING, rv, c,
                      "cannot buffer in %s%s, so a slow client holds a place "
                      "in its pool",
                      folder, rv ? "" : " past a child's limit of 1 GB");
    }
}

static void open_file(stash_t *stash, const conn_rec *c)
{
    char path[APR_PATH_MAX];

    apr_snprintf(path, sizeof(path), "%s/tpool.XXXXXX", folder);
    stash->fd = mkostemp(path, O_CLOEXEC);
    if (stash->fd < 0) {
        report(errno, c);
        stash->barred = 1;
        return;
    }
    unlink(path);
    stash->capacity = FILE_BYTES;
}

static void close_file(stash_t *stash)
{
    if (stash->capacity) {
        close(stash->fd);
        apr_atomic_sub64(&census->disk_bytes, (apr_uint64_t)stash->extent);
        stash->capacity = stash->extent = stash->head = stash->length = 0;
    }
}

static apr_size_t write_at(const stash_t *stash, const char *data,
                           apr_size_t length, apr_off_t offset,
                           const conn_rec *c)
{
    ssize_t written = pwrite(stash->fd, data, length, offset);

    if (written < 0) {
        report(errno, c);
        return 0;
    }
    return (apr_size_t)written;
}

/* A file that cannot grow becomes a ring of the size that it has. */
static apr_size_t grow(stash_t *stash, const char *data, apr_size_t length,
                       const conn_rec *c)
{
    apr_size_t written = 0;

    if (apr_atomic_add64(&census->disk_bytes, length) + length > CHILD_BYTES) {
        report(APR_SUCCESS, c);
    }
    else {
        written = write_at(stash, data, length, stash->extent, c);
    }
    apr_atomic_sub64(&census->disk_bytes, length - written);
    stash->extent += (apr_off_t)written;
    if (!stash->extent) {
        close_file(stash);
        stash->barred = 1;
    }
    else if (!written) {
        stash->capacity = stash->extent;
        stash->head %= stash->capacity;
    }
    return written;
}

static apr_size_t put_in_file(stash_t *stash, const char *data,
                              apr_size_t length, const conn_rec *c)
{
    apr_off_t tail;
    apr_off_t room;

    if (!stash->capacity && !stash->barred) {
        open_file(stash, c);
    }
    if (!stash->capacity || stash->length == stash->capacity) {
        return 0;
    }
    tail = (stash->head + stash->length) % stash->capacity;
    room = stash->capacity - MAX(tail, stash->length);
    length = MIN(length, (apr_size_t)room);
    length = tail == stash->extent ? grow(stash, data, length, c)
                                   : write_at(stash, data, length, tail, c);
    stash->length += (apr_off_t)length;
    return length;
}

apr_size_t stash_put(stash_t *stash, const char *data, apr_size_t length,
                     const conn_rec *c)
{
    apr_size_t taken = 0;
    apr_size_t more = 1;

    if (!stash->memory) {
        stash->memory = malloc(STASH_MEMORY);
    }
    if (!stash->memory) {
        report(APR_ENOMEM, c);
        return 0;
    }
    if (!stash->length) {
        taken = MIN(length, STASH_MEMORY - stash->end);
        memcpy(stash->memory + stash->end, data, taken);
        stash->end += taken;
    }
    while (taken < length && more) {
        more = put_in_file(stash, data + taken, length - taken, c);
        taken += more;
    }
    return taken;
}

static apr_status_t refill(stash_t *stash)
{
    apr_off_t run = MIN(stash->length, stash->capacity - stash->head);
    ssize_t got = pread(stash->fd, stash->memory,
                        (apr_size_t)MIN(run, STASH_MEMORY), stash->head);

    if (got <= 0) {
        return got ? errno : APR_EOF;
    }
    stash->end = (apr_size_t)got;
    stash->head = (stash->head + got) % stash->capacity;
    stash->length -= got;
    if (!stash->length) {
        close_file(stash);
    }
    return APR_SUCCESS;
}

apr_status_t stash_peek(stash_t *stash, const char **data, apr_size_t *length)
{
    apr_status_t rv = stash->end ? APR_SUCCESS : refill(stash);

    *data = stash->memory + stash->start;
    *length = stash->end - stash->start;
    return rv;
}

void stash_drop(stash_t *stash, apr_size_t length)
{
    stash->start += length;
    if (stash->start == stash->end) {
        stash->start = stash->end = 0;
    }
}

apr_off_t stash_length(const stash_t *stash)
{
    return (apr_off_t)(stash->end - stash->start) + stash->length;
}

void stash_clear(stash_t *stash)
{
    close_file(stash);
    free(stash->memory);
    *stash = (stash_t){ 0 };
}
