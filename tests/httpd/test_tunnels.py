"""A WebSocket gives its place back at the 101, and is counted apart."""
import pytest

from sites import pool


def open_tunnel(site, tls=False):
    client = site.connect(tls)
    assert client.upgrade_to_websocket("/p/app/").status == 101
    assert client.websocket_echo(b"open") == b"open"
    return client


@pytest.mark.parametrize("tls", [False, True])
def test_tunnels_leave_the_pool_free(serve, tls):
    site = serve(pool(), tls=tls)
    tunnels = [open_tunnel(site, tls) for _ in range(5)]
    site.settle(completed=5, tunnels=5)
    assert site.get("/p/app/").status == 200
    for client in tunnels:
        assert client.websocket_echo(b"still") == b"still"
        client.close()
    site.settle(completed=6, tunnels=0)


def test_limit_holds_beside_tunnels_and_after_them(serve, backend):
    site = serve(pool(queue=0))
    tunnel = open_tunnel(site)
    site.settle(completed=1, tunnels=1)
    site.occupy()
    assert site.get("/p/file").status == 503
    tunnel.close()
    site.wait_pool("p", active=1, tunnels=0)
    assert site.get("/p/file").status == 503


def test_tunnel_past_max_request_workers_keeps_its_place(serve):
    site = serve(pool(threads=2), threads=4)
    for _ in range(5):
        open_tunnel(site)
    site.wait_pool("p", tunnels=4, active=1)
    site.hang_up()
    site.settle(completed=5, tunnels=0)


def test_upgrade_that_is_not_granted_keeps_its_place(serve):
    site = serve(pool(queue=0))
    site.connect().send("/p/app/?gate=g", headers={
        "Connection": "Upgrade", "Upgrade": "websocket"})
    site.backend.wait_active(1)
    site.wait_pool("p", active=1, tunnels=0)
    assert site.get("/p/file").status == 503
