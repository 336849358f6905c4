"""Processes, and what Linux says about them and about the machine."""

import os
import socket
import subprocess
import time
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import IO, Any

HOST = "127.0.0.1"
TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")


class BenchError(Exception):
    """Something could not be measured. The message says why."""


def environment() -> dict[str, str]:
    """Ours, without the variables that would override a system's defaults."""
    return {k: v for k, v in os.environ.items() if not k.startswith(("GYRE_", "ETCD_"))}


def attempt(
    *command: object,
    timeout: float = 300,
    stdin: IO[bytes] | int = subprocess.DEVNULL,
    stdout: IO[bytes] | int = subprocess.PIPE,
) -> subprocess.CompletedProcess[str]:
    words = [str(word) for word in command]
    try:
        return subprocess.run(
            words,
            stdin=stdin,
            stdout=stdout,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
            timeout=timeout,
            env=environment(),
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise BenchError(str(error)) from error


def output_of(*command: object, **options: Any) -> str:
    """Runs a command that must succeed."""
    done = attempt(*command, **options)
    if done.returncode != 0:
        said = (done.stderr.strip() or (done.stdout or "").strip())[-400:]
        raise BenchError(f"{command[0]} exited with {done.returncode}: {said}")
    return done.stdout


def seconds_to_run(*command: object, reads: Path, writes: Path) -> float:
    """Times a command that must succeed, with files for its input and output."""
    with reads.open("rb") as stdin, writes.open("wb") as stdout:
        began = time.monotonic()
        output_of(*command, stdin=stdin, stdout=stdout)
        return time.monotonic() - began


def seconds_to_first_line(*command: object) -> float:
    """Times a command until it has printed a line, and ends it there."""
    began = time.monotonic()
    with subprocess.Popen(
        [str(word) for word in command],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=environment(),
    ) as process:
        assert process.stdout and process.stderr
        line = process.stdout.readline()
        seconds = time.monotonic() - began
        process.kill()
        if not line:
            said = process.stderr.read().decode(errors="replace").strip()[-400:]
            raise BenchError(f"{command[0]} printed nothing: {said}")
    return seconds


def wait_until(what: str, done: Callable[[], bool], poll: float) -> None:
    deadline = time.monotonic() + 120
    while not done():
        if time.monotonic() > deadline:
            raise BenchError(f"gave up waiting for {what}")
        time.sleep(poll)


def require_free(port: int) -> None:
    """Keeps the load away from a server that is not ours."""
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        raise BenchError(f"port {port} is taken. Choose others with --port") from error


def _stat(pid: int) -> list[str]:
    """The fields of /proc/PID/stat that follow the name, or none once it is gone."""
    try:
        return Path(f"/proc/{pid}/stat").read_text("latin-1").rpartition(")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return []


def _cpu_seconds(stat: list[str]) -> float:
    """User and system time, with that of the children which have ended."""
    return sum(map(int, stat[11:15])) / TICKS_PER_SECOND


def cpu_seconds_outside(pids: Collection[int]) -> float:
    """The time used by every program but these, their children, and this one."""
    kernel_thread = 0x200000
    total = 0.0
    for pid in (int(name) for name in os.listdir("/proc") if name.isdigit()):
        if pid in pids or pid == os.getpid() or not (stat := _stat(pid)):
            continue
        parent, flags = int(stat[1]), int(stat[6])
        if parent not in pids and not flags & kernel_thread:
            total += _cpu_seconds(stat)
    return total


def _number_after(label: str, path: str) -> int:
    return int(Path(path).read_text().partition(label)[2].split()[0])


class Server:
    """One server process, which can be stopped and started again."""

    def __init__(self, command: Sequence[object], log: Path) -> None:
        self._command = [str(word) for word in command]
        self._log = log
        self.start()

    def start(self) -> None:
        with self._log.open("ab") as log:
            self._process = subprocess.Popen(
                self._command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=environment(),
            )

    def stop(self, signal: int) -> None:
        self._process.send_signal(signal)
        self._process.wait()

    @property
    def pid(self) -> int:
        self.require_running()
        return self._process.pid

    def require_running(self) -> None:
        if (status := self._process.poll()) is not None:
            said = self._log.read_text(errors="replace").strip()[-1000:]
            raise BenchError(f"{self._command[0]} exited with {status}:\n{said}")

    def cpu_seconds(self) -> float:
        return _cpu_seconds(_stat(self.pid))

    def bytes_written(self) -> int:
        return _number_after("\nwrite_bytes:", f"/proc/{self.pid}/io")

    def take_peak_memory(self) -> int:
        """The most bytes that were resident since the last call."""
        peak = _number_after("VmHWM:", f"/proc/{self.pid}/status") * 1024
        Path(f"/proc/{self.pid}/clear_refs").write_text("5")
        return peak


def describe_hardware(directory: Path) -> str:
    cpu = Path("/proc/cpuinfo").read_text()
    model = cpu.partition("model name")[2].partition("\n")[0].strip("\t :")
    virtual = " virtual" if "hypervisor" in cpu else ""
    memory = _number_after("MemTotal:", "/proc/meminfo") / 2**20
    file_system = output_of("df", "--output=fstype", directory).split()[-1]
    system = os.uname()
    return (
        f"{len(os.sched_getaffinity(0))}{virtual} cores ({model or system.machine}), "
        f"{memory:.0f} GiB of memory, {file_system}, "
        f"Linux {system.release.partition('-')[0]}"
    )
