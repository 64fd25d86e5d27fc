/* SPDX-License-Identifier: Apache-2.0 */
#include "directives.h"
#include "setting.h"

#define NAME_CHARACTERS                                                        \
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-"
#define NO_POOL "none"

/* One TPoolUse. A pool may be defined later, so check_config finds it. */
typedef struct {
    const char *name;
    const ap_directive_t *where;
    pool_t *pool;
} use_t;

typedef enum {
    FLAG_UNSET,
    FLAG_OFF,
    FLAG_ON
} flag_e;

typedef struct {
    const use_t *use; /* NULL: as the enclosing section */
    flag_e admin;
} section_t;

static apr_array_header_t *uses;

/* NOLINTNEXTLINE(readability-non-const-parameter): httpd fixes the type */
void *directives_create(apr_pool_t *p, char *path)
{
    (void)path;
    return apr_pcalloc(p, sizeof(section_t));
}

void *directives_merge(apr_pool_t *p, void *base, void *add)
{
    section_t *merged = apr_pmemdup(p, add, sizeof(*merged));
    const section_t *outer = base;

    merged->use = merged->use ? merged->use : outer->use;
    merged->admin = merged->admin ? merged->admin : outer->admin;
    return merged;
}

static const section_t *section_of(const request_rec *r)
{
    return ap_get_module_config(r->per_dir_config, &tpool_module);
}

pool_t *directives_pool(const request_rec *r)
{
    const use_t *use = section_of(r)->use;

    return use ? use->pool : NULL;
}

int directives_admin(const request_rec *r)
{
    return section_of(r)->admin == FLAG_ON;
}

static const char *set_flag(cmd_parms *cmd, void *config, int on)
{
    flag_e *flag = (void *)((char *)config + (apr_size_t)cmd->info);

    *flag = on ? FLAG_ON : FLAG_OFF;
    return ap_check_cmd_context(cmd, NOT_IN_HTACCESS | NOT_IN_LIMIT);
}

static const char *use_pool(cmd_parms *cmd, void *config, const char *name)
{
    const char *error =
        ap_check_cmd_context(cmd, NOT_IN_HTACCESS | NOT_IN_LIMIT);
    use_t *use;

    if (error) {
        return error;
    }
    use = apr_palloc(cmd->pool, sizeof(*use));
    *use = (use_t){ .name = name, .where = cmd->directive };
    ((section_t *)config)->use = use;
    APR_ARRAY_PUSH(uses, use_t *) = use;
    return NULL;
}

/* The value may be several words, as in "10 s". */
static const char *set_setting(cmd_parms *cmd, void *config, int count,
                               char *const words[])
{
    const char *value = count ? words[0] : "";
    const ap_directive_t *section = cmd->directive->parent;

    (void)config;
    if (!section || ap_cstr_casecmp(section->directive, "<TPool") != 0) {
        return apr_psprintf(cmd->pool,
                            "%s is allowed only inside a <TPool name> section",
                            cmd->cmd->name);
    }
    for (int i = 1; i < count; i++) {
        value = apr_pstrcat(cmd->temp_pool, value, " ", words[i], NULL);
    }
    return setting_parse(setting_find(cmd->cmd->name), section->data, value,
                         cmd->pool);
}

static const char *check_name(const char *name, apr_pool_t *p)
{
    apr_size_t length = strlen(name);
    const pool_t *twin = pool_find(name);

    if (length == 0 || length > POOL_MAX_NAME
        || strspn(name, NAME_CHARACTERS) != length) {
        return apr_psprintf(p,
                            "a <TPool> name must be 1 to %d letters, digits, "
                            "'_', '.' or '-', not '%s'",
                            POOL_MAX_NAME, name);
    }
    if (ap_cstr_casecmp(name, NO_POOL) == 0) {
        return "a pool cannot be named '" NO_POOL "': the name is reserved for "
               "'TPoolUse " NO_POOL "'";
    }
    if (twin) {
        return apr_psprintf(p,
                            "duplicate pool '%s': it is already defined on "
                            "line %d of %s",
                            name, twin->where->line_num, twin->where->filename);
    }
    if (pool_count() == POOL_MAX_POOLS) {
        return apr_psprintf(p, "at most %d pools are allowed", POOL_MAX_POOLS);
    }
    return NULL;
}

/* Any other directive would silently apply to the whole server. */
static const char *check_contents(cmd_parms *cmd)
{
    const char *allowed = NULL;
    ap_directive_t *line = cmd->directive->first_child;

    while (line && setting_find(line->directive)) {
        line = line->next;
    }
    if (!line) {
        return NULL;
    }
    for (const setting_t *setting = settings; setting->directive; setting++) {
        allowed = apr_pstrcat(cmd->temp_pool, allowed ? allowed : "",
                              allowed ? ", " : "", setting->directive, NULL);
    }
    cmd->err_directive = line;
    return apr_psprintf(cmd->pool, "%s is not allowed inside <TPool>, only %s",
                        line->directive, allowed);
}

static const char *define_pool(cmd_parms *cmd, void *config, const char *args)
{
    const char *error = ap_check_cmd_context(cmd, GLOBAL_ONLY);
    const char *end = strrchr(args, '>');
    const char *name;
    pool_t *pool;

    (void)config;
    if (error) {
        return apr_pstrcat(cmd->pool, error, ": define pools at the top level",
                           NULL);
    }
    if (!end) {
        return "<TPool> is missing its closing '>'";
    }
    args = apr_pstrmemdup(cmd->temp_pool, args, (apr_size_t)(end - args));
    name = ap_getword_conf(cmd->temp_pool, &args);
    if (*args) {
        return "<TPool> takes one name, without spaces";
    }
    error = check_name(name, cmd->pool);
    error = error ? error : check_contents(cmd);
    if (error) {
        return error;
    }
    pool = pool_define(name, cmd->directive);
    cmd->directive->data = pool;
    error = ap_walk_config(cmd->directive->first_child, cmd, cmd->context);
    if (!error && pool->core_threads > pool->limits.max_running) {
        return apr_psprintf(cmd->pool,
                            "TPoolCoreThreads must be from 0 to "
                            "TPoolMaxThreads (%u) in pool '%s', not %u",
                            pool->limits.max_running, name, pool->core_threads);
    }
    return error;
}

/* Allowed in any section, so that a misplaced one gets set_setting's message.
 */
#define SETTING(name, help)                                                    \
    AP_INIT_TAKE_ARGV(name, set_setting, NULL, RSRC_CONF | ACCESS_CONF, help)

const command_rec directives[] = {
    AP_INIT_RAW_ARGS("<TPool", define_pool, NULL, RSRC_CONF | ACCESS_CONF,
                     "a section that defines a named pool"),
    SETTING("TPoolMaxThreads", "the most handlers running at once"),
    SETTING("TPoolQueueSize", "the most requests waiting, or 0"),
    SETTING("TPoolQueueTimeout", "the longest wait, such as 10s"),
    SETTING("TPoolRejectPolicy", "Abort, CallerRuns, Discard or DiscardOldest"),
    SETTING("TPoolCoreThreads", "the threads that each child keeps warm"),
    SETTING("TPoolIdleTimeout", "how long other threads idle, such as 60s"),
    SETTING("TPoolStuckTime", "when a handler counts as stuck, such as 60s"),
    AP_INIT_FLAG(
        "TPoolStatusAdmin", set_flag, (void *)APR_OFFSETOF(section_t, admin),
        RSRC_CONF | ACCESS_CONF, "whether the status page may change pools"),
    AP_INIT_TAKE1("TPoolUse", use_pool, NULL, RSRC_CONF | ACCESS_CONF,
                  "the name of a pool, or " NO_POOL),
    { 0 }
};

static int forget_config(apr_pool_t *pconf, apr_pool_t *plog, apr_pool_t *ptemp)
{
    (void)plog;
    (void)ptemp;
    pool_forget_all(pconf);
    uses = apr_array_make(pconf, 8, sizeof(use_t *));
    return OK;
}

static void report_unknown(const use_t *use, apr_pool_t *p)
{
    apr_array_header_t *names = apr_array_make(p, 8, sizeof(char *));

    for (int i = 0; i < pool_count(); i++) {
        APR_ARRAY_PUSH(names, const char *) =
            apr_pstrcat(p, pool_at(i)->name, ", ", NULL);
    }
    ap_log_error(APLOG_MARK, APLOG_STARTUP | APLOG_CRIT, 0, NULL,
                 "Syntax error on line %d of %s: TPoolUse names the unknown "
                 "pool '%s'. Define it with <TPool %s>, or use one of: %s%s",
                 use->where->line_num, use->where->filename, use->name,
                 use->name, apr_array_pstrcat(p, names, 0), NO_POOL);
}

static int find_used_pools(apr_pool_t *pconf, apr_pool_t *plog,
                           apr_pool_t *ptemp, server_rec *s)
{
    (void)pconf;
    (void)plog;
    (void)s;
    for (int i = 0; i < uses->nelts; i++) {
        use_t *use = APR_ARRAY_IDX(uses, i, use_t *);

        use->pool = pool_find(use->name);
        if (use->pool) {
            use->pool->used = 1;
        }
        else if (ap_cstr_casecmp(use->name, NO_POOL) != 0) {
            report_unknown(use, ptemp);
            return HTTP_INTERNAL_SERVER_ERROR;
        }
    }
    return OK;
}

static void print_use(apr_file_t *out, const ap_directive_t *where)
{
    apr_file_printf(out, "    used at %s:%d in", where->filename,
                    where->line_num);
    for (const ap_directive_t *in = where->parent; in; in = in->parent) {
        apr_file_printf(out, " %s %s%s", in->directive, in->args,
                        in->parent ? " in" : "");
    }
    apr_file_puts(where->parent ? "\n" : " the whole server\n", out);
}

static void dump_pools(apr_pool_t *pconf, server_rec *s)
{
    apr_file_t *out;

    (void)s;
    if (!ap_exists_config_define("DUMP_TPOOLS")
        || apr_file_open_stdout(&out, pconf) != APR_SUCCESS) {
        return;
    }
    apr_file_printf(out, "Thread pools: %d\n", pool_count());
    for (int i = 0; i < pool_count(); i++) {
        const pool_t *pool = pool_at(i);

        apr_file_printf(out, "%s (%s:%d)\n", pool->name, pool->where->filename,
                        pool->where->line_num);
        for (const setting_t *at = settings; at->directive; at++) {
            apr_file_printf(out, "    %s %s\n", at->directive,
                            setting_print(at, pool, pconf));
        }
        for (int j = 0; j < uses->nelts; j++) {
            if (APR_ARRAY_IDX(uses, j, use_t *)->pool == pool) {
                print_use(out, APR_ARRAY_IDX(uses, j, use_t *)->where);
            }
        }
        apr_file_puts(pool->used ? "" : "    not used\n", out);
    }
}

void directives_hooks(void)
{
    ap_hook_test_config(dump_pools, NULL, NULL, APR_HOOK_MIDDLE);
    ap_hook_pre_config(forget_config, NULL, NULL, APR_HOOK_MIDDLE);
    ap_hook_check_config(find_used_pools, NULL, NULL, APR_HOOK_MIDDLE);
}
