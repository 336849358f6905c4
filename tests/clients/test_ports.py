"""The main port is one large server. The cluster ports are a Redis Cluster."""

import itertools
from binascii import crc_hqx
from contextlib import ExitStack

import pytest
from servers import eventually
from wire import HOST, Connection, scan_page

KEYS = [b"key:%d" % n for n in range(200)]


@pytest.fixture
def connect():
    with ExitStack() as stack:
        yield lambda port: stack.enter_context(Connection(port))


def slot_of(key):
    return crc_hqx(key, 0) % 16384


def test_every_main_port_serves_the_whole_keyspace(cluster, call, connect):
    call.fill(KEYS)
    for node in cluster.nodes:
        main = connect(node.main_port)
        assert b"cluster_enabled:0" in main("INFO").text
        assert [main("GET", key).text for key in KEYS[:20]] == KEYS[:20]
        assert main("MGET", *KEYS).texts == KEYS
        assert main("EXISTS", *KEYS).text == main("DBSIZE").text == b"200"
        assert sorted(main("KEYS", "*").texts) == sorted(main.scan()) == sorted(KEYS)


def test_both_ports_advertise_the_cluster_ports(cluster, connect):
    slots = cluster.await_slots()
    covered = [slot for first, last, _ in slots for slot in range(first, last + 1)]
    assert covered == list(range(16384))

    node = cluster.nodes[0]
    for door in map(connect, (node.main_port, node.cluster_port)):
        eventually("the same map", lambda: door.slots() == cluster.await_slots())
        assert b"cluster_state:ok" in door("CLUSTER", "INFO").text
        assert b"%b:%d@" % (HOST.encode(), node.cluster_port) in (
            door("CLUSTER", "NODES").text
        )
        assert int(door("CLUSTER", "KEYSLOT", "a{tag}b").text) == slot_of(b"tag")
        assert door("READONLY").raw == b"+OK\r\n"

        shards = [shard.pairs for shard in door("CLUSTER", "SHARDS").items]
        members = [member.pairs for s in shards for member in s[b"nodes"].items]
        assert sorted(int(member[b"port"].text) for member in members) == sorted(
            node.cluster_port for node in cluster.nodes
        )
        ends = [int(end) for shard in shards for end in shard[b"slots"].texts]
        assert sum(ends[1::2]) - sum(ends[::2]) + len(ends) // 2 == 16384


def test_a_cluster_port_lists_only_its_own_slots(cluster, call, connect):
    call.fill(KEYS)
    for node in cluster.nodes:
        door = connect(node.cluster_port)
        assert b"cluster_enabled:1" in door("INFO").text

        # A map that changed meanwhile proves nothing, so that try is repeated.
        def listed_under_one_map():
            slots = cluster.await_slots()
            listed, scanned, size = door("KEYS", "*"), door.scan(), door("DBSIZE")
            if door.slots() != slots:
                return False
            spans = [range(a, b + 1) for a, b, p in slots if p == node.cluster_port]
            own = sorted(k for k in KEYS if any(slot_of(k) in span for span in spans))
            assert sorted(listed.texts) == sorted(scanned) == own
            assert 0 < int(size.text) == len(own) < len(KEYS)
            return True

        eventually("a steady slot map", listed_under_one_map)


@pytest.mark.parametrize("command", ["FLUSHALL", "FLUSHDB"])
def test_a_flush_on_a_cluster_port_clears_every_node(cluster, call, connect, command):
    call.fill(KEYS)
    assert connect(cluster.nodes[1].cluster_port)(command).raw == b"+OK\r\n"
    assert call("DBSIZE").text == b"0"


def test_a_cluster_port_forwards_what_is_not_its_own(cluster, call, connect):
    call.fill(KEYS)
    cluster.await_slots()
    door = connect(cluster.nodes[0].cluster_port)

    def all_served():
        replies = [door("GET", key) for key in KEYS[:30]]
        assert all(r.text in KEYS or r.text.startswith(b"MOVED") for r in replies)
        return [reply.text for reply in replies] == KEYS[:30]

    eventually("a pass without MOVED", all_served)


def scan_through(connections, *options, between_pages=lambda: None):
    """One scan, each page from the next connection."""
    cursor, keys = b"0", []
    for connection in itertools.islice(connections, 5000):
        cursor, page = scan_page(connection("SCAN", cursor, *options))
        keys += page
        if cursor == b"0":
            return keys
        between_pages()
    pytest.fail("the scan does not end")


def test_a_cursor_works_on_any_connection(port, call, connect):
    keys = KEYS + [b"{crowd}%d" % n for n in range(200)]
    call.fill(keys)
    pool = itertools.cycle([connect(port) for _ in range(3)])
    assert sorted(scan_through(pool, "COUNT", 7)) == sorted(keys)


def test_a_cursor_works_on_any_node(cluster, call, connect):
    """A node may repeat keys of another's cursor, but may not skip any."""
    keys = KEYS + [b"{crowd}%d" % n for n in range(60)]
    call.fill(keys)
    doors = [connect(node.main_port) for node in cluster.nodes]
    assert set(scan_through(itertools.cycle(doors), "COUNT", 100)) == set(keys)
    for pages in (1, 10, 25):
        handover = itertools.chain([doors[0]] * pages, itertools.repeat(doors[1]))
        assert set(scan_through(handover, "COUNT", 5)) == set(keys)


def test_a_scan_that_matches_little_does_not_end_early(call):
    call.fill(KEYS + [b"{crowd}%d" % n for n in range(300)])
    assert call.scan("MATCH", "*}299", "COUNT", 5) == [b"{crowd}299"]


def test_a_scan_finds_every_lasting_key_while_others_come_and_go(call):
    lasting = [b"{crowd}%d" % n for n in range(0, 200, 2)] + KEYS[:50]
    passing = [b"{crowd}%d" % n for n in range(1, 200, 2)]
    call.fill(lasting + passing)

    def churn():
        if passing:
            gone = passing.pop(0)
            call("RENAME", gone, gone + b"x")

    found = scan_through(itertools.repeat(call), "COUNT", 5, between_pages=churn)
    assert set(found) >= set(lasting)
