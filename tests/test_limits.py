"""One contract for the limiters, in this process and on a real Redis."""

import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from workbench.gateway.counters import CONCURRENCY, Counter, LocalCounters
from workbench.gateway.limits import LIMITERS
from workbench.gateway.redis_counters import RedisCounters

# the start of a minute
LIMIT = 600
NOW = 1_800_000_000.0
TRAFFIC = st.lists(st.tuples(st.floats(0, 25), st.integers(1, LIMIT), st.floats(0, 1)), max_size=40)
each_algorithm = pytest.mark.parametrize("algorithm", LIMITERS)


@pytest.fixture(scope="module")
def on_redis(redis_server):
    return RedisCounters(redis_server.url, lapse_s=15)


@pytest.fixture(params=["in process", "redis"])
def counters(request):
    return LocalCounters() if request.param == "in process" else request.getfixturevalue("on_redis")


def counter(algorithm, limit=LIMIT, scope=""):
    return Counter(f"{uuid.uuid4().hex}:*", scope, "", "tokens_per_minute", algorithm, limit, 60)


def take(counters, counter, amount, at, holder="r"):
    return counters.reserve(holder, {counter: amount}, NOW + at)[0].reservation


@each_algorithm
@given(TRAFFIC)
def test_no_stretch_of_time_holds_more_than_the_algorithm_promises(algorithm, traffic):
    limiter = LIMITERS[algorithm](LIMIT, 60)
    now = 0.0
    passed = []
    for pause, amount, share in traffic:
        now += pause
        if (reservation := limiter.reserve(amount, now)).granted:
            limiter.settle(reservation, int(amount * share), now)
            passed.append((now + reservation.wait_s, int(amount * share)))
    for first, (start, _) in enumerate(passed):
        for last, (end, used_last) in enumerate(passed[first:], start=first):
            most = {
                "token bucket": LIMIT + 10 * (end - start),
                "leaky bucket": used_last + 10 * (end - start),
                "fixed window": LIMIT * (end // 60 - start // 60 + 1),
                "sliding window": LIMIT * ((end - start) // 60 + 1),
            }
            assert sum(used for _, used in passed[first : last + 1]) <= most[algorithm] + 1e-6


@each_algorithm
@settings(max_examples=40)
@given(traffic=TRAFFIC)
def test_lua_gives_the_same_answers_as_python(on_redis, algorithm, traffic):
    key = counter(algorithm)
    now = NOW
    sides = {LocalCounters(): [], on_redis: []}
    for pause, amount, share in traffic:
        now = now + pause
        answers = []
        for counters, unsettled in sides.items():
            (taken,) = counters.reserve("r", {key: amount}, now)
            answers.append(vars(taken.reservation))
            unsettled += [(taken, int(amount * share * 1.2))] if taken.reservation.granted else []
            if len(unsettled) > 1:
                counters.settle("r", [unsettled.pop(0)], now)
        assert answers[1] == pytest.approx(answers[0], abs=1e-6, rel=0)


@each_algorithm
def test_a_refusal_says_exactly_when_to_come_back(counters, algorithm):
    key = counter(algorithm)
    assert take(counters, key, LIMIT, 10).granted
    refused = take(counters, key, 300, 20)
    assert not refused.granted
    assert not take(counters, key, 300, 20 + refused.wait_s - 0.01).granted
    assert take(counters, key, 300, 20 + refused.wait_s + 0.01).granted


@each_algorithm
def test_a_call_refused_by_one_limit_takes_nothing_from_the_others(counters, algorithm):
    roomy = counter(algorithm)
    full = counter("fixed window", limit=1)
    take(counters, full, 1, 0)
    for _ in range(3):
        answers = counters.reserve("r", {roomy: 400, full: 1}, NOW)
        assert [(a.reservation.granted, a.reservation.remaining) for a in answers] == [
            (True, LIMIT),
            (False, 0),
        ]
    assert take(counters, roomy, LIMIT, 0).granted


@pytest.mark.parametrize("algorithm", ["token bucket", "fixed window", "sliding window", CONCURRENCY])
def test_racing_threads_get_exactly_the_limit(counters, algorithm):
    key = counter(algorithm, limit=50)
    with ThreadPoolExecutor(16) as threads:
        assert sum(threads.map(lambda n: take(counters, key, 1, 0, f"r{n}").granted, range(200))) == 50


def test_a_refund_never_reaches_a_later_window(counters):
    key = counter("fixed window")
    (early,) = counters.reserve("r", {key: LIMIT}, NOW + 59)
    take(counters, key, LIMIT, 61)
    counters.settle("r", [(early, 0)], NOW + 62)
    assert not take(counters, key, 1, 63).granted


def test_a_slot_comes_back_at_settlement(counters):
    key = counter(CONCURRENCY, limit=1)
    (taken,) = counters.reserve("a", {key: 1}, NOW)
    assert not take(counters, key, 1, 0, "b").granted
    counters.settle("a", [(taken, 1)], NOW)
    assert take(counters, key, 1, 0, "b").granted


def test_a_slot_on_redis_lasts_while_its_gateway_lives_and_no_longer(redis_server, on_redis):
    key = counter(CONCURRENCY, limit=1)
    dying = RedisCounters(redis_server.url, lapse_s=15)
    take(dying, key, 1, 0, "a")
    dying.keep_alive(NOW + 10)
    assert [take(on_redis, key, 1, at, "b").granted for at in (20, 26)] == [False, True]


def test_clearing_one_scope_leaves_the_others(counters):
    mine = counter("token bucket", scope="a/b:c")
    theirs = counter("token bucket")
    for key in (mine, theirs):
        take(counters, key, LIMIT, 0)
    counters.clear(lambda tenant, scope: (tenant, scope) == mine[:2])
    assert [take(counters, key, LIMIT, 0).granted for key in (mine, theirs)] == [True, False]
