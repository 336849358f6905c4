"""Starts the systems, interleaves their runs, and decides which figures count."""

import os
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from . import results
from .cases import MIB, Case, Metric, Setup, Stage
from .drivers import Load, drive, prepare
from .machine import BenchError, cpu_seconds_outside, describe_hardware
from .report import quantity
from .results import Figure
from .systems import SYSTEMS, System

# At its full rate a server never works off the queue that a pause leaves.
PACE = 0.8
MAX_OUTSIDE_CORES = 0.15
MIN_BACKLOG_SECONDS, BACKLOG_SHARE = 3, 0.2

# Only for --list: roughly what two cores do.
START_SECONDS, CHECK_SECONDS = 4, 3
LOAD_KEYS_RATE, LOAD_BYTES_RATE = 250_000, 25 * MIB
BULK_WRITE_RATE, BULK_READ_RATE = 80_000, 500_000


@dataclass(frozen=True)
class Plan:
    cases: list[Case]
    systems: list[str]
    rounds: int | None  # Here and below, None leaves it to the case.
    seconds: int | None
    keys: int | None
    rate: int | None

    def setup_of(self, case: Case) -> Setup:
        return replace(
            case.setup, keys=min(self.keys or case.setup.keys, case.setup.keys)
        )

    def seconds_of(self, case: Case) -> int:
        return (self.seconds or case.seconds) if case.timed else 0

    def runs(self) -> Iterator[tuple[Case, str]]:
        """Case by case, with the systems taking turns, and turns to go first.

        Reads come first, so that every system serves them from data just loaded.
        """
        setups = [self.setup_of(case) for case in self.cases]
        for case in sorted(
            self.cases, key=lambda c: (setups.index(self.setup_of(c)), c.stage)
        ):
            names = [name for name in case.systems if name in self.systems]
            for _ in range(self.rounds or case.rounds):
                yield from ((case, name) for name in names)
                names = names[1:] + names[:1]

    def estimates(self) -> dict[Case, tuple[float, float]]:
        """For each case, the seconds of its runs, and of the loads and checks around them.

        A cluster's load counts for the first case that needs it.
        """
        loaded: set[tuple[Setup, str]] = set()
        estimates: dict[Case, tuple[float, float]] = {}
        for case, name in self.runs():
            setup = self.setup_of(case)
            running, around = estimates.get(case, (0, 0))
            running += self.seconds_of(case) or _untimed_seconds(case, setup)
            if (setup, name) not in loaded:
                loaded.add((setup, name))
                around += START_SECONDS + _load_seconds(setup)
            if case.stage is Stage.HASHES:
                around += _load_seconds(setup)
            if case.writes:
                around += CHECK_SECONDS
            estimates[case] = running, around
        return estimates


def _load_seconds(setup: Setup) -> float:
    return setup.keys * (1 / LOAD_KEYS_RATE + setup.value_bytes / LOAD_BYTES_RATE)


def _untimed_seconds(case: Case, setup: Setup) -> float:
    if case.metric is not Metric.RATE:
        return 1
    return setup.keys / (BULK_WRITE_RATE if case.writes else BULK_READ_RATE)


class Session:
    def __init__(self, plan: Plan, directory: Path, first_port: int, log: Path) -> None:
        self._plan = plan
        self._directory = directory
        self._first_port = first_port
        self._log = log
        self._began = time.monotonic()
        self._run = datetime.now(UTC).isoformat(timespec="milliseconds")
        self._hardware = describe_hardware(directory)
        self._running: dict[tuple[Setup, str], System] = {}

    def run(self) -> bool:
        """Appends figures to the log as they come. Returns whether all of them count."""
        runs = list(self._plan.runs())
        clusters = [(self._plan.setup_of(case), name) for case, name in runs]
        all_count = True
        try:
            for step, (case, name) in enumerate(runs):
                try:
                    figure = self._measure(case, name, self._system(*clusters[step]))
                    results.append(self._log, figure)
                    all_count &= not figure.flaw
                except BenchError as error:
                    self._say(f"{case.name} on {name} failed: {error}")
                    all_count = False
                    self._keep_only(set(self._running) - {clusters[step]})
                self._keep_only(set(clusters[step + 1 :]))
        finally:
            self._keep_only(set())
        return all_count

    def _keep_only(self, clusters: set[tuple[Setup, str]]) -> None:
        for cluster in set(self._running) - clusters:
            self._running.pop(cluster).close()

    def _system(self, setup: Setup, name: str) -> System:
        """Loaded and quiet."""
        if (setup, name) not in self._running:
            system = SYSTEMS[name](setup, self._directory / name, self._first_port)
            self._running[setup, name] = system
            system.start()
            system.load()
            system.settle()
            self._say(f"{name} holds {setup.keys:,} keys of {setup.value_bytes} B")
        return self._running[setup, name]

    def _offered_rate(self) -> int:
        if self._plan.rate:
            return self._plan.rate
        valkey = results.merge(results.read(self._log)).get(("set", "valkey"))
        if valkey is None or valkey.value is None:
            raise BenchError("measure the case set on valkey first, or give --rate")
        return round(valkey.value * PACE)

    def _measure(self, case: Case, name: str, system: System) -> Figure:
        seconds = self._plan.seconds_of(case)
        load = Load(case, system, seconds, self._offered_rate() if case.paced else 0)
        prepare(load)
        os.sync()

        pids = [server.pid for server in system.servers]
        began, cpu_before = time.monotonic(), system.cpu_seconds()
        outside_before = cpu_seconds_outside(pids)
        outcome = drive(load)
        pids = [server.pid for server in system.servers]  # A restart changes them.
        elapsed = time.monotonic() - began
        outside = (cpu_seconds_outside(pids) - outside_before) / elapsed
        cpu = system.cpu_seconds() - cpu_before

        notes = [outcome.note] if outcome.note else []
        if outcome.requests:
            notes.append(f"server CPU {cpu / outcome.requests * 1e6:.1f} us each")
        flaw = self._check_writes(system, elapsed, notes) if case.writes else ""
        brief = not case.timed and case.metric is not Metric.RATE
        if brief:
            system.settle()
        # Only Gyre's is withheld, since a peer's p99 is flattered by what it never sent.
        if name == "gyre" and outcome.requests < 0.99 * load.rate * seconds:
            flaw = flaw or "it fell behind the rate"
        if outside > MAX_OUTSIDE_CORES and not brief:
            flaw = flaw or f"other programs used {outside:.0%} of a core"
        peak = max(server.take_peak_memory() for server in system.servers)

        notes += [f"peak {peak / MIB:.0f} MiB", f"others {outside:.0%} of a core"]
        verdict = f"  NOT COUNTED: {flaw}" if flaw else ""
        value = quantity(outcome.value, case.metric)
        self._say(f"{case.name} on {name}: {value}  ({', '.join(notes)}){verdict}")
        return Figure(
            case=case.name,
            system=name,
            run=self._run,
            hardware=self._hardware,
            version=system.version(),
            keys=system.setup.keys,
            seconds=seconds,
            offered_rate=load.rate,
            value=outcome.value,
            peak_memory=peak,
            flaw=flaw,
        )

    @staticmethod
    def _check_writes(system: System, seconds: float, notes: list[str]) -> str:
        """Leaves the system quiet. Returns what it failed to keep up with, if anything."""
        lag = system.lag()
        backlog = system.settle()
        notes.append(f"quiet after {backlog:.1f} s")
        if lag:
            notes.append(lag)
            return "a replica fell behind"
        if backlog > max(MIN_BACKLOG_SECONDS, BACKLOG_SHARE * seconds):
            return f"compaction went on for {backlog:.0f} s"
        return "" if system.agrees() else "the replicas differ"

    def _say(self, text: str) -> None:
        minutes, seconds = divmod(int(time.monotonic() - self._began), 60)
        print(f"[{minutes:2}:{seconds:02}] {text}", flush=True)
