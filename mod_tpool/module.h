/* SPDX-License-Identifier: Apache-2.0 */
/* What every file of the module includes first. */
#ifndef TPOOL_MODULE_H
#define TPOOL_MODULE_H

#include <httpd.h>
#include <http_config.h>
#include <http_core.h>
#include <http_log.h>

#include <apr_atomic.h>
#include <apr_strings.h>

#include "compat.h"
#include "mod_tpool.h"

extern TPOOL_API module tpool_module;

APLOG_USE_MODULE(tpool);

#endif
