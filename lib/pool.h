/* SPDX-License-Identifier: Apache-2.0 */
/* What the parts of a pool share. pool.c describes its states. */
#ifndef TPOOL_POOL_H
#define TPOOL_POOL_H

#include "future.h"
#include "queue.h"
#include "tpool_executor.h"
#include "tpool_stats.h"

#include <apr_ring.h>
#include <limits.h>
#include <sys/types.h>

typedef enum {
    POOL_RUNNING,
    POOL_SHUTDOWN,
    POOL_STOP,
    POOL_TIDYING,
    POOL_TERMINATED
} pool_state_e;

#define POOL_STATE_SHIFT 28

/* The three counts in `resting`. */
#define SEARCHING ((apr_uint64_t)1)
#define HUSHING ((apr_uint64_t)1 << 20)
#define PARKED ((apr_uint64_t)1 << 44)

/* A submitter's promise to wake a worker for all that is queued, at the end of
 * a few submissions. Until then a worker that finds a job wakes no other. */
typedef struct {
    tpool_t *pool;
    bool given;
} hush_t;

typedef enum {
    OUTCOME_COMPLETED,
    OUTCOME_FAILED,
    OUTCOME_CANCELLED,
    OUTCOME_COUNT
} outcome_e;

/* Counters with one writer at a time: a worker, or the pool's lock. */
typedef struct {
    atomic_u64 outcomes[OUTCOME_COUNT];
    atomic_u64 taken_over; /* steps that followed on without being queued */
    atomic_u64 wait_time[TPOOL_BUCKETS];
    atomic_u64 run_time[TPOOL_BUCKETS];
} tally_t;

typedef struct worker_t worker_t;
struct worker_t {
    /* Its own thread's. */
    tpool_t *pool;
    job_t job;
    bool has_job;        /* `job` is running */
    bool idle;           /* counted as idle in the queue's head */
    bool retired;        /* no longer counted in `alive` */
    bool brisk;          /* its last wait for work was short */
    unsigned streak;     /* over 1 if it has had a run of jobs */
    atomic_u32 *nappers; /* to be woken when it runs out of jobs */
    spin_luck_t luck;
    runner_t runner;
    tally_t tally;

    /* Under the pool's lock. */
    atomic_u32 signal; /* 0 while parked or unborn; it sleeps on this */
    APR_RING_ENTRY(worker_t) link;
    APR_RING_ENTRY(worker_t) parked_link;

    /* Set before it starts. */
    apr_uint32_t number;
    apr_thread_t *thread;
    apr_pool_t *memory;
};

APR_RING_HEAD(worker_ring_t, worker_t);

struct tpool_t {
    queue_t queue;

    /* Read for every job, and seldom written. */
    _Alignas(2 * CACHE_LINE) atomic_u32 control; /* written under `lock` */
    atomic_u32 shedding; /* workers ask whether to end before each job */
    atomic_u32 blocked;  /* a submitter waits for room */
    atomic_u32 spinners; /* how many workers may spin at once */
    atomic_u32 crowded;  /* there is a worker for every core */
    bool watched;        /* there is a hook or a clock around each task */
    tpool_hooks_t hooks;

    /* Workers that look for a job, hushes, and workers that sleep. See idle.c.
     */
    _Alignas(2 * CACHE_LINE) atomic_u64 resting;

    _Alignas(2 * CACHE_LINE) apr_thread_mutex_t *lock;
    const char *name;
    apr_uint32_t processors;
    pid_t process;
    atomic_u32 room;     /* changes when blocked submitters should look again */
    atomic_u32 guests;   /* other threads that are submitting a step */
    atomic_u64 holes;    /* queued jobs whose futures are complete */
    atomic_u64 unqueued; /* jobs submitted that never entered the queue */
    atomic_u64 rejected[TPOOL_REASON_COUNT];

    /* Under `lock`. */
    tpool_conf_t conf;
    apr_uint32_t alive; /* workers that have started and not retired */
    apr_uint32_t largest;
    apr_uint32_t born;
    apr_uint32_t holds; /* threads whose callbacks must precede termination */
    bool interrupting;  /* `workers` is being walked without the lock */
    apr_uint64_t thread_failures;
    apr_uint64_t withdrawn; /* former holes, and jobs removed */
    struct worker_ring_t workers;
    struct worker_ring_t parked; /* most recent first */
    worker_t *unjoined;          /* the last worker to end */
    tpool_future_t *closing;     /* for schedulers: completed at shutdown */
    tally_t former;              /* of the workers that have ended */
};

static inline void pool_lock(tpool_t *tp)
{
    apr_thread_mutex_lock(tp->lock);
}

static inline void pool_unlock(tpool_t *tp)
{
    apr_thread_mutex_unlock(tp->lock);
}

static inline pool_state_e pool_state(tpool_t *tp)
{
    /* Acquire: pairs with the release in pool.c's set_control(). */
    return (pool_state_e)(LOAD(&tp->control, acquire) >> POOL_STATE_SHIFT);
}

/* Workers alive or being made. */
static inline apr_uint32_t pool_size(tpool_t *tp)
{
    return LOAD(&tp->control, relaxed) % (1U << POOL_STATE_SHIFT);
}

/* Call after anything that may let a blocked submitter in. Seq_cst: a submitter
 * sets `blocked` and then reads the queue's head; a worker changes the head and
 * then reads `blocked`; so one of them sees the other. */
static inline void pool_made_room(tpool_t *tp)
{
    if (UNLIKELY(LOAD(&tp->blocked, seq_cst))
        && SWAP(&tp->blocked, 0, seq_cst)) {
        FETCH_ADD(&tp->room, 1, seq_cst);
        wait_wake(&tp->room, INT_MAX, WAIT_PRIVATE);
    }
}

/* Whether a thread that waits for one of its jobs may spin first. */
static inline bool pool_allows_spin(tpool_t *tp)
{
    return LOAD(&tp->spinners, relaxed) > 0;
}

static inline void tally_add(atomic_u64 *counter, apr_uint64_t amount)
{
    STORE(counter, LOAD(counter, relaxed) + amount, relaxed);
}

static inline tpool_task_t job_task(const job_t *job)
{
    return job->fn ? (tpool_task_t){ job->fn, job->arg }
                   : ((tpool_future_t *)job->arg)->task;
}

/* Whether the job's task is the library's own. Its function and argument never
 * reach the caller, who would take them for a task of theirs. */
static inline bool job_is_internal(const job_t *job)
{
    return !job->fn && ((tpool_future_t *)job->arg)->internal;
}

/* Make a LOOSE future the pool's, and give it a task unless that is NULL. */
static inline bool pool_adopt(tpool_t *tp, tpool_future_t *future,
                              const tpool_task_t *task)
{
    if (!future_lock(future, FUTURE_LOOSE)) {
        return false;
    }
    if (task) {
        future->task = *task;
    }
    future->pool = tp;
    future_unlock(future, FUTURE_QUEUED);
    return true;
}

/* pool.c. "Locked" means that the caller holds the pool's lock. */

/* Locked. Change the number of workers, and what depends on it, on `alive` or
 * on the settings. */
void pool_resize(tpool_t *tp, int change);
/* Locked. The size below which a new job starts a thread before it queues. */
apr_uint32_t pool_growth_limit(const tpool_t *tp);
/* Locked, and unlocks. Terminate the pool if its time has come. */
void pool_unlock_and_tidy(tpool_t *tp);

/* submit.c */

/* Queue a future that has a task, if it is still LOOSE. A refusal fails it. The
 * pool takes over a reference, so the caller need hold none across a call that
 * may run the task and never return. */
void pool_submit_future(tpool_t *tp, tpool_future_t *future);
/* The same, but begin or keep a hush instead of waking a worker. A future that
 * does not go straight into the queue ends the hush. */
void pool_submit_hushed(hush_t *hush, tpool_future_t *future);
/* The same, for a future that gets its task now. `returning` says that the
 * caller is an idle worker of this pool, whose next act is to look for a job.
 */
void pool_submit_step(tpool_t *tp, tpool_future_t *future, tpool_task_t task,
                      bool returning);

/* submit_locked.c */

/* Find a job a thread or a place, or apply the policy. `held` is NULL, or a
 * reference that the submitter has yet to be given. */
apr_status_t submit_locked(tpool_t *tp, job_t job, int priority,
                           tpool_future_t *held);

/* backlog.c */

/* A QUEUED future is being completed; the caller holds its lock. Returns
 * whether there are enough holes for a purge. */
bool backlog_add_hole(tpool_t *tp);
/* Purge, unless the pool's lock is taken. */
void backlog_try_purge(tpool_t *tp);
/* Locked. Claim a job that has left the queue, so that it can be dropped. False
 * if it was a hole, which is now gone. */
bool backlog_claim(tpool_t *tp, const job_t *job);
/* Count a rejection and tell the observer. */
void backlog_count_rejection(tpool_t *tp, tpool_reason_e reason);
/* End a claimed job as rejected, and hand it to `take` unless that is NULL. */
void backlog_drop(tpool_t *tp, const job_t *job, tpool_reason_e reason,
                  tpool_drop_fn take, void *baton);
/* Locked, but unlocks around each drop. Drop queued jobs for as long as no
 * worker can run them, and return how many were the caller's. */
apr_size_t backlog_drain(tpool_t *tp, tpool_reason_e reason, tpool_drop_fn take,
                         void *baton);

/* worker.c */

/* Locked, but unlocks meanwhile. Start a worker, with a first job or idle. */
bool worker_start(tpool_t *tp, const job_t *first);
/* Locked. Stop counting a worker. */
void worker_retire(worker_t *worker);
/* Wait for an ended worker's thread, and free it. NULL is ignored. */
void worker_join(worker_t *worker);

/* idle.c */

/* Count a worker as idle, if it is not yet. */
void idle_enter(worker_t *worker);
/* Take a job, if there is one and the worker is wanted. */
static inline bool idle_poll(worker_t *worker)
{
    tpool_t *tp = worker->pool;

    return !LOAD(&tp->shedding, relaxed)
           && queue_pop(&tp->queue, &worker->job,
                        worker->idle ? TAKER_IDLE : TAKER_BUSY,
                        tp->queue.timed);
}

/* Wait for a job. False if the worker has retired instead. */
bool idle_await_job(worker_t *worker);
void idle_wake_one(tpool_t *tp);
/* A hint: whether a worker is free and not asleep. */
bool idle_one_is_awake(tpool_t *tp);
/* Each does nothing if it has been done. */
void idle_begin_hush(hush_t *hush);
void idle_end_hush(hush_t *hush);
/* Locked. */
void idle_wake_all(tpool_t *tp);

/* Call after queueing a job. Seq_cst: see idle.c. */
static inline void idle_announce(tpool_t *tp)
{
    apr_uint64_t resting = LOAD(&tp->resting, seq_cst);

    if (UNLIKELY(resting >= PARKED && resting % HUSHING == 0)) {
        idle_wake_one(tp);
    }
}

/* stats.c */

void tally_time(atomic_u64 *histogram, apr_interval_time_t elapsed);
void tally_merge(tally_t *sum, tally_t *part, bool timed);

#endif
