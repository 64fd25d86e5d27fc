/* SPDX-License-Identifier: Apache-2.0 */
/* What a client sends to the status page, and what the page makes of text. */
#include "fuzz.h"
#include "../../mod_tpool/registry.h"
#include "../../mod_tpool/setting.h"
#include "../../mod_tpool/status.h"
#include "../../mod_tpool/template.h"

#include <http_protocol.h>
#include <util_varbuf.h>

static int ask(request_rec *r, int method)
{
    int result;

    r->handler = STATUS_HANDLER;
    r->method_number = method;
    result = ap_run_handler(r);
    return result == OK ? r->status : result;
}

void fuzz_query(trial_t *trial)
{
    request_rec *r = trial->r;
    const char *body;
    int status;

    r->args = (char *)trial->text;
    status = ask(r, M_GET);
    body = trial_output(trial);
    ap_assert(status == HTTP_OK || status == HTTP_NOT_FOUND);
    ap_assert(apr_table_get(r->headers_out, "X-Content-Type-Options"));
    if (status != HTTP_OK) {
        ap_assert(!*body || trial_matches(r->content_type, "text/plain.*"));
    }
    else if (trial_matches(r->content_type, "application/json")) {
        json_t *json = json_loads(body, JSON_REJECT_DUPLICATES, NULL);

        ap_assert(json_array_size(json_object_get(json, "pools")));
        json_decref(json);
    }
    else if (trial_matches(r->content_type, "text/html.*")) {
        ap_assert(strstr(body, "</html>") && !strstr(body, "{{")
                  && !strstr(body, "<zz"));
    }
}

void fuzz_form(trial_t *trial)
{
    request_rec *r = trial->r;
    const pool_t *pool = pool_at(0);
    pool_t live = *pool;
    unsigned start = trial_pick(trial, 3);
    int status;

    apr_table_setn(r->headers_in, "Content-Type",
                   "application/x-www-form-urlencoded");
    apr_brigade_printf(trial->arriving, NULL, NULL, "nonce=%s&%s",
                       start ? registry_nonce() : "stale",
                       start == 2 ? "pool=p&" : "");
    apr_brigade_write(trial->arriving, NULL, NULL, trial->data, trial->size);
    APR_BRIGADE_INSERT_TAIL(trial->arriving,
                            apr_bucket_eos_create(r->connection->bucket_alloc));
    tpool_budget_conf_set(pool->budget, &pool->limits);
    status = ask(r, M_POST);
    tpool_budget_conf_get(pool->budget, &live.limits);
    if (status != HTTP_SEE_OTHER) {
        ap_assert(ap_is_HTTP_CLIENT_ERROR(status)
                  && trial_matches(r->content_type, "text/plain.*"));
        ap_assert(!*setting_differences(pool, &live, trial->p));
        return;
    }
    ap_assert(start && !setting_check(&live, trial->p) && !live.limits.dry_run);
    for (const setting_t *setting = settings; setting->directive; setting++) {
        ap_assert(!setting_parse(
            setting, &live, setting_print(setting, &live, trial->p), trial->p));
    }
}

/* Templates are built in, so only well-formed ones occur. Write one, and beside
 * it what it should give. */
/* NOLINTNEXTLINE(misc-no-recursion): bounded by `depth` */
static const char *compose(trial_t *trial, struct ap_varbuf *text,
                           const char *escaped, int depth)
{
    static const struct {
        const char *tag;
        int repeats;
    } sections[] = { { "{{#two}}", 2 },      { "{{^two}}", 0 },
                     { "{{#absent}}", 0 },   { "{{^absent}}", 1 },
                     { "{{#word=yes}}", 1 }, { "{{#word=ye}}", 0 },
                     { "{{^word=yess}}", 1 } };
    const char *meant = "";

    for (unsigned kind; (kind = trial_pick(trial, depth ? 10 : 3));) {
        const char *part = kind == 1 ? "<b>} |=" : escaped;
        int repeats = 1;

        if (kind < 3) {
            ap_varbuf_strcat(text, kind == 1 ? part : "{{value}}");
        }
        else {
            repeats = sections[kind - 3].repeats;
            ap_varbuf_strcat(text, sections[kind - 3].tag);
            part = compose(trial, text, escaped, depth - 1);
            ap_varbuf_strcat(text, "{{/}}");
        }
        while (repeats--) {
            meant = apr_pstrcat(trial->p, meant, part, NULL);
        }
    }
    return meant;
}

void fuzz_template(trial_t *trial)
{
    json_t *values =
        json_pack("{so ss s[{}{}]}", "value", json_string_nocheck(trial->text),
                  "word", "yes", "two");
    const char *escaped = ap_escape_html(trial->p, trial->text);
    struct ap_varbuf text;
    const char *meant;

    ap_varbuf_init(trial->p, &text, 0);
    meant = compose(trial, &text, escaped, 4);
    template_send(trial->r, text.buf, values);
    ap_assert(strcmp(trial_output(trial), meant) == 0);
    json_decref(values);
}
