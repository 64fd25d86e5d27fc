/* SPDX-License-Identifier: Apache-2.0 */
/* C11 atomics, for the hot paths: APR's are calls with full barriers. Every
 * atomic step of the library goes through these macros. `order` is one of
 * relaxed, acquire, release, acq_rel and seq_cst. */
#ifndef TPOOL_ATOMIC_H
#define TPOOL_ATOMIC_H

#include <apr.h>
#include <stdatomic.h>

typedef _Atomic apr_uint32_t atomic_u32;
typedef _Atomic apr_uint64_t atomic_u64;

#define CACHE_LINE 64

#define LOAD(at, order) atomic_load_explicit(at, memory_order_##order)
#define STORE(at, value, order)                                                \
    atomic_store_explicit(at, value, memory_order_##order)
#define SWAP(at, value, order)                                                 \
    atomic_exchange_explicit(at, value, memory_order_##order)
#define FETCH_ADD(at, value, order)                                            \
    atomic_fetch_add_explicit(at, value, memory_order_##order)
#define FETCH_SUB(at, value, order)                                            \
    atomic_fetch_sub_explicit(at, value, memory_order_##order)
#define FETCH_OR(at, value, order)                                             \
    atomic_fetch_or_explicit(at, value, memory_order_##order)
#define FETCH_AND(at, value, order)                                            \
    atomic_fetch_and_explicit(at, value, memory_order_##order)
#define CAS(at, expected, value, order, failure_order)                         \
    atomic_compare_exchange_strong_explicit(at, expected, value,               \
                                            memory_order_##order,              \
                                            memory_order_##failure_order)

#endif
