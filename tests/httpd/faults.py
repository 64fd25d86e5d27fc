"""Steers faults.c, which fails chosen calls inside a real httpd."""
import mmap
import struct
import subprocess
from pathlib import Path

PLAN = struct.Struct("112s3I")
FOREVER = 2**32 - 1


def build(folder: Path) -> Path:
    library = folder / "faults.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-O1", "-Wall", "-Werror", "-o",
                    library, Path(__file__).with_suffix(".c")], check=True)
    return library


class Faults:
    """Give `env` to the server."""

    def __init__(self, library: Path, folder: Path) -> None:
        path = folder / "plan"
        path.write_bytes(bytes(PLAN.size))
        with path.open("r+b") as file:
            self._plan = mmap.mmap(file.fileno(), PLAN.size)
        self.env = {"LD_PRELOAD": str(library), "FAULTS": str(path)}

    def fail(self, names: str, number: int, lasting: bool = False) -> None:
        """Fail that call, counted from now; if `lasting`, all later ones."""
        self._plan[:] = PLAN.pack(f"{names} ".encode(), number,
                                  FOREVER if lasting else number, 0)

    def heal(self) -> bool:
        """Returns whether a call has failed."""
        _, first, _, calls = PLAN.unpack(self._plan)
        self._plan[:] = bytes(PLAN.size)
        return bool(calls >= first)
