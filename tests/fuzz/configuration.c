/* SPDX-License-Identifier: Apache-2.0 */
/* Values in the configuration, against their grammars in the manual. */
#include "fuzz.h"
#include "../../mod_tpool/directives.h"
#include "../../mod_tpool/section.h"
#include "../../mod_tpool/setting.h"

#include <stdlib.h>

#define NUMBER "(\\d+\\.?\\d*|\\.\\d+) *"

/* In microseconds, or -1 for what is no time. */
static double duration_of(const char *text)
{
    static const struct {
        const char *pattern;
        double length;
    } forms[] = { { NUMBER "(ms|msec|milliseconds?)", 1e3 },
                  { NUMBER "(|s|secs?|seconds?)", 1e6 },
                  { NUMBER "(m|mi|mins?|minutes?)", 60e6 },
                  { NUMBER "(h|hr|hours?)", 3600e6 } };

    for (size_t i = 0; i < sizeof(forms) / sizeof(*forms); i++) {
        if (trial_matches(text, forms[i].pattern)) {
            return strtod(text, NULL) * forms[i].length;
        }
    }
    return -1;
}

static void check_value(const setting_t *setting, const pool_t *pool,
                        const char *text, int accepted)
{
    const void *value = (const char *)pool + setting->offset;

    if (setting->kind == SETTING_COUNT) {
        double meant = trial_matches(text, "\\d+") ? strtod(text, NULL) : -1;

        ap_assert(accepted
                  == (meant >= setting->least && meant <= setting->most));
        ap_assert(!accepted || *(const apr_uint32_t *)value == meant);
    }
    else if (setting->kind == SETTING_DURATION) {
        apr_interval_time_t got = *(const apr_interval_time_t *)value;
        double meant = duration_of(text) + 0.5;

        ap_assert(accepted == (meant >= 1e3 && meant < 86400e6 + 1));
        ap_assert(!accepted || got == (apr_interval_time_t)meant);
    }
}

void fuzz_setting(trial_t *trial)
{
    for (const setting_t *setting = settings; setting->directive; setting++) {
        pool_t pool = *pool_at(0);
        pool_t again = pool;
        const char *error =
            setting_parse(setting, &pool, trial->text, trial->p);
        const char *printed = setting_print(setting, &pool, trial->p);

        check_value(setting, &pool, trial->text, !error);
        if (error) {
            ap_assert(strstr(error, setting->directive)
                      && strstr(error, trial->text));
            ap_assert(!*trial->text
                      || !*setting_differences(&again, &pool, trial->p));
            continue;
        }
        ap_assert(!setting->words || !ap_cstr_casecmp(printed, trial->text));
        ap_assert(!setting_parse(setting, &again, printed, trial->p));
        ap_assert(!*setting_differences(&again, &pool, trial->p));
        check_value(setting, &pool, printed, 1);
    }
}

static cmd_parms *command(trial_t *trial, const char *name)
{
    cmd_parms *cmd = apr_palloc(trial->p, sizeof(*cmd));
    ap_directive_t line = { .directive = name, .filename = "fuzz" };

    *cmd = (cmd_parms){ .cmd = ap_find_command(name, directives),
                        .directive = apr_pmemdup(trial->p, &line, sizeof(line)),
                        .limited = -1,
                        .server = trial->r->server,
                        .pool = trial->p,
                        .temp_pool = trial->r->pool };
    return cmd;
}

void fuzz_name(trial_t *trial)
{
    cmd_parms *cmd = command(trial, "<TPool");
    char *name = apr_pstrdup(trial->p, trial->text);
    const char *line = apr_pstrcat(trial->p, name, ">", NULL);
    int accepted;

    pool_forget_all(trial->p);
    accepted = !cmd->cmd->AP_RAW_ARGS(cmd, NULL, line);
    ap_assert(pool_count() == accepted);
    if (!trial_matches(name, "(?s).*[\\s\"'].*")) {
        ap_assert(accepted == trial_matches(name, "(?!none\\z)[\\w.-]{1,63}"));
    }
    if (accepted) {
        ap_assert(trial_matches(pool_at(0)->name, "[\\w.-]{1,63}"));
        name = apr_pstrdup(trial->p, pool_at(0)->name);
        ap_str_toupper(name);
        ap_assert(pool_find(name) == pool_at(0));
        ap_assert(!pool_find(apr_pstrcat(trial->p, name, "x", NULL)));
        ap_assert(strstr(cmd->cmd->AP_RAW_ARGS(cmd, NULL, line), "duplicate"));
    }
}

void fuzz_priority(trial_t *trial)
{
    const char *text = trial->text;
    section_t *section = section_create(trial->p, NULL);
    const char *error = section_set_priority(command(trial, "TPoolPriority"),
                                             section, text, NULL);
    long meant = trial_matches(text, "high") - trial_matches(text, "low")
                 + strtol(text, NULL, 10);
    tpool_ticket_t ticket = { 0 };

    ap_assert((error == NULL)
              == trial_matches(text, "low|normal|high|\\s*[-+]?0*[0-4]"));
    trial->r->per_dir_config = ap_create_per_dir_config(trial->p);
    ap_set_module_config(trial->r->per_dir_config, &tpool_module, section);
    section_rank(&ticket, trial->r, pool_at(0));
    ap_assert(error || ticket.priority == meant);
}
