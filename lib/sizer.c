/* SPDX-License-Identifier: Apache-2.0 */
/* Below a backend's capacity, run time is level and throughput follows the
 * limit. Above it, only run time grows. So the sizer tries a limit, compares
 * the mean run time with the unloaded one, and steps up, holds or steps down.
 *
 * The unloaded time is itself in doubt, in two ways. It may have been measured
 * under load, so a probe now and then tries a lower limit. And the work may
 * have become slower whatever the load, which shows when stepping down does not
 * help. */
#include "sizer.h"

#include <math.h>

#define FIRST_LIMIT 16

/* Run time, as a multiple of the unloaded one. */
#define GROW_BELOW 1.05
#define AIM 1.1
#define SHRINK_ABOVE 1.2

/* A trial ends once its mean is this exact, or it has lasted long. */
#define EXACT 0.03
#define FEWEST_RUNS 10
#define SHORT_TRIAL apr_time_from_msec(50)
#define LONG_TRIAL apr_time_from_msec(700)

#define PROBE_DEPTH 0.7
#define PROBE_TRIALS 20
#define PROBE_SPACING apr_time_from_sec(5)

static apr_uint32_t within(const tpool_budget_conf_t *conf, double limit)
{
    limit = fmax(limit, conf->min_running ? conf->min_running : 1);
    return (apr_uint32_t)fmin(limit + 0.5, conf->max_running);
}

apr_uint32_t sizer_start(sizer_t *sizer, const tpool_budget_conf_t *conf,
                         apr_uint32_t limit)
{
    if (!limit) {
        *sizer = (sizer_t){ 0 };
    }
    return within(conf, limit ? limit : FIRST_LIMIT);
}

static double grow(sizer_t *sizer, apr_uint32_t limit)
{
    sizer->growth = fmin(fmax(2 * sizer->growth, 0.1), 0.5);
    return limit + fmax(1, limit * sizer->growth);
}

static double shrink(sizer_t *sizer, const scene_t *scene, double run)
{
    double limit = scene->limit;
    double before = sizer->high_limit;
    int is_new = !sizer->high_limit || run > SHRINK_ABOVE * sizer->high_run;
    int is_far =
        limit <= PROBE_DEPTH * before || scene->limit == within(scene->conf, 0);

    sizer->growth = 0;
    if (is_far && !is_new && run > sizer->high_run * cbrt(limit / before)) {
        /* The load is not the cause. A probe will check this soon. */
        sizer->base = run;
        sizer->high_limit = sizer->probe_in = 0;
        sizer->probe_at = 0;
        return before;
    }
    if (is_new || is_far) {
        sizer->high_limit = scene->limit;
        sizer->high_run = run;
    }
    return fmin(limit - 1, limit * fmax(0.5, AIM * sizer->base / run));
}

static double end_probe(sizer_t *sizer, const scene_t *scene, int was_faster)
{
    apr_uint32_t before = sizer->probed_from;

    sizer->probed_from = 0;
    if (was_faster) {
        return scene->limit;
    }
    sizer->probe_in = PROBE_TRIALS;
    sizer->probe_at = scene->now + PROBE_SPACING;
    return before;
}

/* `error` is the standard error of `run`. */
static double conclude(sizer_t *sizer, const scene_t *scene, double run,
                       double error)
{
    int was_faster = (run + error) * AIM < sizer->base;
    int probes = !sizer->probe_in && scene->now >= sizer->probe_at;

    if (sizer->base == 0) {
        sizer->base = run + error;
    }
    sizer->base = fmin(sizer->base, run + 2 * error);
    sizer->probe_in -= sizer->probe_in > 0;
    if (sizer->probed_from) {
        return end_probe(sizer, scene, was_faster);
    }
    if (sizer->pressed < sizer->runs / 2) {
        sizer->high_limit = 0;
        return scene->limit;
    }
    if (run - error > SHRINK_ABOVE * sizer->base) {
        return shrink(sizer, scene, run);
    }
    sizer->high_limit = 0;
    if (run - error < GROW_BELOW * sizer->base
        && scene->limit < scene->conf->max_running) {
        return grow(sizer, scene->limit);
    }
    sizer->growth = 0;
    if (probes) {
        sizer->probed_from = scene->limit;
        return fmin(scene->limit - 1, scene->limit * PROBE_DEPTH);
    }
    return scene->limit;
}

static int is_clear(const sizer_t *sizer, const scene_t *scene, double run,
                    double error)
{
    int is_long = scene->now - sizer->began >= LONG_TRIAL;

    return error <= (is_long ? 3 : 1) * EXACT * run
           || (sizer->base > 0 && run - 3 * error > 1.5 * sizer->base);
}

apr_uint32_t sizer_ran(sizer_t *sizer, const scene_t *scene,
                       apr_interval_time_t ran)
{
    double time = fmax((double)ran, 1);
    apr_uint32_t limit;
    double run;
    double error;

    if (sizer->settling) {
        sizer->settling--;
        return scene->limit;
    }
    if (sizer->runs++ == 0) {
        sizer->began = scene->now;
    }
    sizer->sum += time;
    sizer->squares += time * time;
    /* Without a queue, a place is often free just before the next arrival. */
    sizer->pressed += scene->running >= 0.8 * scene->limit;
    if (sizer->runs < fmax(scene->limit, FEWEST_RUNS)
        || scene->now - sizer->began < SHORT_TRIAL) {
        return scene->limit;
    }
    run = sizer->sum / sizer->runs;
    error =
        sqrt(fmax(sizer->squares / sizer->runs - run * run, 0) / sizer->runs);
    if (!is_clear(sizer, scene, run, error)) {
        return scene->limit;
    }
    limit = within(scene->conf, conclude(sizer, scene, run, error));
    if (limit != scene->limit) {
        sizer->settling = limit > scene->limit ? limit : scene->limit;
    }
    sizer->runs = sizer->sum = sizer->squares = 0;
    sizer->pressed = 0;
    return limit;
}
