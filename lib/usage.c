/* SPDX-License-Identifier: Apache-2.0 */
#include "usage.h"

#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* Without this, threads that queue for the processors would look as if they
 * waited for I/O. It stays at zero where there is no /proc, as in a chroot. */
static apr_interval_time_t time_runnable(void)
{
    int file = open("/proc/thread-self/schedstat", O_RDONLY | O_CLOEXEC);
    char line[80] = "";
    ssize_t length = 0;

    if (file >= 0) {
        length = read(file, line, sizeof(line) - 1);
        close(file);
    }
    return length > 0 ? strtoll(line + strcspn(line, " "), NULL, 10) / 1000 : 0;
}

apr_uint32_t usage_processors(void)
{
    cpu_set_t set;

    /* It fails only if there are more than a set holds. */
    return sched_getaffinity(0, sizeof(set), &set) == 0
               ? (apr_uint32_t)CPU_COUNT(&set)
               : CPU_SETSIZE;
}

void usage_read(tpool_usage_t *usage)
{
    struct timespec computing;

    /* Reading this clock makes the kernel end a used-up time slice. The wait
     * that follows must be in both of the later readings, or it looks like I/O.
     */
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &computing);
    usage->computing =
        apr_time_make(computing.tv_sec, computing.tv_nsec / 1000);
    usage->runnable = time_runnable();
    usage->at = tpool_now();
}

static apr_uint64_t positive(apr_interval_time_t time)
{
    return time > 0 ? (apr_uint64_t)time : 0;
}

void usage_add(tpool_traffic_t *traffic, const tpool_usage_t *start,
               const tpool_usage_t *end)
{
    apr_interval_time_t computing = end->computing - start->computing;
    apr_interval_time_t runnable = end->runnable - start->runnable;

    traffic->samples++;
    traffic->computing += positive(computing);
    traffic->runnable += positive(runnable);
    traffic->blocked += positive(end->at - start->at - computing - runnable);
}
