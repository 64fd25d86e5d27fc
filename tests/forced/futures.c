/* SPDX-License-Identifier: Apache-2.0 */
/* Races of completion, cancellation, waiters and dependents. */
#include "scenario.h"

static int cancels;
static int calls;
static int unblocked;
static tpool_promise_t *promises[2];

static void *cancel(void *future)
{
    dawdle();
    if (tpool_future_cancel(future, (int)pick(2))) {
        cancels++;
    }
    tpool_future_release(future);
    return NULL;
}

static void call_back(tpool_future_t *future, void *baton)
{
    (void)baton;
    CHECK(tpool_future_state(future) != TPOOL_FUTURE_PENDING);
    count_up(&calls);
}

static void *watch(void *future)
{
    MUST(tpool_future_on_complete(future, call_back, NULL));
    tpool_future_get(future, NULL, pick(20));
    collect(future);
    return NULL;
}

static apr_status_t expect_peace(void *unused, void **result)
{
    *result = unused;
    CHECK(!tpool_interrupted() && tpool_sleep(5) == APR_SUCCESS);
    return APR_SUCCESS;
}

void a_future_is_cancelled_or_completed_but_not_both(void)
{
    tpool_t *tp = pool_make(any_conf());
    chore_t *chore = chore_make();
    tpool_future_t *future;
    tpool_future_t *next;
    void *result;
    apr_status_t status;

    cancels = calls = 0;
    MUST(tpool_submit(&future, tp, chore_run, chore));
    rival(cancel, tpool_future_retain(future));
    rival(cancel, tpool_future_retain(future));
    rival(watch, tpool_future_retain(future));
    MUST(tpool_submit(&next, tp, expect_peace, NULL));
    status = tpool_future_get(future, &result, TPOOL_FOREVER);
    tpool_future_release(future);
    CHECK(collect(next) == APR_SUCCESS);
    rivals_join();
    pool_finish(tp);
    CHECK(calls == 1 && cancels == (status == TPOOL_ECANCELLED));
    CHECK(cancels ? !result : status == APR_SUCCESS && result == chore);
}

static void unblock(void *baton)
{
    (void)baton;
    count_up(&unblocked);
}

static apr_status_t doze_armed(void *chore, void **result)
{
    CHECK(tpool_on_interrupt(unblock, NULL) == APR_SUCCESS);
    CHECK(chore_doze(chore, result) == TPOOL_EINTERRUPTED);
    count_await(&unblocked, 1);
    CHECK(tpool_on_interrupt(NULL, NULL) == APR_SUCCESS && unblocked == 1);
    return APR_SUCCESS;
}

static void *run(void *future)
{
    tpool_future_run(future);
    tpool_future_release(future);
    return NULL;
}

void an_interrupt_reaches_the_one_thread_that_runs_a_task(void)
{
    chore_t *chore = chore_make();
    tpool_future_t *future;

    unblocked = 0;
    MUST(tpool_future_create(&future, doze_armed, chore));
    rival(run, tpool_future_retain(future));
    rival(run, tpool_future_retain(future));
    dawdle();
    CHECK(tpool_future_cancel(future, 1));
    chore->kept = tpool_future_state(future) == TPOOL_FUTURE_CANCELLED;
    CHECK(!chore->kept
          || tpool_future_reason(future) == TPOOL_REASON_CANCELLED);
    tpool_future_release(future);
    rivals_join();
}

static apr_status_t echo(void *arg, void **result)
{
    *result = arg;
    dawdle();
    return arg ? APR_SUCCESS : APR_EGENERAL;
}

void invoking_ends_with_every_task_settled(void)
{
    tpool_t *tp = pool_make(any_conf());
    tpool_task_t tasks[] = { { echo, NULL }, { echo, tp }, { echo, NULL } };
    apr_interval_time_t timeout = pick(2) ? TPOOL_FOREVER : 100;
    tpool_future_t *futures[3];
    void *result;
    apr_status_t status = tpool_invoke_all(futures, tp, tasks, 3, timeout);

    CHECK(!status || excused(status) || (status == APR_TIMEUP && timeout > 0));
    for (int i = 0; i < 3; i++) {
        CHECK(futures[i]
                  ? tpool_future_state(futures[i]) != TPOOL_FUTURE_PENDING
                  : status == APR_ENOMEM);
        tpool_future_release(futures[i]);
    }
    status = tpool_invoke_any(&result, tp, tasks, 3, TPOOL_FOREVER);
    CHECK(status == APR_SUCCESS ? result == tp : faulted() && !result);
    pool_finish(tp);
}

static void *settle(void *promise)
{
    dawdle();
    if (pick(4)) {
        tpool_promise_complete(promise, promise);
    }
    else if (pick(2)) {
        tpool_promise_fail(promise, APR_EGENERAL);
    }
    tpool_promise_release(promise);
    return NULL;
}

/* Two futures, which rivals are about to settle in any way. */
static void promise_two(tpool_future_t **futures)
{
    for (int i = 0; i < 2; i++) {
        MUST(tpool_promise_create(&promises[i], &futures[i]));
        rival(settle, promises[i]);
    }
}

void completions_deliver_each_future_or_outlive_their_pool(void)
{
    apr_pool_t *own = memory_make();
    tpool_completions_t *queue;
    tpool_future_t *futures[2];
    bool drain = pick(2);

    MUST(tpool_completions_create(&queue, own));
    promise_two(futures);
    for (int i = 0; i < 2; i++) {
        MUST(tpool_completions_add(queue, futures[i]));
        tpool_future_release(futures[i]);
    }
    tpool_completions_close(queue);
    for (int i = 0; drain && i < 3; i++) {
        CHECK(tpool_completions_take(futures, queue, TPOOL_FOREVER)
              == (i < 2 ? APR_SUCCESS : APR_EOF));
        tpool_future_release(futures[0]);
    }
    apr_pool_destroy(own);
    rivals_join();
}

static apr_status_t pass_on(void *baton, void *value, void **result)
{
    (void)baton;
    *result = value;
    return APR_SUCCESS;
}

static apr_status_t go_on_with(void *other, void *value, tpool_future_t **next)
{
    (void)value;
    *next = tpool_future_retain(other);
    return APR_SUCCESS;
}

static apr_status_t forgive(void *baton, apr_status_t status, void *value,
                            void **result)
{
    (void)status;
    return pass_on(baton, value, result);
}

static tpool_future_t *any_step(tpool_future_t *source, tpool_t *tp,
                                tpool_future_t *other)
{
    tpool_future_t *step;

    switch (pick(4)) {
    case 0:
        MUST(tpool_future_then(&step, source, tp, pass_on, NULL));
        break;
    case 1:
        MUST(tpool_future_compose(&step, source, tp, go_on_with, other));
        break;
    case 2:
        MUST(tpool_future_recover(&step, source, tp, forgive, NULL));
        break;
    default:
        MUST(tpool_future_handle(&step, source, tp, forgive, NULL));
    }
    return step;
}

void a_chain_ends_whatever_is_cancelled(void)
{
    tpool_conf_t conf = any_conf();
    tpool_future_t *sources[2];
    tpool_future_t *last;
    tpool_t *tp;

    conf.reject = (tpool_reject_e)pick(TPOOL_REJECT_BLOCK);
    tp = pool_make(conf);
    promise_two(sources);
    last = sources[0];
    for (int i = 0; i < 3; i++) {
        tpool_future_t *step = any_step(last, pick(2) ? tp : NULL, sources[1]);

        tpool_future_release(last);
        last = step;
        if (pick(4) == 0) {
            rival(cancel, tpool_future_retain(step));
        }
    }
    collect(last);
    rivals_join();
    pool_finish(tp);
    tpool_future_release(sources[1]);
}

static apr_status_t count_call(void *runs, void *value, void **result)
{
    ++*(int *)runs;
    return pass_on(NULL, value, result);
}

void released_steps_run_once_unless_one_is_cancelled(void)
{
    tpool_t *tp = pool_make(any_conf());
    tpool_t *where = pick(2) ? tp : NULL;
    tpool_future_t *steps[5];
    tpool_promise_t *promise;
    unsigned victim = 1 + pick(4);
    int runs[5] = { 0 };
    unsigned first_barred;
    bool spared;

    MUST(tpool_promise_create(&promise, &steps[0]));
    for (unsigned i = 1; i < 5; i++) {
        MUST(tpool_future_then(&steps[i], steps[i - 1], where, count_call,
                               &runs[i]));
    }
    tpool_future_retain(steps[4]);
    for (unsigned i = 0; i < 5; i++) {
        if (i != victim) {
            tpool_future_release(steps[i]);
        }
    }
    rival(settle, promise);
    dawdle();
    spared = !tpool_future_cancel(steps[victim], (int)pick(2));
    /* The victim may be under way, unless the step before it has yet to run. */
    first_barred = victim + (victim == 1 || runs[victim - 1]);
    tpool_future_release(steps[victim]);
    CHECK(collect(steps[4]) == TPOOL_ECANCELLED || spared);
    rivals_join();
    pool_finish(tp);
    for (unsigned i = 2; i < 5; i++) {
        CHECK(runs[i] <= runs[i - 1] && runs[1] <= 1);
        CHECK(spared || i < first_barred || !runs[i]);
    }
}

void a_pool_may_go_once_its_step_is_complete(void)
{
    apr_pool_t *own = memory_make();
    tpool_conf_t conf = any_conf();
    tpool_future_t *sources[2];
    tpool_future_t *step;
    tpool_t *tp;

    MUST(tpool_create(&tp, &conf, own));
    tpool_prestart_all(tp);
    promise_two(sources);
    step = any_step(sources[0], tp, sources[1]);
    if (pick(2)) {
        rival(cancel, tpool_future_retain(step));
    }
    collect(step);
    apr_pool_destroy(own);
    rivals_join();
    tpool_future_release(sources[0]);
    tpool_future_release(sources[1]);
}

void a_step_of_a_task_may_be_submitted_by_its_worker(void)
{
    tpool_conf_t conf = any_conf();
    tpool_future_t *source;
    tpool_future_t *steps[2];
    tpool_t *tp;

    /* A worker that blocks on its own pool would wait for itself. */
    conf.reject = (tpool_reject_e)pick(TPOOL_REJECT_BLOCK);
    tp = pool_make(conf);
    MUST(tpool_submit(&source, tp, echo, tp));
    steps[0] = any_step(source, tp, source);
    steps[1] = any_step(pick(2) ? source : steps[0], tp, source);
    if (pick(2)) {
        rival(cancel, tpool_future_retain(pick(2) ? source : steps[1]));
    }
    tpool_future_release(steps[0]);
    collect(steps[1]);
    rivals_join();
    pool_finish(tp);
    tpool_future_release(source);
}

void all_and_any_follow_their_sources(void)
{
    tpool_future_t *sources[2];
    tpool_future_t *all;
    tpool_future_t *any;
    apr_status_t first;
    apr_status_t second;
    apr_status_t status;

    cancels = 0;
    promise_two(sources);
    MUST(tpool_future_all(&all, sources, 2));
    MUST(tpool_future_any(&any, sources, 2));
    if (pick(2)) {
        rival(cancel, tpool_future_retain(all));
    }
    status = collect(any);
    first = collect(sources[0]);
    second = collect(sources[1]);
    CHECK(status == first || status == second);
    status = collect(all);
    rivals_join();
    CHECK(cancels || status == (first ? first : second));
}
