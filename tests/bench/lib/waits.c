/* SPDX-License-Identifier: Apache-2.0 */
/* The ways to wait that only libtpool and Java have. Each gives the mean
 * microseconds that a call and its wait take. Waits.java has the same. */
#include "trial.h"

#define FEW 4

typedef struct {
    tpool_t *tp;
    tpool_completions_t *completions;
    tpool_task_t tasks[FEW];
} fixture_t;

static task_t empty;

static double repeat_in(tpool_t *tp, const trial_t *trial,
                        void (*call)(const fixture_t *))
{
    fixture_t fixture = { .tp = tp };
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

static double repeat(const trial_t *trial, void (*call)(const fixture_t *))
{
    return repeat_in(start_tpool(trial->shape.workers, trial->shape.items,
                                 TPOOL_ORDER_FIFO, trial->p),
                     trial, call);
}

static void await_worker(const fixture_t *fixture)
{
    OK(tpool_execute(fixture->tp, task_run, &empty));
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

static double hand_off(const trial_t *trial)
{
    tpool_t *tp =
        start_tpool(trial->shape.workers, 0, TPOOL_ORDER_FIFO, trial->p);
    tpool_conf_t conf;

    tpool_conf_get(tp, &conf);
    conf.reject = TPOOL_REJECT_BLOCK;
    conf.block_timeout = TPOOL_FOREVER;
    OK(tpool_conf_set(tp, &conf));
    return repeat_in(tp, trial, await_worker);
}

const work_t wait_works[] = {
    { "wait-step", step },    { "wait-completion", completion },
    { "wait-all", all },      { "wait-any", any },
    { "hand-off", hand_off }, { NULL, NULL }
};
