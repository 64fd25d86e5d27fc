/* SPDX-License-Identifier: Apache-2.0 */
#include "compat.h"

#if !AP_MODULE_MAGIC_AT_LEAST(20120211, 122)

#include <stdlib.h>

typedef struct {
    apr_thread_start_t start;
    void *data;
} launch_t;

static _Thread_local apr_thread_t *current;

static void *APR_THREAD_FUNC enter(apr_thread_t *thread, void *arg)
{
    launch_t launch = *(launch_t *)arg;

    free(arg);
    current = thread;
    return launch.start(thread, launch.data);
}

apr_status_t compat_thread_create(apr_thread_t **thread, apr_threadattr_t *attr,
                                  apr_thread_start_t start, void *data,
                                  apr_pool_t *p)
{
    launch_t *launch = ap_malloc(sizeof(*launch));
    apr_status_t rv;

    *launch = (launch_t){ start, data };
    rv = apr_thread_create(thread, attr, enter, launch, p);
    if (rv != APR_SUCCESS) {
        free(launch);
    }
    return rv;
}

apr_thread_t *compat_thread_current(void)
{
    return current;
}

#endif
