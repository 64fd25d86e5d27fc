/* SPDX-License-Identifier: Apache-2.0 */
/* The server that hosts the pools: what it has, and making it fit them. */
#ifndef TPOOL_HOST_H
#define TPOOL_HOST_H

#include "module.h"

typedef struct {
    int threaded;
    int offloads;          /* the event MPM, with a pool */
    int streams;           /* HTTP/2 is loaded, with a pool */
    apr_uint32_t slots;    /* ServerLimit */
    apr_uint32_t threads;  /* ThreadsPerChild */
    apr_uint32_t workers;  /* MaxRequestWorkers */
    apr_uint32_t share;    /* of those, the most that one pool may hold */
    apr_uint32_t sessions; /* HTTP/2 connections that a child may move; or 0 */
    apr_uint32_t room;     /* for requests in pools, in a child that offloads */
    apr_uint32_t stashes;  /* slow clients that such a child buffers for */
    unsigned file_hold; /* TPOOL_HOLD_FILE's bit, if descriptors are scarce */
} host_t;

/* Set in post_config, and constant afterwards. */
extern host_t host;

void host_measure(void);

/* Set the ledger's shares, and raise the server's own limits to what the pools
 * need. Shortens queues that cannot fit. */
void host_fit(tpool_ledger_t *ledger, server_rec *s, apr_pool_t *ptemp);

#endif
