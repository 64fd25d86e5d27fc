/* SPDX-License-Identifier: Apache-2.0 */
/* mod_http2 has no call that ends a connection, nor tells which streams are
 * open. So two filters follow the frames' headers, and end the input between
 * streams. mod_http2 then sends GOAWAY, and the client repeats what was not
 * read. */
#include "dismiss.h"
#include "host.h"

#include <http_connection.h>
#include <util_filter.h>

/* From RFC 9113. */
#define PREFACE_LENGTH 24
#define HEADER_LENGTH 9
#define DATA 0
#define HEADERS 1
#define RST_STREAM 3
#define END_STREAM 1

typedef struct {
    apr_size_t skip; /* bytes before the next header */
    apr_size_t have;
    unsigned char header[HEADER_LENGTH];
} cursor_t;

typedef struct {
    cursor_t in;
    cursor_t out;
    apr_array_header_t *open; /* the ids of the client's streams */
    apr_uint32_t newest;
    apr_uint32_t dismissed;
} frames_t;

static ap_filter_rec_t *input;
static ap_filter_rec_t *output;

static apr_uint32_t big_endian(const unsigned char *bytes, int count)
{
    apr_uint32_t value = 0;

    for (int i = 0; i < count; i++) {
        value = value << 8 | bytes[i];
    }
    return value;
}

static void note_frame(frames_t *frames, const cursor_t *cursor)
{
    apr_uint32_t *open = (apr_uint32_t *)frames->open->elts;
    apr_uint32_t id = big_endian(cursor->header + 5, 4) & APR_INT32_MAX;
    int type = cursor->header[3];

    if (cursor == &frames->in && type == HEADERS && id > frames->newest) {
        APR_ARRAY_PUSH(frames->open, apr_uint32_t) = frames->newest = id;
    }
    else if (type == RST_STREAM
             || (cursor == &frames->out && (type == DATA || type == HEADERS)
                 && cursor->header[4] & END_STREAM)) {
        for (int i = 0; i < frames->open->nelts; i++) {
            if (open[i] == id) {
                open[i] = *(apr_uint32_t *)apr_array_pop(frames->open);
            }
        }
    }
}

static apr_status_t follow(frames_t *frames, cursor_t *cursor,
                           apr_bucket_brigade *bb)
{
    for (apr_bucket *b = APR_BRIGADE_FIRST(bb); b != APR_BRIGADE_SENTINEL(bb);
         b = APR_BUCKET_NEXT(b)) {
        apr_size_t length = b->length;
        const char *data = "";

        /* A payload is left unread, since it may be a file. */
        if (length > cursor->skip) {
            apr_status_t rv =
                apr_bucket_read(b, &data, &length, APR_BLOCK_READ);

            if (rv != APR_SUCCESS) {
                return rv;
            }
        }
        while (length > cursor->skip) {
            data += cursor->skip;
            length -= cursor->skip + 1;
            cursor->skip = 0;
            cursor->header[cursor->have++] = (unsigned char)*data++;
            if (cursor->have == HEADER_LENGTH) {
                cursor->have = 0;
                cursor->skip = big_endian(cursor->header, 3);
                note_frame(frames, cursor);
            }
        }
        cursor->skip -= length;
    }
    return APR_SUCCESS;
}

static apr_status_t follow_input(ap_filter_t *f, apr_bucket_brigade *bb,
                                 ap_input_mode_t mode, apr_read_type_e block,
                                 apr_off_t bytes)
{
    frames_t *frames = f->ctx;
    apr_status_t rv;

    if (apr_atomic_read32(&frames->dismissed) && !frames->open->nelts
        && !frames->out.skip) {
        return APR_EOF;
    }
    rv = ap_get_brigade(f->next, bb, mode, block, bytes);
    return rv == APR_SUCCESS && mode == AP_MODE_READBYTES
               ? follow(frames, &frames->in, bb)
               : rv;
}

static apr_status_t follow_output(ap_filter_t *f, apr_bucket_brigade *bb)
{
    frames_t *frames = f->ctx;
    apr_status_t rv = follow(frames, &frames->out, bb);

    return rv == APR_SUCCESS ? ap_pass_brigade(f->next, bb) : rv;
}

/* Only the event MPM has kept connections, so the module's slot is free. */
static frames_t *frames_of(const conn_rec *c)
{
    return host.offloads ? NULL
                         : ap_get_module_config(c->conn_config, &tpool_module);
}

void dismiss_prepare(conn_rec *c)
{
    frames_t *frames;

    if (frames_of(c)) {
        return;
    }
    frames = apr_pcalloc(c->pool, sizeof(*frames));
    frames->in.skip = PREFACE_LENGTH;
    frames->open = apr_array_make(c->pool, 8, sizeof(apr_uint32_t));
    ap_set_module_config(c->conn_config, &tpool_module, frames);
    ap_add_input_filter_handle(input, frames, NULL, c);
    ap_add_output_filter_handle(output, frames, NULL, c);
}

void dismiss(request_rec *r)
{
    conn_rec *c = r->connection;
    frames_t *frames = c->master ? frames_of(c->master) : NULL;

    if (frames) {
        apr_atomic_set32(&frames->dismissed, 1);
    }
    if (c->master || c->cs || r->main) {
        return;
    }
    c->keepalive = AP_CONN_CLOSE;
    /* With no body on its way, the worker need not linger for the client. */
    if (!ap_request_has_body(r)) {
        apr_socket_shutdown(ap_get_conn_socket(c), APR_SHUTDOWN_READ);
    }
}

void dismiss_hooks(void)
{
    input = ap_register_input_filter("TPOOL_FRAMES", follow_input, NULL,
                                     AP_FTYPE_CONNECTION);
    output = ap_register_output_filter("TPOOL_FRAMES", follow_output, NULL,
                                       AP_FTYPE_CONNECTION);
}
