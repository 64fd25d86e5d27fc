/* SPDX-License-Identifier: Apache-2.0 */
/**
 * @file tpool_compose.h
 * Promises, and futures that depend on other futures. Any thread may call these
 * functions. Include tpool.h, not this file.
 *
 * A step sets `*future` to a new future that the caller releases, or to NULL if
 * the call fails. It borrows its sources for the call only, and runs even if
 * every future in its chain has been released. Chains may be of any length.
 *
 * With a NULL pool a step runs inline: on the thread that completes its source,
 * or on the caller's if the source is complete. An inline step follows the
 * rules of tpool_future_on_complete(): it is brief, and waits for no future. If
 * it ends its thread, it fails with TPOOL_EEXITED. The steps and callbacks that
 * are then due, and those of a shutdown that it was in, run while that thread
 * ends, so they must return.
 *
 * With a pool, that thread submits the step to it, under the pool's policy. The
 * pool must exist until the step is complete. A step that is refused or dropped
 * fails with TPOOL_EREJECTED, and tpool_future_reason() says why. An outcome
 * that a step only passes on never goes through the pool.
 *
 * A step counts in its pool's statistics, but is no tpool_task_t: the hooks
 * that take a task, tpool_queue_list() and tpool_shutdown_now() pass over it,
 * and a full pool refuses it without asking `reject_fn`.
 *
 * Cancellation travels to dependents, never to sources. A future to which
 * TPOOL_ECANCELLED is passed on is itself cancelled; tpool_future_recover() and
 * tpool_future_handle() receive it like any other error. Cancelling a step
 * detaches it from its source, and its function is not called unless it has
 * started. Only a step that runs on a pool, and is not a compose, can be
 * interrupted.
 */
#ifndef TPOOL_COMPOSE_H
#define TPOOL_COMPOSE_H

#include "tpool_future.h"

#ifdef __cplusplus
extern "C" {
#endif

/** The most sources that tpool_future_all() and tpool_future_any() take. */
#define TPOOL_MAX_SOURCES 100000000

/** The right to complete a future by hand. */
typedef struct tpool_promise_t tpool_promise_t;

/**
 * Make a promise and its pending future.
 * @param promise Set to a promise for tpool_promise_release().
 * @param future Set to a future for tpool_future_release().
 * @return APR_SUCCESS or APR_ENOMEM.
 */
TPOOL_API apr_status_t tpool_promise_create(tpool_promise_t **promise,
                                            tpool_future_t **future);

/**
 * Complete a promise's future with a result, and start its dependents.
 * @return APR_SUCCESS, or APR_EBUSY if it was complete or cancelled.
 */
TPOOL_API apr_status_t tpool_promise_complete(tpool_promise_t *promise,
                                              void *result);

/**
 * Fail a promise's future with an error, and start its dependents.
 * @return As tpool_promise_complete(), or APR_EINVAL if `error` is APR_SUCCESS.
 */
TPOOL_API apr_status_t tpool_promise_fail(tpool_promise_t *promise,
                                          apr_status_t error);

/**
 * Give up a promise, completed or not. A future that is still pending is
 * cancelled, so that nobody waits for it forever. NULL is ignored.
 */
TPOOL_API void tpool_promise_release(tpool_promise_t *promise);

/** Turns a source's result into a step's status and result. */
typedef apr_status_t (*tpool_then_fn)(void *baton, void *value, void **result);

/**
 * Turns a source's result into another future. The step takes over the
 * reference stored in `*next`, and releases it even if this returns an error.
 */
typedef apr_status_t (*tpool_compose_fn)(void *baton, void *value,
                                         tpool_future_t **next);

/** Turns a source's status and result into a step's. */
typedef apr_status_t (*tpool_handle_fn)(void *baton, apr_status_t status,
                                        void *value, void **result);

/**
 * Call `fn` if `source` succeeds; pass any other outcome on.
 * @param tp The pool that runs `fn`, or NULL to run it inline.
 * @return APR_SUCCESS, APR_ENOMEM, or APR_EINVAL for no `source` or `fn`.
 */
TPOOL_API apr_status_t tpool_future_then(tpool_future_t **future,
                                         tpool_future_t *source, tpool_t *tp,
                                         tpool_then_fn fn, void *baton);

/**
 * As tpool_future_then(), but take the outcome of the future that `fn` gives.
 * The step fails with APR_EINVAL if `fn` gives none, or the step's own.
 */
TPOOL_API apr_status_t tpool_future_compose(tpool_future_t **future,
                                            tpool_future_t *source, tpool_t *tp,
                                            tpool_compose_fn fn, void *baton);

/**
 * As tpool_future_then(), but call `fn` if `source` fails or is cancelled, and
 * pass a success on.
 */
TPOOL_API apr_status_t tpool_future_recover(tpool_future_t **future,
                                            tpool_future_t *source, tpool_t *tp,
                                            tpool_handle_fn fn, void *baton);

/** As tpool_future_then(), but call `fn` however `source` ends. */
TPOOL_API apr_status_t tpool_future_handle(tpool_future_t **future,
                                           tpool_future_t *source, tpool_t *tp,
                                           tpool_handle_fn fn, void *baton);

/**
 * Make a future that completes once every source has, even if some fail. It has
 * no result. Its status is that of the first source in the array that did not
 * succeed, or else APR_SUCCESS. With no sources it is done at once.
 * @return APR_SUCCESS, APR_ENOMEM, or APR_EINVAL for a NULL source or more than
 * TPOOL_MAX_SOURCES.
 */
TPOOL_API apr_status_t tpool_future_all(tpool_future_t **future,
                                        tpool_future_t *const *sources,
                                        apr_size_t count);

/**
 * Make a future with the outcome of the first source to complete, in any way.
 * It then detaches from the others, which carry on.
 * @return As tpool_future_all(); also APR_EINVAL for no sources.
 */
TPOOL_API apr_status_t tpool_future_any(tpool_future_t **future,
                                        tpool_future_t *const *sources,
                                        apr_size_t count);

#ifdef __cplusplus
}
#endif

#endif
