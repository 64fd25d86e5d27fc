"""/tpool-status."""
import re

from sites import pool, statuses, use

FIGURES = {"max_threads", "queue_size", "active", "queued", "completed",
           "rejected", "timed_out", "abandoned", "caller_runs", "tunnels",
           "threads"}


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
    site = serve(pool(threads=20, queue=20), children=4, threads=2)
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
