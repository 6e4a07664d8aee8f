"""A background response when its gateway stops, and from another gateway that shares only the database."""

import itertools
import json
import signal
import time

import openai
import pytest
from support import eventually
from upstream import NO_MODEL_STAGES, Upstream, client_of, gateway

from workbench import Workbench
from workbench.api.background_state import Backgrounds
from workbench.api.batch_run import BatchRun
from workbench.core.errors import NotFound
from workbench.gateway.stored_ledger import Charge

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    with Upstream(token_s=0.02) as upstream:
        own = {"home": tmp_path_factory.mktemp("home"), "api_knobs": NO_MODEL_STAGES, "hold_lapse_s": 3}
        yield upstream.settings | own


@pytest.fixture(scope="module")
def admin(settings):
    with Workbench(**settings) as bench:
        yield bench


@pytest.fixture(scope="module")
def second_url(settings, admin):
    with gateway(**settings) as (url, _):
        yield url


@pytest.fixture
def second(second_url, admin, tenant):
    return client_of(second_url, admin.create_key(tenant))


def under_way(url, key, tokens=4_000):
    """The id of a response that has written something."""
    asked = {"model": "small", "input": "Go on.", "max_output_tokens": tokens}
    with client_of(url, key).responses.create(**asked, background=True, stream=True) as stream:
        events = list(itertools.islice(stream, 9))
    return events[0].response.id


def test_ctrl_c_keeps_what_it_bills(settings, second, admin, tenant):
    with gateway(**settings) as (url, process):
        id = under_way(url, second.api_key)
        process.send_signal(signal.SIGINT)
        process.wait()
    kept = second.responses.retrieve(id)
    bill = admin.bill(tenant)
    assert kept.status == "incomplete" and "closed" in kept.error.message
    assert len(kept.output_text.split()) == kept.usage.output_tokens == bill.usage.completion_tokens > 0
    with pytest.raises(openai.BadRequestError, match="status is incomplete"):
        second.responses.retrieve(id, stream=True)


def batch_of(client, lines):
    body = {"model": "small", "messages": [{"role": "user", "content": "Hi"}], "max_tokens": 20}
    line = {"method": "POST", "url": "/v1/chat/completions", "body": body}
    data = "\n".join(json.dumps(line | {"custom_id": str(number)}) for number in range(lines))
    file = client.files.create(file=("lines.jsonl", data.encode()), purpose="batch")
    return client.batches.create(input_file_id=file.id, endpoint=line["url"], completion_window="24h").id


def test_a_batch_pays_only_for_the_results_that_it_gets(settings, tmp_path):
    settings = settings | {"home": tmp_path}
    with Workbench(home=tmp_path) as bench:
        key = bench.create_key("demo")
        services = bench.internals.services
        with gateway(**settings) as (url, process):
            id = batch_of(client_of(url, key), 900)
            eventually(lambda: bench.bill().requests)
            process.send_signal(signal.SIGINT)
            process.wait()
        job = services.jobs.get("demo", "batch", id)
        paid = bench.bill()
        assert job.status == "running" and job.progress["completed"] == paid.requests

        # As if a gateway had died between the last line's charge and its result.
        services.credit.settle(
            Charge(f"{id}/900", "demo", time.time(), "small", "generated", 1, 1, 0, 10**12)
        )
        services.jobs.change(job, "cancelled", ["running"], status="cancelling")
        BatchRun(bench.internals, services.jobs.claim("batch", id)).work()
        assert bench.credit().balance == 1_000 - paid.cost


def test_a_second_gateway_sees_cancels_and_deletes_it_and_learns_of_a_crash(settings, second, admin, tenant):
    responses = second.responses
    with gateway(**settings) as (url, process):
        cancelled, deleted, lost = (under_way(url, second.api_key) for _ in range(3))
        assert responses.retrieve(lost).status == "in_progress"
        with pytest.raises(openai.BadRequestError, match="in_progress on another gateway"):
            responses.retrieve(lost, stream=True)
        with pytest.raises(openai.BadRequestError, match="still being written"):
            responses.create(model="small", input="And?", previous_response_id=lost)

        stopped = responses.cancel(cancelled)
        assert stopped.status == "cancelled" and stopped.output_text
        responses.delete(deleted)
        assert admin.bill(tenant).requests == 2
        with pytest.raises(openai.NotFoundError):
            client_of(url, second.api_key).responses.retrieve(deleted)
        process.kill()
    failed = responses.cancel(lost)
    assert failed == responses.retrieve(lost)
    assert failed.status == "failed" and "gateway that was writing" in failed.error.message
    assert admin.bill(tenant).requests == 2
    with pytest.raises(openai.BadRequestError, match="lost its gateway"):
        responses.create(model="small", input="And?", previous_response_id=lost)


def test_an_answer_waits_for_a_database_that_is_away(settings, postgres_server, tmp_path):
    settings = settings | {"home": tmp_path, "database_url": postgres_server.new_database()}
    with Workbench(**settings) as bench, gateway(**settings) as (url, _):
        client = client_of(url, bench.create_key("demo"), max_retries=5)
        id = under_way(url, client.api_key, tokens=100)
        with postgres_server.away():
            eventually(lambda: list(tmp_path.glob("unbooked/*/*")))
        eventually(lambda: client.responses.retrieve(id).status != "in_progress")
        assert client.responses.retrieve(id).output_text == "w " * 100
        eventually(lambda: bench.bill().usage.completion_tokens == 100)


def test_an_answer_outlives_redis(settings, redis_server, tmp_path):
    settings = settings | {"home": tmp_path, "redis_url": redis_server.url}
    with Workbench(home=tmp_path) as bench, gateway(**settings) as (url, _):
        responses = client_of(url, key := bench.create_key("demo")).responses
        id = under_way(url, key, tokens=100)
        with redis_server.away():
            eventually(lambda: responses.retrieve(id).status != "in_progress")
        assert responses.retrieve(id).output_text == "w " * 100
        with pytest.raises(openai.APIError, match="broke off"):
            list(responses.retrieve(id, stream=True))


@pytest.mark.parametrize(("status", "refunded"), [("in_progress", True), ("completed", False)])
def test_a_charge_whose_answer_was_never_stored_is_refunded_once(admin, tenant, status, refunded):
    services = admin.internals.services
    before = admin.credit(tenant).balance
    id = f"req_{tenant}"
    Backgrounds(services).work.begin(tenant, f"resp_{id}", print)
    services.recorder.responses.put(tenant, f"resp_{id}", {"response": {"status": status}}, 1e12)
    services.credit.settle(Charge(id, tenant, time.time(), "small", "generated", 1, 1, 0, 10**12))
    for _ in range(2):
        Backgrounds(services).tick(time.time() + 100)
    assert admin.credit(tenant).balance == (before if refunded else before - 1)


def test_the_end_of_a_deleted_response_does_not_bring_it_back(admin, tenant):
    admin.create_key(tenant)
    responses = admin.internals.services.recorder.responses
    assert responses.put(tenant, tenant, {"response": {"status": "in_progress"}}, 1e12)
    responses.delete(tenant, tenant)
    assert not responses.put(tenant, tenant, {"response": {"status": "completed"}}, 1e12)
    with pytest.raises(NotFound):
        responses.get(tenant, tenant)
