"""Real processes on loopback: Gyre's nodes, and a Redis server to compare them with."""

import json
import os
import socket
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from wire import HOST, PATIENCE, Connection

# Few, since a scan visits every range, and a sanitizer makes that slow.
RANGES = 16

_claims: list[socket.socket] = []


def eventually(what: str, holds: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not holds():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)


def free_doors() -> int:
    """A port that is free, as are the four above it at steps of 100.

    A fifth stays bound until we exit, which keeps other runs off these. All are below
    the ports of tests/cluster, and those that the kernel gives to outgoing connections.
    """
    for port in (block + n for block in range(12000, 18000, 600) for n in range(100)):
        try:
            _claims.append(socket.create_server((HOST, port + 500)))
            for door in range(port, port + 500, 100):
                socket.create_server((HOST, door)).close()
        except OSError:
            continue
        return port
    raise AssertionError("no port from 12000 to 18000 is free")


def _environment() -> dict[str, str]:
    ours = {k: v for k, v in os.environ.items() if not k.startswith("GYRE_")}
    return {"UBSAN_OPTIONS": "halt_on_error=1:print_stacktrace=1", **ours}


def run(*command: object, stdin: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(
        [str(word) for word in command],
        input=stdin,
        capture_output=True,
        timeout=PATIENCE,
        env=_environment(),
    )


class Process:
    def __init__(self, command: Sequence[object], log: Path) -> None:
        self.log = log
        self.killed = False
        with log.open("wb") as file:
            # setpriv becomes the command, which then cannot outlive the tests.
            self._process = subprocess.Popen(
                ["setpriv", "--pdeathsig", "KILL", *map(str, command)],
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                env=_environment(),
            )

    def log_tail(self) -> str:
        return "\n".join(self.log.read_text(errors="replace").splitlines()[-100:])

    def require_running(self) -> None:
        status = self._process.poll()
        assert status is None, (
            f"{self.log.stem} exited with {status}:\n{self.log_tail()}"
        )

    def kill(self) -> None:
        self.require_running()
        self.killed = True
        self._process.kill()
        self._process.wait()

    def stop(self) -> int:
        self._process.terminate()
        try:
            return self._process.wait(PATIENCE)
        except subprocess.TimeoutExpired:
            self._process.kill()
            return self._process.wait()


class RedisServer(Process):
    """redis-server or valkey-server, with Gyre's limits."""

    def __init__(self, program: str, directory: Path) -> None:
        self.port = free_doors()
        command = [program, "--bind", HOST, "--port", self.port, "--dir", directory]
        command += ["--save", "", "--databases", 1, "--proto-max-bulk-len", "16mb"]
        # So that a hash of a few long values is still scanned in one page.
        command += ["--hash-max-listpack-value", "1mb"]
        super().__init__(command, directory / "redis.log")
        eventually(f"{program} to start", self._ready)

    def _ready(self) -> bool:
        self.require_running()
        return "Ready to accept connections" in self.log_tail()


class Node(Process):
    def __init__(
        self, gyred: Path, data: Path, port: int, seeds: Sequence[int]
    ) -> None:
        self.name = data.name
        self.grpc_address = f"{HOST}:{port}"
        self.main_port = port + 100
        self.cluster_port = port + 200
        command = [gyred, "--name", self.name, "--data-dir", data, "--vnodes", RANGES]
        command += ["--listen", self.grpc_address]
        command += ["--seeds", ",".join(f"{HOST}:{seed}" for seed in seeds)]
        super().__init__(command, data.with_suffix(".log"))


class Cluster:
    """Three founders, and whichever nodes are added."""

    def __init__(self, gyred: Path, gyre: Path, directory: Path) -> None:
        self._gyred, self._gyre, self._directory = gyred, gyre, directory
        self._seeds = [free_doors() for _ in range(3)]
        self.nodes: list[Node] = []
        for port in self._seeds:
            self._start(port)

    @property
    def live(self) -> list[Node]:
        return [node for node in self.nodes if not node.killed]

    def cli(self, *arguments: object) -> subprocess.CompletedProcess[bytes]:
        return run(self._gyre, "--endpoints", self.live[0].grpc_address, *arguments)

    def join(self) -> Node:
        node = self._start(free_doors())
        eventually(
            f"{node.name} to be heard of",
            lambda: node.name in (n["name"] for n in self._status().get("nodes", [])),
        )
        joined = self.cli("join", node.name, "--yes")
        assert joined.returncode == 0, joined
        self.await_settled()
        return node

    def await_settled(self) -> None:
        def settled() -> bool:
            status = self._status()
            if not status.get("healthy") or status["change"] is not None:
                return False
            members = [n for n in status["nodes"] if n["state"] == "normal"]
            return len(members) == len(self.nodes) and all(n["leads"] for n in members)

        eventually("the cluster to settle", settled)

    def await_slots(self) -> list[tuple[int, int, int]]:
        """The slot map, once the live nodes agree on one that names just them."""
        maps: list[list[tuple[int, int, int]]] = []

        def agreed() -> bool:
            maps.clear()
            for node in self.live:
                with Connection(node.cluster_port) as connection:
                    maps.append(connection.slots())
            ports = {node.cluster_port for node in self.live}
            return all(m == maps[0] and {row[2] for row in m} == ports for m in maps)

        eventually("one slot map, of the live nodes", agreed)
        return maps[0]

    def stop(self) -> None:
        """A sanitizer's report, even of a leak, shows as a status other than 0."""
        failures = [
            f"{node.name} exited with {status}:\n{node.log_tail()}"
            for node in self.live
            if (status := node.stop()) != 0
        ]
        assert not failures, "\n\n".join(failures)

    def _start(self, port: int) -> Node:
        data = self._directory / f"n{len(self.nodes) + 1}"
        self.nodes.append(Node(self._gyred, data, port, self._seeds))
        return self.nodes[-1]

    def _status(self) -> Any:
        for node in self.live:
            node.require_running()
        return json.loads(self.cli("status", "--json").stdout or "{}")
