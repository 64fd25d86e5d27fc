/* SPDX-License-Identifier: Apache-2.0 */
/* The ways to wait that only libtpool and Java have. Each gives the mean
 * microseconds from submitting to having the result. Waits.java has the same.
 */
#include "trial.h"

#define FEW 4

typedef struct {
    tpool_t *tp;
    tpool_completions_t *completions;
    tpool_task_t tasks[FEW];
} fixture_t;

static task_t empty;

static double repeat(const trial_t *trial, void (*call)(const fixture_t *))
{
    fixture_t fixture = { .tp = start_tpool(trial->shape.workers,
                                            trial->shape.items,
                                            TPOOL_ORDER_FIFO, trial->p) };
    double calls = 0;
    double began;

    OK(tpool_completions_create(&fixture.completions, trial->p));
    for (int i = 0; i < FEW; i++) {
        fixture.tasks[i] = (tpool_task_t){ task_run, &empty };
    }
    began = now();
    do {
        call(&fixture);
        calls++;
    } while (now() < began + trial->seconds);
    return (now() - began) / calls * 1e6;
}

static void collect(tpool_future_t *future)
{
    OK(tpool_future_get(future, NULL, TPOOL_FOREVER));
    tpool_future_release(future);
}

static void await_step(const fixture_t *fixture)
{
    tpool_future_t *source;
    tpool_future_t *step;

    OK(tpool_submit(&source, fixture->tp, task_run, &empty));
    OK(tpool_future_then(&step, source, NULL, pass_on, NULL));
    tpool_future_release(source);
    collect(step);
}

static void await_completion(const fixture_t *fixture)
{
    tpool_future_t *future;

    OK(tpool_submit(&future, fixture->tp, task_run, &empty));
    OK(tpool_completions_add(fixture->completions, future));
    tpool_future_release(future);
    OK(tpool_completions_take(&future, fixture->completions, TPOOL_FOREVER));
    collect(future);
}

static void await_all(const fixture_t *fixture)
{
    tpool_future_t *futures[FEW];

    OK(tpool_invoke_all(futures, fixture->tp, fixture->tasks, FEW,
                        TPOOL_FOREVER));
    for (int i = 0; i < FEW; i++) {
        collect(futures[i]);
    }
}

static void await_any(const fixture_t *fixture)
{
    OK(tpool_invoke_any(NULL, fixture->tp, fixture->tasks, FEW, TPOOL_FOREVER));
}

static double step(const trial_t *trial)
{
    return repeat(trial, await_step);
}

static double completion(const trial_t *trial)
{
    return repeat(trial, await_completion);
}

static double all(const trial_t *trial)
{
    return repeat(trial, await_all);
}

static double any(const trial_t *trial)
{
    return repeat(trial, await_any);
}

const work_t wait_works[] = { { "wait-step", step },
                              { "wait-completion", completion },
                              { "wait-all", all },
                              { "wait-any", any },
                              { NULL, NULL } };
