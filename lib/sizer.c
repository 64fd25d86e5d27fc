/* SPDX-License-Identifier: Apache-2.0 */
/* The sizer measures in short trials, and after each sets the limit to the
 * knee's likeliest place. Now and then it tries a place that is less likely but
 * not ruled out, so it probes only as far and as often as there is doubt.
 *
 * It starts at the maximum, and stays there until it has cause to leave. */
#include "sizer.h"

#include <math.h>

/* The numbers here and in knee.c are fitted to the simulations of
 * tests/unit/test_sizer.c. */
#define SHORTEST_TRIAL 3e4
#define FEWEST_RUNS 8
#define RUNS_FOR_VARIETY 10
#define EARLY_TRIALS 30

#define PROBE_SPACING 6 /* trials */
#define PROBE_ODDS 0.08

/* As multiples of the limit. */
#define PROBE_UP 1.22
#define PROBE_DOWN 0.5
#define STEP_UP 1.35 /* after a first step of PROBE_UP */
#define STEP_DOWN 0.35

/* Without a queue, a place is often free just before the next arrival. */
#define PRESSED 0.85

static apr_uint32_t within(const tpool_budget_conf_t *conf, double limit)
{
    limit = fmax(limit, conf->min_running ? conf->min_running : 1);
    return (apr_uint32_t)fmin(limit + 0.5, conf->max_running);
}

apr_uint32_t sizer_start(sizer_t *sizer, const tpool_budget_conf_t *conf,
                         apr_uint32_t limit)
{
    int is_cut = limit && limit < sizer->knee.most;

    if (!limit || sizer->knee.most != conf->max_running) {
        *sizer = (sizer_t){ 0 };
        knee_start(&sizer->knee, conf->max_running);
    }
    return is_cut ? within(conf, limit) : conf->max_running;
}

void sizer_tick(sizer_t *sizer, apr_time_t now, double running)
{
    /* The clock is read before the lock is taken. */
    if (now > sizer->ticked) {
        double time = sizer->ticked ? (double)(now - sizer->ticked) : 0;

        sizer->trial.length += time;
        sizer->trial.busy += time * running;
        sizer->trial.crowded += time * running * running;
        sizer->ticked = now;
    }
}

/* Whether to cut a limit that the load does not reach. */
static int has_cause(const sizer_t *sizer, const scene_t *scene, double load)
{
    const trial_t *trial = &sizer->trial;

    /* A fixed number of clients never shows how a lighter load would run, so
     * doubt is cause enough, if the queue can hold them. */
    if (load - trial->busy / trial->length < 0.02
        && load < scene->conf->queue_size) {
        return knee_odds_below(&sizer->knee, 0.8 * load) > 0.2;
    }
    /* A few long runs raise both the load and the run time by chance. */
    return sizer->trials > PROBE_SPACING
           && knee_odds_below(&sizer->knee,
                              fmax(load / 1.5 - 2 * sqrt(load), 1))
                  > 0.99;
}

static double choose(const sizer_t *sizer, const scene_t *scene, double load)
{
    const knee_t *knee = &sizer->knee;
    double limit = scene->limit;
    double best = knee_limit(knee, 0.5);
    apr_uint64_t turn = sizer->trials % PROBE_SPACING;

    if (load < PRESSED * limit && !has_cause(sizer, scene, load)) {
        best = fmax(limit, knee_limit(knee, 1 - PROBE_ODDS));
    }
    else if (turn == 0) {
        best = fmin(knee_limit(knee, 1 - PROBE_ODDS), PROBE_UP * best);
    }
    else if (turn == PROBE_SPACING / 2) {
        best = fmax(knee_limit(knee, PROBE_ODDS), PROBE_DOWN * best);
    }
    return fmin(fmax(best, STEP_DOWN * fmin(load, limit)),
                (sizer->is_rising ? STEP_UP : PROBE_UP) * limit + 0.5);
}

/* Runs that have ended give the mean exactly if they are alike. If they vary,
 * the short ones end first, and the time spent per run is the fair measure. */
static double mean_run(const sizer_t *sizer)
{
    const trial_t *trial = &sizer->trial;
    double varied = fmin(2 * sizer->variety, 1);

    return (varied * trial->busy + (1 - varied) * trial->sum) / trial->runs;
}

static void learn(sizer_t *sizer, double load)
{
    const trial_t *trial = &sizer->trial;
    double variety =
        trial->squares * trial->runs / (2 * trial->sum * trial->sum);
    /* Where the two measures of the mean differ, both are in doubt. */
    double discord = log(trial->busy / trial->sum);

    /* Long runs are the last to show. What was learnt without them is wrong. */
    if (sizer->trials < EARLY_TRIALS && variety > 3 * sizer->variety + 0.5) {
        knee_start(&sizer->knee, sizer->knee.most);
        sizer->trials = 0;
    }
    sizer->trials++;
    sizer->variety +=
        (variety - sizer->variety) / fmin((double)sizer->trials, 8);
    sizer->last_mean = mean_run(sizer);
    knee_learn(&sizer->knee, load, sizer->last_mean,
               fmax(variety, sizer->variety) / trial->runs
                   + 0.3 * fmin(sizer->variety, 1) * discord * discord);
}

static apr_uint32_t conclude(sizer_t *sizer, const scene_t *scene)
{
    double load = sizer->trial.crowded / sizer->trial.busy;
    apr_uint32_t limit;

    learn(sizer, load);
    limit = within(scene->conf, choose(sizer, scene, load));
    /* Runs that began under another load say little about this one. */
    if (fabs(log((double)limit / scene->limit))
        > 0.1 * fmin(sizer->variety, 1)) {
        double next = fmin(limit, STEP_UP * load);

        sizer->settling =
            (apr_uint32_t)(fmax(scene->running, next)
                           + sizer->variety * fabs(next - load) / 2);
    }
    sizer->is_rising = limit > scene->limit;
    return limit;
}

/* A trial that goes far slower than the last has told enough. */
static int is_over(const sizer_t *sizer, const scene_t *scene)
{
    const trial_t *trial = &sizer->trial;
    double enough =
        fmax(FEWEST_RUNS + RUNS_FOR_VARIETY * sizer->variety, scene->running);

    return trial->runs >= FEWEST_RUNS && trial->length >= SHORTEST_TRIAL
           && trial->busy > 0
           && (trial->runs >= enough
               || (sizer->trials
                   && trial->busy > 3 * enough * sizer->last_mean));
}

apr_uint32_t sizer_ran(sizer_t *sizer, const scene_t *scene,
                       apr_interval_time_t ran)
{
    trial_t *trial = &sizer->trial;
    double time = fmax((double)ran, 1);
    apr_uint32_t limit = scene->limit;

    trial->runs++;
    trial->sum += time;
    trial->squares += trial->runs > 1 ? pow(time - sizer->last_run, 2) : 0;
    sizer->last_run = time;
    if (sizer->settling) {
        sizer->settling--;
    }
    else if (!is_over(sizer, scene)) {
        return limit;
    }
    else {
        limit = conclude(sizer, scene);
    }
    *trial = (trial_t){ 0 };
    return limit;
}
