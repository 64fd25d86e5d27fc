"""Requests that cannot suspend run in place, under the same limits."""
import pytest

from rig import StreamReset, pattern
from sites import pool, statuses, use

mpms = pytest.mark.parametrize("mpm", ["prefork", "worker"])
INCLUDES = """
<Files *.shtml>
    Options Includes
    SetOutputFilter INCLUDES
</Files>
"""


@mpms
def test_limit_and_queue_hold(serve, backend, mpm):
    site = serve(pool(threads=2, queue=2), mpm=mpm, children=2, threads=8)
    clients = site.occupy(2) + [site.enqueue("/p/app/") for _ in range(2)]
    refused = site.connect()
    assert refused.request("/p/file").status == 503
    assert refused.read_to_end() == b""
    backend.open("g")
    assert statuses(clients) == [200] * 4
    assert backend.peak == 2
    site.settle(completed=4, rejected=1)
    site.wait_logged("GET /p/app/ 200 p")


@mpms
def test_waiter_times_out(serve, mpm):
    site = serve(pool(timeout="50ms"), mpm=mpm)
    site.occupy()
    assert site.get("/p/file").status == 503
    site.wait_pool("p", active=1, queued=0, timed_out=1)


@mpms
def test_long_queue_cannot_take_every_worker(serve, backend, mpm):
    site = serve(pool(threads=2, queue=100), mpm=mpm, threads=12)
    clients = []
    for count in range(1, 21):
        clients += site.flood(1)
        site.wait_held_or_refused(count)
        if len(clients) + site.pool("p")["rejected"] > count:
            assert clients[-1].read().status == 503
            clients.pop().close()
    assert 20 - site.pool("p")["rejected"] <= 9
    assert site.get("/file").status == 200


@pytest.mark.parametrize("tls", [False, True])
def test_http2_streams_share_the_limit_with_http1(serve, backend, tls):
    site = serve(pool(threads=2, queue=1), http2=True, tls=tls, threads=16)
    running = site.occupy()
    client = site.connect_h2(tls)
    streams = [client.send("/p/app/?gate=g") for _ in range(2)]
    site.wait_pool("p", active=2, queued=1)
    assert client.request("/p/file").status == 503
    assert client.request("/file").status == 200
    backend.open("g")
    assert [client.read(stream).status for stream in streams] == [200, 200]
    assert statuses(running) == [200]
    assert backend.peak <= 2
    site.settle(completed=3, rejected=1)


def test_http2_bodies_pass_unchanged(serve):
    site = serve(pool(), http2=True)
    body = pattern(300000)
    assert site.connect_h2().request("/p/app/", "POST", body).body == body
    site.settle(completed=1)


def test_reset_streams_give_their_places_back(serve, backend):
    site = serve(pool(), http2=True, threads=16)
    site.occupy()
    client = site.connect_h2()
    streams = [client.send("/p/app/") for _ in range(2)]
    site.wait_pool("p", queued=2)
    for stream in streams:
        client.reset(stream)
    site.wait_pool("p", active=1, queued=0, abandoned=2)
    assert len(backend.seen) == 1


def test_discard_resets_only_the_stream(serve):
    site = serve(pool(queue=0, policy="Discard"), http2=True)
    site.occupy()
    client = site.connect_h2()
    with pytest.raises(StreamReset):
        client.request("/p/file")
    assert client.request("/file").status == 200


@pytest.mark.parametrize("kept", [False, True])
def test_h2c_session_holds_no_place(serve, kept):
    site = serve(pool(), http2=True)
    client = site.kept() if kept else site.connect()
    assert client.request("/p/file", headers={
        "Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c",
        "HTTP2-Settings": "AAMAAABk"}).status == 101
    site.settle(completed=1 + kept)
    assert site.get("/p/file").status == 200


def test_subrequest_waits_for_a_place(serve, backend):
    site = serve(pool(), INCLUDES, modules=["include"])
    site.write("page.shtml", '[<!--#include virtual="/p/file" -->]')
    site.occupy()
    client = site.enqueue("/page.shtml")
    backend.open("g")
    assert client.read().text == "[inside\n]"
    site.settle(completed=2)


@pytest.mark.parametrize("mpm", ["event", "prefork"])
def test_request_takes_no_second_place_in_its_own_pool(serve, mpm):
    site = serve(pool(queue=0), INCLUDES, "ErrorDocument 404 /p/file",
                 modules=["include"], mpm=mpm)
    site.write("p/page.shtml", '[<!--#include virtual="/p/file" -->]')
    assert site.get("/p/page.shtml").text == "[inside\n]"
    site.settle(completed=1)
    assert site.get("/p/missing").text == "inside\n"
    site.settle(completed=2)


def test_subrequest_into_another_pool_takes_a_place_there(serve, backend):
    site = serve(pool(), pool("q"), use("q", "/free/"), INCLUDES,
                 modules=["include"])
    site.write("p/page.shtml", '[<!--#include virtual="/free/?gate=g" -->]')
    client, = site.occupy(1, "/p/page.shtml")
    site.wait_pool("q", active=1)
    backend.open("g")
    assert client.read().text == "[ok\n]"
    site.settle("p", completed=1)
    site.settle("q", completed=1)
