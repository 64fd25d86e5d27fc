/* SPDX-License-Identifier: Apache-2.0 */
#include "tpool_base.h"

#include <apr_strings.h>

char *tpool_strerror(apr_status_t status, char *buf, apr_size_t size)
{
    const char *text;

    switch (status) {
    case TPOOL_EREJECTED:
        text = "The task was rejected";
        break;
    case TPOOL_ECANCELLED:
        text = "The task was cancelled";
        break;
    case TPOOL_EINTERRUPTED:
        text = "The wait was interrupted";
        break;
    case TPOOL_EEXITED:
        text = "The task ended its thread";
        break;
    default:
        return apr_strerror(status, buf, size);
    }
    apr_cpystrn(buf, text, size);
    return buf;
}

const char *tpool_reason_name(tpool_reason_e reason)
{
    static const char *const names[TPOOL_REASON_COUNT] = {
        [TPOOL_REASON_NONE] = "none",
        [TPOOL_REASON_FULL] = "full",
        [TPOOL_REASON_SHUTDOWN] = "shutdown",
        [TPOOL_REASON_NO_THREAD] = "no_thread",
        [TPOOL_REASON_NO_MEMORY] = "no_memory",
        [TPOOL_REASON_EVICTED] = "evicted",
        [TPOOL_REASON_EXPIRED] = "expired",
        [TPOOL_REASON_STOPPED] = "stopped",
        [TPOOL_REASON_CANCELLED] = "cancelled",
    };

    return (unsigned)reason < TPOOL_REASON_COUNT ? names[reason] : "unknown";
}
