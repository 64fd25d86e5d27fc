/* SPDX-License-Identifier: Apache-2.0 */
/* A visit: one hold of a budget's lock, and what must be said to whom once it
 * is let go. Every change to a budget is made in one. */
#ifndef TPOOL_VISIT_H
#define TPOOL_VISIT_H

#include "budget.h"

typedef struct {
    tpool_budget_t *budget;
    roll_t *roll;
    roll_page_t *page;
    apr_time_t now;
    tpool_ticket_t *first; /* tickets of this process to notify */
    tpool_ticket_t **last;
    atomic_u32 *sleeper; /* a waiter to wake */
    apr_uint32_t bell;   /* a member to ring, or NO_MEMBER */
} visit_t;

void visit_begin(visit_t *visit, tpool_budget_t *budget);
void visit_end(visit_t *visit);

/* Wake a waiter, or ring a member's courier, at the latest in visit_end(). */
void visit_wake(visit_t *visit, atomic_u32 *next);
void visit_ring(visit_t *visit, apr_uint32_t next);

/* Bring a ticket of this process up to date with its entry. */
void visit_collect(visit_t *visit, entry_t *entry);

/* Get word to the owner of an entry whose wait is over. */
void visit_tell(visit_t *visit, entry_t *entry);
void visit_tell_all(visit_t *visit, apr_uint32_t member);

/* Do what a process that died may have left undone. */
void visit_recover(visit_t *visit);

scene_t visit_scene(const visit_t *visit);

#endif
