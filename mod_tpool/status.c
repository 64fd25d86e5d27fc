/* SPDX-License-Identifier: Apache-2.0 */
#include "status.h"
#include "host.h"
#include "registry.h"
#include "route.h"

#include <http_protocol.h>
#include <http_request.h>

#include <jansson.h>

static census_t add_up(census_t *census)
{
    census_t sum = { 0 };

    for (apr_uint32_t i = 0; host.offloads && i < registry_members(); i++) {
        sum.threads += apr_atomic_read32(&census[i].threads);
        sum.active += apr_atomic_read32(&census[i].active);
        sum.queued += apr_atomic_read32(&census[i].queued);
        sum.kept += apr_atomic_read32(&census[i].kept);
    }
    return sum;
}

static void put(json_t *object, const char *key, apr_uint64_t value)
{
    json_object_set_new(object, key, json_integer((json_int_t)value));
}

static json_t *describe_pool(const pool_t *pool)
{
    json_t *object = json_pack("{ss}", "name", pool->name);
    tpool_budget_stats_t stats;

    tpool_budget_stats_get(pool->budget, &stats);
    put(object, "max_threads", stats.conf.max_running);
    put(object, "queue_size", stats.conf.queue_size);
    put(object, "active", stats.tickets[TPOOL_TICKET_RUNNING]);
    put(object, "queued", stats.tickets[TPOOL_TICKET_WAITING]);
    put(object, "completed", stats.tickets[TPOOL_TICKET_COMPLETED]);
    put(object, "rejected", stats.rejected);
    put(object, "timed_out", stats.tickets[TPOOL_TICKET_TIMED_OUT]);
    put(object, "abandoned", stats.tickets[TPOOL_TICKET_ABANDONED]);
    put(object, "lost", stats.tickets[TPOOL_TICKET_LOST]);
    put(object, "caller_runs", stats.caller_runs);
    put(object, "tunnels", stats.tickets[TPOOL_TICKET_DETACHED]);
    put(object, "threads", add_up(pool->census).threads);
    return object;
}

static json_t *describe_server(void)
{
    census_t sum = add_up(route_error_pool()->census);
    json_t *pools = json_array();
    json_t *connections = json_object();

    for (int i = 0; i < pool_count(); i++) {
        json_array_append_new(pools, describe_pool(pool_at(i)));
    }
    put(connections, "kept", sum.kept);
    put(connections, "threads", sum.threads);
    put(connections, "active", sum.active);
    put(connections, "queued", sum.queued);
    return json_pack("{soso}", "pools", pools, "connections", connections);
}

static int write_json(const char *text, size_t length, void *r)
{
    return ap_rwrite(text, (int)length, r) < 0 ? -1 : 0;
}

static void write_row(request_rec *r, json_t *object, int heading)
{
    const char *key;
    json_t *value;

    ap_rputs("<tr>", r);
    json_object_foreach(object, key, value)
    {
        if (heading) {
            ap_rprintf(r, "<th>%s", key);
        }
        else if (json_is_string(value)) {
            ap_rprintf(r, "<th>%s",
                       ap_escape_html(r->pool, json_string_value(value)));
        }
        else {
            ap_rprintf(r, "<td>%" APR_INT64_T_FMT,
                       (apr_int64_t)json_integer_value(value));
        }
    }
    ap_rputs("\n", r);
}

static void write_html(request_rec *r, const json_t *server)
{
    const json_t *pools = json_object_get(server, "pools");
    json_t *connections = json_object_get(server, "connections");

    ap_rputs("<!DOCTYPE html>\n<html lang=en><title>Thread pools</title>\n"
             "<h1>Thread pools</h1>\n<table>\n",
             r);
    write_row(r, json_array_get(pools, 0), 1);
    for (size_t i = 0; i < json_array_size(pools); i++) {
        write_row(r, json_array_get(pools, i), 0);
    }
    ap_rputs("</table>\n<h2>Kept connections</h2>\n<table>\n", r);
    write_row(r, connections, 1);
    write_row(r, connections, 0);
    ap_rputs("</table>\n", r);
}

static int show_status(request_rec *r)
{
    json_t *server;

    if (strcmp(r->handler, STATUS_HANDLER) != 0) {
        return DECLINED;
    }
    ap_allow_standard_methods(r, REPLACE_ALLOW, M_GET, -1);
    if (r->method_number != M_GET) {
        return HTTP_METHOD_NOT_ALLOWED;
    }
    apr_table_setn(r->headers_out, "Cache-Control", "no-store");
    server = describe_server();
    if (r->args && strcmp(r->args, "json") == 0) {
        ap_set_content_type(r, "application/json");
        json_dump_callback(server, write_json, r, JSON_COMPACT);
    }
    else {
        ap_set_content_type(r, "text/html; charset=utf-8");
        write_html(r, server);
    }
    json_decref(server);
    return OK;
}

void status_hooks(void)
{
    ap_hook_handler(show_status, NULL, NULL, APR_HOOK_MIDDLE);
}
