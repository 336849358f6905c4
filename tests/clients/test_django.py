"""Django's own Redis cache, and the sessions that it keeps there."""

import django
import pytest
from django.conf import settings
from django.contrib.sessions.backends.base import CreateError
from django.contrib.sessions.backends.cache import SessionStore
from django.contrib.sessions.middleware import SessionMiddleware
from django.core.cache import caches
from django.http import HttpResponse
from django.test import RequestFactory
from servers import eventually
from wire import HOST


@pytest.fixture(scope="session")
def configured(main_port):
    backend = {
        "BACKEND": "django.core.cache.backends.redis.RedisCache",
        "LOCATION": f"redis://{HOST}:{main_port}",
    }
    settings.configure(
        SECRET_KEY="only for tests",
        SESSION_ENGINE="django.contrib.sessions.backends.cache",
        CACHES={"default": backend, "tagged": {**backend, "KEY_PREFIX": "{site}"}},
    )
    django.setup()


@pytest.fixture
def cache(configured, port):
    return caches["default"]


def test_the_cache_keeps_objects_and_counts(cache):
    page = {"title": "Gyre", "body": bytes(range(256)), "tags": {1, 2}}
    cache.set("page", page)
    assert cache.get("page") == page and cache.has_key("page")
    assert not cache.add("page", "other") and cache.add("hits", 1)
    assert (cache.incr("hits", 10), cache.decr("hits")) == (11, 10)
    with pytest.raises(ValueError):
        cache.incr("absent")
    assert cache.get_or_set("lazy", lambda: "made") == "made"
    assert cache.incr_version("lazy") == 2 and cache.get("lazy", version=2) == "made"
    assert cache.get_many(["page", "hits", "absent"]) == {"page": page, "hits": 10}
    assert cache.delete("page") and not cache.delete("page")
    cache.clear()
    assert cache.get("hits") is None


def test_the_cache_sets_moves_and_keeps_timeouts(cache, call):
    def ttl():
        return int(call("TTL", cache.make_key("k")).text)

    cache.set("k", "v")
    assert 200 < ttl() <= 300
    assert cache.touch("k", 5000) and 4900 < ttl() <= 5000
    assert cache.touch("k", None) and ttl() == -1
    cache.set("k", "v", timeout=0)
    assert ttl() == -2 and not cache.touch("k")
    cache.set("k", "v", timeout=1)
    eventually("the entry to expire", lambda: cache.get("k") is None)


def test_many_entries_are_written_at_once_under_one_tag(cache, call):
    tagged = caches["tagged"]
    entries = {f"k{n}": [n] for n in range(50)}
    assert tagged.set_many(entries, timeout=600) == []
    assert tagged.get_many(entries) == entries
    assert 500 < int(call("TTL", tagged.make_key("k49")).text) <= 600
    tagged.delete_many(list(entries)[1:])
    assert tagged.get_many(entries) == {"k0": [0]}


def test_a_session_lasts_from_request_to_request(cache, call):
    def view(request):
        request.session["visits"] = request.session.get("visits", 0) + 1
        return HttpResponse(str(request.session["visits"]))

    browser = RequestFactory()
    for visit in (b"1", b"2", b"3"):
        response = SessionMiddleware(view)(browser.get("/"))
        browser.cookies.update(response.cookies)
        assert response.content == visit
    (key,) = call("KEYS", "*").texts
    assert 0 <= settings.SESSION_COOKIE_AGE - int(call("TTL", key).text) < 100


def test_a_session_changes_its_key_at_login_and_ends_at_logout(cache, call):
    session = SessionStore()
    session["user"] = "ada"
    session.save()
    anonymous = session.session_key
    with pytest.raises(CreateError):
        SessionStore(anonymous).save(must_create=True)

    session.cycle_key()
    assert not session.exists(anonymous)
    assert SessionStore(session.session_key)["user"] == "ada"
    session.flush()
    assert call("DBSIZE").text == b"0"
