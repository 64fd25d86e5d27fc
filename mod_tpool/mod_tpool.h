/* SPDX-License-Identifier: Apache-2.0 */
/**
 * @file mod_tpool.h
 * For other modules: using the pools that the administrator has defined.
 *
 * Everything here is an optional function, an optional hook or a provider, so a
 * module that includes this links to nothing, and loads without mod_tpool.
 * Retrieve the functions in `check_config` or any later hook; they are
 * NULL if mod_tpool is absent. A restart unloads both modules, so keep no
 * pointer from here beyond `pconf`.
 */
#ifndef MOD_TPOOL_H
#define MOD_TPOOL_H

#include <httpd.h>
#include <ap_provider.h>

#include <apr_optional.h>
#include <apr_optional_hooks.h>

#include "tpool.h"

#ifdef __cplusplus
extern "C" {
#endif

/** A pool that a TPool section defines. */
typedef struct tpool_pool_t tpool_pool_t;

/**
 * Find a pool by name, in any letter case. Any thread may call it, from
 * `check_config` on.
 * @return The pool, or NULL.
 */
APR_DECLARE_OPTIONAL_FN(tpool_pool_t *, tpool_pool_find, (const char *name));

/** @return A pool's name, as the configuration spells it. */
APR_DECLARE_OPTIONAL_FN(const char *, tpool_pool_name,
                        (const tpool_pool_t *pool));

/**
 * Run a task in the background, under a pool's limits and counters. Any thread
 * of a child may call it, once every `child_init` hook has run. It blocks only
 * if the policy is CallerRuns and the pool is full.
 *
 * The task runs on one of the pool's threads, on every MPM. It outlives the
 * request, so it uses its own memory and no APR pool of another thread's. A
 * child that stops gracefully first finishes its tasks; one that stops at once
 * drops the waiting ones and interrupts the rest, or on prefork just exits.
 * @param drop If not NULL, it is given the task if that is accepted and then
 * does not start. It may run on any thread, and must not block.
 * @return APR_SUCCESS: the task runs or goes to `drop`. Otherwise the caller
 * keeps `arg`: TPOOL_EREJECTED, also from a child that is exiting;
 * APR_ENOMEM; or APR_EINVAL for no pool, no `fn`, or a call from outside a
 * started child.
 */
APR_DECLARE_OPTIONAL_FN(apr_status_t, tpool_pool_execute,
                        (tpool_pool_t * pool, tpool_task_fn fn, void *arg,
                         void (*drop)(void *arg)));

/**
 * As tpool_pool_execute(), with a future, which reports TPOOL_EREJECTED if the
 * task is dropped. If the calling handler or task has a place in this pool and
 * no other is free, the task runs here and now, so a wait cannot deadlock.
 * @param future Set to the future, or to NULL on failure.
 * @param r If NULL, the caller releases the future. Otherwise call this on the
 * request's thread, and the request owns the future: before `r->pool` goes, the
 * task is cancelled, interrupted and waited for. So the task may use memory
 * that was allocated from `r->pool`, but must not allocate from it.
 */
APR_DECLARE_OPTIONAL_FN(apr_status_t, tpool_pool_submit,
                        (tpool_future_t * *future, tpool_pool_t *pool,
                         request_rec *r, tpool_task_fn fn, void *arg));

/** As in tpool_future.h, for a module that does not link libtpool. */
APR_DECLARE_OPTIONAL_FN(apr_status_t, tpool_future_get,
                        (tpool_future_t * future, void **result,
                         apr_interval_time_t timeout));
/** As in tpool_future.h. */
APR_DECLARE_OPTIONAL_FN(int, tpool_future_cancel,
                        (tpool_future_t * future, int interrupt));
/** As in tpool_future.h. */
APR_DECLARE_OPTIONAL_FN(void, tpool_future_release, (tpool_future_t * future));
/** As in tpool_interrupt.h. */
APR_DECLARE_OPTIONAL_FN(int, tpool_interrupted, (void));

/**
 * The rest of a handler. It has the request to itself, with `r->pool`, and
 * returns what a handler would, other than DECLINED and SUSPENDED.
 */
typedef int (*tpool_handler_fn)(request_rec *r, void *baton);

/**
 * Hand the rest of a request to a function on a pool. A handler returns this
 * call's result at once, and does not touch the request in between.
 *
 * Where the request can suspend, `fn` runs later on one of the pool's threads,
 * and the server's worker is free. Elsewhere it runs on this thread, after any
 * wait. If the pool rejects the request, `fn` is not called.
 * @param pool If NULL, `fn` is called at once.
 * @param baton It must outlast the handler: allocate it from `r->pool`.
 */
APR_DECLARE_OPTIONAL_FN(int, tpool_pool_continue,
                        (request_rec * r, tpool_pool_t *pool,
                         tpool_handler_fn fn, void *baton));

/** Hooks are added with APR_OPTIONAL_HOOK(tpool, name, ...). */
#define TPOOL_HOOK_DECLARE(type) type

/**
 * Choose a request's pool. It runs just before the handler, on the request's
 * thread, for subrequests and internal redirects too.
 * @param pool Holds the choice so far; set it to another pool, or to NULL.
 * @return OK to make that final, or DECLINED.
 */
APR_DECLARE_EXTERNAL_HOOK(tpool, TPOOL_HOOK, int, pool_choose,
                          (request_rec * r, tpool_pool_t **pool))

/**
 * A request has its place, and its handler is next, on this thread.
 * @return OK or DECLINED to go on; anything else ends the request with that.
 */
APR_DECLARE_EXTERNAL_HOOK(tpool, TPOOL_HOOK, int, pool_pre_handler,
                          (request_rec * r, tpool_pool_t *pool))

/**
 * The handler has returned `result` on this thread, and the place is still
 * held. It runs once for each run of `pool_pre_handler`.
 * @return OK or DECLINED.
 */
APR_DECLARE_EXTERNAL_HOOK(tpool, TPOOL_HOOK, int, pool_post_handler,
                          (request_rec * r, tpool_pool_t *pool, int result))

/**
 * A pool has rejected some work, or it has timed out or been abandoned. For a
 * request it runs on the request's thread, before the response. For a task `r`
 * is NULL, and it runs on any thread. It must not block.
 * @return OK or DECLINED.
 */
APR_DECLARE_EXTERNAL_HOOK(tpool, TPOOL_HOOK, int, pool_rejected,
                          (request_rec * r, tpool_pool_t *pool,
                           tpool_ticket_e reason))

/** The group, for ap_register_provider(), of TPoolRejectPolicy's names. */
#define TPOOL_POLICY_GROUP "tpool-reject-policy"
/** Its version. */
#define TPOOL_POLICY_VERSION "0"

/** A rejection policy. Register it in `register_hooks`. */
typedef struct {
    /**
     * Answer a request that the pool has rejected or timed out. It runs on the
     * request's thread, outside the limit, and so must be quick.
     * @return As a handler; DECLINED for the usual refusal.
     */
    int (*answer)(request_rec *r, tpool_pool_t *pool, tpool_ticket_e reason);
} tpool_policy_t;

#ifdef __cplusplus
}
#endif

#endif
