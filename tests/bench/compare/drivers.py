"""The ways to put a case's load on a system."""

import csv
import json
import signal
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from . import bulk, resp
from .cases import (
    HASH_FIELDS,
    HASH_PREFIX,
    KEY_PREFIX,
    WATCH_RATE,
    Case,
    Method,
    Metric,
    Stage,
    key_name,
)
from .machine import HOST, BenchError, output_of, seconds_to_first_line, wait_until
from .systems import Gyre, System

CLI_COMMANDS = 21
TTL_SECONDS = 86_400  # Nothing expires while the cluster lasts.
WORKLOADS = {
    "GET": "get",
    "SET": "put",
    "SET IF": "put-if",
    "SCAN": "scan",
    "WATCH": "watch",
}


@dataclass(frozen=True)
class Load:
    case: Case
    system: System
    seconds: int
    rate: int = 0

    @property
    def barrier(self) -> tuple[str, ...]:
        return self.system.barrier if self.case.writes else ()


@dataclass(frozen=True)
class Outcome:
    value: float
    requests: float = 0
    note: str = ""


def prepare(load: Load) -> None:
    """Does what must come before a run, but is no part of it."""
    case, system = load.case, load.system
    if not isinstance(system, Gyre):
        return
    if case.method in (Method.IMPORT, Method.PIPE):
        bulk.write_input(bulk.input_of(system, case.method), case.method, system.setup)
    elif case.stage is Stage.HASHES:
        system.load_hashes()  # An HSET costs more on a hash that exists.
        system.settle()


def drive(load: Load) -> Outcome:
    driver = _DRIVERS[load.case.method]
    if not load.barrier or load.case.metric is not Metric.RATE:
        return driver(load)
    # valkey-benchmark would count barriers as requests, and the other driver would
    # count the second that the last of them can take.
    before = _calls_served(load)
    outcome = driver(load)
    calls = _calls_served(load) - before
    return Outcome(calls / load.seconds, calls, outcome.note)


def _calls_served(load: Load) -> int:
    commands = resp.info(load.system.client_port, "commandstats")
    command = commands.get(f"cmdstat_{load.case.command.lower()}", "calls=0")
    return int(resp.subfields(command)["calls"])


def _valkey_benchmark(load: Load) -> Outcome:
    case, setup = load.case, load.system.setup
    key = f"{KEY_PREFIX}__rand_int__"
    fields = (word for name in HASH_FIELDS for word in (name, "__data__"))
    commands = {
        "GET": ["GET", key],
        "SET": ["SET", key, "__data__"],
        "SET EX": ["SET", key, "__data__", "EX", str(TTL_SECONDS)],
        "INCR": ["INCR", "counter"],
        "HSET": ["HSET", f"{HASH_PREFIX}__rand_int__", *fields],
    }
    size = setup.value_bytes // (len(HASH_FIELDS) if case.command == "HSET" else 1)
    # A count before a command repeats it, so one barrier follows the whole pipeline.
    sequence = [case.pipeline, *commands[case.command]]
    if load.barrier:
        sequence += [";", *load.barrier]
    printed = output_of(
        *("valkey-benchmark", "-h", HOST, "-p", load.system.client_port, "--csv"),
        *("-c", case.clients, "-r", setup.keys, "-d", size),
        *("--duration", load.seconds, "--", *sequence),
        timeout=load.seconds + 60,
    )
    (row,) = csv.DictReader(printed.splitlines())
    rate = float(row["rps"])
    if load.barrier:  # Its latencies end with the first reply, before the barrier's.
        return Outcome(rate)
    note = ", ".join(f"{q} {row[f'{q}_latency_ms']} ms" for q in ("p50", "p99", "max"))
    return Outcome(rate, rate * load.seconds, note)


def _gyre_bench(load: Load) -> Outcome:
    case, system = load.case, load.system
    command: list[object]
    if case.method is Method.NATIVE_DRIVER and isinstance(system, Gyre):
        command = [*system.cli, "bench", "--json", "--no-load"]
        command += ["--duration", f"{load.seconds}s"]
    else:
        protocol = "resp" if case.method is Method.RESP_DRIVER else "etcd"
        command = ["peer_bench", protocol, "--port", system.client_port]
        command += ["--seconds", load.seconds]
    prefix = KEY_PREFIX
    if case.command == "SCAN":  # Each runs to its end, so it covers only 100,000 keys.
        prefix = key_name(system.setup.keys // 2)[:-5].decode()
    command += ["--workload", WORKLOADS[case.command], "--prefix", prefix]
    command += ["--keys", system.setup.keys, "--value-size", system.setup.value_bytes]
    command += ["--concurrency", case.clients]
    if rate := WATCH_RATE if case.stage is Stage.WATCHES else load.rate:
        command += ["--rate", rate]
    if load.barrier:
        command += ["--barrier", *load.barrier]

    return outcome_of(case, json.loads(output_of(*command, timeout=load.seconds + 60)))


def outcome_of(case: Case, report: Any) -> Outcome:
    """Reads what `gyre bench --json` printed."""
    if case.command == "SCAN":
        if not report["keys"]:
            raise BenchError("the scan found no key")
        pages = report["first_page"]
        return Outcome(
            pages["p50_ms"], note=f"{pages['count']} scans, {_spread(pages)}"
        )
    if case.command == "WATCH":
        note = f"from the put's start: {_spread(report['from_start'])}"
        return Outcome(report["from_acknowledgement"]["p99_ms"], note=note)

    if report["absent"]:
        raise BenchError(f"{report['absent']} reads found no key")
    latency = report["all"]
    figures = {
        Metric.RATE: report["ops_per_second"],
        Metric.P50: latency["p50_ms"],
        Metric.P99: latency["p99_ms"],
    }
    note = _spread(latency)
    if report["unsent"]:
        note += f", {report['unsent']} requests never sent"
    return Outcome(figures[case.metric], latency["count"], note)


def _spread(latency: Any) -> str:
    return ", ".join(f"{q} {latency[f'{q}_ms']:.3f} ms" for q in ("p50", "p99", "max"))


def _restart(load: Load) -> Outcome:
    """From the new process to correct reads all over the key space."""
    system = load.system
    (server,) = system.servers
    killed = load.case.method is Method.START_AFTER_KILL
    server.stop(signal.SIGKILL if killed else signal.SIGTERM)

    def serves() -> bool:
        server.require_running()
        try:
            return resp.holds_sample(system.client_port, system.setup)
        except BenchError:
            return False

    began = time.monotonic()
    server.start()
    wait_until("the node to serve", serves, poll=0.01)
    return Outcome((time.monotonic() - began) * 1000)


def _cli_command(load: Load) -> Outcome:
    assert isinstance(load.system, Gyre)
    milliseconds = []
    for _ in range(CLI_COMMANDS):
        began = time.monotonic()
        output_of(*load.system.cli, "get", key_name(0).decode())
        milliseconds.append((time.monotonic() - began) * 1000)
    return Outcome(statistics.median(milliseconds))


def _cli_first_line(load: Load) -> Outcome:
    assert isinstance(load.system, Gyre)
    command = [*load.system.cli, "scan", KEY_PREFIX, "--values"]
    milliseconds = [seconds_to_first_line(*command) * 1000 for _ in range(CLI_COMMANDS)]
    return Outcome(
        statistics.median(milliseconds), note=f"max {max(milliseconds):.0f} ms"
    )


def _every_key(load: Load) -> Outcome:
    assert isinstance(load.system, Gyre)
    timer = bulk.seconds_to_write if load.case.writes else bulk.seconds_to_read
    seconds, keys = timer(load.system, load.case.method), load.system.setup.keys
    return Outcome(keys / seconds, keys, f"{seconds:.2f} s")


_DRIVERS: dict[Method, Callable[[Load], Outcome]] = {
    Method.VALKEY_BENCHMARK: _valkey_benchmark,
    Method.RESP_DRIVER: _gyre_bench,
    Method.NATIVE_DRIVER: _gyre_bench,
    Method.START_AFTER_KILL: _restart,
    Method.START_AFTER_STOP: _restart,
    Method.CLI_COMMAND: _cli_command,
    Method.CLI_FIRST_LINE: _cli_first_line,
    Method.IMPORT: _every_key,
    Method.PIPE: _every_key,
    Method.EXPORT: _every_key,
    Method.SCAN: _every_key,
}
