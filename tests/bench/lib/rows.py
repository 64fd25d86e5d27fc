"""What the library's benchmark measures, against whom, and to what target."""

from dataclasses import dataclass, replace

QUEUE_SIZE = 65536


@dataclass(frozen=True)
class Contender:
    name: str
    key: str
    in_java: bool = False
    # Only a rival's figure can be the one to beat.
    is_rival: bool = True
    # Goes before the name of the row's work.
    prefix: str = ""


@dataclass(frozen=True)
class Row:
    title: str
    unit: str
    work: str
    others: tuple[Contender, ...]
    # How many times better than the best rival; or, if `absolute`, a figure.
    target: float
    absolute: bool = False
    lower_is_better: bool = False
    producers: int = 1
    workers: int = 2
    items: int = QUEUE_SIZE
    # Each sample needs a new process.
    fresh: bool = False


def shown(*contenders: Contender) -> tuple[Contender, ...]:
    return tuple(replace(each, is_rival=False) for each in contenders)


def java(name: str) -> tuple[Contender, ...]:
    return (Contender(name, "linked", in_java=True),)


SUBJECT = Contender("libtpool", "tpool", is_rival=False)
ARRAY = Contender("ThreadPoolExecutor, array", "array", in_java=True)
LINKED = Contender("ThreadPoolExecutor, linked", "linked", in_java=True)
FORK_JOIN = Contender("ForkJoinPool", "fork-join", in_java=True)
TASK_GROUP = Contender("oneTBB task_group", "tbb-group")
BARE = Contender("bare threads", "tpool", prefix="bare-")
POOLS = (
    ARRAY, LINKED, FORK_JOIN,
    Contender("apr_thread_pool", "apr"),
    Contender("GThreadPool", "glib"),
    Contender("oneTBB", "tbb"),
    Contender("Boost.Asio", "asio"),
    Contender("libuv", "uv"),
)

FEATURES = [
    ("Unbounded queue", "unbounded", (LINKED, FORK_JOIN)),
    ("Priority queue", "priority", java("PriorityBlockingQueue")),
    ("Cancelled futures", "cancel", (LINKED,)),
    ("Cancelled timers", "timers-cancel", java("ScheduledThreadPoolExecutor")),
    ("Timers that run", "timers-run", java("ScheduledThreadPoolExecutor")),
    ("Inline chain", "chain-inline", java("CompletableFuture")),
    ("Pooled chain", "chain-pooled", (ARRAY, LINKED, FORK_JOIN)),
    ("Budget", "budget", java("Semaphore and queue")),
    ("Budget with times", "timed-budget", java("Lock and timed queue")),
]

WAITS = [
    ("Submit, add a step and wait", "wait-step"),
    ("Submit and take a completion", "wait-completion"),
    ("Invoke all of four", "wait-all"),
    ("Invoke any of four", "wait-any"),
]

ROWS = [
    Row("Empty tasks, 1 producer, 2 workers", "M/s", "empty",
        (*POOLS, TASK_GROUP), 3),
    Row("Empty tasks, 4 producers, 8 workers", "M/s", "empty",
        (*POOLS, TASK_GROUP), 2, producers=4, workers=8),
    Row("Submit and wait, median", "us", "round-trip", POOLS, 5,
        lower_is_better=True),
    Row("Batches of 1,000 futures of 1 us", "M/s", "batches",
        (*POOLS, *shown(TASK_GROUP)), 1.3),
    Row("1 ms sleeps, 50,000 a second: CPU", "us", "paced",
        (*POOLS, *shown(BARE)), 2, lower_is_better=True, workers=256),
    Row("1 ms sleeps, saturated", "k/s", "saturated", (BARE, *shown(*POOLS)),
        0.98, workers=256),
    Row("1,000 tasks a second: CPU", "us", "sparse", POOLS, 1 / 1.1,
        lower_is_better=True),
    Row("Memory per queued task", "bytes", "memory", POOLS, 32, absolute=True,
        lower_is_better=True, items=1_000_000, fresh=True),
    *(Row(f"{title}, {size}", "M/s", work, rivals, 2, items=items)
      for title, work, rivals in FEATURES
      for size, items in (("a thousand", 1000), ("a million", 1_000_000))),
    *(Row(title, "us", work, (ARRAY, LINKED, FORK_JOIN), 2,
          lower_is_better=True) for title, work in WAITS),
    Row("Direct hand-off, blocking", "us", "hand-off",
        java("SynchronousQueue"), 2, lower_is_better=True),
]
