/* SPDX-License-Identifier: Apache-2.0 */
/* Waits too short to be worth a sleep. */
#ifndef TPOOL_SPIN_H
#define TPOOL_SPIN_H

#include "atomic.h"

#include <apr_time.h>
#include <sched.h>
#include <stdbool.h>

#define ALWAYS_INLINE inline __attribute__((always_inline))
/* For a variable that files share, which is otherwise reached through a table.
 */
#define HIDDEN __attribute__((visibility("hidden")))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

/* The address of a thread's variable, found once. In a shared library each use
 * of its name is a call, which the compiler repeats to save a register. */
static inline void *thread_own(void *variable)
{
    __asm__("" : "+r"(variable));
    return variable;
}

/* Idle the processor for some tens of nanoseconds, `count` times. */
static inline void spin_pause(unsigned count)
{
    while (count--) {
#if defined(__x86_64__) || defined(__i386__)
        __builtin_ia32_pause();
#elif defined(__aarch64__)
        __asm__ volatile("isb");
#else
        __asm__ volatile("" ::: "memory");
#endif
    }
#ifdef __x86_64__
    /* A processor that guesses the loop is over runs ahead and fetches the very
     * line that this thread means to leave alone, once for every pause. */
    __builtin_ia32_lfence();
#endif
}

/* Start to take a cache line from whichever core has it. It never faults. */
static inline void prefetch_to_write(const void *address)
{
#if defined(__x86_64__)
    /* For plain x86-64 the builtin asks only for a copy to read. */
    __asm__("prefetchw %a0" : : "p"(address));
#else
    __builtin_prefetch(address, 1);
#endif
}

#define SPIN_MOST_LOSSES 4

/* After a lost compare-and-swap: leave the winner the cache line for a run of
 * operations. `*losses` starts at 0. Returns the number of pauses. */
static inline unsigned spin_back_off(unsigned *losses)
{
    unsigned pauses = 16U << *losses;

    spin_pause(pauses);
    *losses += *losses < SPIN_MOST_LOSSES;
    return pauses;
}

/* One thread's luck at spinning. A spin is worse than useless when the other
 * thread needs this processor, as on a busy machine, so each one that fails
 * doubles the number of chances then passed up. All zeroes is a fresh record.
 */
typedef struct {
    unsigned failures;
    unsigned passes;
} spin_luck_t;

static inline bool spin_is_worthwhile(spin_luck_t *luck)
{
    if (luck->passes == 0) {
        return true;
    }
    luck->passes--;
    return false;
}

static inline bool spin_record(spin_luck_t *luck, bool succeeded)
{
    if (succeeded) {
        luck->failures = 0;
    }
    else {
        luck->passes = (1U << luck->failures) - 1;
        luck->failures += luck->failures < 7;
    }
    return succeeded;
}

/* Wait for a thread that is a few instructions from done, but may have been
 * preempted there. `*rounds` starts at 0. */
static inline void spin_yield(unsigned *rounds)
{
    if (*rounds < 16) {
        sched_yield();
    }
    else {
        /* Longer and longer, so that a crowd leaves that thread a core. */
        apr_sleep((apr_interval_time_t)50 << (*rounds - 16) / 8);
    }
    *rounds += *rounds < 56;
}

/* A lock for brief work, which starts as 0. It costs one locked instruction,
 * where a mutex costs two, and never a wake. Contenders stand back, so that one
 * thread at a time has a run of turns with the data in its cache. */
static inline void spin_lock(atomic_u32 *lock)
{
    unsigned losses = 0;
    unsigned rounds = 0;

    /* Acquire: pairs with spin_unlock(). */
    while (UNLIKELY(SWAP(lock, 1, acquire))) {
        do {
            if (losses < SPIN_MOST_LOSSES) {
                spin_back_off(&losses);
            }
            else {
                spin_yield(&rounds);
            }
        } while (LOAD(lock, relaxed));
    }
}

static inline void spin_unlock(atomic_u32 *lock)
{
    /* Release: pairs with spin_lock(). */
    STORE(lock, 0, release);
}

#endif
