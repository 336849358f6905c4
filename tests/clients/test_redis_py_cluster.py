"""redis-py's cluster client, which finds the cluster ports by itself."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from redis.cluster import RedisCluster
from redis.exceptions import RedisClusterException, RedisError
from servers import eventually
from wire import HOST, PATIENCE, Connection


def connect(port, **options):
    return RedisCluster(host=HOST, port=port, socket_timeout=PATIENCE, **options)


def ports_of(client):
    return {node.port for node in client.get_primaries()}


@pytest.mark.parametrize("protocol", [2, 3], ids=["resp2", "resp3"])
def test_from_a_main_port_it_finds_every_node_and_each_key_once(
    cluster, port, protocol
):
    cluster.await_slots()
    with connect(port, protocol=protocol) as client:
        assert ports_of(client) == {node.cluster_port for node in cluster.nodes}
        values = {b"k%d" % n: b"v%d" % n for n in range(100)}
        pipeline = client.pipeline()
        for key, value in values.items():
            pipeline.set(key, value, ex=600)
        assert pipeline.execute() == [True] * 100
        assert client.mget_nonatomic(list(values)) == list(values.values())
        assert sorted(client.scan_iter()) == sorted(values)
        assert client.dbsize(target_nodes=RedisCluster.PRIMARIES) == 100

        assert client.hset("{u}old", mapping={"name": "Ada"}) == 1
        assert client.rename("{u}old", "{u}new")
        assert client.hgetall("{u}new") == {b"name": b"Ada"}
        assert client.delete(*list(values)[:10]) == 10
        client.flushall()
        assert list(client.scan_iter()) == []


class Load:
    """Threads that write new keys and read them back, until the block ends."""

    def __init__(self, client):
        self.acknowledged, self.errors = [], []
        self._client = client
        self._numbers = itertools.count()
        self._stop = threading.Event()

    def __enter__(self):
        self._pool = ThreadPoolExecutor()
        self._writers = [self._pool.submit(self._write) for _ in range(3)]
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._pool.shutdown()
        for writer in self._writers:
            writer.result()

    def await_progress(self):
        goal = len(self.acknowledged) + 100
        eventually("100 more writes", lambda: len(self.acknowledged) >= goal)

    def _write(self):
        while not self._stop.wait(0.005):
            key = b"key:%d" % next(self._numbers)
            try:
                assert self._client.set(key, key)
                self.acknowledged.append(key)
                assert self._client.get(key) == key
            except (RedisError, RedisClusterException) as error:
                self.errors.append(error)


def test_it_goes_through_a_join_and_a_failover(own_cluster):
    cluster = own_cluster
    cluster.await_slots()
    seed, victim, _ = cluster.nodes
    with (
        connect(seed.cluster_port) as client,
        Connection(seed.cluster_port) as idle,
        Connection(seed.main_port) as guide,
    ):
        with Load(client) as load:
            load.await_progress()
            stranger = next(
                key
                for key in load.acknowledged
                if guide.owner(key) != seed.cluster_port
            )
            eventually("forwarding", lambda: idle("GET", stranger).text == stranger)

            joiner = cluster.join()
            cluster.await_slots()
            # Only a MOVED makes this client ask for the map again.
            eventually(
                "the client to use the new node",
                lambda: joiner.cluster_port in ports_of(client),
            )
            load.await_progress()
            assert load.errors == []

            # A connection that slept through the change is told once, then served.
            moved = next(
                key
                for key in load.acknowledged
                if guide.owner(key) == joiner.cluster_port
            )
            slot = int(guide("CLUSTER", "KEYSLOT", moved).text)
            redirect = f"MOVED {slot} {HOST}:{joiner.cluster_port}"
            assert idle("GET", moved).text.decode() == redirect
            eventually("forwarding", lambda: idle("GET", moved).text == moved)

            victim.kill()
            cluster.await_slots()
            survivors = {node.cluster_port for node in cluster.live}
            eventually("the client to fail over", lambda: ports_of(client) == survivors)
            load.errors.clear()
            load.await_progress()

        # Each thread may still have been failing its last command of the failover.
        assert len(load.errors) <= 3, load.errors
        assert client.mget_nonatomic(load.acknowledged) == load.acknowledged
        assert set(client.scan_iter(count=100)) >= set(load.acknowledged)
