"""Ports, folders, processes and polling."""
import contextlib
import os
import random
import re
import resource
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections import deque
from pathlib import Path
from typing import Callable, Mapping, Optional, Sequence, TypeVar

import psutil  # type: ignore

HOST = "127.0.0.1"
PATIENCE = 15.0
"""Seconds after which anything that should be prompt counts as stuck."""

SOURCE = Path(__file__).resolve().parents[2]

T = TypeVar("T")
S = TypeVar("S", bound="Service")
_ports_given: set[int] = set()
_claims: deque[socket.socket] = deque()
CLAIMS_KEPT = 32


def wait_until(probe: Callable[[], T], what: object = "the condition",
               timeout: float = PATIENCE) -> T:
    """Return the first true value of `probe`; `what` may be a callable."""
    deadline = time.monotonic() + timeout
    pause = 0.002
    while not (value := probe()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for "
                               f"{what() if callable(what) else what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.03)
    return value


def find_installed(folder: str, pattern: str) -> Path:
    """A file of the system's, or of a package that bootstrap has unpacked."""
    for root in (Path("/"), SOURCE / ".unpacked"):
        if found := sorted((root / folder.lstrip("/")).glob(pattern)):
            return found[-1]
    raise FileNotFoundError(f"no {folder}/{pattern}: run ./bootstrap check")


def free_port() -> int:
    """A port below the ephemeral range, where no client socket can take it.

    Its server binds it only later. Until then the UDP port of that number is
    held, which keeps tests in other processes from choosing it too.
    """
    while True:
        port = random.SystemRandom().randrange(12000, 32000)
        with socket.socket() as probe, contextlib.suppress(OSError), \
                socket.socket(type=socket.SOCK_DGRAM) as claim:
            claim.bind((HOST, port))
            probe.bind((HOST, port))
            if port not in _ports_given:
                _ports_given.add(port)
                _claims.append(claim.dup())
                if len(_claims) > CLAIMS_KEPT:
                    _claims.popleft().close()
                return port


def allow_many_sockets() -> None:
    """Raise this process's soft limit on open files to the hard one."""
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


def shared_folder(prefix: str) -> Path:
    """A temporary folder that a server can read after it has dropped root."""
    path = Path(tempfile.mkdtemp(prefix=prefix))
    path.chmod(0o755)
    return path


def running(pid: int) -> bool:
    """Whether any thread of the process is left.

    The status is the main thread's. Others outlive it by a moment, in which
    they may still accept a connection.
    """
    try:
        process = psutil.Process(pid)
        return bool(process.status() != psutil.STATUS_ZOMBIE
                    or process.num_threads() > 1)
    except psutil.NoSuchProcess:
        return False


def descriptor_targets(pid: int) -> list[str]:
    """What each descriptor leads to: a path, or a name like "socket:[7]"."""
    targets = []
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            targets.append(os.readlink(link))
    return targets


class Daemon:
    """A server in a process group of its own, so that all of it can end."""

    def __init__(self, command: Sequence[str], log: Path,
                 env: Optional[Mapping[str, str]] = None) -> None:
        with log.open("ab") as out:
            self._process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=out, stderr=out,
                env=env, start_new_session=True)
        self.pid = self._process.pid

    def exited(self) -> bool:
        return self._process.poll() is not None

    def exit_status(self) -> Optional[int]:
        return self._process.poll()

    def send(self, number: signal.Signals) -> None:
        self._process.send_signal(number)

    def children(self) -> list[int]:
        return sorted(child.pid
                      for child in psutil.Process(self.pid).children()
                      if running(child.pid))

    def at_rest(self) -> bool:
        """Whether all threads, the children's too, slept at one moment."""
        try:
            before, after = self._thread_states(), self._thread_states()
        except (FileNotFoundError, ProcessLookupError):
            return False
        return before == after and all(state == "S" for state, *_ in after)

    def kill(self) -> None:
        """End whatever is left of the group."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        self._process.wait()

    def _thread_states(self) -> list[list[str]]:
        """Each thread's state, and how often it has left a processor."""
        return [re.findall(r"(?:State|ctxt_switches):\s+(\w+)",
                           (task / "status").read_text())
                for pid in [self.pid, *self.children()]
                for task in Path(f"/proc/{pid}/task").iterdir()]


class Service:
    """A daemon with a folder of its own. Both end with the `with` block."""

    def __init__(self, name: str) -> None:
        self.root = shared_folder(f"tpool-{name}-")
        self.log = self.root / f"{name}.log"

    def __enter__(self: S) -> S:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def launch(self, command: Sequence[str], ready: Callable[[], object],
               env: Optional[Mapping[str, str]] = None) -> None:
        """Start it, and wait until `ready` is true and raises no OSError."""
        def started() -> object:
            if self._daemon.exited():
                raise RuntimeError(
                    f"{command[0]} exited:\n{self.log.read_text()}")
            with contextlib.suppress(OSError):
                return ready()
            return False

        self._daemon = Daemon(command, self.log, {**os.environ, **(env or {})})
        try:
            wait_until(started, lambda: f"{command[0]} to start:\n"
                                        f"{self.log.read_text()}")
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._daemon.kill()
        shutil.rmtree(self.root)
