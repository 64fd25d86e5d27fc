/* SPDX-License-Identifier: Apache-2.0 */
/* libuv has one pool for the process. Only a loop's own thread may submit
 * through it, so each producer has a loop, and reuses its requests. */
#include "peer.h"

#include <apr_strings.h>
#include <stdlib.h>
#include <uv.h>

/* Tasks between turns of the loop, which hand finished requests back. */
#define TURN 256

typedef struct request_t {
    uv_work_t work;
    struct request_t *next;
} request_t;

static _Thread_local struct {
    uv_loop_t loop;
    request_t *spare;
    apr_uint64_t posted;
} own;

static void run(uv_work_t *work)
{
    task_run(work->data, NULL);
}

static void reuse(uv_work_t *work, int status)
{
    request_t *request = (request_t *)work;

    require(status == 0, "a work request");
    request->next = own.spare;
    own.spare = request;
}

static void *start(const shape_t *shape, apr_pool_t *p)
{
    require(uv_os_setenv("UV_THREADPOOL_SIZE", apr_ltoa(p, shape->workers))
                == 0,
            "uv_os_setenv");
    return NULL;
}

static void post(void *pool, task_t *task, unsigned times)
{
    (void)pool;
    while (times--) {
        request_t *request = own.spare;

        require(own.posted || uv_loop_init(&own.loop) == 0, "uv_loop_init");
        if (request) {
            own.spare = request->next;
        }
        else {
            request = malloc(sizeof(*request));
            require(request != NULL, "malloc");
        }
        request->work.data = task;
        require(uv_queue_work(&own.loop, &request->work, run, reuse) == 0,
                "uv_queue_work");
        if (++own.posted % TURN == 0) {
            uv_run(&own.loop, UV_RUN_NOWAIT);
        }
    }
}

static void leave(void *pool)
{
    (void)pool;
    if (own.posted) {
        uv_run(&own.loop, UV_RUN_DEFAULT);
        require(uv_loop_close(&own.loop) == 0, "uv_loop_close");
        own.posted = 0;
    }
    while (own.spare) {
        request_t *request = own.spare;

        own.spare = request->next;
        free(request);
    }
}

const peer_t peer_uv = { "uv", start, post, NULL, leave, NULL };
