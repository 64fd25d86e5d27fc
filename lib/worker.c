/* SPDX-License-Identifier: Apache-2.0 */
/* A worker's thread: its start, its jobs and its end. */
#include "arena.h"
#include "pool.h"

#include <apr_strings.h>
#include <pthread.h>
#include <signal.h>

/* The kernel's limit, with the terminator. */
#define THREAD_NAME_SIZE 16

static apr_status_t call_watched(worker_t *worker, tpool_task_t task,
                                 void **result)
{
    const tpool_t *tp = worker->pool;
    bool shown = !job_is_internal(&worker->job);
    apr_time_t started = 0;
    apr_status_t status;

    if (shown && tp->hooks.before_task) {
        tp->hooks.before_task(&task, tp->hooks.baton);
    }
    if (tp->queue.timed) {
        started = tpool_now();
        tally_time(worker->tally.wait_time, started - worker->job.submitted);
    }
    status = task.fn(task.arg, result);
    if (tp->queue.timed) {
        tally_time(worker->tally.run_time, tpool_now() - started);
    }
    if (shown && tp->hooks.after_task) {
        tp->hooks.after_task(&task, status, tp->hooks.baton);
    }
    return status;
}

static inline void disarm(worker_t *worker)
{
    if (UNLIKELY(worker->runner.armed)) {
        runner_arm(&worker->runner, (unblocker_t){ 0 });
    }
}

static ALWAYS_INLINE apr_status_t call(worker_t *worker, tpool_task_t task,
                                       void **result)
{
    apr_status_t status;

    worker->has_job = true;
    status = UNLIKELY(worker->pool->watched)
                 ? call_watched(worker, task, result)
                 : task.fn(task.arg, result);
    worker->has_job = false;
    disarm(worker);
    return status;
}

static inline void count(worker_t *worker, apr_status_t status)
{
    if (LIKELY(status == APR_SUCCESS)) {
        tally_add(&worker->tally.outcomes[OUTCOME_COMPLETED], 1);
    }
    else {
        tally_add(&worker->tally.outcomes[OUTCOME_FAILED], 1);
    }
}

static void finish_future(worker_t *worker, tpool_future_t *future,
                          apr_status_t status, void *result)
{
    if (future_reclaim_locked(future, &worker->runner)) {
        count(worker, status);
        if (LOAD(&future->word, relaxed) & FUTURE_SPINNERS) {
            runner_note_answer(&worker->runner);
        }
        /* Whoever sees the outcome must find this worker free. */
        idle_enter(worker);
        future_conclude(future, status, result, worker->pool, &worker->nappers);
    }
    else {
        tally_add(&worker->tally.outcomes[OUTCOME_CANCELLED], 1);
        tpool_future_release(future);
    }
}

/* Pass over a future that is cancelled or too late. */
static void skip_future(worker_t *worker)
{
    tpool_t *tp = worker->pool;
    bool claimed;

    pool_lock(tp);
    idle_enter(worker);
    claimed = backlog_claim(tp, &worker->job);
    pool_unlock(tp);
    if (claimed) {
        backlog_drop(tp, &worker->job, TPOOL_REASON_EXPIRED, tp->hooks.on_drop,
                     tp->hooks.baton);
    }
}

/* False if the future is cancelled or too late. */
static inline bool start_future(worker_t *worker, tpool_future_t *future)
{
    bool late;

    if (!future_lock(future, FUTURE_QUEUED)) {
        return false;
    }
    late = future->deadline && tpool_now() > future->deadline;
    if (!late) {
        future->runner = &worker->runner;
    }
    future_unlock(future, late ? FUTURE_QUEUED : FUTURE_RUNNING);
    return !late;
}

/* After a step succeeds: the next, if it would be this worker's next job anyway
 * and no other thread can tell that it skips the queue. It is then RUNNING. */
static inline tpool_future_t *follow_on(worker_t *worker,
                                        tpool_future_t *future, void *result)
{
    tpool_t *tp = worker->pool;

    if (!future->kind || pool_state(tp) != POOL_RUNNING
        || LOAD(&tp->shedding, relaxed) || queue_length(&tp->queue) > 0
        || !(future = step_take_over(future, result, tp))) {
        return NULL;
    }
    count(worker, APR_SUCCESS);
    tally_add(&worker->tally.taken_over, 1);
    worker->job =
        (job_t){ NULL, future, UNLIKELY(tp->queue.timed) ? tpool_now() : 0 };
    future->runner = &worker->runner;
    STORE(&future->word, FUTURE_RUNNING, relaxed);
    return future;
}

static __attribute__((noinline)) void run_future(worker_t *worker)
{
    tpool_future_t *future = worker->job.arg;
    tpool_future_t *next = future;
    apr_status_t status;
    void *result;

    prefetch_to_write(future);
    if (!start_future(worker, future)) {
        skip_future(worker);
        return;
    }
    do {
        future = next;
        result = NULL;
        status = call(worker, future->task, &result);
        /* Other cores have had these meanwhile: fetch them all at once. */
        prefetch_to_write(&worker->pool->queue.head);
        prefetch_to_write(future);
    } while (status == APR_SUCCESS
             && (next = follow_on(worker, future, result)) != NULL);
    finish_future(worker, future, status, result);
}

/* In a pool that is not watched, run the job in hand, which has no future, and
 * those like it that follow. Returns whether it has taken one with a future.
 * Each compare-and-swap waits for the stores before it, so these jobs stay in
 * registers, and `worker->job` stands for them all. */
static __attribute__((noinline)) bool run_stream(worker_t *worker)
{
    tpool_t *tp = worker->pool;
    job_t job = worker->job;
    bool taken = false;
    bool more;

    worker->has_job = true;
    do {
        void *result = NULL;
        apr_status_t status = job.fn(job.arg, &result);

        disarm(worker);
        count(worker, status);
        more = LIKELY(!LOAD(&tp->shedding, relaxed))
               && queue_pop(&tp->queue, &job, TAKER_STREAMING, false);
        if (UNLIKELY(!more)) {
            break;
        }
        taken = true;
        pool_made_room(tp);
    } while (LIKELY(job.fn));
    worker->has_job = false;
    worker->job = job;
    worker->streak += taken;
    return more;
}

/* False if the worker has retired. Without `look`, it has just found none. */
static bool next_job(worker_t *worker, bool look)
{
    if (!(look && idle_poll(worker)) && !idle_await_job(worker)) {
        return false;
    }
    worker->idle = false;
    worker->streak++;
    pool_made_room(worker->pool);
    return true;
}

static __attribute__((noinline)) void work(worker_t *worker)
{
    tpool_t *tp = worker->pool;

    if (tp->hooks.thread_start) {
        tp->hooks.thread_start(tp->hooks.baton);
    }
    for (bool busy = !worker->idle || next_job(worker, true); busy;) {
        void *result = NULL;

        if (!worker->job.fn) {
            run_future(worker);
        }
        else if (tp->watched) {
            count(worker, call(worker, job_task(&worker->job), &result));
        }
        else {
            busy = run_stream(worker) || next_job(worker, false);
            continue;
        }
        busy = next_job(worker, true);
    }
}

void worker_retire(worker_t *worker)
{
    tpool_t *tp = worker->pool;

    if (worker->idle) {
        queue_add_idle(&tp->queue, -1);
    }
    worker->retired = true;
    tp->alive--;
    tp->holds++;
    pool_resize(tp, -1);
    pool_made_room(tp);
}

/* The thread is exiting from inside a task or a callback. */
static void replace(worker_t *worker)
{
    tpool_t *tp = worker->pool;

    runner_arm(&worker->runner, (unblocker_t){ 0 });
    if (worker->has_job && worker->job.fn) {
        count(worker, TPOOL_EEXITED);
    }
    else if (worker->has_job) {
        finish_future(worker, worker->job.arg, TPOOL_EEXITED, NULL);
    }
    future_notify_due();
    pool_lock(tp);
    worker_retire(worker);
    if (pool_state(tp) < POOL_STOP) {
        unsigned rounds = 0;

        if (pool_size(tp) < tp->conf.max_threads) {
            worker_start(tp, NULL);
        }
        /* Another thread's attempt to start a worker may yet save the queue. */
        while (tp->alive == 0 && pool_size(tp) > 0) {
            pool_unlock(tp);
            spin_yield(&rounds);
            pool_lock(tp);
        }
        if (pool_state(tp) < POOL_STOP) {
            backlog_drain(tp, TPOOL_REASON_NO_THREAD, tp->hooks.on_drop,
                          tp->hooks.baton);
        }
    }
    pool_unlock(tp);
    idle_announce(tp);
}

/* Each worker joins the one that ended before it, and the pool joins the last.
 */
static void end(void *data)
{
    worker_t *worker = data;
    tpool_t *tp = worker->pool;
    unsigned rounds = 0;
    worker_t *previous;

    if (!worker->retired) {
        replace(worker);
    }
    runner_set_current(NULL);
    if (tp->hooks.thread_stop) {
        tp->hooks.thread_stop(tp->hooks.baton);
    }
    if (LOAD(&tp->queue.swollen, relaxed)) {
        queue_trim(&tp->queue);
    }
    pool_lock(tp);
    while (tp->interrupting) {
        pool_unlock(tp);
        spin_yield(&rounds);
        pool_lock(tp);
    }
    APR_RING_REMOVE(worker, link);
    tally_merge(&tp->former, &worker->tally, tp->queue.timed);
    previous = tp->unjoined;
    tp->unjoined = worker;
    tp->holds--;
    pool_unlock_and_tidy(tp);
    worker_join(previous);
}

/* "name-7". The number survives if the name is too long. */
static void name_thread(const worker_t *worker)
{
    char number[THREAD_NAME_SIZE];
    char name[THREAD_NAME_SIZE];
    apr_size_t length =
        (apr_size_t)apr_snprintf(number, sizeof(number), "-%u", worker->number);

    apr_cpystrn(apr_cpystrn(name, worker->pool->name, sizeof(name) - length),
                number, length + 1);
    pthread_setname_np(pthread_self(), name);
}

static void *APR_THREAD_FUNC thread_main(apr_thread_t *thread, void *data)
{
    worker_t *worker = data;

    (void)thread;
    name_thread(worker);
    /* Acquire: pairs with the release in enlist(). */
    while (!LOAD(&worker->signal, acquire)) {
        wait_while(&worker->signal, 0, WAIT_NEVER, WAIT_PRIVATE);
    }
    runner_set_current(&worker->runner);
    pthread_cleanup_push(end, worker);
    work(worker);
    pthread_cleanup_pop(1);
    return NULL;
}

void worker_join(worker_t *worker)
{
    apr_status_t ignored;

    if (worker) {
        apr_thread_join(&ignored, worker->thread);
        apr_pool_destroy(worker->memory);
    }
}

/* A thread inherits its creator's mask, so it never runs with signals open. */
static apr_status_t create_thread(worker_t *worker, const tpool_conf_t *conf)
{
    static const int faults[] = { SIGABRT, SIGBUS, SIGFPE, SIGILL,
                                  SIGSEGV, SIGSYS, SIGTRAP };
    tpool_thread_create_fn create =
        conf->thread_create ? conf->thread_create : apr_thread_create;
    apr_threadattr_t *attr;
    apr_status_t status = apr_threadattr_create(&attr, worker->memory);
    sigset_t blocked;
    sigset_t saved;

    if (status == APR_SUCCESS && conf->stack_size) {
        status = apr_threadattr_stacksize_set(attr, conf->stack_size);
    }
    if (status != APR_SUCCESS) {
        return status;
    }
    sigfillset(&blocked);
    for (apr_size_t i = 0; i < sizeof(faults) / sizeof(*faults); i++) {
        sigdelset(&blocked, faults[i]);
    }
    pthread_sigmask(SIG_SETMASK, &blocked, &saved);
    status = create(&worker->thread, attr, thread_main, worker, worker->memory);
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
    return status;
}

/* A worker whose thread waits for enlist(), or NULL. */
static worker_t *create_worker(tpool_t *tp, const tpool_conf_t *conf,
                               apr_uint32_t number)
{
    apr_pool_t *memory = arena_create();
    worker_t *worker;

    if (!memory) {
        return NULL;
    }
    worker = apr_palloc(memory, sizeof(*worker));
    *worker = (worker_t){
        .pool = tp, .runner.pool = tp, .number = number, .memory = memory
    };
    if (create_thread(worker, conf) == APR_SUCCESS) {
        return worker;
    }
    apr_pool_destroy(memory);
    return NULL;
}

/* Locked. */
static void enlist(tpool_t *tp, worker_t *worker, const job_t *first)
{
    APR_RING_INSERT_HEAD(&tp->workers, worker, worker_t, link);
    if (++tp->alive > tp->largest) {
        tp->largest = tp->alive;
    }
    if (first) {
        worker->job = *first;
        FETCH_ADD(&tp->unqueued, 1, relaxed);
    }
    else {
        idle_enter(worker);
    }
    if (pool_state(tp) >= POOL_STOP) {
        runner_interrupt(&worker->runner);
    }
    pool_resize(tp, 0);
    /* Release: pairs with the acquire in thread_main(). */
    STORE(&worker->signal, 1, release);
    wait_wake(&worker->signal, 1, WAIT_PRIVATE);
}

bool worker_start(tpool_t *tp, const job_t *first)
{
    tpool_conf_t conf = tp->conf;
    apr_uint32_t number = ++tp->born;
    worker_t *worker;

    pool_resize(tp, 1);
    pool_unlock(tp);
    worker = create_worker(tp, &conf, number);
    pool_lock(tp);
    if (!worker) {
        tp->thread_failures++;
        pool_resize(tp, -1);
        return false;
    }
    enlist(tp, worker, first);
    return true;
}
