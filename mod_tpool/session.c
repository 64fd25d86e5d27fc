/* SPDX-License-Identifier: Apache-2.0 */
#include "session.h"
#include "connection.h"
#include "dismiss.h"
#include "host.h"
#include "lookout.h"

#include <http_connection.h>
#include <http_protocol.h>
#include <http_ssl.h>

#include <apr_portable.h>

#include <sys/socket.h>

static crew_t sessions;

/* Cleartext HTTP/2 by prior knowledge, which mod_http2 has yet to notice. A
 * preface that comes late is seen when the connection is next processed. */
static int sends_preface(conn_rec *c)
{
    static const char preface[] = "PRI * HTTP/2.0";
    char seen[sizeof(preface)] = "";
    apr_os_sock_t fd;

    if (c->keepalives || ap_ssl_conn_is_ssl(c)
        || !ap_is_allowed_protocol(c, NULL, NULL, "h2c")) {
        return 0;
    }
    apr_os_sock_get(&fd, ap_get_conn_socket(c));
    return recv(fd, seen, sizeof(seen) - 1, MSG_PEEK | MSG_DONTWAIT) > 0
           && strcmp(seen, preface) == 0;
}

static void resume_session(void *arg, int lost)
{
    conn_rec *c = arg;

    if (lost && !c->aborted) {
        ap_log_cerror(APLOG_MARK, APLOG_ERR, 0, c,
                      "cannot make a thread for an HTTP/2 connection");
    }
    c->cs->state = CONN_STATE_READ_REQUEST_LINE;
    if (lost || ap_run_process_connection(c) != OK) {
        c->cs->state = CONN_STATE_LINGER;
    }
}

static int move_session(conn_rec *c)
{
    kept_t *kept;

    if (!host.streams || c->master || c->aborted || connection_kept(c)
        || (strncmp(ap_get_protocol(c), "h2", 2) != 0 && !sends_preface(c))) {
        return DECLINED;
    }
    if (!host.sessions) {
        dismiss_prepare(c);
        return DECLINED;
    }
    kept = connection_get(c);
    kept->home = &sessions;
    connection_suspend(kept, &sessions, resume_session, c);
    c->cs->state = CONN_STATE_SUSPENDED;
    return OK;
}

apr_status_t session_init(census_t *census, apr_pool_t *pchild)
{
    crew_conf_t conf = { .name = "http2",
                         .max = host.sessions,
                         .idle_timeout = apr_time_from_sec(60),
                         .census = census,
                         .between = &lookout_passing };

    return crew_start(&sessions, &conf, pchild);
}

void session_hooks(void)
{
    /* The handshake has chosen the protocol by then. */
    static const char *const after[] = { "mod_ssl.c", "mod_reqtimeout.c",
                                         NULL };
    static const char *const before[] = { "mod_http2.c", NULL };

    ap_hook_process_connection(move_session, after, before, APR_HOOK_LAST - 1);
}
