"""Just enough of the Redis protocol to write keys and to ask a server how it is."""

import socket
import struct

from .cases import HASH_FIELDS, Setup, key_name
from .machine import HOST, BenchError

Pairs = list[tuple[bytes, bytes]]


def encode(*words: bytes) -> bytes:
    return b"*%d\r\n" % len(words) + b"".join(
        b"$%d\r\n%b\r\n" % (len(word), word) for word in words
    )


def pipeline(port: int, commands: list[bytes]) -> list[bytes | None]:
    """The replies, none of which may be an array. An error reply is a BenchError."""
    try:
        with socket.create_connection((HOST, port), timeout=60) as connection:
            connection.sendall(b"".join(commands))
            with connection.makefile("rb") as stream:
                replies: list[bytes | None] = []
                for _ in commands:
                    line = stream.readline().rstrip()
                    if line == b"$-1":
                        replies.append(None)
                    elif line.startswith(b"$"):
                        replies.append(stream.read(int(line[1:]) + 2)[:-2])
                    elif line.startswith((b"+", b":")):
                        replies.append(line[1:])
                    else:
                        raise BenchError(f"port {port} answered {line!r}")
                return replies
    except OSError as error:
        raise BenchError(f"port {port}: {error}") from error


def info(port: int, section: str) -> dict[str, str]:
    (text,) = pipeline(port, [encode(b"INFO", section.encode())])
    lines = (text or b"").decode().splitlines()
    return dict(line.split(":", 1) for line in lines if ":" in line)


def subfields(text: str) -> dict[str, str]:
    """Splits one of INFO's values, such as "calls=3,usec=7"."""
    return dict(field.split("=", 1) for field in text.split(",") if "=" in field)


def sets(pairs: Pairs) -> list[bytes]:
    form = b"*3\r\n$3\r\nSET\r\n$%d\r\n%b\r\n$%d\r\n%b\r\n"  # encode is too slow.
    return [form % (len(key), key, len(value), value) for key, value in pairs]


def hsets(pairs: Pairs) -> list[bytes]:
    """Each value is spread over the fields of a hash."""
    names = [encode(name.encode()).partition(b"\r\n")[2] for name in HASH_FIELDS]
    size = len(pairs[0][1]) // len(names)
    form = b"*%d\r\n$4\r\nHSET\r\n$%%d\r\n%%b\r\n" % (2 + 2 * len(names))
    form += b"".join(b"%b$%d\r\n%%b\r\n" % (name, size) for name in names)
    split = struct.Struct(f"{size}s" * len(names)).unpack_from
    return [form % (len(key), key, *split(value)) for key, value in pairs]


def holds_sample(port: int, setup: Setup, beginning: bytes = b"") -> bool:
    """Whether keys from all over the key space have values of the right size."""
    keys = range(0, setup.keys, max(1, setup.keys // 64))
    values = pipeline(port, [encode(b"GET", key_name(key)) for key in keys])
    return all(
        value and len(value) == setup.value_bytes and value.startswith(beginning)
        for value in values
    )
