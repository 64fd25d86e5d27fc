"""What the command line tells every benchmark."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Options:
    short: bool
    only: list[str]
    charts: Path | None = None
