"""Background responses through the official client, on gateways that share Redis and PostgreSQL."""

import itertools

import openai
import psutil
import pytest
from support import eventually
from upstream import NO_MODEL_STAGES, PROMPT_TOKENS, Upstream, client_of, gateway, with_pro_tier

from workbench import Workbench
from workbench.store.redis import connect

pytestmark = pytest.mark.slow
TOKENS = 40
SECRET = "periwinkle "


@pytest.fixture(scope="module")
def upstream():
    with Upstream(token_s=0.02, word=SECRET) as upstream:
        yield upstream


@pytest.fixture(scope="module", params=["alone", "on redis"])
def settings(request, upstream, tmp_path_factory):
    own = upstream.settings | {"home": tmp_path_factory.mktemp("home"), "api_knobs": NO_MODEL_STAGES}
    if request.param == "alone":
        return own
    redis, postgres = map(request.getfixturevalue, ("redis_server", "postgres_server"))
    return own | {"redis_url": redis.url, "database_url": postgres.new_database(), "hold_lapse_s": 3}


@pytest.fixture(scope="module")
def admin(settings):
    with Workbench(**settings) as bench:
        yield bench


@pytest.fixture(scope="module")
def urls(settings, admin):
    """The gateway that is asked, and the one that a client comes back to."""
    with gateway(**settings) as (first, _):
        if "redis_url" not in settings:
            yield first, first
            return
        with gateway(**settings) as (second, _):
            yield first, second


@pytest.fixture
def clients(urls, admin, tenant):
    key = admin.create_key(tenant, "enterprise")
    return [client_of(url, key) for url in urls]


on_redis = pytest.mark.parametrize("settings", ["on redis"], indirect=True)


def begin(client, tokens=TOKENS, **options):
    return client.responses.create(
        **{"model": "small", "input": "Go on.", "max_output_tokens": tokens, "background": True} | options
    )


def ended(client, id):
    eventually(lambda: client.responses.retrieve(id).status not in ("queued", "in_progress"))
    return client.responses.retrieve(id)


def text_in(events):
    return "".join(event.delta for event in events if event.type == "response.output_text.delta")


def test_it_answers_at_once_and_is_fetched_when_done(clients, admin, tenant):
    queued = begin(clients[0])
    assert (queued.status, queued.background, queued.output) == ("queued", True, [])
    done = ended(clients[1], queued.id)
    assert (done.output_text, done.usage.output_tokens) == (SECRET * TOKENS, TOKENS)
    follow_up = clients[1].responses.create(
        model="small", input="And?", previous_response_id=done.id, max_output_tokens=16
    )
    assert follow_up.previous_response_id == done.id


def test_a_stream_dropped_again_and_again_loses_and_doubles_nothing(clients, admin, upstream, tenant):
    calls = len(upstream.calls)
    with begin(clients[0], stream=True) as stream:
        events = list(itertools.islice(stream, 8))
    id = events[0].response.id
    gateways = itertools.cycle(clients[::-1])
    while events[-1].type != "response.incomplete":
        last = events[-1].sequence_number
        with next(gateways).responses.retrieve(id, stream=True, starting_after=last) as stream:
            events += itertools.islice(stream, 7)

    assert [event.sequence_number for event in events] == list(range(len(events)))
    assert text_in(events) == events[-1].response.output_text == SECRET * TOKENS
    assert list(clients[1].responses.retrieve(id, stream=True)) == events
    assert list(clients[1].responses.retrieve(id, stream=True, starting_after=10**6)) == []
    bill = admin.bill(tenant)
    assert (bill.requests, bill.usage.total_tokens) == (1, PROMPT_TOKENS + TOKENS)
    assert len(upstream.calls) == calls + 1


def test_the_clients_own_helper_resumes(clients):
    with clients[1].responses.stream(response_id=begin(clients[0]).id, starting_after=6) as stream:
        assert next(iter(stream)).sequence_number == 7
        assert text_in(stream).endswith(SECRET * 30)


def test_cancelling_stops_the_model_and_bills_what_was_written_once(clients, admin, upstream, tenant):
    with begin(clients[0], 1_000, stream=True) as stream:
        id = next(stream).response.id
        assert text_in(itertools.islice(stream, 9))
    cancelled, again = (client.responses.cancel(id) for client in clients[::-1])

    assert cancelled == again and cancelled.status == "cancelled"
    assert cancelled.output_text == text_in(clients[1].responses.retrieve(id, stream=True)) != ""
    eventually(lambda: not upstream.open_calls)
    bill = admin.bill(tenant)
    assert bill.requests == 1 and bill.usage.total_tokens == cancelled.usage.total_tokens < 500


def test_only_a_background_response_is_cancelled_or_streamed_again(clients):
    id = begin(clients[0], 16, background=False).id
    for call in (clients[0].responses.cancel, lambda id: clients[0].responses.retrieve(id, stream=True)):
        with pytest.raises(openai.BadRequestError, match="Only a background response"):
            call(id)


def test_deleting_one_stops_it_and_leaves_nothing_to_read(clients, upstream):
    id = begin(clients[0], 1_000).id
    clients[1].responses.delete(id)
    eventually(lambda: not upstream.open_calls)
    for client, stream in itertools.product(clients, (False, True)):
        with pytest.raises(openai.NotFoundError):
            client.responses.retrieve(id, stream=stream)


def test_another_tenant_can_neither_read_nor_cancel_it(clients, urls, admin, tenant):
    id = begin(clients[0]).id
    other = client_of(urls[1], admin.create_key(f"{tenant} too")).responses
    for call in (other.retrieve, other.cancel, other.delete, lambda id: other.retrieve(id, stream=True)):
        with pytest.raises(openai.NotFoundError):
            call(id)
    assert ended(clients[0], id).usage.output_tokens == TOKENS


@pytest.mark.parametrize("options", [{"store": False}, {"extra_body": {"knobs": {"no_log": True}}}])
def test_what_may_not_be_kept_cannot_run_in_the_background(clients, admin, tenant, options):
    with pytest.raises(openai.BadRequestError, match="must be stored"):
        begin(clients[0], **options)
    assert admin.bill(tenant).requests == 0


def test_a_rate_limit_is_an_error_at_once_and_a_later_failure_is_the_responses_status(
    urls, admin, settings, upstream, tenant
):
    with_pro_tier(settings["home"], "requests_per_minute = 1\nstarting_credit = 1")
    client = client_of(urls[0], admin.create_key(tenant, "pro"))
    upstream.script["small"].append("break off")
    failed = ended(client, begin(client).id)
    assert failed.status == "failed" and failed.error.message
    begin(client)  # the failure used no quota
    with pytest.raises(openai.RateLimitError):
        begin(client)


@on_redis
def test_redis_holds_only_sealed_events_that_expire_and_go_with_their_tenant(
    clients, admin, settings, tenant
):
    id = ended(clients[0], begin(clients[0]).id).id
    redis = connect(settings["redis_url"])
    (log,) = redis.keys(f"*{id}*events")
    assert 0 < redis.ttl(log) <= 600 and SECRET not in str(redis.lrange(log, 0, -1))
    admin.records.delete_tenant(tenant)
    assert not redis.exists(log)
    with pytest.raises(openai.NotFoundError):
        client_of(str(clients[1].base_url), admin.create_key(tenant)).responses.retrieve(id, stream=True)


@on_redis
def test_a_reader_learns_that_the_writers_gateway_has_died(clients, settings):
    with gateway(**settings) as (url, process):
        id = begin(client_of(url, clients[0].api_key), 1_000).id
        stream = clients[1].responses.retrieve(id, stream=True)
        events = list(itertools.islice(stream, 8))
        psutil.Process(process.pid).kill()
        events += stream
    assert [event.sequence_number for event in events] == list(range(len(events)))
    assert events[-1].type == "response.failed" and "stopped" in events[-1].response.error.message
    assert clients[0].responses.retrieve(id).status == "failed"
