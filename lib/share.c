/* SPDX-License-Identifier: Apache-2.0 */
#include "share.h"

/* A budget may hold this many for each one that it leaves free. */
#define HELD_PER_FREE 3

apr_uint32_t share_limit(share_t *share, apr_uint32_t limit, int leave_room)
{
    STORE(&share->limit, limit, relaxed);
    STORE(&share->leave_room, leave_room != 0, relaxed);
    return leave_room ? limit - limit / (HELD_PER_FREE + 1) : limit;
}

static void cover(share_t *share, apr_uint32_t id)
{
    apr_uint32_t budgets = LOAD(&share->budgets, seq_cst);

    while (budgets <= id
           && !CAS(&share->budgets, &budgets, id + 1, seq_cst, seq_cst)) {
    }
}

static int allows(share_t *share, apr_uint32_t id, apr_int64_t mine)
{
    apr_int64_t left = LOAD(&share->limit, relaxed) - mine;
    apr_uint32_t budgets = LOAD(&share->budgets, seq_cst);

    for (apr_uint32_t i = 0; i < budgets; i++) {
        left -= i == id ? 0 : LOAD(&share->held[i], seq_cst);
    }
    return left > 0
           && (!LOAD(&share->leave_room, relaxed)
               || mine < HELD_PER_FREE * left);
}

int share_has_room(share_t *share, apr_uint32_t id)
{
    return allows(share, id, LOAD(&share->held[id], relaxed));
}

int share_take(share_t *share, apr_uint32_t id)
{
    apr_uint32_t mine = LOAD(&share->held[id], relaxed);

    /* Claim first, then count: of two budgets that race for the last one, at
     * least one sees the other's claim in the loads of allows(). */
    cover(share, id);
    STORE(&share->held[id], mine + 1, seq_cst);
    if (allows(share, id, mine)) {
        return 1;
    }
    share_reset(share, id, mine);
    return 0;
}

void share_give(share_t *share, apr_uint32_t id)
{
    share_reset(share, id, LOAD(&share->held[id], relaxed) - 1);
}

void share_reset(share_t *share, apr_uint32_t id, apr_uint32_t held)
{
    STORE(&share->held[id], held, relaxed);
}
