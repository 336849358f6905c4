"""The commands that connect-redis 9 sends through node-redis, for Express's sessions."""

import json

import pytest
from wire import Connection, frame

OK = b"+OK\r\n"
SESSION = json.dumps({"cookie": {"path": "/"}, "user": "Zoë"}, ensure_ascii=False)


@pytest.fixture
def store(port):
    """node-redis greets in one write. An error to HELLO is fatal, but not to CLIENT."""
    greeting = [
        "HELLO 3",
        "CLIENT SETINFO LIB-VER 6.4.0",
        "CLIENT SETINFO LIB-NAME node-redis",
        "CLIENT MAINT_NOTIFICATIONS ON moving-endpoint-type internal-ip",
    ]
    with Connection(port) as connection:
        connection.send(b"".join(frame(command.split()) for command in greeting))
        hello, version, name, _ = (connection.receive() for _ in greeting)
        assert hello.raw.startswith(b"%") and hello.pairs[b"proto"].raw == b":3\r\n"
        assert version.raw == name.raw == OK
        yield connection


def test_a_session_is_set_read_touched_and_destroyed(store):
    assert store("GET", "sess:abc").raw == b"_\r\n"
    assert store("SET", "sess:abc", SESSION, "EX", 600).raw == OK
    assert store("GET", "sess:abc").text.decode() == SESSION
    assert store("EXPIRE", "sess:abc", 86400).raw == b":1\r\n"
    assert 86000 < int(store("TTL", "sess:abc").text) <= 86400
    assert store("DEL", "sess:abc").raw == b":1\r\n"
    assert store("EXPIRE", "sess:abc", 86400).raw == b":0\r\n"


def save_and_list(store, prefix):
    keys = [f"{prefix}{n}".encode() for n in range(120)]
    store.send(b"".join(frame(["SET", key, SESSION, "EX", 600]) for key in keys))
    assert {store.receive().raw for _ in keys} == {OK}
    assert store("SET", "other", "v").raw == OK
    assert sorted(store.scan("MATCH", f"{prefix}*", "COUNT", 100)) == sorted(keys)
    return keys


def test_all_sessions_are_listed(store):
    keys = save_and_list(store, "sess:")
    assert store("MGET", *keys).texts == [SESSION.encode()] * len(keys)


def test_all_sessions_are_cleared_if_their_prefix_is_a_tag(store):
    """The store clears with one DEL, which must stay within a range."""
    assert store("DEL", *save_and_list(store, "{sess}:")).raw == b":120\r\n"
    assert store("KEYS", "*").texts == [b"other"]
