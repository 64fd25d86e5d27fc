/* SPDX-License-Identifier: Apache-2.0 */
#include "wait.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* A 32-bit system with a 64-bit time_t takes its timespec in another call. */
#ifdef SYS_futex_time64
#define FUTEX_CALL (sizeof(time_t) > 4 ? SYS_futex_time64 : SYS_futex)
#else
#define FUTEX_CALL SYS_futex
#endif

static int scoped(int operation, wait_scope_e scope)
{
    return scope == WAIT_PRIVATE ? operation | FUTEX_PRIVATE_FLAG : operation;
}

apr_time_t tpool_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return apr_time_make(now.tv_sec, now.tv_nsec / 1000);
}

apr_time_t wait_deadline(apr_interval_time_t timeout)
{
    apr_time_t now;

    if (timeout < 0) {
        return WAIT_NEVER;
    }
    now = tpool_now();
    return timeout >= WAIT_NEVER - now ? WAIT_NEVER : now + timeout;
}

apr_status_t wait_while(atomic_u32 *word, apr_uint32_t expected,
                        apr_time_t deadline, wait_scope_e scope)
{
    struct timespec until = { .tv_sec = (time_t)apr_time_sec(deadline),
                              .tv_nsec = (long)apr_time_usec(deadline) * 1000 };

    /* The bitset form takes an absolute time on the monotonic clock. */
    long rc = syscall(FUTEX_CALL, word, scoped(FUTEX_WAIT_BITSET, scope),
                      expected, deadline == WAIT_NEVER ? NULL : &until, NULL,
                      FUTEX_BITSET_MATCH_ANY);

    return rc < 0 && errno == ETIMEDOUT ? APR_TIMEUP : APR_SUCCESS;
}

void wait_wake(atomic_u32 *word, int count, wait_scope_e scope)
{
    syscall(FUTEX_CALL, word, scoped(FUTEX_WAKE, scope), count, NULL, NULL, 0);
}
