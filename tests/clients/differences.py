"""Every way in which a reply may differ from the reference's. All else is byte for byte."""

import re

from commands import FAR_SECONDS, Step
from wire import Reply

# The two servers get a command at different moments.
TOLERANCE_SECONDS = 60

# Errors that match one pattern count as the same.
SAME_ERRORS = [
    # Gyre's limit on a value is no setting, and it names the size instead.
    rb"ERR .*(exceeds maximum allowed size|16 MiB).*",
    # Valkey has reworded these.
    rb"ERR (MULTI calls can not be nested|Command 'multi' not allowed inside a transaction)",
    rb"ERR (WATCH inside MULTI is not allowed|Command 'watch' not allowed inside a transaction)",
]


def agree(step: Step, expected: Reply, actual: Reply) -> bool:
    if expected == actual:
        return True
    if step.name == "GETEX" and _finds_another_fault_first(expected, actual):
        return True
    if expected.failed or actual.failed:
        return any(
            all(re.fullmatch(b"-%b\r\n" % same, r.raw) for r in (expected, actual))
            for same in SAME_ERRORS
        )
    match step.name:
        case "KEYS" | "HKEYS" | "HVALS":  # Redis promises no order.
            same_items = sorted(expected.items) == sorted(actual.items)
            return (
                expected.header == actual.header and bool(actual.items) and same_items
            )
        case "HGETALL":
            return _same_fields(expected, actual)
        case "HSCAN":  # So small a hash comes in one page.
            if not expected.header == actual.header == b"*2":
                return False
            (cursor, fields), (our_cursor, our_fields) = expected.items, actual.items
            return cursor == our_cursor and _same_fields(fields, our_fields)
        case "HRANDFIELD":  # test_redis_py.py looks at what it picks.
            return _shape(expected) == _shape(actual)
        case "TTL" | "EXPIRETIME":
            return _same_time(expected, actual, unit=1)
        case "PTTL" | "PEXPIRETIME":
            return _same_time(expected, actual, unit=1000)
    return False


def _finds_another_fault_first(*replies: Reply) -> bool:
    """Given a bad time and no string, Redis minds the key and Valkey the time."""
    time = (b"-ERR invalid expire time in 'getex'", b"-ERR value is not an integer")
    key = (b"$-1", b"_", b"-WRONGTYPE")
    return all(any(r.raw.startswith(fault) for r in replies) for fault in (time, key))


def _same_fields(expected: Reply, actual: Reply) -> bool:
    def fields(reply: Reply) -> list[tuple[Reply, Reply]]:
        return sorted(zip(reply.items[::2], reply.items[1::2]))

    return expected.header == actual.header and fields(expected) == fields(actual)


def _shape(reply: Reply) -> object:
    if reply.raw.startswith(b"$") and reply.header != b"$-1":
        return "a string"
    return reply.header, [_shape(item) for item in reply.items]


def _same_time(expected: Reply, actual: Reply, unit: int) -> bool:
    if not (expected.raw.startswith(b":") and actual.raw.startswith(b":")):
        return False
    theirs, ours = int(expected.text), int(actual.text)
    exact = theirs < 0 or 0 <= theirs // unit - FAR_SECONDS < 86_400
    return not exact and abs(theirs - ours) <= TOLERANCE_SECONDS * unit
