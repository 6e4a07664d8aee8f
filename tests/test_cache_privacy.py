"""What the cache keeps, for how long, and what Redis can read of it."""

import base64
import time

import pytest
import redis
from support import eventually, labels
from upstream import Upstream

from workbench import Knobs, Workbench

pytestmark = pytest.mark.slow  # a lookup by meaning needs the embedder

QUESTION = "Where does the marmalade come from?"
KNOBS = Knobs(max_tokens=3, rag=False, model="small", screen_input=False, screen_output=False)
ONLY_CACHED = KNOBS.replace(generate=False)


@pytest.fixture
def upstream():
    with Upstream(word="seville ") as upstream:
        yield upstream


@pytest.fixture
def raw(redis_server):
    with redis.Redis.from_url(redis_server.url) as client:
        client.flushall()
        yield client


@pytest.fixture
def alone(upstream, tmp_path):
    return upstream.settings | {"home": tmp_path}


@pytest.fixture
def shared(alone, redis_server, raw):
    return alone | {"redis_url": redis_server.url}


def set_policy(home, terms):
    (home / "policies").mkdir(exist_ok=True)
    (home / "policies" / "all.toml").write_text(f"default = true\n{terms}\n")


def lookup(bench, prompt=QUESTION, knobs=ONLY_CACHED, **caller):
    return labels(bench.ask(prompt, knobs, **caller))["cache"]


def answers_in(raw):
    return list(raw.scan_iter("workbench:cache:*", _type="string"))


def test_redis_can_read_no_prompt_answer_embedding_or_owner(shared, raw):
    with Workbench(**shared) as first, Workbench(**shared) as second:
        caller = {"tenant": "orchard", "scope": "kitchen"}
        first.ask(QUESTION, KNOBS, **caller)
        assert second.ask(QUESTION, ONLY_CACHED, **caller).text == "seville seville seville "
        vector = first.internals.services.models.embedder.embed([QUESTION])[0].astype("<f4").tobytes()

        (answer,) = answers_in(raw)
        (stream,) = raw.scan_iter("workbench:cache:*", _type="stream")
        value = raw.get(answer)
        everything = answer + stream + value + base64.b64decode(value) + str(raw.xrange(stream)).encode()
        for secret in (b"marmalade", b"seville", b"orchard", b"kitchen", vector[:24]):
            assert secret not in everything
            assert base64.b64encode(secret[:6]) not in everything

        first.records.delete_tenant("orchard")
        assert not raw.keys("workbench:cache:*")


@pytest.mark.parametrize("differs", ["log_key", "home"])
def test_a_gateway_with_another_key_or_database_misses_and_spoils_nothing(shared, tmp_path, differs):
    ours = shared | {"log_key": "k" * 32}
    theirs = ours | {differs: {"log_key": "x" * 32, "home": tmp_path / "other"}[differs]}
    with Workbench(**ours) as first, Workbench(**theirs) as second:
        first.ask(QUESTION, KNOBS)
        assert second.ask(QUESTION, KNOBS).outcome == "generated"
        assert lookup(first) == lookup(second) == "exact hit"


def test_redis_drops_each_answer_at_its_own_time_with_no_gateway_running(shared, raw):
    set_policy(shared["home"], "retention_days = 0.5")
    with Workbench(**shared) as bench:
        bench.ask(QUESTION, KNOBS.replace(cache_ttl_s=30 * 86_400))
        bench.ask("Name a tree.", KNOBS.replace(cache_ttl_s=1))
    eventually(lambda: len(answers_in(raw)) == 1)
    assert all(0 < raw.ttl(name) <= 43_200 for name in raw.keys("workbench:cache:*"))
    with Workbench(**shared) as bench:
        assert (lookup(bench), lookup(bench, "Name a tree.")) == ("exact hit", "miss")


def test_redis_keeps_only_the_newest_answers(shared, raw):
    with Workbench(**shared, cache_entries=2) as bench:
        for number in range(4):
            bench.ask(f"Count to {number}.", KNOBS)
        assert len(answers_in(raw)) == 2
        assert [lookup(bench, f"Count to {number}.") for number in (1, 3)] == ["miss", "exact hit"]


def test_the_plain_entries_of_earlier_releases_are_removed(shared, raw):
    raw.xadd("workbench:cache:1:acme:", {"entry": QUESTION, "vector": ""})
    raw.set("another program's", "stays")
    with Workbench(**shared) as bench:
        assert raw.keys() == [b"another program's"]
        raw.xadd("workbench:cache:1:acme:", {"entry": QUESTION, "vector": ""})
        bench.internals.services.cache.tick(time.time() + 3_600)
        assert raw.keys() == [b"another program's"]


def test_memory_keeps_an_answer_no_longer_than_the_retention(alone):
    with Workbench(**alone) as bench:
        cache = bench.internals.services.cache
        set_policy(alone["home"], "retention_days = 0")
        assert bench.ask(QUESTION, KNOBS).outcome == "generated"
        assert len(cache) == 0

        set_policy(alone["home"], "retention_days = 0.25")
        bench.ask(QUESTION, KNOBS)
        assert lookup(bench) == "exact hit"
        set_policy(alone["home"], "retention_days = 1e-9")
        assert lookup(bench) == "miss"
        cache.tick(time.time() + 0.25 * 86_400)
        assert len(cache) == 0


def test_an_answer_that_had_to_be_redacted_is_not_stored(alone, upstream):
    upstream.word = "Write to ann@example.org today. "
    with Workbench(**alone) as bench:
        assert "ann@" not in bench.ask(QUESTION, KNOBS.replace(screen_output=True)).text
        assert len(bench.internals.services.cache) == 0

        assert "ann@" in bench.ask(QUESTION, KNOBS).text
        hit = bench.ask(QUESTION, KNOBS.replace(screen_output=True))
        assert hit.outcome == "exact_hit"
        assert "ann@" not in hit.text


@pytest.mark.parametrize("laxer", ["screen_input", "redact_pii", "policy"])
def test_a_prompt_that_was_stored_unredacted_is_not_shown_to_a_request_that_redacts(alone, laxer):
    screened = KNOBS.replace(screen_input=True)
    with Workbench(**alone) as bench:
        set_policy(alone["home"], 'personal_data.EMAIL = "allow"' if laxer == "policy" else "")
        lax = screened if laxer == "policy" else screened.replace(**{laxer: False})
        bench.ask("How do I write to ann@example.org?", lax)
        assert len(bench.internals.services.cache) == 1
        set_policy(alone["home"], "")
        reply = bench.ask("How do I write to somebody?", screened)
        assert "ann@" not in str(reply.trace.stages["cache"].decision.evidence)


def test_an_answer_at_another_servers_own_temperature_is_not_served_for_a_chosen_one(alone):
    with Workbench(**alone) as bench:
        bench.ask(QUESTION, KNOBS)
        assert lookup(bench) == "exact hit"
        assert lookup(bench, knobs=ONLY_CACHED.replace(temperature=0)) == "miss"
