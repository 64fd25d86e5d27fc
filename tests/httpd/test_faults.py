"""The system refuses memory, threads or descriptors, at each call in turn."""
import contextlib
import itertools
import re
import time

import pytest

import faults as shim
from rig import ServerFault, encode_request, pattern, wait_until
from sites import CLOSE, OUTCOMES, Site, descriptors, in_parallel, pool

# Over twice what is buffered in memory, so that some of it goes to disk even
# if it arrives all at once.
BODY = pattern(132_000)
CONFIG = pool(more="TPoolCoreThreads 0") + "SendBufferSize 16384\n"
FILES = 100
MEMORY = "malloc calloc mmap"
COMPLAINT = re.compile(r"\[tpool:(warn|error|alert|emerg)\]")


@pytest.fixture(scope="session")
def library(tmp_path_factory):
    return shim.build(tmp_path_factory.mktemp("faults"))


@pytest.fixture
def faults(library, tmp_path):
    return shim.Faults(library, tmp_path)


def traffic(site):
    """Takes each path once. Returns what went wrong: a status, or "closed"."""
    setbacks = []

    @contextlib.contextmanager
    def connection(connect=site.connect, **options):
        try:
            with connect(**options) as client:
                yield client
        except ConnectionError:
            setbacks.append("closed")

    def check(response, body):
        if response.status == 200:
            assert response.body == body
        else:
            setbacks.append(response.status)

    with connection() as client:
        check(client.request("/p/file"), b"inside\n")
        check(client.request("/file"), b"outside\n")
        check(client.request("/p/app/", headers=CLOSE), b"ok\n")
    with connection() as first, connection() as second:
        first.send("/p/app/?delay=0.02")
        second.send("/p/app/?delay=0.02")
        check(first.read(), b"ok\n")
        check(second.read(), b"ok\n")
    with connection(receive_buffer=32768) as client:
        upload = encode_request("POST", "/p/app/", body=BODY)
        client.sock.sendall(upload[:-9])
        client.readable(0.02)
        client.sock.sendall(upload[-9:])
        # The response backs up meanwhile.
        client.readable(5)
        time.sleep(0.03)
        check(client.read(), BODY)
    with connection(site.connect_h2) as client:
        check(client.request("/p/file"), b"inside\n")
    return setbacks


def assert_recovers(site):
    site.hang_up()
    site.wait_pool("p", active=0, queued=0, lost=0)
    assert traffic(site) == []
    site.wait_connections(kept=0, uploads=0, spooled=0, disk_bytes=0)
    site.wait_pool("p", active=0, queued=0)
    figures = site.pool("p")
    assert figures["arrived"] == sum(figures[name] for name in OUTCOMES)


@pytest.mark.parametrize("calls, lasting", [
    *itertools.product([MEMORY, "pthread_create", "epoll_ctl",
                        "mkostemp pwrite"], [False, True]),
    ("epoll_wait", False)])
def test_each_failure_while_serving_is_survived(
        backend, faults, calls, lasting):
    for number in itertools.count(1):
        with Site(backend, CONFIG, http2=True, env=faults.env) as site:
            assert site.get("/file", headers=CLOSE).status == 200
            child = site.children()
            faults.fail(calls, number, lasting)
            setbacks = traffic(site)
            if not faults.heal():
                assert number > 1 and not setbacks
                return
            print(number, setbacks)
            assert set(setbacks) <= {503, "closed"}
            assert not setbacks or COMPLAINT.search(site.error_log())
            assert_recovers(site)
            assert site.children() == child


@pytest.mark.parametrize("calls", [
    MEMORY, "pthread_create",
    "epoll_create1 epoll_ctl eventfd timerfd_create"])
def test_each_failure_at_start_is_named(backend, faults, calls):
    for number in itertools.count(1):
        site = Site(backend, pool(), http2=True, env=faults.env)
        faults.fail(calls, number)
        try:
            with contextlib.suppress(ServerFault):
                site.start()
            if not faults.heal():
                assert number > 1
                return
            if not re.search(r"tpool:(alert|emerg)\] .*\(\d+\).*: cannot",
                             site.error_log()):
                assert_recovers(site)
        finally:
            # httpd gives up if it cannot start, so its exit status may be any.
            try:
                site.close()
            except ServerFault as fault:
                assert str(fault).startswith("exit status 1:")


@pytest.mark.parametrize("query", ["", "?json", "?json&detail"])
def test_status_is_an_error_rather_than_partial(serve, faults, query):
    site = serve(pool(), env=faults.env)
    site.settle()
    for number in itertools.count(1):
        faults.fail(MEMORY, number)
        response = site.get("/tpool-status" + query)
        if not faults.heal():
            assert number > 1 and response.status == 200
            break
        assert response.status == 503, number


def test_pool_recovers_from_each_shortage_of_descriptors(serve):
    site = serve(CONFIG, "<Directory />\nAllowOverride None\n</Directory>",
                 "SetEnv proxy-nokeepalive 1", modules=["env"],
                 http2=True, open_files=(FILES, FILES))
    child, = site.children()
    at_start = len(site.held_open())

    def wait_holding(count):
        wait_until(lambda: len(site.held_open()) == at_start + count,
                   site.held_open)

    assert traffic(site) == []
    seen = []
    for spare in range(9):
        site.hang_up()
        wait_holding(0)
        clients = [site.kept() for _ in range(3)]
        wait_holding(3)
        while descriptors([child]) < FILES - spare:
            assert site.connect().request("/tpool-status?health").status == 200
        for client in clients:
            client.send("/p/app/", "POST", body=BODY)
        responses = in_parallel(3, lambda index: clients[index].read())
        assert all(response.status == 503 or response.body == BODY
                   for response in responses)
        seen.append({response.status for response in responses})
        site.hang_up()
        # A child that has no descriptor for the next connection retires.
        wait_holding(0)
        assert_recovers(site)
    assert (seen[0], seen[-1]) == ({503}, {200})
    assert site.children() == [child]
