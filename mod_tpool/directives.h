/* SPDX-License-Identifier: Apache-2.0 */
/* Reading the configuration. */
#ifndef TPOOL_DIRECTIVES_H
#define TPOOL_DIRECTIVES_H

#include "pool.h"

extern const command_rec directives[];

void directives_hooks(void);

#endif
