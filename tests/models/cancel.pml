/* SPDX-License-Identifier: Apache-2.0 */
/* Cancellation against completion: preempt(), move(), lock_pending(),
 * set_outcome() and future_reclaim_locked() in lib/future.c, start_future() in
 * lib/worker.c, and sleep_until_complete() in lib/future_wait.c.
 *
 * The future gets one outcome, its task runs or is dropped but not both, every
 * waiter wakes, and no interrupt reaches the worker's next task. */
#define CANCELLERS 2
#define WAITERS 2

mtype = { QUEUED, RUNNING, SETTLING, DONE, CANCELLED, INTERRUPTED };

/* The future's word. */
mtype phase = QUEUED;
bit locked, sleepers;

byte raised; /* the worker's runner */
byte outcomes, ran, dropped;
bit moved_on;
bit asleep[WAITERS];

#define COMPLETE (phase == DONE || phase == CANCELLED || phase == INTERRUPTED)
#ifdef BUG_SETTLING_IS_NOT_AWAITED
#define STEADY (!locked)
#else
#define STEADY (!locked && phase != SETTLING)
#endif

/* The holder of the lock changes the word by a load and a plain store. */
inline complete(state) {
    flag = sleepers;
    d_step { phase = state; locked = 0; sleepers = 0; outcomes++ }
    if
    :: flag -> d_step { asleep[0] = 0; asleep[1] = 0 }
    :: else
    fi
}

active [WAITERS] proctype waiter() {
    mtype seen;
    bit was_locked;

    do
    :: COMPLETE -> break
#ifdef BUG_WAITER_IGNORES_LOCK
    :: atomic { !COMPLETE ->
#else
    :: atomic { !COMPLETE && !locked ->
#endif
           sleepers = 1; seen = phase; was_locked = locked }
       asleep[_pid] = phase == seen && locked == was_locked && sleepers;
       !asleep[_pid]
    od
}

active proctype worker() {
    bit flag;
    mtype found;

    atomic {
        STEADY -> found = phase;
        phase = (found == QUEUED -> RUNNING : phase)
    }
    if
    :: found == QUEUED ->
       ran++;
       atomic { STEADY -> found = phase; locked = found == RUNNING }
       if
       :: found == RUNNING -> complete(DONE)
#ifndef BUG_INTERRUPT_IS_NOT_WITHDRAWN
       :: found == INTERRUPTED -> raised--
#endif
       :: else
       fi
    :: else
    fi;
    atomic { assert(raised == 0); moved_on = 1 }
}

active [CANCELLERS] proctype canceller() {
    bit flag;
    mtype found;

#ifdef BUG_LOCK_IS_TWO_STEPS
    atomic { STEADY -> found = phase }
    locked = found == QUEUED || found == RUNNING;
#else
    atomic { STEADY -> found = phase; locked = !COMPLETE }
#endif
    if
    :: found == QUEUED -> complete(CANCELLED); dropped++
    :: found == RUNNING -> complete(CANCELLED)
    :: found == RUNNING ->
       flag = sleepers;
       d_step { phase = SETTLING; locked = 0; sleepers = flag }
       atomic { assert(!moved_on); raised++ }
       atomic { !locked -> locked = 1 }
       complete(INTERRUPTED)
    :: else
    fi
}

active proctype judge() {
    timeout;
    assert(outcomes == 1 && ran + dropped == 1)
}
