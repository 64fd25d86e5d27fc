"""Checks the clients, the access log and the counters against each other."""
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Optional

from .server import OVERFLOW, POOLS, Server
from .visitor import Visit

REASONS = ("full", "discarded", "evicted", "shed", "no_share", "closed",
           "no_thread")
COUNTERS = {**{name: name for name in ("completed", "timed_out", "abandoned",
                                       "overflowed", "lost")},
            **{reason: f"rejected_{reason}" for reason in REASONS}}
LINE = re.compile(r"(\d+) (\d+) (\S+) (\S+) \?id=(\d+)")

# A request is logged after its client has the answer, but within this time.
LOGGING_SECONDS = 1.0


@dataclass(frozen=True)
class Death:
    """A child was killed, or with no `pid` all were stopped hard."""

    pid: Optional[int]
    began: float
    ended: float


@dataclass(frozen=True)
class Entry:
    pid: int
    status: int
    pool: str
    outcome: str


def _may_have_died(visit: Visit, entry: Optional[Entry],
                   deaths: Sequence[Death]) -> bool:
    return any(visit.began <= death.ended
               and (visit.deserted
                    or visit.ended + LOGGING_SECONDS >= death.began)
               and (not entry or death.pid in (None, entry.pid))
               for death in deaths)


def _may_be_redone(visit: Visit) -> bool:
    """If a response fails before its head is sent, mod_http2 makes up a second
    request to carry a 500, and that is logged too."""
    return visit.manner == "multiplex" and (visit.resource == "frail"
                                            or visit.deserted
                                            or visit.at_risk)


def _objection(visit: Visit, entry: Optional[Entry]) -> str:
    """What is wrong with a request whose child has lived."""
    if visit.deserted:
        return ""
    if isinstance(visit.error, TimeoutError):
        return "it hung"
    if not entry:
        return "" if visit.error and visit.reused else "it is not in the log"
    if entry.pool not in (visit.place.replace("none", "-"),
                          OVERFLOW.get(visit.place)):
        return "it ran in the wrong pool"
    ran = entry.outcome in ("completed", "-")
    if visit.error:
        return ("" if entry.outcome == "discarded" or visit.at_risk
                or ran and visit.resource == "frail" else "it has no answer")
    if ran and visit.status == 500 and _may_be_redone(visit):
        return ""
    # mod_proxy logs a tunnel's status as it pleases.
    if visit.status != entry.status and visit.status != 101:
        return "the log has another status"
    expected = ((503,) if not ran else
                (200, 502, 503, 504) if visit.resource == "frail"
                else (200, 101))
    return "" if visit.status in expected else "its status belies its outcome"


class Books:
    """Audits one round at a time, while the server is at rest."""

    def __init__(self, server: Server) -> None:
        self.totals: Counter[str] = Counter()
        self._log = server.root / "access.log"
        self._offset = 0
        self._counted: Counter[tuple[str, str]] = Counter()
        self._visits: dict[int, Visit] = {}
        self._entries: dict[int, Entry] = {}
        self._deaths: Sequence[Death] = ()
        self._repeats: list[int] = []

    def open(self, visits: Sequence[Visit], deaths: Sequence[Death]) -> None:
        self._visits = {visit.number: visit for visit in visits}
        self._entries = {}
        self._deaths = deaths

    def objections(self, status: Any) -> list[str]:
        self._read_log()
        return [*(f"request {number} is logged twice, or was never sent"
                  for number in self._repeats),
                *self._check_visits(), *self._check_counters(status)]

    def close(self, status: Any) -> None:
        counted = _counters(status)
        for (_, outcome), count in (counted - self._counted).items():
            self.totals[outcome] += count
        self._counted = counted
        self.totals["requests"] += len(self._visits)
        for number, visit in self._visits.items():
            entry = self._entries.get(number)
            if _objection(visit, entry):
                self.totals["excused"] += 1
            elif visit.error and not (entry and entry.outcome == "discarded"):
                self.totals["cut" if entry else "unread"] += 1

    def _read_log(self) -> None:
        with self._log.open("rb") as log:
            log.seek(self._offset)
            text = log.read()
        text = text[:text.rfind(b"\n") + 1]
        self._offset += len(text)
        for pid, status, pool, outcome, digits in LINE.findall(text.decode()):
            number = int(digits)
            visit = self._visits.get(number)
            again = number in self._entries
            if not visit or again and not _may_be_redone(visit):
                self._repeats.append(number)
            elif not again or pool != "-":
                self._entries[number] = Entry(int(pid), int(status), pool,
                                              outcome)

    def _check_visits(self) -> Iterator[str]:
        for number, visit in self._visits.items():
            entry = self._entries.get(number)
            objection = _objection(visit, entry)
            died = (_may_have_died(visit, entry, self._deaths)
                    and not isinstance(visit.error, TimeoutError))
            if objection and not died:
                yield f"{objection}: {visit} {entry}"
            elif not (visit.intact or died or visit.resource == "frail"):
                yield f"its body is wrong: {visit} {entry}"

    def _check_counters(self, status: Any) -> Iterator[str]:
        for pool in status["pools"]:
            if pool["arrived"] != sum(map(pool.get, COUNTERS.values())):
                yield f"arrivals and outcomes differ: {pool}"
        logged: Counter[tuple[str, str]] = Counter()
        unlogged = 0
        for number, visit in self._visits.items():
            entry = self._entries.get(number)
            if entry and entry.outcome != "-":
                logged[entry.pool, entry.outcome] += 1
                logged[visit.place, "overflowed"] += entry.pool != visit.place
            elif not entry and _may_have_died(visit, None, self._deaths):
                unlogged += 1 + (visit.place in OVERFLOW)
        counted = _counters(status)
        counted.subtract(self._counted)
        if logged - counted or (counted - logged).total() > unlogged:
            yield (f"only logged: {dict(logged - counted)}; only counted: "
                   f"{dict(counted - logged)}; {unlogged} may have died")


def _counters(status: Any) -> Counter[tuple[str, str]]:
    return Counter({(pool["name"], outcome): pool[key]
                    for pool in status["pools"] if pool["name"] in POOLS
                    for outcome, key in COUNTERS.items()})
