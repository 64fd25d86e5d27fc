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
 * A producer claims a position by advancing `tail`, fills the slot, then stamps
 * it with that position. A consumer copies a stamped slot and only then
 * advances `head`: a stale copy loses that race, and a preempted consumer holds
 * nothing.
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

/* A producer asks for cache lines this many bytes ahead of its slot. Consumers
 * had them last, and each compare-and-swap waits for the stores before it, so
 * otherwise the producer would stall for a whole transfer at every line. */
#define QUEUE_LOOKAHEAD 1024

typedef struct {
    atomic_u64 stamp;
    _Atomic(tpool_task_fn) fn;
    _Atomic(void *) arg;
    _Atomic apr_time_t submitted[]; /* one, in a timed queue */
} slot_t;

typedef struct block_t block_t;
struct block_t {
    atomic_u64 first; /* the stamp of its first slot; 0 in a fresh page */
    _Atomic(block_t *) next;
    block_t *previous;
    _Alignas(slot_t) char slots[];
};

typedef struct {
    /* Producers'. */
    _Alignas(2 * CACHE_LINE) atomic_u64 tail;
    _Atomic(block_t *) tail_block;
    atomic_u64 head_seen; /* at or behind `head`; saves reading its line */

    /* Consumers'. */
    _Alignas(2 * CACHE_LINE) atomic_u64 head;
    _Atomic(block_t *) head_block;

    /* Read by both, and seldom written. */
    _Alignas(2 * CACHE_LINE) atomic_u64 capacity;
    apr_size_t slot_size;
    apr_size_t block_size;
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
    CLAIM_LOST,
    CLAIM_NO_MEMORY
} claim_e;

/* The slow parts of the inline functions below. */
claim_e queue_claim_locked(queue_t *queue, apr_uint64_t tail, job_t job,
                           int priority);
bool queue_has_room(queue_t *queue, apr_uint64_t tail, apr_int64_t capacity);
void queue_give_way(queue_t *queue, apr_uint64_t tail, unsigned *losses);
__attribute__((cold)) unsigned queue_back_off(unsigned losses);
void queue_advance(queue_t *queue);
bool queue_pop_locked(queue_t *queue, job_t *job, bool idle);

/* Never 0, so a fresh page holds no stamp. */
static inline apr_uint64_t queue_stamp(apr_uint64_t word)
{
    return word | (QUEUE_STEP - 1);
}

/* How many positions `to` is past `from`. */
static inline apr_int64_t queue_distance(apr_uint64_t from, apr_uint64_t to)
{
    return (apr_int64_t)(queue_stamp(to) - queue_stamp(from)) >> QUEUE_SHIFT;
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

/* The slot for a position, or NULL if it is not in this block. */
static inline slot_t *queue_slot(const queue_t *queue, block_t *block,
                                 apr_uint64_t word)
{
    /* Acquire: pairs with the release in queue.c's extend(). */
    apr_uint64_t first = LOAD(&block->first, acquire);
    apr_uint64_t index = (apr_uint64_t)queue_distance(first, word);

    if (UNLIKELY(index >= queue->block_slots || !first)) {
        return NULL;
    }
    return (slot_t *)(block->slots + index * queue->slot_size);
}

static inline void queue_write(const queue_t *queue, slot_t *slot,
                               apr_uint64_t word, const job_t *job)
{
    STORE(&slot->fn, job->fn, relaxed);
    STORE(&slot->arg, job->arg, relaxed);
    if (UNLIKELY(queue->timed)) {
        STORE(slot->submitted, job->submitted, relaxed);
    }
    /* Release: pairs with the acquire in queue_read(). */
    STORE(&slot->stamp, queue_stamp(word), release);
}

static inline bool queue_read(const queue_t *queue, slot_t *slot,
                              apr_uint64_t word, job_t *job)
{
    /* Acquire: pairs with the release in queue_write(). */
    if (LOAD(&slot->stamp, acquire) != queue_stamp(word)) {
        return false;
    }
    job->fn = LOAD(&slot->fn, relaxed);
    job->arg = LOAD(&slot->arg, relaxed);
    job->submitted =
        UNLIKELY(queue->timed) ? LOAD(slot->submitted, relaxed) : 0;
    return true;
}

/* Put a job at the position `tail`, unless another producer does first. */
static ALWAYS_INLINE claim_e queue_claim(queue_t *queue, apr_uint64_t tail,
                                         const job_t *job, int priority,
                                         unsigned *losses)
{
    /* Acquire: pairs with the release in queue.c's extend(). */
    block_t *block = LOAD(&queue->tail_block, acquire);
    slot_t *slot = queue_slot(queue, block, tail);

    if (UNLIKELY(!slot)) {
        return queue_claim_locked(queue, tail, *job, priority);
    }
    /* Seq_cst: see idle.c. */
    if (UNLIKELY(
            !CAS(&queue->tail, &tail, tail + QUEUE_STEP, seq_cst, relaxed))) {
        queue_give_way(queue, tail, losses);
        return CLAIM_LOST;
    }
    queue_write(queue, slot, tail, job);
    if ((char *)slot < (char *)block + queue->block_size - QUEUE_LOOKAHEAD) {
        prefetch_to_write((char *)slot + QUEUE_LOOKAHEAD);
    }
    return CLAIM_WON;
}

/* Push without the pool's lock, if the queue is not diverted and has room
 * whatever its workers are doing. */
static ALWAYS_INLINE bool queue_try_push(queue_t *queue, const job_t *job,
                                         int priority)
{
    unsigned losses = 0;
    claim_e claim;

    do {
        /* Acquire: pairs with queue_divert(), which follows a new capacity. */
        apr_uint64_t tail = LOAD(&queue->tail, acquire);
        apr_uint64_t capacity = LOAD(&queue->capacity, relaxed);
        apr_uint64_t head = LOAD(&queue->head_seen, relaxed);

        if (UNLIKELY(tail & QUEUE_DIVERTED)) {
            return false;
        }
        if (UNLIKELY((apr_uint64_t)queue_distance(head, tail) >= capacity)
            && !queue_has_room(queue, tail, (apr_int64_t)capacity)) {
            return false;
        }
        claim = queue_claim(queue, tail, job, priority, &losses);
    } while (UNLIKELY(claim == CLAIM_LOST));
    return claim == CLAIM_WON;
}

/* Take the next job. An `idle` caller stops being idle if it gets one. False
 * also if the next slot is claimed but not yet filled. */
static ALWAYS_INLINE bool queue_pop(queue_t *queue, job_t *job, bool idle)
{
    unsigned losses = 0;

    for (;;) {
        /* Acquire: pairs with the release that ends a sweep. */
        apr_uint64_t head = LOAD(&queue->head, acquire);
        /* Acquire: pairs with the release in queue_advance(). */
        block_t *block = LOAD(&queue->head_block, acquire);
        slot_t *slot;

        if (UNLIKELY(head & QUEUE_LOCKED)) {
            return queue_pop_locked(queue, job, idle);
        }
        slot = queue_slot(queue, block, head);
        if (UNLIKELY(!slot)) {
            if (!LOAD(&block->next, relaxed)) {
                return false;
            }
            queue_advance(queue);
        }
        else if (!queue_read(queue, slot, head, job)) {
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
            losses = queue_back_off(losses);
        }
    }
}

#endif
