/* SPDX-License-Identifier: Apache-2.0 */
/* mod_tpool.h's functions and hooks. */
#ifndef TPOOL_MODULE_API_H
#define TPOOL_MODULE_API_H

void api_hooks(void);

#endif
