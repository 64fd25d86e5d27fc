/* SPDX-License-Identifier: Apache-2.0 */
#include "faults.h"
#include "turns.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

WRAP(malloc);
WRAP(calloc);
WRAP(reallocarray);
WRAP(free);
WRAP(mmap);
WRAP(munmap);

static int planned;
static int requests;
static bool struck;
/* A thread frees its spare futures after its last turn. */
static _Atomic long outstanding;

void faults_plan(int nth)
{
    planned = nth;
    requests = 0;
    struck = false;
}

void faults_end(void)
{
    planned = 0;
}

bool fault_strikes(void)
{
    bool strikes =
        ++requests == planned || (planned < 0 && requests >= -planned);

    if (strikes) {
        struck = true;
        errno = ENOMEM;
    }
    return strikes;
}

bool faulted(void)
{
    return struck;
}

long faults_outstanding(void)
{
    return outstanding;
}

void *__wrap_malloc(size_t size)
{
    void *block = fault_strikes() ? NULL : __real_malloc(size);

    outstanding += block != NULL;
    return block;
}

void *__wrap_calloc(size_t count, size_t size)
{
    void *block = __wrap_malloc(count * size);

    return block ? memset(block, 0, count * size) : NULL;
}

void *__wrap_reallocarray(void *old, size_t count, size_t size)
{
    if (fault_strikes()) {
        return NULL;
    }
    outstanding += !old;
    return __real_reallocarray(old, count, size);
}

void __wrap_free(void *block)
{
    outstanding -= block != NULL;
    __real_free(block);
}

void *__wrap_mmap(void *at, size_t size, int access, int flags, int file,
                  off_t offset)
{
    if (fault_strikes()) {
        return MAP_FAILED;
    }
    outstanding++;
    return __real_mmap(at, size, access, flags, file, offset);
}

int __wrap_munmap(void *at, size_t size)
{
    outstanding--;
    return __real_munmap(at, size);
}
