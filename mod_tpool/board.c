/* SPDX-License-Identifier: Apache-2.0 */
#include "board.h"
#include "registry.h"

#include <http_main.h>
#include <mpm_common.h>

#include <unistd.h>

static pid_t my_pid;

void board_init(void)
{
    my_pid = getpid();
}

static int claim(post_t *post)
{
    return !apr_atomic_read32(&post->owner)
           && !apr_atomic_cas32(&post->owner, (apr_uint32_t)my_pid, 0);
}

/* A thread goes back to its last post, which is then in its own cache. */
static post_t *claim_any(board_t *board)
{
    static _Thread_local apr_uint32_t last;
    apr_uint32_t used;

    if (!claim(&board->posts[last])) {
        for (last = 0; !claim(&board->posts[last]); last++) {
            if (last == BOARD_POSTS - 1) {
                return NULL;
            }
        }
    }
    while ((used = apr_atomic_read32(&board->used)) <= last) {
        apr_atomic_cas32(&board->used, last + 1, used);
    }
    return &board->posts[last];
}

#define PUT(field, text) apr_cpystrn(field, text, sizeof(field))

/* The path that the client asked for. A rewrite may have put the query in the
 * path of a later request. */
static const char *path_of(const request_rec *r)
{
    while (r->prev || r->main) {
        r = r->prev ? r->prev : r->main;
    }
    return r->parsed_uri.path ? r->parsed_uri.path : "";
}

static void describe_work(notice_t *notice, const request_rec *r)
{
    if (!r) {
        PUT(notice->method, "(task)");
        *notice->client = *notice->host = *notice->path = '\0';
        return;
    }
    PUT(notice->method, r->method);
    PUT(notice->client, r->useragent_ip);
    PUT(notice->host, r->hostname ? r->hostname : r->server->server_hostname);
    PUT(notice->path, path_of(r));
}

post_t *board_post(const pool_t *pool, const request_rec *r)
{
    post_t *post = claim_any(registry_board());

    if (post) {
        notice_t *notice = &post->notice;

        notice->since = tpool_now();
        notice->pid = my_pid;
        PUT(notice->pool, pool->name);
        describe_work(notice, r);
        /* Release: pairs with the first load in read_post(). */
        __atomic_store_n(&post->turn, post->turn + 1, __ATOMIC_RELEASE);
    }
    return post;
}

/* Whoever sees it first counts it. */
static void flag(post_t *post, apr_uint32_t turn, const runner_t *runner)
{
    const notice_t *notice = &runner->notice;
    apr_uint32_t flagged = apr_atomic_read32(&post->flagged);

    if ((apr_int32_t)(turn - flagged) > 0
        && apr_atomic_cas32(&post->flagged, turn, flagged) == flagged) {
        apr_atomic_inc32(&runner->pool->tally->stuck);
        /* httpd escapes control characters in the error log. */
        ap_log_error(APLOG_MARK, APLOG_WARNING, 0, ap_server_conf,
                     "pool %s: stuck for %.1f s in child %d: %s %s%s from %s",
                     notice->pool, (double)runner->age / APR_USEC_PER_SEC,
                     notice->pid, notice->method, notice->host, notice->path,
                     notice->client);
    }
}

static void take_down(post_t *post)
{
    __atomic_store_n(&post->turn, (post->turn + 1) & ~1U, __ATOMIC_RELAXED);
    /* Release: pairs with claim(). */
    __atomic_store_n(&post->owner, 0, __ATOMIC_RELEASE);
}

void board_remove(post_t *post, const pool_t *pool, apr_interval_time_t ran)
{
    if (ran > pool->stuck_time) {
        flag(post, post->turn, &(runner_t){ pool, ran, 1, post->notice });
    }
    take_down(post);
}

/* Returns the notice's turn, or 0 if there is none or it changed meanwhile. */
static apr_uint32_t read_post(post_t *post, notice_t *notice)
{
    apr_uint32_t turn = __atomic_load_n(&post->turn, __ATOMIC_ACQUIRE);

    if (turn % 2 == 0) {
        return 0;
    }
    *notice = post->notice;
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    return __atomic_load_n(&post->turn, __ATOMIC_RELAXED) == turn ? turn : 0;
}

void board_scan(void (*see)(const runner_t *runner, void *baton), void *baton)
{
    board_t *board = registry_board();
    apr_uint32_t used = apr_atomic_read32(&board->used);
    apr_time_t now = tpool_now();

    for (post_t *post = board->posts; post < board->posts + used; post++) {
        runner_t runner;
        apr_uint32_t turn = read_post(post, &runner.notice);

        runner.pool = turn ? pool_find(runner.notice.pool) : NULL;
        if (!runner.pool) {
            continue;
        }
        runner.age = now > runner.notice.since ? now - runner.notice.since : 0;
        runner.stuck = runner.age > runner.pool->stuck_time;
        if (runner.stuck) {
            flag(post, turn, &runner);
        }
        if (see) {
            see(&runner, baton);
        }
    }
}

void board_clear(pid_t pid)
{
    board_t *board = registry_board();

    for (apr_uint32_t i = 0; i < apr_atomic_read32(&board->used); i++) {
        if (apr_atomic_read32(&board->posts[i].owner) == (apr_uint32_t)pid) {
            take_down(&board->posts[i]);
        }
    }
}

/* The parent runs this every ten seconds, so that nobody has to be looking. */
static int look_for_stuck(apr_pool_t *p, server_rec *s)
{
    (void)p;
    (void)s;
    board_scan(NULL, NULL);
    return DECLINED;
}

void board_hooks(void)
{
    ap_hook_monitor(look_for_stuck, NULL, NULL, APR_HOOK_MIDDLE);
}
