"""What is measured, on what, and what is aimed for. A case is a row."""

from dataclasses import dataclass, replace
from enum import Enum, IntEnum, auto

MIB = 1 << 20
DEFAULT_MEMORY = 1024 * MIB  # gyred's own, which is therefore never passed to it.
MEMORY_ALLOWANCE = 1.25
WRITE_SECONDS = 45  # Shorter runs leave their compaction to be paid for afterwards.
WATCH_SECONDS, WATCH_RATE = 5, 200  # Enough writes for a p99, and still quiet.

KEY_PREFIX, HASH_PREFIX = "key:", "hash:"
HASH_FIELDS = [f"f{n}" for n in range(10)]  # Together they hold one value's bytes.


def key_name(number: int, prefix: str = KEY_PREFIX) -> bytes:
    """The name that both drivers give to a key."""
    return b"%b%012d" % (prefix.encode(), number)


@dataclass(frozen=True)
class Setup:
    """A cluster and its data. The cases that share one share a start and a load."""

    keys: int = 1_000_000
    value_bytes: int = 100
    nodes: int = 3
    memory: int = DEFAULT_MEMORY
    threads: int | None = None


class Method(Enum):
    VALKEY_BENCHMARK = auto()
    RESP_DRIVER = auto()  # The driver of `gyre bench`, on the Redis protocol.
    NATIVE_DRIVER = auto()  # The same driver, on the SDK or on etcd's gRPC.
    START_AFTER_KILL = auto()
    START_AFTER_STOP = auto()
    CLI_COMMAND = auto()
    CLI_FIRST_LINE = auto()
    # These four go through every key once.
    IMPORT = auto()
    PIPE = auto()
    EXPORT = auto()
    SCAN = auto()


class Metric(Enum):
    RATE = auto()  # Requests or keys a second. The others are in milliseconds.
    P50 = auto()
    P99 = auto()


class Stage(IntEnum):
    """The order of the cases on one cluster, so that none meets what another left."""

    READS = auto()
    WRITES = auto()
    WATCHES = auto()  # A node goes on serving a watch for a while after its end.
    DEADLINES = auto()  # Later writes to these keys would have deadlines to remove.
    HASHES = (
        auto()
    )  # They double the data, but are other keys than those with deadlines.


@dataclass(frozen=True)
class Case:
    name: str
    title: str
    command: str = "GET"
    peers: tuple[str, ...] = ()  # Gyre is held against the first.
    # Gyre's figure over that peer's or the baseline's; with neither, the figure itself.
    target: float | None = None
    baseline: str = ""  # Another case, whose figure for Gyre takes a peer's place.
    group: str = "untuned"
    setup: Setup = Setup()
    method: Method = Method.VALKEY_BENCHMARK
    metric: Metric = Metric.RATE
    clients: int = 50
    pipeline: int = 1
    paced: bool = False  # At a fixed rate, instead of as fast as replies allow.

    @property
    def systems(self) -> tuple[str, ...]:
        return ("gyre", *self.peers)

    @property
    def writes(self) -> bool:
        return self.stage is not Stage.READS

    @property
    def stage(self) -> Stage:
        return _STAGES.get(self.command, Stage.WRITES)

    @property
    def timed(self) -> bool:
        """Whether it runs for a given time, and not until it is done."""
        drivers = (Method.VALKEY_BENCHMARK, Method.RESP_DRIVER, Method.NATIVE_DRIVER)
        return self.method in drivers

    @property
    def seconds(self) -> int:
        if self.stage is Stage.WATCHES:
            return WATCH_SECONDS
        return (WRITE_SECONDS if self.writes else 3) if self.timed else 0

    @property
    def rounds(self) -> int:
        # A second start would find that the first had emptied the log.
        return 1 if self.writes or self.method is Method.START_AFTER_KILL else 3


_STAGES = {
    "GET": Stage.READS,
    "SCAN": Stage.READS,
    "WATCH": Stage.WATCHES,
    "SET EX": Stage.DEADLINES,
    "HSET": Stage.HASHES,
}


def _untuned(name: str, title: str, like: Case, alone: bool = False) -> list[Case]:
    """GET and SET, beside the peers of their targets, so that the ratios compare."""
    return [
        replace(
            like,
            name=f"{command.lower()}-{name}",
            title=f"{command}, {title}",
            command=command,
            peers=() if alone else (peer,),
        )
        for command, peer in (("GET", "kvrocks"), ("SET", "valkey"))
    ]


def _random_values(keys: int, value_bytes: int, memory: int = DEFAULT_MEMORY) -> Case:
    """valkey-benchmark would write one value over and over, which compresses."""
    setup = Setup(keys, value_bytes, memory=memory)
    return Case("", "", setup=setup, method=Method.RESP_DRIVER)


_VALKEY, _ETCD, _READERS = ("valkey",), ("etcd",), ("kvrocks", "valkey")
_SDK = Method.NATIVE_DRIVER
_LARGE = Setup(keys=10_000_000, nodes=1)
_LARGE_CLUSTER = Setup(keys=10_000_000)

# fmt: off
_TARGETS = [
    Case("set", "SET", "SET", ("valkey", "kvrocks"), 2),
    Case("set-pipelined", "SET, pipelines of 16", "SET", _VALKEY, 2, pipeline=16),
    Case("incr", "INCR of one hot key", "INCR", _VALKEY, 2),
    Case("set-p99", "p99 of SET at a fixed rate", "SET", _VALKEY, 1,
         method=Method.RESP_DRIVER, metric=Metric.P99, paced=True),
    Case("get", "GET", "GET", _READERS, 1.3),
    Case("get-pipelined", "GET, pipelines of 16", "GET", _READERS, 2, pipeline=16),
    Case("sdk-put", "SDK put, 800 in flight", "SET", _ETCD, 10, method=_SDK, clients=800),
    Case("sdk-get", "SDK get, 800 in flight", "GET", _ETCD, 10, method=_SDK, clients=800),
    Case("sdk-put-one", "p50 of SDK put, one at a time", "SET", _ETCD, 0.7,
         method=_SDK, metric=Metric.P50, clients=1),
    Case("sdk-get-one", "p50 of SDK get, one at a time", "GET", _ETCD, 0.7,
         method=_SDK, metric=Metric.P50, clients=1),
]

_DATA = [
    Case("import", "`gyre import` of a CSV file", "SET", baseline="set-pipelined", target=0.8,
         method=Method.IMPORT),
    Case("pipe", "`redis-cli --pipe` of SETs", "SET", baseline="set-pipelined", target=0.8,
         method=Method.PIPE),
    Case("export", "`gyre export` of every key", "SCAN", target=500_000, method=Method.EXPORT),
    Case("scan", "`gyre scan` of every key", "SCAN", target=500_000, method=Method.SCAN),
    Case("first-page", "`gyre scan --values` of 10M keys, from start to the first line", "SCAN",
         target=50, setup=_LARGE_CLUSTER, method=Method.CLI_FIRST_LINE, metric=Metric.P50),
    Case("sdk-first-page", "p50 of an SDK scan's first page, of 100,000 keys among 10M", "SCAN",
         target=50, setup=_LARGE_CLUSTER, method=_SDK, metric=Metric.P50, clients=1),
    Case("watch", f"p99 from a put's reply to its watcher, at {WATCH_RATE} puts a second", "WATCH",
         target=5, method=_SDK, metric=Metric.P99, clients=1),
    Case("set-ttl", "SET with a TTL", "SET EX", baseline="set", target=0.5),
    Case("hset", "HSET of ten fields", "HSET", baseline="set", target=0.5),
    Case("sdk-put-if", "SDK put if present, 800 in flight", "SET IF", baseline="sdk-put",
         target=0.5, method=_SDK, clients=800),
]

CASES = [
    *(replace(case, group="targets") for case in _TARGETS),
    *(replace(case, group="data") for case in _DATA),
    *_untuned("10b", "10 B values", _random_values(1_000_000, 10)),
    *_untuned("4kb", "4 KiB values", _random_values(50_000, 4096)),
    *_untuned("1mb", "1 MiB values", _random_values(200, MIB)),
    *_untuned("big-data", "1.25 GiB of 4 KiB values, `--memory 128MiB`",
              _random_values(327_680, 4096, memory=128 * MIB), alone=True),
    *_untuned("connections", "1,000 connections", Case("", "", clients=1000)),
    *_untuned("six-nodes", "six nodes", Case("", "", setup=Setup(nodes=6)), alone=True),
    Case("start-killed", "Start with 10M keys, after SIGKILL", target=3000, setup=_LARGE,
         method=Method.START_AFTER_KILL, metric=Metric.P50),
    Case("start", "Start with 10M keys, after SIGTERM", target=3000, setup=_LARGE,
         method=Method.START_AFTER_STOP, metric=Metric.P50),
    Case("cli", "One `gyre get`, from start to exit", target=50,
         method=Method.CLI_COMMAND, metric=Metric.P50),
    *(Case(f"threads-{threads}", f"SET, pipelines of 16, one node, `--threads {threads}`", "SET",
           group="threads", setup=Setup(nodes=1, threads=threads), pipeline=16)
      for threads in (1, 2)),
    # Most of these reads go to RocksDB, so the loop does nearly all of the work.
    *(Case(f"threads-get-{threads}",
           f"GET, pipelines of 16, one node, `--memory 128MiB --threads {threads}`",
           group="threads", setup=Setup(nodes=1, memory=128 * MIB, threads=threads), pipeline=16)
      for threads in (1, 2)),
]
# fmt: on

GROUPS = {
    "targets": "Targets",
    "data": "Bulk data, scans, watches and richer writes",
    "untuned": "Other sizes and shapes",
    "threads": "A second event loop",
}
