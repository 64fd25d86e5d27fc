/* SPDX-License-Identifier: Apache-2.0 */
/* Answers FILE?sha1 with the file's checksum, as sha1sum prints it. Reading a
 * large file is slow, so that goes to a pool, while downloads do not.
 *
 *     apxs -c -i -I PREFIX/include mod_checksum.c
 *
 *     ChecksumPool checksums
 *     <Location /downloads>
 *         SetHandler checksum
 *     </Location>
 *
 * Without mod_tpool it does the same work on the server's own workers. */
#include <mod_tpool.h>

#include <http_config.h>
#include <http_log.h>
#include <http_protocol.h>

#include <apr_escape.h>
#include <apr_lib.h>
#include <apr_sha1.h>

APLOG_USE_MODULE(checksum);

static const char *pool_name;
static tpool_pool_t *pool;
static APR_OPTIONAL_FN_TYPE(tpool_pool_continue) * pool_continue;

static apr_status_t digest_file(unsigned char *digest, request_rec *r)
{
    apr_sha1_ctx_t sha1;
    apr_file_t *file;
    apr_status_t rv =
        apr_file_open(&file, r->filename, APR_FOPEN_READ, 0, r->pool);

    apr_sha1_init(&sha1);
    while (rv == APR_SUCCESS) {
        unsigned char block[16384];
        apr_size_t length = sizeof(block);

        rv = apr_file_read(file, block, &length);
        apr_sha1_update_binary(&sha1, block, (unsigned)length);
    }
    apr_sha1_final(digest, &sha1);
    return APR_STATUS_IS_EOF(rv) ? APR_SUCCESS : rv;
}

/* This half runs in the pool. */
static int send_checksum(request_rec *r, void *unused)
{
    unsigned char digest[APR_SHA1_DIGESTSIZE];
    apr_status_t rv = digest_file(digest, r);

    (void)unused;
    if (rv != APR_SUCCESS) {
        ap_log_rerror(APLOG_MARK, APLOG_ERR, rv, r, "cannot read %s",
                      r->filename);
        return HTTP_FORBIDDEN;
    }
    ap_set_content_type(r, "text/plain");
    ap_rprintf(r, "%s  %s\n",
               apr_pescape_hex(r->pool, digest, sizeof(digest), 0),
               apr_filepath_name_get(r->filename));
    return OK;
}

static int handle(request_rec *r)
{
    if (strcmp(r->handler, "checksum") != 0 || r->method_number != M_GET
        || r->finfo.filetype != APR_REG || !r->args
        || strcmp(r->args, "sha1") != 0) {
        return DECLINED;
    }
    return pool ? pool_continue(r, pool, send_checksum, NULL)
                : send_checksum(r, NULL);
}

static int find_pool(apr_pool_t *pconf, apr_pool_t *plog, apr_pool_t *ptemp,
                     server_rec *s)
{
    APR_OPTIONAL_FN_TYPE(tpool_pool_find) *find =
        APR_RETRIEVE_OPTIONAL_FN(tpool_pool_find);

    (void)pconf;
    (void)plog;
    (void)ptemp;
    if (!find || !pool_name) {
        return OK;
    }
    pool_continue = APR_RETRIEVE_OPTIONAL_FN(tpool_pool_continue);
    pool = find(pool_name);
    if (!pool) {
        ap_log_error(APLOG_MARK, APLOG_STARTUP | APLOG_CRIT, 0, s,
                     "ChecksumPool: there is no <TPool %s>", pool_name);
        return HTTP_INTERNAL_SERVER_ERROR;
    }
    return OK;
}

static const char *set_pool(cmd_parms *cmd, void *unused, const char *name)
{
    (void)unused;
    pool_name = name;
    return ap_check_cmd_context(cmd, GLOBAL_ONLY);
}

static const command_rec directives[] = {
    AP_INIT_TAKE1("ChecksumPool", set_pool, NULL, RSRC_CONF,
                  "the pool in which checksums are computed"),
    { 0 }
};

static void register_hooks(apr_pool_t *p)
{
    (void)p;
    /* Both belong to the last configuration, if this is a restart. */
    pool_name = NULL;
    pool = NULL;
    ap_hook_check_config(find_pool, NULL, NULL, APR_HOOK_MIDDLE);
    ap_hook_handler(handle, NULL, NULL, APR_HOOK_MIDDLE);
}

module AP_MODULE_DECLARE_DATA checksum_module = { STANDARD20_MODULE_STUFF,
                                                  .cmds = directives,
                                                  .register_hooks =
                                                      register_hooks };
