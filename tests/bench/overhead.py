"""What a pool costs a fast request: the same work with and without one."""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from rig import HAProxy, Httpd, pattern

from .load import Result, h2load, wrk
from .options import Options
from .report import Target, print_table, print_targets, spread

ROUNDS = 7
SHORT_ROUNDS = 3
FILES = {"1 KB": 1 << 10, "100 MB": 100 << 20}
SITE = """
MaxKeepAliveRequests 0
<Directory />
    Options FollowSymLinks
    AllowOverride None
</Directory>
<LocationMatch /empty$>
    SetHandler empty
</LocationMatch>
"""
POOL = """
<TPool files>
</TPool>
<Location /pooled>
    TPoolUse files
</Location>
"""
PROXY = """
defaults
    mode http
    timeout connect 5s
    timeout client 60s
    timeout server 60s
listen site
    bind "${BIND}" %s
    http-reuse always
    server httpd 127.0.0.1:%d maxconn 16
"""


@dataclass(frozen=True)
class Case:
    work: str
    style: str
    clients: int
    target: float
    tls: bool
    route: str = "pooled"
    rival: str = "event"

    def __str__(self) -> str:
        return ", ".join(filter(None, [
            self.work, self.style,
            "1 client" if self.clients == 1 else f"{self.clients} clients",
            {"other": "no pool", "kept": "no pool, kept"}.get(self.route),
            {"prefork": "prefork", "haproxy": "to HAProxy"}.get(self.rival),
            "TLS" if self.tls else "plain"]))

    def measure(self, server: Httpd | HAProxy) -> Result:
        url = server.url
        if self.tls:
            url = (server.tls_url if isinstance(server, Httpd)
                   else url.replace("http", "https"))
        name = str(FILES.get(self.work, "empty"))
        path = f"/pooled/{name}"
        if self.style == "HTTP/2":
            return h2load(url + path, self.clients, 1)
        url += path if self.route == "pooled" else f"/other/{name}"
        return wrk(url, self.clients, 1, close=self.style == "close",
                   sometimes=path if self.route == "kept" else None)


CASES = [case for tls in (False, True) for case in (
    Case("Empty", "keep-alive", 64, 1.5, tls),
    Case("Empty", "keep-alive", 64, 2, tls, rival="haproxy"),
    Case("1 KB", "keep-alive", 64, 1.2, tls),
    Case("1 KB", "close", 64, 0.9, tls),
    Case("1 KB", "keep-alive", 1, 0.95, tls),
    Case("100 MB", "keep-alive", 2, 0.95, tls),
    Case("1 KB", "HTTP/2", 64, 0.95, tls),
    Case("1 KB", "keep-alive", 8, 0.95, tls, rival="prefork"),
    Case("1 KB", "close", 64, 0.98, tls, "other"),
    Case("1 KB", "keep-alive", 64, 0.98, tls, "kept"))]


@contextlib.contextmanager
def _empty_module() -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(Path(__file__).with_name("mod_empty.c"), folder)
        subprocess.run([os.environ.get("APXS", "apxs"), "-c", "mod_empty.c"],
                       cwd=folder, check=True, capture_output=True)
        yield f"LoadModule empty_module {folder}/.libs/mod_empty.so\n"


def _server(case: Case, module: str, pooled: bool) -> Httpd:
    mpm = "prefork" if case.rival == "prefork" else "event"
    # With fewer workers than clients in a child, httpd drops idle connections.
    httpd = Httpd(module + SITE + POOL * pooled, tpool=pooled,
                  mpm=mpm, children=2, threads=75, tls=case.tls,
                  http2=case.style == "HTTP/2")
    if size := FILES.get(case.work):
        for folder in "pooled", "other":
            httpd.write(f"{folder}/{size}", pattern(1024) * (size >> 10))
    return httpd


def _compare(case: Case, module: str,
             rounds: int) -> tuple[list[Result], list[Result]]:
    """Alternate which server goes first, so that drift favours neither."""
    with contextlib.ExitStack() as stack:
        pooled = stack.enter_context(_server(case, module, pooled=True))
        stock = stack.enter_context(_server(case, module, pooled=False))
        rival: Httpd | HAProxy = stock
        if case.rival == "haproxy":
            tls = f"ssl crt {stock.root}/localhost.pem" * case.tls
            rival = stack.enter_context(HAProxy(PROXY % (tls, stock.port)))
        results: dict[Httpd | HAProxy, list[Result]] = {rival: [], pooled: []}
        for server in results:
            case.measure(server)
        for number in range(rounds):
            for server in sorted(results, key=id, reverse=number % 2 == 1):
                results[server].append(case.measure(server))
        if (pooled.pool("files")["completed"] > 0) == (case.route == "other"):
            raise RuntimeError(f"{case}: {pooled.pool('files')}")
    return results[rival], results[pooled]


def _ratios(before: list[Result], after: list[Result]) -> list[float]:
    return [b.rate / a.rate for a, b in zip(before, after)]


def _settle(case: Case, module: str,
            short: bool) -> tuple[list[Result], list[Result]]:
    """Pairs on both sides of the target call for two more sets."""
    if short:
        return _compare(case, module, SHORT_ROUNDS)
    before, after = _compare(case, module, ROUNDS)
    ratios = _ratios(before, after)
    for _ in range(2 if min(ratios) < case.target <= max(ratios) else 0):
        more_before, more_after = _compare(case, module, ROUNDS)
        before += more_before
        after += more_after
    return before, after


def run(options: Options) -> bool:
    cases = [case for case in CASES
             if all(text in str(case) for text in options.only)]
    if not cases:
        sys.exit("--only matches none of:\n" + "\n".join(map(str, CASES)))
    rounds = SHORT_ROUNDS if options.short else ROUNDS
    print(f"Requests/s in {len(cases)} cases, at least "
          f"{2 * (rounds + 1) * len(cases)} s in all...")
    rows = [("", "Without mod_tpool", "With it", "Dropped")]
    targets = []
    bars = []
    refused = 0
    with _empty_module() as module:
        for case in cases:
            before, after = _settle(case, module, options.short)
            ratios = _ratios(before, after)
            refused += sum(result.refused for result in after)
            rows.append((
                str(case), spread([result.rate for result in before]),
                spread([result.rate for result in after]),
                " and ".join(str(sum(result.dropped for result in results))
                             for results in (before, after))))
            targets.append(Target(str(case), spread(ratios, ".2f"),
                                  str(case.target),
                                  median(ratios) >= case.target))
            bars.append((str(case), median(ratios), case.target))
    print_table(rows)
    if options.charts:
        from .chart import draw_chart
        draw_chart(options.charts / "module.svg",
                   "Requests a second, with mod_tpool to without", bars)
    return print_targets([*targets, Target(
        "Error statuses with mod_tpool", f"{refused:,}", "0", refused == 0)])
