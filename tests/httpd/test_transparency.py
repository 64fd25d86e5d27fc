"""A client cannot tell that a pool served it.

Each exchange runs against two servers that differ only in mod_tpool, as the
first request of a connection and as a later one, with and without TLS. So does
a generated mix of requests, for which TPOOL_SEED gives another seed.
"""
import base64
import contextlib
import difflib
import gzip
import hashlib
import os
import random
import re
import socket

import pytest

from rig import Backend, Closed, Httpd, encode_request, pattern, wait_until
from sites import CLOSE, HUGE, PROXY, pool

MODULES = [*PROXY, "proxy_fcgi", "cgid", "dav", "dav_fs", "mime", "dir",
           "autoindex", "alias", "rewrite", "include", "filter", "deflate",
           "headers", "auth_basic", "authn_core", "authn_file", "authz_user",
           "cache", "cache_disk", "negotiation", "actions", "setenvif",
           "logio"]
ACCESS_LOG = ("%{X-Id}i %k %X %h %u %r %s %>s %b %R %U %q %f %{Vary}o "
              "%{REDIRECT_STATUS}e %{cache-status}e")
CONFIG = """
LogLevel info
ErrorLogFormat "%{{X-Id}}i [%-m:%l] %E: [client\\ %a] %M"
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
    RewriteRule ^to/(.*) /$1 [END]
    RewriteRule ^again/(.*) /$1
    RewriteRule ^loop$ /again/loop
    RewriteRule ^gone$ - [G]
    RewriteRule ^through$ {backend}/ [P]
    AllowOverride FileInfo
</Directory>
AddLanguage en .en
AddLanguage fr .fr
AddHandler type-map .var
AddHandler acted .act
Action acted /script.cgi
CacheRoot ${{ROOT}}/cache
CacheEnable disk /cached/
CacheHeader on
<Location /cached/>
    Header set Cache-Control max-age=3600
</Location>
<Location /spoken/>
    Options +MultiViews
</Location>
<Location /fallback/>
    FallbackResource /page.html
</Location>
<Location /private/>
    AuthType Basic
    AuthName private
    AuthUserFile ${{DOCS}}/users
    Require user ann
    ErrorDocument 401 /parts.shtml
</Location>
<Location /twice/>
    ErrorDocument 404 /missing
    ErrorDocument 405 /again/page.html
</Location>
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
PASSWORD = base64.b64encode(hashlib.sha1(b"secret").digest()).decode()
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
    "large": pattern(300000),
    "cached/page.html": "cached\n" * 100,
    "cached/large": pattern(200000),
    "private/page.html": "private\n",
    "private/script.cgi": SCRIPT,
    "users": "".join(f"{user}:{{SHA}}{PASSWORD}\n" for user in ("ann", "bob")),
    "spoken/text.html.en": "hello\n",
    "spoken/text.html.fr": "bonjour\n",
    "spoken/map.var": "URI: text.html.en\nContent-Language: en\n\n"
                      "URI: text.html.fr\nContent-Language: fr\n",
    "scripted/.htaccess": "RewriteEngine on\n"
                          "RewriteCond %{REQUEST_FILENAME} !-f\n"
                          "RewriteRule . front.cgi [QSA]\n",
    "scripted/front.cgi": SCRIPT,
    "nested.shtml": '<!--#include virtual="/parts.shtml" -->'
                    '<!--#include virtual="/missing" -->'
                    '<!--#include virtual="/again/page.html" -->',
    "file.act": "",
    "teapot.cgi": "#!/bin/sh\ncat >/dev/null\n"
                  "printf 'Status: 418 Tea\\n\\ntea'\n",
    "twice/page.html": "twice\n",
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


@contextlib.contextmanager
def twins(origin, fpm, more="", **options):
    config = CONFIG.format(backend=origin.url, fpm=fpm.handler) + more
    options.update(modules=MODULES, tls=True, access_log=ACCESS_LOG)
    with Httpd(config, tpool=False, **options) as stock, \
            Httpd(config + pool(threads=2) + "TPoolUse p", **options) as ours:
        for server in stock, ours:
            server.folder("docs/dav")
            server.folder("cache")
            for name, content in FILES.items():
                os.utime(server.write(name, content), (1e9, 1e9))
            os.utime(server.docs / "spoken", (1e9, 1e9))
        yield stock, ours


@pytest.fixture(scope="module")
def pair(origin, fpm):
    with twins(origin, fpm) as servers:
        yield servers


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


# Ranges and conditions apply to these. For the rest, timing would decide.
STATIC = """/page.html /large /empty /folder/ /folder /listed/ /missing /moved
    /cached/page.html /cached/large /private/page.html /spoken/text
    /spoken/map.var /fallback/x /twice/x /twice/page.html /gone /loop /users/x
    /dav/ /dav/a /dav/b /dav/c/ /dav/c/d /%2e%2e/x""".split()
DYNAMIC = """/parts.shtml /nested.shtml /script.cgi?q /script.cgi/more /pretty
    /private/script.cgi /scripted/a/b?c /documented/x /file.act /teapot.cgi
    /script.php /app/ /app/?status=404 /app/?size=200000&chunks=5 /through
    /own-errors/?status=500""".split()
DAV = ["PUT", "PUT", "PUT", "MKCOL", "DELETE", "COPY", "MOVE", "PROPFIND"]
PROPFIND = (b'<propfind xmlns="DAV:"><prop><resourcetype/><getcontentlength/>'
            b'</prop></propfind>')
# name: its chance, and its values
FIELDS = {
    "Accept-Encoding": (0.3, ["gzip"]),
    "Accept-Language": (0.5, ["en", "fr", "de", "fr;q=0.9, en;q=0.1"]),
    "Cache-Control": (0.1, ["no-cache", "only-if-cached"]),
    "Authorization": (0.7, [
        "Basic " + base64.b64encode(login).decode()
        for login in [b"ann:secret"] * 3 + [b"ann:wrong", b"bob:secret"]]),
}
CONDITIONS = {
    "Range": (0.3, ["bytes=0-0", "bytes=-7", "bytes=3-", "bytes=999999-",
                    "bytes=1-2,4-5,100000-199999", "lines=1"]),
    "If-Range": (0.05, ['"493e0"', '"other"']),
    "If-None-Match": (0.1, ["*", '"4b0"', '"other"']),
    "If-Match": (0.05, ["*", '"other"']),
    "If-Modified-Since": (0.1, ["Sun, 09 Sep 2001 01:46:40 GMT",
                                "Sat, 01 Jan 2000 00:00:00 GMT"]),
}


def make_request(dice, name, http2):
    target = dice.choice(STATIC + DYNAMIC)
    fields = {**FIELDS, **(CONDITIONS if target in STATIC else {})}
    headers = {field: dice.choice(values)
               for field, (chance, values) in fields.items()
               if dice.random() < chance}
    headers["X-Id"] = name
    # mod_http2 sends the body of some answers to HEAD, which a client refuses.
    method = dice.choice(["GET"] * 8 + ["POST", "POST", "OPTIONS", "DELETE"]
                         + ["HEAD"] * (not http2))
    body = None
    if not target.startswith("/dav/"):
        target = dice.choice([""] * 4 + ["/to", "/again", "/again/to"]
                             ) + target
    elif dice.random() < 0.7:
        method = dice.choice(DAV)
        headers.update(Destination="/dav/b", Depth="0")
    if method == "PROPFIND":
        body = PROPFIND
    elif method in ("POST", "PUT"):
        # mod_http2 resets a stream whose body is still on its way.
        body = pattern(dice.choice([0, 5, 9000] + [40000] * (not http2)))
        if body and not http2 and dice.random() < 0.4:
            body = [body[:3], body[3:]]
    if http2 and body is not None:
        headers["Content-Length"] = str(len(body))
    if dice.random() < 0.05 and not http2:
        headers.update(CLOSE)
    return method, target, headers, body


def visit(server, style, tls, requests):
    """The responses on one connection, up to where the server closes it."""
    if style == "http2":
        with server.connect_h2(tls) as client:
            return [client.read(client.send(target, method, body, headers))
                    for method, target, headers, body in requests]
    responses = []
    messages = [encode_request(*request) for request in requests]
    with server.connect(tls) as client:
        if style == "pipelined":
            messages = [b"".join(messages)] + [b""] * len(messages)
        for message, (method, *_) in zip(messages, requests):
            client.sock.sendall(message)
            responses.append(client.read(method))
            if "close" in responses[-1].headers.get("connection", ""):
                assert client.read_to_end() == b""
                break
    return responses


def neutral(server, text):
    """Without what differs between any two servers."""
    text = text.replace(str(server.root), "ROOT")
    # A port's digits may also stand in a longer number, or in a byte range.
    text = re.sub(rf"(?<![\d-])({server.port}|{server.tls_port})(?![\d-])",
                  "PORT", text)
    return re.sub(r"(?<=client 127.0.0.1):\d+|(?<=boundary=)\w+"
                  r"|(?<=\n--)\w+", "", text)


def essence(server, target, response):
    ignored = {"date", "age"}
    if not target.endswith(tuple(STATIC)) or response.status in (206, 401):
        ignored |= {"content-length", "transfer-encoding"}
    if "/dav/" in target:
        ignored |= {"last-modified", "etag"}
    body = response.body
    if body and response.status != 206 \
            and response.headers.get("content-encoding") == "gzip":
        body = gzip.decompress(body)
    body = neutral(server, body.decode("latin-1"))
    return (response.status, response.reason,
            body if len(body) < 2000 else hash(body),
            [(name, sorted(neutral(server, value).split(",")))
             for name, value in response.fields
             if name.lower() not in ignored])


def make_quick(server):
    """Enough small requests that the next handler runs where it was read."""
    with server.connect() as client:
        for _ in range(3):
            client.sock.sendall(encode_request("HEAD", "/empty") * 80)
            assert {client.read("HEAD").status for _ in range(80)} == {200}


def logs(server, count):
    def own(lines):
        # Where requests overlap, timing decides the connection's state. The
        # length of a boundary between ranges is random.
        return sorted(re.sub(r"-(pipelined|http2) \d+ .|( 206)+ \d+", "",
                             neutral(server, line))
                      for line in lines if line.startswith("mix-"))
    wait_until(lambda: len(own(server.access_log())) >= count, "the log")
    return own(server.access_log()), own(server.error_log().splitlines())


@pytest.mark.parametrize("mpm, quick, more", [
    ("event", False, ""), ("event", True, ""),
    ("event", True, "CacheQuickHandler off\nEnableSendfile off\n"),
    ("worker", False, "")], ids=["event", "quick", "mapped", "worker"])
def test_generated_mix_has_the_same_responses_and_logs(
        origin, fpm, mpm, quick, more):
    dice = random.Random(f"{os.environ.get('TPOOL_SEED')}{mpm}{quick}{more}")
    seen = []
    with twins(origin, fpm, more + "MaxKeepAliveRequests 0\n", mpm=mpm,
               http2=True) as (stock, ours):
        for number in range(100):
            style = dice.choice(["kept", "pipelined", "http2"])
            tls = dice.random() < 0.3
            requests = [
                make_request(dice, f"mix-{number}-{n}-{style}",
                             style == "http2")
                for n in range(dice.randint(1, 12))]
            expected = visit(stock, style, tls, requests)
            if quick:
                make_quick(ours)
            found = visit(ours, style, tls, requests)
            for (method, target, headers, _), one, other in zip(
                    requests, found, expected):
                assert (essence(ours, target, one)
                        == essence(stock, target, other)
                        ), (style, tls, method, target, headers)
            assert len(found) == len(expected)
            seen += [response.status for response in found]
        for one, other in zip(logs(ours, len(seen)), logs(stock, len(seen))):
            assert one
            if changes := "\n".join(difflib.unified_diff(other, one, n=0)):
                pytest.fail(changes)
        assert ours.pool("p")["completed"] > len(seen) / 2
        assert {200, 206, 304, 401, 404, 405, 500} <= set(seen)
