"""Random commands, right and wrong, whose replies do not depend on the moment."""

import random
from collections.abc import Iterator
from dataclasses import dataclass

from wire import Word, as_bytes

INT_MAX, INT_MIN = 2**63 - 1, -(2**63)
MAX_VALUE_BYTES = 16 << 20
# No TTL below ends within a day of this time, so deadlines there are known exactly.
FAR_SECONDS = 7_258_118_400

# A lower-case word names one of Generator's arguments. Brackets hold a part that may
# be left out, `...` repeats it, and `|` offers a choice. `key` is any key outside
# MULTI. `near` keys share a {tag}, since a write across ranges is refused.
# fmt: off
STRING_COMMANDS = {
    "APPEND": "key value",
    "DECR": "key",
    "DECRBY": "key integer",
    "GET": "key",
    "GETDEL": "key",
    "GETEX": "key [EX seconds|PX ms|EXAT at|PXAT at_ms|PERSIST]...",
    "GETRANGE": "key index index",
    "GETSET": "key value",
    "INCR": "key",
    "INCRBY": "key integer",
    "INCRBYFLOAT": "key float",
    "MGET": "key [key]...",
    "MSET": "near value [near value]...",
    "MSETNX": "near value [near value]...",
    "PSETEX": "key ms value",
    "SET": "key value [NX|XX|GET|KEEPTTL|EX seconds|PX ms|EXAT at|PXAT at_ms]...",
    "SETEX": "key seconds value",
    "SETNX": "key value",
    "SETRANGE": "key offset value",
    "STRLEN": "key",
    "SUBSTR": "key index index",
}
HASH_COMMANDS = {
    "HDEL": "key field [field]...",
    "HEXISTS": "key field",
    "HGET": "key field",
    "HGETALL": "key",
    "HINCRBY": "key field integer",
    "HINCRBYFLOAT": "key field float",
    "HKEYS": "key",
    "HLEN": "key",
    "HMGET": "key field [field]...",
    "HMSET": "key field value [field value]...",
    "HRANDFIELD": "key [picks|picks WITHVALUES]",
    "HSCAN": "key cursor [MATCH glob|COUNT count]...",
    "HSET": "key field value [field value]...",
    "HSETNX": "key field value",
    "HSTRLEN": "key field",
    "HVALS": "key",
}
KEY_COMMANDS = {
    "COPY": "near near [REPLACE|DB 0]...",
    "DEL": "near [near]...",
    "EXISTS": "key [key]...",
    "EXPIRE": "key seconds [NX|XX|GT|LT]...",
    "EXPIREAT": "key at [NX|XX|GT|LT]...",
    "EXPIRETIME": "key",
    "PERSIST": "key",
    "PEXPIRE": "key ms [NX|XX|GT|LT]...",
    "PEXPIREAT": "key at_ms [NX|XX|GT|LT]...",
    "PEXPIRETIME": "key",
    "PTTL": "key",
    "RENAME": "near near",
    "RENAMENX": "near near",
    "TOUCH": "key [key]...",
    "TTL": "key",
    "TYPE": "key",
    "UNLINK": "near [near]...",
}
KEYLESS_COMMANDS = {"ECHO": "value", "PING": "[value]", "UNWATCH": ""}
KEYSPACE_COMMANDS = {
    "DBSIZE": "",
    "FLUSHALL": "[SYNC|ASYNC]",
    "FLUSHDB": "[SYNC|ASYNC]",
    "KEYS": "glob",
    "SCAN": "cursor [MATCH glob|COUNT count|TYPE type]...",
}
COMMANDS = (STRING_COMMANDS | HASH_COMMANDS | KEY_COMMANDS | KEYLESS_COMMANDS
            | KEYSPACE_COMMANDS)

# Each family mostly keeps to its own keys, so that most commands find their type.
NEAR_STRINGS, NEAR_HASHES = [b"{t}a", b"{t}b", b"x{t}\r\n"], [b"{t}h", b"{t}*"]
FAR_STRINGS, FAR_HASHES = [b"", b"a", b"\x00\xff k"], [b"h:1"]

NOT_NUMBERS: list[Word] = ["", "abc", " 1", "1 ", "1x", "--1"]
NOT_INTEGERS: list[Word] = [*NOT_NUMBERS, "1.5", "+1", "01", "-0", "1e3", INT_MAX + 1,
                            INT_MIN - 1]
INTEGERS: list[Word] = [0, 1, -1, 7, -300, 2**32, INT_MAX, INT_MAX - 1, INT_MIN, INT_MIN + 1]
FLOATS: list[Word] = [0, 3, "0.1", "-0.1", "10.50", "5.0e3", ".5", "5.", "+2", "1e-20", "1e17",
                      "3.141592653589793238", "1e308", "-1e308", "0x10", INT_MAX]
NOT_FINITE: list[Word] = ["inf", "-inf", "+Infinity", "nan", "1e5000", "1e", "1,5"]
TEXTS: list[Word] = ["", "v", "two words", "a\r\nb", "\r\n", b"\x00", b"\xff\xfe\x00\x80",
                     "é€", "+OK", "$-1", "\"'\\", "x" * 65, "0123456789" * 30]
GLOBS: list[Word] = ["*", "*", "{t}*", "{t}?", "?", "*[ab]", "[^a]*", "{t}[a-c]", "{t}[h-b]",
                     "*\\*", "*{t}*", "h:1", "f*", "*\r\n", "{t", "A", "", "[", "a\\", "?*?"]
# fmt: on


@dataclass(frozen=True)
class Step:
    words: tuple[bytes, ...]
    client: int = 0
    inline: bool = False

    @property
    def name(self) -> str:
        return self.words[0].decode().upper()


class Generator:
    def __init__(self, chance: random.Random) -> None:
        self._chance = chance
        # TTLs are far apart, so that GT and LT never turn on when a command arrived.
        self._ttls = iter(chance.sample(range(10_000, 10**9, 10_000), 5000))

    def steps(self, count: int) -> list[Step]:
        steps: list[Step] = []
        while len(steps) < count:
            draw = self._chance.random()
            if draw < 0.05:
                steps += self._transaction()
            elif draw < 0.08:
                steps += self._keyspace()
            elif draw < 0.09:
                steps.append(self._step(self._pick("EXEC", "DISCARD", "NOSUCH"), "a"))
                steps.append(self._step(self._pick("EXEC", "DISCARD")))
            else:
                steps.append(self._command(self._any_name()))
        return [*steps, *self._audit()]

    def _audit(self) -> Iterator[Step]:
        """Shows whatever the replies so far have hidden."""
        yield self._step("KEYS", "*")
        for key in NEAR_STRINGS + NEAR_HASHES + FAR_STRINGS + FAR_HASHES:
            for name in ("GET", "HGETALL", "PEXPIRETIME"):
                yield self._step(name, key)

    def _reap(self) -> Step:
        """Redis 7.0 stores a key whose deadline has passed, until it is next read."""
        return self._step(
            "EXISTS", *NEAR_STRINGS, *NEAR_HASHES, *FAR_STRINGS, *FAR_HASHES
        )

    def _keyspace(self) -> Iterator[Step]:
        yield self._reap()
        names = self._chance.choices(list(KEYSPACE_COMMANDS), [4, 1, 1, 6, 8])
        yield self._command(names[0])

    def _transaction(self) -> Iterator[Step]:
        chance = self._chance
        if chance.random() < 0.6:
            yield self._reap()
            for _ in range(chance.randint(1, 2)):
                yield self._step("WATCH", *chance.sample(NEAR_STRINGS + NEAR_HASHES, 2))
            yield from self._meddling(client=chance.choice([0, 1, 1]))
        yield self._step("MULTI")
        for _ in range(chance.randint(0, 6)):
            yield self._command(self._any_name(), near=True)
        yield from self._meddling(client=1)
        draw = chance.random()
        if draw < 0.06:  # Valkey, unlike Redis, would refuse an EXEC after these.
            yield self._step("MULTI") if draw < 0.03 else self._step("WATCH", "{t}a")
        elif draw > 0.95:
            yield self._step("NOSUCH", "a", "b")
        yield self._step("DISCARD" if draw < 0.15 else "EXEC")

    def _meddling(self, client: int) -> Iterator[Step]:
        for _ in range(self._chance.randint(0, 2)):
            step = self._command(self._any_name(), near=True, client=client)
            # Servers disagree on whether a SET that ends in the past is a change.
            if not {b"EXAT", b"PXAT"} & {word.upper() for word in step.words}:
                yield step

    def _any_name(self) -> str:
        names = [name for name in COMMANDS if name not in KEYSPACE_COMMANDS]
        return self._chance.choice(names + ["SET"] * 9 + ["HSET"] * 5 + ["GETEX"])

    def _command(self, name: str, near: bool = False, client: int = 0) -> Step:
        chance = self._chance
        required, _, rest = COMMANDS[name].partition("[")
        parts = required.split()
        if rest:
            choices, _, repeats = rest.partition("]")
            for _ in range(chance.choice([0, 1, 1, 1, 2, 3] if repeats else [0, 1, 1])):
                parts += chance.choice(choices.split("|")).split()

        words = [self._argument(part, name, near) for part in parts]
        draw = chance.random()
        if draw < 0.03:
            words = words[:-1]
        elif draw < 0.06:
            words.append("{t}a")  # In range, should it be taken for a key.
        return self._step(self._any_case(name), *words, client=client)

    def _argument(self, part: str, name: str, near: bool) -> Word:
        match part:
            case "key" | "near":
                return self._key(name, near or part == "near")
            case "value":
                usual = self._chance.choice([TEXTS, INTEGERS, FLOATS])
                return self._mostly(usual, TEXTS + NOT_INTEGERS + NOT_FINITE)
            case "field":
                return self._mostly(["f", "g", "n"], ["", "F", b"\x00\r\n", "f" * 70])
            case "integer":
                return self._mostly(INTEGERS, NOT_INTEGERS)
            case "float":
                return self._mostly(FLOATS, NOT_FINITE + NOT_NUMBERS)
            case "index":
                return self._mostly([0, 1, 2, 5, -1, -2, -5], INTEGERS + ["x", "1.0"])
            case "offset":
                wrong: list[Word] = [-1, INT_MIN, MAX_VALUE_BYTES, 2**32, INT_MAX, "x"]
                return self._mostly([0, 1, 3, 20, 1000], wrong)
            case "picks":
                return self._mostly([0, 1, 2, 50, -1, -7], [INT_MAX, INT_MIN, "x", ""])
            case "count":
                return self._mostly([1, 3, 10, 1000], [0, -1, "x", 2**31])
            case "cursor":
                return self._mostly([0], [0, "x", "1.5", 2**64])
            case "glob":
                return self._pick(*GLOBS)
            case "type":
                return self._pick("string", "hash", "HASH", "list")
            case "seconds" | "ms" | "at" | "at_ms":
                return self._time(part)
        assert not part.islower(), f"{name} has an unknown argument, {part}"
        return self._any_case(part)

    def _key(self, name: str, near: bool) -> bytes:
        strings = NEAR_STRINGS + ([] if near else FAR_STRINGS)
        hashes = NEAR_HASHES + ([] if near else FAR_HASHES)
        if name in KEY_COMMANDS or self._chance.random() < 0.12:
            return self._chance.choice(strings + hashes)
        return self._chance.choice(hashes if name in HASH_COMMANDS else strings)

    def _time(self, part: str) -> Word:
        """Hours away, or past, or invalid: no key is ever near its deadline."""
        unit = 1000 if part.endswith("ms") else 1
        edges: list[Word] = [0, -1, -(10**6), INT_MIN, "x", "1.5", "", INT_MAX + 1]
        if part.startswith("at"):
            last = INT_MAX - 1000 if unit == 1000 else INT_MAX // 1000
            future = FAR_SECONDS * unit + self._chance.choice([0, 1, 499, 500, 1000])
            return self._mostly([future], [*edges, 1, 10**9, last, last + 1])
        ttl = next(self._ttls)
        too_long = [INT_MAX, INT_MAX // 1000 * unit]
        return self._mostly([ttl * unit], [*edges, (10**15 + ttl) * unit, *too_long])

    def _step(self, *words: Word, client: int = 0) -> Step:
        return Step(tuple(map(as_bytes, words)), client, self._chance.random() < 0.1)

    def _pick(self, *words: Word) -> Word:
        return self._chance.choice(words)

    def _mostly(self, usual: list[Word], unusual: list[Word]) -> Word:
        return self._chance.choice(usual if self._chance.random() < 0.8 else unusual)

    def _any_case(self, word: str) -> str:
        return self._chance.choice([word, word, word.lower(), word.title()])
