"""A million pooled requests of mixed kinds must leave nothing behind."""

import contextlib
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import psutil  # type: ignore
from rig import Backend, Httpd, pattern, wait_until

from .hangups import hang_up
from .load import wrk
from .options import Options
from .report import Target, print_table, print_targets

THREADS = 16
QUEUE = 256
SLICE_SECONDS = 2
HANG_UP_CLIENTS = 4
# Allocators keep their high-water marks, so memory is never exactly level.
# A leak of 4 bytes a request is already past this.
RSS_SLACK = 4e6
# Lingering close holds a socket for 2 s after its client has gone.
SETTLE_SECONDS = 3


@dataclass(frozen=True)
class Footprint:
    """Of the parent and its children together."""

    pids: frozenset[int]
    rss: int
    descriptors: int


def _footprint(httpd: Httpd) -> Footprint:
    time.sleep(SETTLE_SECONDS)
    processes = [psutil.Process(pid) for pid in (httpd.pid, *httpd.children())]
    return Footprint(frozenset(p.pid for p in processes),
                     sum(p.memory_info().rss for p in processes),
                     sum(p.num_fds() for p in processes))


def _server(backend: Backend) -> Httpd:
    # A child has more workers than there are clients, because httpd drops idle
    # connections when all are busy.
    # A backend connection that is kept for reuse would count as a leak.
    httpd = Httpd(f"""
        <TPool mixed>
            TPoolMaxThreads {THREADS}
            TPoolQueueSize {QUEUE}
        </TPool>
        <Location /pooled>
            TPoolUse mixed
        </Location>
        ProxyPass /pooled/slow {backend.url} disablereuse=On""",
                  modules=["proxy", "proxy_http"], children=2, threads=75,
                  tls=True)
    httpd.write("pooled/1k", pattern(1 << 10))
    httpd.write("pooled/1m", pattern(1 << 20))
    return httpd


def _load(httpd: Httpd, requests: int, chance: random.Random) -> Counter[str]:
    """Run all kinds at once, until `requests` have had whole answers."""
    kinds = {
        "Keep-alive": (httpd.url, 24, False),
        "Connection: close": (httpd.url, 16, True),
        "TLS, keep-alive": (httpd.tls_url, 16, False),
        "TLS, Connection: close": (httpd.tls_url, 2, True),
    }
    counts: Counter[str] = Counter()
    with ThreadPoolExecutor(len(kinds) + HANG_UP_CLIENTS) as threads:
        while counts["Answered"] < requests and not counts["Failed"]:
            loads = {
                kind: threads.submit(wrk, f"{url}/pooled/1k", clients,
                                     SLICE_SECONDS, close)
                for kind, (url, clients, close) in kinds.items()}
            leavers = [
                threads.submit(hang_up, httpd, SLICE_SECONDS,
                               random.Random(chance.random()))
                for _ in range(HANG_UP_CLIENTS)]
            for kind, load in loads.items():
                result = load.result()
                counts[kind] += result.requests
                counts["Answered"] += result.requests
                counts["Failed"] += result.errors or not result.requests
            counts["Hung up"] += sum(leaver.result() for leaver in leavers)
    return counts


def _places_held(httpd: Httpd) -> int:
    """By the status page, once an idle pool has had time to empty."""
    with contextlib.suppress(TimeoutError):
        httpd.wait_pool("mixed", active=0, queued=0)
    pool = httpd.pool("mixed")
    return int(pool["active"] + pool["queued"])


def _places_usable(httpd: Httpd, backend: Backend, gate: str) -> int:
    """Fill every place at once, and count the requests that succeed."""
    with contextlib.ExitStack() as stack:
        clients = [
            stack.enter_context(httpd.connect()).send(
                f"/pooled/slow/?gate={gate}")
            for _ in range(THREADS + QUEUE)]
        with contextlib.suppress(TimeoutError):
            wait_until(lambda: backend.active >= THREADS
                       and httpd.pool("mixed")["queued"]
                       == len(clients) - backend.active, timeout=5)
        backend.open(gate)
        statuses = [client.read().status for client in clients]
    return statuses.count(200)


def run(options: Options) -> bool:
    requests = 200_000 if options.short else 1_000_000
    chance = random.Random(1)
    with Backend(record=False) as backend, _server(backend) as httpd:
        print("Warming up...")
        started = _footprint(httpd)
        _places_usable(httpd, backend, "first")
        # malloc's arenas take about a million requests to reach their size.
        warm_up = _load(httpd, requests, chance)
        warm = _footprint(httpd)
        completed = -httpd.pool("mixed")["completed"]

        print(f"Sending {requests:,} requests...")
        counts = _load(httpd, requests, chance)
        held = _places_held(httpd)
        end = _footprint(httpd)
        completed += httpd.pool("mixed")["completed"]
        usable = _places_usable(httpd, backend, "last")

        failed = counts.pop("Failed") + warm_up["Failed"]
        answered = counts.pop("Answered")
        lost = len(started.pids - end.pids)
        print_table([("", "Requests")]
                    + [(kind, f"{n:,}") for kind, n in counts.items()])
        return print_targets([
            Target("Answered", f"{answered:,}", f"{requests:,} or more",
                   answered >= requests),
            Target("Completed in the pool", f"{completed:,}",
                   "all of those", completed >= answered),
            Target("Failed", f"{failed:,}", "0", failed == 0),
            Target("Processes lost", str(lost), "0", lost == 0),
            Target("Places still held", str(held), "0", held == 0),
            Target("Places usable", str(usable), str(THREADS + QUEUE),
                   usable == THREADS + QUEUE),
            Target("Resident memory",
                   f"{warm.rss / 1e6:.1f} to {end.rss / 1e6:.1f} MB",
                   f"level, within {RSS_SLACK / 1e6:.0f} MB",
                   end.rss - warm.rss < RSS_SLACK),
            Target("Descriptors", f"{warm.descriptors} to {end.descriptors}",
                   "no more", end.descriptors <= warm.descriptors),
        ])
