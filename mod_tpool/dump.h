/* SPDX-License-Identifier: Apache-2.0 */
/* apachectl -t -D DUMP_TPOOLS */
#ifndef TPOOL_DUMP_H
#define TPOOL_DUMP_H

void dump_hooks(void);

#endif
