"""How benchmarks print their figures."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median


@dataclass(frozen=True)
class Target:
    """A measured figure beside what it should be."""

    name: str
    measured: str
    wanted: str
    met: bool


def spread(values: Sequence[float], form: str = ",.0f") -> str:
    """The median, with the lowest and highest value if they differ."""
    text = format(median(values), form)
    if min(values) == max(values):
        return text
    return f"{text} ({min(values):{form}} to {max(values):{form}})"


def print_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows)]
    print()
    for row in rows:
        print("   ".join(map(str.ljust, row, widths)).rstrip())


def print_targets(targets: Sequence[Target]) -> bool:
    """Returns whether all were met."""
    print_table(
        [("", "Measured", "Target", "")]
        + [
            (t.name, t.measured, t.wanted, "met" if t.met else "MISSED")
            for t in targets
        ]
    )
    return all(target.met for target in targets)
