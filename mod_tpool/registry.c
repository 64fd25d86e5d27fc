/* SPDX-License-Identifier: Apache-2.0 */
#include "registry.h"
#include "host.h"
#include "setting.h"

#include <ap_mpm.h>
#include <http_main.h>
#include <mpm_common.h>

#include <apr_hash.h>
#include <apr_shm.h>
#include <apr_siphash.h>
#include <apr_uuid.h>

#include <sys/wait.h>

/* httpd unloads the module at each restart, so nothing here may point into it.
 * A change to these types, or to the library's shared memory, needs a new key:
 * a reload then starts afresh and does not misread what an older build left. */
#define RETAINED_KEY "mod_tpool registry 3"

typedef struct {
    apr_pool_t *memory;
    const char *key;
    tpool_budget_t *budget;
    tally_t *tally;
    tpool_budget_conf_t in_file;
    unsigned generation; /* the last that defined it */
} record_t;

typedef struct {
    pid_t pid;
    unsigned generation;
} child_t;

typedef struct {
    apr_pool_t *memory;
    tpool_ledger_t *ledger;
    board_t *board;
    char nonce[APR_UUID_FORMATTED_LENGTH + 1];
    unsigned char salt[APR_SIPHASH_KSIZE];
    apr_uint32_t members;
    unsigned generation;
    apr_hash_t *records;
    apr_array_header_t *children;
} registry_t;

static registry_t *registry;

/* Zeroed, and aligned to a cache line. */
static apr_status_t map(void **memory, apr_size_t size, apr_pool_t *p)
{
    apr_shm_t *shm;
    apr_status_t rv = apr_shm_create(&shm, size + 64, NULL, p);

    if (rv == APR_SUCCESS) {
        *memory = (void *)APR_ALIGN((apr_uintptr_t)apr_shm_baseaddr_get(shm),
                                    (apr_uintptr_t)64);
    }
    return rv;
}

static apr_status_t furnish(void)
{
    apr_uuid_t secret;
    void *board = NULL;
    apr_status_t rv = apr_generate_random_bytes(secret.data, sizeof(secret));

    if (rv == APR_SUCCESS) {
        apr_uuid_format(registry->nonce, &secret);
        rv = apr_generate_random_bytes(registry->salt, sizeof(registry->salt));
    }
    if (rv == APR_SUCCESS) {
        rv = map(&board, sizeof(board_t), registry->memory);
    }
    registry->board = board;
    return rv == APR_SUCCESS ? tpool_ledger_create(
               &registry->ledger, registry->members, registry->memory)
                             : rv;
}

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
    return registry->ledger ? APR_SUCCESS : furnish();
}

static apr_status_t add_record(record_t **added, const char *key,
                               const tpool_budget_conf_t *limits)
{
    apr_pool_t *memory;
    record_t *record;
    void *tally;
    apr_status_t rv;

    apr_pool_create(&memory, registry->memory);
    record = apr_pcalloc(memory, sizeof(*record));
    rv = map(&tally, sizeof(tally_t) + registry->members * sizeof(census_t),
             memory);
    if (rv == APR_SUCCESS) {
        rv = tpool_budget_create(&record->budget, registry->ledger, limits,
                                 POOL_CAPACITY);
    }
    if (rv != APR_SUCCESS) {
        apr_pool_destroy(memory);
        return rv;
    }
    record->memory = memory;
    record->key = apr_pstrdup(memory, key);
    record->tally = tally;
    apr_hash_set(registry->records, record->key, APR_HASH_KEY_STRING, record);
    *added = record;
    return APR_SUCCESS;
}

/* The file wins over what was set from the status page. */
static apr_status_t update_record(const record_t *record, const pool_t *pool,
                                  apr_pool_t *p)
{
    pool_t old = *pool;
    pool_t live = *pool;
    const char *changes;

    old.limits = record->in_file;
    tpool_budget_conf_get(record->budget, &live.limits);
    changes = setting_differences(&live, pool, p);
    if (*changes && *setting_differences(&old, &live, p)) {
        ap_log_error(APLOG_MARK, APLOG_WARNING, 0, ap_server_conf,
                     "pool %s: the restart undoes changes from the status "
                     "page: %s",
                     pool->name, changes);
    }
    return tpool_budget_conf_set(record->budget, &pool->limits);
}

apr_status_t registry_attach(pool_t *pool, apr_pool_t *ptemp)
{
    char *key = apr_pstrdup(ptemp, pool->name);
    record_t *record;
    apr_status_t rv;

    ap_str_tolower(key);
    record = apr_hash_get(registry->records, key, APR_HASH_KEY_STRING);
    rv = record ? update_record(record, pool, ptemp)
                : add_record(&record, key, &pool->limits);
    if (rv == APR_SUCCESS) {
        record->generation = registry->generation;
        record->in_file = pool->limits;
        pool->budget = record->budget;
        pool->tally = record->tally;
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

        record->tally->census[member] = (census_t){ 0 };
    }
}

static void note_exit(pid_t pid)
{
    for (apr_uint32_t member = 0; member < registry->members; member++) {
        if (tpool_ledger_member(registry->ledger, member) == pid) {
            clear_census(member);
        }
    }
    board_clear(pid);
    tpool_ledger_reap(registry->ledger, pid);
    for (int i = 0; i < registry->children->nelts; i++) {
        if (child_at(i)->pid == pid) {
            *child_at(i) = *(child_t *)apr_array_pop(registry->children);
            break;
        }
    }
    registry_sweep();
}

static int is_gone(pid_t pid)
{
    siginfo_t info;

    return waitid(P_PID, (id_t)pid, &info, WEXITED | WNOHANG | WNOWAIT) != 0;
}

/* At a restart httpd reports the exit of a child that is only stopped, and then
 * never its real one. Such a child may run again, and use what it holds. */
void registry_find_exits(void)
{
    for (int i = registry->children->nelts - 1; i >= 0; i--) {
        if (is_gone(child_at(i)->pid)) {
            note_exit(child_at(i)->pid);
        }
    }
}

static int monitor(apr_pool_t *p, server_rec *s)
{
    (void)p;
    (void)s;
    registry_find_exits();
    return DECLINED;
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
    else if (status == MPM_CHILD_EXITED && pid > 0 && is_gone(pid)) {
        note_exit(pid);
    }
}

tpool_ledger_t *registry_ledger(void)
{
    return registry->ledger;
}

board_t *registry_board(void)
{
    return registry->board;
}

const char *registry_nonce(void)
{
    return registry->nonce;
}

const unsigned char *registry_salt(void)
{
    return registry->salt;
}

apr_uint32_t registry_members(void)
{
    return registry->members;
}

void registry_hooks(void)
{
    ap_hook_child_status(note_child, NULL, NULL, APR_HOOK_MIDDLE);
    ap_hook_monitor(monitor, NULL, NULL, APR_HOOK_MIDDLE);
}
