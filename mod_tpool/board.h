/* SPDX-License-Identifier: Apache-2.0 */
/* The board: the handlers that are running now in the whole server, in shared
 * memory and without a lock. Any thread may call these functions. */
#ifndef TPOOL_BOARD_H
#define TPOOL_BOARD_H

#include "pool.h"

/* Past this many, a running handler is not listed. */
#define BOARD_POSTS 32768

/* The client's own text, cut to fit. */
typedef struct {
    apr_time_t since;
    pid_t pid;
    char pool[POOL_MAX_NAME + 1];
    char method[24];
    char client[48];
    char host[96];
    char path[252];
} notice_t;

typedef struct {
    apr_uint32_t owner;   /* a process, or 0 */
    apr_uint32_t turn;    /* odd while the notice is up */
    apr_uint32_t flagged; /* the last turn that was counted as stuck */
    notice_t notice;
} post_t;

typedef struct {
    apr_uint32_t used; /* no later post has ever been taken */
    _Alignas(64) post_t posts[BOARD_POSTS];
} board_t;

/* In child_init. */
void board_init(void);

/* `r` is NULL for another module's task. Returns NULL if the board is full. */
post_t *board_post(const pool_t *pool, const request_rec *r);

/* `ran` is how long the handler took. */
void board_remove(post_t *post, const pool_t *pool, apr_interval_time_t ran);

typedef struct {
    const pool_t *pool;
    apr_interval_time_t age;
    int stuck;
    notice_t notice;
} runner_t;

/* Show each running handler to `see`, if that is not NULL. One that is newly
 * stuck is counted and logged. */
void board_scan(void (*see)(const runner_t *runner, void *baton), void *baton);

/* In the parent, once a child has ended. */
void board_clear(pid_t pid);

void board_hooks(void);

#endif
