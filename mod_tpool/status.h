/* SPDX-License-Identifier: Apache-2.0 */
/* The status page. */
#ifndef TPOOL_STATUS_H
#define TPOOL_STATUS_H

#define STATUS_HANDLER "tpool-status"

void status_hooks(void);

#endif
