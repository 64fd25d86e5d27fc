/* SPDX-License-Identifier: Apache-2.0 */
#include "registry.h"
#include "host.h"

#include <ap_mpm.h>
#include <mpm_common.h>

#include <apr_hash.h>
#include <apr_shm.h>

/* The most tickets of one pool. The margin is for tunnels, for requests over
 * the limit, and for rejections that their child has yet to pick up. */
#define CAPACITY (POOL_MAX_THREADS + POOL_MAX_QUEUE + 20000)

/* httpd unloads the module at each restart, so nothing here may point into it.
 * A change to these types, or to the library's shared memory, needs a new key:
 * a reload then starts afresh and does not misread what an older build left. */
#define RETAINED_KEY "mod_tpool registry 1"

typedef struct {
    apr_pool_t *memory;
    const char *key;
    tpool_budget_t *budget;
    census_t *census;
    unsigned generation; /* the last that defined it */
} record_t;

typedef struct {
    pid_t pid;
    unsigned generation;
} child_t;

typedef struct {
    apr_pool_t *memory;
    tpool_ledger_t *ledger;
    apr_uint32_t members;
    unsigned generation;
    apr_hash_t *records;
    apr_array_header_t *children;
} registry_t;

static registry_t *registry;

apr_status_t registry_open(server_rec *s)
{
    registry = ap_retained_data_get(RETAINED_KEY);
    if (!registry) {
        registry = ap_retained_data_create(RETAINED_KEY, sizeof(*registry));
        registry->memory = s->process->pool;
        registry->records = apr_hash_make(registry->memory);
        registry->children =
            apr_array_make(registry->memory, 16, sizeof(child_t));
        /* On the worker MPM, old children that gave up their slots live on. */
        registry->members = 4 * host.slots + 16;
    }
    registry->generation++;
    return registry->ledger
               ? APR_SUCCESS
               : tpool_ledger_create(&registry->ledger, registry->members,
                                     registry->memory);
}

static apr_status_t add_record(record_t **added, const char *key,
                               const tpool_budget_conf_t *limits)
{
    apr_pool_t *memory;
    record_t *record;
    apr_shm_t *shm;
    apr_status_t rv;

    apr_pool_create(&memory, registry->memory);
    record = apr_pcalloc(memory, sizeof(*record));
    rv = apr_shm_create(&shm, registry->members * sizeof(census_t), NULL,
                        memory);
    if (rv == APR_SUCCESS) {
        rv = tpool_budget_create(&record->budget, registry->ledger, limits,
                                 CAPACITY);
    }
    if (rv != APR_SUCCESS) {
        apr_pool_destroy(memory);
        return rv;
    }
    record->memory = memory;
    record->key = apr_pstrdup(memory, key);
    record->census = apr_shm_baseaddr_get(shm);
    apr_hash_set(registry->records, record->key, APR_HASH_KEY_STRING, record);
    *added = record;
    return APR_SUCCESS;
}

apr_status_t registry_attach(pool_t *pool, apr_pool_t *ptemp)
{
    char *key = apr_pstrdup(ptemp, pool->name);
    record_t *record;
    apr_status_t rv;

    ap_str_tolower(key);
    record = apr_hash_get(registry->records, key, APR_HASH_KEY_STRING);
    rv = record ? tpool_budget_conf_set(record->budget, &pool->limits)
                : add_record(&record, key, &pool->limits);
    if (rv == APR_SUCCESS) {
        record->generation = registry->generation;
        pool->budget = record->budget;
        pool->census = record->census;
    }
    return rv;
}

static child_t *child_at(int index)
{
    return &APR_ARRAY_IDX(registry->children, index, child_t);
}

void registry_sweep(void)
{
    unsigned oldest = registry->generation;

    for (int i = 0; i < registry->children->nelts; i++) {
        if (child_at(i)->generation < oldest) {
            oldest = child_at(i)->generation;
        }
    }
    for (apr_hash_index_t *at = apr_hash_first(NULL, registry->records); at;
         at = apr_hash_next(at)) {
        record_t *record = apr_hash_this_val(at);

        if (record->generation < oldest) {
            apr_hash_set(registry->records, record->key, APR_HASH_KEY_STRING,
                         NULL);
            tpool_budget_destroy(record->budget);
            apr_pool_destroy(record->memory);
        }
    }
}

static void clear_census(apr_uint32_t member)
{
    for (apr_hash_index_t *at = apr_hash_first(NULL, registry->records); at;
         at = apr_hash_next(at)) {
        const record_t *record = apr_hash_this_val(at);

        record->census[member] = (census_t){ 0 };
    }
}

static void note_exit(pid_t pid)
{
    for (apr_uint32_t member = 0; member < registry->members; member++) {
        if (tpool_ledger_member(registry->ledger, member) == pid) {
            clear_census(member);
        }
    }
    tpool_ledger_reap(registry->ledger, pid);
    for (int i = 0; i < registry->children->nelts; i++) {
        if (child_at(i)->pid == pid) {
            *child_at(i) = *(child_t *)apr_array_pop(registry->children);
            break;
        }
    }
    registry_sweep();
}

static void note_child(server_rec *s, pid_t pid, ap_generation_t generation,
                       int slot, mpm_child_status status)
{
    (void)s;
    (void)generation;
    (void)slot;
    if (status == MPM_CHILD_STARTED) {
        APR_ARRAY_PUSH(registry->children, child_t) =
            (child_t){ .pid = pid, .generation = registry->generation };
    }
    else if (status == MPM_CHILD_EXITED && pid > 0) {
        note_exit(pid);
    }
}

tpool_ledger_t *registry_ledger(void)
{
    return registry->ledger;
}

apr_uint32_t registry_members(void)
{
    return registry->members;
}

void registry_hooks(void)
{
    ap_hook_child_status(note_child, NULL, NULL, APR_HOOK_MIDDLE);
}
