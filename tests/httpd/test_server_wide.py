"""One limit for the whole server, and isolation, on each MPM and protocol."""
import pytest

from rig import pattern, wait_until
from sites import (MOD_STATUS, SENDFILE, gated_php, in_parallel, pool,
                   statuses, use)

HTTP1 = [("event", "http1"), ("worker", "http1"), ("prefork", "http1")]
HTTP2 = [("event", "http2"), ("worker", "http2")]
PHP = """
<Directory ${DOCS}/blog>
    AllowOverride All
</Directory>
<Files *.php>
    SetHandler %s
    TPoolUse p
</Files>
"""


class Stage:
    """A started server whose `target` is in the pool p, and stops at a gate.

    PHP is behind a front controller.
    """

    def __init__(self, site, protocol, target):
        self.site = site
        self.protocol = protocol
        self.target = target

    def ask(self, target):
        """Send a request on a new connection; the result reads its status.

        The client then stays, unless the server says GOAWAY.
        """
        if self.protocol == "http1":
            client = self.site.connect().send(target)
            return lambda: client.read().status
        client = self.site.connect_h2()
        stream = client.send(target)

        def read():
            status = client.read(stream).status
            if status == 503 and self.site.mpm == "worker":
                client.leave_when_told()
            return status
        return read

    def burst(self, count, meanwhile):
        """Every client asks at once. Returns the statuses, in order."""
        reads = [self.ask(self.target) for _ in range(count)]

        def direct():
            try:
                self.site.wait_held_or_refused(count)
                meanwhile()
            finally:
                self.site.backend.open("g")

        def act(n):
            return reads[n]() if n < count else direct()
        return sorted(in_parallel(count + 1, act)[:-1])


@pytest.fixture
def stage(serve, backend, fpm):
    def start(mpm, protocol, handler, *config, children, threads):
        modules, php = {
            "proxy": ([], ""),
            "fpm": (["proxy_fcgi"], PHP % fpm.handler),
            "mod_php": (["php"], PHP % "application/x-httpd-php")}[handler]
        site = serve(*config, php, MOD_STATUS, mpm=mpm, children=children,
                     modules=["status", "rewrite", *modules], threads=threads,
                     http2=protocol == "http2")
        site.write("blog/index.php", gated_php(backend))
        site.write("blog/.htaccess", "RewriteEngine on\n"
                   "RewriteCond %{REQUEST_FILENAME} !-f\n"
                   "RewriteRule . index.php [L]\n")
        site.wait_workers(busy=1, idle=children * threads - 1)
        return Stage(site, protocol,
                     "/blog/a-post" if php else "/p/app/?gate=g")
    return start


every_case = pytest.mark.parametrize("mpm, protocol, handler", [
    *((*case, handler) for case in HTTP1 + HTTP2
      for handler in ("proxy", "fpm")),
    ("prefork", "http1", "mod_php")])


@every_case
def test_burst_of_40_runs_4_queues_20_and_rejects_16(
        stage, backend, mpm, protocol, handler):
    play = stage(mpm, protocol, handler, pool(threads=4, queue=20),
                 children=4, threads=12)
    answers = play.burst(40, lambda: play.site.wait_pool(
        "p", active=4, queued=20, rejected=16))
    assert answers == [200] * 24 + [503] * 16
    assert (backend.peak, len(backend.seen)) == (4, 24)
    play.site.settle(completed=24, rejected=16)


@every_case
def test_flood_of_400_leaves_files_and_a_second_pool_answering(
        stage, backend, mpm, protocol, handler):
    play = stage(mpm, protocol, handler, pool(threads=4, queue=256),
                 pool("q", threads=4), use("q", "/free/"),
                 children=6, threads=25)
    held = []

    def ask_for_the_rest():
        held.append(4 + play.site.pool("p")["queued"])
        for target in ["/file", "/free/"] * 10:
            assert play.ask(target)() == 200

    answers = play.burst(400, ask_for_the_rest)
    assert held == [260 if mpm == "event" else 84]
    assert answers == [200] * held[0] + [503] * (400 - held[0])
    assert backend.peak <= 4 + 1


@pytest.mark.parametrize("mpm", ["worker", "prefork"])
def test_refused_client_that_stays_holds_no_worker(serve, mpm):
    """Each byte would make a worker linger on, for 30 s in all."""
    site = serve(pool(queue=0), mpm=mpm)
    site.occupy()
    client = site.connect()
    assert client.request("/p/file").status == 503
    with pytest.raises(ConnectionError):
        wait_until(lambda: client.sock.sendall(b"x"), "a reset")


@pytest.mark.parametrize("protocol, handler", [
    ("http1", "fpm"), ("http2", "proxy")],
    ids=["front controller", "http2"])
def test_30_waiters_hold_no_worker_on_event(stage, protocol, handler):
    play = stage("event", protocol, handler, pool(threads=2, queue=28),
                 children=2, threads=4)
    assert play.burst(30, lambda: play.site.wait_workers(busy=1, idle=7)) == (
        [200] * 30)


@pytest.mark.parametrize("mpm", ["prefork", "worker"])
def test_two_flooded_pools_keep_to_their_shares(serve, mpm):
    site = serve(pool(queue=100), pool("q", queue=100), use("q", "/free/"),
                 mpm=mpm, children=2, threads=16)
    for name, target, share in ("p", "/p/app/", 18), ("q", "/free/", 5):
        site.flood(share, target + "?gate=g")
        site.wait_pool(name, active=1, queued=share - 1)
        assert site.get(target).status == 503
    assert site.get("/file").status == 200


@pytest.mark.parametrize("mpm, queue, warns", [
    ("prefork", 8, True), ("worker", 8, True), ("worker", 7, False),
    ("event", 8, False)])
def test_start_up_says_when_the_share_shortens_a_queue(
        serve, mpm, queue, warns):
    log = serve(pool(threads=2, queue=queue), mpm=mpm, threads=12).error_log()
    assert ("shorter than" in log) == warns
    assert warns == (
        "pool p: its share of MaxRequestWorkers is 9, so 2 requests run and "
        "its queue holds 7, shorter than the TPoolQueueSize of 8" in log)


@pytest.mark.parametrize("mpm, protocol", HTTP1 + HTTP2)
def test_waiter_that_left_frees_its_place_at_once(
        serve, backend, mpm, protocol):
    site = serve(pool(), mpm=mpm, http2=protocol == "http2")
    site.occupy()
    client = site.connect_h2() if protocol == "http2" else site.connect()
    client.send("/p/app/left")
    site.wait_pool("p", queued=1)
    client.close()
    site.wait_pool("p", active=1, queued=0, abandoned=1)
    backend.open("g")
    site.settle(completed=1, abandoned=1)
    assert len(backend.seen) == 1


@pytest.mark.parametrize("mpm", ["event", "worker", "prefork"])
def test_half_closed_client_is_refused_only_a_read_that_waits(
        serve, backend, mpm):
    site = serve(pool(), mpm=mpm)
    assert site.connect().send("/p/file").half_close().read().status == 200
    site.settle(completed=1)
    site.occupy()
    post = site.enqueue("/p/app/", method="POST", body=b"job").half_close()
    assert site.enqueue().half_close().read().status == 503
    backend.open("g")
    assert post.read().body == b"job"


@pytest.mark.parametrize("mpm", ["worker", "prefork"])
def test_reload_applies_a_new_limit_to_old_waiters(serve, backend, mpm):
    # The worker MPM may replace no child until one has exited.
    site = serve(pool(), mpm=mpm, children=4, threads=4)
    assert site.get("/p/file").status == 200
    clients = site.occupy()
    clients += [site.enqueue("/p/app/?gate=g") for _ in range(2)]
    old = set(site.children())
    site.graceful(pool(threads=2))
    wait_until(lambda: set(site.children()) - old, "a new child")
    backend.wait_active(2)
    clients.append(site.enqueue("/p/app/?gate=g"))
    backend.open("g")
    assert statuses(clients) == [200] * 4
    assert backend.peak == 2
    site.settle(completed=5)


def test_killed_prefork_child_gives_its_place_to_a_waiter(serve, backend):
    site = serve(pool(), PHP % "application/x-httpd-php", mpm="prefork",
                 modules=["php"])
    site.write("pid.php", f"<?php file_get_contents('{backend.url}/?gate=g"
               "&pid=' . getmypid());")
    site.occupy(1, "/pid.php")
    waiter = site.enqueue()
    site.kill_child(int(backend.seen[0].query["pid"]))
    assert waiter.read().status == 200
    site.settle(completed=1)


@pytest.mark.parametrize("protocol", ["http1", "http2"])
def test_mod_status_counts_the_requests_of_kept_connections(serve, protocol):
    site = serve(pool(), MOD_STATUS, "ExtendedStatus on", modules=["status"],
                 http2=protocol == "http2", children=2)
    site.write("p/big", bytes(100 << 10))
    site.write("big", bytes(100 << 10))
    client = site.connect_h2() if protocol == "http2" else site.connect()
    for target in ["/p/big", "/big"] * 5:
        assert client.request(target).status == 200
    client.close()
    wait_until(lambda: len(site.access_log()) == 10, site.access_log)
    site.wait_connections(kept=0)

    def agreeing_page():
        """Each look is a small request too, and is counted after it."""
        logged = len(site.access_log())
        page = site.server_status()
        return int(page["Total Accesses"]) == logged and page
    page = wait_until(agreeing_page, "as many accesses as the log has")
    looks = int(page["Total Accesses"]) - 10
    assert 1000 <= int(page["Total kBytes"]) < 1040 + looks * 4


@pytest.mark.parametrize("tls", [False, True])
def test_rejection_on_worker_ends_http2_after_its_other_streams(
        serve, backend, tls):
    site = serve(pool(queue=0), SENDFILE, mpm="worker", http2=True, tls=tls)
    site.write("big", pattern(1 << 20))
    client = site.connect_h2(tls)
    running = client.send("/p/app/?gate=g")
    backend.wait_active(1)
    assert client.request("/p/file").status == 503
    assert client.request("/big").body == pattern(1 << 20)
    assert client.request("/free/", "POST", bytes(99999)).body == bytes(99999)
    backend.open("g")
    assert client.read(running).text == "ok\n"
    client.leave_when_told()
