/* SPDX-License-Identifier: Apache-2.0 */
/* The park and wake protocol: idle_announce() in lib/pool.h, and idle_wake_one(),
 * idle_end_hush(), idle_await_job(), park_for_job() and sleep_until() in lib/idle.c.
 *
 * Each job blocks its worker until all have started, so a job that stays queued
 * beside a parked worker is a deadlock. A worker's sleep may also time out once.
 */
#define WORKERS 2
#define SUBMITTERS 2
#define JOBS WORKERS

bit lock;
byte claimed; /* the queue's tail */
bit filled[JOBS + 1];
byte taken; /* its head */
byte searching, hushing, parked; /* `resting` */
byte stack[WORKERS];    /* the parked workers, latest last */
bit signal[WORKERS];
bit asleep[WORKERS]; /* in the futex */
bit may_time_out = 1;

#define LOCK atomic { !lock -> lock = 1 }
#define UNLOCK lock = 0
#define NONE_SEARCHES (searching == 0 && parked > 0)
#define NONE_COVERS (NONE_SEARCHES && hushing == 0)

hidden byte at;

inline unpark(worker) {
    d_step {
        at = 0;
        do
        :: stack[at] == worker -> break
        :: else -> at++
        od;
        parked--;
        do
        :: at < parked -> stack[at] = stack[at + 1]; at++
        :: else -> break
        od;
        stack[parked] = 0;
        searching++
    }
    signal[worker] = 1
}

inline wake_one() {
    if
    :: searching > 0 || claimed == taken /* is_on_its_way() */
    :: LOCK;
       if
       :: atomic { NONE_SEARCHES -> chosen = stack[parked - 1] }
          unpark(chosen);
          UNLOCK;
          atomic { asleep[chosen] = 0; chosen = 0 }
       :: else -> UNLOCK
       fi
    fi
}

inline poll() {
    atomic {
        if
        :: filled[taken] -> taken++; found = 1
        :: else
        fi
    }
}

inline sleep() {
    do
    :: signal[_pid] -> break
    :: else ->
#ifdef BUG_SLEEP_IGNORES_SIGNAL
       asleep[_pid] = 1;
#else
       asleep[_pid] = !signal[_pid];
#endif
       if
       :: !asleep[_pid]
       :: atomic { may_time_out -> may_time_out = 0; asleep[_pid] = 0 }
          LOCK;
          if
          :: !signal[_pid] -> unpark(_pid)
          :: else
          fi;
          UNLOCK
       fi
    od
}

active [WORKERS] proctype worker() {
    bit found;
    byte chosen;

    poll();
    if
    :: !found ->
       searching++;
       poll(); /* spin_for_job() */
       do
       :: found -> break
       :: else ->
          LOCK;
          signal[_pid] = 0;
          d_step { stack[parked] = _pid; parked++; searching-- }
          if
#ifndef BUG_NO_SECOND_LOOK
          :: claimed > taken -> unpark(_pid); UNLOCK
#endif
          :: else -> UNLOCK; sleep()
          fi;
          poll()
       od;
       atomic { searching--; found = NONE_COVERS }
       if
#ifndef BUG_SEARCHER_WAKES_NOBODY
       :: found && claimed > taken -> wake_one()
#endif
       :: else
       fi
    :: else
    fi;
    taken == JOBS
}

active [SUBMITTERS] proctype submitter() {
    byte chosen, slot;
    bit hushed, uncovered;

    do
    :: atomic { claimed < JOBS -> slot = claimed; claimed++ }
       atomic { filled[slot] = 1; slot = 0 }
       if
       :: atomic { hushing = hushing + !hushed; hushed = 1 }
       :: if
          :: NONE_SEARCHES -> wake_one()
          :: else
          fi
       fi
    :: atomic { hushed -> hushed = 0; hushing--; uncovered = NONE_SEARCHES }
       if
#ifndef BUG_HUSH_WAKES_NOBODY
       :: uncovered && claimed > taken -> wake_one()
#endif
       :: else
       fi;
       uncovered = 0
    :: claimed == JOBS && !hushed -> break
    od
}
