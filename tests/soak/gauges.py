"""What a server's processes hold, and whether that grows."""
import re
from collections.abc import Sequence
from pathlib import Path
from statistics import median_low

import psutil  # type: ignore

from bench.report import Target
from rig import wait_until
from rig.system import descriptor_targets

from .server import Server

Reading = dict[str, int]


def _kilobytes(pid: int, name: str) -> int:
    text = Path(f"/proc/{pid}/status").read_text()
    return int(re.findall(rf"{name}:\s*(\d+)", text)[0])


def _sockets(pid: int) -> set[str]:
    return {name for name in descriptor_targets(pid)
            if name.startswith("socket:")}


def read_children(server: Server) -> Reading:
    """Without the threads that serve connections: any burst adds to them for a
    minute, and the audit has seen that none is stuck."""
    pids = server.children()
    wait_until(lambda: all(pool["threads"] <= len(pids)
                           for pool in server.status()["pools"]),
               f"the pools on {server.mpm} to shrink to their core threads")
    serving = server.status()["connections"]["threads"]
    listeners = _sockets(server.pid)
    # A connection is closed only after its client has the answer. mod_http2
    # keeps one unconnected socket.
    wait_until(lambda: all(len(_sockets(pid) - listeners) <= server.http2
                           for pid in pids),
               f"the children on {server.mpm} to close their connections")
    reading = read(pids)
    reading["threads"] -= serving
    return reading


def read(pids: Sequence[int]) -> Reading:
    """The sums over these processes."""
    processes = [psutil.Process(pid) for pid in pids]
    return {
        "memory, KB": sum(_kilobytes(pid, "RssAnon") for pid in pids),
        "descriptors": sum(process.num_fds() for process in processes),
        "threads": sum(process.num_threads() for process in processes),
        "shared memory, KB": sum(
            area.size for process in processes
            for area in process.memory_maps(grouped=False)
            if area.perms.endswith("s")) // 1024}


def judge(whose: str, readings: Sequence[Reading],
          slack: Reading) -> list[Target]:
    """Compares the last third with the middle one: the first is a warm-up."""
    third = len(readings) // 3
    targets = []
    for name in readings[0]:
        values = [reading[name] for reading in readings]
        before = max(values[third:-third])
        after = median_low(values[-third:])
        most = before + slack.get(name, 0)
        targets.append(Target(f"{whose}: {name}", f"{before:,} to {after:,}",
                              f"at most {most:,}", after <= most))
    return targets
