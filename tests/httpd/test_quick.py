"""Quick pools, whose handlers run on the thread that read the request."""
import pytest

from rig import pattern, wait_until
from sites import CLOSE, MOD_STATUS, in_parallel, pool, statuses


def warm(site, count):
    """Kept connections, in a child that has found its pool to be quick."""
    clients = [site.kept() for _ in range(count)]
    # A handler that writes to its client is slow on a busy machine.
    site.repeat(500, method="HEAD")
    site.wait_connections(kept=count)
    return clients


QUICK = "MaxKeepAliveRequests 0"


@pytest.mark.parametrize("target", ["/p/app/?gate=g", "/free/?gate=g"])
def test_requests_that_block_after_all_hold_up_no_other(
        serve, backend, target):
    # With keepers to spare, the child closes no connection.
    site = serve(pool(threads=6), QUICK, threads=32)
    bystander, *clients = warm(site, 7)
    for client in clients:
        assert bystander.request("/file").status == 200
        client.send(target)
    backend.wait_active(6)
    for _ in range(200):
        assert bystander.request("/file").status == 200
    backend.open("g")
    assert statuses(clients) == [200] * 6


def test_quick_pool_that_hangs_keeps_its_limit_and_spares_the_keepers(
        serve, backend):
    site = serve(pool(threads=8, queue=20), QUICK, threads=3)
    bystander, *clients = warm(site, 29)
    for client in clients:
        client.send("/p/app/?gate=g")
    site.wait_pool("p", active=8, queued=20)
    backend.wait_active(8)
    assert bystander.request("/file").status == 200
    backend.open("g")
    assert statuses(clients) == [200] * 28
    assert backend.peak == 8


def test_queue_of_a_quick_pool_loses_nothing(serve):
    site = serve(pool(queue=64), children=2)

    def ask(number):
        if number % 4:
            site.repeat(100)
        else:
            for _ in range(100):
                assert site.get("/p/file", headers=CLOSE).status == 200
    in_parallel(24, ask)
    site.settle(completed=2400, peak_active=1)


def test_quick_pool_that_hangs_borrows_an_eighth_of_the_workers(
        serve, backend):
    site = serve(pool(threads=12), QUICK, MOD_STATUS, modules=["status"],
                 threads=16, access_log="%{tpool-run}n")

    def is_surely_quick():
        """Even if the slow ones came last, at two points each."""
        warm(site, 0)
        runs = [int(run) for run in site.access_log() if run != "-"]
        return sum(run > 200 for run in runs[-200:]) <= 30
    wait_until(is_surely_quick, "a spell of handlers under 0.2 ms")
    clients = [site.connect().send("/p/app/?gate=g", headers=headers)
               for headers in [CLOSE, {}] * 6]
    backend.wait_active(12)
    site.wait_workers(busy=2 + 1)
    backend.open("g")
    assert statuses(clients) == [200] * 12
    assert statuses([client.send("/p/file") for client in clients[1::2]]) == (
        [200] * 6)


@pytest.mark.parametrize("tls", [False, True])
@pytest.mark.parametrize("target", ["/p/big", "/p/app/?size=1000000"])
def test_slow_reader_gives_a_borrowed_worker_back(serve, tls, target):
    site = serve(pool(), QUICK, MOD_STATUS, "SendBufferSize 16384",
                 modules=["status"], tls=tls)
    site.write("p/big", pattern(1000000))
    warm(site, 1)
    client = site.connect(tls, receive_buffer=32768).send(target,
                                                          headers=CLOSE)
    site.wait_connections(spooled=1)
    site.wait_pool("p", active=0)
    site.wait_workers(busy=1)
    assert client.read().body == pattern(1000000)
    assert client.read_to_end() == b""
    site.hang_up()
    site.wait_connections(spooled=0, kept=0)
