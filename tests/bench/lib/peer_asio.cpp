/* SPDX-License-Identifier: Apache-2.0 */
#include "peer.h"

#include <boost/asio/post.hpp>
#include <boost/asio/thread_pool.hpp>

namespace {

using boost::asio::thread_pool;

void *start(const shape_t *shape, apr_pool_t * /*p*/)
{
    return new thread_pool(shape->workers);
}

void post(void *pool, task_t *task, unsigned times)
{
    for (unsigned i = 0; i < times; i++) {
        boost::asio::post(*static_cast<thread_pool *>(pool),
                          [task] { task_run(task, nullptr); });
    }
}

void stop(void *pool)
{
    delete static_cast<thread_pool *>(pool);
}

} // namespace

const peer_t peer_asio = { "asio", start, post, nullptr, nullptr, stop };
