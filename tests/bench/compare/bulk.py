"""The programs that take every key in or out, timed from start to exit."""

import os
import random
from base64 import b64encode
from pathlib import Path

from . import resp
from .cases import KEY_PREFIX, Method, Setup, key_name
from .machine import HOST, BenchError, seconds_to_run
from .systems import Gyre

NO_INPUT = Path(os.devnull)
STRIDE = 2**31 - 1  # A prime above any number of keys, so its multiples visit them all.


def write_input(path: Path, method: Method, setup: Setup) -> None:
    """A new value for every key, in scattered order, as in the SETs that it is held to.

    Each value begins with the method's name, which shows afterwards that it arrived.
    """
    size, mark = setup.value_bytes, method.name.encode()
    with path.open("wb") as file:
        if method is Method.IMPORT:
            file.write(b"key,value\n")
        for first in range(0, setup.keys, 10_000):
            rows = [
                (
                    key_name(row * STRIDE % setup.keys),
                    (mark + b64encode(random.randbytes(size)))[:size],
                )
                for row in range(first, min(first + 10_000, setup.keys))
            ]
            if method is Method.IMPORT:
                file.writelines(b"%b,%b\n" % row for row in rows)
            else:
                file.writelines(resp.sets(rows))


def input_of(system: Gyre, method: Method) -> Path:
    return system.directory / ("input.csv" if method is Method.IMPORT else "input.resp")


def seconds_to_write(system: Gyre, method: Method) -> float:
    """Uses up the file that `write_input` made."""
    file, printed = input_of(system, method), system.directory / "printed"
    if method is Method.IMPORT:
        seconds = seconds_to_run(
            *system.cli, "import", file, reads=NO_INPUT, writes=printed
        )
    else:  # It exits with 1 if any reply is an error.
        command = ["redis-cli", "-h", HOST, "-p", system.client_port, "--pipe"]
        seconds = seconds_to_run(*command, reads=file, writes=printed)
    file.unlink()
    if not resp.holds_sample(system.client_port, system.setup, method.name.encode()):
        raise BenchError("some keys do not hold their new values")
    return seconds


def seconds_to_read(system: Gyre, method: Method) -> float:
    printed = system.directory / "printed"
    command = ["export"] if method is Method.EXPORT else ["scan", KEY_PREFIX]
    seconds = seconds_to_run(*system.cli, *command, reads=NO_INPUT, writes=printed)
    with printed.open("rb") as file:
        lines = sum(1 for _ in file)
    printed.unlink()  # Before the kernel spends the next run's time on writing it out.
    if lines != system.setup.keys:
        raise BenchError(f"it printed {lines:,} of {system.setup.keys:,} keys")
    return seconds
