"""Changing pools from the status page."""
from urllib.parse import urlencode

import pytest

from sites import pool, statuses

ADMIN = "<Location /tpool-status>\nTPoolStatusAdmin On\n</Location>"


def post(site, headers=(), **fields):
    form = {"pool": "p", "nonce": site.status().get("nonce", ""), **fields}
    return site.get("/tpool-status", "POST", {
        "Content-Type": "application/x-www-form-urlencoded", **dict(headers)},
        urlencode(form).encode())


def setting(site, directive):
    detail = site.get("/tpool-status?json&detail&pool=p").json()["pools"][0]
    return next((row["value"], row["in_file"]) for row in detail["settings"]
                if row["directive"] == directive)


def test_changes_are_off_by_default(serve):
    site = serve(pool())
    assert "nonce" not in site.status()
    response = post(site, TPoolMaxThreads=2)
    assert response.status == 403 and "TPoolStatusAdmin" in response.text
    assert site.pool("p")["max_threads"] == 1


@pytest.mark.parametrize("mpm", ["event", "prefork"])
def test_raised_limit_starts_waiters_until_a_restart_undoes_it(
        serve, backend, mpm):
    site = serve(pool(queue=20), ADMIN, mpm=mpm,
                 threads=3 if mpm == "event" else 24)
    clients = site.flood(12)
    site.wait_pool("p", active=1, queued=11)
    assert post(site, {"Origin": "http://localhost"}, TPoolMaxThreads=10,
                TPoolQueueTimeout="1.5m").status == 303
    backend.wait_active(10)
    assert setting(site, "TPoolMaxThreads") == ("10", "1")
    assert ("pool p: changed from the status page: TPoolMaxThreads from 1 to "
            "10, TPoolQueueTimeout from 1min to 90s") in site.error_log()
    backend.open("g")
    assert statuses(clients) == [200] * 12
    site.hang_up()
    site.graceful()
    assert setting(site, "TPoolMaxThreads") == ("1", "1")
    assert "the restart undoes changes" in site.error_log()


def test_bad_changes_are_refused_whole_with_their_cause(serve):
    site = serve(pool(), ADMIN)
    for status, cause, headers, fields in [
            (403, "nonce", {}, {"nonce": ""}),
            (403, "nonce", {}, {"nonce": "0" * 36}),
            (403, "another site", {"Origin": "http://example.org"}, {}),
            (403, "another site", {"Origin": "http://localhost:1"}, {}),
            (403, "another site", {"Origin": "null"}, {}),
            (403, "another site", {"Referer": "http://example.org/"}, {}),
            (403, "another site", {"Sec-Fetch-Site": "cross-site"}, {}),
            (400, "no pool '<b>'", {}, {"pool": "<b>"}),
            (400, "from 0 to 100000", {}, {"TPoolQueueSize": "-1"}),
            (400, "room for", {}, {"TPoolQueueSize": "99999"}),
            (400, "without a restart", {}, {"TPoolCoreThreads": "1"}),
            (400, "action must be", {}, {"action": "stop"})]:
        response = post(site, headers, TPoolMaxThreads=2, **fields)
        assert response.status == status and cause in response.text
        assert response.headers["content-type"].startswith("text/plain")
    nonce = site.status()["nonce"]
    site.get(f"/tpool-status?pool=p&nonce={nonce}&TPoolMaxThreads=2")
    assert site.pool("p")["max_threads"] == 1


def test_pause_drain_and_resume(serve):
    site = serve(pool(), ADMIN)
    post(site, action="pause")
    waiter = site.enqueue()
    assert site.pool("p")["state"] == "paused"
    assert site.get("/tpool-status?health=p").status == 503
    post(site, action="drain")
    assert waiter.read().status == 200
    assert site.get("/p/file").status == 503
    assert site.get("/tpool-status?health=p").status == 503
    post(site, action="resume")
    assert site.get("/p/file").status == 200
    site.settle(completed=2, rejected=1, rejected_closed=1)
    assert site.get("/tpool-status?health=p").status == 200
