/* SPDX-License-Identifier: Apache-2.0 */
/* Admission: which ticket runs, waits or is turned away.
 *
 *   NEW -> RUNNING | CALLER_RUNS | WAITING | OVERFLOWED | a rejection
 *   WAITING -> RUNNING | EVICTED | SHED | TIMED_OUT | ABANDONED
 *   RUNNING, CALLER_RUNS -> DETACHED | COMPLETED | NO_THREAD | ABANDONED
 *   DETACHED -> COMPLETED
 *
 * Whoever frees a place gives it to the next waiter, under the lock, so no
 * place is free while a ticket that may take it waits. */
#ifndef TPOOL_ADMISSION_H
#define TPOOL_ADMISSION_H

#include "visit.h"

/* Set a newcomer's state. Returns its entry, unless that state is final. */
entry_t *admission_enter(visit_t *visit, tpool_ticket_t *ticket);

/* Drop the waiters that are due, and give the free places to the next. */
void admission_advance(visit_t *visit);

/* End a wait, leaving it to the caller to tell the owner. */
void admission_end_wait(visit_t *visit, entry_t *entry, tpool_ticket_e state);

/* When a waiter times out. */
apr_time_t admission_deadline(const visit_t *visit, const entry_t *entry);

/* Learn from a ticket that has run, before it gives its place back. */
void admission_ran(visit_t *visit, apr_interval_time_t ran);

#endif
