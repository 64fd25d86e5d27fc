/* SPDX-License-Identifier: Apache-2.0 */
/* Failing the Nth request for memory or a thread, by the library or by APR. */
#ifndef FORCED_FAULTS_H
#define FORCED_FAULTS_H

#include <stdbool.h>

/* Fail request number `nth` from now; none if it is 0. If it is negative, fail
 * that one and all after it, until faults_end(). */
void faults_plan(int nth);
void faults_end(void);

/* Count a request. Returns whether it fails. */
bool fault_strikes(void);

/* Whether any has failed in this run. */
bool faulted(void);

/* Blocks and mappings not yet given back. */
long faults_outstanding(void);

#endif
