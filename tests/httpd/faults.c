/* SPDX-License-Identifier: Apache-2.0 */
/* Preloaded into httpd, this fails calls that the module or the library makes,
 * and no others. All processes share the file in $FAULTS: see faults.py. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/timerfd.h>
#include <unistd.h>

#define DEPTH 6
#define COUNT(array) (sizeof(array) / sizeof(*(array)))

typedef struct {
    char names[112]; /* of the calls that count, each followed by a space */
    uint32_t first;  /* the numbers of those that fail */
    uint32_t last;
    uint32_t calls;
} plan_t;

static plan_t *plan;
static _Thread_local int looking __attribute__((tls_model("initial-exec")));

__attribute__((constructor)) static void map_plan(void)
{
    const char *path = getenv("FAULTS"); /* NOLINT(concurrency-mt-unsafe) */
    int file = path ? open(path, O_RDWR | O_CLOEXEC) : -1;
    void *frame;

    /* Its first call loads a library. */
    backtrace(&frame, 1);
    plan =
        mmap(NULL, sizeof(*plan), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (plan == MAP_FAILED) {
        abort();
    }
    close(file);
}

/* APR's pools are not among these: httpd aborts if one cannot grow. */
static int is_go_between(const Dl_info *code)
{
    static const char *const names[] = { "ap_malloc",
                                         "ap_calloc",
                                         "ap_thread_create",
                                         "apr_thread_create",
                                         "apr_pool_create_unmanaged_ex",
                                         "apr_shm_create" };

    for (size_t i = 0; code->dli_sname && i < COUNT(names); i++) {
        if (strcmp(code->dli_sname, names[i]) == 0) {
            return 1;
        }
    }
    return strstr(code->dli_fname, "/faults.so") != NULL;
}

static int is_ours(void)
{
    void *frames[DEPTH];
    int count = backtrace(frames, DEPTH);
    Dl_info code;

    for (int i = 0; i < count && dladdr(frames[i], &code); i++) {
        if (!is_go_between(&code)) {
            return strstr(code.dli_fname, "/libtpool.so")
                   || strstr(code.dli_fname, "/mod_tpool.so")
                   || strstr(code.dli_fname, "/libjansson.so");
        }
    }
    return 0;
}

static int fails(const char *name, int error)
{
    uint32_t number = 0;

    if (!plan || looking || !strstr(plan->names, name)) {
        return 0;
    }
    looking = 1;
    if (is_ours()) {
        number = __atomic_add_fetch(&plan->calls, 1, __ATOMIC_SEQ_CST);
    }
    looking = 0;
    if (!number || number < plan->first || number > plan->last) {
        return 0;
    }
    errno = error;
    return 1;
}

/* NOLINTBEGIN: these take the C library's names and types. */
#define WRAP(type, name, parameters, arguments, error, failure)                \
    type name parameters                                                       \
    {                                                                          \
        static type(*real) parameters;                                         \
                                                                               \
        if (!real) {                                                           \
            *(void **)&real = dlsym(RTLD_NEXT, #name);                         \
        }                                                                      \
        return fails(#name " ", error) ? failure : real arguments;             \
    }

WRAP(void *, malloc, (size_t size), (size), ENOMEM, NULL)
WRAP(void *, calloc, (size_t count, size_t size), (count, size), ENOMEM, NULL)
WRAP(void *, mmap, (void *at, size_t size, int may, int how, int fd, off_t off),
     (at, size, may, how, fd, off), ENOMEM, MAP_FAILED)
WRAP(int, pthread_create,
     (pthread_t * thread, const pthread_attr_t *attr, void *(*run)(void *),
      void *arg),
     (thread, attr, run, arg), EAGAIN, EAGAIN)
WRAP(int, epoll_create1, (int flags), (flags), EMFILE, -1)
WRAP(int, epoll_ctl, (int epoll, int what, int fd, struct epoll_event *event),
     (epoll, what, fd, event), ENOMEM, -1)
WRAP(int, epoll_wait, (int epoll, struct epoll_event *events, int most, int ms),
     (epoll, events, most, ms), EINTR, -1)
WRAP(int, eventfd, (unsigned count, int flags), (count, flags), EMFILE, -1)
WRAP(int, timerfd_create, (int clock, int flags), (clock, flags), EMFILE, -1)
WRAP(int, mkostemp, (char *path, int flags), (path, flags), EMFILE, -1)
WRAP(ssize_t, pwrite, (int fd, const void *data, size_t size, off_t offset),
     (fd, data, size, offset), ENOSPC, -1)
/* NOLINTEND */
