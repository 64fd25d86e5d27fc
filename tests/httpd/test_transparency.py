"""A client cannot tell that a pool served it.

Each exchange runs against two servers that differ only in mod_tpool, as the
first request of a connection and as a later one, with and without TLS.
"""
import gzip
import os
import re
import socket

import pytest

from rig import Backend, Closed, Httpd, encode_request, pattern, wait_until
from sites import CLOSE, HUGE, PROXY, pool

MODULES = [*PROXY, "proxy_fcgi", "cgid", "dav", "dav_fs", "mime", "dir",
           "autoindex", "alias", "rewrite", "include", "filter", "deflate",
           "headers"]
CONFIG = """
TypesConfig /dev/null
AddType text/html .html .shtml
AddOutputFilter INCLUDES .shtml
AddOutputFilter DEFLATE .html
AddHandler cgi-script .cgi
FileETag Size
EnableSendfile on
Header always set X-Always yes
ProxyPass /app/ {backend}/ upgrade=websocket
ProxyPass /own-errors/ {backend}/
Redirect /moved http://example.invalid/
DavLockDB ${{ROOT}}/run/dav
<Directory ${{DOCS}}>
    Options Indexes Includes ExecCGI FollowSymLinks
    RewriteEngine on
    RewriteRule ^pretty$ /script.cgi?rewritten
</Directory>
<Files *.php>
    SetHandler {fpm}
</Files>
<Location /dav/>
    DAV on
</Location>
<Location /own-errors/>
    ProxyErrorOverride on
    ErrorDocument 500 /page.html
</Location>
<Location /documented/>
    ErrorDocument 404 /script.cgi?missing
</Location>
<Location /small/>
    LimitRequestBody 1000
</Location>
"""
SCRIPT = """#!/bin/sh
printf 'Content-Type: text/plain\\n\\n'
echo "$REQUEST_METHOD $QUERY_STRING $REMOTE_ADDR $REDIRECT_STATUS"
cat
"""
FILES = {
    "page.html": "<p>page</p>\n" * 100,
    "empty": "",
    "huge": pattern(HUGE),
    "folder/index.html": "index\n",
    "listed/one": "1",
    "parts.shtml": '[<!--#include virtual="/folder/index.html" -->'
                   '<!--#include virtual="/app/" -->]',
    "script.cgi": SCRIPT,
    "small/script.cgi": SCRIPT,
    "broken.cgi": "#!/bin/sh\nexit 1\n",
    "local.cgi": "#!/bin/sh\nprintf 'Location: /page.html\\n\\n'\n",
    "script.php": "<?php echo $_SERVER['REQUEST_METHOD'], ' ', "
                  "file_get_contents('php://input');",
}
BODY = pattern(3 << 20)
PAGE = FILES["page.html"].encode()

# name: the request, then the status and the body (None: any) that it gets
REQUESTS = {
    "file": (("GET", "/page.html"), 200, PAGE),
    "head": (("HEAD", "/page.html"), 200, b""),
    "options": (("OPTIONS", "/page.html"), 200, b""),
    "empty file": (("GET", "/empty"), 200, b""),
    "huge file": (("GET", "/huge"), 200, FILES["huge"]),
    "range": (("GET", "/huge", {"Range": "bytes=5-9"}), 206,
              FILES["huge"][5:10]),
    "not modified": (("GET", "/page.html", {"If-None-Match": "*"}), 304, b""),
    "missing": (("GET", "/missing"), 404, None),
    "bad method": (("DELETE", "/page.html"), 405, None),
    "unread body": (("POST", "/page.html", None, BODY), 200, PAGE),
    "index": (("GET", "/folder/"), 200, b"index\n"),
    "listing": (("GET", "/listed/"), 200, None),
    "includes": (("GET", "/parts.shtml"), 200, b"[index\nok\n]"),
    "rewrite": (("GET", "/pretty"), 200, b"GET rewritten 127.0.0.1 200\n"),
    "error document": (("GET", "/documented/x"), 404,
                       b"GET missing 127.0.0.1 404\n"),
    "cgi": (("POST", "/script.cgi?q", None, b"text"), 200,
            b"POST q 127.0.0.1 \ntext"),
    "cgi failure": (("GET", "/broken.cgi"), 500, None),
    "cgi redirect": (("GET", "/local.cgi"), 200, PAGE),
    "php": (("POST", "/script.php", None, b"text"), 200, b"POST text"),
    "proxy": (("GET", "/app/"), 200, b"ok\n"),
    "proxy error": (("GET", "/app/?status=502"), 502, b"ok\n"),
    "proxy override": (("GET", "/own-errors/?status=500"), 500, PAGE),
    "large body": (("POST", "/app/", None, BODY), 200, BODY),
    "chunked body": (("POST", "/app/", None, [BODY[:7], BODY[7:]]), 200, BODY),
    "chunked answer": (("GET", f"/app/?size={len(BODY)}&chunks=9"), 200, BODY),
    "connection close": (("GET", "/page.html", CLOSE), 200, PAGE),
    "http/1.0": (("GET", "/script.cgi", None, None, "1.0"), 200,
                 b"GET  127.0.0.1 \n"),
}


@pytest.fixture(scope="module")
def origin():
    with Backend(record=False) as backend:
        yield backend


@pytest.fixture(scope="module")
def pair(origin, fpm):
    config = CONFIG.format(backend=origin.url, fpm=fpm.handler)
    options = dict(modules=MODULES, tls=True,
                   access_log="%{X-Id}i %h %r %>s %b %k %X")
    with Httpd(config, tpool=False, **options) as stock, \
            Httpd(config + pool(threads=2) + "TPoolUse p", **options) as ours:
        for server in stock, ours:
            server.folder("docs/dav")
            for name, content in FILES.items():
                os.utime(server.write(name, content), (1e9, 1e9))
        yield stock, ours


def visible(response):
    """All that a client sees, but for what differs between any two servers."""
    fields = [(name, sorted(value.split(",")) if name == "Allow" else value)
              for name, value in response.fields if name != "Date"]
    if len(response.body) < 4096:
        return response.status, response.reason, fields, re.sub(
            rb"Port \d+", b"Port", response.body)
    return response.status, response.reason, fields, hash(response.body)


def usable(client):
    try:
        return client.request("/empty").status == 200
    except OSError:
        return False


@pytest.fixture(params=["first", "later", "tls-first", "tls-later"])
def compare(request, pair):
    """Runs an exchange on both servers; it returns the responses it got."""
    def observe(server, exchange):
        with server.connect(tls="tls" in request.param) as client:
            if "later" in request.param:
                assert usable(client)
            return [visible(response) for response in exchange(client)]

    def run(exchange):
        stock, ours = pair
        expected = observe(stock, exchange)
        ours.wait_pool("p", active=0)
        before = ours.pool("p")["completed"] + ("later" in request.param)
        assert observe(ours, exchange) == expected
        ours.wait_pool("p", active=0)
        assert ours.pool("p")["completed"] > before, "no pool served it"
    return run


@pytest.mark.parametrize("name", REQUESTS)
def test_response_is_the_same(compare, name):
    request, status, body = REQUESTS[name]

    def exchange(client):
        client.sock.sendall(encode_request(*request))
        response = client.read(request[0])
        assert response.status == status
        assert body is None or hash(response.body) == hash(body)
        # The timing of a script's output decides between length and chunks.
        if name in ("cgi", "php", "rewrite", "error document", "http/1.0"):
            response.fields = [
                field for field in response.fields
                if field[0] not in ("Content-Length", "Transfer-Encoding")]
        if response.headers.get("connection") == "close":
            assert client.read_to_end() == b""
        return [response]
    compare(exchange)


def test_connection_outlives_an_error_and_an_unread_body(compare):
    compare(lambda client: [client.request("/missing"),
                            client.request("/empty", "POST", body=b"x" * 9999),
                            client.request("/moved"),
                            client.request("/page.html")])


def test_backend_that_hangs_up(compare):
    def exchange(client):
        try:
            return [client.request("/app/?drop=1", "POST", body=b"x")]
        except Closed:
            # mod_proxy's answer on a connection that has been used before.
            return []
    compare(exchange)


def test_compression(compare):
    def exchange(client):
        response = client.request("/page.html",
                                  headers={"Accept-Encoding": "gzip"})
        assert gzip.decompress(response.body) == PAGE
        return [response]
    compare(exchange)


def test_pipelined_requests_are_answered_in_order(compare):
    def exchange(client):
        client.sock.sendall(b"".join(
            encode_request("POST", "/app/", body=b"%d" % n)
            + encode_request("GET", "/moved")
            + encode_request("GET", "/page.html") for n in range(10)))
        responses = [client.read() for _ in range(30)]
        assert [r.body for r in responses[::3]] == [
            b"%d" % n for n in range(10)]
        return responses
    compare(exchange)


def test_request_pipelined_behind_a_huge_file(compare):
    def exchange(client):
        client.sock.sendall(encode_request("GET", "/huge")
                            + encode_request("GET", "/page.html", CLOSE))
        return [client.read(), client.read()]
    compare(exchange)


def test_blank_line_between_requests(compare):
    def exchange(client):
        client.sock.sendall(encode_request("POST", "/app/", body=b"x")
                            + b"\r\n")
        first = client.read()
        return [first, client.request("/empty")]
    compare(exchange)


@pytest.mark.parametrize("target", ["/app/", "/page.html"])
def test_expect_100_continue(compare, target):
    def exchange(client):
        interim = client.request(target, "POST", {
            "Expect": "100-continue", "Content-Length": "4"})
        assert interim.status == 100
        client.sock.sendall(b"text")
        return [interim, client.read()]
    compare(exchange)


def test_chunks_reach_the_client_while_the_handler_runs(compare, origin):
    def exchange(client):
        head = client.send("/app/?size=20&chunks=2&pause=half").read_head()
        assert client.read_chunk() == pattern(20)[:10]
        origin.release("half")
        assert client.read_body(head).body == pattern(20)[10:]
        return [head]
    compare(exchange)


def test_websocket(compare):
    def exchange(client):
        response = client.upgrade_to_websocket("/app/")
        assert response.status == 101
        for message in b"one", b"two":
            assert client.websocket_echo(message) == message
        return [response]
    compare(exchange)


def test_dav(compare):
    def exchange(client):
        responses = [
            client.request("/dav/a", "PUT", body=BODY),
            client.request("/dav/a", "PROPFIND", {"Depth": "0"}),
            client.request("/dav/a"), client.request("/dav/a", "DELETE")]
        assert [r.status for r in responses] == [201, 207, 200, 204]
        assert hash(responses[2].body) == hash(BODY)
        return responses[-1:]
    compare(exchange)


@pytest.mark.parametrize("chunked", [False, True])
def test_client_finishes_sending_and_reads_its_413(compare, chunked):
    def exchange(client):
        client.sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 65536)
        response = client.request("/small/script.cgi", "POST",
                                  body=[BODY] if chunked else BODY)
        assert response.status == 413
        return [response]
    compare(exchange)


def test_malformed_request_after_a_pooled_one(compare):
    def exchange(client):
        first = client.request("/empty")
        client.sock.sendall(b"GET / HTTP/1.1\r\nno colon\r\n\r\n")
        second = client.read()
        assert second.status == 400
        with pytest.raises(Closed):
            client.read()
        return [first, second]
    compare(exchange)


def test_access_log_is_the_same(pair):
    targets = ["/page.html", "/app/", "/documented/x", "/pretty", "/huge"]

    def logged(server):
        def lines():
            return sorted(line for line in server.access_log()
                          if line.startswith("logged "))
        with server.connect() as client:
            for target in targets:
                client.request(target, headers={"X-Id": "logged"})
        wait_until(lambda: len(lines()) >= len(targets), lines)
        return lines()

    stock, ours = pair
    assert logged(ours) == logged(stock)
