/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Usage: lines FILE...
 * Count the lines of files in parallel, and print each count when it is ready.
 */
#include <stdio.h>
#include <stdlib.h>

#include <tpool.h>

#include "example.h"

typedef struct {
    const char *name;
    unsigned long lines;
} file_t;

static apr_status_t count(void *arg, void **result)
{
    file_t *file = arg;
    FILE *stream = fopen(file->name, "r");
    apr_status_t status;
    char block[BUFSIZ];
    size_t size;

    *result = file;
    if (!stream) {
        return errno;
    }
    while ((size = fread(block, 1, sizeof block, stream)) > 0) {
        for (size_t i = 0; i < size; i++) {
            file->lines += block[i] == '\n';
        }
    }
    status = ferror(stream) ? errno : APR_SUCCESS;
    fclose(stream);
    return status;
}

int main(int argc, char **argv)
{
    apr_pool_t *p = start();
    file_t *files = apr_pcalloc(p, argc * sizeof *files);
    tpool_conf_t conf = tpool_conf_fixed(4);
    tpool_completions_t *done;
    tpool_future_t *future;
    tpool_t *tp;
    int outcome = EXIT_SUCCESS;

    conf.name = "lines";
    /* With more files than the queue holds, the loop below waits for room. */
    conf.reject = TPOOL_REJECT_BLOCK;
    must(tpool_create(&tp, &conf, p), "making the pool");
    must(tpool_completions_create(&done, p), "making the completion queue");

    for (int i = 1; i < argc; i++) {
        files[i].name = argv[i];
        must(tpool_submit(&future, tp, count, &files[i]), argv[i]);
        must(tpool_completions_add(done, future), argv[i]);
        tpool_future_release(future);
    }
    tpool_completions_close(done);

    while (tpool_completions_take(&future, done, TPOOL_FOREVER)
           == APR_SUCCESS) {
        void *result;
        apr_status_t status = tpool_future_get(future, &result, 0);
        const file_t *file = result;

        if (status == APR_SUCCESS) {
            printf("%lu %s\n", file->lines, file->name);
        }
        else {
            report(status, file ? file->name : "a file");
            outcome = EXIT_FAILURE;
        }
        tpool_future_release(future);
    }
    apr_terminate();
    return outcome;
}
