/* SPDX-License-Identifier: Apache-2.0 */
#include "helpers.h"
#include "pool.h"

#include <malloc.h>
#include <stdlib.h>

#define MILLION 1000000

enum {
    THEN,
    COMPOSE,
    RECOVER,
    HANDLE,
    ALL,
    ANY,
    KINDS
};

static apr_status_t add_one(void *calls, void *value, void **result)
{
    if (calls) {
        latch_raise(calls);
    }
    *result = NUMBER((intptr_t)value + 1);
    return APR_SUCCESS;
}

static tpool_future_t *done_with(void *value)
{
    tpool_promise_t *promise;
    tpool_future_t *future;

    tpool_promise_create(&promise, &future);
    tpool_promise_complete(promise, value);
    tpool_promise_release(promise);
    return future;
}

static apr_status_t add_one_later(void *tp, void *value, tpool_future_t **next)
{
    tpool_future_t *done = done_with(value);
    apr_status_t status = tpool_future_then(next, done, tp, add_one, NULL);

    tpool_future_release(done);
    return status;
}

/* Adds one to a success, and turns an error into a result. */
static apr_status_t absorb(void *baton, apr_status_t status, void *value,
                           void **result)
{
    return add_one(baton, status ? NUMBER(status - 1) : value, result);
}

static apr_status_t give(void *future, void *value, tpool_future_t **next)
{
    (void)value;
    *next = future ? tpool_future_retain(future) : NULL;
    return APR_SUCCESS;
}

/* Add a step, and release its source. */
static tpool_future_t *extend(tpool_future_t *source, int kind, tpool_t *tp)
{
    tpool_future_t *twice[] = { source, source };
    tpool_future_t *next;

    switch (kind) {
    case THEN:
        tpool_future_then(&next, source, tp, add_one, NULL);
        break;
    case COMPOSE:
        tpool_future_compose(&next, source, tp, add_one_later, tp);
        break;
    case RECOVER:
        tpool_future_recover(&next, source, tp, absorb, NULL);
        break;
    case HANDLE:
        tpool_future_handle(&next, source, tp, absorb, NULL);
        break;
    default:
        (kind == ALL ? tpool_future_all : tpool_future_any)(&next, twice, 2);
    }
    tpool_future_release(source);
    return next;
}

typedef struct {
    apr_status_t status;
    intptr_t value;
} ending_t;

/* What extend() should make of an outcome. */
static ending_t model(ending_t in, int kind)
{
    if (in.status) {
        return kind == RECOVER || kind == HANDLE ? (ending_t){ 0, in.status }
                                                 : in;
    }
    return (ending_t){ 0, kind == ALL
                              ? 0
                              : in.value + (kind != RECOVER && kind != ANY) };
}

static void end(tpool_promise_t *promise, ending_t how)
{
    if (how.status == APR_SUCCESS) {
        tpool_promise_complete(promise, NUMBER(how.value));
    }
    else if (how.status != TPOOL_ECANCELLED) {
        tpool_promise_fail(promise, how.status);
    }
    tpool_promise_release(promise);
}

static const ending_t endings[] = { { APR_SUCCESS, 7 },
                                    { APR_EGENERAL, 0 },
                                    { TPOOL_ECANCELLED, 0 } };

/* Wait for a future, and release it. */
static bool ends_as(tpool_future_t *future, ending_t how)
{
    void *value;
    bool same = tpool_future_get(future, &value, PATIENCE) == how.status
                && (intptr_t)value == how.value
                && (tpool_future_state(future) == TPOOL_FUTURE_CANCELLED)
                       == (how.status == TPOOL_ECANCELLED);

    tpool_future_release(future);
    return same;
}

static void a_promise_completes_once(void)
{
    tpool_promise_t *promise;
    tpool_future_t *future;

    EXPECT_OK(tpool_promise_create(&promise, &future));
    EXPECT(tpool_promise_fail(promise, APR_SUCCESS), APR_EINVAL);
    EXPECT_OK(tpool_promise_complete(promise, NUMBER(7)));
    EXPECT(tpool_promise_fail(promise, APR_EGENERAL), APR_EBUSY);
    tpool_promise_release(promise);
    CU_ASSERT(ends_as(future, endings[0]));
}

static void an_abandoned_source_cancels_its_dependents(void)
{
    tpool_future_t *lone;

    EXPECT_OK(tpool_future_create(&lone, task_echo, NULL));
    CU_ASSERT(ends_as(extend(extend(lone, THEN, NULL), ANY, NULL), endings[2]));
}

static void a_cancelled_step_spares_its_source_and_never_runs(void)
{
    tpool_t *tp = start(sized(1, 1, 9));
    tpool_promise_t *promise;
    tpool_future_t *source;
    tpool_future_t *step;
    latch_t calls = { 0 };

    EXPECT_OK(tpool_promise_create(&promise, &source));
    EXPECT_OK(tpool_future_then(&step, source, tp, add_one, &calls));
    EXPECT(tpool_future_run(step), APR_EBUSY);
    CU_ASSERT(tpool_future_cancel(step, 1));
    end(promise, endings[0]);
    CU_ASSERT(ends_as(source, endings[0]));
    CU_ASSERT(ends_as(step, endings[2]));
    EXPECT(finish(tp, NULL).submitted, 0);
    EXPECT(latch_count(&calls), 0);
}

static void a_rejection_fails_the_step(void)
{
    gate_t gate = { 0 };
    tpool_t *tp = start_held(sized(1, 1, 1), &gate);
    tpool_future_t *queued = extend(done_with(NUMBER(6)), COMPOSE, tp);

    for (int kind = THEN; kind <= COMPOSE; kind++) {
        tpool_future_t *step = extend(done_with(NULL), kind, tp);

        EXPECT(tpool_future_reason(step), TPOOL_REASON_FULL);
        CU_ASSERT(ends_as(step, (ending_t){ TPOOL_EREJECTED, 0 }));
    }
    gate_open(&gate);
    CU_ASSERT(ends_as(queued, endings[0]));
    finish(tp, NULL);
}

static void note_before(const tpool_task_t *task, void *baton)
{
    (void)baton;
    journal_note(task->fn == task_gate ? 1 : 0);
}

static void note_after(const tpool_task_t *task, apr_status_t status,
                       void *baton)
{
    (void)status;
    note_before(task, baton);
}

static tpool_reject_e note_policy(tpool_t *tp, const tpool_task_t *task,
                                  tpool_future_t *future, void *baton)
{
    (void)tp;
    (void)future;
    note_before(task, baton);
    return TPOOL_REJECT_ABORT;
}

static void no_hook_is_shown_a_step(void)
{
    for (int kind = THEN; kind <= COMPOSE; kind++) {
        tpool_conf_t conf = sized(1, 1, 1);
        gate_t gate = { 0 };
        tpool_future_t *step;
        tpool_task_t task;
        tpool_t *tp;

        conf.hooks.on_drop = drop_note;
        conf.hooks.before_task = note_before;
        conf.hooks.after_task = note_after;
        conf.reject = TPOOL_REJECT_CUSTOM;
        conf.reject_fn = note_policy;
        tp = start(conf);
        CU_ASSERT(
            ends_as(extend(done_with(NUMBER(6)), COMPOSE, tp), endings[0]));
        EXPECT_OK(tpool_execute(tp, task_gate, &gate));
        CU_ASSERT(latch_await(&gate.arrived, 1));

        step = extend(done_with(NULL), kind, tp);
        EXPECT(tpool_queue_list(&task, 1, tp), 0);
        CU_ASSERT(ends_as(extend(done_with(NULL), kind, tp),
                          (ending_t){ TPOOL_EREJECTED, 0 }));
        CU_ASSERT(tpool_future_cancel(step, 0));
        tpool_future_release(step);

        conf.reject = TPOOL_REJECT_DISCARD_OLDEST;
        EXPECT_OK(tpool_conf_set(tp, &conf));
        for (int i = 0; i < 2; i++) {
            tpool_future_release(extend(done_with(NULL), kind, tp));
        }
        EXPECT(tpool_shutdown_now(tp, drop_note, NULL), 0);
        EXPECT(finish(tp, &gate).queued, 0);
        EXPECT_JOURNAL("1 1");
    }
}

static void all_waits_for_every_source_and_any_for_one(void)
{
    tpool_promise_t *promises[3];
    tpool_future_t *sources[3];
    tpool_future_t *all;
    tpool_future_t *any;

    for (int i = 0; i < 3; i++) {
        EXPECT_OK(tpool_promise_create(&promises[i], &sources[i]));
    }
    EXPECT_OK(tpool_future_all(&all, sources, 3));
    EXPECT_OK(tpool_future_any(&any, sources, 3));
    end(promises[2], endings[2]);
    CU_ASSERT(ends_as(any, endings[2]));
    end(promises[1], endings[1]);
    EXPECT(tpool_future_state(all), TPOOL_FUTURE_PENDING);
    end(promises[0], endings[0]);
    CU_ASSERT(ends_as(all, endings[1]));
    for (int i = 0; i < 3; i++) {
        CU_ASSERT(ends_as(sources[i], endings[i]));
    }
    EXPECT_OK(tpool_future_all(&all, NULL, 0));
    CU_ASSERT(ends_as(all, (ending_t){ 0 }));
}

static void bad_input_is_refused(void)
{
    tpool_future_t *sources[] = { done_with(NULL), NULL };
    tpool_future_t *step;

    EXPECT(tpool_future_any(&step, sources, 0), APR_EINVAL);
    EXPECT(tpool_future_all(&step, sources, 2), APR_EINVAL);
    EXPECT(tpool_future_all(&step, sources, TPOOL_MAX_SOURCES + 1), APR_EINVAL);
    EXPECT(tpool_future_then(&step, NULL, NULL, add_one, NULL), APR_EINVAL);
    EXPECT(tpool_future_handle(&step, *sources, NULL, NULL, NULL), APR_EINVAL);
    EXPECT_OK(tpool_future_compose(&step, *sources, NULL, give, NULL));
    CU_ASSERT(ends_as(step, (ending_t){ APR_EINVAL, 0 }));
    tpool_future_release(*sources);
}

static apr_status_t cancel_and_release(void *future, void **result)
{
    (void)result;
    tpool_future_cancel(future, 0);
    tpool_future_release(future);
    return APR_SUCCESS;
}

static void steps_leave_a_source_as_it_is_released_and_completed(void)
{
    tpool_t *tp = start(sized(2, 2, 100));
    int wrong = 0;

    for (int round = 0; round < 3000; round++) {
        tpool_future_t *leavers[2];
        tpool_promise_t *promise;
        tpool_future_t *source;

        tpool_promise_create(&promise, &source);
        source = extend(source, THEN, round % 2 ? tp : NULL);
        for (int i = 0; i < 2; i++) {
            tpool_future_t *step =
                extend(tpool_future_retain(source), THEN, NULL);

            leavers[i] = submit(tp, cancel_and_release, step);
        }
        source = extend(source, THEN, NULL);
        if (round % 3 == 0) {
            tpool_future_get(leavers[0], NULL, TPOOL_FOREVER);
        }
        tpool_promise_complete(promise, NUMBER(round));
        tpool_promise_release(promise);
        wrong += !ends_as(source, (ending_t){ APR_SUCCESS, round + 2 });
        wrong += outcome(leavers[0]) != APR_SUCCESS;
        wrong += outcome(leavers[1]) != APR_SUCCESS;
    }
    EXPECT(wrong, 0);
}

static void nothing_piles_up_on_a_long_lived_future(void)
{
    tpool_future_t *sources[] = { NULL, done_with(NULL) };
    tpool_promise_t *promise;
    size_t before = mallinfo2().uordblks;

    EXPECT_OK(tpool_promise_create(&promise, sources));
    for (int i = 0; i < 10000; i++) {
        tpool_future_t *made[4];

        tpool_future_any(&made[0], sources, 2);
        tpool_future_all(&made[1], sources, 2);
        tpool_future_then(&made[2], sources[0], NULL, add_one, NULL);
        tpool_future_compose(&made[3], sources[1], NULL, give, sources[0]);
        for (int j = 0; j < 4; j++) {
            tpool_future_cancel(made[j], 0);
            tpool_future_release(made[j]);
        }
    }
    CU_ASSERT(mallinfo2().uordblks < before + 100000);
    tpool_promise_release(promise);
    tpool_future_release(sources[0]);
    tpool_future_release(sources[1]);
}

/* In slow builds a shorter chain is still far deeper than any stack. */
#if defined(__SANITIZE_THREAD__) || defined(__SANITIZE_ADDRESS__)              \
    || !defined(__OPTIMIZE__)
#define LONG_CHAIN (MILLION / 10)
#else
#define LONG_CHAIN MILLION
#endif

static void long_chains_use_no_stack(void)
{
    for (int i = 0; i < KINDS * 2; i++) {
        ending_t how = endings[i < KINDS ? 0 : 2];
        ending_t expected = how;
        tpool_promise_t *promise;
        tpool_future_t *tail;

        EXPECT_OK(tpool_promise_create(&promise, &tail));
        for (int step = 0; step < LONG_CHAIN; step++) {
            tail = extend(tail, i % KINDS, NULL);
            expected = model(expected, i % KINDS);
        }
        end(promise, how);
        CU_ASSERT(ends_as(tail, expected));
    }
}

static apr_status_t count_up(void *baton, void *value, tpool_future_t **next)
{
    tpool_future_t *done = done_with(NUMBER((intptr_t)value + 1));
    apr_status_t status =
        (intptr_t)value + 1 < LONG_CHAIN
            ? tpool_future_compose(next, done, NULL, count_up, baton)
            : give(done, NULL, next);

    tpool_future_release(done);
    return status;
}

static void a_recursive_compose_uses_no_stack(void)
{
    tpool_future_t *loop;

    EXPECT_OK(count_up(NULL, NULL, &loop));
    CU_ASSERT(ends_as(loop, (ending_t){ 0, LONG_CHAIN }));
}

typedef struct {
    tpool_t *tp;
    tpool_future_t *never;
    unsigned seed;
} player_t;

static apr_status_t end_promise(void *promise, void **result)
{
    (void)result;
    end(promise, endings[0]);
    return APR_SUCCESS;
}

/* Build a random chain while its head completes, and perhaps cancel a step. */
static bool play_round(player_t *player)
{
    ending_t how = endings[rand_r(&player->seed) % 3];
    ending_t expected = how;
    tpool_promise_t *promise;
    tpool_future_t *tail;

    tpool_promise_create(&promise, &tail);
    if (how.status == APR_SUCCESS) {
        tpool_execute(player->tp, end_promise, promise);
    }
    for (int steps = rand_r(&player->seed) % 12; steps > 0; steps--) {
        int dice = rand_r(&player->seed) >> 4;
        tpool_future_t *pair[] = { player->never,
                                   extend(tail, dice % KINDS,
                                          dice & 64 ? player->tp : NULL) };

        expected = model(expected, dice % KINDS);
        if (dice % 7 == 0 && tpool_future_cancel(pair[1], 0)) {
            expected = endings[2];
        }
        tpool_future_any(&tail, pair, 2);
        tpool_future_release(pair[1]);
    }
    if (how.status != APR_SUCCESS) {
        end(promise, how);
    }
    return ends_as(tail, expected);
}

static apr_status_t play(void *player, void **result)
{
    (void)result;
    for (int round = 0; round < 2000; round++) {
        if (!play_round(player)) {
            return APR_EGENERAL;
        }
    }
    return APR_SUCCESS;
}

static void random_chains_match_the_model(void)
{
    tpool_conf_t conf = sized(2, 2, 4);
    tpool_t *outer = start(sized(4, 4, 0));
    tpool_future_t *games[4];
    tpool_promise_t *promise;
    player_t players[4];
    player_t player;

    conf.reject = TPOOL_REJECT_CALLER_RUNS;
    player.tp = start(conf);
    EXPECT_OK(tpool_promise_create(&promise, &player.never));
    for (unsigned i = 0; i < 4; i++) {
        player.seed = i + 1;
        players[i] = player;
        games[i] = submit(outer, play, &players[i]);
    }
    for (int i = 0; i < 4; i++) {
        EXPECT_OK(outcome(games[i]));
    }
    finish(outer, NULL);
    finish(player.tp, NULL);
    tpool_promise_release(promise);
    tpool_future_release(player.never);
}

static apr_status_t open_gate(void *gate, void *value, void **result)
{
    *result = value;
    gate_open(gate);
    return APR_SUCCESS;
}

static apr_status_t stop_at_gate(void *gate, void *value, void **result)
{
    (void)value;
    return task_gate(gate, result);
}

static void linger(tpool_future_t *future, void *gate)
{
    void *result;

    (void)future;
    task_gate(gate, &result);
}

/* A worker wakes no other for a step that it is about to take itself. */
static void no_step_waits_for_a_worker_that_is_held_up(void)
{
    for (int by_callback = 0; by_callback < 2; by_callback++) {
        tpool_t *tp = start(sized(2, 2, 9));
        tpool_future_t *steps[2] = { NULL, NULL };
        gate_t first = { 0 };
        gate_t second = { 0 };
        tpool_future_t *source;

        tpool_prestart_all(tp);
        source = submit(tp, task_gate, &first);
        EVENTUALLY(LOAD(&tp->resting, relaxed) == PARKED);
        if (!by_callback) {
            tpool_future_then(&steps[0], source, tp, stop_at_gate, &second);
        }
        tpool_future_then(&steps[1], source, tp, open_gate, &second);
        if (by_callback) {
            tpool_future_on_complete(source, linger, &second);
        }
        gate_open(&first);
        EXPECT_OK(tpool_future_get(steps[1], NULL, PATIENCE / 2));
        finish(tp, &second);
        tpool_future_release(steps[0]);
        tpool_future_release(steps[1]);
    }
}

SUITE(compose, TEST(no_step_waits_for_a_worker_that_is_held_up),
      TEST(a_promise_completes_once),
      TEST(an_abandoned_source_cancels_its_dependents),
      TEST(a_cancelled_step_spares_its_source_and_never_runs),
      TEST(a_rejection_fails_the_step), TEST(no_hook_is_shown_a_step),
      TEST(all_waits_for_every_source_and_any_for_one),
      TEST(bad_input_is_refused), TEST(nothing_piles_up_on_a_long_lived_future),
      TEST(steps_leave_a_source_as_it_is_released_and_completed),
      TEST(long_chains_use_no_stack), TEST(a_recursive_compose_uses_no_stack),
      TEST(random_chains_match_the_model));
