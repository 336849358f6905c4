"""redis-py on the main port, as on one large server."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import redis
from servers import eventually
from wire import HOST, PATIENCE


@pytest.fixture(params=[2, 3], ids=["resp2", "resp3"])
def client(request, port):
    url = f"redis://{HOST}:{port}/0"
    options = {"client_name": "shop", "socket_timeout": PATIENCE}
    with redis.from_url(url, protocol=request.param, **options) as client:
        yield client


def test_strings_and_hashes_keep_their_bytes(client):
    every_byte = bytes(range(256))
    assert client.set(every_byte, every_byte * 4096)
    assert client.get(every_byte) == every_byte * 4096
    assert client.hset("user", mapping={"name": "Ada", every_byte: ""}) == 2
    assert client.hincrbyfloat("user", "score", 1.5) == 1.5
    fields = {b"name": b"Ada", every_byte: b"", b"score": b"1.5"}
    assert client.hgetall("user") == fields
    with pytest.raises(redis.ResponseError, match="WRONGTYPE"):
        client.get("user")


def test_a_large_hash_is_scanned_and_sampled(client):
    fields = {b"f%d" % n: b"v%d" % n for n in range(1000)}
    client.hset("h", mapping=fields)
    assert dict(client.hscan_iter("h", count=50)) == fields
    assert len(dict(client.hscan_iter("h", match="f1?"))) == 10

    distinct = client.hrandfield("h", 900)
    assert len(set(distinct)) == 900 and set(distinct) <= set(fields)
    repeating = client.hrandfield("h", -2000)
    assert len(repeating) == 2000 and 1 < len(set(repeating) & set(fields))
    assert set(repeating) <= set(fields)
    assert len({client.hrandfield("h") for _ in range(10)}) > 1


def test_a_pipeline_spans_ranges_and_keeps_each_key_in_order(client):
    pipeline = client.pipeline(transaction=False)
    for n in range(500):
        pipeline.incr(f"k{n % 50}")
    assert pipeline.execute() == [n // 50 + 1 for n in range(500)]
    assert client.mget([f"k{n}" for n in range(51)]) == [b"10"] * 50 + [None]
    assert set(client.scan_iter("k?")) == {b"k%d" % n for n in range(10)}


def test_watched_transfers_lose_no_update(client):
    client.mset({"{bank}a": 100, "{bank}b": 0})

    def transfer(pipeline):
        a, b = map(int, pipeline.mget("{bank}a", "{bank}b"))
        pipeline.multi()
        pipeline.set("{bank}a", a - 1).set("{bank}b", b + 1)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: client.transaction(transfer, "{bank}a"), range(40)))
    assert client.mget("{bank}a", "{bank}b") == [b"60", b"40"]


def test_a_watched_key_that_comes_and_goes_has_changed(client):
    with client.pipeline() as pipeline:
        pipeline.watch("k")
        client.set("k", 1)
        client.delete("k")
        pipeline.multi()
        with pytest.raises(redis.WatchError):
            pipeline.set("k", 2).execute()
    assert not client.exists("k")


def test_keys_expire_for_every_command(client):
    client.set("kept", "v", px=600_000)
    client.set("string", "v", px=50)
    client.hset("hash", "f", "v")
    assert client.pexpire("hash", 50)

    # Neither key is touched, so this is not the work of a read.
    eventually("two keys to expire", lambda: client.dbsize() == 1)
    assert client.keys() == list(client.scan_iter()) == [b"kept"]
    assert (client.get("string"), client.hgetall("hash")) == (None, {})
    assert (client.ttl("string"), client.type("hash")) == (-2, b"none")
    assert client.incr("hash") == 1 and client.ttl("hash") == -1


def test_a_key_lasts_until_its_deadline(client):
    deadline = time.time_ns() // 10**6 + 300
    client.set("k", "v", pxat=deadline)
    eventually("the key to expire", lambda: client.get("k") is None)
    assert time.time_ns() // 10**6 >= deadline


def test_the_server_describes_itself(client):
    client.set("k", "v")
    info = client.info()
    assert info["redis_version"].startswith("7.")
    assert (info["cluster_enabled"], info["loading"], info["role"]) == (0, 0, "master")
    assert info["connected_clients"] >= 1 and "master_repl_offset" in info
    assert info["maxmemory_policy"] == "noeviction"
    assert client.config_get("maxmemory-policy") == {"maxmemory-policy": "noeviction"}
    assert client.config_get("no-such-setting") == {}
    assert client.client_getname() in ("shop", b"shop")
    assert client.client_id() > 0
    assert abs(client.time()[0] - time.time()) < PATIENCE
    assert client.wait(0, 0) >= 0
    assert client.memory_usage("k") > 0 and client.memory_usage("absent") is None
