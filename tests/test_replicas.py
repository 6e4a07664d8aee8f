"""Gateway processes on a real Redis and a real PostgreSQL: limits, money, and things that go away."""

import contextlib
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import openai
import psutil
import pytest
from support import eventually
from upstream import NO_MODEL_STAGES, PROMPT_TOKENS, Upstream, chat, client_of, gateway, with_pro_tier

from workbench import Workbench


def price(tokens):
    return (PROMPT_TOKENS * Decimal("0.15") + tokens * Decimal("0.60")) / 10**6


@pytest.fixture(scope="module")
def upstream():
    with Upstream(token_s=0.02) as upstream:
        yield upstream


@pytest.fixture(scope="module")
def settings(upstream, redis_server, postgres_server, tmp_path_factory):
    return upstream.settings | {
        "home": tmp_path_factory.mktemp("home"),
        "redis_url": redis_server.url,
        "database_url": postgres_server.new_database(),
        "api_knobs": NO_MODEL_STAGES | {"limiter": "sliding window"},
        "hold_lapse_s": 3,
        "stream_lifetime_s": 4,
    }


@pytest.fixture(scope="module")
def admin(settings):
    with Workbench(**settings) as bench:
        yield bench


@pytest.fixture(scope="module")
def url(settings):
    with gateway(**settings) as (url, _):
        yield url


@pytest.fixture
def key_with(admin, settings, tenant):
    def make(terms="", credit="1"):
        with_pro_tier(settings["home"], f"starting_credit = {credit}\n{terms}")
        return admin.create_key(tenant, "pro")

    return make


def test_limits_are_reported_in_headers_and_a_refused_call_uses_none(url, key_with):
    client = client_of(url, key_with("requests_per_minute = 3\ntokens_per_minute = 200"))
    create = client.chat.completions.with_raw_response.create
    messages = [{"role": "user", "content": "Hi"}]
    first = create(model="small", messages=messages, max_tokens=20).headers
    for too_many, retry in ((160, None), (500, "false")):
        with pytest.raises(openai.RateLimitError) as caught:
            chat(client, max_tokens=too_many)
        assert caught.value.response.headers.get("x-should-retry") == retry
    second = create(model="small", messages=messages, max_tokens=20).headers

    assert (first["x-ratelimit-limit-requests"], first["x-ratelimit-limit-tokens"]) == ("3", "200")
    assert [headers["x-ratelimit-remaining-requests"] for headers in (first, second)] == ["2", "1"]
    assert int(first["x-ratelimit-remaining-tokens"]) - int(second["x-ratelimit-remaining-tokens"]) == 30
    chat(client)
    with pytest.raises(openai.RateLimitError) as caught:
        chat(client)
    assert (
        caught.value.code == "rate_limit_exceeded"
        and 0 < int(caught.value.response.headers["retry-after"]) <= 61
    )


def test_a_limit_on_one_model_leaves_the_other(url, key_with):
    client = client_of(url, key_with("[pro.small]\nrequests_per_day = 1"))
    chat(client, model="small")
    with pytest.raises(openai.RateLimitError, match="1 requests a day on the small model"):
        chat(client, model="small")
    assert chat(client, model="large").model == "large"


def test_spent_credit_is_not_retried_and_a_grant_cures_it(url, key_with, admin, tenant):
    client = client_of(url, key_with(credit="0"), max_retries=3)
    with pytest.raises(openai.RateLimitError) as caught:
        chat(client)
    assert (caught.value.code, admin.bill(tenant).requests) == ("insufficient_quota", 1)
    admin.grant(tenant, 1, days=1)
    assert chat(client).choices


@pytest.mark.parametrize("stream", [True, False])
def test_a_client_that_leaves_stops_the_model_and_pays_for_what_was_made(
    url, key_with, admin, tenant, upstream, stream
):
    client = client_of(url, key_with(), timeout=1)
    hung_up = upstream.hung_up
    with contextlib.suppress(openai.APITimeoutError), chat(client, max_tokens=1000, stream=stream) as chunks:
        [next(chunks) for _ in range(5)]
    bill = eventually(lambda: (bill := admin.bill(tenant)).requests and bill)
    assert 0 < bill.usage.completion_tokens < 150 and admin.credit(tenant).held == 0
    eventually(lambda: upstream.hung_up > hung_up)


def test_a_stream_ends_at_its_lifetime_and_keeps_its_hold_and_slot_until_then(url, key_with, admin, tenant):
    client = client_of(url, key_with("concurrent_requests = 1"))
    chunks = chat(client, max_tokens=1000, stream=True)
    for _ in range(20):
        next(chunks)
    assert admin.credit(tenant).held > 0
    with pytest.raises(openai.RateLimitError, match="concurrent"):
        chat(client)
    *_, last = chunks
    assert last.choices[0].finish_reason == "length" and "lifetime of 4 s" in last.workbench["reason"]


def test_a_failure_mid_stream_reaches_the_client_as_an_error(url, key_with, upstream):
    upstream.script["small"] += ["break off"]
    chunks = chat(client_of(url, key_with()), stream=True)
    with pytest.raises(openai.APIError, match="ended its stream"):
        list(chunks)


@pytest.mark.parametrize("server", ["redis_server", "postgres_server"])
def test_without_a_store_callers_get_503_a_stream_is_still_billed_and_service_resumes(
    request, server, url, key_with, admin, tenant, upstream
):
    client = client_of(url, key_with("requests_per_minute = 100"), timeout=20)
    chunks = chat(client, max_tokens=50, stream=True)
    with request.getfixturevalue(server).away():
        calls = len(upstream.calls)
        with pytest.raises(openai.InternalServerError) as caught:
            chat(client)
        assert (caught.value.status_code, len(upstream.calls)) == (503, calls)
        assert list(chunks)[-1].choices[0].finish_reason == "length"
    assert chat(client).choices
    eventually(lambda: admin.bill(tenant).cost == price(50) + price(8))


@pytest.mark.skipif(not hasattr(signal, "SIGSTOP"), reason="no way to freeze a process")
@pytest.mark.parametrize("server", ["redis_server", "postgres_server"])
def test_a_frozen_store_is_a_503_too(request, server, url, key_with):
    client = client_of(url, key_with("requests_per_minute = 100"), timeout=20)
    parent = psutil.Process(request.getfixturevalue(server).process.pid)
    with contextlib.ExitStack() as thaw:
        for process in (parent, *parent.children()):
            with contextlib.suppress(psutil.NoSuchProcess):
                process.suspend()
                thaw.callback(process.resume)
        with pytest.raises(openai.InternalServerError, match="cannot be reached"):
            chat(client)
    assert chat(client.with_options(max_retries=5)).choices  # for a moment, it does not try the database


@pytest.mark.parametrize("scarce", ["requests", "credit"])
def test_two_gateways_and_64_clients_keep_limits_and_money_exact_when_one_is_killed(
    scarce, url, settings, key_with, admin, tenant, upstream
):
    most, credit = (150, Decimal(1)) if scarce == "requests" else (100_000, 150 * price(25))
    key = key_with(f"concurrent_requests = 24\nrequests_per_minute = {most}", credit)
    finished = []
    broken = []
    busiest = [0]
    calls = len(upstream.calls)
    over = threading.Event()

    def keep_asking(client):
        while not over.is_set():
            try:
                stream = chat(client, max_tokens=25, stream=True)
                if client is clients[1] and len(finished) > 30:
                    doomed.kill()
                *_, last = stream
                (finished if last.choices[0].finish_reason else broken).append(last.id)
            except openai.RateLimitError as error:
                if "requests a minute" in error.message or (
                    error.code == "insufficient_quota" and "held" not in error.message
                ):
                    return
                time.sleep(0.3)
            except Exception as error:
                assert client.base_url != f"{url}/", error
                broken.append(error)
                client = clients[0]
            busiest[0] = max(busiest[0], len(upstream.open_calls))

    with gateway(**settings) as (doomed_url, doomed), ThreadPoolExecutor(64) as threads:
        clients = [client_of(url, key), client_of(doomed_url, key)]
        finished += [
            list(chat(client, max_tokens=25, stream=True))[-1].id for client in clients
        ]  # both are warm
        work = [threads.submit(keep_asking, clients[n % 2]) for n in range(64)]
        try:
            for each in work:
                each.result(timeout=100)
        finally:
            over.set()

    eventually(lambda: admin.credit(tenant).held == 0)
    bill = admin.bill(tenant)
    statement = admin.credit(tenant)
    served = len(upstream.calls) - calls
    charged = bill.usage.completion_tokens // 25
    assert broken and busiest[0] <= 24 and served <= most
    assert bill.cost == charged * price(25) == statement.spent == credit - statement.balance <= credit
    assert len(set(finished)) == len(finished) <= charged < served, "the killed streams are not charged"
    # Those that the killed gateway had admitted, but not yet sent on, still count against the rate.
    assert served >= most - 24 if scarce == "requests" else charged >= 148, "nothing stays stranded"
