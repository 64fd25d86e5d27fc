/* SPDX-License-Identifier: Apache-2.0 */
/**
 * @file tpool_budget.h
 * One limit on running and waiting work, shared by several processes.
 * Include tpool.h, not this file.
 *
 * A parent process makes a ledger and its budgets, and then forks. Each child
 * joins the ledger. A piece of work presents a ticket to a budget, and is told
 * to run, to wait or to go away. When a child ends, however it ends, the
 * parent reaps it, which gives its places back.
 *
 * Unless a function says otherwise, any thread may call it, it holds the
 * budget's lock briefly and blocks on nothing else, and it cannot fail.
 */
#ifndef TPOOL_BUDGET_H
#define TPOOL_BUDGET_H

#include "tpool_meter.h"

#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif

/** The most budgets that one ledger holds at a time. */
#define TPOOL_LEDGER_BUDGETS 4096

/** A ticket's priority is from minus this to this. */
#define TPOOL_MAX_PRIORITY 4

/** The processes that share some budgets. */
typedef struct tpool_ledger_t tpool_ledger_t;

/** One limit on running and waiting work. */
typedef struct tpool_budget_t tpool_budget_t;

/** A scarce thing, beyond its place, that a ticket can hold. */
typedef enum {
    /** One of the workers that all the ledger's processes have together. */
    TPOOL_HOLD_SHARED,
    /** One of the workers that this process has. */
    TPOOL_HOLD_LOCAL,
    /** One of the descriptors that this process may open. */
    TPOOL_HOLD_FILE,
    /** Room to go on without a place: see tpool_budget_detach(). */
    TPOOL_HOLD_DETACHED,
    /** The number of kinds. */
    TPOOL_HOLDS
} tpool_hold_e;

/** A kind of hold as a bit, for tpool_ticket_t::holds. */
#define TPOOL_HOLDING(kind) (1U << (kind))

/** Where a ticket stands. */
typedef enum {
    /** It has not been presented. */
    TPOOL_TICKET_NEW,
    /** It is in the queue. */
    TPOOL_TICKET_WAITING,
    /** It has a place: run the work, then call tpool_budget_leave(). */
    TPOOL_TICKET_RUNNING,
    /** As TPOOL_TICKET_RUNNING, but over the limit and on this thread. */
    TPOOL_TICKET_CALLER_RUNS,
    /** It gave its place back, and awaits tpool_budget_leave(). */
    TPOOL_TICKET_DETACHED,
    /** The work ran. This state and those after it are final. */
    TPOOL_TICKET_COMPLETED,
    /** Rejected: the places and the queue were taken. */
    TPOOL_TICKET_FULL,
    /** The same, under TPOOL_REJECT_DISCARD. */
    TPOOL_TICKET_DISCARDED,
    /** Rejected: a newer ticket took its place in the queue. */
    TPOOL_TICKET_EVICTED,
    /** Rejected: it had gone stale in an overloaded, adaptive queue. */
    TPOOL_TICKET_SHED,
    /** Rejected: the budget holds its share of the workers. */
    TPOOL_TICKET_NO_SHARE,
    /** Rejected: the budget is draining. */
    TPOOL_TICKET_CLOSED,
    /** Rejected: it had a place, but its owner could not start the work. */
    TPOOL_TICKET_NO_THREAD,
    /** It waited for as long as the budget allows. */
    TPOOL_TICKET_TIMED_OUT,
    /** Its owner took it out of the queue. */
    TPOOL_TICKET_ABANDONED,
    /** There was no room, and its owner has somewhere else to go. */
    TPOOL_TICKET_OVERFLOWED,
    /** Its process died. Only the statistics show this. */
    TPOOL_TICKET_LOST,
    /** The number of states. */
    TPOOL_TICKET_STATES
} tpool_ticket_e;

/** Private: a reading of how a thread has spent its time. */
typedef struct {
    apr_time_t at;                 /**< When; 0 for no reading. */
    apr_interval_time_t computing; /**< On a processor. */
    apr_interval_time_t runnable;  /**< Waiting for one. */
} tpool_usage_t;

/** One piece of work's claim on a budget. */
typedef struct tpool_ticket_t tpool_ticket_t;

/**
 * Told, once, that a ticket's wait is over; its state says how. It runs with
 * no lock held, on the courier or on whichever thread of this process freed
 * the place, perhaps before tpool_budget_enter() has returned. It must not
 * block.
 */
typedef void (*tpool_ticket_fn)(tpool_ticket_t *ticket);

/**
 * The caller owns a ticket. Zero it, set the fields before `state`, and keep it
 * in place until its state is final.
 */
struct tpool_ticket_t {
    /** Called when the wait is over; NULL to use tpool_budget_wait(). */
    tpool_ticket_fn notify;
    /** For the owner. */
    void *arg;
    /** TPOOL_HOLDING() bits: what it holds while it waits or runs. */
    unsigned holds;
    /**
     * Higher starts sooner, and takes the place of lower in a full queue. It is
     * held to within TPOOL_MAX_PRIORITY of zero.
     */
    int priority;
    /**
     * Tickets of one priority take turns by key, and in a full queue the key
     * with the most makes way. Zero is one more key, which has no cap.
     */
    apr_uint64_t key;
    /** If set, TPOOL_TICKET_OVERFLOWED comes in place of the policy. */
    int may_overflow;
    /**
     * Set it if the caller has a place in this budget and will wait for this
     * work. With no place free, the state is TPOOL_TICKET_CALLER_RUNS.
     */
    int nested;

    /** Where it stands. Do not read it while `notify` is due. */
    tpool_ticket_e state;
    /** In a dry run: RUNNING, WAITING, FULL or TIMED_OUT, as it would be. */
    tpool_ticket_e rehearsed;
    /** How long it was in the queue. */
    apr_interval_time_t waited;
    /** How long it had its place. */
    apr_interval_time_t ran;

    /** Private. */
    apr_uint32_t entry;
    /** Private. */
    tpool_ticket_t *next;
    /** Private. */
    tpool_usage_t usage;
};

/** Whether a budget takes work, and starts it. */
typedef enum {
    /** It does both. */
    TPOOL_GATE_OPEN,
    /** It starts nothing. Tickets queue, within the size and the timeout. */
    TPOOL_GATE_PAUSED,
    /** It finishes what it has, and rejects newcomers. */
    TPOOL_GATE_DRAINING
} tpool_gate_e;

/** Which of the waiters of one key and priority starts next. */
typedef enum {
    /** The oldest. */
    TPOOL_QUEUE_FIFO,
    /**
     * The oldest while the queue keeps emptying, and the newest while a backlog
     * stands. Once a plain queue would be losing tickets, stale ones are shed.
     */
    TPOOL_QUEUE_ADAPTIVE
} tpool_queue_order_e;

/** A budget's limits. Zero is the default of each field after the third. */
typedef struct {
    /** The most tickets that run at once; at least 1. */
    apr_uint32_t max_running;
    /** The most tickets that wait; 0 for none. */
    apr_uint32_t queue_size;
    /** The longest wait, or TPOOL_FOREVER. */
    apr_interval_time_t queue_timeout;
    /** Any but TPOOL_REJECT_BLOCK. To a budget, _CUSTOM is _ABORT. */
    tpool_reject_e reject;
    /** Open, paused or draining. */
    tpool_gate_e gate;
    /** The order of the queue. */
    tpool_queue_order_e order;
    /** The most tickets of one key that run at once; 0 for no cap. */
    apr_uint32_t max_per_key;
    /** If set, the limit moves to where the work just begins to slow down. */
    int auto_size;
    /** The lowest that it then goes, unless `max_running` is lower. */
    apr_uint32_t min_running;
    /** If set, every ticket runs, and what the limits would do is counted. */
    int dry_run;
} tpool_budget_conf_t;

/** A budget's gauges and counters. */
typedef struct {
    /**
     * By state: for one that is not final, the tickets in it now; for a final
     * one, all that ever reached it. A detached ticket is already counted as
     * completed.
     */
    apr_uint64_t tickets[TPOOL_TICKET_STATES];
    /** How many tickets ever ran over the limit. */
    apr_uint64_t caller_runs;
    /** In a dry run, how many would have waited and then run. */
    apr_uint64_t would_wait;
    /** In a dry run, how many would have been rejected or timed out. */
    apr_uint64_t would_reject;
    /** The most that ran at once, within the limit. */
    apr_uint32_t peak_running;
    /** The most that waited at once. */
    apr_uint32_t peak_waiting;
} tpool_budget_counts_t;

/** A budget's figures, for all processes, from one moment. */
typedef struct {
    /** The limits as they were set. */
    tpool_budget_conf_t conf;
    /** The limit on running tickets that is in force. */
    apr_uint32_t limit;
    /** How many keys have a ticket that runs or waits. */
    apr_uint32_t keys;
    /** Non-zero while the newest waiters go first. */
    apr_uint32_t newest_first;
    /** The gauges and counters. */
    tpool_budget_counts_t counts;
    /** The sum of the states that are rejections. */
    apr_uint64_t rejected;
    /** The traffic since the budget was made. */
    tpool_traffic_t total;
    /** The traffic of the last 30 to 60 seconds. */
    tpool_traffic_t recent;
} tpool_budget_stats_t;

/** What one process has in a budget. */
typedef struct {
    apr_uint32_t running; /**< Tickets that have a place. */
    apr_uint32_t waiting; /**< Tickets in the queue. */
} tpool_member_stats_t;

/**
 * Make a ledger, in anonymous shared memory that children inherit.
 * @param ledger The new ledger. It lasts as long as `pool`.
 * @param processes The most processes that are joined at once.
 * @param pool Only APR's own cleanups are registered here, so a ledger and
 * its budgets outlast an unloading of this library.
 * @return APR_EINVAL for no processes, or why memory could not be mapped.
 */
TPOOL_API apr_status_t tpool_ledger_create(tpool_ledger_t **ledger,
                                           apr_uint32_t processes,
                                           apr_pool_t *pool);

/**
 * Limit how many of one kind of thing all budgets together may hold. There is
 * no limit at first. Call it in the parent: a limit on TPOOL_HOLD_LOCAL or
 * TPOOL_HOLD_FILE applies to the children forked afterwards, the others at
 * once.
 * @param ledger The ledger.
 * @param kind The kind.
 * @param limit The limit.
 * @param leave_room If set, a budget takes at most three quarters of what the
 * others leave, so that it cannot shut them out.
 * @return The most that one budget can hold.
 */
TPOOL_API apr_uint32_t tpool_ledger_share(tpool_ledger_t *ledger,
                                          tpool_hold_e kind, apr_uint32_t limit,
                                          int leave_room);

/**
 * Let this process present tickets. Call it once, after any fork.
 * @param member If not NULL, gets a number below `processes` that no other
 * joined process has.
 * @param ledger The ledger.
 * @param courier Whether to start at once the thread that tickets with `notify`
 * need. Otherwise the first such ticket starts it.
 * @param pool Clearing it calls tpool_ledger_quit() and joins the courier.
 * @return APR_ENOSPC if too many processes have joined, APR_ENOMEM, or
 * APR_EAGAIN if the thread could not start. The process has then not joined.
 */
TPOOL_API apr_status_t tpool_ledger_join(apr_uint32_t *member,
                                         tpool_ledger_t *ledger, int courier,
                                         apr_pool_t *pool);

/** A clock, in microseconds, that never goes back and starts above zero. */
typedef apr_time_t (*tpool_clock_fn)(void *baton);

/**
 * Put a ledger on a clock of the caller's, for a simulation in one process.
 * Call it before making a budget. No courier then starts, and tickets need a
 * `notify`: they time out when a ticket enters or leaves.
 */
TPOOL_API void tpool_ledger_clock(tpool_ledger_t *ledger, tpool_clock_fn clock,
                                  void *baton);

/** The process that has a member's number, or 0. */
TPOOL_API pid_t tpool_ledger_member(const tpool_ledger_t *ledger,
                                    apr_uint32_t member);

/**
 * End every wait of this process, now and from now on, as
 * TPOOL_TICKET_ABANDONED. Running tickets keep their places. In a process that
 * has not joined, it does nothing.
 */
TPOOL_API void tpool_ledger_quit(tpool_ledger_t *ledger);

/**
 * Take back all that a process held. Call it in the parent, for each child
 * that has ended; one that never joined is ignored.
 */
TPOOL_API void tpool_ledger_reap(tpool_ledger_t *ledger, pid_t pid);

/**
 * Check a budget's limits.
 * @return NULL, or a constant message that names the field at fault.
 */
TPOOL_API const char *tpool_budget_conf_check(const tpool_budget_conf_t *conf,
                                              apr_uint32_t capacity);

/**
 * Make a budget, for the children forked afterwards. One thread at a time may
 * make and destroy a ledger's budgets.
 * @param budget The new budget. It lasts as long as the ledger.
 * @param ledger Its ledger.
 * @param conf Its limits.
 * @param capacity The most tickets that it can ever have at once, in any
 * state. Memory is used only for as many as there have been.
 * @return APR_EINVAL for limits that tpool_budget_conf_check() refuses,
 * APR_ENOSPC past TPOOL_LEDGER_BUDGETS, or why memory could not be mapped.
 */
TPOOL_API apr_status_t tpool_budget_create(tpool_budget_t **budget,
                                           tpool_ledger_t *ledger,
                                           const tpool_budget_conf_t *conf,
                                           apr_uint32_t capacity);

/** Free a budget, in the parent, once the children that knew it have ended. */
TPOOL_API void tpool_budget_destroy(tpool_budget_t *budget);

/**
 * Change all the limits at once, for every process. No ticket is lost to a
 * lower limit; a new timeout also applies to those that wait.
 * @return APR_EINVAL for limits that tpool_budget_conf_check() refuses.
 */
TPOOL_API apr_status_t tpool_budget_conf_set(tpool_budget_t *budget,
                                             const tpool_budget_conf_t *conf);

/** Read the limits as they were set. */
TPOOL_API void tpool_budget_conf_get(tpool_budget_t *budget,
                                     tpool_budget_conf_t *conf);

/** Read whether every place is taken, without the lock. */
TPOOL_API int tpool_budget_is_busy(const tpool_budget_t *budget);

/** Read the limit on running tickets, without the lock. */
TPOOL_API apr_uint32_t tpool_budget_limit(const tpool_budget_t *budget);

/**
 * Ask, from any thread and without the lock, whether tpool_ledger_share()
 * would now let a budget hold one more of a kind.
 */
TPOOL_API int tpool_budget_can_hold(const tpool_budget_t *budget,
                                    tpool_hold_e kind);

/**
 * Present a ticket, from a process that has joined. With a free place and a
 * free lock, this makes no system call. A ticket that runs over the limit
 * holds a TPOOL_HOLD_SHARED worker, whatever its `holds`.
 * @return The ticket's state. `notify` is called only after
 * TPOOL_TICKET_WAITING.
 */
TPOOL_API tpool_ticket_e tpool_budget_enter(tpool_budget_t *budget,
                                            tpool_ticket_t *ticket);

/**
 * Block until the wait of a ticket without `notify` is over.
 * @return Its state: TPOOL_TICKET_WAITING if `timeout` passed first.
 */
TPOOL_API tpool_ticket_e tpool_budget_wait(tpool_budget_t *budget,
                                           tpool_ticket_t *ticket,
                                           apr_interval_time_t timeout);

/**
 * Take a ticket out of the queue, as TPOOL_TICKET_ABANDONED.
 * @return Non-zero if it was still waiting; `notify` is then never called.
 * Otherwise the result comes, or came, in the usual way.
 */
TPOOL_API int tpool_budget_withdraw(tpool_budget_t *budget,
                                    tpool_ticket_t *ticket);

/**
 * Say that a running ticket's work starts now, on this thread, which will also
 * detach it or leave. This is optional. For 50 tickets a second at most, it
 * samples the thread's use of the processor, which takes system calls.
 */
TPOOL_API void tpool_budget_watch(tpool_budget_t *budget,
                                  tpool_ticket_t *ticket);

/**
 * Give back a running ticket's place and workers while its work goes on, as
 * for a connection that has become a tunnel.
 * @return Non-zero, or zero if the limit on TPOOL_HOLD_DETACHED is reached;
 * the ticket then keeps its place.
 */
TPOOL_API int tpool_budget_detach(tpool_budget_t *budget,
                                  tpool_ticket_t *ticket);

/**
 * End a ticket that runs or is detached. Its place goes to the next waiter.
 * @param budget The budget.
 * @param ticket The ticket.
 * @param outcome TPOOL_TICKET_COMPLETED; or, for work that did not start,
 * TPOOL_TICKET_NO_THREAD or TPOOL_TICKET_ABANDONED.
 */
TPOOL_API void tpool_budget_leave(tpool_budget_t *budget,
                                  tpool_ticket_t *ticket,
                                  tpool_ticket_e outcome);

/**
 * Say when a rejected client should try again: the time that the queue needs
 * to drain at its measured pace, from 1 s to 5 minutes, times a factor from 0.5
 * to 1.5 that differs with each call.
 */
TPOOL_API apr_interval_time_t tpool_budget_retry_after(tpool_budget_t *budget);

/** Read a budget's figures, from any process that knows it. */
TPOOL_API void tpool_budget_stats_get(tpool_budget_t *budget,
                                      tpool_budget_stats_t *stats);

/**
 * Read a budget's last seconds, up to TPOOL_HISTORY of them.
 * @param budget The budget.
 * @param seconds Filled oldest first. The last is the one that is under way.
 * @param room The most to read.
 * @return How many were read.
 */
TPOOL_API int tpool_budget_history(tpool_budget_t *budget,
                                   tpool_second_t *seconds, int room);

/**
 * Read what each process has in a budget.
 * @param budget The budget.
 * @param members Room for the ledger's `processes`, filled by member number.
 */
TPOOL_API void tpool_budget_members(tpool_budget_t *budget,
                                    tpool_member_stats_t *members);

/** A state's name, such as "timed_out": a constant string. */
TPOOL_API const char *tpool_ticket_name(tpool_ticket_e state);

#ifdef __cplusplus
}
#endif

#endif
