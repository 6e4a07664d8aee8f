"""Fine-tuning is held for, limited, and billed once for each trained token."""

import json
from decimal import Decimal

import openai
import pytest
from support import eventually
from upstream import client_of, gateway

from workbench import TuningKnobs, Workbench, WorkbenchError
from workbench.core.errors import OutOfCredit, RateLimited

PER_TOKEN = Decimal(3) / 10**6


def examples(question="Say it", answer="Ahoy!", count=6):
    messages = [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]
    return "\n".join([json.dumps({"messages": messages})] * count).encode()


@pytest.fixture(params=["sqlite", "postgres"])
def idle(request, tmp_path):
    """A workbench whose jobs stay queued."""
    settings = {"home": tmp_path}
    if request.param == "postgres":
        settings["database_url"] = request.getfixturevalue("postgres_server").new_database()
    with Workbench(**settings) as bench:
        bench.internals.services.job_worker.close()
        yield bench


def test_a_queued_job_holds_its_cost_until_it_stops(idle):
    tuning = idle.tuning()
    once = tuning.start(examples(), TuningKnobs(epochs=1))
    held = idle.credit().held
    thrice = tuning.start(examples(), TuningKnobs(epochs=3))
    assert held > 0 and idle.credit().held == 4 * held
    tuning.pause(once.id)
    tuning.cancel(thrice.id)
    assert idle.credit().held == 0
    tuning.resume(once.id)
    assert (idle.credit().held, idle.bill().cost) == (held, 0)


def test_a_job_that_cannot_be_paid_for_is_refused_and_leaves_nothing(idle):
    services = idle.internals.services
    services.accounts.open("poor", "pro", credit="0.001")
    tuning = idle.tuning(tenant="poor")
    with pytest.raises(OutOfCredit, match="this job may cost"):
        tuning.start(examples(), TuningKnobs(epochs=50))
    assert not tuning.jobs() and not services.files.newest_first("poor")

    first = tuning.pause(tuning.start(examples(), TuningKnobs(epochs=1)).id)
    tuning.start(examples(), TuningKnobs(epochs=1))
    with pytest.raises(OutOfCredit, match="held for other"):
        tuning.resume(first.id)
    assert tuning.get(first.id).status == "paused"


def test_a_tier_limits_jobs_at_once_and_tokens_a_day(idle):
    idle.set_tier("demo", "free")
    tuning = idle.tuning()
    long = examples("word " * 400)
    with pytest.raises(RateLimited, match=r"200,000 trained tokens a day.*fewer examples"):
        tuning.start(long + b"\n" + long, TuningKnobs(epochs=50))
    tuning.start(long, TuningKnobs(epochs=40))
    with pytest.raises(RateLimited, match="left until midnight"):
        tuning.start(long, TuningKnobs(epochs=40))
    tuning.start(examples())
    tuning.start(examples())
    with pytest.raises(RateLimited, match="3 fine-tuning jobs at once"):
        tuning.start(examples())


@pytest.mark.filterwarnings("ignore:deprecated")  # the client says so of its fine-tuning calls
def test_each_token_is_billed_once_across_a_kill_a_pause_a_cancel_and_a_failure(tiny_settings):
    settings = tiny_settings | {"hold_lapse_s": 3}
    knobs = {"epochs": 40, "batch_size": 1, "checkpoint_every": 25}
    with Workbench(**settings) as bench:
        key = bench.create_key("demo")
        bench.internals.services.accounts.open("poor", "pro", credit=0)
        with gateway(**settings) as (url, process):

            def create(client):
                data = examples("Write to ada@example.com")
                file = client.files.create(file=("ahoy.jsonl", data), purpose="fine-tune")
                asked = {"model": "small", "training_file": file.id, "extra_body": {"knobs": knobs}}
                return client.fine_tuning.jobs.create(**asked)

            with pytest.raises(openai.RateLimitError, match="Out of credit"):
                create(client_of(url, bench.create_key("poor")))
            client = client_of(url, key)
            id = create(client).id
            eventually(lambda: bench.bill().cost, 180)
            events = client.fine_tuning.jobs.list_events(id)
            assert any("6 values of personal data" in event.message for event in events)
            process.kill()
        assert bench.credit().held > 0

        tuning = bench.tuning()
        for stop in (tuning.pause, tuning.cancel):
            so_far = bench.bill().cost
            eventually(lambda so_far=so_far: bench.bill().cost > so_far, 180)
            stopped = stop(id)
            assert bench.bill().cost == PER_TOKEN * sum(step.tokens for step in stopped.steps)
            assert bench.credit().held == 0
            tuning.resume(id)
        trained = sum(step.tokens for step in tuning.wait(id).steps)
        line = bench.bill().by_model["tuning"]
        assert (line.requests, line.usage.prompt_tokens, line.cost) == (1, trained, trained * PER_TOKEN)

        with pytest.raises(WorkbenchError, match="the limit is"):
            tuning.wait(tuning.start(examples("7" * 3_000)).id)
        credit = bench.credit()
        assert (credit.spent, credit.held, credit.balance) == (line.cost, 0, credit.granted - line.cost)

        # Digits are a token each, so the estimate is affordable and the trainer's count is not.
        bench.grant("poor", "0.002")
        poor = bench.tuning(tenant="poor")
        with pytest.raises(WorkbenchError, match="Out of credit"):
            poor.wait(poor.start(examples("7" * 200), TuningKnobs(epochs=1)).id)
        assert (bench.bill("poor").cost, bench.credit("poor").held) == (0, 0)
