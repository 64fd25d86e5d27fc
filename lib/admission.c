/* SPDX-License-Identifier: Apache-2.0 */
#include "admission.h"
#include "wait.h"

void admission_end_wait(visit_t *visit, entry_t *entry, tpool_ticket_e state)
{
    /* The clock is read before the lock is taken. */
    entry->decided = visit->now > entry->arrived ? visit->now : entry->arrived;
    tpool_times_add(&visit->page->meter.total.waited,
                    entry->decided - entry->arrived);
    roll_move(visit->roll, entry, state);
}

static void decide(visit_t *visit, entry_t *entry, tpool_ticket_e state)
{
    admission_end_wait(visit, entry, state);
    visit_tell(visit, entry);
}

apr_time_t admission_deadline(const visit_t *visit, const entry_t *entry)
{
    apr_interval_time_t timeout = visit->page->conf.queue_timeout;

    return timeout < 0 || timeout >= WAIT_NEVER - entry->arrived
               ? WAIT_NEVER
               : entry->arrived + timeout;
}

static int has_place(const visit_t *visit)
{
    const roll_page_t *page = visit->page;

    return (page->counts.tickets[TPOOL_TICKET_RUNNING]
                < LOAD(&page->limit, relaxed)
            || page->conf.dry_run)
           && page->conf.gate != TPOOL_GATE_PAUSED;
}

static int newest_first(visit_t *visit)
{
    scene_t scene = visit_scene(visit);

    return pace_newest_first(&visit->page->pace, &scene);
}

static void shed_stale(visit_t *visit)
{
    scene_t scene = visit_scene(visit);
    apr_time_t stale = pace_stale_before(&visit->page->pace, &scene);
    const lane_t *lane;

    while (stale && (lane = lanes_least(&visit->roll->lanes))
           && visit->roll->entries[lane->waiters.first].arrived < stale) {
        decide(visit, &visit->roll->entries[lane->waiters.first],
               TPOOL_TICKET_SHED);
    }
}

void admission_advance(visit_t *visit)
{
    roll_t *roll = visit->roll;
    const chain_t *turn;
    entry_t *entry;

    if (!roll_oldest(roll)) {
        return;
    }
    while ((entry = roll_oldest(roll))
           && admission_deadline(visit, entry) <= visit->now) {
        decide(visit, entry, TPOOL_TICKET_TIMED_OUT);
    }
    while (has_place(visit) && (turn = lanes_turn(&roll->lanes))) {
        entry = &roll->entries[newest_first(visit) ? turn->last : turn->first];
        pace_started(&visit->page->pace, visit->now, 1);
        decide(visit, entry, TPOOL_TICKET_RUNNING);
    }
    shed_stale(visit);
}

/* A newcomer, and what is being decided about it. */
typedef struct {
    const tpool_ticket_t *ticket;
    rank_t rank;
    unsigned holds;
    entry_t *evicted;
} case_t;

/* Choose a waiter to make way, if one should. */
static entry_t *find_room(visit_t *visit, const case_t *it, int by_policy)
{
    int oldest = by_policy || newest_first(visit);
    const chain_t *waiters =
        lanes_yielding(&visit->roll->lanes, &it->rank, oldest);

    if (!waiters || it->ticket->may_overflow) {
        return NULL;
    }
    return &visit->roll->entries[oldest ? waiters->first : waiters->last];
}

static tpool_ticket_e apply_policy(visit_t *visit, case_t *it)
{
    const tpool_budget_conf_t *conf = &visit->page->conf;

    it->evicted =
        find_room(visit, it, conf->reject == TPOOL_REJECT_DISCARD_OLDEST);
    if (it->evicted) {
        return TPOOL_TICKET_WAITING;
    }
    if (it->ticket->may_overflow) {
        return TPOOL_TICKET_OVERFLOWED;
    }
    if (conf->reject == TPOOL_REJECT_CALLER_RUNS
        && conf->gate == TPOOL_GATE_OPEN) {
        it->holds |= TPOOL_HOLDING(TPOOL_HOLD_SHARED);
        return TPOOL_TICKET_CALLER_RUNS;
    }
    return conf->reject == TPOOL_REJECT_DISCARD ? TPOOL_TICKET_DISCARDED
                                                : TPOOL_TICKET_FULL;
}

/* What the limits and the policy give a newcomer. */
static tpool_ticket_e judge(visit_t *visit, case_t *it)
{
    scene_t scene;

    if (visit->page->conf.gate == TPOOL_GATE_DRAINING && !it->ticket->nested) {
        return TPOOL_TICKET_CLOSED;
    }
    if (roll_is_full(visit->roll)) {
        return TPOOL_TICKET_FULL;
    }
    if (has_place(visit) && !lanes_capped(&visit->roll->lanes, it->rank.key)) {
        return TPOOL_TICKET_RUNNING;
    }
    if (it->ticket->nested) {
        return TPOOL_TICKET_CALLER_RUNS;
    }
    if (LOAD(&visit->roll->ledger->quit, relaxed)) {
        return TPOOL_TICKET_ABANDONED;
    }
    scene = visit_scene(visit);
    pace_crowded(&visit->page->pace, &scene);
    return scene.waiting < scene.conf->queue_size ? TPOOL_TICKET_WAITING
                                                  : apply_policy(visit, it);
}

/* Where the shares end the queue before its size does, waiters make way too. */
static int take_holds(visit_t *visit, case_t *it)
{
    if (roll_hold(visit->roll, it->holds)) {
        return 1;
    }
    if (!it->evicted) {
        it->evicted = find_room(visit, it, 0);
    }
    return it->evicted && roll_inherit(visit->roll, it->evicted, it->holds);
}

/* A newcomer must pass its key's cap, and then the limit. */
static tpool_ticket_e foretell(visit_t *visit, apr_uint64_t key)
{
    pace_t *pace = &visit->page->pace;
    party_t *party = lanes_party(&visit->roll->lanes, key);
    scene_t scene = visit_scene(visit);
    tpool_ticket_e by_cap = TPOOL_TICKET_RUNNING;
    tpool_ticket_e by_limit;

    if (party && scene.conf->max_per_key) {
        scene_t own = scene;

        own.limit = scene.conf->max_per_key;
        own.running = party->running;
        by_cap = pace_rehearse(pace, &party->shadow, &own);
    }
    if (by_cap >= TPOOL_TICKET_FULL) {
        return by_cap;
    }
    scene.running -= visit->roll->lanes.page->past_cap;
    by_limit = pace_rehearse(pace, &pace->shadow, &scene);
    return by_limit == TPOOL_TICKET_RUNNING ? by_cap : by_limit;
}

static void rehearse(visit_t *visit, tpool_ticket_t *ticket, case_t *it)
{
    tpool_budget_counts_t *counts = &visit->page->counts;

    ticket->rehearsed = foretell(visit, it->rank.key);
    counts->would_wait += ticket->rehearsed == TPOOL_TICKET_WAITING;
    counts->would_reject += ticket->rehearsed >= TPOOL_TICKET_FULL;
    it->holds = 0;
}

static apr_uint32_t level_of(int priority)
{
    if (priority < -TPOOL_MAX_PRIORITY) {
        return 0;
    }
    return priority > TPOOL_MAX_PRIORITY
               ? LEVELS - 1
               : (apr_uint32_t)(priority + TPOOL_MAX_PRIORITY);
}

entry_t *admission_enter(visit_t *visit, tpool_ticket_t *ticket)
{
    roll_page_t *page = visit->page;
    case_t it = { .ticket = ticket,
                  .rank = { .key = ticket->key,
                            .level = level_of(ticket->priority) },
                  .holds = ticket->holds & (TPOOL_HOLDING(TPOOL_HOLDS) - 1) };

    admission_advance(visit);
    if (page->conf.dry_run && page->conf.gate == TPOOL_GATE_OPEN
        && !roll_is_full(visit->roll)) {
        rehearse(visit, ticket, &it);
        ticket->state = TPOOL_TICKET_RUNNING;
    }
    else {
        ticket->state = judge(visit, &it);
    }
    if (ticket->state >= TPOOL_TICKET_COMPLETED) {
        return NULL;
    }
    if (!take_holds(visit, &it)) {
        ticket->state = ticket->may_overflow ? TPOOL_TICKET_OVERFLOWED
                                             : TPOOL_TICKET_NO_SHARE;
        return NULL;
    }
    if (it.evicted) {
        decide(visit, it.evicted, TPOOL_TICKET_EVICTED);
    }
    if (ticket->state != TPOOL_TICKET_WAITING) {
        page->counts.caller_runs += ticket->state == TPOOL_TICKET_CALLER_RUNS;
        tpool_times_add(&page->meter.total.waited, 0);
        pace_started(&page->pace, visit->now, 0);
    }
    return roll_add(visit->roll, ticket, &it.rank, it.holds, visit->now);
}

void admission_ran(visit_t *visit, apr_interval_time_t ran)
{
    roll_page_t *page = visit->page;

    tpool_times_add(&page->meter.total.ran, ran);
    pace_ran(&page->pace, ran);
    if (page->conf.auto_size && !page->conf.dry_run) {
        scene_t scene = visit_scene(visit);

        STORE(&page->limit, sizer_ran(&page->sizer, &scene, ran), relaxed);
    }
}
