/* SPDX-License-Identifier: Apache-2.0 */
/* A promise is a reference to a future with no task. Its own type lets the
 * library tell when the producer has gone, whoever still holds the future. */
#include "future.h"
#include "tpool_compose.h"

#include <pthread.h>

struct tpool_promise_t {
    tpool_future_t future;
};

apr_status_t tpool_promise_create(tpool_promise_t **promise,
                                  tpool_future_t **future)
{
    *future = future_create(NULL, NULL);
    *promise = *future ? (tpool_promise_t *)tpool_future_retain(*future) : NULL;
    return *future ? APR_SUCCESS : APR_ENOMEM;
}

static void release(void *future)
{
    tpool_future_release(future);
}

/* A waiter that wakes may release the promise before its dependents are told,
 * and one of those may end this thread. */
static apr_status_t settle(tpool_promise_t *promise, apr_status_t status,
                           void *result)
{
    tpool_future_t *future = tpool_future_retain(&promise->future);
    volatile bool settled; /* pthread_cleanup_push() calls setjmp() */

    pthread_cleanup_push(release, future);
    settled = future_complete(future, status, result);
    pthread_cleanup_pop(1);
    return settled ? APR_SUCCESS : APR_EBUSY;
}

apr_status_t tpool_promise_complete(tpool_promise_t *promise, void *result)
{
    return settle(promise, APR_SUCCESS, result);
}

apr_status_t tpool_promise_fail(tpool_promise_t *promise, apr_status_t error)
{
    return error == APR_SUCCESS ? APR_EINVAL : settle(promise, error, NULL);
}

void tpool_promise_release(tpool_promise_t *promise)
{
    if (promise) {
        future_cancel_and_release(&promise->future);
    }
}
