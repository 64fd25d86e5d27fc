/* SPDX-License-Identifier: Apache-2.0 */
/* A scheduler's thread and its life: running, shut down, and terminated once no
 * listener is left that could touch it. */
#include "scheduler.h"

#include <pthread.h>
#include <sys/prctl.h>
#include <unistd.h>

/* In nanoseconds: how late the kernel may wake the ticker, to share an
 * interrupt. The usual 50 us would be most of a short delay. */
#define TIMER_SLACK 10000

/* Locked. */
static void wake_ticker(tpool_scheduler_t *scheduler)
{
    scheduler->wakes = 0;
    FETCH_ADD(&scheduler->signal, 1, relaxed);
    wait_wake(&scheduler->signal, 1, WAIT_PRIVATE);
}

void scheduler_arm(tpool_scheduler_t *scheduler, alarm_t *alarm, apr_time_t due)
{
    STORE(&alarm->entry.due, due, relaxed);
    wheel_add(&scheduler->wheel, &alarm->entry);
    if (due < scheduler->wakes) {
        wake_ticker(scheduler);
    }
}

static void raise_flag(atomic_u32 *flag)
{
    /* Release: pairs with await_flag(). */
    STORE(flag, 1, release);
    wait_wake(flag, INT_MAX, WAIT_PRIVATE);
}

static apr_status_t await_flag(atomic_u32 *flag, apr_interval_time_t timeout)
{
    apr_time_t deadline = wait_deadline(timeout);
    apr_status_t status = APR_SUCCESS;

    /* Acquire: pairs with raise_flag(). */
    while (!LOAD(flag, acquire)) {
        if (status != APR_SUCCESS) {
            return status;
        }
        status = runner_wait_while(flag, 0, deadline);
    }
    return APR_SUCCESS;
}

void scheduler_unlock_and_tidy(tpool_scheduler_t *scheduler)
{
    if (scheduler->shut_down && !scheduler->alarms && !scheduler->runs) {
        raise_flag(&scheduler->terminated);
        wake_ticker(scheduler);
    }
    scheduler_unlock(scheduler);
}

/* Locked. Batch the delayed tasks that are due. Returns the due alarm that ends
 * the batch, or NULL with `*again` set as by wheel_first(). */
static alarm_t *fill_batch(tpool_scheduler_t *scheduler, apr_time_t *again)
{
    apr_time_t now = tpool_now();
    wheel_entry_t *entry;

    scheduler->batched = scheduler->submitted = 0;
    while ((entry = wheel_first(&scheduler->wheel, now, again)) != NULL) {
        alarm_t *alarm = CONTAINER(entry, alarm_t, entry);

        if (alarm->kind != ALARM_ONCE
            || scheduler->batched == SCHEDULER_BATCH) {
            break;
        }
        link_move(&scheduler->rung, &entry->link);
        scheduler->batch[scheduler->batched++] = alarm_future(alarm);
        prefetch_to_write(alarm_future(alarm));
    }
    /* Apart, because a locked instruction waits for its line. */
    for (unsigned i = 0; i < scheduler->batched; i++) {
        tpool_future_retain(scheduler->batch[i]);
    }
    return entry ? CONTAINER(entry, alarm_t, entry) : NULL;
}

/* Only for the sleep, because workers that the ticker starts inherit its slack.
 */
static void sleep_punctually(atomic_u32 *word, apr_uint32_t was,
                             apr_time_t deadline)
{
    int usual = prctl(PR_GET_TIMERSLACK);

    if (usual > TIMER_SLACK) {
        prctl(PR_SET_TIMERSLACK, (unsigned long)TIMER_SLACK);
    }
    wait_while(word, was, deadline, WAIT_PRIVATE);
    if (usual > TIMER_SLACK) {
        prctl(PR_SET_TIMERSLACK, (unsigned long)usual);
    }
}

/* Ring what is due, or sleep. False once the scheduler has terminated. */
static bool ring_or_sleep(tpool_scheduler_t *scheduler)
{
    hush_t hush = { .pool = scheduler->target };
    apr_time_t again = WAIT_NEVER;
    apr_uint32_t signal;
    alarm_t *alarm;

    /* A worker that is woken for the first may take this thread's processor,
     * only to park again. */
    while (scheduler->submitted < scheduler->batched) {
        pool_submit_hushed(&hush, scheduler->batch[scheduler->submitted++]);
    }
    idle_end_hush(&hush);
    scheduler_lock(scheduler);
    scheduler->wakes = 0;
    signal = LOAD(&scheduler->signal, relaxed);
    if (LOAD(&scheduler->terminated, relaxed)) {
        scheduler_unlock(scheduler);
        return false;
    }
    alarm = fill_batch(scheduler, &again);
    if (scheduler->batched > 0) {
        scheduler_unlock(scheduler);
    }
    else if (alarm) {
        link_move(&scheduler->rung, &alarm->entry.link);
        alarm_ring(alarm);
    }
    else {
        scheduler->wakes = again;
        scheduler_unlock(scheduler);
        sleep_punctually(&scheduler->signal, signal, again);
    }
    return true;
}

static apr_status_t tick(void *data, void **result);
static apr_size_t shut_down(tpool_scheduler_t *scheduler, unsigned kinds);

/* The ticker is stopped, or has no thread, so nothing will ring the alarms. */
static void give_up(const tpool_task_t *task, tpool_reason_e reason, void *data)
{
    tpool_scheduler_t *scheduler = data;

    (void)task;
    (void)reason;
    while (scheduler->submitted < scheduler->batched) {
        tpool_future_release(scheduler->batch[scheduler->submitted++]);
    }
    shut_down(scheduler, ALARM_ANY);
}

/* Under the caller-runs policy a task can end the ticker's thread. */
static void resume(void *data)
{
    tpool_scheduler_t *scheduler = data;

    if (tpool_execute(scheduler->ticker, tick, scheduler) != APR_SUCCESS) {
        give_up(NULL, TPOOL_REASON_NONE, scheduler);
    }
}

static apr_status_t tick(void *data, void **result)
{
    tpool_scheduler_t *scheduler = data;

    (void)result;
    pthread_cleanup_push(resume, scheduler);
    while (ring_or_sleep(scheduler)) {
    }
    pthread_cleanup_pop(0);
    tpool_shutdown(scheduler->ticker);
    return APR_SUCCESS;
}

/* Alarms that a shutdown is cancelling. */
typedef struct {
    tpool_scheduler_t *scheduler;
    bool interrupt;
    link_t doomed;
    tpool_future_t *in_hand; /* with a reference */
    apr_size_t cancelled;
} cull_t;

/* Locked, and unlocks. An alarm that ends meanwhile takes itself out. */
static void cancel_doomed(cull_t *cull)
{
    tpool_scheduler_t *scheduler = cull->scheduler;

    while (!link_is_alone(&cull->doomed)) {
        link_t *link = cull->doomed.next;

        cull->in_hand = tpool_future_retain(
            alarm_future(CONTAINER(link, alarm_t, entry.link)));
        link_move(&scheduler->rung, link);
        scheduler_unlock(scheduler);
        cull->cancelled +=
            tpool_future_cancel(cull->in_hand, cull->interrupt) != 0;
        tpool_future_release(cull->in_hand);
        scheduler_lock(scheduler);
    }
    scheduler_unlock_and_tidy(scheduler);
}

/* A listener of the future in hand has ended this thread. */
static void carry_on(void *data)
{
    cull_t *cull = data;

    tpool_future_release(cull->in_hand);
    scheduler_lock(cull->scheduler);
    cancel_doomed(cull);
}

static void see_through(cull_t *cull)
{
    pthread_cleanup_push(carry_on, cull);
    cancel_doomed(cull);
    pthread_cleanup_pop(0);
}

/* Refuse new alarms, and cancel those of some kinds that are not yet due. With
 * ALARM_ANY, cancel and interrupt the rest too. Returns how many. */
static apr_size_t shut_down(tpool_scheduler_t *scheduler, unsigned kinds)
{
    cull_t cull = { .scheduler = scheduler, .interrupt = kinds == ALARM_ANY };

    link_init(&cull.doomed);
    scheduler_lock(scheduler);
    scheduler->shut_down = true;
    scheduler->cancelled |= kinds;
    wheel_drain(&scheduler->wheel, &cull.doomed);
    for (link_t *link = cull.doomed.next; link != &cull.doomed;) {
        alarm_t *alarm = CONTAINER(link, alarm_t, entry.link);

        link = link->next;
        if (!(alarm->kind & kinds)) {
            scheduler_arm(scheduler, alarm, LOAD(&alarm->entry.due, relaxed));
        }
    }
    if (kinds == ALARM_ANY) {
        link_move_all(&cull.doomed, &scheduler->rung);
    }
    see_through(&cull);
    return cull.cancelled;
}

void tpool_scheduler_shutdown(tpool_scheduler_t *scheduler)
{
    shut_down(scheduler, scheduler->orderly);
}

/* The ticker may be waiting for room in the target. */
static void stop_ticker(void *ticker)
{
    tpool_shutdown_now(ticker, NULL, NULL);
}

apr_size_t tpool_scheduler_shutdown_now(tpool_scheduler_t *scheduler)
{
    volatile apr_size_t count; /* pthread_cleanup_push() calls setjmp() */

    pthread_cleanup_push(stop_ticker, scheduler->ticker);
    count = shut_down(scheduler, ALARM_ANY);
    pthread_cleanup_pop(1);
    return count;
}

apr_status_t tpool_scheduler_await_termination(tpool_scheduler_t *scheduler,
                                               apr_interval_time_t timeout)
{
    return await_flag(&scheduler->terminated, timeout);
}

apr_size_t tpool_scheduler_pending(tpool_scheduler_t *scheduler)
{
    apr_size_t alarms;

    scheduler_lock(scheduler);
    alarms = scheduler->alarms;
    scheduler_unlock(scheduler);
    return alarms;
}

static void target_closed(listener_t *listener, tpool_future_t *closing)
{
    tpool_scheduler_t *scheduler =
        CONTAINER(listener, tpool_scheduler_t, closing_listener);

    (void)closing;
    shut_down(scheduler, ALARM_ONCE | ALARM_SERIES);
    raise_flag(&scheduler->detached);
}

static apr_status_t watch_target(tpool_scheduler_t *scheduler)
{
    tpool_t *tp = scheduler->target;
    apr_status_t status = TPOOL_EREJECTED;

    pool_lock(tp);
    if (pool_state(tp) == POOL_RUNNING) {
        if (!tp->closing) {
            tp->closing = future_create(NULL, NULL);
        }
        status = tp->closing ? APR_SUCCESS : APR_ENOMEM;
    }
    if (status == APR_SUCCESS) {
        scheduler->closing = tpool_future_retain(tp->closing);
        future_listen(tp->closing, &scheduler->closing_listener);
    }
    pool_unlock(tp);
    return status;
}

static apr_status_t destroy(void *data)
{
    tpool_scheduler_t *scheduler = data;
    runner_t *runner = runner_current();

    /* A forked child has the scheduler's memory, but not its thread. */
    if (scheduler->ticker->process != getpid()) {
        return APR_SUCCESS;
    }
    tpool_scheduler_shutdown_now(scheduler);
    /* An interrupt of the caller must not cut these waits short. */
    runner_set_current(NULL);
    if (!future_unlisten(scheduler->closing, &scheduler->closing_listener)) {
        await_flag(&scheduler->detached, TPOOL_FOREVER);
    }
    await_flag(&scheduler->terminated, TPOOL_FOREVER);
    runner_set_current(runner);
    /* Whoever raised that flag may still hold the lock. */
    scheduler_lock(scheduler);
    scheduler_unlock(scheduler);
    tpool_future_release(scheduler->closing);
    return APR_SUCCESS;
}

apr_status_t tpool_scheduler_create(tpool_scheduler_t **scheduler, tpool_t *tp,
                                    const tpool_scheduler_conf_t *conf,
                                    apr_pool_t *p)
{
    tpool_scheduler_t *made;
    tpool_conf_t ticker = tpool_conf_single();
    apr_status_t status;

    *scheduler = NULL;
    if (!tp) {
        return APR_EINVAL;
    }
    made = apr_palloc(p, sizeof(*made));
    if (!made) {
        return APR_ENOMEM;
    }
    *made = (tpool_scheduler_t){
        .target = tp,
        .orderly = (conf && conf->cancel_delayed ? ALARM_ONCE : 0U)
                   | (conf && conf->keep_periodic ? 0U : ALARM_SERIES),
        .closing_listener.notify = target_closed,
    };
    link_init(&made->rung);
    wheel_init(&made->wheel, tpool_now());
    ticker.name = "scheduler";
    ticker.hooks = (tpool_hooks_t){ .baton = made, .on_drop = give_up };
    status = tpool_create(&made->ticker, &ticker, p);
    if (status == APR_SUCCESS) {
        status = watch_target(made);
    }
    if (status != APR_SUCCESS) {
        return status;
    }
    /* Cleanups run last first, so the ticker's joins its thread after this. */
    apr_pool_pre_cleanup_register(p, made, destroy);
    status = tpool_execute(made->ticker, tick, made);
    if (status == APR_SUCCESS) {
        *scheduler = made;
    }
    return status;
}
