/* SPDX-License-Identifier: Apache-2.0 */
#include "helpers.h"

#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

/* These two replace the C library's in the whole program, so that a test can
 * step the wall clock without touching the machine's. A timed wait that follows
 * the wall clock then ends at once, or an hour late. */
static atomic_int step_seconds;

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
TPOOL_API int clock_gettime(clockid_t clock, struct timespec *now)
{
    long status = syscall(SYS_clock_gettime, clock, now);

    if (clock == CLOCK_REALTIME) {
        now->tv_sec += step_seconds;
    }
    return (int)status;
}

TPOOL_API int gettimeofday(struct timeval *now, void *zone)
{
    struct timespec exact;

    (void)zone;
    clock_gettime(CLOCK_REALTIME, &exact);
    *now = (struct timeval){ exact.tv_sec, exact.tv_nsec / 1000 };
    return 0;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

#define WAIT apr_time_from_sec(1)

static apr_status_t step_back(void *arg, void **result)
{
    *result = arg;
    tpool_sleep(WAIT / 5);
    step_seconds = -step_seconds;
    return APR_SUCCESS;
}

static void waits_ignore_steps_of_the_wall_clock(void)
{
    tpool_t *tp = start(sized(1, 1, 1));
    tpool_future_t *never;

    EXPECT_OK(tpool_future_create(&never, task_echo, NULL));
    for (int hours = -1; hours <= 1; hours += 2) {
        apr_time_t wall = apr_time_now();
        apr_time_t began = tpool_now();
        tpool_future_t *stepper;

        step_seconds = hours * 3600;
        CU_ASSERT((apr_time_now() - wall) * hours > apr_time_from_sec(3000));
        stepper = submit(tp, step_back, NULL);
        EXPECT(tpool_future_get(never, NULL, WAIT), APR_TIMEUP);
        CU_ASSERT(tpool_now() - began >= WAIT
                  && tpool_now() - began < PATIENCE);
        EXPECT_OK(outcome(stepper));
        step_seconds = 0;
    }
    tpool_future_release(never);
}

static void timers_ignore_steps_of_the_wall_clock(void)
{
    tpool_scheduler_t *scheduler;

    EXPECT_OK(tpool_scheduler_create(&scheduler, start(sized(1, 1, 2)), NULL,
                                     test_pool));
    for (int hours = -1; hours <= 1; hours += 2) {
        apr_time_t began = tpool_now();
        tpool_future_t *timer;

        step_seconds = hours * 3600;
        EXPECT_OK(tpool_schedule(NULL, scheduler, step_back, NULL, 0));
        EXPECT_OK(tpool_schedule(&timer, scheduler, task_echo, NULL, WAIT));
        EXPECT_OK(outcome(timer));
        CU_ASSERT(tpool_now() - began >= WAIT);
        tpool_future_release(timer);
        step_seconds = 0;
    }
}

SUITE(clock, TEST(waits_ignore_steps_of_the_wall_clock),
      TEST(timers_ignore_steps_of_the_wall_clock));
