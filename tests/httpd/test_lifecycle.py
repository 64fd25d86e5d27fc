"""Restarts, stops, and children that retire or die."""
import contextlib
import re
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from rig import pattern, wait_until
from sites import CLOSE, HUGE, descriptors, pool, statuses, use


def test_graceful_restart_finishes_what_was_accepted(serve, backend):
    site = serve(pool(threads=2), tls=True)
    idle = [site.kept(), site.kept(tls=True)]
    clients = site.occupy(2) + [site.enqueue(), site.enqueue(tls=True)]
    old = site.children()
    site.graceful()
    assert site.get("/file").status == 200
    assert [client.read_to_end() for client in idle] == [b"", b""]
    backend.open("g")
    assert statuses(clients) == [200] * 4
    site.wait_gone(old)
    site.settle(completed=6)


def test_old_and_new_children_share_one_limit(serve, backend):
    site = serve(pool(threads=2))
    idle = site.kept()
    clients = site.occupy(2)
    site.graceful()
    # Until then, the old child may still accept connections.
    assert idle.read_to_end() == b""
    clients += [site.enqueue("/p/app/?gate=g") for _ in range(3)]
    site.wait_pool("p", active=2, queued=3)
    backend.open("g")
    assert statuses(clients) == [200] * 5
    assert backend.peak == 2


def test_reload_applies_new_limits_and_drops_a_pool(serve, backend):
    site = serve(pool(), pool("q"), use("q", "/free/"))
    clients = site.occupy(1, "/free/?gate=g") + site.flood(1, "/free/")
    site.wait_pool("q", active=1, queued=1)
    site.graceful(pool(threads=3))
    wait_until(lambda: [(entry["name"], entry["max_threads"]) for entry
                        in site.status()["pools"]] == [("p", 3)], site.status)
    clients += site.occupy(3)
    backend.open("g")
    assert statuses(clients) == [200] * 5


def test_100_reloads_under_load_lose_nothing(serve, backend):
    configs = [pool(threads=2, queue=16) + pool("q") + use("q", "/file"),
               pool(threads=3, queue=32)]
    site = serve(configs[0], children=2, threads=4, access_log=None)
    done = threading.Event()
    answers = []

    def load(target):
        while not done.is_set():
            answers.append(site.get(target, headers=CLOSE).status)

    def serve_more(timeout):
        goal = len(answers) + 10
        wait_until(lambda: len(answers) >= goal, "more answers", timeout)

    def reload(times):
        for turn in range(times):
            site.graceful(configs[turn % 2])
            # The parent may leave the new children until its next tick.
            with contextlib.suppress(TimeoutError):
                serve_more(timeout=0.03)
        serve_more(timeout=15)
        return descriptors([site.pid]), len(
            psutil.Process(site.pid).memory_maps(grouped=False))

    with ThreadPoolExecutor(6) as threads:
        loads = [threads.submit(load, target) for target
                 in ["/p/app/?delay=0.002"] * 5 + ["/file"]]
        try:
            files, maps = reload(10)
            files_after, maps_after = reload(90)
        finally:
            done.set()
            for finished in loads:
                finished.result()
    assert set(answers) == {200}
    assert backend.peak <= 3
    assert files_after <= files + 2 and maps_after < maps + 45
    site.wait_pool("p", active=0, queued=0)
    wait_until(lambda: len(site.children()) <= 2, "old children to exit")


def test_graceful_stop_finishes_what_was_accepted(serve, backend):
    site = serve(pool())
    body = pattern(HUGE)
    site.write("p/huge", body)
    download = site.connect(receive_buffer=65536).send("/p/huge")
    site.settle(completed=1)
    idle = site.kept()
    clients = site.occupy() + [site.enqueue() for _ in range(3)]
    site.graceful_stop()
    assert idle.read_to_end() == b""
    backend.open("g")
    assert statuses(clients) == [200] * 4
    assert hash(download.read().body) == hash(body)
    site.hang_up()
    site.wait_exit()


@pytest.mark.parametrize("end", ["stop", "restart"])
def test_hard_stop_ends_connections_in_every_state(serve, end):
    site = serve(pool(threads=2), "TPoolBuffering Off", "EnableSendfile on",
                 tls=True)
    site.write("p/huge", pattern(HUGE))
    clients = [site.kept(), site.kept(tls=True), site.kept(), site.connect()]
    clients[2].sock.sendall(b"GET /half")
    assert clients[3].upgrade_to_websocket("/p/app/").status == 101
    clients += site.flood(1, "/p/huge", receive_buffer=65536)
    site.settle(completed=5)
    clients += site.flood(1, f"/p/app/?size={HUGE}", receive_buffer=65536)
    clients.append(site.connect().send("/p/app/", "POST",
                                       {"Content-Length": "9"}))
    site.wait_pool("p", active=2)
    clients += [site.enqueue(), site.enqueue(tls=True)]
    old = site.children()
    getattr(site, end)()
    assert not any(map(psutil.pid_exists, old))
    if end == "restart":
        site.wait_pool("p", active=0, queued=0, tunnels=0)
        site.occupy(2)


@pytest.mark.parametrize("mpm", ["event", "worker"])
def test_killed_child_gives_its_places_back(serve, backend, mpm):
    site = serve(pool(threads=2, queue=2), mpm=mpm, threads=16)
    site.occupy(2)
    site.enqueue()
    site.enqueue()
    site.kill_child(*site.children())
    site.wait_pool("p", active=0, queued=0)
    site.occupy(2)
    site.enqueue()
    site.enqueue()


def test_children_retired_for_idleness_finish_their_requests(serve, backend):
    site = serve(pool(threads=4, queue=100), "MaxSpareThreads 4",
                 "LogLevel mpm_event:debug", children=4, threads=3)
    clients = site.flood(60)
    site.wait_pool("p", active=4, queued=56)

    def retired():
        return [int(pid) for pid in re.findall(r"quiescing: pid (\d+)",
                                               site.error_log())]
    wait_until(lambda: len(retired()) >= 2, "two children to be retired")
    assert site.get("/file").status == 200
    backend.open("g")
    assert statuses(clients) == [200] * 60
    site.hang_up()
    site.wait_gone(retired())


def test_child_at_its_connection_limit_finishes_its_requests(serve, backend):
    site = serve(pool(queue=20), "MaxConnectionsPerChild 10")
    clients = site.occupy()
    old = site.children()
    clients += site.flood(14)
    site.wait_pool("p", active=1, queued=14)
    backend.open("g")
    assert statuses(clients) == [200] * 15
    site.hang_up()
    site.wait_gone(old)


def test_only_the_main_thread_takes_signals(serve):
    site = serve(pool(threads=3))
    assert site.kept().request("/file").status == 200
    site.occupy(3)
    child, = site.children()
    masks = [re.search(r"SigBlk:\s*(\w+)", path.read_text())[1]
             for path in Path(f"/proc/{child}/task").glob("*/status")
             if path.parent.name != str(child)]
    assert len(masks) > 8 + 3
    assert all(int(mask, 16) >> (signal.SIGTERM - 1) & 1 for mask in masks)
