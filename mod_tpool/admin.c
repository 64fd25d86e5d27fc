/* SPDX-License-Identifier: Apache-2.0 */
#include "admin.h"
#include "section.h"
#include "host.h"
#include "registry.h"
#include "setting.h"

#include <apr_siphash.h>

#define MOST_FIELDS 32
#define MOST_BYTES 4096

const char *admin_nonce(const request_rec *r)
{
    return section_admin(r) ? registry_nonce() : NULL;
}

/* Browsers say which page a POST comes from. Other clients need the nonce
 * alone. The scheme may differ, behind a proxy that ends TLS. */
static int is_same_origin(const request_rec *r)
{
    const char *site = apr_table_get(r->headers_in, "Sec-Fetch-Site");
    const char *origin = apr_table_get(r->headers_in, "Origin");
    const char *own = apr_table_get(r->headers_in, "Host");
    apr_uri_t from;

    if (site && strcmp(site, "same-origin") != 0) {
        return 0;
    }
    origin = origin ? origin : apr_table_get(r->headers_in, "Referer");
    return !origin
           || (own && apr_uri_parse(r->pool, origin, &from) == APR_SUCCESS
               && from.hostinfo && ap_cstr_casecmp(from.hostinfo, own) == 0);
}

/* Keyed hashes compare in a time that tells nothing. apr_crypto_equals() is
 * missing from an apr-util that is built without crypto, as is the default. */
static int is_nonce(const char *given)
{
    apr_size_t length = strlen(registry_nonce());

    return given && strlen(given) == length
           && apr_siphash24(given, length, registry_salt())
                  == apr_siphash24(registry_nonce(), length, registry_salt());
}

static int read_form(request_rec *r, apr_table_t *form)
{
    apr_array_header_t *pairs = NULL;
    int status = ap_parse_form_data(r, NULL, &pairs, MOST_FIELDS, MOST_BYTES);

    for (int i = 0; status == OK && pairs && i < pairs->nelts; i++) {
        const ap_form_pair_t *pair = &APR_ARRAY_IDX(pairs, i, ap_form_pair_t);
        apr_size_t length = 0;
        char *value;

        apr_brigade_pflatten(pair->value, &value, &length, r->pool);
        apr_table_setn(form, pair->name,
                       apr_pstrmemdup(r->pool, value, length));
    }
    return status;
}

static const char *set_values(pool_t *changed, const apr_table_t *form,
                              apr_pool_t *p)
{
    const apr_array_header_t *fields = apr_table_elts(form);
    const char *error = NULL;

    for (int i = 0; i < fields->nelts && !error; i++) {
        const apr_table_entry_t *field =
            &APR_ARRAY_IDX(fields, i, apr_table_entry_t);
        const setting_t *setting = setting_find(field->key);

        error = setting && setting_is_live(setting)
                    ? setting_parse(setting, changed, field->val, p)
                    : apr_psprintf(p,
                                   "'%s' is no setting that can be changed "
                                   "without a restart",
                                   field->key);
    }
    return error;
}

static const char *act(pool_t *changed, const pool_t *pool, const char *action,
                       const apr_table_t *values, apr_pool_t *p)
{
    static const char *const gates[] = { [TPOOL_GATE_OPEN] = "resume",
                                         [TPOOL_GATE_PAUSED] = "pause",
                                         [TPOOL_GATE_DRAINING] = "drain" };

    if (!action || strcmp(action, "set") == 0) {
        return set_values(changed, values, p);
    }
    if (strcmp(action, "reset") == 0) {
        changed->limits = pool->limits;
        return NULL;
    }
    for (int gate = 0; gate <= TPOOL_GATE_DRAINING; gate++) {
        if (strcmp(action, gates[gate]) == 0) {
            changed->limits.gate = (tpool_gate_e)gate;
            return NULL;
        }
    }
    return apr_psprintf(
        p, "action must be set, reset, pause, drain or resume, not '%s'",
        action);
}

static apr_uint32_t places(const tpool_budget_conf_t *limits)
{
    return limits->max_running + limits->queue_size;
}

/* Children accept connections, and have descriptors, for only so many. */
static const char *check_room(const pool_t *changed, const pool_t *was,
                              apr_pool_t *p)
{
    apr_uint32_t wanted = places(&changed->limits);

    if (!host.offloads || wanted <= places(&was->limits)) {
        return NULL;
    }
    for (int i = 0; i < pool_count(); i++) {
        tpool_budget_conf_t limits;

        if (i != changed->index) {
            tpool_budget_conf_get(pool_at(i)->budget, &limits);
            wanted += places(&limits);
        }
    }
    return wanted <= host.room
               ? NULL
               : apr_psprintf(p,
                              "the pools would hold %u requests, and the "
                              "children have room for %u: make this change in "
                              "the configuration, and restart gracefully",
                              wanted, host.room);
}

static void log_change(request_rec *r, const pool_t *changed, const pool_t *was)
{
    ap_log_rerror(APLOG_MARK, APLOG_WARNING, 0, r,
                  "pool %s: changed from the status page%s%s: %s", was->name,
                  r->user ? " by " : "", r->user ? r->user : "",
                  setting_differences(was, changed, r->pool));
}

static const char *take(apr_table_t *form, const char *field)
{
    const char *value = apr_table_get(form, field);

    apr_table_unset(form, field);
    return value;
}

static const char *change(request_rec *r, apr_table_t *form)
{
    const char *name = take(form, "pool");
    const char *action = take(form, "action");
    const pool_t *pool = name ? pool_find(name) : NULL;
    const char *error;
    pool_t changed;
    pool_t was;

    if (!pool) {
        return apr_psprintf(r->pool, "there is no pool '%s'", name ? name : "");
    }
    was = *pool;
    tpool_budget_conf_get(pool->budget, &was.limits);
    changed = was;
    error = act(&changed, pool, action, form, r->pool);
    error = error ? error : setting_check(&changed, r->pool);
    if (!error && changed.policy != pool->policy) {
        error = "another module's policy can be chosen only in the file";
    }
    error = error ? error : check_room(&changed, &was, r->pool);
    if (!error && *setting_differences(&was, &changed, r->pool)) {
        tpool_budget_conf_set(pool->budget, &changed.limits);
        log_change(r, &changed, &was);
    }
    return error;
}

static int forbid(request_rec *r, const char **error, const char *why)
{
    ap_log_rerror(APLOG_MARK, APLOG_ERR, 0, r, "change refused: %s", why);
    *error = why;
    return HTTP_FORBIDDEN;
}

int admin_apply(request_rec *r, const char **error)
{
    apr_table_t *form = apr_table_make(r->pool, MOST_FIELDS);
    int status;

    if (!section_admin(r)) {
        return forbid(r, error, "TPoolStatusAdmin is not On here");
    }
    if (!is_same_origin(r)) {
        return forbid(r, error, "the request comes from another site's page");
    }
    status = read_form(r, form);
    if (status != OK) {
        *error = "the form is malformed, or larger than " APR_STRINGIFY(
            MOST_BYTES) " bytes";
        return status;
    }
    if (!is_nonce(take(form, "nonce"))) {
        return forbid(r, error,
                      "the nonce is missing or stale: load the page "
                      "again");
    }
    *error = change(r, form);
    return *error ? HTTP_BAD_REQUEST : OK;
}
