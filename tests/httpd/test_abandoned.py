"""Clients that leave while their request waits or runs."""
import socket

import pytest

from sites import pool, statuses


@pytest.mark.parametrize("method, leave, tls", [
    ("GET", "close", False), ("GET", "reset", False),
    ("HEAD", "close", False), ("GET", "close", True)])
def test_abandoned_read_never_runs(serve, backend, method, leave, tls):
    site = serve(pool(), tls=tls)
    running = site.occupy()
    getattr(site.enqueue("/p/app/left", tls, method=method), leave)()
    behind = site.connect().send("/p/file")
    backend.open("g")
    assert statuses([*running, behind]) == [200, 200]
    site.settle(completed=2, abandoned=1)
    assert len(backend.seen) == 1
    site.wait_logged(f"{method} /p/app/left 503 p")


def test_abandoned_post_still_runs(serve, backend):
    site = serve(pool())
    site.occupy()
    site.enqueue("/p/app/cron", method="POST", body=b"job").close()
    backend.open("g")
    site.settle(completed=2)
    assert (backend.seen[1].target, backend.seen[1].body) == (
        "/app/cron", b"job")


def test_half_closed_post_gets_its_response(serve, backend):
    site = serve(pool())
    site.occupy()
    client = site.enqueue("/p/app/", method="POST", body=b"job")
    client.sock.shutdown(socket.SHUT_WR)
    backend.open("g")
    assert client.read().body == b"job"


def test_pipelining_while_waiting_is_not_leaving(serve, backend):
    site = serve(pool())
    site.occupy()
    client = site.enqueue().send("/file")
    backend.open("g")
    assert [client.read().text, client.read().text] == [
        "inside\n", "outside\n"]


def test_running_request_keeps_its_place_until_its_handler_returns(
        serve, backend):
    site = serve(pool(queue=0))
    site.occupy()[0].reset()
    assert site.get("/p/file").status == 503
    backend.open("g")
    site.settle(completed=1, rejected=1)


def test_upload_cut_short_gives_its_place_back(serve):
    site = serve(pool(), "TPoolBuffering Off")
    client = site.connect().send("/p/app/", "POST", {"Content-Length": "99"})
    site.wait_pool("p", active=1)
    client.close()
    site.settle(completed=1)
