/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Usage: await FILE MILLISECONDS
 * Look for a file every 10 ms, and give up after a time.
 */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <apr_strings.h>
#include <tpool.h>

#include "example.h"

/* A series goes on for as long as its runs succeed. */
static apr_status_t confirm_absent(void *name, void **result)
{
    (void)result;
    if (access(name, F_OK) == 0) {
        return APR_EEXIST;
    }
    return errno == ENOENT ? APR_SUCCESS : errno;
}

int main(int argc, char **argv)
{
    apr_pool_t *p = start();
    tpool_conf_t conf = tpool_conf_single();
    char *rest = NULL;
    apr_int64_t limit = argc == 3 ? apr_strtoi64(argv[2], &rest, 10) : 0;
    tpool_scheduler_t *scheduler;
    tpool_future_t *series;
    apr_status_t status;
    tpool_t *tp;

    if (limit <= 0 || limit > APR_INT32_MAX || *rest) {
        fputs("usage: await FILE MILLISECONDS\n", stderr);
        apr_terminate();
        return EXIT_FAILURE;
    }
    must(tpool_create(&tp, &conf, p), "making the pool");
    must(tpool_scheduler_create(&scheduler, tp, NULL, p),
         "making the scheduler");
    must(tpool_schedule_with_fixed_delay(&series, scheduler, confirm_absent,
                                         argv[1], 0, apr_time_from_msec(10)),
         "scheduling");
    must(tpool_future_timeout(series, scheduler, apr_time_from_msec(limit)),
         "setting the timeout");

    status = tpool_future_get(series, NULL, TPOOL_FOREVER);
    if (status == APR_EEXIST) {
        printf("%s is there\n", argv[1]);
    }
    else if (status == APR_ETIMEDOUT) {
        printf("%s did not appear\n", argv[1]);
    }
    else {
        report(status, argv[1]);
    }
    tpool_future_release(series);
    apr_terminate();
    return status == APR_EEXIST ? EXIT_SUCCESS : EXIT_FAILURE;
}
