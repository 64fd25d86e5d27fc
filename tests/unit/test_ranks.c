/* SPDX-License-Identifier: Apache-2.0 */
/* A budget under random keys, priorities and settings, beside a plain list of
 * its tickets. */
#include "world.h"

#include <stdlib.h>

#define SLOTS 40
#define KEYS 6

typedef struct {
    tpool_ticket_t ticket;
    tpool_ticket_e known; /* what its owner was last told; NEW when free */
    int serial;
} slot_t;

static struct {
    world_t *world;
    tpool_budget_conf_t conf;
    unsigned seed;
    int serial;
    slot_t *newcomer;
    slot_t slots[SLOTS];
    apr_uint64_t ended[TPOOL_TICKET_STATES];
} model;

#define EACH_SLOT(slot)                                                        \
    for (slot_t * (slot) = model.slots; (slot) < model.slots + SLOTS; (slot)++)

static apr_uint32_t below(apr_uint32_t bound)
{
    return (apr_uint32_t)rand_r(&model.seed) % bound;
}

/* With `like`, only those of its key. */
static apr_uint32_t count(tpool_ticket_e state, const slot_t *like)
{
    apr_uint32_t found = 0;

    EACH_SLOT(slot)
    {
        found += slot->known == state
                 && (!like || slot->ticket.key == like->ticket.key);
    }
    return found;
}

static bool is_under_cap(const slot_t *slot)
{
    return model.conf.dry_run || !model.conf.max_per_key || !slot->ticket.key
           || count(TPOOL_TICKET_RUNNING, slot) < model.conf.max_per_key;
}

static bool may_start(const slot_t *slot)
{
    return model.conf.gate != TPOOL_GATE_PAUSED && is_under_cap(slot)
           && (model.conf.dry_run
               || count(TPOOL_TICKET_RUNNING, NULL)
                      < tpool_budget_limit(model.world->budget));
}

static bool goes_before(const slot_t *a, const slot_t *b)
{
    if (a->ticket.priority != b->ticket.priority) {
        return a->ticket.priority > b->ticket.priority;
    }
    return model.conf.order == TPOOL_QUEUE_FIFO
           && a->ticket.key == b->ticket.key && a->serial < b->serial;
}

/* Check a decision against the tickets as they stood, and then record it. */
static void learn(slot_t *slot, tpool_ticket_e state)
{
    bool starts = state == TPOOL_TICKET_RUNNING;
    bool is_dropped =
        state == TPOOL_TICKET_EVICTED || state == TPOOL_TICKET_SHED
        || state == TPOOL_TICKET_FULL || state == TPOOL_TICKET_DISCARDED;

    CU_ASSERT(!starts || may_start(slot));
    EACH_SLOT(other)
    {
        if (other->known == TPOOL_TICKET_WAITING) {
            CU_ASSERT(!starts || !is_under_cap(other)
                      || !goes_before(other, slot));
            CU_ASSERT(!is_dropped
                      || other->ticket.priority >= slot->ticket.priority);
        }
    }
    if (state == TPOOL_TICKET_EVICTED) {
        CU_ASSERT(model.newcomer->ticket.priority >= slot->ticket.priority);
    }
    model.ended[state]++;
    slot->known = state < TPOOL_TICKET_COMPLETED ? state : TPOOL_TICKET_NEW;
}

static void hear(tpool_ticket_t *ticket)
{
    slot_t *slot = ticket->arg;

    EXPECT(slot->known, TPOOL_TICKET_WAITING);
    learn(slot, ticket->state);
}

static void enter(slot_t *slot)
{
    apr_uint32_t waiting = count(TPOOL_TICKET_WAITING, NULL);

    *slot = (slot_t){ .ticket = { .notify = hear,
                                  .arg = slot,
                                  .key = below(2) ? 1 : below(KEYS),
                                  .priority = (int)below(3) * 4 - 4,
                                  .may_overflow = !below(8) },
                      .serial = ++model.serial };
    model.newcomer = slot;
    learn(slot, tpool_budget_enter(model.world->budget, &slot->ticket));
    CU_ASSERT(count(TPOOL_TICKET_WAITING, NULL) <= waiting
              || waiting < model.conf.queue_size);
}

static void change_settings(void)
{
    static const tpool_reject_e policies[] = { TPOOL_REJECT_ABORT,
                                               TPOOL_REJECT_CALLER_RUNS,
                                               TPOOL_REJECT_DISCARD,
                                               TPOOL_REJECT_DISCARD_OLDEST };

    model.conf = limits(1 + below(6), below(16));
    model.conf.queue_timeout = below(2) ? TPOOL_FOREVER : SECOND;
    model.conf.reject = policies[below(4)];
    model.conf.gate = below(4) ? TPOOL_GATE_OPEN : (tpool_gate_e)below(3);
    model.conf.order = (tpool_queue_order_e)below(2);
    model.conf.max_per_key = below(4);
    model.conf.auto_size = !below(4);
    model.conf.dry_run = !below(8);
    EXPECT_OK(tpool_budget_conf_set(model.world->budget, &model.conf));
}

static void act(slot_t *slot)
{
    tpool_budget_t *budget = model.world->budget;

    if (slot->known == TPOOL_TICKET_NEW) {
        enter(slot);
    }
    else if (slot->known != TPOOL_TICKET_WAITING) {
        learn(slot, TPOOL_TICKET_COMPLETED);
        tpool_budget_leave(budget, &slot->ticket, TPOOL_TICKET_COMPLETED);
    }
    else if (!below(4)) {
        CU_ASSERT(tpool_budget_withdraw(budget, &slot->ticket));
        learn(slot, TPOOL_TICKET_ABANDONED);
    }
}

static void expect_agreement(void)
{
    tpool_budget_stats_t stats;
    unsigned keys = 0;

    tpool_budget_stats_get(model.world->budget, &stats);
    EACH_SLOT(slot)
    {
        CU_ASSERT(slot->known != TPOOL_TICKET_WAITING || !may_start(slot));
        if (slot->known == TPOOL_TICKET_WAITING
            || slot->known == TPOOL_TICKET_RUNNING) {
            keys |= 1U << slot->ticket.key;
        }
    }
    EXPECT(stats.keys, __builtin_popcount(keys >> 1));
    CU_ASSERT(stats.limit >= 1 && stats.limit <= model.conf.max_running);
    for (tpool_ticket_e state = TPOOL_TICKET_WAITING;
         state < TPOOL_TICKET_STATES; state++) {
        EXPECT(stats.counts.tickets[state], state < TPOOL_TICKET_COMPLETED
                                                ? count(state, NULL)
                                                : model.ended[state]);
    }
}

static void every_decision_keeps_the_rules(void)
{
    unsigned earlier = CU_get_number_of_failures();

    model.world = world_start(limits(1, 0), 0);
    for (int step = 0; step < 100000 && CU_get_number_of_failures() == earlier;
         step++) {
        model.world->now += below(20 * MS);
        if (step == 0 || !below(200)) {
            change_settings();
        }
        act(&model.slots[below(SLOTS)]);
        expect_agreement();
    }
    CU_ASSERT(model.ended[TPOOL_TICKET_EVICTED]
              && model.ended[TPOOL_TICKET_SHED]
              && model.ended[TPOOL_TICKET_TIMED_OUT]
              && model.ended[TPOOL_TICKET_OVERFLOWED]);
}

static void ignore(tpool_ticket_t *ticket)
{
    (void)ticket;
}

/* The budget has room for few keys, so one that it failed to forget would
 * overrun it. */
static void a_million_keys_pass_through_a_small_budget(void)
{
    enum {
        QUEUE = 1000,
        RING = QUEUE + 2
    };
    tpool_ticket_t *ring = apr_pcalloc(test_pool, RING * sizeof(*ring));
    tpool_budget_conf_t conf = limits(1, QUEUE);
    tpool_budget_stats_t stats;
    tpool_budget_t *budget;

    conf.reject = TPOOL_REJECT_DISCARD_OLDEST;
    conf.gate = TPOOL_GATE_PAUSED;
    EXPECT_OK(tpool_budget_create(&budget, joined_ledger(), &conf, RING));
    for (apr_uint64_t key = 1; key <= 1000000; key++) {
        ring[key % RING] = (tpool_ticket_t){ .notify = ignore, .key = key };
        tpool_budget_enter(budget, &ring[key % RING]);
    }
    tpool_budget_stats_get(budget, &stats);
    EXPECT(stats.keys, QUEUE);
    EXPECT(stats.counts.tickets[TPOOL_TICKET_EVICTED], 1000000 - QUEUE);
}

SUITE(ranks, TEST(every_decision_keeps_the_rules),
      TEST(a_million_keys_pass_through_a_small_budget));
