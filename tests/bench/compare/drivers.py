"""The ways to put a case's load on a system."""

import csv
import json
import signal
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

from . import resp
from .cases import KEY_PREFIX, Case, Method, Metric, key_name
from .machine import HOST, BenchError, output_of, wait_until
from .systems import Gyre, System

CLI_COMMANDS = 21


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
    arguments = {"GET": [key], "SET": [key, "__data__"], "INCR": ["counter"]}
    # A count before a command repeats it, so one barrier follows the whole pipeline.
    sequence = [case.pipeline, case.command, *arguments[case.command]]
    if load.barrier:
        sequence += [";", *load.barrier]
    printed = output_of(
        *("valkey-benchmark", "-h", HOST, "-p", load.system.client_port, "--csv"),
        *("-c", case.clients, "-r", setup.keys, "-d", setup.value_bytes),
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
    command += ["--workload", "put" if case.writes else "get", "--prefix", KEY_PREFIX]
    command += ["--keys", system.setup.keys, "--value-size", system.setup.value_bytes]
    command += ["--concurrency", case.clients]
    if load.rate:
        command += ["--rate", load.rate]
    if load.barrier:
        command += ["--barrier", *load.barrier]

    report = json.loads(output_of(*command, timeout=load.seconds + 60))
    if report["absent"]:
        raise BenchError(f"{report['absent']} reads found no key")
    latency = report["all"]
    figures = {
        Metric.RATE: report["ops_per_second"],
        Metric.P50: latency["p50_ms"],
        Metric.P99: latency["p99_ms"],
    }
    note = ", ".join(f"{q} {latency[f'{q}_ms']:.3f} ms" for q in ("p50", "p99", "max"))
    if report["unsent"]:
        note += f", {report['unsent']} requests never sent"
    return Outcome(figures[case.metric], latency["count"], note)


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


_DRIVERS: dict[Method, Callable[[Load], Outcome]] = {
    Method.VALKEY_BENCHMARK: _valkey_benchmark,
    Method.RESP_DRIVER: _gyre_bench,
    Method.NATIVE_DRIVER: _gyre_bench,
    Method.START_AFTER_KILL: _restart,
    Method.START_AFTER_STOP: _restart,
    Method.CLI_COMMAND: _cli_command,
}
