"""What a pool costs a fast request: the same files with and without one."""

import itertools
import sys
from dataclasses import dataclass

from rig import Httpd, pattern

from .load import Result, h2load, wrk
from .options import Options
from .report import Target, print_table, print_targets, spread

FILES = {"1 KB": 1 << 10, "1 MB": 1 << 20}
POOL = """
    <TPool files>
    </TPool>
    <Location /pooled>
        TPoolUse files
    </Location>"""


@dataclass(frozen=True)
class Case:
    file: str
    style: str
    tls: bool
    clients: int
    pooled: bool = True

    def __str__(self) -> str:
        return ", ".join([
            self.file, self.style, "TLS" if self.tls else "plain",
            "1 client" if self.clients == 1 else f"{self.clients} clients",
            *["no pool"] * (not self.pooled)])

    def measure(self, httpd: Httpd) -> Result:
        url = "/".join([httpd.tls_url if self.tls else httpd.url,
                        "pooled" if self.pooled else "other",
                        str(FILES[self.file])])
        if self.style == "HTTP/2":
            return h2load(url, self.clients, 1)
        return wrk(url, self.clients, 1, close=self.style == "close")


CASES = [
    *itertools.starmap(Case, itertools.product(
        FILES, ["keep-alive", "close"], [False, True], [1, 64])),
    *itertools.starmap(Case, itertools.product(
        FILES, ["HTTP/2"], [True], [1, 64])),
    *itertools.starmap(Case, itertools.product(
        ["1 KB"], ["keep-alive", "close"], [False], [1, 64], [False])),
]


def _server(pooled: bool) -> Httpd:
    httpd = Httpd(POOL if pooled else "", tpool=pooled, children=6,
                  threads=25, tls=True, http2=True)
    for folder, size in itertools.product(["pooled", "other"], FILES.values()):
        httpd.write(f"{folder}/{size}", pattern(size))
    return httpd


def _compare(case: Case, stock: Httpd, pooled: Httpd,
             rounds: int) -> tuple[list[Result], list[Result]]:
    """Alternate which server goes first, so that drift favours neither."""
    results: dict[Httpd, list[Result]] = {stock: [], pooled: []}
    for number in range(rounds):
        for httpd in (pooled, stock) if number % 2 else (stock, pooled):
            results[httpd].append(case.measure(httpd))
    return results[stock], results[pooled]


def run(options: Options) -> bool:
    cases = [case for case in CASES
             if all(text in str(case) for text in options.only)]
    if not cases:
        sys.exit("--only matches none of:\n" + "\n".join(map(str, CASES)))
    rounds = 1 if options.short else 5
    print(f"Requests/s in {len(cases)} cases, about "
          f"{2 * rounds * len(cases)} s in all...")
    rows = [("", "Stock httpd", "With mod_tpool", "Ratio", "Dropped")]
    refused = 0
    with _server(pooled=False) as stock, _server(pooled=True) as pooled:
        _compare(Case("1 KB", "keep-alive", True, 64), stock, pooled, 1)
        for case in cases:
            before, after = _compare(case, stock, pooled, rounds)
            refused += sum(result.refused for result in after)
            rows.append((
                str(case),
                spread([result.rate for result in before]),
                spread([result.rate for result in after]),
                spread([b.rate / a.rate for a, b in zip(before, after)],
                       ".2f"),
                " and ".join(str(sum(result.dropped for result in results))
                             for results in (before, after))))
        served = pooled.pool("files")["completed"]
    print_table(rows)
    # The warm-up alone is pooled, so this holds whatever --only selects.
    return print_targets([
        Target("Error statuses with mod_tpool", f"{refused:,}", "0",
               refused == 0),
        Target("Requests that the pool served", f"{served:,}", "some",
               served > 0),
    ])
