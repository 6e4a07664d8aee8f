"""The Batch API, through the official client, in front of a model server whose pace a test can set."""

import json
import tracemalloc
from decimal import Decimal

import openai
import pytest
import sqlalchemy as sa
from support import eventually
from upstream import NO_MODEL_STAGES, Upstream, chat, client_of, gateway, with_pro_tier

from workbench import InvalidInput, Workbench
from workbench.api.batch_lines import read_lines
from workbench.engine.blocks import BlockAllocator
from workbench.engine.job import Job
from workbench.engine.policies import ChunkedPrefill, StaticBatching
from workbench.engine.scheduler import SPARE_BUDGET, Scheduler
from workbench.store.schema import job_rows, jobs
from workbench.voice.audio import MAX_AUDIO_BYTES

pytestmark = pytest.mark.slow

CHAT = "/v1/chat/completions"


@pytest.fixture(scope="module")
def upstream():
    with Upstream(token_s=0.01) as upstream:
        yield upstream


@pytest.fixture(scope="module")
def served(upstream, tmp_path_factory):
    home = tmp_path_factory.mktemp("batches")
    with_pro_tier(home, "starting_credit = 1\nconcurrent_requests = 1")
    with (
        gateway(home=home, api_knobs=NO_MODEL_STAGES, **upstream.settings) as (url, _),
        Workbench(home=home) as bench,
    ):
        yield url, bench


@pytest.fixture
def client(served, tenant):
    return client_of(served[0], served[1].create_key(tenant))


def line(custom_id, url=CHAT, **body):
    usual = {"model": "small", "max_tokens": 4, "messages": [{"role": "user", "content": f"Hi {custom_id}"}]}
    return {
        "custom_id": str(custom_id),
        "method": "POST",
        "url": url,
        "body": usual | body if url == CHAT else body,
    }


def start(client, lines, endpoint=CHAT):
    file = client.files.create(file=("in.jsonl", "\n".join(map(json.dumps, lines)).encode()), purpose="batch")
    return client.batches.create(input_file_id=file.id, endpoint=endpoint, completion_window="24h").id


def ended(client, id):
    eventually(
        lambda: client.batches.retrieve(id).status in ("completed", "failed", "cancelled", "expired"), 90
    )
    batch = client.batches.retrieve(id)
    texts = (
        client.files.content(file).text if file else ""
        for file in (batch.output_file_id, batch.error_file_id)
    )
    return batch, *([json.loads(one) for one in text.splitlines()] for text in texts)


def test_results_and_errors_come_by_custom_id_at_half_price(client, served, upstream, tenant):
    full = Decimal(chat(client, max_tokens=4).workbench["cost"])
    upstream.script["small"].extend(["error"] * 3)
    lines = [line("a"), line("bad", model="huge"), line("b"), line("stream", stream=True)]
    batch, output, errors = ended(client, start(client, lines))
    assert (batch.status, batch.request_counts.completed, batch.request_counts.failed) == ("completed", 2, 2)
    assert [one["custom_id"] for one in output] == ["a", "b"] and batch.usage.output_tokens == 8
    assert (
        openai.types.chat.ChatCompletion(**output[0]["response"]["body"]).choices[0].message.content
        == "w " * 4
    )
    assert {one["custom_id"]: one["response"]["status_code"] for one in errors} == {"bad": 404, "stream": 400}
    assert served[1].bill(tenant).cost == 2 * full and [one.id for one in client.batches.list()] == [batch.id]


def test_a_batch_of_responses_and_a_file_with_a_bad_line(client):
    url = "/v1/responses"
    _, (result,), _ = ended(client, start(client, [line(1, url, input="Hi", max_output_tokens=2)], url))
    assert client.responses.retrieve(result["response"]["body"]["id"]).output_text == "w w "
    for bad, cause in (
        (line(1), "also that of line 1"),
        (line(2, url), "endpoint"),
        ({"body": {}}, "custom_id"),
    ):
        (problem,) = ended(client, start(client, [line(1), bad]))[0].errors.data
        assert problem.line == 2 and cause in problem.message


def test_a_limit_slows_a_batch_and_fails_none_of_it(served, tenant):
    client = client_of(served[0], served[1].create_key(tenant, "pro"))
    batch, output, _ = ended(client, start(client, map(line, range(3))))
    assert len(output) == served[1].bill(tenant).requests == 3 and not batch.error_file_id


def test_a_batch_gets_one_place_beside_endless_live_traffic_and_can_be_cancelled_or_expire(
    client, served, upstream, tenant
):
    with chat(client, max_tokens=4000, stream=True):
        id = start(client, map(line, range(2000)))
        at_once = set()
        eventually(
            lambda: (
                at_once.add(len(upstream.open_calls))
                or client.batches.retrieve(id).request_counts.completed > 9
            )
        )
        assert max(at_once) <= 3  # the live one, a line, and one that is just ending
    assert client.batches.cancel(id).status == "cancelling"
    batch, output, errors = ended(client, id)
    assert batch.status == "cancelled" and len({one["custom_id"] for one in output + errors}) == 2000
    assert errors[0]["error"]["code"] == "batch_cancelled" and served[1].bill(tenant).requests == 1 + len(
        output
    )

    services = served[1].internals.services
    late = services.jobs.add(tenant, "batch", services.jobs.get(tenant, "batch", id).asked, created_at=0.0)
    batch, output, errors = ended(client, late.id)
    assert (batch.status, len(output), errors[-1]["error"]["code"]) == ("expired", 0, "batch_expired")


def test_files_and_results_are_sealed_and_a_no_log_tenants_do_not_stay(client, served, tenant):
    bench = served[1]
    secret = {"messages": [{"role": "user", "content": "marmalade " * 9}]}
    bench.records.configure(tenant, no_log=True)
    batch, (result,), _ = ended(client, start(client, [line("quince", **secret)]))
    stored = b"".join(path.read_bytes() for path in bench.settings.home.glob("workbench.db*"))
    assert result["custom_id"] == "quince" and b"marmalade" not in stored and b"quince" not in stored
    (kept,) = client.files.list()
    assert (kept.id, kept.expires_at - kept.created_at) == (batch.output_file_id, 86_400)
    bench.internals.services.files.tick(kept.expires_at + 1)
    assert not client.files.list().data


def test_a_large_file_is_never_whole_in_memory(served, tenant):
    files = served[1].internals.services.files
    bench = served[1]
    bench.create_key(tenant)
    data = (json.dumps(line(1)) + "\nnot JSON\n").encode() + (b"x" * 9_999 + b"\n") * 4_000
    tracemalloc.start()
    file = files.add(tenant, "in.jsonl", "batch", data)
    with pytest.raises(InvalidInput, match="Line 2"):
        list(read_lines(lambda: files.open(tenant, file.id), CHAT))
    peak = tracemalloc.get_traced_memory()[1]
    _ = tracemalloc.stop()
    assert peak < len(data) / 4 and b"".join(files.chunks(tenant, file.id)) == data


def test_one_byte_over_an_uploads_limit_is_refused(client):
    with pytest.raises(openai.APIStatusError, match="over the limit") as refusal:
        client.audio.transcriptions.create(model="any", file=("a.wav", bytes(MAX_AUDIO_BYTES + 1)))
    assert refusal.value.status_code == 413


def test_a_killed_gateway_loses_no_line_and_bills_none_twice(upstream, tmp_path):
    settings = {"home": tmp_path, "hold_lapse_s": 3, "api_knobs": NO_MODEL_STAGES, **upstream.settings}
    with Workbench(home=tmp_path) as bench:
        key = bench.create_key("demo")
        with gateway(**settings) as (url, process):
            id = start(client := client_of(url, key), [line(n, max_tokens=20) for n in range(80)])
            eventually(lambda: client.batches.retrieve(id).request_counts.completed > 10)
            process.kill()
            process.wait()
        with (
            bench.internals.services.database.write() as connection
        ):  # as if it died between a bill and its result
            assert connection.execute(job_rows.delete().where(job_rows.c.number <= 3)).rowcount == 3
            assert connection.scalar(sa.select(jobs.c.status)) == "running"
        with gateway(**settings) as (url, _):
            _, output, errors = ended(client_of(url, key), id)
        assert [one["custom_id"] for one in output] == list(map(str, range(80))) and not errors
        assert (bench.bill().requests, bench.bill().usage.completion_tokens) == (80, 1600)


@pytest.mark.parametrize("policy", [ChunkedPrefill(max_batch=2), StaticBatching(max_batch=2, window_s=0)])
def test_spare_jobs_give_up_their_slots_and_memory_and_still_finish(policy):
    scheduler = Scheduler(policy, BlockAllocator(block_count=8))
    spare = [Job(n, 40, 6, 0.0, spare=True) for n in range(3)]
    live = Job(9, 100, 3, 1.0)

    def step():
        for piece in (slices := scheduler.schedule(1.0)):
            scheduler.advance(piece, int(piece.writes))
            if piece.job.generated == piece.job.max_tokens:
                scheduler.finish(piece.job)
        return slices

    for job in spare:
        scheduler.add(job)
    assert sum(piece.tokens for piece in step()) == SPARE_BUDGET
    scheduler.preempting_spare = True
    assert not step() and scheduler.blocks.free_blocks == 8
    scheduler.finish(spare.pop())
    scheduler.add(live)
    scheduler.preempting_spare = False
    assert [[piece.job for piece in step()] for _ in range(3)] == [[live]] * 3
    while step():
        pass
    assert [job.generated for job in spare] == [6, 6] and scheduler.blocks.free_blocks == 8


def test_a_waiting_batch_is_cancelled_at_once_and_a_deleted_tenant_stays_deleted(client, served, tenant):
    running = start(client, [line("odd", knobs={"self": 1}), *map(line, range(2000))])
    counts = eventually(lambda: (c := client.batches.retrieve(running).request_counts).completed and c)
    client.batches.cancel(waiting := start(client, [line(1)]))
    assert counts.failed == 1 and client.batches.retrieve(waiting).status == "cancelled"
    served[1].records.delete_tenant(tenant)
    other = client_of(served[0], served[1].create_key(f"after {tenant}"))
    assert ended(other, start(other, [line(1)]))[0].status == "completed"
    assert served[1].internals.services.accounts.find(tenant) is None


def test_files_can_be_deleted_while_they_are_paged_through(client):
    made = [client.files.create(file=("a.jsonl", b"{}"), purpose="batch").id for _ in range(5)]
    assert [client.files.delete(file.id).id for file in client.files.list(limit=2)] == made[::-1]
