"""The systems under test, each as a cluster on loopback."""

import http.client
import json
import os
import random
import re
import shutil
import signal
import time
from abc import ABC, abstractmethod
from base64 import b64encode
from binascii import crc_hqx
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from typing import Any

from . import resp
from .cases import DEFAULT_MEMORY, HASH_PREFIX, KEY_PREFIX, MIB, Setup, key_name
from .machine import (
    HOST,
    BenchError,
    Server,
    attempt,
    output_of,
    require_free,
    wait_until,
)

COPIES = 3
REPLICA_SECONDS = 30
LOADERS, LOAD_KEYS, LOAD_BYTES = 4, 2000, MIB  # Batches at once, and the most in one.
# Batches whose keys are arranged together. That is less than a memtable: arranging all
# keys would leave tidier files than real writes do, and so flatter the reads.
LOAD_WINDOW = 25
QUIET_WINDOW_SECONDS = 0.4
QUIET_CORES_PER_NODE = 0.06
QUIET_BYTES = MIB


class System(ABC):
    title: str
    program: str
    port_offset: int
    # Follows each write or pipeline, where a reply alone does not mean two disks.
    barrier: tuple[str, ...] = ()

    def __init__(self, setup: Setup, directory: Path, first_port: int) -> None:
        self.setup = setup
        self.directory = directory
        self.port = first_port + self.port_offset
        self.servers: list[Server] = []

    @abstractmethod
    def launch(self, node: int, data: Path) -> tuple[Sequence[object], Sequence[int]]:
        """A node's command, and the ports that it will take."""

    @abstractmethod
    def in_step(self) -> bool:
        """Whether every replica is up and less than about a second behind."""

    @abstractmethod
    def write(self, port: int, pairs: resp.Pairs) -> None:
        """Stores a batch in the quickest way there is. No measurement uses it."""

    def agrees(self) -> bool:
        """Whether the replicas, once quiet, hold the same data."""
        return True

    def busy(self) -> bool:
        """Whether it is at work that its processes' counters do not show."""
        return False

    @property
    def client_port(self) -> int:
        return self.port

    def version(self) -> str:
        found = re.search(r"\d+\.\d+\.\d+", output_of(self.program, "--version"))
        return f"{self.title} {found[0] if found else 'of unknown version'}"

    def arrange(self, keys: list[bytes]) -> list[bytes]:
        """The order in which some keys load quickest."""
        return keys

    def load(self) -> None:
        """Gives every key a random value of its own."""
        self._fill(KEY_PREFIX, self.write)

    def _fill(self, prefix: str, write: Callable[[int, resp.Pairs], object]) -> None:
        keys, size, port = self.setup.keys, self.setup.value_bytes, self.client_port
        step = max(1, min(LOAD_KEYS, LOAD_BYTES // size))
        window = step * LOAD_WINDOW

        def load_from(first: int) -> None:
            numbers = range(first, min(first + window, keys))
            names = self.arrange([key_name(n, prefix) for n in numbers])
            for start in range(0, len(names), step):
                batch = names[start : start + step]
                write(port, [(name, random.randbytes(size)) for name in batch])

        loaders = ThreadPoolExecutor(LOADERS)
        try:
            list(loaders.map(load_from, range(0, keys, window)))
        finally:
            loaders.shutdown(cancel_futures=True)

    def start(self) -> None:
        for node in range(self.setup.nodes):
            data = self.directory / str(node)
            data.mkdir(parents=True)
            command, ports = self.launch(node, data)
            for port in ports:
                require_free(port)
            self.servers.append(Server(command, data.with_suffix(".log")))
        self._wait_for_replicas()

    def close(self) -> None:
        for server in self.servers:
            server.stop(signal.SIGKILL)
        shutil.rmtree(self.directory, ignore_errors=True)

    def cpu_seconds(self) -> float:
        return sum(server.cpu_seconds() for server in self.servers)

    def settle(self) -> float:
        """Waits for replication and compaction to end. Returns how long they took."""
        began = time.monotonic()
        self._wait_for_replicas()
        wait_until(f"{self.title} to go quiet", self._is_quiet, poll=0)
        return time.monotonic() - began - QUIET_WINDOW_SECONDS

    def lag(self) -> str:
        """Empty if the replicas are in step, and otherwise what is known of why not."""
        for server in self.servers:
            server.require_running()
        try:
            return "" if self.in_step() else "a replica is behind"
        except BenchError as error:  # Perhaps it does not listen yet, or has no leader.
            return str(error)

    def _wait_for_replicas(self) -> None:
        deadline = time.monotonic() + REPLICA_SECONDS
        while lag := self.lag():
            if time.monotonic() > deadline:
                raise BenchError(f"gave up waiting for {self.title}'s replicas: {lag}")
            time.sleep(0.1)

    def _is_quiet(self) -> bool:
        def written() -> int:
            return sum(server.bytes_written() for server in self.servers)

        cpu_before, written_before = self.cpu_seconds(), written()
        time.sleep(QUIET_WINDOW_SECONDS)
        cores = (self.cpu_seconds() - cpu_before) / QUIET_WINDOW_SECONDS
        return (
            cores < QUIET_CORES_PER_NODE * max(COPIES, len(self.servers))
            and written() - written_before < QUIET_BYTES
            and not self.busy()
        )


class Gyre(System):
    title, program, port_offset = "Gyre", "gyred", 0

    @property
    def client_port(self) -> int:
        return self.port + 100

    @property
    def cli(self) -> list[str]:
        return ["gyre", "--endpoints", f"{HOST}:{self.port}"]

    def launch(self, node: int, data: Path) -> tuple[Sequence[object], Sequence[int]]:
        port = self.port + node
        command = [self.program, "--name", f"n{node + 1}", "--data-dir", data]
        command += ["--listen", f"{HOST}:{port}"]
        if self.setup.nodes > 1:
            seeds = (f"{HOST}:{self.port + n}" for n in range(self.setup.nodes))
            command += ["--seeds", ",".join(seeds)]
        if self.setup.memory != DEFAULT_MEMORY:
            command += ["--memory", f"{self.setup.memory // MIB}MiB"]
        if self.setup.threads is not None:
            command += ["--threads", str(self.setup.threads)]
        return command, range(port, port + 500, 100)

    def in_step(self) -> bool:
        done = attempt(*self.cli, "status", "--json")
        if done.returncode not in (0, 1) or not done.stdout:
            raise BenchError(done.stderr.strip())
        status = json.loads(done.stdout)
        members = [node for node in status["nodes"] if node["state"] == "normal"]
        settled = status["healthy"] and status["change"] is None
        return bool(settled) and len(members) == self.setup.nodes

    def write(self, port: int, pairs: resp.Pairs) -> None:
        resp.pipeline(port, resp.sets(pairs))

    def arrange(self, keys: list[bytes]) -> list[bytes]:
        """By slot, because consecutive writes to a range travel together."""
        return sorted(keys, key=lambda key: crc_hqx(key, 0) % 16384)

    def load_hashes(self) -> None:
        self._fill(
            HASH_PREFIX, lambda port, rows: resp.pipeline(port, resp.hsets(rows))
        )

    def agrees(self) -> bool:
        done = attempt(*self.cli, "verify")
        if done.returncode not in (0, 1):
            raise BenchError(f"gyre verify: {done.stderr.strip()}")
        return done.returncode == 0

    def version(self) -> str:
        commit = attempt("git", "-C", Path(__file__).parent, "describe", "--always")
        return f"{super().version()} ({commit.stdout.strip() or 'unknown commit'})"


class PrimaryWithReplicas(System):
    """A Redis-like server whose first node takes all requests."""

    def write(self, port: int, pairs: resp.Pairs) -> None:
        resp.pipeline(port, [resp.encode(b"MSET", *chain.from_iterable(pairs))])

    def in_step(self) -> bool:
        def positions() -> tuple[int, list[int]]:
            fields = resp.info(self.port, "replication")
            replicas = (fields.get(f"slave{n}", "") for n in range(COPIES - 1))
            held = [int(resp.subfields(one).get("offset", -1)) for one in replicas]
            return int(fields["master_repl_offset"]), held

        # Replicas report once a second.
        deadline = time.monotonic() + 2
        goal, held = positions()
        while min(held) < goal and time.monotonic() < deadline:
            time.sleep(0.05)
            _, held = positions()
        return min(held) >= goal and all(
            resp.info(self.port + n, "replication")["master_link_status"] == "up"
            for n in range(1, COPIES)
        )


class Valkey(PrimaryWithReplicas):
    title, program, port_offset = "Valkey", "valkey-server", 500
    barrier = ("WAITAOF", "1", "1", "0")

    def launch(self, node: int, data: Path) -> tuple[Sequence[object], Sequence[int]]:
        port = self.port + node
        command = [self.program, "--bind", HOST, "--port", port, "--dir", data]
        command += ["--appendonly", "yes", "--appendfsync", "always"]
        command += [
            "--save",
            "",
        ]  # Snapshots would be work that the AOF makes needless.
        command += ["--repl-diskless-sync-delay", 0]
        command += ["--client-output-buffer-limit", "replica 0 0 0"]
        if node > 0:
            command += ["--replicaof", HOST, self.port]
        return command, [port]

    def busy(self) -> bool:
        """A child process rewrites the AOF."""
        nodes = (resp.info(self.port + n, "persistence") for n in range(COPIES))
        return any(
            fields[f"aof_rewrite_{state}"] != "0"
            for fields in nodes
            for state in ("in_progress", "scheduled")
        )


class Kvrocks(PrimaryWithReplicas):
    title, program, port_offset = "Kvrocks", "kvrocks", 600
    barrier = ("WAIT", "1", "0")

    def launch(self, node: int, data: Path) -> tuple[Sequence[object], Sequence[int]]:
        port = self.port + node
        command = [self.program, "--bind", HOST, "--port", port, "--dir", data]
        command += ["--workers", len(os.sched_getaffinity(0))]
        command += ["--rocksdb.write_options.sync", "yes"]
        command += ["--replication-group-sync", "yes"]
        if node > 0:
            command += ["--slaveof", f"{HOST} {self.port}"]
        return command, [port]


class Etcd(System):
    title, program, port_offset = "etcd", "etcd", 700

    @property
    def client_port(self) -> int:
        """The leader's, which spares etcd a hop."""
        for port in range(self.port, self.port + COPIES):
            status = self._call(port, "maintenance/status", {})
            if status.get("leader") == status["header"]["member_id"]:
                return port
        raise BenchError("etcd has no leader")

    def launch(self, node: int, data: Path) -> tuple[Sequence[object], Sequence[int]]:
        def url(offset: int) -> str:
            return f"http://{HOST}:{self.port + offset}"

        members = ",".join(f"n{n}={url(10 + n)}" for n in range(COPIES))
        command = [self.program, "--name", f"n{node}", "--data-dir", data / "etcd"]
        command += ["--listen-client-urls", url(node)]
        command += ["--advertise-client-urls", url(node)]
        command += ["--listen-peer-urls", url(10 + node)]
        command += ["--initial-advertise-peer-urls", url(10 + node)]
        command += ["--initial-cluster", members]
        command += ["--quota-backend-bytes", 8 << 30, "--max-txn-ops", LOAD_KEYS]
        command += ["--logger", "zap", "--log-level", "error"]
        return command, [self.port + node, self.port + 10 + node]

    def in_step(self) -> bool:
        def applied(port: int) -> int:
            return int(self._call(port, "maintenance/status", {})["raftAppliedIndex"])

        goal = applied(self.client_port)
        time.sleep(1)
        return all(applied(self.port + node) >= goal for node in range(COPIES))

    def write(self, port: int, pairs: resp.Pairs) -> None:
        puts = [
            {"key": b64encode(key).decode(), "value": b64encode(value).decode()}
            for key, value in pairs
        ]
        self._call(port, "kv/txn", {"success": [{"request_put": put} for put in puts]})

    @staticmethod
    def _call(port: int, method: str, request: object) -> Any:
        """Through etcd's JSON gateway, which no measurement uses."""
        connection = http.client.HTTPConnection(HOST, port, timeout=30)
        try:
            connection.request("POST", f"/v3/{method}", json.dumps(request).encode())
            response = connection.getresponse()
            if response.status != 200:
                raise BenchError(f"etcd refused {method}: {response.read()[:200]!r}")
            return json.load(response)
        except (OSError, http.client.HTTPException) as error:
            raise BenchError(f"etcd: {error}") from error
        finally:
            connection.close()


SYSTEMS: dict[str, type[System]] = {
    "gyre": Gyre,
    "valkey": Valkey,
    "kvrocks": Kvrocks,
    "etcd": Etcd,
}
