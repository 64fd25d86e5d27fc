/* SPDX-License-Identifier: Apache-2.0 */
/* A budget, one of whose processes dies at any step: roll_lock(), roll_move(),
 * roll_rebuild() and roll_purge() in lib/roll.c, visit_begin(), visit_recover()
 * and visit_end() in lib/visit.c, admission_advance() in lib/admission.c, and
 * entering, waiting, leaving and budget_reap() in lib/ticket.c. The lock is
 * glibc's robust mutex, with the part that older kernels play in it.
 *
 * There is one place. No two run at once, and every survivor gets its turn. */
#define PROCESSES 3
#define DOOMED 0
#define PARENT PROCESSES
#define NOBODY 255

mtype = { FREE, WAITING, RUNNING };

/* The mutex's word, and who sleeps on it. */
byte owner = NOBODY;
bit contended, owner_died;
bit blocked[PROCESSES + 1];
bit pending; /* the doomed process is in a call on the mutex */

/* The entries, which are the truth; and what follows from them. */
mtype entry[PROCESSES] = FREE;
bit untold[PROCESSES];
bit queued[PROCESSES];
byte running;

bit woken[PROCESSES]; /* `wakes` has changed since its waiter read it */
bit asleep[PROCESSES];
bit inside[PROCESSES];
bit dying, dead;

hidden byte each;
#define EACH for (each : 0 .. PROCESSES - 1)

inline wake_one_blocked() {
    if
    :: blocked[0] -> blocked[0] = 0
    :: blocked[1] -> blocked[1] = 0
    :: blocked[2] -> blocked[2] = 0
    :: blocked[PARENT] -> blocked[PARENT] = 0
    :: else
    fi
}

inline lock() {
    do
    :: atomic {
           owner == NOBODY ->
           owner = _pid;
           contended = contended || waited;
           repair = owner_died;
           owner_died = 0;
           waited = 0;
           pending = pending && _pid != DOOMED;
           break
       }
    :: atomic {
           owner != NOBODY ->
           contended = 1;
           blocked[_pid] = 1;
           waited = 1;
           pending = pending || _pid == DOOMED
       }
       if
       :: !blocked[_pid]
#ifndef BUG_LOCK_WAITS_FOR_EVER
       :: atomic { timeout && owner == NOBODY -> blocked[_pid] = 0 }
#endif
       fi
    od
}

inline unlock() {
    atomic {
        owner = NOBODY;
        waited = contended;
        contended = 0;
        pending = pending || _pid == DOOMED
    }
    atomic {
        if
        :: waited -> wake_one_blocked()
        :: else
        fi;
        waited = 0;
        pending = pending && _pid != DOOMED
    }
}

/* A death half-way leaves nonsense, as it does in any other change. */
inline rebuild() {
    running = 0;
    d_step {
        EACH {
            queued[each] = entry[each] == WAITING;
            running = running + (entry[each] == RUNNING)
        }
    }
}

/* Any waiter may be the next. Its wake comes after the unlock. */
inline advance() {
    if
    :: atomic {
           running == 0 && (queued[0] || queued[1] || queued[2]) ->
           if
           :: queued[0] -> next = 0
           :: queued[1] -> next = 1
           :: queued[2] -> next = 2
           fi;
           queued[next] = 0
       }
       entry[next] = RUNNING;
       running++;
       woken[next] = 1
    :: else
    fi
}

inline recover() {
#ifndef BUG_NO_WAKE_IS_REPEATED
    d_step {
        EACH {
            woken[each] = woken[each] || untold[each] && entry[each] == RUNNING;
            asleep[each] = asleep[each] && !woken[each]
        }
    }
#endif
    advance()
}

inline visit_begin() {
    lock();
    if
#ifndef BUG_NO_REPAIR
    :: repair -> repair = 0; rebuild(); recover()
#endif
    :: else
    fi
}

inline visit_end() {
    unlock();
    atomic {
        if
        :: next != NOBODY -> asleep[next] = 0; next = NOBODY
        :: else
        fi
    }
}

inline take_turn() {
    visit_begin();
    advance();
    if
    :: running == 0 -> entry[_pid] = RUNNING; running++
    :: else -> untold[_pid] = 1; entry[_pid] = WAITING; queued[_pid] = 1
    fi;
    visit_end();
    do
    :: untold[_pid] ->
       asleep[_pid] = !woken[_pid];
       !asleep[_pid];
       visit_begin();
       advance();
       untold[_pid] = entry[_pid] == WAITING;
       visit_end()
    :: else -> break
    od;
    atomic { assert(!inside[0] && !inside[1] && !inside[2]); inside[_pid] = 1 }
    inside[_pid] = 0;
    visit_begin();
    running--;
    entry[_pid] = FREE;
    advance();
    visit_end()
}

active [PROCESSES] proctype child() {
    bit waited, repair;
    byte next = NOBODY;

    { take_turn() } unless {
        atomic {
            _pid == DOOMED && dying ->
            blocked[DOOMED] = 0;
            asleep[DOOMED] = 0;
            inside[DOOMED] = 0;
            if
            :: owner == DOOMED ->
               owner = NOBODY;
               owner_died = 1;
               wake_one_blocked()
            :: owner == NOBODY && pending -> wake_one_blocked()
            :: else
            fi;
            pending = 0;
            waited = 0;
            repair = 0;
            next = NOBODY
        }
    }
    if
    :: _pid == DOOMED -> dead = 1
    :: else
    fi
}

active proctype parent() {
    bit waited, repair;
    byte next = NOBODY;

    dying = 1;
    dead;
    visit_begin();
    if
    :: entry[DOOMED] != FREE -> entry[DOOMED] = FREE; rebuild()
    :: else
    fi;
#ifndef BUG_REAP_STARTS_NOBODY
    recover();
#endif
    visit_end()
}
