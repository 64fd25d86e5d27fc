/* SPDX-License-Identifier: Apache-2.0 */
#include "directives.h"
#include "section.h"
#include "setting.h"

#define NAME_CHARACTERS                                                        \
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-"
#define ANYWHERE (RSRC_CONF | ACCESS_CONF)

/* What <TPool> takes beside its settings, as defaults for its requests. */
static const char *const defaults[] = { "TPoolPriority", "TPoolFairKey",
                                        "TPoolBuffering", NULL };

/* The value may be several words, as in "10 s". */
static const char *set_setting(cmd_parms *cmd, void *config, int count,
                               char *const words[])
{
    const char *value = count ? words[0] : "";
    pool_t *pool = pool_being_defined(cmd);

    (void)config;
    if (!pool) {
        return apr_psprintf(cmd->pool,
                            "%s is allowed only inside a <TPool name> section",
                            cmd->cmd->name);
    }
    for (int i = 1; i < count; i++) {
        value = apr_pstrcat(cmd->temp_pool, value, " ", words[i], NULL);
    }
    return setting_parse(setting_find(cmd->cmd->name), pool, value, cmd->pool);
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
    if (ap_cstr_casecmp(name, POOL_NONE) == 0) {
        return "a pool cannot be named '" POOL_NONE
               "': the name is reserved for "
               "'TPoolUse " POOL_NONE "'";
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

static int is_allowed_inside(const char *directive)
{
    const char *const *name = defaults;

    while (*name && ap_cstr_casecmp(*name, directive) != 0) {
        name++;
    }
    return *name || setting_find(directive);
}

/* Any other directive would silently apply to the whole server. */
static const char *check_contents(cmd_parms *cmd)
{
    apr_array_header_t *allowed =
        apr_array_make(cmd->temp_pool, 16, sizeof(char *));
    ap_directive_t *line = cmd->directive->first_child;

    while (line && is_allowed_inside(line->directive)) {
        line = line->next;
    }
    if (!line) {
        return NULL;
    }
    for (const setting_t *setting = settings; setting->directive; setting++) {
        APR_ARRAY_PUSH(allowed, const char *) = setting->directive;
    }
    for (const char *const *name = defaults; *name; name++) {
        APR_ARRAY_PUSH(allowed, const char *) = *name;
    }
    cmd->err_directive = line;
    return apr_psprintf(cmd->pool, "%s is not allowed inside <TPool>, only %s",
                        line->directive,
                        apr_array_pstrcat(cmd->temp_pool, allowed, ' '));
}

static const char *check_at_most_max(const pool_t *pool, const char *directive,
                                     apr_uint32_t value, apr_pool_t *p)
{
    return value <= pool->limits.max_running
               ? NULL
               : apr_psprintf(p,
                              "%s must be from %u to TPoolMaxThreads (%u) in "
                              "pool '%s', not %u",
                              directive, setting_find(directive)->least,
                              pool->limits.max_running, pool->name, value);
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
    pool->section = section_create(cmd->pool, NULL);
    cmd->directive->data = pool;
    error = ap_walk_config(cmd->directive->first_child, cmd, cmd->context);
    error = error ? error
                  : check_at_most_max(pool, "TPoolCoreThreads",
                                      pool->core_threads, cmd->pool);
    return error ? error
                 : check_at_most_max(pool, "TPoolMinThreads",
                                     pool->limits.min_running, cmd->pool);
}

/* Allowed in any section, so that a misplaced one gets set_setting's message.
 */
#define SETTING(name, help)                                                    \
    AP_INIT_TAKE_ARGV(name, set_setting, NULL, ANYWHERE, help)

const command_rec directives[] = {
    AP_INIT_RAW_ARGS("<TPool", define_pool, NULL, ANYWHERE,
                     "a section that defines a named pool"),
    SETTING("TPoolMaxThreads", "the most handlers running at once"),
    SETTING("TPoolQueueSize", "the most requests waiting, or 0"),
    SETTING("TPoolQueueTimeout", "the longest wait, such as 10s"),
    SETTING("TPoolRejectPolicy", "Abort, CallerRuns, Discard or DiscardOldest"),
    SETTING("TPoolCoreThreads", "the threads that each child keeps warm"),
    SETTING("TPoolIdleTimeout", "how long other threads idle, such as 60s"),
    SETTING("TPoolStuckTime", "when a handler counts as stuck, such as 60s"),
    SETTING("TPoolQueueOrder", "FIFO or Adaptive"),
    SETTING("TPoolAutoSize", "whether the limit follows the backend"),
    SETTING("TPoolMinThreads", "the lowest limit under TPoolAutoSize"),
    SETTING("TPoolKeyMaxThreads", "the most handlers of one key, or 0"),
    SETTING("TPoolOverflow", "the pool for what finds no room here"),
    SETTING("TPoolRejectStatus", "503 or 429"),
    SETTING("TPoolDryRun", "whether to only count what the limits would do"),
    AP_INIT_FLAG("TPoolStatusAdmin", section_set_flag,
                 (void *)APR_OFFSETOF(section_t, admin), ANYWHERE,
                 "whether the status page may change pools"),
    AP_INIT_FLAG(
        "TPoolBuffering", section_set_flag,
        (void *)APR_OFFSETOF(section_t, buffering), ANYWHERE,
        "whether to buffer for slow clients, which then hold no place"),
    AP_INIT_TAKE12("TPoolUse", section_set_use, NULL, ANYWHERE,
                   "the name of a pool, " POOL_NONE ", or expr=EXPRESSION"),
    AP_INIT_TAKE12("TPoolPriority", section_set_priority, NULL, ANYWHERE,
                   "a level, and optionally a condition in quotes"),
    AP_INIT_TAKE1("TPoolFairKey", section_set_key, NULL, ANYWHERE,
                  "an expression by which requests take turns, or " POOL_NONE),
    { 0 }
};

static int forget_config(apr_pool_t *pconf, apr_pool_t *plog, apr_pool_t *ptemp)
{
    (void)plog;
    (void)ptemp;
    pool_forget_all(pconf);
    section_forget_uses(pconf);
    return OK;
}

static int complain(const ap_directive_t *where, const char *error)
{
    ap_log_error(APLOG_MARK, APLOG_STARTUP | APLOG_CRIT, 0, NULL,
                 "Syntax error on line %d of %s: %s", where->line_num,
                 where->filename, error);
    return HTTP_INTERNAL_SERVER_ERROR;
}

static int resolve(pool_t **pool, const char *name, const ap_directive_t *where,
                   apr_pool_t *p)
{
    apr_array_header_t *names;

    *pool = pool_find(name);
    if (*pool || ap_cstr_casecmp(name, POOL_NONE) == 0) {
        return OK;
    }
    names = apr_array_make(p, 8, sizeof(char *));
    for (int i = 0; i < pool_count(); i++) {
        APR_ARRAY_PUSH(names, const char *) =
            apr_pstrcat(p, pool_at(i)->name, ", ", NULL);
    }
    return complain(where,
                    apr_psprintf(p,
                                 "%s names the unknown pool '%s'. Define it "
                                 "with <TPool %s>, or use one of: %s" POOL_NONE,
                                 where->directive, name, name,
                                 apr_array_pstrcat(p, names, 0)));
}

/* Pools are linked one by one, so a new cycle passes through the last. */
static int link_overflow(pool_t *pool, apr_pool_t *p)
{
    apr_array_header_t *path = apr_array_make(p, 4, sizeof(char *));
    const ap_directive_t *where = pool->where;
    const pool_t *at = pool;

    for (const ap_directive_t *line = where->first_child; line;
         line = line->next) {
        where =
            ap_cstr_casecmp(line->directive, "TPoolOverflow") ? where : line;
    }
    if (resolve(&pool->overflow, pool->overflow_name, where, p) != OK) {
        return HTTP_INTERNAL_SERVER_ERROR;
    }
    do {
        APR_ARRAY_PUSH(path, const char *) = at->name;
        APR_ARRAY_PUSH(path, const char *) = " -> ";
        at = at->overflow;
    } while (at && at != pool);
    return at ? complain(where, apr_pstrcat(p, "TPoolOverflow makes a cycle: ",
                                            apr_array_pstrcat(p, path, 0),
                                            pool->name, NULL))
              : OK;
}

static int find_used_pools(apr_pool_t *pconf, apr_pool_t *plog,
                           apr_pool_t *ptemp, server_rec *s)
{
    int result = OK;

    (void)pconf;
    (void)plog;
    (void)s;
    for (int i = 0; i < section_uses()->nelts && result == OK; i++) {
        use_t *use = APR_ARRAY_IDX(section_uses(), i, use_t *);

        result = resolve(&use->pool, use->name, use->where, ptemp);
    }
    for (int i = 0; i < pool_count() && result == OK; i++) {
        result = link_overflow(pool_at(i), ptemp);
    }
    return result;
}

void directives_hooks(void)
{
    ap_hook_pre_config(forget_config, NULL, NULL, APR_HOOK_MIDDLE);
    ap_hook_check_config(find_used_pools, NULL, NULL, APR_HOOK_MIDDLE);
}
