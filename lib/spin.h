/* SPDX-License-Identifier: Apache-2.0 */
/* Waits too short to be worth a sleep. */
#ifndef TPOOL_SPIN_H
#define TPOOL_SPIN_H

#include <apr_time.h>
#include <sched.h>
#include <stdbool.h>

#define ALWAYS_INLINE inline __attribute__((always_inline))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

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

/* After a lost compare-and-swap: leave the winner the cache line for a run of
 * operations. `*losses` starts at 0. */
static inline void spin_back_off(unsigned *losses)
{
    spin_pause(16U << *losses);
    if (*losses < 4) {
        ++*losses;
    }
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
        ++*rounds;
        sched_yield();
    }
    else {
        apr_sleep(50);
    }
}

#endif
