"""The Redis protocol on a raw socket, with nothing lost in parsing."""

import socket
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

HOST = "127.0.0.1"
PATIENCE = 60  # Seconds. Only a failing test waits this long.

Word = bytes | str | int


def as_bytes(word: Word) -> bytes:
    return word if isinstance(word, bytes) else str(word).encode()


def frame(words: Sequence[Word]) -> bytes:
    bulks = (b"$%d\r\n%b\r\n" % (len(word), word) for word in map(as_bytes, words))
    return b"*%d\r\n" % len(words) + b"".join(bulks)


def inline(words: Sequence[bytes]) -> bytes:
    """A command as it is typed, which both a server and redis-cli accept."""

    def quoted(word: bytes) -> bytes:
        plain = [32 < byte < 127 and byte not in b"\"'\\" for byte in word]
        if word and all(plain):
            return word
        if word.replace(b" ", b"").isalnum():
            return b"'%b'" % word
        escaped = (b"%c" % b if ok else b"\\x%02x" % b for b, ok in zip(word, plain))
        return b'"%b"' % b"".join(escaped)

    return b" ".join(map(quoted, words))


@dataclass(frozen=True, order=True)
class Reply:
    raw: bytes
    text: bytes = field(default=b"", compare=False)  # Of all but an aggregate.
    items: tuple["Reply", ...] = field(default=(), compare=False)  # A map's alternate.

    @property
    def header(self) -> bytes:
        return self.raw.partition(b"\r\n")[0]

    @property
    def failed(self) -> bool:
        return self.raw.startswith(b"-")

    @property
    def texts(self) -> list[bytes]:
        return [item.text for item in self.items]

    @property
    def pairs(self) -> dict[bytes, "Reply"]:
        return dict(zip(self.texts[::2], self.items[1::2], strict=True))

    def __repr__(self) -> str:
        return repr(self.raw[:600]) + ("..." if len(self.raw) > 600 else "")


class Connection:
    def __init__(self, port: int, protocol: int = 2) -> None:
        self._socket = socket.create_connection((HOST, port), timeout=PATIENCE)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._stream = self._socket.makefile("rb")
        if protocol != 2:
            hello = self("HELLO", protocol)
            assert hello.raw.startswith(b"%"), f"HELLO {protocol} got {hello}"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stream.close()
        self._socket.close()

    def __call__(self, *words: Word) -> Reply:
        self.send(frame(words))
        return self.receive()

    def send(self, data: bytes) -> None:
        self._socket.sendall(data)

    def receive(self) -> Reply:
        line = self._stream.readline()
        if not line.endswith(b"\r\n"):
            raise ConnectionError(f"the server hung up after {line!r}")
        kind, text = line[:1], line[1:-2]
        if kind in b"$*" and text == b"-1":
            return Reply(line)
        if kind in b"$=":
            body = self._stream.read(int(text) + 2)
            assert body[int(text) :] == b"\r\n", f"{line!r} is followed by {body!r}"
            return Reply(line + body, body[:-2])
        if kind in b"*~%":
            count = int(text) * (2 if kind == b"%" else 1)
            items = tuple(self.receive() for _ in range(count))
            return Reply(line + b"".join(item.raw for item in items), items=items)
        assert kind in b"+-:_,#(", f"{line!r} is no reply"
        return Reply(line, text)

    def fill(self, keys: Sequence[bytes]) -> None:
        """Gives each key its own name as its value."""
        self.send(b"".join(frame(["SET", key, key]) for key in keys))
        assert {self.receive().raw for _ in keys} == {b"+OK\r\n"}

    def scan(self, *options: Word) -> list[bytes]:
        cursor, keys = b"0", []
        while True:
            cursor, page = scan_page(self("SCAN", cursor, *options))
            keys += page
            if cursor == b"0":
                return keys

    def slots(self) -> list[tuple[int, int, int]]:
        """The first slot, last slot and port of each row of CLUSTER SLOTS."""
        reply = self("CLUSTER", "SLOTS")
        assert reply.items, reply
        rows = []
        for row in reply.items:
            assert len(row.items) == 3, f"one node and no replicas, but got {row}"
            first, last, node = row.items
            assert node.texts[0] == HOST.encode(), row
            rows.append((int(first.text), int(last.text), int(node.texts[1])))
        return sorted(rows)

    def owner(self, key: Word) -> int:
        """The port to which CLUSTER SLOTS sends a key."""
        slot = int(self("CLUSTER", "KEYSLOT", key).text)
        return next(port for first, last, port in self.slots() if first <= slot <= last)


def scan_page(reply: Reply) -> tuple[bytes, list[bytes]]:
    """The cursor, which must survive a client that keeps it in a double, and the keys."""
    assert reply.header == b"*2", reply
    cursor, page = reply.items
    assert cursor.raw.startswith(b"$") and cursor.text.isdigit(), cursor
    assert int(cursor.text) < 2**53, cursor
    assert page.raw.startswith(b"*"), page
    return cursor.text, page.texts
