/* SPDX-License-Identifier: Apache-2.0 */
/* The parsers call httpd, which is no library. So libFuzzer runs inside
 * `httpd -t`, from a module that is linked with mod_tpool's own code:
 *
 *     Fuzz TARGET [LIBFUZZER_OPTION...]
 */
#include "fuzz.h"
#include "../../mod_tpool/host.h"
#include "../../mod_tpool/registry.h"
#include "../../mod_tpool/route.h"
#include "../../mod_tpool/stash.h"

#include <http_main.h>
#include <http_protocol.h>
#include <util_filter.h>

#include <apr_hash.h>

#include <stdlib.h>
#include <sys/param.h>

int LLVMFuzzerRunDriver(int *argc, char ***argv,
                        int (*test)(const uint8_t *data, size_t size));

static const struct {
    const char *name;
    void (*run)(trial_t *trial);
} targets[] = {
    { "setting", fuzz_setting },   { "name", fuzz_name },
    { "priority", fuzz_priority }, { "query", fuzz_query },
    { "form", fuzz_form },         { "template", fuzz_template },
    { "frames", fuzz_frames },     { "tunnel", fuzz_tunnel },
    { "chunks", fuzz_chunks },
};

static void (*target)(trial_t *trial);
static int option_count;
static char **options;
static apr_hash_t *patterns;
static ap_filter_rec_t *source;
static ap_filter_rec_t *sink;

unsigned trial_pick(trial_t *trial, unsigned bound)
{
    if (!trial->size) {
        return 0;
    }
    trial->size--;
    trial->text += *trial->text != '\0';
    return (unsigned char)*trial->data++ % bound;
}

void trial_scatter(trial_t *trial, apr_bucket_brigade *bb, const char *data,
                   apr_size_t size)
{
    while (size) {
        apr_size_t piece = trial_pick(trial, 16);

        piece = piece ? MIN(piece, size) : size;
        APR_BRIGADE_INSERT_TAIL(
            bb, apr_bucket_heap_create(data, piece, NULL, bb->bucket_alloc));
        data += piece;
        size -= piece;
    }
}

int trial_holds(apr_bucket_brigade *bb, const char *data, apr_size_t size)
{
    apr_size_t length;
    char *held;

    apr_brigade_pflatten(bb, &held, &length, bb->p);
    return length == size && memcmp(held, data, size) == 0;
}

const char *trial_output(trial_t *trial)
{
    apr_size_t length;
    char *text;

    ap_rflush(trial->r);
    apr_brigade_pflatten(trial->sent, &text, &length, trial->p);
    return apr_pstrmemdup(trial->p, text, length);
}

int trial_matches(const char *text, const char *pattern)
{
    apr_pool_t *p = apr_hash_pool_get(patterns);
    ap_regex_t *regex = apr_hash_get(patterns, pattern, APR_HASH_KEY_STRING);

    if (!regex) {
        regex = ap_pregcomp(p, apr_pstrcat(p, "\\A(?:", pattern, ")\\z", NULL),
                            AP_REG_ICASE);
        apr_hash_set(patterns, pattern, APR_HASH_KEY_STRING, regex);
    }
    return ap_regexec(regex, text, 0, NULL, 0) == 0;
}

/* As from a socket: no more than one piece, one line, or what was asked for. */
static apr_status_t give_input(ap_filter_t *f, apr_bucket_brigade *bb,
                               ap_input_mode_t mode, apr_read_type_e block,
                               apr_off_t wanted)
{
    apr_bucket_brigade *arriving = f->ctx;
    apr_bucket *b = APR_BRIGADE_FIRST(arriving);
    const char *data;
    apr_size_t length;

    if (APR_BRIGADE_EMPTY(arriving)) {
        return APR_EAGAIN;
    }
    apr_bucket_read(b, &data, &length, block);
    if (mode == AP_MODE_GETLINE) {
        const char *end = memchr(data, '\n', length);

        wanted = end ? end + 1 - data : (apr_off_t)length;
    }
    if (wanted < (apr_off_t)length) {
        apr_bucket_split(b, (apr_size_t)wanted);
    }
    APR_BUCKET_REMOVE(b);
    APR_BRIGADE_INSERT_TAIL(bb, b);
    return APR_SUCCESS;
}

static apr_status_t take_output(ap_filter_t *f, apr_bucket_brigade *bb)
{
    apr_bucket_brigade *sent = f->ctx;

    return ap_save_brigade(f, &sent, &bb, sent->p);
}

static void make_request(trial_t *trial)
{
    apr_pool_t *p = trial->p;
    conn_rec *c = apr_pcalloc(p, sizeof(*c));
    request_rec *r;

    c->pool = p;
    c->base_server = ap_server_conf;
    c->conn_config = ap_create_conn_config(p);
    c->notes = apr_table_make(p, 1);
    c->bucket_alloc = apr_bucket_alloc_create(p);
    trial->arriving = apr_brigade_create(p, c->bucket_alloc);
    trial->sent = apr_brigade_create(p, c->bucket_alloc);
    trial->r = r = ap_create_request(c);
    r->input_filters = r->proto_input_filters =
        ap_add_input_filter_handle(source, trial->arriving, NULL, c);
    r->output_filters = r->proto_output_filters =
        ap_add_output_filter_handle(sink, trial->sent, NULL, c);
    r->status = HTTP_OK;
}

static int try_input(const uint8_t *data, size_t size)
{
    char *text = strndup((const char *)data, size);
    trial_t trial = { .data = (const char *)data, .size = size, .text = text };

    apr_pool_create(&trial.p, NULL);
    make_request(&trial);
    target(&trial);
    apr_pool_destroy(trial.p);
    free(text);
    return 0;
}

static void fuzz(apr_pool_t *pconf, server_rec *s)
{
    pool_t *errors = route_error_pool();

    host_measure();
    host.stashes = 1;
    errors->limits = pool_at(0)->limits;
    ap_assert(registry_open(s) == APR_SUCCESS);
    tpool_ledger_share(registry_ledger(), TPOOL_HOLD_DETACHED, 1, 0);
    ap_assert(registry_attach(errors, pconf) == APR_SUCCESS);
    for (int i = 0; i < pool_count(); i++) {
        ap_assert(registry_attach(pool_at(i), pconf) == APR_SUCCESS);
    }
    ap_assert(
        tpool_ledger_join(&(apr_uint32_t){ 0 }, registry_ledger(), 0, pconf)
        == APR_SUCCESS);
    stash_init(errors->tally->census, pconf);
    patterns = apr_hash_make(pconf);
    _Exit(LLVMFuzzerRunDriver(&option_count, &options, try_input));
}

static const char *set_target(cmd_parms *cmd, void *config, int count,
                              char *const words[])
{
    (void)config;
    option_count = count;
    options = apr_pmemdup(cmd->pool, words, count * sizeof(*words));
    for (size_t i = 0; count && i < sizeof(targets) / sizeof(*targets); i++) {
        if (strcmp(targets[i].name, words[0]) == 0) {
            target = targets[i].run;
        }
    }
    return target ? NULL : "no such target";
}

static void register_hooks(apr_pool_t *p)
{
    (void)p;
    source = ap_register_input_filter("FUZZ_SOURCE", give_input, NULL,
                                      AP_FTYPE_NETWORK);
    sink = ap_register_output_filter("FUZZ_SINK", take_output, NULL,
                                     AP_FTYPE_NETWORK);
    ap_hook_test_config(fuzz, NULL, NULL, APR_HOOK_LAST);
}

static const command_rec commands[] = {
    AP_INIT_TAKE_ARGV("Fuzz", set_target, NULL, RSRC_CONF,
                      "a target, and libFuzzer's options"),
    { 0 }
};

module AP_MODULE_DECLARE_DATA fuzz_module = {
    STANDARD20_MODULE_STUFF, .cmds = commands, .register_hooks = register_hooks
};
