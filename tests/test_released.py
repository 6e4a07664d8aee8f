"""The second promise, for stored format 1: what 2eb3e90 stored opens whole."""

import gzip
import json
import re
import shutil
from decimal import Decimal

import pytest
from starlette.applications import Starlette
from starlette.routing import Mount
from starlette.testclient import TestClient
from support import BARE

from workbench import Workbench
from workbench.api.routes import Api
from workbench.course.classroom.passes import Passes
from workbench.course.interview.catalogue import read_catalogue, read_walkthrough
from workbench.course.interview.design import Task
from workbench.course.interview.interview import Interview, new_attempt
from workbench.course.interview.progress import Progress
from workbench.course.interview.report import report
from workbench.course.interview.trial import trial
from workbench.course.whiteboard.wiring import follow
from workbench.experiments.links import check_link
from workbench.experiments.recordings import read_recording
from workbench.gateway.prices import current_price_book
from workbench.gateway.tiers import current_tiers
from workbench.ops.rules import current_rules
from workbench.sim.cluster.scenarios import current_scenarios
from workbench.sim.hardware import current_hardware
from workbench.store import translations
from workbench.store.secrets import home_secret

TENANT = "acme"


@pytest.fixture(scope="module")
def facts(released):
    return json.loads((released / "facts.json").read_text())


@pytest.fixture
def home(released, tmp_path):
    return shutil.copytree(released / "home", tmp_path / "home")


@pytest.fixture
def old(home):
    with Workbench(home=home) as bench:
        yield bench


@pytest.fixture
def http(old, facts):
    with TestClient(Starlette(routes=[Mount("/v1", Api(old))])) as client:
        client.headers["authorization"] = f"Bearer {facts['key']}"
        yield client


def test_a_link_of_its_time_works_in_a_stored_walkthrough(facts):
    labs = translations.walkthrough({"labs": dict(enumerate(facts["links"]))})["labs"]
    assert len([check_link(link) for link in labs.values()]) == len(facts["links"]) > 0


def test_an_attempt_on_each_of_its_walkthroughs_opens(home):
    """An attempt keeps its walkthrough's text, links and all."""
    paths = list(home.glob("walkthroughs/*.toml"))
    assert len(paths) == 12
    for path in paths:
        attempt = new_attempt(path.stem, path.read_text("utf-8"), "guided", 0)
        assert Interview(attempt, attempt.started_at).task("architecture").reference.boxes


def test_its_routes_are_served_and_described(http, facts):
    paths = http.get("/v1/openapi.json").json()["paths"]
    today = {re.sub(r"\{.*\}", "{}", path): {verb.upper() for verb in verbs} for path, verbs in paths.items()}
    assert len(facts["routes"]) > 20 and all(
        set(verbs) <= today[path] for path, verbs in facts["routes"].items()
    )


def test_its_keys_files_jobs_and_responses_read_as_they_did(http, facts):
    then = dict(facts["gets"])
    now = {path: http.get(f"/v1/{path}").json() for path in facts["gets"]}
    models = now.pop("models")["data"]  # there are more of them now
    assert all(model in models for model in then.pop("models")["data"]) and now == then


def test_its_money_log_prompts_and_rollouts_are_whole(old, facts):
    assert (old.credit(TENANT).balance, old.bill(TENANT).cost) == (
        Decimal(facts["balance"]),
        Decimal(facts["cost"]),
    )
    assert [[entry.id, entry.prompt] for entry in old.records.log("reviewer", tenant=TENANT)] == facts["log"]
    assert [review.text for review in old.records.reviews()] == facts["reviews"]
    assert [call.id for call in old.internals.services.calls.latest(10)] == facts["calls"]
    assert [version.number for version in old.prompts(tenant=TENANT).history("greeter")] in ([1, 2], [2, 1])
    assert old.rollouts(tenant=TENANT).get("warmer").state == "running"
    assert (Passes(home := old.settings.home).codes, home_secret(home, "cookie")) == (
        facts["codes"],
        facts["cookie secret"],
    )


def test_its_interview_attempt_keeps_its_design_and_runs_as_it_did(old):
    (attempt,) = Progress(old.internals.services.database, TENANT).all()
    interview = Interview(attempt, attempt.started_at)
    checks = attempt.designs["architecture"].checks
    task = interview.task("architecture")
    diagram = interview.diagram("architecture")
    assert "Maximum batch size 48" in task.describe(diagram)["GPU pool"]
    # The figures follow the roofline, which is fitted anew as more results are published.
    verdicts = [(check.title, check.target, check.met) for check in checks]
    assert [(one.title, one.target, one.met) for one in trial(task, diagram).result.checks] == verdicts
    interview.finish()
    assert "Conversation store" in report(interview)


def test_its_walkthroughs_keep_their_ten_steps_and_gain_a_whiteboard(home):
    for name, source in read_catalogue(home).sources.items():
        if name.startswith("own-"):
            task = Task(read_walkthrough(source), "architecture")
            assert len(new_attempt(name, source, "mock", 45).steps) == 10
            assert task.needs and not follow(task.reference, task.parts).idle


def test_its_toml_files_and_walkthroughs_mean_what_they_did(home, tmp_path):
    for read in (current_price_book, current_tiers):
        assert read(home) == read(tmp_path)
    as_sold = {"gpus": {"__all__": {"sold_as_gb"}}}  # only a label, which that release's file did not have
    assert current_hardware(home).model_dump(exclude=as_sold) == current_hardware(tmp_path).model_dump(
        exclude=as_sold
    )
    theirs = current_scenarios(home)
    ours = current_scenarios(tmp_path)
    assert [(s.start, s.changes, s.featured) for s in theirs.comparisons.values()] == [
        (s.start, s.changes, s.featured) for s in ours.comparisons.values()
    ]
    assert [s.start for s in theirs.challenges.values()] == [s.start for s in ours.challenges.values()]
    assert current_rules(home).probes == current_rules(tmp_path).probes
    catalogue = read_catalogue(home)
    assert not catalogue.problems and sum(name.startswith("own-") for name in catalogue.sources) == 12


def test_its_alert_rules_still_watch(old):
    old.internals.services.upkeep.run_now()
    alerts = old.internals.services.monitor.alerts.current
    assert {"ttft_p95_s", "failing_probes"} <= {alert.rule.signal for alert in alerts.values()}


def test_its_recordings_open_with_nothing_lost_to_a_new_name(home):
    assert all(
        read_recording(home, path.name.removesuffix(".json.gz")).result for path in home.glob("recorded/*")
    )
    stored = json.loads(gzip.decompress((home / "recorded" / "speculation.json.gz").read_bytes()))["result"]
    for run, was in zip(read_recording(home, "speculation").result, stored, strict=True):
        assert (run.draft_tokens, run.drafting_steps) == (
            was["guesses"],
            was["guessing_steps"],
        )
        assert [piece.draft for piece in run.pieces] == [piece["guess"] for piece in was["pieces"]]


@pytest.mark.slow
def test_its_vectors_and_its_tuned_model_serve_without_being_made_again(old, facts):
    def fail(doing, share):
        pytest.fail(doing)

    old.internals.services.library.index(TENANT, "mine", fail)
    found = old.search("otters asleep", "mine", tenant=TENANT)
    # The query is embedded afresh on int8 kernels, whose rounding differs from one kind of CPU to another.
    assert [[p.text, pytest.approx(p.score, abs=5e-3)] for p in found] == facts["passages"]
    assert old.internals.services.models.embedder.embed(["otters asleep"])[0] @ facts["vector"] > 0.995
    reply = old.ask("Hello", BARE.replace(model=facts["tuned"]), tenant=TENANT)
    assert (reply.outcome, reply.model) == ("generated", facts["tuned"])
