"""The sizing advice on the status page."""
import pytest

from rig import wait_until
from sites import pool

ENDLESS = "MaxKeepAliveRequests 0"


def advice(site):
    page = site.get("/tpool-status?json&detail&pool=p")
    return page.json()["pools"][0]["advice"]


def advice_under_load(site, clients):
    """Each client asks again as soon as it is answered."""
    target = "/p/app/?delay=0.02"
    waiting = site.flood(clients, target)

    def advised():
        for _ in range(clients):
            client = waiting.pop(0)
            assert client.read().status == 200
            waiting.append(client.send(target))
        return advice(site)["kind"] != "unknown"
    wait_until(advised, "advice")
    given = advice(site)
    for client in waiting:
        client.read()
    return given


def test_idle_pool_has_too_little_data(serve):
    given = advice(serve(pool(threads=3, queue=7)))
    assert "too little data" in given.pop("reason")
    assert given == {"kind": "unknown", "lines": "", "max_threads": 3,
                     "queue_size": 7}


def test_pasted_lines_give_the_advised_size(serve):
    site = serve(pool(threads=1, queue=50), ENDLESS)
    given = advice_under_load(site, 8)
    # A client can ask again before its last request has left the pool.
    assert given["kind"] == "grow" and 2 <= given["max_threads"] <= 9
    assert f"needs {given['max_threads']} threads" in given["reason"]
    site.hang_up()
    site.graceful(f"<TPool p>\n{given['lines']}</TPool>")
    site.wait_pool("p", max_threads=given["max_threads"],
                   queue_size=given["queue_size"])


def test_dry_run_advises_a_size_for_the_traffic_that_it_let_by(serve):
    site = serve(pool(threads=1, more="TPoolDryRun On"), ENDLESS, threads=16)
    given = advice_under_load(site, 8)
    assert given["kind"] == "grow" and 2 <= given["max_threads"] <= 16
    site.wait_pool("p", active=0)

    def page_and_its_lines():
        """The advice moves as each second ends."""
        lines = advice(site)["lines"]
        page = site.get("/tpool-status").text
        return advice(site)["lines"] == lines and (page, lines)
    page, lines = wait_until(page_and_its_lines, "the advice to hold still")
    assert lines and lines in page


@pytest.mark.parametrize("mpm", ["prefork", "worker"])
def test_advice_fits_the_share_of_workers(serve, mpm):
    site = serve(pool(threads=1, queue=50), ENDLESS, mpm=mpm, threads=16)
    given = advice_under_load(site, 8)
    assert given["max_threads"] + given["queue_size"] == 12
