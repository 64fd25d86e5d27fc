/* SPDX-License-Identifier: Apache-2.0 */
/* A pool's queue: many producers, many consumers, one compare-and-swap each.
 *
 * Jobs lie in a chain of blocks, which are reused, so the queue's
 * capacity is only a number. Two words count positions, in their high bits,
 * modulo 2^44:
 *
 *   tail   the next position to fill | DIVERTED
 *   head   the next position to take | idle workers | LOCKED
 *
 * A producer claims a position by advancing `tail`, and then fills the slot. A
 * slot is full when its lap, one bit, is the block's, which flips with each use
 * of the block. A consumer copies a full slot and only then advances `head`: a
 * stale copy loses that race, and a preempted consumer holds nothing.
 *
 * An idle worker takes a job and stops being idle in one step, so "queued jobs
 * minus idle workers" is exact at every instant. Admission rests on that.
 *
 * DIVERTED fails queue_try_push(), which sends submitters to the pool's lock.
 * LOCKED sends consumers to the queue's lock: during a sweep, and always in a
 * priority queue, whose jobs lie in a heap while the words only count.
 *
 * The pool's lock may be held when taking the queue's, never the reverse. */
#ifndef TPOOL_QUEUE_H
#define TPOOL_QUEUE_H

#include "atomic.h"
#include "heap.h"
#include "pages.h"
#include "spin.h"
#include "tpool_conf.h"

#define QUEUE_SHIFT 20
#define QUEUE_STEP ((apr_uint64_t)1 << QUEUE_SHIFT)
#define QUEUE_DIVERTED ((apr_uint64_t)1)
#define QUEUE_LOCKED ((apr_uint64_t)1)
#define QUEUE_IDLE ((apr_uint64_t)2)
#define QUEUE_LAP ((apr_uint64_t)1)
#define QUEUE_PLACED ((apr_uint64_t)2)

/* A producer asks for cache lines this many bytes ahead of its slot. Consumers
 * had them last, and each compare-and-swap waits for the stores before it, so
 * otherwise the producer would stall for a whole transfer at every line. */
#define QUEUE_LOOKAHEAD 1024

typedef struct {
    atomic_u64 fn; /* shifted left, which loses only a sign bit | LAP */
    _Atomic(void *) arg;
    _Atomic apr_time_t submitted[]; /* one, in a timed queue */
} slot_t;

typedef struct block_t block_t;
struct block_t {
    atomic_u64 first; /* its first position | PLACED | LAP; 0 in a fresh page */
    _Atomic(block_t *) next;
    block_t *previous;
    _Alignas(2 * sizeof(atomic_u64)) char slots[];
};

typedef struct {
    /* Producers'. */
    _Alignas(2 * CACHE_LINE) atomic_u64 tail;
    _Atomic(block_t *) tail_block;
    atomic_u64 head_seen; /* a position up to `head`; saves reading its line */

    /* Consumers'. */
    _Alignas(2 * CACHE_LINE) atomic_u64 head;
    _Atomic(block_t *) head_block;

    /* Read by both, and seldom written. */
    _Alignas(2 * CACHE_LINE) atomic_u64 capacity;
    apr_size_t block_slots;
    bool timed;
    bool by_priority;

    /* The lock, and what is under it. */
    _Alignas(2 * CACHE_LINE) atomic_u32 lock;
    block_t *spare;
    apr_uint64_t pushed_before; /* jobs in the blocks before `tail_block` */
    apr_time_t trimmed;
    atomic_u32
        swollen; /* holds pages worth giving back; a hint outside `lock` */
    pages_t pages;
    heap_t heap;
} queue_t;

apr_status_t queue_init(queue_t *queue, const tpool_conf_t *conf);
void queue_destroy(queue_t *queue);

/* These two are called under the pool's lock. */
void queue_set_capacity(queue_t *queue, apr_size_t size);
void queue_divert(queue_t *queue, bool diverted);

/* Push, diverted or not, if fewer than `limit` jobs lack an idle worker. The
 * caller holds the pool's lock. Returns TPOOL_REASON_NONE, _FULL or _NO_MEMORY.
 */
tpool_reason_e queue_push(queue_t *queue, const job_t *job, int priority,
                          apr_int64_t limit);

/* Take the next job, or the oldest, for a caller that is no worker. False only
 * if the queue is empty. */
bool queue_take(queue_t *queue, job_t *job, bool oldest);

/* Visit jobs in starting order while no consumer runs. Returns how many were
 * removed. */
apr_size_t queue_sweep(queue_t *queue, sweep_fn visit, void *baton);

/* Give spare pages back to the system, if the queue is short. */
void queue_trim(queue_t *queue);

/* Jobs ever pushed. */
apr_uint64_t queue_pushed(queue_t *queue);

typedef enum {
    CLAIM_WON,
    CLAIM_LOST,    /* to another producer */
    CLAIM_UNTRIED, /* there is something to see to first */
    CLAIM_NO_MEMORY
} claim_e;

/* Push without the pool's lock, if the queue is not diverted and has room
 * whatever its workers are doing. `offered` is what an earlier try gave. */
bool queue_try_push(queue_t *queue, const job_t *job, int priority,
                    claim_e offered);

typedef enum {
    TAKER_BUSY,
    TAKER_IDLE,     /* it stops being idle if it gets a job */
    TAKER_STREAMING /* a busy worker that may leave quick jobs to another */
} taker_e;

/* The slow parts of the inline functions below. */
__attribute__((cold)) unsigned queue_back_off(queue_t *queue, apr_uint64_t head,
                                              unsigned losses, taker_e taker);
void queue_advance(queue_t *queue);
bool queue_pop_locked(queue_t *queue, job_t *job, bool idle);

static inline apr_uint64_t queue_position(apr_uint64_t word)
{
    return word - word % QUEUE_STEP;
}

/* How many positions `to` is past `from`. */
static inline apr_int64_t queue_distance(apr_uint64_t from, apr_uint64_t to)
{
    return (apr_int64_t)(to - queue_position(from)) >> QUEUE_SHIFT;
}

static inline apr_uint32_t queue_idle_in(apr_uint64_t head)
{
    return (apr_uint32_t)(head % QUEUE_STEP / QUEUE_IDLE);
}

/* Claimed positions, filled or not. Seq_cst: see idle.c. */
static inline apr_int64_t queue_length(queue_t *queue)
{
    apr_uint64_t head = LOAD(&queue->head, seq_cst);

    return queue_distance(head, LOAD(&queue->tail, seq_cst));
}

/* Jobs less idle workers, never more than it was during the call. */
static inline apr_int64_t queue_backlog(queue_t *queue, apr_uint32_t *idle)
{
    apr_uint64_t tail = LOAD(&queue->tail, seq_cst);
    apr_uint64_t head = LOAD(&queue->head, seq_cst);

    *idle = queue_idle_in(head);
    return queue_distance(head, tail) - *idle;
}

/* Count a worker as idle, or no longer. Seq_cst: see pool_made_room(). */
static inline void queue_add_idle(queue_t *queue, int change)
{
    FETCH_ADD(&queue->head, (apr_uint64_t)change * QUEUE_IDLE, seq_cst);
}

static inline apr_size_t queue_slot_size(bool timed)
{
    return sizeof(slot_t) + (timed ? sizeof(apr_time_t) : 0);
}

/* A slot, and a word whose LAP is that of its block. */
typedef struct {
    slot_t *slot;
    apr_uint64_t lap;
} spot_t;

/* Find the slot for a position. False if it is not in this block. */
static inline bool queue_find(const queue_t *queue, block_t *block,
                              apr_uint64_t word, bool timed, spot_t *spot)
{
    /* Acquire: pairs with the release in queue.c's extend(). */
    apr_uint64_t first = LOAD(&block->first, acquire);
    apr_uint64_t index = (apr_uint64_t)queue_distance(first, word);

    if (UNLIKELY(index >= queue->block_slots) || UNLIKELY(!first)) {
        return false;
    }
    *spot = (spot_t){ (slot_t *)(block->slots + index * queue_slot_size(timed)),
                      first };
    return true;
}

static inline void queue_write(spot_t spot, const job_t *job, bool timed)
{
    STORE(&spot.slot->arg, job->arg, relaxed);
    if (UNLIKELY(timed)) {
        STORE(spot.slot->submitted, job->submitted, relaxed);
    }
    /* Release: pairs with the acquire in queue_read(). */
    STORE(&spot.slot->fn,
          (apr_uint64_t)(apr_uintptr_t)job->fn * 2 + (spot.lap & QUEUE_LAP),
          release);
}

/* False if the slot is not yet full. */
static inline bool queue_read(spot_t spot, job_t *job, bool timed)
{
    /* Acquire: pairs with the release in queue_write(). */
    apr_uint64_t fn = LOAD(&spot.slot->fn, acquire);

    if (UNLIKELY((fn ^ spot.lap) & QUEUE_LAP)) {
        return false;
    }
    job->fn = (tpool_task_fn)(apr_uintptr_t)((apr_int64_t)fn >> 1);
    job->arg = LOAD(&spot.slot->arg, relaxed);
    if (UNLIKELY(timed)) {
        job->submitted = LOAD(spot.slot->submitted, relaxed);
    }
    return true;
}

/* Put a job at the position `tail`, if the last block has it, unless another
 * producer does first. */
static ALWAYS_INLINE claim_e queue_claim(queue_t *queue, apr_uint64_t tail,
                                         const job_t *job, bool timed)
{
    /* Acquire: pairs with the release in queue.c's extend(). */
    block_t *block = LOAD(&queue->tail_block, acquire);
    spot_t spot;

    if (!queue_find(queue, block, tail, timed, &spot)) {
        return CLAIM_UNTRIED;
    }
    /* Seq_cst: see idle.c. */
    if (UNLIKELY(
            !CAS(&queue->tail, &tail, tail + QUEUE_STEP, seq_cst, relaxed))) {
        return CLAIM_LOST;
    }
    queue_write(spot, job, timed);
    if (LIKELY((char *)spot.slot - (char *)block
               < PAGES_MIN_SIZE - QUEUE_LOOKAHEAD)) {
        prefetch_to_write((char *)spot.slot + QUEUE_LOOKAHEAD);
    }
    return CLAIM_WON;
}

/* Whether the position `tail` is within the capacity, as far as is known. */
static inline bool queue_had_room(queue_t *queue, apr_uint64_t tail)
{
    return (tail - LOAD(&queue->head_seen, relaxed)) >> QUEUE_SHIFT
           < LOAD(&queue->capacity, relaxed);
}

/* The common case of queue_try_push(), which calls nothing, so that its caller
 * has no registers to save. */
static ALWAYS_INLINE claim_e queue_offer(queue_t *queue, tpool_task_fn fn,
                                         void *arg)
{
    /* Acquire: pairs with queue_divert(), which follows a new capacity. */
    apr_uint64_t tail = LOAD(&queue->tail, acquire);

    if (UNLIKELY(tail & QUEUE_DIVERTED) || UNLIKELY(queue->timed)
        || UNLIKELY(!queue_had_room(queue, tail))) {
        return CLAIM_UNTRIED;
    }
    return queue_claim(queue, tail, &(job_t){ fn, arg, 0 }, false);
}

/* Take the next job. False also if the next slot is claimed but not yet filled.
 * `timed` is the queue's, as a constant where the caller knows it. */
static ALWAYS_INLINE bool queue_pop(queue_t *queue, job_t *job, taker_e taker,
                                    bool timed)
{
    const bool idle = taker == TAKER_IDLE;
    unsigned losses = 0;

    for (;;) {
        /* Acquire: pairs with the release that ends a sweep. */
        apr_uint64_t head = LOAD(&queue->head, acquire);
        /* Acquire: pairs with the release in queue_advance(). */
        block_t *block = LOAD(&queue->head_block, acquire);
        spot_t spot;

        if (UNLIKELY(head & QUEUE_LOCKED)) {
            /* A copy, or the caller's job could not stay in registers. */
            job_t taken;
            bool found = queue_pop_locked(queue, &taken, idle);

            if (found) {
                *job = taken;
            }
            return found;
        }
        if (!queue_find(queue, block, head, timed, &spot)) {
            if (!LOAD(&block->next, relaxed)) {
                return false;
            }
            queue_advance(queue);
        }
        else if (!queue_read(spot, job, timed)) {
            return false;
        }
        /* Seq_cst: see pool_made_room(). It also releases the slot to
         * queue_advance(). */
        else if (LIKELY(CAS(&queue->head, &head,
                            head + QUEUE_STEP - (idle ? QUEUE_IDLE : 0),
                            seq_cst, relaxed))) {
            return true;
        }
        else {
            losses = queue_back_off(queue, head, losses, taker);
        }
    }
}

#endif
