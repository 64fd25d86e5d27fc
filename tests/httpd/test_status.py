"""/tpool-status."""
import re

import pytest

from rig import wait_until
from sites import MOD_STATUS, in_parallel, pool, statuses, use

FIGURES = {"max_threads", "queue_size", "active", "queued", "completed",
           "rejected", "timed_out", "abandoned", "caller_runs", "tunnels",
           "threads"}


def detail(site):
    return site.get("/tpool-status?json&detail&pool=p").json()["pools"][0]


def pairs(site, target, separator):
    lines = site.get(target).text.splitlines()
    return dict(line.rsplit(separator, 1) for line in lines
                if separator in line and not line.startswith("#"))


def test_json_lists_the_configured_pools(serve):
    site = serve(pool(threads=3, queue=7), "<TPool Plain>\n</TPool>")
    response = site.get("/tpool-status?json")
    assert response.headers["content-type"].startswith("application/json")
    status = response.json()
    assert {entry["name"]: (entry["max_threads"], entry["queue_size"])
            for entry in status["pools"]} == {"p": (3, 7), "Plain": (16, 256)}
    for entry in status["pools"]:
        assert all(type(entry[name]) is int for name in FIGURES)
    assert {"kept", "threads", "active", "queued"} <= set(
        status["connections"])


def test_figures_are_summed_over_children(serve, backend):
    site = serve(pool(threads=20, queue=20), children=4, threads=3)
    clients = site.flood(40)
    site.wait_pool("p", active=20, queued=20)
    site.wait_connections(kept=40)
    for _ in range(20):
        figures = site.pool("p")
        assert (figures["active"], figures["queued"]) == (20, 20)
    backend.open("g")
    assert statuses(clients) == [200] * 40
    site.settle(completed=40)


def test_html_shows_each_pool(serve):
    site = serve(pool(), pool("reports.v2", threads=37, queue=419))
    response = site.get("/tpool-status")
    assert response.headers["content-type"].startswith("text/html")
    assert {"reports.v2", "37", "419"} <= set(
        re.findall(r"[\w.]+", re.sub(r"<[^>]*>", " ", response.text)))


def test_status_page_inside_a_full_pool_is_served(serve):
    site = serve(pool(queue=0), use("p", "/"))
    site.occupy()
    assert site.get("/file").status == 503
    assert site.get("/tpool-status").status == 200
    site.wait_pool("p", active=1, rejected=1, completed=0)


def test_access_control_applies(serve):
    site = serve(pool(), "<Location /tpool-status>\nRequire all denied\n"
                 "</Location>")
    assert site.get("/tpool-status?json").status == 403


@pytest.mark.parametrize("mpm", ["event", "worker", "prefork"])
def test_every_format_counts_what_clients_saw_across_a_reload(serve, mpm):
    site = serve(pool(threads=2, queue=3, timeout="30ms"), MOD_STATUS,
                 modules=["status"], mpm=mpm, children=3)

    def ask(_):
        return [site.get("/p/app/?delay=0.02").status for _ in range(8)]
    seen = sum(in_parallel(10, ask), [])
    old = site.children()
    site.graceful()
    site.wait_gone(old)
    seen += sum(in_parallel(10, ask), [])
    served, refused = seen.count(200), seen.count(503)
    assert served and refused and served + refused == 160
    site.wait_pool("p", active=0, completed=served, arrived=160)
    figures = site.pool("p")
    assert figures["rejected"] + figures["timed_out"] == refused
    assert 0.02 <= figures["run_p50"] <= figures["run_p95"]
    metrics = pairs(site, "/tpool-status?prometheus", " ")
    for name in ('tpool_completed_total{pool="p"}',
                 'tpool_run_seconds_count{pool="p"}',
                 'tpool_run_seconds_bucket{pool="p",le="60"}'):
        assert int(metrics[name]) == served
    assert metrics['tpool_run_seconds_bucket{pool="p",le="0.005"}'] == "0"
    assert metrics['tpool_queue_timeout_seconds{pool="p"}'] == "0.030000"
    assert refused == sum(int(value) for name, value in metrics.items()
                          if re.match("tpool_(rejected|timed_out)", name))
    for target in "/tpool-status?auto", "/server-status?auto":
        keys = pairs(site, target, ": ")
        assert int(keys["TPool[p]Completed"]) == served
        assert int(keys["TPool[p]TimedOut"]) == figures["timed_out"]
    assert ("</td><td>0</td><td>%(limit)d</td><td>0</td><td>%(queue_size)d<"
            % figures) in site.get("/server-status").text


def test_verdict_and_health_follow_the_pool(serve, backend):
    site = serve(pool(queue=2), pool("1"))

    def state():
        return (site.pool("p")["verdict"],
                site.get("/tpool-status?health=p").status)
    clients = site.occupy()
    assert state() == ("healthy", 200)
    clients.append(site.enqueue())
    assert state() == ("queueing", 200)
    clients.append(site.enqueue())
    assert state() == ("queueing", 503)
    assert site.get("/p/file").status == 503
    assert state() == ("rejecting", 503)
    assert [site.get("/tpool-status?health" + which).status
            for which in ("", "=1", "=P", "=x")] == [503, 200, 503, 404]
    backend.open("g")
    assert statuses(clients) == [200] * 3
    site.wait_pool("p", active=0)
    assert state()[1] == 200


@pytest.mark.parametrize("mpm", ["event", "prefork"])
def test_running_handlers_are_listed_longest_first_without_queries(
        serve, backend, mpm):
    site = serve(pool(threads=3), mpm=mpm)
    for path in "first", "%ff<b>", "x" * 1000:
        site.occupy(1, f"/p/app/{path}?gate=g&secret")
    running = detail(site)["running"]
    assert [row["path"] for row in running] == [
        "/p/app/first", "/p/app/\\xff<b>", ("/p/app/" + "x" * 1000)[:251]]
    assert {(row["method"], row["host"], row["client"])
            for row in running} == {("GET", "localhost", "127.0.0.1")}
    assert sum(child["active"] for child in detail(site)["children"]) == 3
    site.kill_child(running[0]["pid"])
    wait_until(lambda: running[0]["pid"] not in {
        row["pid"] for row in detail(site)["running"]})
    backend.open("g")
    wait_until(lambda: not detail(site)["running"])


def test_stuck_handler_is_flagged_counted_and_logged_once(serve, backend):
    site = serve(pool(more="TPoolStuckTime 200ms"))
    clients = site.occupy(1, "/p/app/watched?gate=g")
    site.wait_pool("p", stuck=1, verdict="stuck", available=0)
    assert detail(site)["running"][0]["stuck"]
    backend.open("g")
    assert statuses(clients) == [200]
    assert site.get("/p/app/unwatched?delay=0.25").status == 200
    site.wait_pool("p", stuck=0, stuck_total=2, verdict="healthy")
    assert re.findall(r"pool p: stuck .*: GET (\S+)", site.error_log()) == [
        "localhost/p/app/watched", "localhost/p/app/unwatched"]


def test_history_has_each_past_second(serve):
    site = serve(pool())
    for _ in range(5):
        site.get("/p/file")
    wait_until(lambda: 5 == sum(
        second["completed"] for second in
        site.get("/tpool-status?json&history").json()["pools"][0]["history"]))


def test_dump_prints_each_pool_and_its_uses(serve):
    site = serve(pool(threads=3), pool("spare"))
    text = site.check_config("-D", "DUMP_TPOOLS").stdout
    assert re.search(r"^p \(.*httpd.conf:\d+\)\n +TPoolMaxThreads 3$", text,
                     re.MULTILINE)
    assert re.search(r"used at .*httpd.conf:\d+ in <Location /p/>\nspare "
                     r"(?s:.*)not used", text)
