/* SPDX-License-Identifier: Apache-2.0 */
/* What the module uses of httpd that 2.4.49, the oldest it builds for, lacks.
 */
#ifndef TPOOL_COMPAT_H
#define TPOOL_COMPAT_H

#include <httpd.h>

#include <apr_optional.h>
#include <apr_thread_proc.h>

/* 2.4.53 */
#if !AP_MODULE_MAGIC_AT_LEAST(20120211, 122)
apr_status_t compat_thread_create(apr_thread_t **thread, apr_threadattr_t *attr,
                                  apr_thread_start_t start, void *data,
                                  apr_pool_t *p);
apr_thread_t *compat_thread_current(void);
#define ap_thread_create compat_thread_create
#define ap_thread_current compat_thread_current
#endif

/* 2.4.55 */
#if AP_MODULE_MAGIC_AT_LEAST(20120211, 125)
#include <mod_http2.h>
#else
APR_DECLARE_OPTIONAL_FN(void, http2_get_num_workers,
                        (server_rec * s, int *min, int *max));
#endif

/* 2.4.63. An older httpd never sets this state, but it may be upgraded under a
 * module that is not rebuilt. */
#if !AP_MODULE_MAGIC_AT_LEAST(20120211, 135)
#define CONN_STATE_ASYNC_WAITIO (CONN_STATE_LINGER_SHORT + 1)
#endif

#endif
