/* SPDX-License-Identifier: Apache-2.0 */
#include <httpd.h>
#include <http_config.h>

#include "tpool_base.h"

/* httpd finds this symbol by name, and the build hides symbols by default. */
extern TPOOL_API module tpool_module;

AP_DECLARE_MODULE(tpool) = {
    STANDARD20_MODULE_STUFF, NULL, NULL, NULL, NULL, NULL, NULL, 0
};
