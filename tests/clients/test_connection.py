"""What a connection remembers, and what the door refuses."""

import re

import pytest
from commands import COMMANDS, MAX_VALUE_BYTES
from wire import Connection, frame

OK = b"+OK\r\n"


def test_hello_switches_the_protocol_and_reset_undoes_everything(call):
    hello = call("HELLO", 3, "SETNAME", "shop").pairs
    assert hello[b"proto"].raw == b":3\r\n" and hello[b"id"] == call("CLIENT", "ID")
    assert (hello[b"mode"].text, hello[b"role"].text) == (b"standalone", b"master")
    assert hello[b"server"].raw[:1] == hello[b"version"].raw[:1] == b"$"
    assert call("HELLO", 4).text.startswith(b"NOPROTO")
    assert call("GET", "k").raw == b"_\r\n"

    assert call("MULTI").raw == OK and call("SET", "k", "v").text == b"QUEUED"
    assert call("RESET").raw == b"+RESET\r\n"
    assert call("EXEC").text == b"ERR EXEC without MULTI"
    assert call("GET", "k").raw == b"$-1\r\n"


def test_quit_answers_what_came_before_and_runs_nothing_after(port, call):
    with Connection(port) as leaving:
        leaving.send(frame(["SET", "k", 1]) + b"QUIT\r\n" + frame(["SET", "k", 2]))
        assert [leaving.receive().raw for _ in range(2)] == [OK, OK]
        with pytest.raises(ConnectionError):
            leaving.receive()
    assert call("GET", "k").text == b"1"


def test_command_gives_the_arity_and_keys_that_redis_gives(reference, call):
    def table(connection):
        rows = (row.texts for row in connection("COMMAND").items)
        return {row[0].decode().upper(): (row[1], *row[3:6]) for row in rows}

    with Connection(reference.port) as redis:
        theirs, ours = table(redis), table(call)
    names = [*COMMANDS, "MULTI", "EXEC", "DISCARD", "WATCH"]
    assert {n: ours.get(n) for n in names} == {n: theirs[n] for n in names}
    assert int(call("COMMAND", "COUNT").text) == len(ours)


@pytest.mark.parametrize(
    "command",
    [
        "LPUSH k v",
        "BLPOP k 1",
        "SADD k v",
        "ZADD k 1 v",
        "XADD k * f v",
        "PUBLISH channel v",
        "SUBSCRIBE channel",
        "SELECT 1",
        "MOVE k 1",
        "COPY {t}a {t}b DB 1",
    ],
)
def test_what_is_out_of_scope_says_so(call, command):
    reply = call(*command.split())
    assert reply.failed and b"unknown command" not in reply.text
    assert re.search(rb"Gyre|not support|unsupported|out of scope", reply.text), reply
    assert call("SELECT", 0).raw == OK and call("DBSIZE").text == b"0"


def test_a_value_grows_to_the_limit_and_no_further(call):
    assert int(call("SETRANGE", "k", MAX_VALUE_BYTES - 1, "x").text) == MAX_VALUE_BYTES
    refusal = call("APPEND", "k", "y")
    assert refusal.failed and b"16 MiB" in refusal.text
    assert call("GETRANGE", "k", -2, -1).text == b"\x00x"


@pytest.mark.parametrize(
    "command",
    [
        "MSET a 1 b 2",
        "MSETNX b 1 c 2",
        "DEL a b",
        "UNLINK a b",
        "RENAME a b",
        "COPY a b",
    ],
)
def test_a_write_across_ranges_is_refused_whole(call, command):
    call.fill([b"a"])
    assert call(*command.split()).text.startswith(b"CROSSSLOT")
    assert call("MGET", "a", "b", "c").texts == [b"a", b"", b""]


def test_a_transaction_across_ranges_is_refused_whole(call):
    commands = ["MULTI", "SET a 1", "SET b 2", "EXEC"]
    replies = [call(*command.split()) for command in commands]
    assert replies[-1].failed
    assert any(reply.text.startswith(b"CROSSSLOT") for reply in replies), replies
    assert call("EXISTS", "a", "b").text == b"0"
