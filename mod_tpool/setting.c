/* SPDX-License-Identifier: Apache-2.0 */
#include "setting.h"

#include <stddef.h>
#include <stdlib.h>

#define DIGITS "0123456789"
#define SHORTEST apr_time_from_msec(1)
#define LONGEST apr_time_from_sec(24 * 3600)

static const char *const policies[] = { "Abort", "CallerRuns", "Discard",
                                        "DiscardOldest", NULL };

static const char *const orders[] = { "FIFO", "Adaptive", NULL };
static const char *const switches[] = { "Off", "On", NULL };
static const char *const statuses[] = { "503", "429", NULL };

const setting_t settings[] = {
    { "TPoolMaxThreads", SETTING_COUNT, offsetof(pool_t, limits.max_running), 1,
      POOL_MAX_THREADS, NULL },
    { "TPoolQueueSize", SETTING_COUNT, offsetof(pool_t, limits.queue_size), 0,
      POOL_MAX_QUEUE, NULL },
    { "TPoolQueueTimeout", SETTING_DURATION,
      offsetof(pool_t, limits.queue_timeout), 0, 0, NULL },
    { "TPoolRejectPolicy", SETTING_POLICY, offsetof(pool_t, limits.reject), 0,
      0, policies },
    { "TPoolRejectStatus", SETTING_WORD, offsetof(pool_t, too_many), 0, 0,
      statuses },
    { "TPoolOverflow", SETTING_NAME, offsetof(pool_t, overflow_name), 0, 0,
      NULL },
    { "TPoolQueueOrder", SETTING_WORD, offsetof(pool_t, limits.order), 0, 0,
      orders },
    { "TPoolAutoSize", SETTING_WORD, offsetof(pool_t, limits.auto_size), 0, 0,
      switches },
    { "TPoolMinThreads", SETTING_COUNT, offsetof(pool_t, limits.min_running), 1,
      POOL_MAX_THREADS, NULL },
    { "TPoolKeyMaxThreads", SETTING_COUNT, offsetof(pool_t, limits.max_per_key),
      0, POOL_MAX_THREADS, NULL },
    { "TPoolDryRun", SETTING_WORD, offsetof(pool_t, limits.dry_run), 0, 0,
      switches },
    { "TPoolCoreThreads", SETTING_COUNT, offsetof(pool_t, core_threads), 0,
      POOL_MAX_THREADS, NULL },
    { "TPoolIdleTimeout", SETTING_DURATION, offsetof(pool_t, idle_timeout), 0,
      0, NULL },
    { "TPoolStuckTime", SETTING_DURATION, offsetof(pool_t, stuck_time), 0, 0,
      NULL },
    { 0 }
};

/* Largest first. Each takes its spellings between spaces; none is seconds. */
static const struct {
    const char *symbol;
    const char *spellings;
    apr_interval_time_t length;
} units[] = {
    { "h", " h hr hour hours ", apr_time_from_sec(3600) },
    { "min", " m mi min mins minute minutes ", apr_time_from_sec(60) },
    { "s", "  s sec secs second seconds ", apr_time_from_sec(1) },
    { "ms", " ms msec millisecond milliseconds ", apr_time_from_msec(1) },
};

#define UNITS (sizeof(units) / sizeof(units[0]))

const setting_t *setting_find(const char *directive)
{
    for (const setting_t *setting = settings; setting->directive; setting++) {
        if (ap_cstr_casecmp(setting->directive, directive) == 0) {
            return setting;
        }
    }
    return NULL;
}

static const char *parse_count(const setting_t *setting, apr_uint32_t *value,
                               const char *text, apr_pool_t *p)
{
    apr_off_t number;

    if (!ap_parse_strict_length(&number, text) || number < setting->least
        || number > setting->most) {
        return apr_psprintf(p, "a whole number from %u to %u", setting->least,
                            setting->most);
    }
    *value = (apr_uint32_t)number;
    return NULL;
}

/* httpd's own parser accepts "5sx", and refuses "1.5s", "2m" and "5S". */
static const char *parse_duration(apr_interval_time_t *value, const char *text,
                                  apr_pool_t *p)
{
    const char *rest = text + strspn(text, DIGITS ".");
    char *end;
    double number = strtod(text, &end);
    const char *unit = rest + strspn(rest, " ");
    const char *word = apr_pstrcat(p, " ", unit, " ", NULL);

    for (apr_size_t i = 0; end == rest && !strchr(unit, ' ') && i < UNITS;
         i++) {
        double length = number * (double)units[i].length + 0.5;

        if (ap_strcasestr(units[i].spellings, word) && length >= SHORTEST
            && length < LONGEST + 1) {
            *value = (apr_interval_time_t)length;
            return NULL;
        }
    }
    return "a time from 1ms to 24h, such as 10, 500ms, 1.5s, 2m or 1h";
}

static const char *parse_word(const setting_t *setting, unsigned *value,
                              const char *text, apr_pool_t *p)
{
    const char *allowed = "one of";

    for (unsigned i = 0; setting->words[i]; i++) {
        if (ap_cstr_casecmp(setting->words[i], text) == 0) {
            *value = i;
            return NULL;
        }
        allowed =
            apr_pstrcat(p, allowed, i ? ", " : " ", setting->words[i], NULL);
    }
    return allowed;
}

static const char *parse_policy(const setting_t *setting, pool_t *pool,
                                const char *text, apr_pool_t *p)
{
    const char *allowed = parse_word(setting, &pool->limits.reject, text, p);
    const apr_array_header_t *names =
        ap_list_provider_names(p, TPOOL_POLICY_GROUP, TPOOL_POLICY_VERSION);

    for (int i = 0; allowed && i < names->nelts; i++) {
        const char *name =
            APR_ARRAY_IDX(names, i, ap_list_provider_names_t).provider_name;

        if (ap_cstr_casecmp(name, text) == 0) {
            pool->limits.reject = TPOOL_REJECT_CUSTOM;
            pool->policy_name = name;
            pool->policy = ap_lookup_provider(TPOOL_POLICY_GROUP, name,
                                              TPOOL_POLICY_VERSION);
            return NULL;
        }
        allowed = apr_pstrcat(p, allowed, ", ", name, NULL);
    }
    return allowed;
}

const char *setting_parse(const setting_t *setting, pool_t *pool,
                          const char *text, apr_pool_t *p)
{
    void *value = (char *)pool + setting->offset;
    const char *allowed;

    switch (setting->kind) {
    case SETTING_COUNT:
        allowed = parse_count(setting, value, text, p);
        break;
    case SETTING_DURATION:
        allowed = parse_duration(value, text, p);
        break;
    case SETTING_POLICY:
        allowed = parse_policy(setting, pool, text, p);
        break;
    case SETTING_NAME:
        *(const char **)value = apr_pstrdup(p, text);
        allowed = *text ? NULL : "the name of a pool, or " POOL_NONE;
        break;
    default:
        allowed = parse_word(setting, value, text, p);
    }
    return allowed ? apr_psprintf(p, "%s must be %s, not '%s'",
                                  setting->directive, allowed, text)
                   : NULL;
}

static const char *print_duration(apr_interval_time_t value, apr_pool_t *p)
{
    for (apr_size_t i = 0; i < UNITS; i++) {
        if (value % units[i].length == 0) {
            return apr_psprintf(p, "%" APR_TIME_T_FMT "%s",
                                value / units[i].length, units[i].symbol);
        }
    }
    return apr_psprintf(p, "%.3fms", (double)value / 1000);
}

const char *setting_print(const setting_t *setting, const pool_t *pool,
                          apr_pool_t *p)
{
    const void *value = (const char *)pool + setting->offset;

    switch (setting->kind) {
    case SETTING_COUNT:
        return apr_psprintf(p, "%u", *(const apr_uint32_t *)value);
    case SETTING_DURATION:
        return print_duration(*(const apr_interval_time_t *)value, p);
    case SETTING_NAME:
        return *(const char *const *)value;
    case SETTING_POLICY:
        /* A child from before a restart may not know the name. */
        if (pool->limits.reject == TPOOL_REJECT_CUSTOM) {
            return pool->policy ? pool->policy_name : "(another module's)";
        }
        return setting->words[pool->limits.reject];
    default:
        return setting->words[*(const unsigned *)value];
    }
}

/* A dry run also decides on which threads handlers run. */
int setting_is_live(const setting_t *setting)
{
    return setting->offset - offsetof(pool_t, limits)
               < sizeof(tpool_budget_conf_t)
           && setting->offset != offsetof(pool_t, limits.dry_run);
}

const char *setting_check(const pool_t *pool, apr_pool_t *p)
{
    const char *error = tpool_budget_conf_check(&pool->limits, POOL_CAPACITY);

    return error ? apr_psprintf(p, "pool '%s': %s", pool->name, error) : NULL;
}

static void compare(apr_array_header_t *list, const char *what,
                    const char *before, const char *after)
{
    if (strcmp(before, after) != 0) {
        const char *item =
            apr_psprintf(list->pool, "%s%s from %s to %s",
                         list->nelts ? ", " : "", what, before, after);

        APR_ARRAY_PUSH(list, const char *) = item;
    }
}

const char *setting_differences(const pool_t *before, const pool_t *after,
                                apr_pool_t *p)
{
    apr_array_header_t *list = apr_array_make(p, 4, sizeof(char *));

    for (const setting_t *setting = settings; setting->directive; setting++) {
        compare(list, setting->directive, setting_print(setting, before, p),
                setting_print(setting, after, p));
    }
    compare(list, "state", gate_name(before->limits.gate),
            gate_name(after->limits.gate));
    return apr_array_pstrcat(p, list, 0);
}
