/* SPDX-License-Identifier: Apache-2.0 */
/* Shutdown, and a worker's retirement, against submission: shut_down(),
 * pool_resize() and pool_unlock_and_tidy() in lib/pool.c, queue_try_push() in
 * lib/queue.c, admit() in lib/submit_locked.c, worker_start() in lib/worker.c,
 * try_retire() in lib/idle.c and backlog_drain() in lib/backlog.c.
 *
 * The pool has one thread at most, which may fail to start and may expire at any
 * time. It must terminate, once, with each task run, dropped or refused. */
#define SUBMITTERS 2
#define TASKS 3

#define RUNNING 0
#define SHUTDOWN 1
#define STOP 2
#define TERMINATED 3

bit lock;
byte state, size, alive, holds;
bit diverted = 1;
byte tail, head;
byte offered, accepted, ended;

#define LOCK atomic { !lock -> lock = 1 }
#define UNLOCK lock = 0

inline resize() {
#ifdef BUG_SHUTDOWN_DOES_NOT_DIVERT
    diverted = alive == 0
#else
    diverted = state != RUNNING || alive == 0
#endif
}

inline unlock_and_tidy() {
    if
    :: (state == SHUTDOWN || state == STOP) && size == 0 && holds == 0 ->
       assert(ended == accepted);
       state = TERMINATED
    :: else
    fi;
    UNLOCK
}

inline finish_task() {
    atomic { assert(state != TERMINATED); ended++ }
}

proctype worker() {
    finish_task();
    do
    :: atomic { state < STOP && head != tail -> head++ }
       finish_task()
    :: atomic { state >= STOP || head == tail -> skip }
       LOCK;
       if
       :: state >= STOP -> break
       :: else ->
#ifndef BUG_RETIRES_UNDIVERTED
          diverted = 1;
#endif
          if
          :: head == tail -> break
          :: else -> resize(); UNLOCK
          fi
       fi
    od;
    alive--;
    size--;
    holds++;
    resize();
    UNLOCK;
    LOCK;
    holds--;
    unlock_and_tidy()
}

inline submit_locked() {
    LOCK;
    do
    :: state != RUNNING -> unlock_and_tidy(); break
    :: state == RUNNING && alive > 0 ->
       atomic { tail++; accepted++ }
       UNLOCK;
       break
    :: state == RUNNING && size == 0 ->
       size++;
       resize();
       UNLOCK;
       LOCK;
       if
       :: alive++; accepted++; resize(); run worker(); UNLOCK
       :: size--;
          resize();
#ifdef BUG_FAILED_START_DOES_NOT_TIDY
          UNLOCK
#else
          unlock_and_tidy()
#endif
       fi;
       break
    :: else -> UNLOCK; alive > 0 || size == 0; LOCK
    od
}

active [SUBMITTERS] proctype submitter() {
    byte seen;

    do
    :: atomic { offered < TASKS -> offered++ }
       do
       :: diverted -> submit_locked(); break
       :: atomic { !diverted -> seen = tail }
          /* The flag is in the word that the compare-and-swap checks. */
          if
#ifdef BUG_FLAG_APART_FROM_TAIL
          :: atomic { tail == seen -> tail++; accepted++; seen = 0 } break
#else
          :: atomic { tail == seen && !diverted -> tail++; accepted++; seen = 0 }
             break
#endif
          :: else -> seen = 0
          fi
       od
    :: else -> break
    od
}

inline shut_down(target) {
    LOCK;
    if
    :: state < target ->
#ifndef BUG_DRAIN_HOLDS_NOTHING
       holds++;
#endif
       state = target;
       resize();
       do
       :: atomic { target == STOP && head != tail -> head++ }
          UNLOCK;
          finish_task();
          LOCK
       :: else -> break
       od;
#ifndef BUG_DRAIN_HOLDS_NOTHING
       holds--
#endif
    :: else
    fi;
    unlock_and_tidy()
}

active proctype owner() {
    if
    :: shut_down(SHUTDOWN)
    :: shut_down(STOP)
    :: shut_down(SHUTDOWN); shut_down(STOP)
    fi;
    state == TERMINATED;
    timeout;
    assert(ended == accepted)
}
