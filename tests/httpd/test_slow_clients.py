"""A client that sends or reads slowly holds no place."""
import os
import random
import resource
import tempfile
import time

import psutil
import pytest

from rig import Closed, encode_request, pattern, wait_until
from sites import CLOSE, descriptors, in_parallel, pool

MB = 1 << 20
SMALL_BUFFERS = "SendBufferSize 16384"
LOG = "%U %>s %B %O %X"

both = pytest.mark.parametrize("tls", [False, True], ids=["plain", "tls"])


def begin_upload(site, body, tls=False, target="/p/app/", held_back=100):
    """Returns the client, and the bytes that it has yet to send."""
    request = encode_request("POST", target, body=body)
    client = site.connect(tls)
    client.sock.sendall(request[:-held_back])
    return client, request[-held_back:]


def finish_upload(client, rest):
    client.sock.sendall(rest)
    return client.read()


def begin_download(site, target, tls=False, **request):
    return site.connect(tls, receive_buffer=32768).send(target, **request)


def wait_nothing_buffered(site):
    site.wait_connections(uploads=0, spooled=0, disk_bytes=0)


def disk_bytes(site):
    return site.status()["connections"]["disk_bytes"]


@both
@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize("size", [1000, MB])
def test_upload_takes_its_place_once_it_is_whole(serve, tls, chunked, size):
    site = serve(pool(queue=0), tls=tls)
    body = pattern(size)
    client, rest = begin_upload(
        site, [body[:7], body[7:]] if chunked else body, tls)
    site.wait_connections(uploads=1)
    wait_until(lambda: (disk_bytes(site) > 0) == (size == MB))
    assert site.get("/p/file").status == 200
    site.settle(completed=1)
    following = encode_request("GET", "/file")
    assert finish_upload(client, rest + following).body == body
    assert client.read().text == "outside\n"
    wait_nothing_buffered(site)


@both
def test_chunks_and_trailers_may_arrive_byte_by_byte(serve, tls):
    site = serve(pool(queue=0), tls=tls)
    site.write("p/page", "page")
    client = site.connect(tls).send(
        "/p/page", "POST", {"Transfer-Encoding": "chunked"})
    for byte in b"2;a=b\r\nxy\r\n0\r\nSum: 1\r\n\r":
        client.sock.sendall(bytes([byte]))
        site.wait_connections(uploads=1)
    assert site.pool("p")["arrived"] == 0
    assert finish_upload(client, b"\n").text == "page"
    assert client.request("/file").status == 200


def test_upload_to_a_rewritten_address(serve):
    site = serve(pool(), """
        <Directory ${DOCS}>
            RewriteEngine on
            RewriteRule ^pretty$ /p/app/
        </Directory>""", modules=["rewrite"])
    upload = begin_upload(site, pattern(1000), target="/pretty")
    site.wait_connections(uploads=1)
    assert finish_upload(*upload).body == pattern(1000)


def test_input_filters_see_a_body_that_was_taken_in(serve):
    site = serve(pool(), """
        <Location /p/app/>
            SetInputFilter Sed
            InputSed s/old/new/
        </Location>""", modules=["sed"])
    upload = begin_upload(site, b"old\n" * 100)
    site.wait_connections(uploads=1)
    assert finish_upload(*upload).body == b"new\n" * 100


def test_body_that_another_module_has_read_is_not_waited_for(serve):
    site = serve(pool(), """
        <Location /p/file>
            LuaHookFixups ${DOCS}/read.lua read
        </Location>""", modules=["lua"])
    site.write("read.lua", "function read(r) r:parsebody() return 0 end")
    assert site.get("/p/file", "POST", body=b"a=b").text == "inside\n"


FAULTY = {
    "bad size": (b"3\r\nabc\r\nxyz\r\n", 400),
    "huge size": (b"f" * 20 + b"\r\n", 413),
    "no line end": (b"3\r\nabcdef\r\n", 400),
    "bad trailer": (b"0\r\nno colon\r\n\r\n", 400),
    "over the limit": (b"fff\r\n" + bytes(2000), 413),
}
SILENT = {"silence": (b"3\r\na", 408)}


@both
@pytest.mark.parametrize("faults, timeout", [(FAULTY, 60), (SILENT, 1)],
                         ids=["malformed", "silent"])
def test_faulty_bodies_are_answered_as_without_a_pool(serve, tls, faults,
                                                      timeout):
    site = serve(pool(), "LimitRequestBody 1000", f"Timeout {timeout}",
                 tls=tls)
    for name, (body, status) in faults.items():
        clients = [site.connect(tls).send(
            target, "POST", {"Transfer-Encoding": "chunked"})
            for target in ("/p/file", "/file")]
        for client in clients:
            client.sock.sendall(body)
        assert [c.read().status for c in clients] == [status] * 2, name
    wait_nothing_buffered(site)


@pytest.mark.parametrize("target, headers, status", [
    ("/file", {"Content-Length": "2000"}, 413),
    ("/file", {"Content-Length": "2000", "Expect": "100-continue"}, 413),
    ("/none.cgi", {"Content-Length": "9", "Expect": "100-continue"}, 404),
])
def test_early_error_needs_no_body(serve, target, headers, status):
    site = serve(pool(), "LimitRequestBody 1000", "Options ExecCGI",
                 "<Files *.cgi>\nSetHandler cgi-script\n</Files>",
                 modules=["cgid"])
    assert [site.get(folder + target, "POST", headers).status
            for folder in ("/p", "")] == [status] * 2


@both
def test_request_read_timeout_ends_a_stalled_upload(serve, tls):
    site = serve(pool(), "RequestReadTimeout body=1", modules=["reqtimeout"],
                 tls=tls)
    client, _ = begin_upload(site, bytes(1000), tls, "/p/file")
    assert client.read().status == 408


def test_full_pool_refuses_before_the_upload_and_after_it(serve):
    site = serve(pool(queue=0))
    earlier = begin_upload(site, bytes(1000))
    site.wait_connections(uploads=1)
    site.occupy()
    later, _ = begin_upload(site, bytes(1000))
    assert later.read().status == 503
    assert finish_upload(*earlier).status == 503
    site.wait_pool("p", rejected=2)


def test_upload_past_the_bound_is_streamed(serve):
    site = serve(pool())
    body = pattern(MB + 1) * 66
    upload = begin_upload(site, body, target="/p/app/?size=1")
    site.wait_pool("p", active=1)
    assert finish_upload(*upload).status == 200
    assert hash(site.backend.seen[0].body) == hash(body)
    wait_nothing_buffered(site)


@both
@pytest.mark.parametrize("target", [
    f"/p/app/?size={MB}", f"/p/app/?size={MB}&chunks=99", "/p/large",
    "/p/sendfile/large"])
def test_slow_reader_holds_no_place_and_is_logged_when_done(serve, tls,
                                                            target):
    site = serve(pool(queue=0), SMALL_BUFFERS, """
        <Directory ${DOCS}/p/sendfile>
            EnableSendfile on
        </Directory>""", tls=tls, access_log=LOG)
    for name in "p/large", "p/sendfile/large":
        site.write(name, pattern(MB))
    client = begin_download(site, target, tls)
    client.send("/file")
    site.settle(completed=1)
    site.wait_connections(spooled=1)
    assert (disk_bytes(site) > 0) == (tls or "app" in target)
    assert not any(line.startswith("/p/") for line in site.access_log())
    assert client.read().body == pattern(MB)
    assert client.read().text == "outside\n"
    wait_nothing_buffered(site)
    assert any(line.startswith("/p/") for line in site.access_log())


@pytest.mark.parametrize("target", [f"/p/app/?size={MB}", "/p/large"])
def test_log_counts_the_bytes_that_were_sent(serve, target):
    site = serve(pool(), SMALL_BUFFERS, access_log=LOG)
    site.write("p/large", pattern(MB))
    client = begin_download(site, target, headers=CLOSE)
    site.settle(completed=1)
    sent = len(client.read_to_end())
    site.wait_logged(f"{target.split('?')[0]} 200 {MB} {sent} -")


def test_ranges_of_a_file_keep_their_order(serve):
    site = serve(pool(), SMALL_BUFFERS)
    body = pattern(MB)
    site.write("p/large", body)
    client = begin_download(site, "/p/large", headers={
        "Range": "bytes=0-299999,400000-400009,500000-799999"})
    site.settle(completed=1)
    response = client.read()
    boundary = response.headers["content-type"].split("=")[1].encode()
    parts = response.body.split(b"\r\n--" + boundary)[1:-1]
    assert [part.split(b"\r\n\r\n", 1)[1] for part in parts] == [
        body[:300000], body[400000:400010], body[500000:800000]]


@both
def test_spooled_output_arrives_while_the_handler_waits(serve, backend, tls):
    site = serve(pool(), SMALL_BUFFERS, tls=tls)
    client = begin_download(
        site, f"/p/app/?size={2 * MB}&chunks=2&pause=half", tls)
    wait_until(lambda: disk_bytes(site) > MB // 2)
    head = client.read_head()
    half = b""
    while len(half) < MB:
        half += client.read_chunk()
    wait_nothing_buffered(site)
    backend.open("half")
    assert half + client.read_body(head).body == pattern(2 * MB)


def test_response_past_the_bound_holds_its_place(serve):
    site = serve(pool(), SMALL_BUFFERS)
    size = 70 * MB
    client = begin_download(site, f"/p/app/?size={size}")
    site.wait_connections(disk_bytes=64 * MB)
    assert site.pool("p")["active"] == 1
    client.read_head()
    start = client.read_bytes(8 * MB)
    site.settle(completed=1)
    assert disk_bytes(site) == 64 * MB
    assert hash(start + client.read_bytes(size - 8 * MB)) == hash(
        pattern(size))


@both
@pytest.mark.parametrize("fault, cause", [("gone", "No such file"),
                                          ("full", "File too large")])
def test_unusable_folder_loses_nothing(serve, servers, tls, fault, cause):
    folder = servers.enter_context(tempfile.TemporaryDirectory())
    os.chmod(folder, 0o777)
    site = serve(pool(), SMALL_BUFFERS, tls=tls, env={"TMPDIR": folder})
    if fault == "gone":
        site.kept().close()
        os.rmdir(folder)
    else:
        psutil.Process(site.pid).rlimit(resource.RLIMIT_FSIZE, (100000,) * 2)
        site.restart()
    body = pattern(MB)
    client = begin_download(site, "/p/app/", tls, method="POST", body=body)
    site.wait_connections(spooled=1, disk_bytes=100000 * (fault == "full"))
    assert site.pool("p")["active"] == 1
    assert client.read().body == body
    assert cause in site.error_log()
    assert f"cannot buffer in {folder}" in site.error_log()
    wait_nothing_buffered(site)


def test_clients_past_the_descriptors_are_streamed(serve):
    site = serve(pool(threads=2, queue=46), SMALL_BUFFERS,
                 open_files=(120, 120))
    uploads = [begin_upload(site, pattern(1000)) for _ in range(3)]
    site.wait_pool("p", active=1)
    site.wait_connections(uploads=2)
    reader = begin_download(site, f"/p/app/?size={MB}")
    site.wait_pool("p", active=2)
    assert "buffers for 2 slow clients already" in site.error_log()
    assert reader.read().body == pattern(MB)
    for upload in uploads:
        assert finish_upload(*upload).body == pattern(1000)


@both
@pytest.mark.parametrize("leave", ["close", "reset"])
def test_clients_that_leave_leave_nothing_behind(serve, tls, leave):
    site = serve(pool(threads=2), SMALL_BUFFERS, "SetEnv proxy-nokeepalive 1",
                 tls=tls, access_log=LOG, modules=["env"])
    site.write("p/large", pattern(MB))
    site.kept().close()
    site.wait_connections(kept=0)
    before = descriptors(site.children())
    clients = [
        begin_upload(site, pattern(MB), tls)[0],
        begin_download(site, "/p/large", tls),
        begin_download(site, f"/p/app/?size={MB}", tls),
        begin_download(site, f"/p/app/?size={2 * MB}&chunks=2&pause=g", tls)]
    site.wait_connections(uploads=1, spooled=3)
    for client in clients:
        getattr(client, leave)()
    wait_nothing_buffered(site)
    site.backend.open("g")
    site.wait_connections(kept=0)
    site.wait_pool("p", active=0)
    wait_until(lambda: descriptors(site.children()) <= before)
    assert [line[-1] for line in site.access_log()
            if line.startswith("/p/") and " 200 " in line][1:] == ["X"] * 3


def test_reader_that_stops_is_dropped_at_the_timeout(serve):
    site = serve(pool(), SMALL_BUFFERS, "Timeout 1", "ProxyTimeout 60")
    client = begin_download(site, f"/p/app/?size={MB}")
    site.settle(completed=1)
    site.wait_connections(kept=0, spooled=0, disk_bytes=0)
    with pytest.raises((Closed, ConnectionError)):
        client.read()


@both
def test_graceful_restart_finishes_both(serve, tls):
    site = serve(pool(), SMALL_BUFFERS, tls=tls)
    upload = begin_upload(site, pattern(MB), tls)
    reader = begin_download(site, f"/p/app/?size={MB}", tls)
    site.settle(completed=1)
    site.wait_connections(uploads=1, spooled=1)
    old = site.children()
    site.graceful()
    assert finish_upload(*upload).body == pattern(MB)
    assert reader.read().body == pattern(MB)
    site.hang_up()
    site.wait_gone(old)


def test_hard_stop_does_not_wait_for_them(serve):
    site = serve(pool(), SMALL_BUFFERS)
    begin_upload(site, pattern(MB))
    reader = begin_download(site, f"/p/app/?size={MB}")
    site.wait_connections(uploads=1, spooled=1)
    site.stop()
    with pytest.raises(ConnectionError):
        reader.read()


OFF = "TPoolBuffering Off"


@pytest.mark.parametrize("in_pool, in_location, holds", [
    (OFF, "", True), ("", OFF, True), (OFF, "TPoolBuffering On", False)])
def test_directive_turns_it_off(serve, in_pool, in_location, holds):
    site = serve(pool(threads=2, more=in_pool), SMALL_BUFFERS,
                 f"<Location /p/app/>\n{in_location}\n</Location>")
    upload = begin_upload(site, pattern(1000))
    reader = begin_download(site, f"/p/app/?size={MB}")
    assert reader.readable(10)
    site.wait_pool("p", active=2 * holds)
    site.wait_connections(uploads=1 - holds, spooled=1 - holds)
    assert finish_upload(*upload).body == pattern(1000)
    assert reader.read().body == pattern(MB)


def test_handlers_and_the_pump_never_mix_up_their_bytes(serve):
    # With keepers to spare, the child closes no connection.
    site = serve(pool(threads=4), SMALL_BUFFERS, tls=True, threads=32)

    def visit(seed):
        dice = random.Random(seed)
        client = site.connect(seed % 2 == 0, receive_buffer=32768)
        for _ in range(12):
            body = pattern(dice.randrange(1, MB))
            client.send("/p/app/?chunks=20", "POST", body=body)
            # About as long as a handler waits, so that either may come first.
            time.sleep(dice.uniform(0, 0.05))
            assert client.read().body == body
    in_parallel(8, visit)
    site.settle(completed=96)
    wait_nothing_buffered(site)
