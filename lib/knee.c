/* SPDX-License-Identifier: Apache-2.0 */
/* Each guess says that run time is level up to its knee, and then grows in
 * proportion to the load (a backend that shares or queues) or to its square
 * (one that thrashes). It tracks its own unloaded time with a Kalman filter, so
 * no single lucky trial sets that. */
#include "knee.h"

#include <math.h>

/* The odds, in each trial, that the capacity or the work itself changes. */
#define KNEE_MOVES 0.04
#define WORK_CHANGES 0.005
#define BOTH_CHANGE 0.1 /* if the knee moves */

/* Variances, of logarithms. */
#define UNKNOWN 1e3
#define CHANGE 1.0
#define DRIFT 2e-4
#define MISFIT 1e-3 /* no real backend has so sharp a knee */

/* Past the knee, a change in capacity shows in the run time. That costs no
 * throughput unless the backend thrashes. */
#define SHARING_MARGIN 1.3
#define THRASHING_MARGIN 1.02

static int thrashes(int guess)
{
    return guess >= KNEE_PLACES;
}

/* As a logarithm. */
static double place_of(const knee_t *knee, int guess)
{
    return log(knee->most) * (guess % KNEE_PLACES) / (KNEE_PLACES - 1);
}

/* Where a knee moves to. A low one needs more proof: a limit that is too low
 * starves the sizer of the runs that would correct it. */
static double landing(int guess)
{
    int place = guess % KNEE_PLACES + 1;

    return (place == KNEE_PLACES ? 0.1 : 0)
           + 0.8 * place / (KNEE_PLACES * (KNEE_PLACES + 1));
}

void knee_start(knee_t *knee, double most)
{
    knee->most = most;
    for (int i = 0; i < KNEE_GUESSES; i++) {
        knee->guesses[i] =
            (guess_t){ .odds = 1.0 / KNEE_GUESSES, .doubt = UNKNOWN };
    }
}

/* One guess with the odds, the mean and the variance of several. */
static guess_t merge(const guess_t *parts, int count)
{
    guess_t all = { .odds = 1e-300 };

    for (int i = 0; i < count; i++) {
        all.odds += parts[i].odds;
        all.base += parts[i].odds * parts[i].base;
    }
    all.base /= all.odds;
    for (int i = 0; i < count; i++) {
        double off = parts[i].base - all.base;

        all.doubt += parts[i].odds / all.odds * (parts[i].doubt + off * off);
    }
    return all;
}

static guess_t weigh(guess_t guess, double odds, double base, double noise)
{
    double spread = guess.doubt + noise;
    double off = base - guess.base;

    guess.odds *= odds * exp(-off * off / (2 * spread)) / sqrt(spread);
    guess.base += off * guess.doubt / spread;
    guess.doubt = guess.doubt * noise / spread + DRIFT;
    return guess;
}

void knee_learn(knee_t *knee, double load, double run, double noise)
{
    guess_t slopes[] = { merge(knee->guesses, KNEE_PLACES),
                         merge(knee->guesses + KNEE_PLACES, KNEE_PLACES) };
    guess_t any = merge(slopes, 2);
    guess_t any_changed = { any.odds, any.base, any.doubt + CHANGE };
    double sum = 0;

    noise += MISFIT;
    for (int i = 0; i < KNEE_GUESSES; i++) {
        guess_t *guess = &knee->guesses[i];
        guess_t changed = { guess->odds, guess->base, guess->doubt + CHANGE };
        double past = fmax(log(load) - place_of(knee, i), 0);
        double base = log(run) - past * (1 + thrashes(i));
        /* A backend mostly keeps its nature when its capacity changes. */
        double moves =
            KNEE_MOVES * landing(i) * (0.1 + 1.8 * slopes[thrashes(i)].odds);
        guess_t ways[] = { weigh(*guess, 1, base, noise),
                           weigh(changed, WORK_CHANGES, base, noise),
                           weigh(any, moves, base, noise),
                           weigh(any_changed, moves * BOTH_CHANGE, base,
                                 noise) };

        *guess = merge(ways, 4);
        sum += guess->odds;
    }
    for (int i = 0; i < KNEE_GUESSES; i++) {
        knee->guesses[i].odds /= sum;
    }
}

double knee_odds_below(const knee_t *knee, double limit)
{
    const double margins[] = { log(limit / SHARING_MARGIN),
                               log(limit / THRASHING_MARGIN) };
    double odds = 0;

    for (int i = 0; i < KNEE_GUESSES; i++) {
        if (place_of(knee, i) < margins[thrashes(i)]) {
            odds += knee->guesses[i].odds;
        }
    }
    return odds;
}

double knee_limit(const knee_t *knee, double odds)
{
    double low = 1;
    double high = knee->most * SHARING_MARGIN;

    while (high > 1.005 * low) {
        double middle = sqrt(low * high);

        *(knee_odds_below(knee, middle) < odds ? &low : &high) = middle;
    }
    return high;
}
