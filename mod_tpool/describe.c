/* SPDX-License-Identifier: Apache-2.0 */
#include "describe.h"
#include "admin.h"
#include "advise.h"
#include "board.h"
#include "metric.h"
#include "registry.h"
#include "setting.h"

#include <http_protocol.h>
#include <util_varbuf.h>

#include <apr_escape.h>

#include <errno.h>
#include <stdlib.h>

/* Of each pool, only so many of the longest-running handlers are shown. */
#define MOST_LISTED 100

#define DUMP_FLAGS (JSON_COMPACT | JSON_REAL_PRECISION(12))

/* A guess at the length of one pool's figures. */
#define POOL_BYTES 1024

static void put(json_t *object, const char *key, json_t *value)
{
    json_object_set_new_nocheck(object, key, value);
}

/* Jansson is slow to print a real, and most are whole. */
static json_t *from_millionths(apr_uint64_t value)
{
    return value % 1000000 ? json_real((double)value / 1e6)
                           : json_integer((json_int_t)(value / 1000000));
}

/* Values that the object has from an earlier call are overwritten in place. */
static json_t *put_metrics(json_t *object, const metric_t *metric,
                           const void *of)
{
    void *field = json_object_iter_at(object, metric->key);

    for (; metric->key; metric++) {
        apr_uint64_t value = metric_value(metric, of);

        if (!field) {
            put(object, metric->key,
                metric->millionths ? from_millionths(value)
                                   : json_integer((json_int_t)value));
            continue;
        }
        if (metric->millionths) {
            json_object_iter_set_new(object, field, from_millionths(value));
        }
        else {
            json_integer_set(json_object_iter_value(field), (json_int_t)value);
        }
        field = json_object_iter_next(object, field);
    }
    return object;
}

static json_t *put_figures(json_t *pool, const reading_t *reading)
{
    put(pool, "name", json_string(reading->pool->name));
    put(pool, "verdict", json_string(verdict_name(reading->verdict)));
    put(pool, "state", json_string(gate_name(reading->stats.conf.gate)));
    return put_metrics(pool, pool_metrics, reading);
}

static json_t *describe_settings(const reading_t *reading, apr_pool_t *p)
{
    json_t *list = json_array();
    pool_t live = *reading->pool;

    live.limits = reading->stats.conf;
    for (const setting_t *setting = settings; setting->directive; setting++) {
        json_array_append_new(
            list, json_pack("{ss ss ss sb}", "directive", setting->directive,
                            "value", setting_print(setting, &live, p),
                            "in_file", setting_print(setting, reading->pool, p),
                            "changeable", setting_is_live(setting)));
    }
    return list;
}

static json_t *describe_children(const pool_t *pool, tpool_member_stats_t *has)
{
    json_t *list = json_array();

    tpool_budget_members(pool->budget, has);
    for (apr_uint32_t i = 0; i < registry_members(); i++) {
        pid_t pid = tpool_ledger_member(registry_ledger(), i);
        apr_uint32_t threads =
            apr_atomic_read32(&pool->tally->census[i].threads);

        if (pid && (threads || has[i].running || has[i].waiting)) {
            json_array_append_new(list, json_pack("{si si si si}", "pid", pid,
                                                  "active", has[i].running,
                                                  "queued", has[i].waiting,
                                                  "threads", threads));
        }
    }
    return list;
}

static json_t *describe_history(const pool_t *pool)
{
    tpool_second_t seconds[TPOOL_HISTORY];
    int count = tpool_budget_history(pool->budget, seconds, TPOOL_HISTORY);
    json_t *list = json_array();

    /* The last is still under way. */
    for (const tpool_second_t *at = seconds; at < seconds + count - 1; at++) {
        json_array_append_new(
            list,
            json_pack(
                "{si si si si si si si so so}", "limit", at->limit, "active",
                at->running, "queued", at->waiting, "arrived", at->arrived,
                "completed", at->completed, "rejected", at->rejected,
                "timed_out", at->timed_out, "wait",
                from_millionths(at->waits ? at->waited / at->waits : 0), "run",
                from_millionths(at->completed ? at->ran / at->completed : 0)));
    }
    return list;
}

static void collect_runner(const runner_t *runner, void *runners)
{
    APR_ARRAY_PUSH((apr_array_header_t *)runners, runner_t) = *runner;
}

static int oldest_first(const void *a, const void *b)
{
    apr_interval_time_t first = ((const runner_t *)a)->age;
    apr_interval_time_t second = ((const runner_t *)b)->age;

    return (first < second) - (first > second);
}

/* A client may send any bytes, and JSON holds only UTF-8. */
static json_t *client_text(const char *text, apr_pool_t *p)
{
    json_t *string = json_string(text);

    return string ? string : json_string(apr_pescape_echo(p, text, 0));
}

static void put_runners(json_t *const *by_index, apr_pool_t *p)
{
    apr_array_header_t *runners = apr_array_make(p, 16, sizeof(runner_t));

    board_scan(collect_runner, runners);
    qsort(runners->elts, (size_t)runners->nelts, sizeof(runner_t),
          oldest_first);
    for (int i = 0; i < runners->nelts; i++) {
        const runner_t *runner = &APR_ARRAY_IDX(runners, i, runner_t);
        const notice_t *notice = &runner->notice;
        json_t *list =
            json_object_get(by_index[runner->pool->index], "running");

        if (list && json_array_size(list) < MOST_LISTED) {
            json_array_append_new(
                list, json_pack("{so so so so so si sb}", "method",
                                client_text(notice->method, p), "host",
                                client_text(notice->host, p), "path",
                                client_text(notice->path, p), "client",
                                client_text(notice->client, p), "age",
                                from_millionths((apr_uint64_t)runner->age),
                                "pid", notice->pid, "stuck", runner->stuck));
        }
    }
}

static void put_details(json_t *server, const snapshot_t *snapshot,
                        request_rec *r)
{
    json_t **by_index = apr_pcalloc(r->pool, pool_count() * sizeof(json_t *));
    tpool_member_stats_t *has =
        apr_palloc(r->pool, registry_members() * sizeof(*has));

    for (int i = 0; i < snapshot->count; i++) {
        const reading_t *reading = &snapshot->pools[i];
        json_t *pool =
            json_array_get(json_object_get(server, "pools"), (size_t)i);

        put(pool, "settings", describe_settings(reading, r->pool));
        put(pool, "children", describe_children(reading->pool, has));
        put(pool, "advice", advise(reading->pool, r->pool));
        put(pool, "running", json_array());
        by_index[reading->pool->index] = pool;
    }
    put_runners(by_index, r->pool);
}

static apr_status_t release(void *json)
{
    json_decref(json);
    return APR_SUCCESS;
}

static json_t *tie(json_t *json, request_rec *r)
{
    apr_pool_cleanup_register(r->pool, json, release, apr_pool_cleanup_null);
    return json;
}

/* All but the pools. */
static json_t *describe_server(request_rec *r, const snapshot_t *snapshot)
{
    json_t *connections =
        put_metrics(json_object(), connection_metrics, &snapshot->connections);

    return tie(json_pack("{so ss*}", "connections", connections, "nonce",
                         admin_nonce(r)),
               r);
}

json_t *describe(request_rec *r, const snapshot_t *snapshot, unsigned parts)
{
    json_t *pools = json_array();
    json_t *server = describe_server(r, snapshot);

    if (json_object_set_new(server, "pools", pools) != 0) {
        return NULL;
    }
    for (int i = 0; i < snapshot->count; i++) {
        const reading_t *reading = &snapshot->pools[i];
        json_t *pool = put_figures(json_object(), reading);

        if (parts & DESCRIBE_HISTORY) {
            put(pool, "history", describe_history(reading->pool));
        }
        json_array_append_new(pools, pool);
    }
    if (parts & DESCRIBE_DETAIL) {
        put_details(server, snapshot, r);
    }
    return server;
}

json_t *describe_briefly(request_rec *r, const snapshot_t *snapshot)
{
    static const char keys[] = "active, limit, queued, queue_size";
    json_t *pools = json_array();

    for (int i = 0; i < snapshot->count; i++) {
        const reading_t *reading = &snapshot->pools[i];

        json_array_append_new(pools, json_pack("{ss ss}", "name",
                                               reading->pool->name, "verdict",
                                               verdict_name(reading->verdict)));
    }
    for (const metric_t *metric = pool_metrics; metric->key; metric++) {
        int count =
            ap_find_token(r->pool, keys, metric->key) ? snapshot->count : 0;

        for (int i = 0; i < count; i++) {
            put(json_array_get(pools, (size_t)i), metric->key,
                json_integer(
                    (json_int_t)metric_value(metric, &snapshot->pools[i])));
        }
    }
    return tie(json_pack("{so}", "pools", pools), r);
}

static void dump(struct ap_varbuf *text, const json_t *json, size_t flags)
{
    size_t room = text->avail - text->strlen;
    size_t length = json_dumpb(json, text->buf + text->strlen, room, flags);

    if (length > room) {
        ap_varbuf_grow(text, text->strlen + length);
        json_dumpb(json, text->buf + text->strlen, length, flags);
    }
    text->strlen += length;
}

int describe_is_partial(void)
{
    return errno == ENOMEM;
}

static int send_text(request_rec *r, const char *text, apr_size_t length)
{
    if (describe_is_partial()) {
        return HTTP_SERVICE_UNAVAILABLE;
    }
    ap_set_content_type(r, "application/json");
    ap_rwrite(text, (int)length, r);
    return OK;
}

int describe_send(request_rec *r, const json_t *json)
{
    char *text = json_dumps(json, DUMP_FLAGS);
    int result = send_text(r, text, text ? strlen(text) : 0);

    free(text);
    return result;
}

/* One object stands for each pool in turn, because making and freeing a tree
 * of them takes longer than printing it. */
int describe_send_figures(request_rec *r, const snapshot_t *snapshot)
{
    json_t *pool = tie(json_object(), r);
    struct ap_varbuf text;

    ap_varbuf_init(r->pool, &text, (apr_size_t)snapshot->count * POOL_BYTES);
    ap_varbuf_strcat(&text, "{\"pools\":[");
    for (int i = 0; i < snapshot->count; i++) {
        ap_varbuf_strcat(&text, i ? "," : "");
        dump(&text, put_figures(pool, &snapshot->pools[i]), DUMP_FLAGS);
    }
    ap_varbuf_strcat(&text, "],");
    dump(&text, describe_server(r, snapshot), DUMP_FLAGS | JSON_EMBED);
    ap_varbuf_strcat(&text, "}");
    return send_text(r, text.buf, text.strlen);
}
