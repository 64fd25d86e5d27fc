/* SPDX-License-Identifier: Apache-2.0 */
/* oneTBB in two ways: enqueued in an arena, as in any other pool; and spawned
 * in a task group, which has no futures and whose waiter runs tasks itself. */
#include "peer.h"

#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/task_arena.h>
#include <oneapi/tbb/task_group.h>

namespace {

template <bool Grouped> void *start(const shape_t *shape, apr_pool_t * /*p*/)
{
    /* By default there is one worker fewer than there are processors. */
    static const tbb::global_control control(
        tbb::global_control::max_allowed_parallelism, shape->workers + 1);
    const unsigned guests = Grouped ? shape->producers : 0;
    auto *arena =
        new tbb::task_arena(static_cast<int>(shape->workers + guests), guests);

    arena->initialize();
    return arena;
}

tbb::task_arena &arena_of(void *pool)
{
    return *static_cast<tbb::task_arena *>(pool);
}

void enqueue(void *pool, task_t *task, unsigned times)
{
    for (unsigned i = 0; i < times; i++) {
        arena_of(pool).enqueue([task] { task_run(task, nullptr); });
    }
}

tbb::task_group &own_group()
{
    thread_local tbb::task_group group;

    return group;
}

void spawn(void *pool, task_t *task, unsigned times)
{
    arena_of(pool).execute([task, times] {
        tbb::task_group &group = own_group();

        for (unsigned i = 0; i < times; i++) {
            group.run([task] { task_run(task, nullptr); });
        }
    });
}

void join(void *pool)
{
    arena_of(pool).execute([] { own_group().wait(); });
}

void spawn_and_join(void *pool, task_t *task, unsigned times)
{
    spawn(pool, task, times);
    join(pool);
}

void stop(void *pool)
{
    delete &arena_of(pool);
}

} // namespace

const peer_t peer_tbb = {
    "tbb", start<false>, enqueue, nullptr, nullptr, stop
};
const peer_t peer_tbb_group = { "tbb-group",    start<true>, spawn,
                                spawn_and_join, join,        stop };
