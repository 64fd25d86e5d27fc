"""Priorities, fair keys, adaptive order, overflow and dry run."""
import select

import pytest

from rig import wait_until
from sites import pool, statuses, use

mpms = pytest.mark.parametrize("mpm", ["event", "prefork"])
KEY = "TPoolFairKey %{req:X-Key}"


def order_at(backend):
    return [seen.target.split("/")[2].split("?")[0] for seen in backend.seen]


def enqueue(site, *names):
    """Each name's first letter is its key."""
    return [site.enqueue(f"/p/app/{name}", headers={"X-Key": name[0]})
            for name in names]


@mpms
def test_higher_priority_goes_first_and_the_lowest_is_dropped(
        serve, backend, mpm):
    site = serve(pool(queue=3, more="TPoolPriority Low \"%{req:X-Key} == 'c'\""
                      ), "<Location /p/app/pay>\nTPoolPriority 2\n</Location>",
                 mpm=mpm, children=2)
    site.occupy()
    crawler, *others = enqueue(site, "crawl", "browse1", "browse2")
    pay = site.connect().send("/p/app/pay")
    assert crawler.read().status == 503
    assert site.get("/p/app/browse3").status == 503
    backend.open("g")
    assert statuses([*others, pay]) == [200] * 3
    assert order_at(backend)[1:] == ["pay", "browse1", "browse2"]
    site.settle(completed=4, rejected=2, rejected_evicted=1)


@mpms
def test_keys_take_turns_and_the_greediest_makes_way(serve, backend, mpm):
    site = serve(pool(queue=5, more=KEY), mpm=mpm, children=2)
    site.occupy()
    clients = enqueue(site, "a1", "a2", "a3", "b1", "a4")
    clients.append(site.connect().send("/p/app/c1", headers={"X-Key": "c"}))
    assert clients.pop(4).read().status == 503
    site.wait_pool("p", keys=4)
    backend.open("g")
    responses = [client.read() for client in clients]
    assert not any("vary" in response.headers for response in responses)
    assert order_at(backend)[1:] == ["a1", "b1", "c1", "a2", "a3"]
    site.settle(completed=6, rejected=1, keys=0)


def test_fairness_holds_where_the_share_ends_the_queue(serve, backend):
    site = serve(pool(queue=100, more=KEY), mpm="prefork", threads=8)
    site.occupy()
    greedy = enqueue(site, *["a"] * 5)
    assert site.get("/p/app/", headers={"X-Key": "a"}).status == 503
    other = site.connect().send("/p/app/", headers={"X-Key": "b"})
    assert greedy.pop().read().status == 503
    backend.open("g")
    assert statuses([other, *greedy]) == [200] * 5


@mpms
def test_a_key_at_its_cap_waits_beside_free_places(serve, backend, mpm):
    site = serve(pool(threads=3, more="TPoolKeyMaxThreads 1"), KEY, mpm=mpm)
    clients = [site.connect().send("/p/app/?gate=g", headers={"X-Key": "a"})
               for _ in range(3)]
    site.wait_pool("p", active=1, queued=2)
    assert site.get("/p/file", headers={"X-Key": "b"}).status == 200
    backend.open("g")
    assert statuses(clients) == [200] * 3
    assert backend.peak == 1


@mpms
def test_standing_backlog_is_served_newest_first(serve, backend, mpm):
    site = serve(pool(more="TPoolQueueOrder adaptive"), mpm=mpm)
    site.occupy()
    clients = enqueue(site, "1", "2", "3")
    site.wait_pool("p", newest_first=1)
    site.graceful(pool(more="TPoolQueueOrder adaptive\nTPoolKeyMaxThreads 9"))
    backend.open("g")
    assert statuses(clients) == [200] * 3
    assert order_at(backend)[1] == "3"


def test_pool_is_chosen_by_an_expression(serve):
    site = serve(pool(), pool("gold"), '<Location /file>\n'
                 'TPoolUse "expr=%{req:X-Plan}" p\n</Location>')
    for plan in "gold", "GOLD", "unheard-of", "none":
        assert "vary" not in site.get("/file",
                                      headers={"X-Plan": plan}).headers
    site.settle("gold", completed=2)
    site.settle("p", completed=2)


@mpms
def test_overflow_goes_to_the_other_pool_and_obeys_it(serve, backend, mpm):
    site = serve(pool(queue=0, more="TPoolOverflow spare"),
                 pool("spare", queue=1, more="TPoolRejectStatus 429"),
                 "ErrorDocument 429 /p/file", mpm=mpm, threads=16)
    clients = site.occupy(2) + site.flood(1)
    site.wait_pool("spare", active=1, queued=1)
    refused = site.get("/p/app/")
    assert (refused.status, refused.text) == (429, "inside\n")
    backend.open("g")
    assert statuses(clients) == [200] * 3
    site.settle("p", completed=1, overflowed=3)
    site.settle("spare", completed=2, rejected=1)
    site.wait_logged("GET /p/app/ 429 spare")


def test_retry_after_grows_with_the_queue_and_varies(serve):
    site = serve(pool(queue=40))
    site.get("/p/app/?delay=0.25")
    site.settle(completed=1)
    site.flood(41)
    site.wait_pool("p", queued=40)
    told = [int(site.get("/p/file").headers["retry-after"]) for _ in range(20)]
    assert min(told) >= 5 and len(set(told)) >= 5


@mpms
def test_dry_run_limits_nothing_and_says_what_it_would_do(serve, backend, mpm):
    site = serve(pool(threads=2, queue=3, timeout="1ms", more="TPoolDryRun On"
                      ), use("p", "/"), mpm=mpm, threads=12)
    clients = site.occupy(10)
    site.wait_pool("p", active=10, would_wait=3, would_reject=5, available=1)
    assert "dry run, would have queued" in site.error_log()
    assert "dry run, would have rejected" in site.error_log()
    backend.open("g")
    assert statuses(clients) == [200] * 10
    site.settle(completed=10)


def test_self_sizing_limit_starts_at_the_maximum_and_leaves_it_under_load(
        serve, backend):
    site = serve(pool(threads=12, queue=100, more="TPoolAutoSize On\n"
                      "TPoolMinThreads 2"), children=2)
    assert site.pool("p")["limit"] == 12
    clients = site.flood(30)

    def has_fallen():
        """The backend serves one request at a time."""
        backend.release("g")
        sockets = [client.sock for client in clients]
        ready = select.select(sockets, [], [], 1)[0]
        for client in clients:
            if client.sock in ready:
                assert client.read().status == 200
                client.send("/p/app/?gate=g")
        return site.pool("p")["limit"] < 12
    wait_until(has_fallen, "a lower limit")
    assert "self-sized, up to 12" in site.get("/tpool-status").text
    backend.open("g")


def test_priority_and_keys_hold_over_http2(serve, backend):
    site = serve(pool(queue=4, more="TPoolFairKey %{QUERY_STRING}\n"
                      "TPoolRejectStatus 429\n"
                      "TPoolPriority High \"%{QUERY_STRING} == 'c'\""),
                 http2=True, children=2, threads=32)
    site.occupy()
    streams = {}
    for queued, name in enumerate(["a1", "a2", "a3", "b1", "c1"], 1):
        client = site.connect_h2()
        streams[name] = client, client.send(f"/p/app/{name}?{name[0]}")
        site.wait_pool("p", queued=min(queued, 4), arrived=queued + 1)
    backend.open("g")
    assert [client.read(stream).status for client, stream
            in streams.values()] == [200, 200, 429, 200, 200]
    assert order_at(backend)[1:] == ["c1", "a1", "b1", "a2"]


def test_a_key_s_cap_holds_across_children(serve, backend):
    site = serve(pool(threads=8, more=f"{KEY}\nTPoolKeyMaxThreads 2"),
                 mpm="prefork", threads=16)
    clients = site.flood(5)
    site.wait_pool("p", active=2, queued=3, keys=1)
    detail = site.get("/tpool-status?json&detail").json()["pools"][0]
    assert len(detail["children"]) == 5
    backend.open("g")
    assert statuses(clients) == [200] * 5 and backend.peak <= 2


def test_dry_run_blames_only_the_key_that_is_past_its_cap(serve, backend):
    site = serve(pool(threads=3, queue=2, more=f"{KEY}\nTPoolDryRun On\n"
                      "TPoolKeyMaxThreads 1"), threads=16, http2=True,
                 access_log="%U %{tpool-dry-run}n")
    client = site.connect_h2()
    streams = [client.send("/p/app/?gate=g") for _ in range(5)]
    site.wait_pool("p", active=5, would_wait=2, would_reject=2)
    assert site.get("/p/file", headers={"X-Key": "b"}).status == 200
    site.wait_logged("/p/file running")
    backend.open("g")
    assert {client.read(stream).status for stream in streams} == {200}
    # mod_http2 may not log an ended stream until its connection next stirs.
    client.close()
    site.wait_logged("/p/app/ full")


def test_page_shows_what_overload_does(serve):
    """An adaptive queue that overflowed would soon shed its one waiter."""
    site = serve(pool(queue=1, more=f"TPoolQueueOrder Adaptive\n{KEY}"),
                 pool("spill", queue=0, more="TPoolOverflow dry"),
                 use("spill", "/free/"),
                 pool("dry", queue=0, more="TPoolDryRun On"))
    site.occupy()
    enqueue(site, "a")
    site.occupy(4, "/free/?gate=g")
    site.wait_pool("p", newest_first=1)
    page, spill, dry = (site.get(f"/tpool-status?pool={name}").text
                        for name in ("p", "spill", "dry"))
    assert "the newest go first" in page and "or waiting 2" in page
    assert "<th>Overflowed</th><td>3</td>" in spill and "dry run" not in spill
    assert "limits nothing" in dry and "2 would have been refused" in dry


@pytest.mark.parametrize("config, message", [
    (pool(more="TPoolOverflow q") + pool("q", more="TPoolOverflow P"),
     "TPoolOverflow makes a cycle: q -> p -> q"),
    (pool(more="TPoolOverflow p"), "cycle: p -> p"),
    (pool(more="TPoolOverflow x"), "TPoolOverflow names the unknown pool 'x'"),
    (pool(more="TPoolRejectStatus 500"), "one of 503, 429"),
    (pool(more="TPoolMinThreads 2"), "from 1 to TPoolMaxThreads (1)"),
    (pool(more="TPoolPriority 5"), "from -4 to 4"),
    (pool(more="TPoolPriority 1 '=='"), "cannot parse"),
    (pool(more="TPoolFairKey REMOTE_ADDR"), "such as %{REMOTE_ADDR}"),
    (pool() + "TPoolUse expr=%{NO_SUCH}", "cannot parse"),
    (pool() + "TPoolUse p q", "takes one name")])
def test_mistake_is_reported_with_its_line(serve, config, message):
    site = serve(pool())
    site.configure(config)
    result = site.check_config()
    assert result.returncode and message in result.stdout
    assert "Syntax error on line" in result.stdout
