"""Connections that the module keeps follow the server's rules, and end."""
import random
import time

import pytest

from rig import pattern, wait_until
from sites import CLOSE, HUGE, in_parallel, pool, use


def test_one_connection_visits_two_pools_and_none(serve):
    site = serve(pool(), pool("q"), use("q", "/free/"))
    client = site.connect()
    for _ in range(10):
        assert [client.request(target).text for target in
                ("/p/file", "/file", "/free/")] == [
                    "inside\n", "outside\n", "ok\n"]
    site.settle("p", completed=10)
    site.settle("q", completed=10)
    site.wait_connections(kept=1)
    client.close()
    site.wait_connections(kept=0)


def test_keep_alive_timeout_applies(serve):
    site = serve(pool(), "KeepAliveTimeout 300ms")
    start = time.monotonic()
    assert site.kept().read_to_end() == b""
    assert time.monotonic() - start >= 0.29


def test_short_keep_alive_of_a_virtual_host_is_not_stuck_behind_a_long_one(
        serve):
    site = serve(pool(), """
        <VirtualHost *:${PORT}>
            ServerName localhost
        </VirtualHost>
        <VirtualHost *:${PORT}>
            ServerName brief
            KeepAliveTimeout 100ms
        </VirtualHost>""")
    patient = site.kept()
    brief = site.connect()
    assert brief.request("/p/file", headers={"Host": "brief"}).status == 200
    assert brief.read_to_end() == b""
    assert patient.request("/p/file").status == 200


def test_max_keep_alive_requests_applies(serve):
    client = serve(pool(), "MaxKeepAliveRequests 3").connect()
    assert [client.request("/p/file").headers.get("connection")
            for _ in range(4)] == [None, None, None, "close"]
    assert client.read_to_end() == b""


def test_client_that_stops_reading_is_dropped_at_the_timeout(serve):
    site = serve(pool(), "Timeout 1")
    site.write("p/huge", pattern(HUGE))
    client = site.connect(receive_buffer=65536).send("/p/huge")
    site.settle(completed=1)
    site.wait_connections(kept=0)
    with pytest.raises(ConnectionError):
        client.read()


def test_request_read_timeout_applies_to_a_later_request(serve):
    site = serve(pool(), "RequestReadTimeout header=1", modules=["reqtimeout"])
    client = site.kept()
    client.sock.sendall(b"GET /p/file HTTP/1.1\r\nHost: local")
    assert site.get("/p/file").status == 200
    assert client.read().status == 408
    # The client never closes, so only a timeout ends the lingering.
    site.wait_connections(kept=0)


def test_time_in_the_queue_does_not_count_as_a_slow_body(serve, backend):
    site = serve(pool(), "RequestReadTimeout body=1", modules=["reqtimeout"])
    site.occupy(1, "/p/app/?gate=g&delay=1.2")
    body = pattern(30000)
    client = site.enqueue("/p/app/", method="POST", body=body)
    backend.open("g")
    assert client.read().body == body


def test_connection_close_load_crashes_no_child(serve):
    site = serve(pool(threads=4, queue=64), access_log=None)

    def ask(_):
        for _ in range(500):
            with site.connect() as client:
                assert client.request("/p/file", headers=CLOSE).status == 200
    in_parallel(8, ask)
    site.settle(completed=4000)
    site.wait_connections(kept=0)


@pytest.mark.parametrize("children", [1, 3])
def test_mixed_clients_leave_no_place_or_descriptor_behind(serve, children):
    # Clients that leave at once can run far ahead of the server, and a child
    # whose workers are all busy closes idle connections.
    site = serve(pool(threads=3, queue=6), tls=True,
                 children=children, threads=64)
    site.write("p/large", pattern(1 << 20))

    def visit(seed):
        dice = random.Random(seed)
        for _ in range(100):
            client = site.connect(tls=dice.random() < 0.2)
            target = dice.choice(["/p/file", "/p/large", "/p/none", "/file"])
            for _ in range(dice.randrange(3)):
                if client.request(target).status == 503:
                    break
            else:
                client.send(target, headers=dice.choice([None, CLOSE]))
            dice.choice([client.close, client.reset])()

    in_parallel(6, visit)
    site.wait_pool("p", active=0, queued=0)
    site.wait_connections(kept=0, active=0, queued=0)
    wait_until(lambda: not site.held_open(), site.held_open)
    site.occupy(3)
    for _ in range(6):
        site.enqueue()
