/* SPDX-License-Identifier: Apache-2.0 */
#include "dump.h"
#include "section.h"
#include "setting.h"

static void print_use(apr_file_t *out, const use_t *use)
{
    const ap_directive_t *where = use->where;

    apr_file_printf(out, "    %s at %s:%d in",
                    use->expr ? "may be chosen" : "used", where->filename,
                    where->line_num);
    for (const ap_directive_t *in = where->parent; in; in = in->parent) {
        apr_file_printf(out, " %s %s%s", in->directive, in->args,
                        in->parent ? " in" : "");
    }
    apr_file_puts(where->parent ? "\n" : " the whole server\n", out);
}

static void print_uses(apr_file_t *out, const pool_t *pool)
{
    int printed = 0;

    for (int i = 0; i < section_uses()->nelts; i++) {
        const use_t *use = APR_ARRAY_IDX(section_uses(), i, use_t *);

        if (use->pool == pool || use->expr) {
            print_use(out, use);
            printed++;
        }
    }
    for (int i = 0; i < pool_count(); i++) {
        if (pool_at(i)->overflow == pool) {
            apr_file_printf(out, "    takes the overflow of %s\n",
                            pool_at(i)->name);
            printed++;
        }
    }
    apr_file_puts(printed ? "" : "    not used by the configuration\n", out);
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
        print_uses(out, pool);
    }
}

void dump_hooks(void)
{
    ap_hook_test_config(dump_pools, NULL, NULL, APR_HOOK_MIDDLE);
}
