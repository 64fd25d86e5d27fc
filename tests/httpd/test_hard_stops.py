"""A child that is stopped hard, whatever it is doing, exits cleanly."""
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from soak.server import Server
from soak.visitor import Visitor


@pytest.mark.parametrize("mpm", ["event", "worker"])
def test_hard_restarts_under_mixed_load_crash_no_child(backend, mpm):
    stop = threading.Event()
    with Server(mpm, backend) as server, ThreadPoolExecutor(24) as threads:
        runs = [threads.submit(Visitor(server, str(seed)).run, stop, True)
                for seed in range(24)]
        try:
            for _ in range(12):
                server.status()
                time.sleep(random.uniform(0, 0.2))
                server.restart()
        finally:
            stop.set()
        assert any(visit.status == 200
                   for run in runs for visit in run.result())
        server.wait_pool("quick", active=0, queued=0)
