/* SPDX-License-Identifier: Apache-2.0 */
#include "page.h"
#include "asset.h"
#include "describe.h"
#include "metric.h"
#include "setting.h"
#include "template.h"

#include <http_protocol.h>

#include <stdlib.h>

/* Every pool has a row in the overview. Only so many have a full card. */
#define MOST_CARDS 4

#define REASON_PREFIX "rejected_"

/* The only image is the empty icon, which saves a request for /favicon.ico. */
#define POLICY                                                                 \
    "default-src 'none'; script-src 'self'; style-src 'self'; "                \
    "connect-src 'self'; img-src data:; form-action 'self'; "                  \
    "base-uri 'none'; frame-ancestors 'none'"

/* 0 for a pool that needs no attention. */
static int gravity(const reading_t *reading)
{
    return 2 * (int)reading->verdict
           + (reading->stats.conf.gate != TPOOL_GATE_OPEN);
}

/* Finer keys, such as the rate, would shuffle the page at each refresh. */
static int gravest_first(const void *a, const void *b)
{
    const reading_t *first = a;
    const reading_t *second = b;
    int order = gravity(second) - gravity(first);

    if (!order) {
        order = !first->stats.total.arrived - !second->stats.total.arrived;
    }
    return order ? order : first->pool->index - second->pool->index;
}

static snapshot_t sort_pools(const snapshot_t *snapshot, apr_pool_t *p)
{
    snapshot_t sorted = *snapshot;

    sorted.pools =
        apr_pmemdup(p, snapshot->pools, snapshot->count * sizeof(reading_t));
    qsort(sorted.pools, (size_t)sorted.count, sizeof(reading_t), gravest_first);
    return sorted;
}

/* The script names the cards that it shows, while they must stay in place. */
static snapshot_t choose_cards(const snapshot_t *sorted, const char *names,
                               apr_pool_t *p)
{
    snapshot_t cards = *sorted;

    if (!names) {
        cards.count = cards.count < MOST_CARDS ? cards.count : MOST_CARDS;
        return cards;
    }
    cards.pools = apr_palloc(p, MOST_CARDS * sizeof(reading_t));
    for (cards.count = 0; *names && cards.count < MOST_CARDS;) {
        const pool_t *pool = pool_find(ap_getword(p, &names, ','));

        for (int i = 0; i < sorted->count; i++) {
            if (sorted->pools[i].pool == pool) {
                cards.pools[cards.count++] = sorted->pools[i];
            }
        }
    }
    return cards;
}

static void dress_setting(json_t *row)
{
    const setting_t *setting =
        setting_find(json_string_value(json_object_get(row, "directive")));
    json_t *value = json_object_get(row, "value");
    json_t *choices = json_array();

    for (const char *const *word = setting->words; word && *word; word++) {
        json_array_append_new(
            choices, json_pack("{ss sb}", "word", *word, "chosen",
                               strcmp(*word, json_string_value(value)) == 0));
    }
    json_object_update_new(
        row, json_pack("{so sb sb}", "choices", choices, "has_choices",
                       setting->words != NULL, "differs",
                       !json_equal(value, json_object_get(row, "in_file"))));
}

static void dress_card(json_t *card)
{
    json_t *rows = json_object_get(card, "settings");
    json_t *reasons = json_array();

    for (size_t i = 0; i < json_array_size(rows) && !describe_is_partial();
         i++) {
        dress_setting(json_array_get(rows, i));
    }
    for (const metric_t *metric = pool_metrics; metric->key; metric++) {
        if (strncmp(metric->key, REASON_PREFIX, strlen(REASON_PREFIX)) == 0) {
            json_array_append_new(
                reasons, json_pack("{ss sO}", "reason",
                                   metric->key + strlen(REASON_PREFIX), "count",
                                   json_object_get(card, metric->key)));
        }
    }
    json_object_set_new(card, "reasons", reasons);
}

static json_t *describe_cards(request_rec *r, const snapshot_t *chosen)
{
    json_t *cards = json_object_get(
        describe(r, chosen, DESCRIBE_DETAIL | DESCRIBE_HISTORY), "pools");

    for (size_t i = 0; i < json_array_size(cards); i++) {
        dress_card(json_array_get(cards, i));
    }
    return cards;
}

static json_t *describe_overview(request_rec *r, const snapshot_t *sorted)
{
    json_t *view = describe(r, sorted, 0);
    int troubled = 0;

    for (int i = 0; i < sorted->count; i++) {
        const reading_t *reading = &sorted->pools[i];
        pool_t live = *reading->pool;

        live.limits = reading->stats.conf;
        live.limits.gate = reading->pool->limits.gate;
        json_object_set_new(
            json_array_get(json_object_get(view, "pools"), (size_t)i),
            "changes",
            json_string(setting_differences(reading->pool, &live, r->pool)));
        troubled += gravity(reading) != 0;
    }
    json_object_update_new(view, json_pack("{si si}", "troubled", troubled,
                                           "pool_count", sorted->count));
    return view;
}

void page_section(request_rec *r, const snapshot_t *snapshot)
{
    snapshot_t sorted = sort_pools(snapshot, r->pool);

    template_send(r, (const char *)asset_section_html,
                  describe_briefly(r, &sorted));
}

int page_send(request_rec *r, const snapshot_t *snapshot,
              const apr_table_t *query)
{
    snapshot_t sorted = sort_pools(snapshot, r->pool);
    snapshot_t cards =
        choose_cards(&sorted, apr_table_get(query, "cards"), r->pool);
    json_t *view = describe_overview(r, &sorted);

    json_object_update_new(
        view,
        json_pack("{sO sb sb ss ss ss?}", "cards", describe_cards(r, &cards),
                  "alone", apr_table_get(query, "pool") != NULL, "more_pools",
                  cards.count < sorted.count, "version", asset_version, "time",
                  ap_ht_time(r->pool, r->request_time, "%H:%M:%S UTC", 1),
                  "server", r->server->server_hostname));
    if (describe_is_partial()) {
        return HTTP_SERVICE_UNAVAILABLE;
    }
    ap_set_content_type(r, "text/html; charset=utf-8");
    apr_table_setn(r->headers_out, "Content-Security-Policy", POLICY);
    template_send(r, (const char *)asset_page_html, view);
    return OK;
}
