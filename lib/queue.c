/* SPDX-License-Identifier: Apache-2.0 */
#include "queue.h"

/* Positions start just short of wrapping, so that every use exercises it. */
#define START (0 - 1000 * QUEUE_STEP)
/* More jobs than memory holds, and far fewer than there are positions. */
#define NO_LIMIT ((apr_uint64_t)1 << 40)
/* A bounded queue reserves address space for this many jobs at most. */
#define MAX_RESERVED ((apr_size_t)1 << 20)
/* Pages that a queue keeps for good. */
#define PAGES_KEPT 4
/* A busy queue gives pages back no more often than this. */
#define TRIM_INTERVAL apr_time_from_sec(1)
/* For has_room(): places freed that show quick consumers, places that are
 * worth a reading of `head`, and jobs that outlast a head start. */
#define BRISK_ROOM 8
#define AMPLE_ROOM 512
#define AMPLE_WORK 4096
#define HEAD_START_PAUSES 128
/* For queue_back_off(). The time is in microseconds. */
#define STAND_BACK_TIME 100
#define STAND_BACK_PAUSES 256

apr_status_t queue_init(queue_t *queue, const tpool_conf_t *conf)
{
    apr_size_t reserved =
        conf->queue_size < MAX_RESERVED ? conf->queue_size : MAX_RESERVED;
    apr_size_t slot_size = queue_slot_size(conf->timing != 0);
    block_t *block;

    queue->timed = conf->timing != 0;
    queue->by_priority = conf->order == TPOOL_ORDER_PRIORITY;
    if (conf->queue_size == TPOOL_UNBOUNDED || queue->by_priority) {
        reserved = 0;
    }
    pages_init(&queue->pages, reserved * (slot_size + 1));
    queue->block_slots = (queue->pages.size - sizeof(block_t)) / slot_size;
    block = pages_take(&queue->pages);
    if (!block) {
        return APR_ENOMEM;
    }
    /* A priority queue's block has no position, and so no slot. */
    atomic_init(&block->first,
                queue->by_priority ? 0 : START | QUEUE_PLACED | QUEUE_LAP);
    atomic_init(&queue->tail_block, block);
    atomic_init(&queue->head_block, block);
    atomic_init(&queue->tail, START | QUEUE_DIVERTED);
    atomic_init(&queue->head, START | (queue->by_priority ? QUEUE_LOCKED : 0));
    atomic_init(&queue->head_seen, START);
    return APR_SUCCESS;
}

void queue_destroy(queue_t *queue)
{
    pages_destroy(&queue->pages);
    heap_destroy(&queue->heap);
}

void queue_set_capacity(queue_t *queue, apr_size_t size)
{
    STORE(&queue->capacity, size == TPOOL_UNBOUNDED ? NO_LIMIT : size, relaxed);
}

void queue_divert(queue_t *queue, bool diverted)
{
    /* Both pair with the acquire in queue_offer(). */
    if (diverted) {
        FETCH_OR(&queue->tail, QUEUE_DIVERTED, seq_cst);
    }
    else {
        FETCH_AND(&queue->tail, ~QUEUE_DIVERTED, seq_cst);
    }
}

/* Whether a word's position is past a block's last. */
static bool is_past(const queue_t *queue, block_t *block, apr_uint64_t word)
{
    return queue_distance(LOAD(&block->first, relaxed), word)
           >= (apr_int64_t)queue->block_slots;
}

static block_t *new_block(queue_t *queue)
{
    block_t *block = queue->spare;

    if (block) {
        queue->spare = block->previous;
        return block;
    }
    block = pages_take(&queue->pages);
    if (queue->pages.used > PAGES_KEPT) {
        STORE(&queue->swollen, 1, relaxed);
        queue->trimmed = tpool_now();
    }
    return block;
}

/* False if memory runs out. */
static bool extend(queue_t *queue)
{
    block_t *last;
    block_t *block;

    spin_lock(&queue->lock);
    block = last = LOAD(&queue->tail_block, relaxed);
    if (is_past(queue, last, LOAD(&queue->tail, relaxed))) {
        block = new_block(queue);
    }
    if (block && block != last) {
        apr_uint64_t first = queue_position(LOAD(&last->first, relaxed))
                             + queue->block_slots * QUEUE_STEP;
        apr_uint64_t lap = ~LOAD(&block->first, relaxed) & QUEUE_LAP;

        for (int offset = 0; offset < QUEUE_LOOKAHEAD; offset += CACHE_LINE) {
            prefetch_to_write(block->slots + offset);
        }
        block->previous = last;
        STORE(&block->next, NULL, relaxed);
        STORE(&last->next, block, relaxed);
        queue->pushed_before += queue->block_slots;
        /* Release: these pair with queue_find() and queue_claim(). */
        STORE(&block->first, first | QUEUE_PLACED | lap, release);
        STORE(&queue->tail_block, block, release);
    }
    spin_unlock(&queue->lock);
    return block != NULL;
}

/* Make spares of the blocks that `head` has passed. Returns the first left. */
static block_t *recycle(queue_t *queue)
{
    /* Acquire: pairs with queue_pop(), whose reads precede a block's reuse. */
    apr_uint64_t head = LOAD(&queue->head, acquire);
    block_t *block = LOAD(&queue->head_block, relaxed);

    while (is_past(queue, block, head) && LOAD(&block->next, relaxed)) {
        block->previous = queue->spare;
        queue->spare = block;
        block = LOAD(&block->next, relaxed);
    }
    /* Release: pairs with the acquire in queue_pop(). */
    STORE(&queue->head_block, block, release);
    return block;
}

/* Trim if one block is in use and the queue has not grown for `quiet`. */
static void trim(queue_t *queue, apr_interval_time_t quiet)
{
    block_t *block;

    spin_lock(&queue->lock);
    block = recycle(queue);
    if (LOAD(&queue->swollen, relaxed) && !LOAD(&block->next, relaxed)
        && tpool_now() - queue->trimmed >= quiet) {
        pages_reset(&queue->pages, block);
        queue->spare = NULL;
        STORE(&queue->swollen, 0, relaxed);
    }
    spin_unlock(&queue->lock);
}

void queue_advance(queue_t *queue)
{
    trim(queue, TRIM_INTERVAL);
}

void queue_trim(queue_t *queue)
{
    trim(queue, 0);
}

static inline claim_e claim_in_heap(queue_t *queue, apr_uint64_t tail,
                                    const job_t *job, int priority)
{
    claim_e claim = CLAIM_NO_MEMORY;

    spin_lock(&queue->lock);
    if (heap_reserve(&queue->heap)) {
        /* Seq_cst: see idle.c. */
        claim = CAS(&queue->tail, &tail, tail + QUEUE_STEP, seq_cst, relaxed)
                    ? CLAIM_WON
                    : CLAIM_UNTRIED;
    }
    if (claim == CLAIM_WON) {
        heap_push(&queue->heap, job, priority);
    }
    spin_unlock(&queue->lock);
    return claim;
}

/* As queue_claim(), in any queue. CLAIM_UNTRIED calls for another attempt. */
static inline claim_e claim_anywhere(queue_t *queue, apr_uint64_t tail,
                                     const job_t *job, int priority)
{
    claim_e claim;

    if (queue->by_priority) {
        return claim_in_heap(queue, tail, job, priority);
    }
    claim = queue_claim(queue, tail, job, queue->timed);
    return claim != CLAIM_UNTRIED || extend(queue) ? claim : CLAIM_NO_MEMORY;
}

/* Reading `head` stalls the consumers. If they are quick and the queue is
 * nearly full, a producer would come back for every few places that they free;
 * so it lets them get ahead, while they have plenty to do. */
static bool has_room(queue_t *queue, apr_uint64_t tail)
{
    apr_uint64_t head = LOAD(&queue->head, relaxed);
    apr_int64_t length = queue_distance(head, tail);
    apr_int64_t room = (apr_int64_t)LOAD(&queue->capacity, relaxed) - length;

    STORE(&queue->head_seen, queue_position(head), relaxed);
    if (room >= BRISK_ROOM && room < AMPLE_ROOM && length >= AMPLE_WORK) {
        spin_pause(HEAD_START_PAUSES);
    }
    return room > 0;
}

/* A producer that adds a job every other pause has the cache line to itself,
 * and a second would only slow it. This processor is better given to a worker.
 */
static void give_way(queue_t *queue, unsigned *losses)
{
    apr_uint64_t tail = LOAD(&queue->tail, relaxed);
    unsigned pauses = spin_back_off(losses);

    if (queue_distance(tail, LOAD(&queue->tail, relaxed)) > pauses / 2) {
        sched_yield();
    }
}

/* So it is with consumers. While others take a job every few pauses, this one
 * only looks, and seldom: each look costs them two transfers of the line. */
unsigned queue_back_off(queue_t *queue, apr_uint64_t head, unsigned losses,
                        taker_e taker)
{
    unsigned pauses = spin_back_off(&losses);
    apr_time_t until = 0;

    while (taker == TAKER_STREAMING) {
        apr_uint64_t before = head;

        head = LOAD(&queue->head, relaxed);
        if (queue_distance(before, head) <= pauses / 4
            || (until && tpool_now() >= until)) {
            break;
        }
        until = until ? until : tpool_now() + STAND_BACK_TIME;
        pauses = STAND_BACK_PAUSES;
        sched_yield();
        spin_pause(pauses);
    }
    return losses;
}

bool queue_try_push(queue_t *queue, const job_t *job, int priority,
                    claim_e offered)
{
    claim_e claim = offered;
    unsigned losses = 0;

    while (claim == CLAIM_LOST || claim == CLAIM_UNTRIED) {
        apr_uint64_t tail;

        if (claim == CLAIM_LOST) {
            give_way(queue, &losses);
        }
        /* Acquire: as in queue_offer(). */
        tail = LOAD(&queue->tail, acquire);
        if (tail & QUEUE_DIVERTED
            || (!queue_had_room(queue, tail) && !has_room(queue, tail))) {
            return false;
        }
        claim = claim_anywhere(queue, tail, job, priority);
    }
    return claim == CLAIM_WON;
}

tpool_reason_e queue_push(queue_t *queue, const job_t *job, int priority,
                          apr_int64_t limit)
{
    unsigned losses = 0;
    claim_e claim;

    do {
        /* Seq_cst: see pool_made_room(). */
        apr_uint64_t tail = LOAD(&queue->tail, seq_cst);
        apr_uint64_t head = LOAD(&queue->head, seq_cst);

        if (queue_distance(head, tail) - queue_idle_in(head) >= limit) {
            return TPOOL_REASON_FULL;
        }
        STORE(&queue->head_seen, queue_position(head), relaxed);
        claim = claim_anywhere(queue, tail, job, priority);
        if (claim == CLAIM_LOST) {
            give_way(queue, &losses);
        }
    } while (claim == CLAIM_LOST || claim == CLAIM_UNTRIED);
    return claim == CLAIM_WON ? TPOOL_REASON_NONE : TPOOL_REASON_NO_MEMORY;
}

/* In a FIFO queue the heap is empty, and this only waits for a sweep to end. */
static bool pop_heap(queue_t *queue, job_t *job, bool idle, bool oldest)
{
    bool found;

    spin_lock(&queue->lock);
    found = queue->heap.count > 0;
    if (found) {
        heap_take(&queue->heap, oldest ? heap_oldest(&queue->heap) : 0, job);
        /* Seq_cst: see pool_made_room(). */
        FETCH_ADD(&queue->head, QUEUE_STEP - (idle ? QUEUE_IDLE : 0), seq_cst);
    }
    spin_unlock(&queue->lock);
    return found;
}

bool queue_pop_locked(queue_t *queue, job_t *job, bool idle)
{
    return queue_length(queue) > 0 && pop_heap(queue, job, idle, false);
}

bool queue_take(queue_t *queue, job_t *job, bool oldest)
{
    unsigned rounds = 0;

    if (queue->by_priority) {
        return pop_heap(queue, job, false, oldest);
    }
    while (!queue_pop(queue, job, TAKER_BUSY, queue->timed)) {
        if (queue_length(queue) == 0) {
            return false;
        }
        spin_yield(&rounds);
    }
    return true;
}

/* A position, and a block at most one away from the one that holds it. */
typedef struct {
    block_t *block;
    apr_uint64_t at;
} cursor_t;

static ALWAYS_INLINE spot_t spot_under(const queue_t *queue, cursor_t *cursor)
{
    spot_t spot;

    while (!queue_find(queue, cursor->block, cursor->at, queue->timed, &spot)) {
        cursor->block = is_past(queue, cursor->block, cursor->at)
                            ? LOAD(&cursor->block->next, relaxed)
                            : cursor->block->previous;
    }
    return spot;
}

/* Move the last `count` jobs before `end` up to it, over the gaps, which are
 * jobs of all zeroes. */
static void close_gaps(const queue_t *queue, cursor_t end, apr_int64_t count)
{
    cursor_t from = end;
    job_t job = { 0 };

    while (count > 0) {
        from.at -= QUEUE_STEP;
        queue_read(spot_under(queue, &from), &job, queue->timed);
        if (job.fn || job.arg) {
            end.at -= QUEUE_STEP;
            queue_write(spot_under(queue, &end), &job, queue->timed);
            count--;
        }
    }
}

static apr_size_t sweep_blocks(queue_t *queue, apr_uint64_t head,
                               sweep_fn visit, void *baton)
{
    apr_int64_t length = queue_length(queue);
    cursor_t cursor = { recycle(queue), head };
    cursor_t after_gaps = cursor;
    unsigned verdict = SWEEP_KEEP;
    apr_size_t removed = 0;

    for (; length > 0 && !(verdict & SWEEP_STOP); length--) {
        spot_t spot = spot_under(queue, &cursor);
        unsigned rounds = 0;
        job_t job = { 0 };

        prefetch_to_write((char *)spot.slot + QUEUE_LOOKAHEAD);
        while (!queue_read(spot, &job, queue->timed)) {
            spin_yield(&rounds);
        }
        verdict = visit(&job, baton);
        cursor.at += QUEUE_STEP;
        if (verdict & SWEEP_REMOVE) {
            queue_write(spot, &(job_t){ 0 }, false);
            removed++;
            after_gaps = cursor;
        }
    }
    close_gaps(queue, after_gaps,
               queue_distance(head, after_gaps.at) - (apr_int64_t)removed);
    return removed;
}

apr_size_t queue_sweep(queue_t *queue, sweep_fn visit, void *baton)
{
    apr_size_t removed;

    spin_lock(&queue->lock);
    if (queue->by_priority) {
        removed = heap_sweep(&queue->heap, visit, baton);
        FETCH_ADD(&queue->head, removed * QUEUE_STEP, seq_cst);
    }
    else {
        removed = sweep_blocks(
            queue, FETCH_OR(&queue->head, QUEUE_LOCKED, seq_cst), visit, baton);
        /* If any job has moved then so does `head`, which fails a consumer that
         * copied a slot earlier. Pairs with the acquire in queue_pop(). */
        FETCH_ADD(&queue->head, removed * QUEUE_STEP - QUEUE_LOCKED, seq_cst);
        recycle(queue);
    }
    spin_unlock(&queue->lock);
    return removed;
}

apr_uint64_t queue_pushed(queue_t *queue)
{
    apr_uint64_t pushed;

    spin_lock(&queue->lock);
    if (queue->by_priority) {
        pushed = queue->heap.pushed;
    }
    else {
        block_t *last = LOAD(&queue->tail_block, relaxed);

        pushed = queue->pushed_before
                 + (apr_uint64_t)queue_distance(LOAD(&last->first, relaxed),
                                                LOAD(&queue->tail, relaxed));
    }
    spin_unlock(&queue->lock);
    return pushed;
}
