/* SPDX-License-Identifier: Apache-2.0 */
/* A handler that does nothing, so that a benchmark times only its way there. */
#include <httpd.h>
#include <http_config.h>

static int handle(request_rec *r)
{
    return strcmp(r->handler, "empty") == 0 ? OK : DECLINED;
}

static void register_hooks(apr_pool_t *p)
{
    (void)p;
    ap_hook_handler(handle, NULL, NULL, APR_HOOK_MIDDLE);
}

module empty_module = { STANDARD20_MODULE_STUFF,
                        .register_hooks = register_hooks };
