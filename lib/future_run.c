/* SPDX-License-Identifier: Apache-2.0 */
/* Running a future's task outside any pool. */
#include "future.h"

#include <pthread.h>

/* A task that runs on a thread of the caller's, perhaps inside another task. */
typedef struct {
    tpool_future_t *future;
    runner_t *runner; /* `outer` or `own` */
    runner_t *outer;
    unblocker_t outer_unblocker;
    runner_t own;
    apr_status_t status;
    void *result;
} visit_t;

static void end_visit(void *data)
{
    visit_t *visit = data;
    runner_t *runner = visit->runner;
    bool claimed;

    runner_arm(runner, (unblocker_t){ 0 });
    claimed = future_reclaim(visit->future, runner);
    runner_arm(runner, visit->outer_unblocker);
    runner_set_current(visit->outer);
    if (claimed) {
        future_finish(visit->future, visit->status, visit->result);
    }
}

apr_status_t tpool_future_run(tpool_future_t *future)
{
    visit_t visit = { .future = future,
                      .outer = runner_current(),
                      .status = TPOOL_EEXITED };

    if (!future_move(future, FUTURE_LOOSE, FUTURE_SETTLING)) {
        return APR_EBUSY;
    }
    /* Read under the claim, because a step gets its task late. */
    if (!future->task.fn) {
        future_hand_on(future, FUTURE_LOOSE);
        return APR_EBUSY;
    }
    /* A shared runner lets an interrupt of the outer task reach this one. */
    future->runner = visit.runner = visit.outer ? visit.outer : &visit.own;
    runner_set_current(visit.runner);
    visit.outer_unblocker = runner_arm(visit.runner, (unblocker_t){ 0 });
    future_hand_on(future, FUTURE_RUNNING);
    pthread_cleanup_push(end_visit, &visit);
    visit.status = future->task.fn(future->task.arg, &visit.result);
    pthread_cleanup_pop(1);
    return APR_SUCCESS;
}
