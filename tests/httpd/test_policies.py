"""What happens to a request that finds the pool and its queue full."""
import pytest

from rig import pattern
from sites import pool, statuses


def test_abort_answers_503_with_retry_after(serve, backend):
    site = serve(pool(queue=0))
    site.occupy()
    response = site.get("/p/app/refused")
    assert response.status == 503
    assert int(response.headers["retry-after"]) >= 1
    site.wait_logged("GET /p/app/refused 503 p")
    assert len(backend.seen) == 1


@pytest.mark.parametrize("tls", [False, True])
def test_refused_upload_still_reads_its_503(serve, tls):
    site = serve(pool(queue=0), tls=tls)
    site.occupy()
    assert site.get("/p/app/", "POST", body=pattern(1 << 20),
                    tls=tls).status == 503


def test_refused_request_is_not_asked_for_its_body(serve):
    site = serve(pool(queue=0))
    site.occupy()
    assert site.get("/p/app/", "POST", {
        "Expect": "100-continue", "Content-Length": "9"}).status == 503


@pytest.mark.parametrize("settings", [
    dict(queue=0), dict(timeout="20ms")], ids=["refused", "timed out"])
@pytest.mark.parametrize("document, text", [
    ("/file", "outside\n"), ("/p/file", "inside\n"), ('"try later"',
                                                      "try later")])
def test_error_document_is_served_even_from_the_full_pool(
        serve, settings, document, text):
    site = serve(pool(**settings), f"ErrorDocument 503 {document}")
    site.occupy()
    response = site.get("/p/app/")
    assert (response.status, response.text) == (503, text)
    assert "retry-after" in response.headers
    figures = site.pool("p")
    assert figures["rejected"] + figures["timed_out"] == 1


def test_caller_runs_serves_the_overflow(serve):
    site = serve(pool(queue=0, policy="CallerRuns"))
    site.occupy()
    assert site.get("/p/file").text == "inside\n"
    site.wait_pool("p", active=1, completed=1, caller_runs=1, rejected=0)


def test_caller_runs_leaves_workers_for_the_rest(serve, backend):
    site = serve(pool(queue=0, policy="CallerRuns"), threads=8)
    clients = site.occupy() + site.flood(20)
    site.wait_held_or_refused(21)
    held = backend.active
    assert 1 < held <= 1 + 6
    assert site.get("/file").status == 200
    backend.open("g")
    assert sorted(statuses(clients)) == [200] * held + [503] * (21 - held)
    site.settle(completed=held, caller_runs=held - 1, rejected=21 - held)


@pytest.mark.parametrize("kept", [False, True])
def test_discard_closes_without_a_response_and_logs(serve, kept):
    site = serve(pool(queue=0, policy="Discard"))
    client = site.kept() if kept else site.connect()
    site.wait_pool("p", active=0)
    site.occupy()
    assert client.send("/p/dropped").read_to_end() == b""
    site.wait_logged("GET /p/dropped 503 p")
    site.wait_pool("p", rejected=1)


@pytest.mark.parametrize("children", [1, 4])
def test_discard_oldest_refuses_the_longest_waiter(serve, backend, children):
    site = serve(pool(queue=2, policy="DiscardOldest"), children=children)
    running = site.occupy()
    waiting = [site.enqueue(), site.enqueue()]
    for rejected in range(1, 9):
        waiting += site.flood(1, "/p/file")
        assert waiting.pop(0).read().status == 503
        site.wait_pool("p", queued=2, rejected=rejected)
    backend.open("g")
    assert statuses(running + waiting) == [200] * 3
    site.settle(completed=3, rejected=8)


def test_discard_oldest_without_a_queue_refuses_the_newcomer(serve):
    site = serve(pool(queue=0, policy="DiscardOldest"))
    site.occupy()
    assert site.get("/p/file").status == 503
