"""At a hard restart, httpd takes a child that is stopped for dead."""
import contextlib
import signal

import psutil
import pytest

from rig import wait_until
from rig.httpd import READY
from sites import pool


def is_asleep(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return all(psutil.Process(thread.id).status() == psutil.STATUS_SLEEPING
                   for thread in process.threads())


@pytest.fixture(params=["event", "worker"])
def forsaken(serve, request):
    """A site, and the old child that is stopped in its pool's one place."""
    site = serve(pool(), mpm=request.param)
    client, = site.occupy()
    child, = map(psutil.Process, site.children())
    psutil.Process(site.pid).send_signal(signal.SIGHUP)
    # The parent is waiting for the child, and the child for its handler.
    assert client.read_to_end() == b""
    # A thread that sleeps holds no budget's lock.
    wait_until(lambda: is_asleep(child), "the child to rest")
    child.suspend()
    wait_until(lambda: site.error_log().count(READY) == 2, "the restart")
    yield site, child
    with contextlib.suppress(psutil.NoSuchProcess):
        child.kill()


def test_it_keeps_its_place_and_may_finish(forsaken, backend):
    site, child = forsaken
    waiter = site.enqueue()
    child.resume()
    backend.open("g")
    assert waiter.read().status == 200
    site.settle(completed=2, lost=0)


def test_its_place_is_taken_back_once_it_has_died(forsaken):
    site, child = forsaken
    assert site.pool("p")["active"] == 1
    child.kill()
    wait_until(lambda: not child.is_running(), "the parent to reap it")
    site.graceful()
    site.settle(lost=1)
