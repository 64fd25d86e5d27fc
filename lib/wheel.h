/* SPDX-License-Identifier: Apache-2.0 */
/* A hierarchical timing wheel, exact to the microsecond. The caller serialises.
 */
#ifndef TPOOL_WHEEL_H
#define TPOOL_WHEEL_H

#include "wait.h"

#include <stdbool.h>

#define WHEEL_BITS 6
#define WHEEL_SLOTS (1 << WHEEL_BITS)
#define WHEEL_LEVELS 11 /* enough digits for any time */

/* A member of a ring, or its head. One that is in no ring points to itself. */
typedef struct link_t {
    struct link_t *next;
    struct link_t *previous;
} link_t;

typedef struct {
    link_t link;
    _Atomic apr_time_t due; /* any thread may read it */
} wheel_entry_t;

typedef struct {
    apr_time_t time;
    link_t ripe;                     /* entries due by `time` */
    apr_uint64_t used[WHEEL_LEVELS]; /* a bit for each slot that may be */
    link_t slots[WHEEL_LEVELS][WHEEL_SLOTS];
} wheel_t;

static inline void link_init(link_t *link)
{
    link->next = link->previous = link;
}

static inline bool link_is_alone(const link_t *link)
{
    return link->next == link;
}

/* This is also how an entry leaves a wheel. */
static inline void link_remove(link_t *link)
{
    link->previous->next = link->next;
    link->next->previous = link->previous;
    link_init(link);
}

/* Take a link from its ring, if any, and put it last in another. */
static inline void link_move(link_t *head, link_t *link)
{
    link_remove(link);
    link->next = head;
    link->previous = head->previous;
    head->previous->next = link;
    head->previous = link;
}

/* Move every member of the ring `from` to the end of another. */
void link_move_all(link_t *head, link_t *from);

void wheel_init(wheel_t *wheel, apr_time_t now);

/* Move an entry into the wheel. */
void wheel_add(wheel_t *wheel, wheel_entry_t *entry);

/* The next entry due by `now`, which the caller removes; or NULL, with `*again`
 * set to the time at which to ask again. */
wheel_entry_t *wheel_first(wheel_t *wheel, apr_time_t now, apr_time_t *again);

/* Move every entry to a ring. */
void wheel_drain(wheel_t *wheel, link_t *head);

#endif
