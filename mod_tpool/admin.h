/* SPDX-License-Identifier: Apache-2.0 */
/* Changing a pool from the status page. */
#ifndef TPOOL_ADMIN_H
#define TPOOL_ADMIN_H

#include "pool.h"

/* What a form must send back; or NULL, where TPoolStatusAdmin is off. */
const char *admin_nonce(const request_rec *r);

/* Apply a POST. Returns OK, or an error's status with its cause in *error. */
int admin_apply(request_rec *r, const char **error);

#endif
