/* SPDX-License-Identifier: Apache-2.0 */
/* A budget's life, its limits and its figures. */
#include "admission.h"
#include "wait.h"

/* Keeps a roll's size within 32 bits, and a lane's within LANE_SIZES. */
#define MAX_CAPACITY 10000000

const char *tpool_budget_conf_check(const tpool_budget_conf_t *conf,
                                    apr_uint32_t capacity)
{
    if (capacity > MAX_CAPACITY) {
        return "capacity must be at most " APR_STRINGIFY(MAX_CAPACITY);
    }
    if (conf->max_running == 0) {
        return "max_running must be at least 1";
    }
    if ((apr_uint64_t)conf->max_running + conf->queue_size >= capacity) {
        return "max_running and queue_size must add up to less than capacity";
    }
    if (conf->queue_timeout <= 0 && conf->queue_timeout != TPOOL_FOREVER) {
        return "queue_timeout must be positive, or TPOOL_FOREVER";
    }
    if ((unsigned)conf->reject > TPOOL_REJECT_CUSTOM
        || conf->reject == TPOOL_REJECT_BLOCK) {
        return "reject must be TPOOL_REJECT_ABORT, _CALLER_RUNS, _DISCARD, "
               "_DISCARD_OLDEST or _CUSTOM";
    }
    if ((unsigned)conf->order > TPOOL_QUEUE_ADAPTIVE) {
        return "order must be TPOOL_QUEUE_FIFO or _ADAPTIVE";
    }
    if ((unsigned)conf->gate > TPOOL_GATE_DRAINING) {
        return "gate must be TPOOL_GATE_OPEN, _PAUSED or _DRAINING";
    }
    return NULL;
}

void tpool_budget_conf_get(tpool_budget_t *budget, tpool_budget_conf_t *conf)
{
    visit_t visit;

    visit_begin(&visit, budget);
    *conf = visit.page->conf;
    visit_end(&visit);
}

static int sizes_itself(const tpool_budget_conf_t *conf)
{
    return conf->auto_size && !conf->dry_run;
}

static void apply(visit_t *visit, const tpool_budget_conf_t *conf)
{
    roll_page_t *page = visit->page;
    apr_uint32_t limit =
        sizes_itself(&page->conf) ? LOAD(&page->limit, relaxed) : 0;
    int recapped = conf->max_per_key != page->conf.max_per_key
                   || conf->dry_run != page->conf.dry_run;

    page->conf = *conf;
    STORE(&page->limit,
          sizes_itself(conf) ? sizer_start(&page->sizer, conf, limit)
                             : conf->max_running,
          relaxed);
    if (recapped) {
        roll_rebuild(visit->roll);
    }
}

apr_status_t tpool_budget_conf_set(tpool_budget_t *budget,
                                   const tpool_budget_conf_t *conf)
{
    visit_t visit;
    int retimed;

    if (tpool_budget_conf_check(conf, budget->roll.capacity)) {
        return APR_EINVAL;
    }
    visit_begin(&visit, budget);
    retimed = conf->queue_timeout != visit.page->conf.queue_timeout;
    apply(&visit, conf);
    admission_advance(&visit);
    for (entry_t *entry = roll_oldest(visit.roll); retimed && entry;
         entry = roll_entry(visit.roll, entry->hook.next)) {
        if (!entry->notified) {
            visit_wake(&visit, &entry->wakes);
        }
    }
    for (apr_uint32_t i = 0; retimed && i < visit.roll->ledger->members; i++) {
        if (visit.roll->seats[i].has.waiting) {
            visit_ring(&visit, i);
        }
    }
    visit_end(&visit);
    return APR_SUCCESS;
}

apr_uint32_t tpool_budget_limit(const tpool_budget_t *budget)
{
    return LOAD(&budget->roll.page->limit, relaxed);
}

int tpool_budget_is_busy(const tpool_budget_t *budget)
{
    return LOAD(&budget->roll.page->busy, relaxed) != 0;
}

int tpool_budget_can_hold(const tpool_budget_t *budget, tpool_hold_e kind)
{
    return share_has_room(budget->roll.ledger->shares[kind], budget->roll.id);
}

apr_interval_time_t tpool_budget_retry_after(tpool_budget_t *budget)
{
    apr_interval_time_t delay;
    visit_t visit;
    scene_t scene;

    visit_begin(&visit, budget);
    scene = visit_scene(&visit);
    delay = pace_retry_after(&visit.page->pace, &scene);
    visit_end(&visit);
    return delay;
}

void tpool_budget_stats_get(tpool_budget_t *budget, tpool_budget_stats_t *stats)
{
    visit_t visit;
    scene_t scene;

    visit_begin(&visit, budget);
    scene = visit_scene(&visit);
    stats->newest_first = pace_newest_first(&visit.page->pace, &scene) != 0;
    stats->keys = visit.roll->lanes.page->keys;
    stats->conf = visit.page->conf;
    stats->limit = tpool_budget_limit(budget);
    stats->counts = visit.page->counts;
    meter_traffic(&visit.page->meter, &stats->total, &stats->recent);
    visit_end(&visit);
    stats->rejected = meter_rejected(&stats->counts);
}

int tpool_budget_history(tpool_budget_t *budget, tpool_second_t *seconds,
                         int room)
{
    visit_t visit;
    int count;

    visit_begin(&visit, budget);
    count = meter_history(&visit.page->meter, &visit.page->counts,
                          tpool_budget_limit(budget), seconds, room);
    visit_end(&visit);
    return count;
}

void tpool_budget_members(tpool_budget_t *budget, tpool_member_stats_t *members)
{
    visit_t visit;

    visit_begin(&visit, budget);
    for (apr_uint32_t i = 0; i < visit.roll->ledger->members; i++) {
        members[i] = visit.roll->seats[i].has;
    }
    visit_end(&visit);
}

apr_status_t tpool_budget_create(tpool_budget_t **budget,
                                 tpool_ledger_t *ledger,
                                 const tpool_budget_conf_t *conf,
                                 apr_uint32_t capacity)
{
    tpool_budget_t *made;
    apr_pool_t *pool;
    apr_uint32_t id = 0;
    apr_status_t rv;

    if (tpool_budget_conf_check(conf, capacity)) {
        return APR_EINVAL;
    }
    while (id < ledger_ids(ledger) && ledger_budget(ledger, id)) {
        id++;
    }
    if (id == TPOOL_LEDGER_BUDGETS) {
        return APR_ENOSPC;
    }
    rv = apr_pool_create(&pool, ledger->pool);
    if (rv != APR_SUCCESS) {
        return rv;
    }
    made = apr_palloc(pool, sizeof(*made));
    rv = made ? roll_create(&made->roll, ledger, id, capacity, pool)
              : APR_ENOMEM;
    if (rv != APR_SUCCESS) {
        apr_pool_destroy(pool);
        return rv;
    }
    made->pool = pool;
    STORE(&made->alarm, WAIT_NEVER, relaxed);
    tpool_budget_conf_set(made, conf);
    /* Release: pairs with ledger_budget() and ledger_ids(). */
    STORE(&ledger->budgets[id], made, release);
    FETCH_ADD(&ledger->ids, id == ledger_ids(ledger), release);
    *budget = made;
    return APR_SUCCESS;
}

void tpool_budget_destroy(tpool_budget_t *budget)
{
    STORE(&budget->roll.ledger->budgets[budget->roll.id], NULL, relaxed);
    apr_pool_destroy(budget->pool);
}

const char *tpool_ticket_name(tpool_ticket_e state)
{
    static const char *const names[TPOOL_TICKET_STATES] = {
        [TPOOL_TICKET_NEW] = "new",
        [TPOOL_TICKET_WAITING] = "waiting",
        [TPOOL_TICKET_RUNNING] = "running",
        [TPOOL_TICKET_CALLER_RUNS] = "caller_runs",
        [TPOOL_TICKET_DETACHED] = "detached",
        [TPOOL_TICKET_COMPLETED] = "completed",
        [TPOOL_TICKET_FULL] = "full",
        [TPOOL_TICKET_DISCARDED] = "discarded",
        [TPOOL_TICKET_EVICTED] = "evicted",
        [TPOOL_TICKET_SHED] = "shed",
        [TPOOL_TICKET_NO_SHARE] = "no_share",
        [TPOOL_TICKET_CLOSED] = "closed",
        [TPOOL_TICKET_NO_THREAD] = "no_thread",
        [TPOOL_TICKET_TIMED_OUT] = "timed_out",
        [TPOOL_TICKET_ABANDONED] = "abandoned",
        [TPOOL_TICKET_OVERFLOWED] = "overflowed",
        [TPOOL_TICKET_LOST] = "lost",
    };

    return (unsigned)state < TPOOL_TICKET_STATES ? names[state] : "unknown";
}
