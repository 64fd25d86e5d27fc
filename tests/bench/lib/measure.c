/* SPDX-License-Identifier: Apache-2.0 */
/* Usage: measure PEER WORK PRODUCERS WORKERS ITEMS
 * For each number of seconds that it reads, it does the work for that long and
 * prints the figure. Measure.java does the same for Java. */
#include "trial.h"

#include <apr_general.h>
#include <apr_strings.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const peer_t *find_peer(const char *name)
{
    static const peer_t *const peers[] = { &peer_tpool, &peer_apr,
                                           &peer_asio,  &peer_glib,
                                           &peer_tbb,   &peer_tbb_group,
                                           &peer_uv,    NULL };
    const peer_t *const *peer = peers;

    while (*peer && strcmp((*peer)->name, name) != 0) {
        peer++;
    }
    return *peer;
}

static const work_t *find_work(const work_t *work, const char *name)
{
    while (work->name && strcmp(work->name, name) != 0) {
        work++;
    }
    return work->name ? work : NULL;
}

int main(int argc, char **argv)
{
    const work_t *work;
    char line[64];
    trial_t trial;

    require(argc == 6, "reading PEER WORK PRODUCERS WORKERS ITEMS");
    trial = (trial_t){ .peer = find_peer(argv[1]),
                       .shape = { (unsigned)apr_atoi64(argv[3]),
                                  (unsigned)apr_atoi64(argv[4]),
                                  (unsigned)apr_atoi64(argv[5]) } };
    work = find_work(common_works, argv[2]);
    if (!work && trial.peer == &peer_tpool) {
        work = find_work(feature_works, argv[2]);
        work = work ? work : find_work(wait_works, argv[2]);
    }
    require(trial.peer && work, "finding the peer and the work");
    require(apr_initialize() == APR_SUCCESS
                && apr_pool_create(&trial.p, NULL) == APR_SUCCESS,
            "starting APR");
    while (fgets(line, sizeof(line), stdin)) {
        double figure;

        trial.seconds = strtod(line, NULL);
        figure = work->run(&trial);
        apr_pool_clear(trial.p);
        printf("%f\n", figure);
        fflush(stdout);
    }
    apr_terminate();
    return EXIT_SUCCESS;
}
