"""Sends the same random commands to Gyre and to a Redis server, and compares the replies.

GYRE_SEED is the first seed, and GYRE_SEEDS how many each test tries.
"""

import os
import random
from contextlib import ExitStack

import pytest
from commands import COMMANDS, Generator, Step
from differences import agree
from wire import Connection, Reply, frame, inline, scan_page

STEPS = 200
MOST_FAILURES = 10


def batches(steps, chance, most):
    """Runs of one client's steps. A SCAN ends its run, since its cursor is followed."""
    batch = []
    for step in steps:
        if batch and (
            step.client != batch[-1].client
            or batch[-1].name == "SCAN"
            or len(batch) >= chance.randint(1, most)
        ):
            yield batch
            batch = []
        batch.append(step)
    yield batch


def finish_scan(connection, step, reply):
    """Pages are each server's own affair, so this gives the keys of the whole scan."""
    keys = set()
    while not reply.failed:
        cursor, page = scan_page(reply)
        keys.update(page)
        if cursor == b"0":
            return Reply(frame(sorted(keys)))
        reply = connection("SCAN", cursor, *step.words[2:])
    return reply


def play(port, protocol, script):
    """Yields the reply to each step, on a server that starts empty."""
    with ExitStack() as stack:
        clients = [stack.enter_context(Connection(port, protocol)) for _ in range(2)]
        assert clients[0]("FLUSHALL").raw == b"+OK\r\n"
        for batch in script:
            client = clients[batch[0].client]
            client.send(
                b"".join(
                    inline(step.words) + b"\r\n" if step.inline else frame(step.words)
                    for step in batch
                )
            )
            # All are read first, so that a caller who gives up leaves none running.
            replies = [client.receive() for _ in batch]
            if batch[-1].name == "SCAN":
                replies[-1] = finish_scan(client, batch[-1], replies[-1])
            yield from replies


def spell(step):
    notes = ["second connection"] * step.client + ["inline"] * step.inline
    return inline(step.words).decode() + (f"    # {', '.join(notes)}" if notes else "")


def first_difference(steps, expected_replies, actual_replies):
    """Its index in `steps` and a description, or None."""
    queued = []
    for index, step in enumerate(steps):
        expected = next(expected_replies)
        try:
            actual = next(actual_replies)
        except (OSError, AssertionError) as error:
            return index, f"{spell(step)}, or a later command of its pipeline: {error}"

        comparisons = [(step, expected, actual)]
        if step.name == "EXEC" and expected.items and expected.header == actual.header:
            comparisons = zip(queued, expected.items, actual.items, strict=True)
        for command, theirs, ours in comparisons:
            if not agree(command, theirs, ours):
                return (
                    index,
                    f"{spell(command)}\n  expected {theirs}\n  but got  {ours}",
                )

        if expected.raw == b"+QUEUED\r\n":
            queued.append(step)
        elif step.name == "MULTI" and not expected.failed:
            queued = []
    return None


def script_of(seed, protocol, pipeline):
    chance = random.Random(f"{seed}/{protocol}/{pipeline}")
    steps = Generator(chance).steps(STEPS)
    return steps, list(batches(steps, chance, pipeline))


@pytest.mark.parametrize("protocol", [2, 3], ids=["resp2", "resp3"])
@pytest.mark.parametrize(
    ("pipeline", "seeds"), [(1, 3), (200, 15)], ids=["single", "pipelined"]
)
def test_random_commands(request, reference, main_port, protocol, pipeline, seeds):
    first = int(os.environ.get("GYRE_SEED", 1))
    failures = []
    for seed in range(first, first + int(os.environ.get("GYRE_SEEDS", seeds))):
        steps, script = script_of(seed, protocol, pipeline)
        replies = (play(port, protocol, script) for port in (reference.port, main_port))
        if difference := first_difference(steps, *replies):
            index, description = difference
            if not failures:
                print(f"Seed {seed}, after FLUSHALL:")
                print("\n".join(map(spell, steps[: index + 1])))
            failures.append(
                f"{description}\n  Replay with: GYRE_SEED={seed} GYRE_SEEDS=1"
                f" tests/clients/run.sh GYRED GYRE -k '{request.node.name}'"
            )
        if len(failures) == MOST_FAILURES:
            break
    if failures:
        pytest.fail("\n".join(failures), pytrace=False)


def test_every_command_with_every_number_of_arguments(reference, main_port):
    failures = []
    for name in [*COMMANDS, "WATCH", "EXEC", "DISCARD"]:
        steps = [Step((name.encode(), *[b"{t}a"] * count)) for count in range(7)]
        replies = (play(port, 2, [steps]) for port in (reference.port, main_port))
        if difference := first_difference(steps, *replies):
            failures.append(difference[1])
    if failures:
        pytest.fail("\n".join(failures), pytrace=False)


def test_the_random_commands_reach_every_kind_of_outcome(reference):
    """Agreement would say little if nearly all were refused."""
    succeeded, refused, transactions = set(), set(), set()
    for seed in range(1, 31):
        steps, script = script_of(seed, 2, 200)
        for step, reply in zip(steps, play(reference.port, 2, script)):
            if reply.raw != b"+QUEUED\r\n":
                (refused if reply.failed else succeeded).add(step.name)
            if step.name == "EXEC":
                transactions.add(reply.header.split()[0])
    assert succeeded >= set(COMMANDS)
    assert len(refused) > 0.8 * len(COMMANDS)
    assert transactions >= {b"*-1", b"*0", b"*3", b"-EXECABORT", b"-ERR"}


@pytest.mark.parametrize(
    ("name", "expected", "actual"),
    [
        ("GET", b"$-1", b"_"),
        ("INCR", b"-ERR syntax error", b"-ERR Syntax error"),
        ("TTL", b":-1", b":-2"),
        ("TTL", b":10000", b":10100"),
        ("EXPIRETIME", b":7258118400", b":7258118401"),
        ("KEYS", b"*0", b"~0"),
        ("HGETALL", b"%0", b"*0"),
        ("HRANDFIELD", b"$-1", b"*0"),
        ("GETEX", b"$-1", b"-ERR syntax error"),
    ],
)
def test_the_allowed_differences_are_narrow(name, expected, actual):
    replies = (Reply(line + b"\r\n", line[1:]) for line in (expected, actual))
    assert not agree(Step((name.encode(),)), *replies)
