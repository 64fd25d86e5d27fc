/* SPDX-License-Identifier: Apache-2.0 */
#include "ledger.h"
#include "arena.h"
#include "budget.h"
#include "wait.h"

#include <apr_shm.h>
#include <unistd.h>

apr_status_t ledger_map(void **memory, apr_size_t size, apr_pool_t *pool)
{
    apr_shm_t *shm;
    apr_status_t rv = apr_shm_create(&shm, size + CACHE_LINE, NULL, pool);

    if (rv == APR_SUCCESS) {
        char *base = apr_shm_baseaddr_get(shm);

        *memory = base + (-(apr_uintptr_t)base & (CACHE_LINE - 1));
    }
    return rv;
}

apr_status_t tpool_ledger_create(tpool_ledger_t **ledger,
                                 apr_uint32_t processes, apr_pool_t *pool)
{
    tpool_ledger_t *made;
    void *page;
    apr_status_t rv;

    if (processes == 0) {
        return APR_EINVAL;
    }
    made = arena_take(pool, sizeof(*made));
    if (!made) {
        return APR_ENOMEM;
    }
    rv = ledger_map(&page, sizeof(ledger_page_t) + processes * sizeof(member_t),
                    pool);
    if (rv != APR_SUCCESS) {
        return rv;
    }
    *made = (tpool_ledger_t){
        .pool = pool, .page = page, .members = processes, .me = NO_MEMBER
    };
    made->shares[TPOOL_HOLD_SHARED] = &made->page->workers;
    made->shares[TPOOL_HOLD_LOCAL] = &made->local_workers;
    made->shares[TPOOL_HOLD_FILE] = &made->files;
    made->shares[TPOOL_HOLD_DETACHED] = &made->page->detached;
    for (int kind = 0; kind < TPOOL_HOLDS; kind++) {
        share_limit(made->shares[kind], APR_UINT32_MAX, 0);
    }
    *ledger = made;
    return APR_SUCCESS;
}

apr_uint32_t tpool_ledger_share(tpool_ledger_t *ledger, tpool_hold_e kind,
                                apr_uint32_t limit, int leave_room)
{
    return share_limit(ledger->shares[kind], limit, leave_room);
}

void tpool_ledger_clock(tpool_ledger_t *ledger, tpool_clock_fn clock,
                        void *baton)
{
    ledger->clock = clock;
    ledger->clock_baton = baton;
}

void ledger_ring(tpool_ledger_t *ledger, apr_uint32_t member, apr_uint32_t id)
{
    member_t *to = &ledger->page->members[member];

    FETCH_OR(&to->news[id / 64], APR_UINT64_C(1) << (id % 64), relaxed);
    /* Pairs with the courier's acquire of the bell, before it reads news. */
    FETCH_ADD(&to->bell, 1, release);
    wait_wake(&to->bell, 1, WAIT_SHARED);
}

void tpool_ledger_quit(tpool_ledger_t *ledger)
{
    if (ledger->me == NO_MEMBER) {
        return;
    }
    /* Each budget's lock orders this before any later tpool_budget_enter(). */
    STORE(&ledger->quit, 1, relaxed);
    for (apr_uint32_t id = 0; id < ledger_ids(ledger); id++) {
        if (ledger_budget(ledger, id)) {
            budget_abandon_mine(ledger_budget(ledger, id));
        }
    }
}

static apr_status_t quit_on_cleanup(void *ledger)
{
    tpool_ledger_quit(ledger);
    return APR_SUCCESS;
}

apr_status_t tpool_ledger_join(apr_uint32_t *member, tpool_ledger_t *ledger,
                               int courier, apr_pool_t *pool)
{
    apr_uint32_t pid = (apr_uint32_t)getpid();

    for (apr_uint32_t i = 0; i < ledger->members; i++) {
        apr_uint32_t none = 0;

        /* Pairs with the release in tpool_ledger_reap(). */
        if (CAS(&ledger->page->members[i].pid, &none, pid, acquire, relaxed)) {
            apr_status_t rv;

            ledger->me = i;
            STORE(&ledger->quit, 0, relaxed);
            rv = courier_create(ledger, courier, pool);
            if (rv != APR_SUCCESS) {
                ledger->me = NO_MEMBER;
                STORE(&ledger->page->members[i].pid, 0, release);
                return rv;
            }
            if (member) {
                *member = i;
            }
            apr_pool_pre_cleanup_register(pool, ledger, quit_on_cleanup);
            return APR_SUCCESS;
        }
    }
    return APR_ENOSPC;
}

pid_t tpool_ledger_member(const tpool_ledger_t *ledger, apr_uint32_t member)
{
    return member < ledger->members
               ? (pid_t)LOAD(&ledger->page->members[member].pid, relaxed)
               : 0;
}

void tpool_ledger_reap(tpool_ledger_t *ledger, pid_t pid)
{
    for (apr_uint32_t i = 0; pid > 0 && i < ledger->members; i++) {
        member_t *member = &ledger->page->members[i];

        if (LOAD(&member->pid, relaxed) != (apr_uint32_t)pid) {
            continue;
        }
        for (apr_uint32_t id = 0; id < ledger_ids(ledger); id++) {
            if (ledger_budget(ledger, id)) {
                budget_reap(ledger_budget(ledger, id), i);
            }
        }
        STORE(&member->pid, 0, release);
    }
}
