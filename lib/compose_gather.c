/* SPDX-License-Identifier: Apache-2.0 */
/* Futures with many sources: all-of and any-of. */
#include "compose_link.h"
#include "tpool_compose.h"

#include <stddef.h>
#include <stdlib.h>

/* Sorts after every failure, and its low half is APR_SUCCESS. */
#define NO_FAILURE ((apr_uint64_t)APR_UINT32_MAX << 32)

typedef struct {
    dependent_t dependent;
    atomic_u64 failure; /* the lowest index that failed, above its status */
    atomic_u32 awaited;
    apr_uint32_t count;
    link_t links[];
} gather_t;

static gather_t *owner_of(link_t *link)
{
    return (gather_t *)((char *)(link - link->index)
                        - offsetof(gather_t, links));
}

static void notify_any(listener_t *listener, tpool_future_t *source)
{
    link_t *link = (link_t *)listener;
    tpool_future_t *future = &owner_of(link)->dependent.future;

    link_arrive(link, future);
    dependent_pass_on(future, source->status, source->result);
    tpool_future_release(future);
}

static void note_failure(gather_t *gather, apr_uint64_t failure)
{
    apr_uint64_t lowest = LOAD(&gather->failure, relaxed);

    while (failure < lowest
           && !CAS(&gather->failure, &lowest, failure, relaxed, relaxed)) {
    }
}

static void notify_all(listener_t *listener, tpool_future_t *source)
{
    link_t *link = (link_t *)listener;
    gather_t *gather = owner_of(link);

    link_arrive(link, &gather->dependent.future);
    if (source->status != APR_SUCCESS) {
        note_failure(gather, (apr_uint64_t)link->index << 32
                                 | (apr_uint32_t)source->status);
    }
    /* Acq_rel: pairs with itself, so that the last sees what all have done. */
    if (FETCH_SUB(&gather->awaited, 1, acq_rel) == 1) {
        apr_uint32_t status = (apr_uint32_t)LOAD(&gather->failure, relaxed);

        dependent_pass_on(&gather->dependent.future, (apr_status_t)status,
                          NULL);
    }
    tpool_future_release(&gather->dependent.future);
}

static void detach_all(listener_t *listener, tpool_future_t *future)
{
    gather_t *gather = (gather_t *)future;

    (void)listener;
    for (apr_uint32_t i = 0; i < gather->count; i++) {
        link_detach(&gather->links[i], future);
    }
}

static apr_status_t
gather_sources(tpool_future_t **future, tpool_future_t *const *sources,
               apr_size_t count, void (*notify)(listener_t *, tpool_future_t *))
{
    gather_t *gather;
    bool spin = false;

    *future = NULL;
    if (count > TPOOL_MAX_SOURCES || (count > 0 && !sources)) {
        return APR_EINVAL;
    }
    for (apr_size_t i = 0; i < count; i++) {
        if (!sources[i]) {
            return APR_EINVAL;
        }
        /* A waiter for all would spin on a core that the last of them needs. */
        spin = spin || (notify == notify_any && sources[i]->spin);
    }
    gather = malloc(sizeof(*gather) + count * sizeof(link_t));
    if (!gather) {
        return APR_ENOMEM;
    }
    *gather = (gather_t){
        .dependent = { .future = { .word = FUTURE_LOOSE,
                                   .references = (apr_uint32_t)count + 1,
                                   .spin = spin },
                       .ended = { .notify = detach_all } },
        .failure = NO_FAILURE,
        .awaited = (apr_uint32_t)count,
        .count = (apr_uint32_t)count
    };
    for (apr_uint32_t i = 0; i < count; i++) {
        link_t *link = &gather->links[i];

        *link = (link_t){ .listener = { .notify = notify }, .index = i };
        if (!link_attach(link, sources[i])) {
            notify(&link->listener, sources[i]);
        }
    }
    *future = &gather->dependent.future;
    /* Only now may the links be detached. */
    if (!future_listen(*future, &gather->dependent.ended)) {
        detach_all(NULL, *future);
    }
    return APR_SUCCESS;
}

apr_status_t tpool_future_all(tpool_future_t **future,
                              tpool_future_t *const *sources, apr_size_t count)
{
    apr_status_t status = gather_sources(future, sources, count, notify_all);

    if (status == APR_SUCCESS && count == 0) {
        future_complete(*future, APR_SUCCESS, NULL);
    }
    return status;
}

apr_status_t tpool_future_any(tpool_future_t **future,
                              tpool_future_t *const *sources, apr_size_t count)
{
    if (count == 0) {
        *future = NULL;
        return APR_EINVAL;
    }
    return gather_sources(future, sources, count, notify_any);
}
