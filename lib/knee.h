/* SPDX-License-Identifier: Apache-2.0 */
/* The knee: how many runs at once a backend takes before they slow down.
 *
 * One noisy trial says little, so this keeps the odds of every possible knee,
 * and each trial shifts them by Bayes' rule. */
#ifndef TPOOL_KNEE_H
#define TPOOL_KNEE_H

#define KNEE_PLACES 96
#define KNEE_GUESSES (2 * KNEE_PLACES)

/* One place for the knee, and one slope past it. */
typedef struct {
    double odds;
    double base;  /* the logarithm of the unloaded run time, if this is right */
    double doubt; /* the variance of `base` */
} guess_t;

typedef struct {
    double most; /* the last place, which stands for no knee at all */
    guess_t guesses[KNEE_GUESSES];
} knee_t;

/* Know nothing. */
void knee_start(knee_t *knee, double most);

/* With `load` running at once, the mean run time was `run`. `noise` is the
 * variance of its logarithm. */
void knee_learn(knee_t *knee, double load, double run, double noise);

/* The odds that the best limit is below `limit`. */
double knee_odds_below(const knee_t *knee, double limit);

/* The reverse: the limit below which the best one lies with these odds. */
double knee_limit(const knee_t *knee, double odds);

#endif
