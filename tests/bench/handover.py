"""How soon a place that one child frees starts a waiter in another.

The benchmark is the backend of a pool of one. It times from its answer to the
running request until the waiter connects, so the figure also holds the end of
one proxied request and the start of the next.
"""

import socket
import time
from statistics import median, quantiles

from rig import Httpd
from rig.system import HOST, PATIENCE

from .options import Options
from .report import Target, print_table, print_targets, spread

MOST_MS = 1.0
ANSWER = b"HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n"
CLOSE = {"Connection": "close"}

# Long enough for every thread to stop spinning, and sleep.
LULL = 0.01


def _server(mpm: str, port: int) -> Httpd:
    return Httpd(f"""
        <TPool one>
            TPoolMaxThreads 1
        </TPool>
        <Location /app>
            ProxyPass http://{HOST}:{port}
            TPoolUse one
        </Location>""", modules=["proxy", "proxy_http"], mpm=mpm, children=4,
                 threads=4)


def _are_apart(httpd: Httpd) -> bool:
    """Whether the running request and the waiter are in different children."""
    pool = httpd.get("/tpool-status?json&detail").json()["pools"][0]
    return not any(child["active"] and child["queued"]
                   for child in pool["children"])


def _hand_over(httpd: Httpd, backend: socket.socket) -> float | None:
    """Milliseconds, or None if one child had both requests."""
    with httpd.connect() as holder, httpd.connect() as waiter:
        holder.send("/app", headers=CLOSE)
        with backend.accept()[0] as first:
            first.recv(4096)
            waiter.send("/app", headers=CLOSE)
            httpd.wait_pool("one", queued=1)
            apart = _are_apart(httpd)
            time.sleep(LULL * apart)
            start = time.perf_counter()
            first.sendall(ANSWER)
            with backend.accept()[0] as second:
                elapsed = time.perf_counter() - start
                second.recv(4096)
                second.sendall(ANSWER)
        if {holder.read().status, waiter.read().status} != {204}:
            raise RuntimeError(f"a request failed:\n{httpd.error_log()}")
    return elapsed * 1e3 if apart else None


def _measure(mpm: str, count: int) -> list[float]:
    times: list[float] = []
    with socket.create_server((HOST, 0)) as backend, \
            _server(mpm, backend.getsockname()[1]) as httpd:
        backend.settimeout(PATIENCE)
        for _ in range(count * 50):
            if (elapsed := _hand_over(httpd, backend)) is not None:
                times.append(elapsed)
            if len(times) == count:
                return times
    raise RuntimeError(f"on {mpm}, one child took nearly every request")


def run(options: Options) -> bool:
    times = {mpm: _measure(mpm, 40 if options.short else 200)
             for mpm in ("event", "prefork")}
    print_table([("", "Milliseconds", "p95")] + [
        (mpm, spread(values, ".2f"), f"{quantiles(values, n=20)[-1]:.2f}")
        for mpm, values in times.items()])
    return print_targets([
        Target(f"Median on {mpm}", f"{median(values):.2f} ms",
               f"{MOST_MS:.0f} ms", median(values) <= MOST_MS)
        for mpm, values in times.items()])
