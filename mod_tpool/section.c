/* SPDX-License-Identifier: Apache-2.0 */
#include "section.h"
#include "registry.h"

#include <apr_siphash.h>

#include <stdlib.h>

#define EXPR_PREFIX "expr="

typedef struct {
    int level;
    const ap_expr_info_t *condition; /* NULL: always */
} priority_t;

static apr_array_header_t *uses;

/* Stands for "TPoolFairKey none". */
static const ap_expr_info_t no_key;

/* NOLINTNEXTLINE(readability-non-const-parameter): httpd fixes the type */
void *section_create(apr_pool_t *p, char *path)
{
    (void)path;
    return apr_pcalloc(p, sizeof(section_t));
}

void *section_merge(apr_pool_t *p, void *base, void *add)
{
    section_t *merged = apr_pmemdup(p, add, sizeof(*merged));
    const section_t *outer = base;

    merged->use = merged->use ? merged->use : outer->use;
    merged->key = merged->key ? merged->key : outer->key;
    merged->admin = merged->admin ? merged->admin : outer->admin;
    merged->buffering =
        merged->buffering ? merged->buffering : outer->buffering;
    if (!merged->priorities) {
        merged->priorities = outer->priorities;
    }
    else if (outer->priorities) {
        merged->priorities =
            apr_array_append(p, merged->priorities, outer->priorities);
    }
    return merged;
}

void section_forget_uses(apr_pool_t *pconf)
{
    uses = apr_array_make(pconf, 8, sizeof(use_t *));
}

const apr_array_header_t *section_uses(void)
{
    return uses;
}

/* Inside <TPool>, a directive sets the pool's defaults. */
static const char *open_section(section_t **section, cmd_parms *cmd,
                                void *config)
{
    const pool_t *pool = pool_being_defined(cmd);

    *section = pool ? pool->section : config;
    return ap_check_cmd_context(cmd, NOT_IN_HTACCESS | NOT_IN_LIMIT);
}

static int has_prefix(const char *text)
{
    return ap_cstr_casecmpn(text, EXPR_PREFIX, strlen(EXPR_PREFIX)) == 0;
}

/* A pool, a priority or a key changes no response, so none adds to Vary. */
static const char *parse(const ap_expr_info_t **expr, cmd_parms *cmd,
                         const char *text, unsigned flags)
{
    const char *error = NULL;

    text += has_prefix(text) ? strlen(EXPR_PREFIX) : 0;
    *expr = ap_expr_parse_cmd(cmd, text, flags | AP_EXPR_FLAG_DONT_VARY, &error,
                              NULL);
    return error ? apr_psprintf(cmd->pool, "%s cannot parse '%s': %s",
                                cmd->cmd->name, text, error)
                 : NULL;
}

const char *section_set_use(cmd_parms *cmd, void *config, const char *name,
                            const char *otherwise)
{
    use_t *use = apr_palloc(cmd->pool, sizeof(*use));
    section_t *section;
    const char *error = open_section(&section, cmd, config);

    if (error) {
        return error;
    }
    *use = (use_t){ .name = name, .where = cmd->directive };
    section->use = use;
    APR_ARRAY_PUSH(uses, use_t *) = use;
    if (has_prefix(name) || strstr(name, "%{")) {
        use->name = otherwise ? otherwise : POOL_NONE;
        return parse(&use->expr, cmd, name, AP_EXPR_FLAG_STRING_RESULT);
    }
    return otherwise ? "TPoolUse takes one name, or " EXPR_PREFIX
                       "EXPRESSION and a name for when that gives no pool"
                     : NULL;
}

static int parse_level(int *level, const char *text)
{
    static const char *const words[] = { "Low", "Normal", "High" };
    char *end;
    long number = strtol(text, &end, 10);

    for (int i = 0; i < 3; i++) {
        if (ap_cstr_casecmp(text, words[i]) == 0) {
            *level = i - 1;
            return 1;
        }
    }
    *level = (int)number;
    return end != text && !*end && number >= -TPOOL_MAX_PRIORITY
           && number <= TPOOL_MAX_PRIORITY;
}

const char *section_set_priority(cmd_parms *cmd, void *config,
                                 const char *level, const char *condition)
{
    priority_t priority = { 0 };
    apr_array_header_t *list;
    section_t *section;
    const char *error = open_section(&section, cmd, config);

    if (!error && !parse_level(&priority.level, level)) {
        error = apr_psprintf(cmd->pool,
                             "TPoolPriority must be from -%d to %d, or Low, "
                             "Normal or High, not '%s'",
                             TPOOL_MAX_PRIORITY, TPOOL_MAX_PRIORITY, level);
    }
    if (!error && condition) {
        error = parse(&priority.condition, cmd, condition, 0);
    }
    list = section->priorities ? apr_array_copy(cmd->pool, section->priorities)
                               : apr_array_make(cmd->pool, 1, sizeof(priority));
    APR_ARRAY_PUSH(list, priority_t) = priority;
    section->priorities = list;
    return error;
}

const char *section_set_key(cmd_parms *cmd, void *config, const char *key)
{
    section_t *section;
    const char *error = open_section(&section, cmd, config);

    if (error || ap_cstr_casecmp(key, POOL_NONE) == 0) {
        section->key = &no_key;
        return error;
    }
    /* A bare REMOTE_ADDR would be one constant key, and silently unfair. */
    if (!strstr(key, "%{")) {
        return apr_psprintf(cmd->pool,
                            "TPoolFairKey must be an expression, such as "
                            "%%{REMOTE_ADDR}, or " POOL_NONE ", not '%s'",
                            key);
    }
    return parse(&section->key, cmd, key, AP_EXPR_FLAG_STRING_RESULT);
}

const char *section_set_flag(cmd_parms *cmd, void *config, int on)
{
    section_t *section;
    const char *error = open_section(&section, cmd, config);

    *(flag_e *)((char *)section + (apr_size_t)cmd->info) =
        on ? FLAG_ON : FLAG_OFF;
    return error;
}

static const section_t *section_of(const request_rec *r)
{
    return ap_get_module_config(r->per_dir_config, &tpool_module);
}

static void report(request_rec *r, const ap_expr_info_t *expr,
                   const char *error)
{
    if (error) {
        ap_log_rerror(APLOG_MARK, APLOG_ERR, 0, r,
                      "the expression on line %u of %s failed: %s",
                      expr->line_number, expr->filename, error);
    }
}

static const char *text_of(request_rec *r, const ap_expr_info_t *expr)
{
    const char *error = NULL;
    const char *text = ap_expr_str_exec(r, expr, &error);

    report(r, expr, error);
    return text && !error ? text : "";
}

pool_t *section_pool(request_rec *r)
{
    const use_t *use = section_of(r)->use;
    pool_t *pool = use && use->expr ? pool_find(text_of(r, use->expr)) : NULL;

    return use && !pool ? use->pool : pool;
}

static const priority_t *first_that_holds(request_rec *r,
                                          const apr_array_header_t *list)
{
    for (int i = 0; list && i < list->nelts; i++) {
        const priority_t *priority = &APR_ARRAY_IDX(list, i, priority_t);
        const char *error = NULL;

        if (!priority->condition
            || ap_expr_exec(r, priority->condition, &error) > 0) {
            return priority;
        }
        report(r, priority->condition, error);
    }
    return NULL;
}

void section_rank(tpool_ticket_t *ticket, request_rec *r, const pool_t *pool)
{
    const section_t *section = section_of(r);
    const priority_t *priority = first_that_holds(r, section->priorities);
    const ap_expr_info_t *expr =
        section->key ? section->key : pool->section->key;

    if (!priority) {
        priority = first_that_holds(r, pool->section->priorities);
    }
    ticket->priority = priority ? priority->level : 0;
    ticket->key = 0;
    if (expr && expr != &no_key) {
        const char *key = text_of(r, expr);

        /* Clients choose their keys, so the hash is one that they cannot aim.
         */
        ticket->key = apr_siphash24(key, strlen(key), registry_salt()) | 1;
    }
}

int section_buffers(const request_rec *r, const pool_t *pool)
{
    flag_e flag = section_of(r)->buffering;

    return (flag ? flag : pool->section->buffering) != FLAG_OFF;
}

int section_admin(const request_rec *r)
{
    return section_of(r)->admin == FLAG_ON;
}
