"""Slow senders and readers beside prompt requests, and what buffering costs
a fast client."""

import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass

import psutil  # type: ignore

from rig import Httpd, encode_request, pattern

from .load import wrk
from .options import Options
from .report import Target, print_table, print_targets, spread

CROWD = 200
ARRIVAL_SECONDS = 2
BODY = pattern(1 << 20)
UPLOAD = encode_request("POST", "/app/1k", body=BODY)
TICK = 0.5
SENT_PER_TICK = 1 << 10
READ_PER_TICK = 16 << 10
PROBE_INTERVAL = 0.02
PROMPT = 1.0

# Loopback's own buffers would swallow a whole response.
SMALL_BUFFERS = "SendBufferSize 16384"
RECEIVE_BUFFER = 32 << 10

POOL = "<TPool site>\nTPoolBuffering {}\n</TPool>\nTPoolUse site"
STOCK, OFF, ON = "Stock httpd", "TPoolBuffering Off", "Default pool"
SERVERS = {STOCK: "", OFF: POOL.format("Off"), ON: POOL.format("On")}


@dataclass(frozen=True)
class Outcome:
    probes: int
    prompt: list[float]
    """The seconds that each probe took, of those answered in time."""
    whole: int
    """Slow clients that got their whole answer."""


def _server(name: str, origin: Httpd, more: str = "") -> Httpd:
    httpd = Httpd(f"ProxyPass /app/ {origin.url}/\n{SERVERS[name]}\n{more}",
                  modules=["proxy", "proxy_http", "reqtimeout"], tls=True,
                  tpool=name != STOCK, children=6, threads=25)
    httpd.write("1k", BODY[:1024])
    return httpd


def _trickle(httpd: Httpd, hurry: threading.Event) -> bool:
    with httpd.connect() as client:
        sent = 0
        while not sent or not hurry.wait(TICK):
            client.sock.sendall(UPLOAD[sent:sent + SENT_PER_TICK])
            sent += SENT_PER_TICK
        client.sock.sendall(UPLOAD[sent:])
        return client.read().status == 200


def _sip(httpd: Httpd, hurry: threading.Event) -> bool:
    with httpd.connect(tls=True, receive_buffer=RECEIVE_BUFFER) as client:
        if client.send("/app/1m").read_head().status != 200:
            return False
        body = b""
        while not hurry.wait(TICK):
            body += client.read_bytes(READ_PER_TICK)
        return body + client.read_bytes(len(BODY) - len(body)) == BODY


def _probe(httpd: Httpd) -> float:
    start = time.monotonic()
    try:
        with httpd.connect(timeout=PROMPT) as client:
            answered = client.request("/app/1k").status == 200
    except OSError:
        answered = False
    return time.monotonic() - start if answered else float("inf")


def _besiege(httpd: Httpd, seconds: int) -> Outcome:
    """Probes go on from the first slow client's arrival."""
    hurry = threading.Event()
    slow: list[Future[bool]] = []
    probes: list[Future[float]] = []
    with ThreadPoolExecutor(4 * CROWD) as threads:
        start = time.monotonic()
        try:
            for step in range(int(seconds / PROBE_INTERVAL)):
                due = step * PROBE_INTERVAL
                time.sleep(max(0, start + due - time.monotonic()))
                while len(slow) < 2 * CROWD * min(1, due / ARRIVAL_SECONDS):
                    slow += [threads.submit(client, httpd, hurry)
                             for client in (_trickle, _sip)]
                probes.append(threads.submit(_probe, httpd))
            times = [probe.result() for probe in probes]
        finally:
            hurry.set()
    return Outcome(
        len(times), sorted(taken for taken in times if taken < PROMPT),
        sum(not client.exception() and client.result() for client in slow))


def _milliseconds(times: list[float], share: float) -> str:
    return f"{times[int(share * (len(times) - 1))] * 1e3:.1f}" if times else ""


def _slow_clients(origin: Httpd, options: Options) -> list[Target]:
    outcomes = {}
    for name in SERVERS:
        with _server(name, origin, SMALL_BUFFERS) as httpd:
            outcomes[name] = _besiege(httpd, 4 if options.short else 8)
    print_table([("", "Answered within 1 s", "Their median, ms", "p99",
                  "Longest", "Slow clients served")] + [
        (name, f"{len(seen.prompt)} of {seen.probes}",
         *(_milliseconds(seen.prompt, share) for share in (0.5, 0.99, 1)),
         str(seen.whole)) for name, seen in outcomes.items()])
    ours = outcomes[ON]
    return [Target("Other requests answered within 1 s", str(len(ours.prompt)),
                   str(ours.probes), len(ours.prompt) == ours.probes),
            Target("Slow clients served", str(ours.whole), str(2 * CROWD),
                   ours.whole == 2 * CROWD)]


def _written(httpd: Httpd) -> int:
    """Linux counts what is written to files here, but not what is sent."""
    return sum(psutil.Process(pid).io_counters().write_chars
               for pid in httpd.children())


def _fast_clients(origin: Httpd, options: Options) -> None:
    large = BODY * 100
    origin.write("100m", large)
    rows = [("A fast client", "Rate, On / Off", "Written to disk")]
    with ExitStack() as stack:
        on, off = (stack.enter_context(_server(name, origin))
                   for name in (ON, OFF))
        for httpd in on, off:
            httpd.write("100m", large)
        for _ in range(20):
            on.get("/1k")
            off.get("/1k")
        ratios = [wrk(on.url + "/1k", 8, 1).rate
                  / wrk(off.url + "/1k", 8, 1).rate
                  for _ in range(1 if options.short else 3)]
        rows.append(("1 KB file", spread(ratios, ".2f"), ""))
        for name, target, tls in [("file", "/100m", False),
                                  ("file, TLS", "/100m", True),
                                  ("proxied", "/app/100m", False)]:
            before = _written(on)
            ratios = [_download(off, target, tls) / _download(on, target, tls)
                      for _ in range(3 if options.short else 15)]
            share = (_written(on) - before) / len(large) / len(ratios)
            rows.append((f"100 MB {name}", spread(ratios, ".2f"),
                         f"{share:.1%}"))
    print_table(rows)


def _download(httpd: Httpd, target: str, tls: bool) -> float:
    with httpd.connect(tls) as client:
        start = time.monotonic()
        head = client.send(target).read_head()
        for _ in range(int(head.headers["content-length"]) >> 18):
            client.read_bytes(1 << 18)
        return time.monotonic() - start


def run(options: Options) -> bool:
    with Httpd(tpool=False, children=4, threads=64) as origin:
        origin.write("1k", BODY[:1024])
        origin.write("1m", BODY)
        _fast_clients(origin, options)
        return print_targets(_slow_clients(origin, options))
