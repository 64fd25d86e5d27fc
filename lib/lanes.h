/* SPDX-License-Identifier: Apache-2.0 */
/* Lanes: whose turn it is, and who makes way when the queue is full.
 *
 * The waiters of one key and priority form a lane, oldest first. The lanes of a
 * priority take turns. A key has a record only while it has a ticket, so memory
 * is bounded by the tickets, and each step takes constant time. All of this is
 * under the roll's lock, and follows from its entries. */
#ifndef TPOOL_LANES_H
#define TPOOL_LANES_H

#include "chain.h"
#include "pace.h"

#define LEVELS (2 * TPOOL_MAX_PRIORITY + 1)
#define LANE_SIZES 24 /* a lane's size is the logarithm of its length */
#define KEY_BITS 14

/* What the lanes know of an entry. */
typedef struct {
    apr_uint64_t key;
    hook_t in_lane;
    apr_uint32_t lane;
    apr_uint32_t level; /* from 0, the lowest priority */
} rank_t;

typedef struct {
    apr_uint64_t key;
    hook_t in_bucket;
    chain_t lanes;
    apr_uint32_t running;
    shadow_t shadow;
} party_t;

typedef struct {
    chain_t waiters;
    hook_t in_party;
    hook_t in_turns; /* unless its key is at the cap */
    hook_t in_size;
    apr_uint32_t party;
    apr_uint32_t level;
    apr_uint32_t length;
} lane_t;

typedef struct {
    apr_uint32_t waiting;
    chain_t turns;
    chain_t sizes[LANE_SIZES];
} level_t;

typedef struct {
    apr_uint32_t cap;
    int dry_run;
    apr_uint32_t past_cap; /* running tickets that the cap would hold back */
    apr_uint32_t keys;
    stock_t parties;
    stock_t lanes;
    level_t levels[LEVELS];
    chain_t buckets[1 << KEY_BITS];
} lanes_page_t;

/* A process's view. */
typedef struct {
    lanes_page_t *page;
    party_t *parties;
    lane_t *lanes;
    hooks_t waiters; /* the `in_lane` of each entry's rank */
} lanes_t;

/* Forget everything, and set the cap on one key's running tickets. */
void lanes_reset(lanes_t *lanes, const tpool_budget_conf_t *conf);

void lanes_join(lanes_t *lanes, rank_t *rank, apr_uint32_t entry);
void lanes_leave(lanes_t *lanes, const rank_t *rank, apr_uint32_t entry);

/* One more (1) or one fewer (-1) of a key's tickets runs. */
void lanes_run(lanes_t *lanes, apr_uint64_t key, int change);

/* A key's record; NULL if it has no ticket, or is 0. */
party_t *lanes_party(const lanes_t *lanes, apr_uint64_t key);

int lanes_capped(const lanes_t *lanes, apr_uint64_t key);

/* The waiters whose turn it is, which uses that turn up; or NULL. */
const chain_t *lanes_turn(lanes_t *lanes);

/* The lane with the least claim: among the longest of the lowest priority. */
const lane_t *lanes_least(const lanes_t *lanes);

/* The waiters of whom one should make way for a newcomer; or NULL. Unless
 * `even`, they must have less claim than it has. */
const chain_t *lanes_yielding(const lanes_t *lanes, const rank_t *newcomer,
                              int even);

#endif
