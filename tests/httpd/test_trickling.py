"""Clients that stall in a later request of a connection that has been kept."""
import time

import pytest

from rig import Httpd, encode_request, pattern, wait_until
from sites import CLOSE, HUGE, PROXY, closes, in_parallel, pool

POST = b"POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Length: 999\r\n\r\nx"
STARTS = {
    "line": b"GET /p/fi",
    "headers": b"GET /p/file HTTP/1.1\r\nHost: localhost\r\nX-Slow: ",
    "pooled body": POST % b"/p/file",
    "proxied body": POST % b"/p/app/",
    "other body": POST % b"/file",
}


def ending(server, start, tls, drip):
    """The status line of the answer to a request that never ends."""
    with server.connect(tls) as client:
        assert client.request("/p/file").status == 200
        # mod_reqtimeout misses a partial line that is pipelined over TLS.
        assert not client.readable(0.2)
        began = time.monotonic()
        client.sock.sendall(start)
        while drip and not client.readable(0.3):
            assert time.monotonic() - began < 15
            client.sock.sendall(b"x")
        answer = client.read_to_end()
        assert time.monotonic() - began >= 0.9
        return answer.partition(b"\r\n")[0]


@pytest.mark.parametrize("limit, drip", [
    ("Timeout 1", False), ("RequestReadTimeout header=1 body=1", False),
    ("RequestReadTimeout header=1-2,MinRate=500 body=1,MinRate=500", True)])
def test_they_end_as_without_the_module(serve, servers, backend, limit, drip):
    options = dict(tls=True, threads=16)
    ours = serve(pool(threads=8), limit, modules=["reqtimeout"], **options)
    stock = servers.enter_context(Httpd(
        f"{limit}\nProxyPass /p/app/ {backend.url}/", tpool=False,
        modules=[*PROXY, "reqtimeout"], **options))
    for name in "file", "p/file":
        stock.write(name, "text")
    cases = [(server, start, tls, drip) for server in (ours, stock)
             for start in STARTS.values() for tls in (False, True)]
    endings = in_parallel(len(cases), lambda n: ending(*cases[n]))
    assert endings[:len(cases) // 2] == endings[len(cases) // 2:]
    assert b"HTTP/1.1 408 Request Timeout" in endings
    ours.wait_connections(kept=0)
    ours.wait_pool("p", active=0, queued=0)


def stall(site, count, start):
    """Of four keepers, three get this start, and the last stalls in headers.
    It may find the child saturated, and would then answer without the body."""
    clients = [site.kept() for _ in range(count)]
    site.wait_connections(active=0, queued=0)
    for active, client in enumerate(clients[:3], 1):
        client.sock.sendall(STARTS[start])
        site.wait_connections(active=active, queued=0)
    for client in clients[3:]:
        client.sock.sendall(STARTS["headers"])


@pytest.mark.parametrize("start", ["line", "headers", "other body"])
def test_fewer_than_a_childs_threads_delay_nobody(serve, start):
    site = serve(pool(), threads=4)
    other = site.kept()
    stall(site, 3, start)
    replaced = 0
    for target in ["/p/file", "/file"] * 10:
        response = other.request(target)
        assert response.status == 200
        # It takes the last keeper, so a pause in it looks like saturation.
        if closes(response):
            replaced += 1
            other.close()
            site.wait_connections(kept=3, active=3, queued=0)
            other = site.kept()
    assert replaced < 10


@pytest.mark.parametrize("start", ["headers", "other body"])
def test_more_than_its_threads_leave_new_connections_alone(serve, start):
    """Without the module such a child would leave them to the others. This one
    goes on accepting, so it must serve them to the end."""
    site = serve(pool(), threads=4)
    body = pattern(HUGE)
    site.write("p/huge", body)
    stall(site, 6, start)
    site.wait_connections(active=4, queued=2)

    reader = site.connect(receive_buffer=65536).send("/p/huge", headers=CLOSE)
    site.wait_connections(spooled=1)
    assert hash(reader.read().body) == hash(body)
    reader.close()

    sender = site.connect()
    request = encode_request("POST", "/p/app/", CLOSE, b"slow")
    sender.sock.sendall(request[:-2])
    wait_until(lambda: site.status()["connections"]["uploads"], "the upload")
    sender.sock.sendall(request[-2:])
    assert sender.read().body == b"slow"
    sender.close()
    site.wait_connections(kept=6)


@pytest.mark.parametrize("threads", [4, 8])
def test_one_that_stalls_a_lone_lookout_strands_nobody(serve, threads):
    """After a lull the poller sleeps on, while a keeper takes its events. The
    pauses make that order likely; any other must work too."""
    site = serve(pool(threads=4), "MaxKeepAliveRequests 0", threads=threads)
    for _ in range(3):
        client = site.kept()
        for pause in [0] * 400 + [0.05]:
            time.sleep(pause)
            assert client.request("/p/file").status == 200
        time.sleep(0.002)
        client.sock.sendall(STARTS["line"])
        time.sleep(0.002)
        assert site.get("/p/file").status == 200
        client.close()
