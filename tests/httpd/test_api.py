"""mod_tpool.h, through modules that apxs builds against installed headers."""
import functools
import hashlib
import os
import re
import shutil
import subprocess

import pytest

from rig import Httpd, encode_request, module_path, pattern, wait_until
from rig.system import SOURCE, shared_folder
from sites import MOD_STATUS, pool

MPMS = ["event", "worker", "prefork"]
HANDLERS = "".join(f'<LocationMatch "/{name}$">\nSetHandler {name}\n'
                   "</LocationMatch>\n" for name in ("probe", "linked"))
DOWNLOADS = """
ChecksumPool p
<Location /downloads>
    SetHandler checksum
</Location>
"""

everywhere = pytest.mark.parametrize("way", [*MPMS, "http2"])
on_each_mpm = pytest.mark.parametrize("way", MPMS)


@pytest.fixture(scope="session")
def load():
    """Builds a module, once, and returns the line that loads it."""
    folder = shared_folder("tpool-modules-")
    build = module_path().parents[2]
    libraries = build / "lib/.libs"
    for part in ("lib", "mod_tpool"):
        subprocess.run(["make", "-s", "-C", build / part,
                        "install-includeHEADERS", f"includedir={folder}/h"],
                       check=True)

    @functools.cache
    def line(name):
        source = f"mod_{name}.c"
        shutil.copy(SOURCE / ("examples" if name == "checksum"
                              else "tests/httpd") / source, folder)
        link = [f"-L{libraries}", f"-Wl,-Wl,-rpath,{libraries}", "-ltpool"]
        subprocess.run(
            [os.environ.get("APXS", "apxs"), "-c", "-Ih", "-Wc,-O0",
             "-Wc,-Wall", "-Wc,-Werror", *link * (name == "linked"), source],
            cwd=folder, check=True)
        return f"LoadModule {name}_module {folder}/.libs/mod_{name}.so\n"

    yield line
    shutil.rmtree(folder)


class Probe:
    """A site with mod_probe, reached by one protocol."""

    def __init__(self, site, http2):
        self.site = site
        self.http2 = http2
        self.gates = site.folder("gates")

    def send(self, target):
        """Start a request, and return a function that reads its answer."""
        if not self.http2:
            client = self.site.connect()
            return client.send(target, headers={"Connection": "close"}).read
        client = self.site.connect_h2()
        return functools.partial(client.read, client.send(target))

    def get(self, target):
        response = self.send(target)()
        self.site.hang_up()
        return response

    def ask(self, query, path="/probe"):
        return self.get(f"{path}?{query}").text

    def ask_of_one_child(self, *queries):
        """Pipelined, since httpd may close an idle connection."""
        with self.site.connect() as client:
            client.sock.sendall(b"".join(
                encode_request("GET", f"/probe?{query}") for query in queries))
            assert all(client.read().text == "ok" for _ in queries)

    def open(self, *names):
        for name in names:
            (self.gates / name).touch()

    def events(self):
        return re.findall(r"probe: (.*)", self.site.error_log())

    def wait(self, event, times=1):
        wait_until(lambda: self.events().count(event) == times,
                   lambda: f"{times} of {event!r} in {self.events()}")

    def occupy(self, name="p"):
        assert self.ask(f"execute&{name}&first") == "ok"
        self.wait("started first")


@pytest.fixture
def start(serve, load, way):
    def start(*config, **options):
        http2 = way == "http2"
        return Probe(serve(load("probe"), HANDLERS, *config, http2=http2,
                           mpm="event" if http2 else way, threads=6,
                           **options), http2)
    return start


@everywhere
def test_background_work_is_limited_and_counted(start):
    probe = start(pool(queue=1), pool("Mixed"))
    assert probe.ask("find&mIXED") == "Mixed"
    assert probe.ask("find&absent") == "nothing"
    assert probe.ask("execute&absent&x") == "invalid"
    probe.occupy()
    assert probe.ask("execute&p&second") == "ok"
    assert probe.ask("execute&p&third") == "rejected"
    probe.site.wait_pool("p", active=1, queued=1, rejected=1)
    assert probe.events() == ["started first", "rejected p task full"]
    probe.open("first", "second")
    probe.site.settle(completed=2, rejected=1)
    assert probe.events()[2:] == ["ended first", "started second",
                                  "ended second"]


@on_each_mpm
def test_task_that_times_out_is_dropped(start):
    probe = start(pool(timeout="20ms"))
    probe.occupy()
    assert probe.ask("execute&p&second") == "ok"
    probe.wait("dropped second")
    assert probe.ask("fan&p&third") == "rejected"
    probe.open("first")
    probe.site.settle(completed=1, timed_out=4)
    assert "started second" not in probe.events()


@everywhere
def test_fan_out_runs_side_by_side_within_the_limit(start):
    probe = start(pool(threads=2))
    read = probe.send("/probe?fan&p&part")
    probe.wait("started part", 2)
    probe.site.wait_pool("p", active=2, queued=1)
    probe.open("part")
    assert read().text == "ok"
    probe.site.settle(completed=3)


@everywhere
def test_waiting_on_ones_own_full_pool_does_not_deadlock(start):
    probe = start(pool())
    probe.open("part")
    assert probe.ask("fan&p&part", "/p/probe") == "ok"
    assert probe.ask("nest&p&part") == "ok"
    probe.wait("fanned ok")
    probe.site.settle(completed=8)


@on_each_mpm
def test_nor_does_work_that_overflows_into_it(start):
    probe = start(pool(), pool("q", queue=0, more="TPoolOverflow p"))
    probe.occupy("q")
    probe.open("part")
    assert probe.ask("fan&q&part", "/p/probe") == "ok"
    probe.site.settle(completed=4)
    probe.open("first")


@everywhere
def test_cancelling_gives_queue_room_back(start):
    probe = start(pool(queue=1))
    probe.occupy()
    assert [probe.ask("cancel&p&never") for _ in range(2)] == ["cancelled"] * 2
    probe.open("first")
    probe.site.settle(completed=1, abandoned=2)
    assert "started never" not in probe.events()


@everywhere
def test_request_that_returns_early_waits_for_its_task(start):
    probe = start(pool())
    probe.send("/probe?early&p&slow")
    probe.wait("started slow")
    probe.open("return")
    if probe.http2:
        # mod_http2 may keep an ended stream until its connection next stirs.
        probe.site.hang_up()
    probe.wait("ended slow")
    probe.site.wait_pool("p", active=1)
    probe.open("last")
    probe.wait("cleaned up")
    assert probe.events() == ["started slow", "interrupted slow", "ended slow",
                              "left slow", "cleaned up"]


@everywhere
def test_continue_takes_a_place_or_is_rejected(start):
    probe = start(pool(queue=1), pool("q"))
    reads = [probe.send("/probe?continue&p&a")]
    probe.wait("started a")
    reads.append(probe.send("/probe?continue&p&b"))
    probe.site.wait_pool("p", active=1, queued=1)
    assert probe.send("/probe?continue&p&c")().status == 503
    probe.open("a", "b", "missing")
    assert [read().text for read in reads] == ["a", "b"]
    assert probe.get("/probe?continue&p&missing").status == 404
    assert probe.ask("continue&absent&a") == "a"
    assert probe.ask("continue&p&a", "/p/probe") == "a"
    assert probe.ask("continue&q&a", "/p/probe") == "a"
    probe.site.settle(completed=5, rejected=1)
    probe.site.settle("q", completed=1)
    log = probe.site.access_log
    wait_until(lambda: log().count("GET /p/probe 200 p") == 2, log)


@pytest.mark.parametrize("way", ["event"])
@pytest.mark.parametrize("path", ["/probe", "/pretty", "/p/probe"])
def test_continue_frees_the_worker(start, path):
    probe = start(pool(threads=12), pool("q", queue=12), MOD_STATUS, """
        <Directory ${DOCS}>
            RewriteEngine on
            RewriteRule ^pretty$ /probe
        </Directory>""", modules=["status", "rewrite"])
    reads = [probe.send(f"{path}?continue&q&a") for _ in range(12)]
    probe.site.wait_pool("q", active=1, queued=11)
    probe.site.wait_workers(idle=5)
    probe.open("a")
    assert [read().text for read in reads] == ["a"] * 12
    probe.site.settle("q", completed=12)


@pytest.mark.parametrize("way", ["event"])
def test_handler_with_the_modules_own_order_is_not_skipped(start):
    probe = start(pool())
    assert probe.get("/p/file?early").status == 410
    probe.site.settle(completed=1)


@everywhere
def test_hooks_choose_and_surround_the_handler(start):
    probe = start(pool(), pool("q"))
    assert probe.get("/p/file?choose=none").status == 200
    assert probe.get("/file?choose=q").text == "outside\n"
    probe.site.settle("q", completed=1)
    assert probe.get("/p/absent").status == 404
    assert probe.get("/p/file?forbid").status == 403
    assert probe.events() == [
        "before q /file", "after q /file 0",
        "before p /p/absent", "after p /p/absent 404",
        "before p /p/file", "after p /p/file 403"]


@everywhere
@pytest.mark.parametrize("queue, text, reason", [(0, "p is full", "full"),
                                                 (1, "p is slow", "waiter")])
def test_named_policy_answers(start, queue, text, reason):
    probe = start(pool(queue=queue, timeout="20ms", policy="apologise"))
    probe.occupy()
    response = probe.get("/p/file")
    assert (response.status, response.text) == (202, text)
    assert probe.get("/p/file?decline").status == 503
    assert probe.events()[1:] == [f"rejected p /p/file {reason}"] * 2
    probe.open("first")


def check(config):
    httpd = Httpd(config)
    try:
        return httpd.check_config()
    finally:
        httpd.close()


def test_error_lists_the_named_policy(load):
    assert "DiscardOldest, Apologise, not 'Shrug'" in check(
        load("probe") + pool(policy="Shrug")).stdout


@on_each_mpm
def test_graceful_restart_finishes_tasks(start):
    probe = start(pool(), pool("q"))
    probe.occupy()
    assert probe.ask("nest&p&second") == "ok"
    assert probe.ask("repeat&q") == "ok"
    old = probe.site.children()
    probe.site.graceful()
    probe.wait("repeat rejected")
    probe.site.wait_pool("p", active=1, queued=1)
    probe.open("first", "second")
    probe.site.wait_gone(old)
    assert "fanned ok" in probe.events()
    probe.site.settle(completed=5)


@everywhere
@pytest.mark.parametrize("end", ["stop", "restart"])
def test_hard_stop_ends_tasks_and_their_waiters(start, way, end):
    probe = start(pool(), pool("q"))
    # A child that stops later than another may be given that one's place.
    probe.ask_of_one_child("execute&p&first", "execute&p&second")
    probe.wait("started first")
    probe.send("/probe?fan&q&part")
    probe.wait("started part")
    probe.site.wait_pool("q", queued=2)
    old = probe.site.children()
    if way == "http2":
        probe.site.hang_up()
    getattr(probe.site, end)()
    if way != "prefork":
        assert {"interrupted first", "dropped second",
                "interrupted part"} <= set(probe.events())
    assert "started second" not in probe.events()
    if end == "restart":
        probe.site.wait_gone(old)
        probe.site.wait_pool("p", active=0, queued=0)


@on_each_mpm
def test_lingering_child_is_replaced_and_heeds_a_hard_stop(start):
    probe = start(pool(), pool("q"))
    probe.ask_of_one_child("execute&p&first", "repeat&q")
    probe.wait("started first")
    probe.site.graceful()
    probe.wait("repeat rejected")
    assert probe.get("/file").status == 200
    probe.site.stop()
    assert "still did not exit" not in probe.site.error_log()


@pytest.mark.parametrize("way", ["worker", "prefork"])
def test_child_that_is_stopped_before_its_pools_start_exits_cleanly(start):
    probe = start(pool(), "Define HOLD")
    wait_until(probe.events, "a child to be held")
    probe.site.stop()
    probe.site.check_log()


@pytest.mark.parametrize("mpm", MPMS)
@pytest.mark.parametrize("tpool", [True, False])
def test_example_and_linked_module_work_either_way(load, mpm, tpool):
    config = load("checksum") + load("linked") + HANDLERS + DOWNLOADS
    data = pattern(100_000)
    with Httpd(config + pool() * tpool, mpm=mpm, tpool=tpool,
               threads=3) as httpd:
        httpd.write("downloads/a.iso", data)
        for _ in range(2):
            assert httpd.get("/downloads/a.iso").body == data
            assert httpd.get("/downloads/b.iso?sha1").status == 404
            assert httpd.get("/downloads/a.iso?sha1").text == (
                f"{hashlib.sha1(data).hexdigest()}  a.iso\n")
            assert httpd.get("/linked").text == (
                "shared, then mine" if tpool else "mine, then mine")
            httpd.graceful()
        if tpool:
            httpd.wait_pool("p", completed=4)


def test_example_names_a_missing_pool(load):
    result = check(load("checksum") + DOWNLOADS)
    assert result.returncode and "there is no <TPool p>" in result.stdout
