from contextlib import contextmanager
from pathlib import Path

import pytest

pytest.register_assert_rewrite("servers", "wire")

from servers import Cluster, RedisServer  # noqa: E402
from wire import Connection  # noqa: E402


def pytest_addoption(parser):
    parser.addoption("--gyred", type=Path, help="the server to test")
    parser.addoption("--gyre", type=Path, help="its command line")
    parser.addoption(
        "--reference",
        default="redis-server",
        help="what the differential test believes: redis-server or valkey-server",
    )
    parser.addoption(
        "--stand-in",
        help="such a server to take the place of Gyre's main port, to test the tests",
    )


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed:
        for fixture in getattr(item, "funcargs", {}).values():
            for node in fixture.nodes if isinstance(fixture, Cluster) else []:
                report.sections.append((f"log of {node.name}", node.log_tail()))
    return report


@contextmanager
def running_cluster(config, directory):
    cluster = Cluster(config.option.gyred, config.option.gyre, directory)
    try:
        cluster.await_settled()
        yield cluster
    finally:
        cluster.stop()


@pytest.fixture(scope="session")
def cluster(pytestconfig, tmp_path_factory):
    """Shared by every test that leaves its nodes alone."""
    with running_cluster(pytestconfig, tmp_path_factory.mktemp("shared")) as cluster:
        yield cluster


@pytest.fixture
def own_cluster(pytestconfig, tmp_path):
    with running_cluster(pytestconfig, tmp_path) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def reference(pytestconfig, tmp_path_factory):
    server = RedisServer(pytestconfig.option.reference, tmp_path_factory.mktemp("ref"))
    yield server
    server.stop()


@pytest.fixture(scope="session")
def main_port(pytestconfig, cluster, tmp_path_factory):
    if program := pytestconfig.option.stand_in:
        server = RedisServer(program, tmp_path_factory.mktemp("stand-in"))
        yield server.port
        server.stop()
    else:
        yield cluster.nodes[0].main_port


@pytest.fixture
def port(main_port):
    """The main port of a node of the shared cluster, which is now empty."""
    with Connection(main_port) as connection:
        assert connection("FLUSHALL").raw == b"+OK\r\n"
    return main_port


@pytest.fixture
def call(port):
    with Connection(port) as connection:
        yield connection
