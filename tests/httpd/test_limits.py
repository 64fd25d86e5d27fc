"""How many requests run, how many wait, and for how long."""
import time

from rig import wait_until
from sites import OUTCOMES, in_parallel, pool, statuses, use


def test_threads_run_then_the_queue_fills_then_requests_are_refused(
        serve, backend):
    site = serve(pool(threads=3, queue=4))
    clients = site.occupy(3) + [site.enqueue("/p/app/") for _ in range(4)]
    assert site.get("/p/file").status == 503
    site.wait_pool("p", active=3, queued=4, rejected=1)
    backend.open("g")
    assert statuses(clients) == [200] * 7
    assert backend.peak == 3
    site.settle(completed=7, rejected=1)


def test_waiters_run_in_order_of_arrival(serve, backend):
    site = serve(pool())
    clients = site.occupy()
    clients += [site.enqueue(f"/p/app/?n={n}") for n in "01234567"]
    backend.open("g")
    assert statuses(clients) == [200] * 9
    assert [seen.query["n"] for seen in backend.seen[1:]] == list("01234567")


def test_no_queue_refuses_only_while_every_thread_is_busy(serve, backend):
    site = serve(pool(threads=2, queue=0))
    clients = site.occupy(2)
    assert site.get("/p/file").status == 503
    backend.open("g")
    assert statuses(clients) == [200, 200]
    site.settle(completed=2, rejected=1)
    assert site.get("/p/file").status == 200


def test_one_client_never_finds_its_own_last_request_in_the_way(serve):
    client = serve(pool(threads=1, queue=0)).connect()
    assert {client.request("/p/file").status for _ in range(90)} == {200}


def test_limits_hold_for_the_whole_server(serve, backend):
    site = serve(pool(threads=3, queue=20), children=4, threads=3)
    clients = site.flood(40)
    site.wait_pool("p", active=3, queued=20, rejected=17)
    backend.wait_active(3)
    backend.open("g")
    assert sorted(statuses(clients)) == [200] * 23 + [503] * 17
    assert backend.peak == 3
    site.settle(completed=23, rejected=17)


def test_a_freed_place_reaches_waiters_in_every_child(serve, backend):
    site = serve(pool(threads=2, queue=16), children=4, threads=3)

    def ask(_):
        return [site.get("/p/app/?delay=0.001").status for _ in range(20)]
    assert in_parallel(12, ask) == [[200] * 20] * 12
    assert backend.peak <= 2
    site.settle(completed=240)


def test_a_full_pool_leaves_another_alone(serve):
    site = serve(pool(queue=0), pool("q"), use("q", "/file"))
    site.occupy()
    assert site.get("/file").status == 200
    site.settle("q", completed=1)


def test_waiter_gets_its_503_at_its_deadline(serve, backend):
    site = serve(pool(timeout="300ms"))
    running = site.occupy()
    start = time.monotonic()
    response = site.get("/p/app/?late=1")
    assert time.monotonic() - start >= 0.29
    assert response.status == 503
    assert "retry-after" in response.headers
    assert b"</html>" in response.body
    site.wait_logged("GET /p/app/ 503 p")
    backend.open("g")
    assert statuses(running) == [200]
    site.settle(completed=1, timed_out=1)
    assert len(backend.seen) == 1


def test_timed_out_waiters_free_the_whole_queue(serve):
    site = serve(pool(queue=100, timeout="200ms"))
    site.occupy()
    for total in 100, 200:
        assert statuses(site.flood(100)) == [503] * 100
        site.wait_pool("p", queued=0, timed_out=total, rejected=0)


def test_queue_timeout_does_not_end_a_running_request(serve):
    site = serve(pool(timeout="100ms"))
    assert site.get("/p/app/?delay=0.3").status == 200


def test_deadline_and_turn_together_give_one_response(serve, backend):
    site = serve(pool(queue=16, timeout="5ms"), "MaxKeepAliveRequests 0")

    def ask(_):
        answers = []
        for _ in range(60):
            with site.connect() as client:
                answers.append(client.request(
                    "/p/app/?delay=0.004", headers={"Connection": "close"}
                ).status)
                assert client.read_to_end() == b""
        return answers
    answers = sum(in_parallel(4, ask), [])
    assert set(answers) == {200, 503}
    assert len(backend.seen) == answers.count(200)
    site.settle(completed=answers.count(200), timed_out=answers.count(503))


def test_idle_threads_end_down_to_the_core(serve, backend):
    site = serve(pool(threads=6,
                      more="TPoolCoreThreads 2\nTPoolIdleTimeout 100ms"))
    clients = site.occupy(6)
    site.wait_pool("p", threads=6)
    backend.open("g")
    assert statuses(clients) == [200] * 6
    site.wait_pool("p", threads=2)


def test_each_request_is_counted_under_one_outcome(serve):
    site = serve(pool(threads=2, queue=2, timeout="3ms"), children=2)
    in_parallel(8, lambda _: [site.get("/p/app/?delay=0.002")
                              for _ in range(30)])
    site.wait_pool("p", active=0, queued=0)
    wait_until(lambda: sum(map(site.pool("p").get, OUTCOMES)) == 240,
               lambda: f"240 outcomes in {site.pool('p')}")
