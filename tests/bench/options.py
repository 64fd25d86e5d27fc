"""What the command line tells every benchmark."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Options:
    short: bool
    only: list[str]
