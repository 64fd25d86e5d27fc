/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Usage: pipeline FILE...
 * Measure files on one pool and print their sizes on another, whose single
 * thread keeps the total without a lock. A missing file counts as empty.
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include <tpool.h>

#include "example.h"

typedef struct {
    const char *name;
    long long size;
} file_t;

static apr_status_t measure(void *arg, void **result)
{
    file_t *file = arg;
    struct stat facts;

    if (stat(file->name, &facts) != 0) {
        return errno;
    }
    file->size = facts.st_size;
    *result = file;
    return APR_SUCCESS;
}

static apr_status_t excuse(void *file, apr_status_t status, void *value,
                           void **result)
{
    (void)value;
    *result = file;
    return APR_STATUS_IS_ENOENT(status) ? APR_SUCCESS : status;
}

static apr_status_t add(void *total, void *value, void **result)
{
    const file_t *file = value;

    (void)result;
    *(long long *)total += file->size;
    printf("%lld %s\n", file->size, file->name);
    return APR_SUCCESS;
}

static tpool_t *make_pool(apr_uint32_t threads, int files, apr_pool_t *p)
{
    tpool_conf_t conf = tpool_conf_fixed(threads);
    tpool_t *tp;

    conf.queue_size = files;
    must(tpool_create(&tp, &conf, p), "making a pool");
    return tp;
}

int main(int argc, char **argv)
{
    int count = argc - 1;
    apr_pool_t *p = start();
    tpool_t *printer = make_pool(1, count, p);
    tpool_t *disk = make_pool(4, count, p);
    file_t *files = apr_pcalloc(p, count * sizeof *files);
    tpool_future_t **added = apr_pcalloc(p, count * sizeof(tpool_future_t *));
    tpool_future_t *all;
    long long total = 0;

    for (int i = 0; i < count; i++) {
        file_t *file = &files[i];
        tpool_future_t *measured;
        tpool_future_t *excused;

        file->name = argv[i + 1];
        must(tpool_submit(&measured, disk, measure, file), file->name);
        must(tpool_future_recover(&excused, measured, NULL, excuse, file),
             file->name);
        must(tpool_future_then(&added[i], excused, printer, add, &total),
             file->name);
        tpool_future_release(measured);
        tpool_future_release(excused);
    }
    must(tpool_future_all(&all, added, count), "gathering");
    must(tpool_future_get(all, NULL, TPOOL_FOREVER), "measuring");
    printf("%lld in all\n", total);

    tpool_future_release(all);
    for (int i = 0; i < count; i++) {
        tpool_future_release(added[i]);
    }
    apr_terminate();
    return EXIT_SUCCESS;
}
