/* SPDX-License-Identifier: Apache-2.0 */
/* The caller's own listeners. */
#include "future.h"

#include <pthread.h>

typedef struct {
    listener_t listener;
    tpool_future_fn fn;
    void *baton;
} callback_t;

#define BIN SLAB_BIN(sizeof(callback_t))

static void carry_on(void *unused)
{
    (void)unused;
    future_notify_due();
}

static void call_back(listener_t *listener, tpool_future_t *future)
{
    callback_t callback = *(callback_t *)listener;

    cache_give(listener, BIN);
    /* The callback may end this thread. */
    pthread_cleanup_push(carry_on, NULL);
    callback.fn(future, callback.baton);
    pthread_cleanup_pop(0);
}

apr_status_t tpool_future_on_complete(tpool_future_t *future,
                                      tpool_future_fn fn, void *baton)
{
    callback_t *callback;

    if (!fn) {
        return APR_EINVAL;
    }
    callback = cache_take(BIN);
    if (!callback) {
        return APR_ENOMEM;
    }
    *callback = (callback_t){ { .notify = call_back }, fn, baton };
    if (!future_listen(future, &callback->listener)) {
        call_back(&callback->listener, future);
    }
    return APR_SUCCESS;
}
