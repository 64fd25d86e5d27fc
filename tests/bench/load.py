"""Load from wrk (HTTP/1.1) and h2load (HTTP/2)."""

import json
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

SUMMARY_SCRIPT = Path(__file__).with_name("summary.lua")


@dataclass(frozen=True)
class Result:
    """What one run of a load generator saw.

    `refused` counts error statuses, and `dropped` broken connections.
    """

    requests: int
    seconds: float
    refused: int
    dropped: int
    p99_ms: float | None = None

    @property
    def errors(self) -> int:
        return self.refused + self.dropped

    @property
    def rate(self) -> float:
        return self.requests / self.seconds


def _output(*command: str) -> str:
    return subprocess.run(
        command, check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def wrk(url: str, clients: int, seconds: int, close: bool = False,
        sometimes: str | None = None) -> Result:
    """Fetch a URL over and over; `close` opens a connection for each.

    One request in twenty asks for the path `sometimes` instead.
    """
    output = _output(
        "wrk", "-t1", f"-c{clients}", f"-d{seconds}s", "--timeout=60s",
        f"--script={SUMMARY_SCRIPT}",
        *(["--header=Connection: close"] if close else []), url,
        *(["--", sometimes] if sometimes else []),
    )
    summary = json.loads(output.splitlines()[-1])
    return Result(
        summary["requests"],
        summary["micros"] / 1e6,
        summary["refused"],
        summary["dropped"],
        summary["p99_micros"] / 1e3 if summary["requests"] else None,
    )


def h2load(url: str, clients: int, seconds: int) -> Result:
    """Fetch a URL over HTTP/2, one stream at a time on each connection."""
    output = _output(
        "h2load", "--npn-list=h2", f"-c{clients}", f"-D{seconds}",
        "--warm-up-time=200ms", url,
    )
    counts = re.search(r"(\d+) succeeded, (\d+) failed, (\d+) errored", output)
    if not counts:
        raise RuntimeError(f"h2load printed no counts:\n{output}")
    succeeded, failed, dropped = map(int, counts.groups())
    return Result(succeeded, seconds, failed - dropped, dropped)
