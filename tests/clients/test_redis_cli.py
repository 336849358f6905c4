"""redis-cli's own modes, each of which sends more than it is told to."""

import re

from servers import run
from wire import HOST, frame


def cli(port, *arguments, stdin=b""):
    done = run("redis-cli", "-h", HOST, "-p", port, *arguments, stdin=stdin)
    assert done.returncode == 0, done
    return done.stdout.decode()


def test_scan_lists_every_key_or_those_of_a_pattern(port, call):
    keys = [f"{kind}:{n}" for kind in ("user", "cart") for n in range(150)]
    call.fill([key.encode() for key in keys])
    assert set(cli(port, "--scan").split()) == set(keys)
    assert set(cli(port, "--scan", "--pattern", "user:*").split()) == set(keys[:150])


def test_pipe_loads_frames_and_inline_commands(port, call):
    frames = b"".join(frame(["SET", f"k{n}", b"\x00\r\n%d" % n]) for n in range(2000))
    typed = b"SET typed 'two words'\r\n\r\n" + b"INCR counter\n" * 100
    assert "errors: 0, replies: 2101" in cli(port, "--pipe", stdin=frames + typed)
    assert call("DBSIZE").text == b"2002"
    values = call("MGET", "k1999", "typed", "counter").texts
    assert values == [b"\x00\r\n1999", b"two words", b"100"]


def test_bigkeys_and_memkeys_find_the_largest_of_each_type(port, call):
    call.fill([b"small:%d" % n for n in range(30)])
    call("SET", "long", "x" * 5000)
    call("HSET", "narrow", "f", "v")
    call("HSET", "wide", *range(80))

    report = cli(port, "--bigkeys")
    assert "Sampled 33 keys" in report
    assert re.search(r"Biggest string found \W+long\W+ has 5000 bytes", report)
    assert re.search(r"Biggest +hash found \W+wide\W+ has 40 fields", report)

    report = cli(port, "--memkeys")
    size = re.search(r"Biggest string found \W+long\W+ has (\d+) bytes", report)
    assert size and 5000 <= int(size[1]) < 10_000, report
    assert re.search(r"Biggest +hash found \W+wide\W", report)


def test_cluster_mode_reaches_every_key_from_any_node(cluster, call):
    sets = "".join(f"SET k{n} v{n}\n" for n in range(20)).encode()
    gets = "".join(f"GET k{n}\n" for n in range(20)).encode()
    values = [f"v{n}" for n in range(20)]

    def replies(node, commands):
        lines = cli(node.cluster_port, "-c", stdin=commands).splitlines()
        return [line for line in lines if not line.startswith("-> Redirected")]

    assert replies(cluster.nodes[0], sets) == ["OK"] * 20
    assert replies(cluster.nodes[1], gets) == values
    assert call("GET", "k7").text == b"v7"


def test_cluster_nodes_lists_masters_that_cover_every_slot(cluster):
    cluster.await_slots()
    asked = cluster.nodes[1]
    lines = cli(asked.cluster_port, "cluster", "nodes").strip().splitlines()
    ports, myself, slots = [], [], []
    for line in lines:
        name, address, flags, master, _, _, epoch, link, *spans = line.split(" ")
        assert re.fullmatch("[0-9a-f]{40}", name), line
        assert (master, link, epoch.isdigit()) == ("-", "connected", True), line
        assert flags in ("master", "myself,master"), line
        ports.append(int(re.match(rf"{HOST}:(\d+)@\d+", address)[1]))
        if "myself" in flags:
            myself.append((name, ports[-1]))
        for span in spans:
            first, _, last = span.partition("-")
            slots += range(int(first), int(last or first) + 1)

    assert sorted(ports) == sorted(node.cluster_port for node in cluster.nodes)
    own_name = cli(asked.cluster_port, "cluster", "myid").strip()
    assert myself == [(own_name, asked.cluster_port)]
    assert sorted(slots) == list(range(16384))
