/* SPDX-License-Identifier: Apache-2.0 */
/* Included ahead of each file of the library, so that another thread may have
 * its turn before every atomic step, and after every one that writes. */
#ifndef FORCED_STEPS_H
#define FORCED_STEPS_H

#include "turns.h"

#include <stdatomic.h>

#define STEP(operation)                                                        \
    __extension__({                                                            \
        __auto_type outcome_ = (turn_offer(), operation);                      \
        turn_offer();                                                          \
        outcome_;                                                              \
    })

#undef atomic_load_explicit
#undef atomic_store_explicit
#undef atomic_exchange_explicit
#undef atomic_fetch_add_explicit
#undef atomic_fetch_sub_explicit
#undef atomic_fetch_or_explicit
#undef atomic_fetch_and_explicit
#undef atomic_compare_exchange_strong_explicit

#define atomic_load_explicit(...) (turn_offer(), __atomic_load_n(__VA_ARGS__))
#define atomic_store_explicit(...)                                             \
    (turn_offer(), __atomic_store_n(__VA_ARGS__), turn_offer())
#define atomic_exchange_explicit(...) STEP(__atomic_exchange_n(__VA_ARGS__))
#define atomic_fetch_add_explicit(...) STEP(__atomic_fetch_add(__VA_ARGS__))
#define atomic_fetch_sub_explicit(...) STEP(__atomic_fetch_sub(__VA_ARGS__))
#define atomic_fetch_or_explicit(...) STEP(__atomic_fetch_or(__VA_ARGS__))
#define atomic_fetch_and_explicit(...) STEP(__atomic_fetch_and(__VA_ARGS__))
#define atomic_compare_exchange_strong_explicit(at, expected, value, ...)      \
    STEP(__atomic_compare_exchange_n(at, expected, value, 0, __VA_ARGS__))

#endif
