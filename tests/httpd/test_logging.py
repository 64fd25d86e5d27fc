"""What the access log and the error log say about pooled requests."""
import re

import pytest

from rig import wait_until
from sites import pool


def test_each_request_is_logged_once_with_its_pool(serve):
    site = serve(pool(), "ErrorDocument 404 /file")
    client = site.connect()
    for target in "/p/file", "/file", "/p/missing", "/p/app/":
        client.request(target)
    site.wait_logged("GET /p/app/ 200 p")
    site.stop()
    assert sorted(site.access_log()) == [
        "GET /file 200 -", "GET /p/app/ 200 p", "GET /p/file 200 p",
        "GET /p/missing 404 p"]


@pytest.mark.parametrize("tls", [False, True])
def test_error_log_names_the_client(serve, tls):
    site = serve(pool(), "LogLevel core:info", tls=tls)
    client = site.connect(tls)
    targets = ["/p/first", "/unpooled", "/p/later"]
    for target in targets:
        assert client.request(target).status == 404
    lines = re.findall(r".*AH00128.*", site.error_log())
    port = client.sock.getsockname()[1]
    assert len(lines) == len(targets)
    assert all(f"[client 127.0.0.1:{port}]" in line for line in lines)


def test_raising_the_accept_limit_is_logged(serve):
    site = serve(pool(queue=1000), "LogLevel info")
    wait_until(lambda: "AsyncRequestWorkerFactor" in site.error_log(),
               site.error_log)


@pytest.mark.parametrize("threads", [2, 3])
def test_too_few_threads_for_a_child_to_go_on_accepting_are_named(
        serve, threads):
    log = serve(pool(), threads=threads).error_log()
    assert (f"with ThreadsPerChild {threads}" in log) == (threads == 2)


def test_ordinary_work_logs_no_warning(serve):
    site = serve(pool())
    assert site.kept().request("/p/app/").status == 200
    site.hang_up()
    site.stop()
    assert not re.findall(r".*:(?:warn|error|crit|alert|emerg)\].*",
                          site.error_log())


def test_mod_status_works_on_a_pool_thread_and_a_kept_connection(serve):
    site = serve(pool(), "ExtendedStatus on", """
        <LocationMatch /server-status$>
            SetHandler server-status
        </LocationMatch>""", modules=["status"])
    client = site.connect()
    for target in "/p/server-status?auto", "/server-status?auto":
        assert "BusyWorkers" in client.request(target).text


def test_notes_give_the_wait_the_run_and_the_outcome(serve, backend):
    site = serve(pool(queue=1, timeout="100ms"), "ErrorDocument 503 /p/file",
                 access_log="%U %{tpool-outcome}n %{tpool-wait}n "
                            "%{tpool-run}n")
    first = site.occupy()[0]
    assert site.get("/p/app/late").status == 503
    backend.open("g")
    assert first.read().status == 200
    wait_until(lambda: len(site.access_log()) == 2, site.access_log)
    lines = {path: (outcome, int(wait), int(run)) for path, outcome, wait, run
             in map(str.split, site.access_log()) if path.startswith("/p/")}
    outcome, wait, run = lines["/p/app/late"]
    assert (outcome, run) == ("timed_out", 0) and wait >= 100_000
    outcome, wait, run = lines["/p/app/"]
    assert (outcome, wait) == ("completed", 0) and run >= 100_000


def test_a_run_of_rejections_is_logged_once(serve):
    site = serve(pool(queue=0), children=3)
    site.occupy()
    assert {site.get("/p/file").status for _ in range(50)} == {503}
    assert site.error_log().count("pool p: rejected (full)") == 1
