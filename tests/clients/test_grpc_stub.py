"""A stub generated from the .proto files is a full client, at any node."""

import importlib
import sys
import time
from pathlib import Path

import grpc
import pytest
from grpc import StatusCode
from servers import eventually, run
from wire import PATIENCE

PROTO = Path(__file__).resolve().parents[2] / "proto"


@pytest.fixture(scope="session")
def generated(tmp_path_factory):
    out = tmp_path_factory.mktemp("stub")
    protoc = [sys.executable, "-m", "grpc_tools.protoc", f"--proto_path={PROTO}"]
    protoc += [f"--python_out={out}", f"--grpc_python_out={out}"]
    done = run(*protoc, *PROTO.glob("gyre/v1/*.proto"))
    assert done.returncode == 0, done
    sys.path.insert(0, str(out))
    return [importlib.import_module(f"gyre.v1.kv_pb2{end}") for end in ("", "_grpc")]


@pytest.fixture
def pb(generated):
    return generated[0]


class KV:
    """Makes `kv.Get(key=k)` of `stub.Get(GetRequest(key=k))`."""

    def __init__(self, messages, stub):
        self._messages, self._stub = messages, stub

    def __getattr__(self, method):
        request = getattr(self._messages, f"{method}Request")
        call = getattr(self._stub, method)
        return lambda **fields: call(request(**fields), timeout=PATIENCE)


@pytest.fixture
def kv(generated, cluster):
    messages, services = generated
    options = [("grpc.enable_http_proxy", 0)]
    with grpc.insecure_channel(cluster.nodes[1].grpc_address, options) as channel:
        kv = KV(messages, services.KVStub(channel))
        kv.DeletePrefix(everything=True)
        yield kv


def refusal(method, **fields):
    with pytest.raises(grpc.RpcError) as raised:
        method(**fields)
    assert raised.value.details()
    return raised.value.code()


def put(key, value=b"v", **fields):
    return {"put": {"key": key, "value": value, **fields}}


def scan(kv, **fields):
    return [item for page in kv.Scan(**fields) for item in page.items]


def test_put_get_and_delete(kv):
    assert refusal(kv.Get, key=b"k") == StatusCode.NOT_FOUND
    first = kv.Put(key=b"k", value=b"", return_value=True)
    assert not first.HasField("previous") and kv.Get(key=b"k").value == b""
    second = kv.Put(key=b"k", value=b"\x00\xffabc", return_value=True)
    assert second.HasField("previous") and second.revision > first.revision > 0

    read = kv.Get(key=b"k")
    assert (read.value, read.revision) == (b"\x00\xffabc", second.revision)
    assert kv.Get(key=b"k", slice={"first": 2, "last": -2}).value == b"ab"
    eventually("a replica", lambda: kv.Get(key=b"k", stale=True).value == read.value)

    gone = kv.Delete(key=b"k", return_value=True)
    assert (gone.existed, gone.previous) == (True, read.value)
    assert not kv.Delete(key=b"k").existed
    assert refusal(kv.Put, key=b"k" * 65537) == StatusCode.INVALID_ARGUMENT


def test_conditions(kv):
    revision = kv.Put(key=b"k", value=b"1", condition={"if_absent": True}).revision
    for false in (
        {"if_absent": True},
        {"if_revision": revision + 1},
        {"if_value": b""},
    ):
        for method in (kv.Put, kv.Delete):
            code = refusal(method, key=b"k", condition=false)
            assert code == StatusCode.FAILED_PRECONDITION
    kv.Put(key=b"k", value=b"2", condition={"if_revision": revision})
    assert kv.Delete(key=b"k", condition={"if_value": b"2"}).existed
    code = refusal(kv.Put, key=b"k", condition={"if_present": True})
    assert code == StatusCode.FAILED_PRECONDITION


def test_increment(kv):
    assert kv.Increment(key=b"n", amount=-5).value == -5
    assert kv.Increment(key=b"h", field=b"f", amount=2).value == 2
    assert refusal(kv.Increment, key=b"n", amount=-(2**63)) == StatusCode.OUT_OF_RANGE
    assert refusal(kv.Increment, key=b"h", amount=1) == StatusCode.FAILED_PRECONDITION
    assert kv.Get(key=b"n").value == b"-5"


def test_inspect_and_expire(kv, pb):
    kv.Put(key=b"k", value=b"abc", expiry={"ttl_ms": 600_000})
    info = kv.Inspect(key=b"k").info
    assert (info.type, info.length) == (pb.STRING, 3)
    assert 500_000 < info.ttl_ms <= 600_000

    deadline = int(time.time() * 1000) + 10**7
    assert kv.Expire(key=b"k", expiry={"at_ms": deadline}, if_later=True).number == 1
    kv.Put(key=b"k", value=b"new", expiry={"keep": True})
    assert kv.Get(key=b"k").expires_at_ms == deadline
    assert [kv.Expire(key=b"k").number for _ in range(2)] == [1, 0]

    kv.Expire(key=b"k", expiry={"ttl_ms": 50})
    eventually("the key to expire", lambda: not scan(kv))
    for method in (kv.Get, kv.Inspect, kv.Expire, kv.GetFields):
        assert refusal(method, key=b"k") == StatusCode.NOT_FOUND


def test_fields(kv, pb):
    fields = [pb.Field(name=b"z", value=b"1"), pb.Field(name=b"a", value=b"")]
    assert kv.PutFields(key=b"h", fields=fields).number == 2
    assert list(kv.GetFields(key=b"h").fields) == fields
    some = kv.GetFields(key=b"h", names=[b"a", b"absent"]).fields
    assert [field.HasField("value") for field in some] == [True, False]
    info = kv.Inspect(key=b"h").info
    assert (info.type, info.length) == (pb.HASH, 2)
    assert refusal(kv.Get, key=b"h") == StatusCode.FAILED_PRECONDITION
    assert refusal(kv.PutFields, key=b"h") == StatusCode.INVALID_ARGUMENT
    assert kv.DeleteFields(key=b"h", names=[b"z", b"a", b"absent"]).number == 2
    assert refusal(kv.Inspect, key=b"h") == StatusCode.NOT_FOUND


def test_a_batch_applies_whole_or_not_at_all(kv):
    checks = [{"key": b"{t}a", "condition": {"if_absent": True}}]
    add = {"increment": {"key": b"{t}n", "amount": 1}}
    done = kv.Batch(checks=checks, operations=[put(b"{t}a"), add])
    assert [result.number for result in done.results] == [0, 1]

    add_to_text = {"increment": {"key": b"{t}a", "amount": 1}}
    failed = StatusCode.FAILED_PRECONDITION
    assert refusal(kv.Batch, checks=checks, operations=[add]) == failed
    assert refusal(kv.Batch, operations=[add, add_to_text]) == failed
    across = [add, put(b"a"), put(b"b")]
    assert refusal(kv.Batch, operations=across) == StatusCode.INVALID_ARGUMENT
    assert kv.Get(key=b"{t}n").value == b"1"


def test_multi_gives_each_operation_its_outcome(kv, pb):
    keys = [b"k%d" % n for n in range(100)]
    operations = [put(key, key) for key in keys] + [{"get": {"key": k}} for k in keys]
    operations += [{"get": {"key": b"absent"}}]
    operations += [put(b"k0", condition={"if_absent": True})]
    results = kv.Multi(operations=operations).results
    codes = [pb.Result.Code.Name(result.code) for result in results]
    assert codes == ["OK"] * 200 + ["ABSENT", "CONDITION_FAILED"]
    assert [result.value for result in results[100:200]] == keys


def test_scan_is_ordered_and_resumes_and_a_prefix_is_deleted(kv):
    keys = sorted(b"p\xff%d" % n for n in range(300))
    kv.Multi(operations=[put(key, key) for key in [*keys, b"p", b"q"]])
    items = scan(kv, prefix=b"p\xff")
    assert [(item.key, item.value) for item in items] == [(key, key) for key in keys]
    page = scan(kv, prefix=b"p\xff", after=keys[99], limit=50, keys_only=True)
    assert [(item.key, item.value) for item in page] == [
        (k, b"") for k in keys[100:150]
    ]

    assert refusal(kv.DeletePrefix) == StatusCode.INVALID_ARGUMENT
    assert kv.DeletePrefix(prefix=b"p\xff").deleted == 300
    assert [item.key for item in scan(kv)] == [b"p", b"q"]


def changes(watch):
    return (change for response in watch for change in response.changes)


def test_a_watch_sees_changes_and_resumes_from_its_bookmark(kv):
    watch = kv.Watch(prefix=b"w/")
    start = next(watch)
    assert start.bookmark and not start.changes
    seen = changes(watch)

    kv.Put(key=b"elsewhere", value=b"v")
    revision = kv.Put(key=b"w/a", value=b"1").revision
    change = next(seen)
    assert (change.key, change.value, change.revision) == (b"w/a", b"1", revision)
    kv.Delete(key=b"w/a")
    change = next(seen)
    assert (change.key, change.deleted) == (b"w/a", True)
    watch.cancel()

    kv.Put(key=b"w/b", value=b"while away")
    resumed = kv.Watch(prefix=b"w/", bookmark=start.bookmark)
    assert next(c for c in changes(resumed) if c.key == b"w/b").value == b"while away"
    resumed.cancel()


def test_a_watch_of_one_key_sees_it_expire(kv):
    watch = kv.Watch(key=b"{t}k")
    next(watch)
    kv.Put(key=b"{t}k2", value=b"v")
    kv.Put(key=b"{t}k", value=b"v", expiry={"ttl_ms": 50})
    for change in changes(watch):
        assert change.key == b"{t}k"
        if change.deleted:
            break
    else:
        pytest.fail("the watch ended")
    watch.cancel()
