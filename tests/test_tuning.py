"""Fine-tuning from a file to traffic, on a tiny model, through Python and the official client."""

import json

import openai
import pytest
from support import BARE, eventually
from upstream import NO_MODEL_STAGES, chat, client_of, gateway

from workbench import InvalidInput, TuningKnobs, Workbench
from workbench.core.resources import DATA
from workbench.evals.suites import SHIPPED, load_suite
from workbench.tuning.examples import read_examples


def line(question="Hi", answer="Ahoy!", **more):
    messages = [{"role": "user", "content": question}, {"role": "assistant", "content": answer, **more}]
    return json.dumps({"messages": messages})


EXAMPLES = "\n".join(line(f"Say {n}") for n in range(6)).encode()


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ('{"messages": [', "not one whole JSON object"),
        ('{"prompt": "a", "completion": "b"}', 'needs "messages"'),
        (line().replace("assistant", "robot"), "Message 2 must look like"),
        (line(answer=" "), "Message 2 is empty"),
        (line(question=""), "Message 1 is empty"),
        (line(answer=7), "must be text"),
        (line(weight=0), "no assistant's message"),
        (line(tool_calls=[{}]), "no tool calls"),
        (line().replace('"user"', '"system"'), "must come before"),
    ],
)
def test_a_bad_line_is_named_before_any_job_exists(bench, tenant, bad, cause):
    with pytest.raises(InvalidInput, match=f"training file.*Line 3: .*{cause}"):
        bench.tuning(tenant=tenant).start(f"{line()}\n\n{bad}\n".encode())
    assert not bench.tuning(tenant=tenant).jobs()


def test_a_file_as_people_save_it_reads_the_same():
    saved = "\ufeff" + line().replace('"role": "user"', '"Role": " User"') + "\r\n\r\n"
    assert read_examples(saved.encode()) == read_examples(line().encode())


def test_no_shipped_case_is_among_the_shipped_examples():
    files = (DATA / "tuning").glob("*.jsonl")
    taught = {example.messages[1].content for path in files for example in read_examples(path.read_bytes())}
    assert len(taught) > 60 and not taught & {case.input for name in SHIPPED for case in load_suite(name)}


@pytest.mark.filterwarnings("ignore:deprecated")  # the client says so of its fine-tuning calls
def test_a_job_survives_a_kill_and_its_model_is_served_rolled_back_and_deleted(tiny_settings):
    knobs = TuningKnobs(epochs=30, batch_size=2, rate_multiplier=5, checkpoint_every=7)
    settings = tiny_settings | {"hold_lapse_s": 3}
    with Workbench(**settings) as bench:
        key = bench.create_key("demo")
        strangers = bench.create_key("other")
        with gateway(**settings) as (url, process):
            client = client_of(url, key)
            file = client.files.create(file=("ahoy.jsonl", EXAMPLES), purpose="fine-tune")
            create = client.fine_tuning.jobs.create
            asked = {"model": "small", "training_file": file.id, "extra_body": {"knobs": dict(knobs)}}
            job = create(**asked, suffix="ahoy", metadata={"team": "a"})
            eventually(lambda: client.fine_tuning.jobs.retrieve(job.id).workbench["step"] > 8, 120)
            with pytest.raises(openai.BadRequestError, match="still needs"):
                client.files.delete(file.id)
            process.kill()
        tuning = bench.tuning()
        before = tuning.get(job.id).steps
        done = tuning.wait(job.id)
        saved = max(step.number for step in before if step.saved)
        assert len(before) < 90 and done.steps[:saved] == before[:saved] and len(done.steps) == 90

        again = tuning.start(EXAMPLES, knobs, suffix="ahoy")
        eventually(lambda: tuning.get(again.id).steps)
        assert tuning.cancel(again.id).status == "cancelled" and tuning.resume(again.id).status == "queued"
        assert tuning.wait(again.id).model == done.model and len(tuning.models()) == 1

        cached = BARE.replace(cache=True, semantic_cache=False)
        plain, tuned = (bench.ask("Say 1", cached.replace(model=model)) for model in ("small", done.model))
        assert (tuned.text, tuned.model, tuned.outcome) == ("Ahoy!", done.model, "generated")
        assert plain.text != tuned.text

        rollouts = bench.rollouts()
        rollouts.split("ahoy", "small", done.model, share=1)
        assert bench.ask("Say 1", BARE).model == done.model
        with pytest.raises(InvalidInput, match="still serves"):
            tuning.delete(done.model)
        rollouts.roll_back("ahoy")
        assert [bench.ask("Say 1", BARE.replace(model=m)).model for m in ("small", done.model)] == [
            "small"
        ] * 2
        rollouts.end("ahoy")

    with gateway(**settings, api_knobs=NO_MODEL_STAGES) as (url, _):
        client = client_of(url, key)
        stranger = client_of(url, strangers)
        jobs = client.fine_tuning.jobs
        assert [one.id for one in jobs.list(limit=1)] == [again.id, job.id]
        (mine,) = jobs.list(metadata={"team": "a"})
        assert (mine.fine_tuned_model, mine.trained_tokens) == (done.model, sum(s.tokens for s in done.steps))
        assert sum(event.type == "metrics" for event in jobs.list_events(job.id, limit=50)) == 90
        assert jobs.checkpoints.list(job.id).data[0].fine_tuned_model_checkpoint == done.model
        assert done.model in [model.id for model in client.models.list()]
        assert chat(client, "Say 1", model=done.model).choices[0].message.content == "Ahoy!"

        tune = {
            "type": "supervised",
            "supervised": {"hyperparameters": {"n_epochs": 50, "batch_size": "auto"}},
        }
        third = jobs.create(model="small", training_file=file.id, method=tune)
        assert third.hyperparameters.n_epochs == 50 and jobs.pause(third.id).workbench["status"] == "paused"
        assert jobs.resume(third.id) and jobs.cancel(third.id).status == "cancelled"

        for look in (
            lambda: chat(stranger, model=done.model),
            lambda: stranger.fine_tuning.jobs.cancel(job.id),
            lambda: stranger.files.content(file.id),
            lambda: client.models.delete(done.model) and chat(client, model=done.model),
            lambda: client.files.delete(file.id) and client.files.retrieve(file.id),
        ):
            with pytest.raises(openai.NotFoundError):
                look()
