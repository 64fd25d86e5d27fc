/* SPDX-License-Identifier: Apache-2.0 */
#include "lanes.h"

#include <stddef.h>
#include <string.h>

#define IN_BUCKET HOOKS(lanes->parties, in_bucket)
#define IN_PARTY HOOKS(lanes->lanes, in_party)
#define IN_TURNS HOOKS(lanes->lanes, in_turns)
#define IN_SIZE HOOKS(lanes->lanes, in_size)

void lanes_reset(lanes_t *lanes, const tpool_budget_conf_t *conf)
{
    lanes_page_t *page = lanes->page;

    /* The buckets of a budget that never queued stay untouched memory. */
    if (page->parties.used) {
        memset(page->buckets, 0, sizeof(page->buckets));
    }
    memset(page, 0, offsetof(lanes_page_t, buckets));
    page->cap = conf->max_per_key;
    page->dry_run = conf->dry_run;
}

static chain_t *bucket_of(const lanes_t *lanes, apr_uint64_t key)
{
    /* Keys may be small numbers; a multiple of the golden ratio spreads them.
     */
    return &lanes->page->buckets[key * APR_UINT64_C(0x9e3779b97f4a7c15)
                                 >> (64 - KEY_BITS)];
}

static apr_uint32_t find_party(const lanes_t *lanes, apr_uint64_t key)
{
    apr_uint32_t index = bucket_of(lanes, key)->first;

    while (index && lanes->parties[index].key != key) {
        index = lanes->parties[index].in_bucket.next;
    }
    return index;
}

static apr_uint32_t get_party(lanes_t *lanes, apr_uint64_t key)
{
    apr_uint32_t index = find_party(lanes, key);

    if (!index) {
        index = stock_take(&lanes->page->parties, IN_BUCKET);
        lanes->parties[index] = (party_t){ .key = key };
        chain_append(bucket_of(lanes, key), IN_BUCKET, index);
        lanes->page->keys += key != 0;
    }
    return index;
}

static void drop_party_if_idle(lanes_t *lanes, apr_uint32_t index)
{
    const party_t *party = &lanes->parties[index];

    if (!party->running && !party->lanes.first) {
        lanes->page->keys -= party->key != 0;
        chain_remove(bucket_of(lanes, party->key), IN_BUCKET, index);
        stock_give(&lanes->page->parties, IN_BUCKET, index);
    }
}

static int is_capped(const lanes_t *lanes, apr_uint32_t party)
{
    return lanes->page->cap && !lanes->page->dry_run
           && lanes->parties[party].running >= lanes->page->cap;
}

static apr_uint32_t find_lane(const lanes_t *lanes, apr_uint32_t party,
                              apr_uint32_t level)
{
    apr_uint32_t index = lanes->parties[party].lanes.first;

    while (index && lanes->lanes[index].level != level) {
        index = lanes->lanes[index].in_party.next;
    }
    return index;
}

static int size_of(apr_uint32_t length)
{
    return length ? 31 - __builtin_clz(length) : -1;
}

static void set_length(lanes_t *lanes, apr_uint32_t index, apr_uint32_t length)
{
    lane_t *lane = &lanes->lanes[index];
    level_t *level = &lanes->page->levels[lane->level];
    int from = size_of(lane->length);
    int to = size_of(length);

    level->waiting += length - lane->length;
    lane->length = length;
    if (from != to && from >= 0) {
        chain_remove(&level->sizes[from], IN_SIZE, index);
    }
    if (from != to && to >= 0) {
        chain_append(&level->sizes[to], IN_SIZE, index);
    }
}

static void set_turn(lanes_t *lanes, apr_uint32_t index, int has_turn)
{
    chain_t *turns = &lanes->page->levels[lanes->lanes[index].level].turns;

    (has_turn ? chain_append : chain_remove)(turns, IN_TURNS, index);
}

void lanes_join(lanes_t *lanes, rank_t *rank, apr_uint32_t entry)
{
    apr_uint32_t party = get_party(lanes, rank->key);
    apr_uint32_t index = find_lane(lanes, party, rank->level);

    if (!index) {
        index = stock_take(&lanes->page->lanes, IN_PARTY);
        lanes->lanes[index] = (lane_t){ .party = party, .level = rank->level };
        chain_append(&lanes->parties[party].lanes, IN_PARTY, index);
        if (!is_capped(lanes, party)) {
            set_turn(lanes, index, 1);
        }
    }
    rank->lane = index;
    chain_append(&lanes->lanes[index].waiters, lanes->waiters, entry);
    set_length(lanes, index, lanes->lanes[index].length + 1);
}

void lanes_leave(lanes_t *lanes, const rank_t *rank, apr_uint32_t entry)
{
    lane_t *lane = &lanes->lanes[rank->lane];

    chain_remove(&lane->waiters, lanes->waiters, entry);
    set_length(lanes, rank->lane, lane->length - 1);
    if (lane->length == 0) {
        if (!is_capped(lanes, lane->party)) {
            set_turn(lanes, rank->lane, 0);
        }
        chain_remove(&lanes->parties[lane->party].lanes, IN_PARTY, rank->lane);
        stock_give(&lanes->page->lanes, IN_PARTY, rank->lane);
        drop_party_if_idle(lanes, lane->party);
    }
}

void lanes_run(lanes_t *lanes, apr_uint64_t key, int change)
{
    apr_uint32_t party = get_party(lanes, key);
    int was_capped = is_capped(lanes, party);
    apr_uint32_t *running = &lanes->parties[party].running;

    if (lanes->page->cap && *running + (change > 0) > lanes->page->cap) {
        lanes->page->past_cap += (apr_uint32_t)change;
    }
    *running += (apr_uint32_t)change;
    if (is_capped(lanes, party) != was_capped) {
        for (apr_uint32_t index = lanes->parties[party].lanes.first; index;
             index = lanes->lanes[index].in_party.next) {
            set_turn(lanes, index, was_capped);
        }
    }
    drop_party_if_idle(lanes, party);
}

party_t *lanes_party(const lanes_t *lanes, apr_uint64_t key)
{
    apr_uint32_t index = key ? find_party(lanes, key) : 0;

    return index ? &lanes->parties[index] : NULL;
}

/* Record 0 is all zeroes, and so stands for a key that has none. */
int lanes_capped(const lanes_t *lanes, apr_uint64_t key)
{
    return key && is_capped(lanes, find_party(lanes, key));
}

const chain_t *lanes_turn(lanes_t *lanes)
{
    for (int level = LEVELS - 1; level >= 0; level--) {
        apr_uint32_t index = lanes->page->levels[level].turns.first;

        if (index) {
            set_turn(lanes, index, 0);
            set_turn(lanes, index, 1);
            return &lanes->lanes[index].waiters;
        }
    }
    return NULL;
}

const lane_t *lanes_least(const lanes_t *lanes)
{
    for (int i = 0; i < LEVELS; i++) {
        const level_t *level = &lanes->page->levels[i];

        for (int size = size_of(level->waiting); size >= 0; size--) {
            if (level->sizes[size].first) {
                return &lanes->lanes[level->sizes[size].first];
            }
        }
    }
    return NULL;
}

const chain_t *lanes_yielding(const lanes_t *lanes, const rank_t *newcomer,
                              int even)
{
    const lane_t *least = lanes_least(lanes);
    const lane_t *own;

    if (!least || least->level != newcomer->level) {
        return least && least->level < newcomer->level ? &least->waiters : NULL;
    }
    own = &lanes->lanes[find_lane(lanes, find_party(lanes, newcomer->key),
                                  newcomer->level)];
    if (least->length > own->length + 1) {
        return &least->waiters;
    }
    if (!even) {
        return NULL;
    }
    return own->length ? &own->waiters : &least->waiters;
}
