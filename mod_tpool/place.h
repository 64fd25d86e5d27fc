/* SPDX-License-Identifier: Apache-2.0 */
/* A request's place in a pool, whichever thread runs it. */
#ifndef TPOOL_PLACE_H
#define TPOOL_PLACE_H

#include "board.h"

/* Where the module's handler comes: after the core's protocol upgrade, inside
 * which an h2c session runs, and after mod_cache, whose hits need no place. */
#define PLACE_HOOK_ORDER (APR_HOOK_REALLY_FIRST + 1)

typedef struct {
    tpool_ticket_t ticket;
    request_rec *r;
    pool_t *pool;        /* NULL while r only passes through a rewrite */
    tpool_handler_fn fn; /* what runs there; NULL for the other handlers */
    void *baton;
    int shows_error; /* its ticket is with the error documents' budget */
    int is_inner;    /* r holds another place, which its notes are about */
    crew_t *crew;    /* whose thread it has, if a tunnel would keep it */
    post_t *post;    /* while its handler runs */

    /* While r only passes through a rewrite. */
    pool_t *fallback; /* for a target that has no pool */
    int unwinds;      /* the target may suspend */
} place_t;

place_t *place_make(request_rec *r, pool_t *pool);

/* The budget that has its ticket. */
tpool_budget_t *place_budget(const place_t *place);

/* The request's own place, or NULL. */
place_t *place_of(const request_rec *r);

/* The request that redirected to r or made it as a subrequest, or NULL. */
request_rec *place_outer(const request_rec *r);

/* Whether its handler is running, or is about to. */
int place_is_held(const place_t *place);

/* Whether to give up the request if its client leaves while it waits. */
int place_is_droppable(const place_t *place);

/* Whether a droppable request's client has left. Makes a system call. */
int place_is_deserted(const place_t *place);

/* Run the handlers that come after the module's own. */
int place_run_handlers(request_rec *r);

/* Once the ticket's wait is over: run the handler and give the place back, or
 * prepare the refusal. Returns what a handler would. */
int place_serve(place_t *place, int waited);

/* Take it off the board, once it has given its place back. */
void place_unlist(place_t *place);

#endif
