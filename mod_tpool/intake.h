/* SPDX-License-Identifier: Apache-2.0 */
/* Intake: reading a request's body before it asks for a place, so that a slow
 * sender holds none. */
#ifndef TPOOL_INTAKE_H
#define TPOOL_INTAKE_H

#include "connection.h"
#include "place.h"

typedef struct intake_t intake_t;

/* Take in what has arrived. Returns NULL if there is nothing to wait for. */
intake_t *intake_begin(const place_t *place);

/* Suspend the connection as connection_suspend() does. It goes on with `resume`
 * once the body has ended, has failed or has filled its bounds. */
void intake_suspend(intake_t *intake, kept_t *kept, resume_fn resume,
                    void *arg);

void intake_hooks(void);

#endif
