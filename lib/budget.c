/* SPDX-License-Identifier: Apache-2.0 */
/* A budget's life, its limits and its figures. */
#include "visit.h"
#include "wait.h"

/* Keeps a roll's size within 32 bits. */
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
    /* A newcomer is written down before the one that it evicts is gone. */
    if ((apr_uint64_t)conf->max_running + conf->queue_size >= capacity) {
        return "max_running and queue_size must add up to less than capacity";
    }
    if (conf->queue_timeout <= 0 && conf->queue_timeout != TPOOL_FOREVER) {
        return "queue_timeout must be positive, or TPOOL_FOREVER";
    }
    if ((unsigned)conf->reject > TPOOL_REJECT_DISCARD_OLDEST) {
        return "reject must be TPOOL_REJECT_ABORT, _CALLER_RUNS, _DISCARD or "
               "_DISCARD_OLDEST";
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
    visit.page->conf = *conf;
    STORE(&visit.page->limit, conf->max_running, relaxed);
    admission_advance(&visit);
    for (entry_t *entry = visit_oldest(&visit); retimed && entry;
         entry = roll_entry(visit.roll, entry->next)) {
        if (!entry->notified) {
            visit_wake(&visit, &entry->state);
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

int tpool_budget_can_hold(const tpool_budget_t *budget, tpool_hold_e kind)
{
    return share_has_room(budget->roll.ledger->shares[kind], budget->roll.id);
}

void tpool_budget_stats_get(tpool_budget_t *budget, tpool_budget_stats_t *stats)
{
    visit_t visit;

    visit_begin(&visit, budget);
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
        [TPOOL_TICKET_NO_SHARE] = "no_share",
        [TPOOL_TICKET_CLOSED] = "closed",
        [TPOOL_TICKET_NO_THREAD] = "no_thread",
        [TPOOL_TICKET_TIMED_OUT] = "timed_out",
        [TPOOL_TICKET_ABANDONED] = "abandoned",
        [TPOOL_TICKET_LOST] = "lost",
    };

    return (unsigned)state < TPOOL_TICKET_STATES ? names[state] : "unknown";
}
