/* SPDX-License-Identifier: Apache-2.0 */
#include "pace.h"

#define SHORTEST_PATIENCE 1e5
#define LONGEST_RETRY 300e6

static double least(double a, double b)
{
    return a < b ? a : b;
}

static double most(double a, double b)
{
    return a > b ? a : b;
}

static double timeout_of(const scene_t *scene)
{
    return scene->conf->queue_timeout < 0 ? 1e18
                                          : (double)scene->conf->queue_timeout;
}

static double time_to_drain(const pace_t *pace, const scene_t *scene,
                            double waiters)
{
    return waiters * pace->run / scene->limit;
}

void pace_ran(pace_t *pace, apr_interval_time_t ran)
{
    pace->run += (most((double)ran, 1) - pace->run) / (pace->run > 0 ? 16 : 1);
}

void pace_crowded(pace_t *pace, const scene_t *scene)
{
    if (!scene->waiting) {
        pace->since = pace->compared_at = scene->now;
        pace->excess = pace->earlier_excess = 0;
        pace->shrinking = pace->standing = 0;
    }
    pace->excess++;
}

void pace_started(pace_t *pace, apr_time_t now, int waited)
{
    pace->moved_at = now;
    pace->excess -= waited;
}

/* How long a queue may last before it counts as a standing backlog. */
static double patience(const pace_t *pace, const scene_t *scene)
{
    return least(most(2 * pace->run, SHORTEST_PATIENCE),
                 timeout_of(scene) / 10);
}

static int stands(const pace_t *pace, const scene_t *scene)
{
    return scene->conf->order == TPOOL_QUEUE_ADAPTIVE && scene->waiting
           && (pace->standing
               || (double)(scene->now - pace->since) > patience(pace, scene));
}

/* Whether a plain queue would by now be losing tickets. Until then this is a
 * burst, and none is shed. */
static int is_overloaded(const pace_t *pace, const scene_t *scene)
{
    return pace->excess > scene->conf->queue_size
           || time_to_drain(pace, scene, (double)pace->excess)
                  > timeout_of(scene);
}

int pace_newest_first(pace_t *pace, const scene_t *scene)
{
    double needed;

    if (!stands(pace, scene)) {
        return 0;
    }
    pace->standing = 1;
    if ((double)(scene->now - pace->compared_at) > 2 * patience(pace, scene)) {
        pace->shrinking = pace->excess < pace->earlier_excess;
        pace->earlier_excess = pace->excess;
        pace->compared_at = scene->now;
    }
    /* The oldest of a burst get their turn while there is still time. */
    needed = (double)(scene->now - scene->oldest)
             + time_to_drain(pace, scene, scene->waiting);
    return !pace->shrinking || needed < timeout_of(scene) / 2
           || is_overloaded(pace, scene);
}

apr_time_t pace_stale_before(const pace_t *pace, const scene_t *scene)
{
    return stands(pace, scene) && is_overloaded(pace, scene)
               ? scene->now - (apr_time_t)(2 * patience(pace, scene))
               : 0;
}

apr_interval_time_t pace_retry_after(pace_t *pace, const scene_t *scene)
{
    /* Multiples of the golden ratio spread evenly between 0 and 1. */
    double jitter =
        (double)(++pace->draws * APR_UINT64_C(0x9e3779b97f4a7c15)) / 0x1p64;
    double drain = time_to_drain(pace, scene, scene->waiting + 1.0);

    /* A queue that has stopped is likely to stand for as long again. */
    if (scene->running) {
        drain = most(drain, (double)(scene->now - pace->moved_at));
    }
    return (apr_interval_time_t)(least(most(drain, 1e6), LONGEST_RETRY)
                                 * (0.5 + jitter));
}

/* Work that never waits piles up less than it would behind the limit, so the
 * queue is a model: it drains as fast as the limit's places would drain it. */
tpool_ticket_e pace_rehearse(const pace_t *pace, shadow_t *shadow,
                             const scene_t *scene)
{
    double size = scene->conf->queue_size;
    double over = (double)scene->running - scene->limit;

    if (pace->run > 0) {
        shadow->waiting -=
            (double)(scene->now - shadow->at) * scene->limit / pace->run;
    }
    shadow->at = scene->now;
    shadow->waiting = least(most(most(shadow->waiting, over), 0), size);
    if (over < 0 && shadow->waiting < 1) {
        return TPOOL_TICKET_RUNNING;
    }
    if (shadow->waiting + 1 > size) {
        return TPOOL_TICKET_FULL;
    }
    if (time_to_drain(pace, scene, shadow->waiting) > timeout_of(scene)) {
        return TPOOL_TICKET_TIMED_OUT;
    }
    shadow->waiting++;
    return TPOOL_TICKET_WAITING;
}
