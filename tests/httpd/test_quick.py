"""Quick pools, whose handlers run on the thread that read the request."""
import pytest

from sites import CLOSE, in_parallel, pool, statuses


def warm(site, count):
    """Kept connections, in a child that has found its pool to be quick."""
    clients = [site.kept() for _ in range(count)]
    for _ in range(500):
        assert clients[0].request("/p/file").status == 200
    return clients


QUICK = "MaxKeepAliveRequests 0"


@pytest.mark.parametrize("target", ["/p/app/?gate=g", "/free/?gate=g"])
def test_requests_that_block_after_all_hold_up_no_other(
        serve, backend, target):
    site = serve(pool(threads=6), QUICK)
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
    site = serve(pool(threads=8, queue=20), QUICK, threads=2)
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
        client = site.connect()
        return [(client.request("/p/file") if number % 4
                 else site.get("/p/file", headers=CLOSE)).status
                for _ in range(100)]
    assert sum(in_parallel(24, ask), []) == [200] * 2400
    site.settle(completed=2400, peak_active=1)
