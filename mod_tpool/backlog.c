/* SPDX-License-Identifier: Apache-2.0 */
#include "backlog.h"

#include <apr_portable.h>

#include <errno.h>
#include <fcntl.h>
#include <sys/param.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <unistd.h>

/* So that a fast reader holds no thread. */
#define BYTES_PER_TURN (4 << 20)

int backlog_is_empty(const backlog_t *backlog)
{
    return !backlog->left && !stash_length(&backlog->stash);
}

int backlog_add_file(backlog_t *backlog, const apr_bucket *b)
{
    apr_file_t *file = ((const apr_bucket_file *)b->data)->fd;
    int fd;

    if (backlog->left) {
        return 0;
    }
    /* The file's pool may be a subrequest's, which ends first. */
    apr_os_file_get(&fd, file);
    backlog->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (backlog->fd < 0) {
        return 0;
    }
    backlog->sendfile = (apr_file_flags_get(file) & APR_SENDFILE_ENABLED) != 0;
    backlog->offset = b->start;
    backlog->left = (apr_off_t)b->length;
    backlog->ahead = stash_length(&backlog->stash);
    return 1;
}

static ssize_t copy_file(const backlog_t *backlog, int socket)
{
    char data[STASH_MEMORY];
    ssize_t got =
        pread(backlog->fd, data, (apr_size_t)MIN(backlog->left, STASH_MEMORY),
              backlog->offset);

    return got > 0 ? send(socket, data, (apr_size_t)got, MSG_DONTWAIT) : got;
}

static apr_status_t send_file(backlog_t *backlog, int socket, apr_size_t *sent)
{
    off_t offset = backlog->offset;
    ssize_t count = backlog->sendfile ? sendfile(socket, backlog->fd, &offset,
                                                 (apr_size_t)backlog->left)
                                      : copy_file(backlog, socket);

    if (count <= 0) {
        return count ? errno : APR_EOF;
    }
    *sent += (apr_size_t)count;
    backlog->offset += count;
    backlog->left -= count;
    if (!backlog->left) {
        close(backlog->fd);
    }
    return APR_SUCCESS;
}

static apr_status_t send_stash(backlog_t *backlog, int socket, apr_size_t *sent)
{
    const char *data;
    apr_size_t length;
    apr_status_t rv = stash_peek(&backlog->stash, &data, &length);
    ssize_t count;

    if (rv != APR_SUCCESS) {
        return rv;
    }
    length = backlog->left ? MIN(length, (apr_size_t)backlog->ahead) : length;
    count = send(socket, data, length, MSG_DONTWAIT);
    if (count < 0) {
        return errno;
    }
    *sent += (apr_size_t)count;
    backlog->ahead -= count;
    stash_drop(&backlog->stash, (apr_size_t)count);
    return APR_SUCCESS;
}

apr_status_t backlog_send(backlog_t *backlog, int socket, apr_size_t *sent)
{
    apr_status_t rv = APR_SUCCESS;

    while (rv == APR_SUCCESS && *sent < BYTES_PER_TURN
           && !backlog_is_empty(backlog)) {
        rv = backlog->left && !backlog->ahead
                 ? send_file(backlog, socket, sent)
                 : send_stash(backlog, socket, sent);
    }
    return APR_STATUS_IS_EAGAIN(rv) ? APR_SUCCESS : rv;
}

void backlog_clear(backlog_t *backlog)
{
    if (backlog->left) {
        close(backlog->fd);
        backlog->left = 0;
    }
    stash_clear(&backlog->stash);
}
