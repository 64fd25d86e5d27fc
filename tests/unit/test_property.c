/* SPDX-License-Identifier: Apache-2.0 */
#include "helpers.h"

#include <apr_env.h>
#include <stdlib.h>

/* Several threads do seeded random things to one pool. TPOOL_SEEDS sets how
 * many seeds run. */
#define DRIVERS 4
#define STEPS 1500
#define MAX_THREADS 6
#define MAX_QUEUE 400
#define KEPT_FUTURES 64

typedef struct world_t world_t;

typedef struct {
    bool accepted;
    atomic_int ends; /* runs, drops and removals */
} item_t;

typedef struct {
    world_t *world;
    unsigned seed;
    item_t items[STEPS];
    tpool_future_t *futures[KEPT_FUTURES];
} driver_t;

struct world_t {
    tpool_t *tp;
    tpool_conf_t conf;
    atomic_int running;
    atomic_int violations;
    driver_t drivers[DRIVERS];
};

static unsigned draw(driver_t *driver, unsigned bound)
{
    return (unsigned)rand_r(&driver->seed) / 8 % bound;
}

static apr_status_t run_item(void *arg, void **result)
{
    item_t *item = arg;

    item->ends++;
    if ((apr_uintptr_t)item / sizeof(*item) % 32 == 0) {
        tpool_sleep(50);
    }
    return task_echo(arg, result);
}

static void drop_item(const tpool_task_t *task, tpool_reason_e reason,
                      void *baton)
{
    (void)reason;
    (void)baton;
    ((item_t *)task->arg)->ends++;
}

static void enter(const tpool_task_t *task, void *baton)
{
    world_t *world = baton;

    (void)task;
    world->violations += ++world->running > MAX_THREADS;
}

static void leave(const tpool_task_t *task, apr_status_t status, void *baton)
{
    (void)task;
    (void)status;
    ((world_t *)baton)->running--;
}

static apr_status_t create_unreliably(apr_thread_t **thread,
                                      apr_threadattr_t *attr,
                                      apr_thread_start_t run, void *data,
                                      apr_pool_t *p)
{
    static atomic_uint attempts;

    return ++attempts % 3 ? apr_thread_create(thread, attr, run, data, p)
                          : APR_EAGAIN;
}

static tpool_reject_e choose_by_item(tpool_t *tp, const tpool_task_t *task,
                                     tpool_future_t *future, void *baton)
{
    (void)tp;
    (void)future;
    (void)baton;
    return (tpool_reject_e)((apr_uintptr_t)task->arg / sizeof(item_t)
                            % TPOOL_REJECT_CUSTOM);
}

static void reconfigure(driver_t *driver)
{
    tpool_conf_t conf = driver->world->conf;

    conf.max_threads = 1 + draw(driver, MAX_THREADS);
    conf.core_threads = draw(driver, conf.max_threads + 1);
    conf.queue_size = draw(driver, 2) ? draw(driver, 3) : MAX_QUEUE;
    conf.keep_alive = (apr_interval_time_t)draw(driver, 3) * 100;
    conf.reject = (tpool_reject_e)draw(driver, TPOOL_REJECT_CUSTOM + 1);
    conf.block_timeout = draw(driver, 2) ? TPOOL_FOREVER : 100;
    conf.eager = (int)draw(driver, 2);
    conf.core_timeout = (int)draw(driver, 2);
    conf.thread_create = draw(driver, 4) ? NULL : create_unreliably;
    driver->world->violations +=
        tpool_conf_set(driver->world->tp, &conf) != APR_SUCCESS;
}

static void retire_future(driver_t *driver, tpool_future_t **future)
{
    if (*future) {
        driver->world->violations += outcome(*future) == APR_TIMEUP;
        tpool_future_release(*future);
        *future = NULL;
    }
}

static void offer(driver_t *driver, item_t *item, tpool_future_t **future)
{
    world_t *world = driver->world;
    tpool_options_t options = { 0 };

    if (world->conf.order == TPOOL_ORDER_PRIORITY) {
        options.priority = (int)draw(driver, 3);
    }
    if (draw(driver, 8) == 0) {
        options.deadline = tpool_now() + draw(driver, 100);
    }
    item->accepted =
        tpool_submit_ex(future, world->tp, run_item, item, &options)
        == APR_SUCCESS;
}

static void inspect(world_t *world)
{
    tpool_stats_t stats = stats_of(world->tp);
    tpool_task_t listed[8];

    /* Tasks given to idle workers queue if the maximum then falls. */
    world->violations += stats.queued > MAX_QUEUE + MAX_THREADS;
    world->violations +=
        stats.largest > MAX_THREADS || stats.active > stats.threads;
    tpool_queue_list(listed, 8, world->tp);
    tpool_purge(world->tp);
}

static void step(driver_t *driver, int index)
{
    tpool_future_t **future = &driver->futures[draw(driver, KEPT_FUTURES)];
    item_t *earlier =
        &driver->items[index - (int)draw(driver, (unsigned)index % 8 + 1)];
    tpool_t *tp = driver->world->tp;
    unsigned choice = draw(driver, 100);

    if (choice < 45) {
        offer(driver, &driver->items[index], NULL);
    }
    else if (choice < 70) {
        retire_future(driver, future);
        offer(driver, &driver->items[index], future);
        if (*future && draw(driver, 4) == 0) {
            tpool_future_cancel(*future, 1);
        }
    }
    else if (choice < 85 && *future) {
        tpool_future_cancel(*future, (int)draw(driver, 2));
    }
    else if (choice < 93) {
        earlier->ends += tpool_remove(tp, run_item, earlier) == APR_SUCCESS;
    }
    else if (choice < 96) {
        inspect(driver->world);
    }
    else if (choice < 98) {
        reconfigure(driver);
    }
    else if (index < STEPS * 9 / 10 || draw(driver, 4)) {
        tpool_prestart(tp);
    }
    else if (draw(driver, 2)) {
        tpool_shutdown(tp);
    }
    else {
        tpool_shutdown_now(tp, NULL, NULL);
    }
}

static apr_status_t drive(void *arg, void **result)
{
    driver_t *driver = arg;

    for (int i = 0; i < STEPS; i++) {
        step(driver, i);
    }
    for (int i = 0; i < KEPT_FUTURES; i++) {
        retire_future(driver, &driver->futures[i]);
    }
    return task_echo(arg, result);
}

static void run_seed(unsigned seed)
{
    world_t *world = apr_pcalloc(test_pool, sizeof(*world));
    tpool_t *drivers = start(tpool_conf_fixed(DRIVERS));
    int wrong = 0;

    world->conf = sized(1, 2, MAX_QUEUE);
    world->conf.order = seed % 4 ? TPOOL_ORDER_FIFO : TPOOL_ORDER_PRIORITY;
    world->conf.timing = seed % 3 == 0;
    world->conf.reject_fn = choose_by_item;
    world->conf.hooks = (tpool_hooks_t){ .baton = world,
                                         .on_drop = drop_item,
                                         .before_task = enter,
                                         .after_task = leave };
    world->tp = start(world->conf);
    for (unsigned i = 0; i < DRIVERS; i++) {
        world->drivers[i].world = world;
        world->drivers[i].seed = seed * DRIVERS + i;
        submit(drivers, drive, &world->drivers[i]);
    }
    finish(drivers, NULL);
    finish(world->tp, NULL);
    for (int i = 0; i < DRIVERS * STEPS; i++) {
        item_t *item = &world->drivers[i / STEPS].items[i % STEPS];

        wrong += item->ends != item->accepted;
    }
    expect_equal(wrong, 0,
                 apr_psprintf(test_pool, "seed %u: tasks ended wrongly", seed),
                 __FILE__, __LINE__);
    expect_equal(world->violations, 0,
                 apr_psprintf(test_pool, "seed %u: violations", seed), __FILE__,
                 __LINE__);
}

static void every_accepted_task_ends_exactly_once(void)
{
    char *seeds = NULL;

    apr_env_get(&seeds, "TPOOL_SEEDS", test_pool);
    for (apr_int64_t seed = seeds ? apr_atoi64(seeds) : 24; seed > 0; seed--) {
        run_seed((unsigned)seed);
        apr_pool_clear(test_pool);
    }
}

#define FLOOD 50000

static apr_status_t follow(void *number, void **result)
{
    static _Thread_local intptr_t last[DRIVERS];
    intptr_t *previous = &last[(intptr_t)number % DRIVERS];
    bool in_order = (intptr_t)number > *previous;

    (void)result;
    *previous = (intptr_t)number;
    return in_order ? APR_SUCCESS : APR_EGENERAL;
}

static apr_status_t flood(void *tp, void **result)
{
    static atomic_int producers;
    int producer = producers++ % DRIVERS;

    for (int i = 1; i <= FLOOD; i++) {
        tpool_execute(tp, follow, NUMBER(i * DRIVERS + producer));
    }
    return task_echo(tp, result);
}

static void each_worker_sees_each_producer_in_order(void)
{
    tpool_t *drivers = start(tpool_conf_fixed(DRIVERS));
    tpool_t *tp = start(sized(3, 3, TPOOL_UNBOUNDED));

    for (int i = 0; i < DRIVERS; i++) {
        submit(drivers, flood, tp);
    }
    finish(drivers, NULL);
    EXPECT(finish(tp, NULL).completed, DRIVERS * FLOOD);
}

SUITE(property, TEST(every_accepted_task_ends_exactly_once),
      TEST(each_worker_sees_each_producer_in_order));
