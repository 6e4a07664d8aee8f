"""What release ef09175 stored opens whole: stored format 2, at migration 0008."""

import functools
import gzip
import json
import shutil
import time
from decimal import Decimal
from types import SimpleNamespace

import pytest
import typer.main
from starlette.applications import Starlette
from starlette.routing import Mount
from starlette.testclient import TestClient
from support import BARE

import workbench
from workbench import Knobs, Workbench
from workbench.api.routes import Api
from workbench.cli.main import commands
from workbench.core.resources import ROOT
from workbench.course.classroom.assignments import Assignments
from workbench.course.classroom.passes import Passes
from workbench.course.drills.record import Diagnoses
from workbench.course.interview.catalogue import read_catalogue
from workbench.course.interview.interview import Interview
from workbench.course.interview.progress import Progress
from workbench.course.interview.report import report
from workbench.course.interview.trial import trial
from workbench.course.plan.goal import read_goal
from workbench.experiments.predictions import Predictions
from workbench.experiments.recordings import read_recording
from workbench.gateway.prices import current_price_book
from workbench.gateway.tiers import current_tiers
from workbench.ops.rules import current_rules
from workbench.privacy.visitors import tenant_of
from workbench.settings import Settings
from workbench.sim.cluster.scenarios import current_scenarios
from workbench.sim.hardware import current_hardware
from workbench.ui.visitor import Visitors

TENANT = "acme"


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """Its home and facts.json. See released/snapshot_ef09175.py."""
    folder = tmp_path_factory.mktemp("ef09175")
    shutil.unpack_archive(ROOT / "tests" / "released" / "ef09175.zip", folder)
    return folder


@pytest.fixture(scope="module")
def facts(release):
    return json.loads((release / "facts.json").read_text())


@pytest.fixture
def home(release, tmp_path):
    return shutil.copytree(release / "home", tmp_path / "home")


@pytest.fixture
def old(home):
    with Workbench(home=home) as bench:
        bench.internals.services.upkeep.run_now()  # whatever it would purge is purged
        yield bench


@pytest.fixture
def database(old):
    return old.internals.services.database


def as_then(now, then):
    """Today's value without the fields that have been added since, for comparing with the release's."""
    if isinstance(now, dict) and isinstance(then, dict) and then:
        return {name: as_then(value, then[name]) for name, value in now.items() if name in then}
    if isinstance(now, list | tuple) and isinstance(then, list) and len(now) == len(then):
        return list(map(as_then, now, then))
    return now


def test_its_commands_settings_knobs_and_names_are_all_there(facts):
    root = typer.main.get_command(commands)
    for words, flags in facts["commands"].items():
        command = functools.reduce(lambda outer, word: outer.commands[word], words.split()[1:], root)
        today = {flag for option in command.params for flag in (*option.opts, *option.secondary_opts)}
        assert set(flags) <= today
    assert set(facts["settings"]) - set(Settings.model_fields) == {"canary_every_s"}  # see CHANGELOG.md
    assert set(facts["knobs"]) <= set(Knobs.specs())
    assert set(facts["public names"]) <= set(workbench.__all__)


def test_its_key_files_jobs_models_and_responses_read_as_they_did(old, facts):
    with TestClient(Starlette(routes=[Mount("/v1", Api(old))])) as http:
        http.headers["authorization"] = f"Bearer {facts['key']}"
        now = {path: http.get(f"/v1/{path}").json() for path in facts["gets"]}
    assert as_then(now, facts["gets"]) == facts["gets"]


def test_its_money_log_prompts_and_rollouts_are_whole(old, facts):
    assert old.credit(TENANT).balance == Decimal(facts["balance"])
    assert old.bill(TENANT).cost == Decimal(facts["cost"])
    assert [[entry.id, entry.prompt] for entry in old.records.log("reviewer", tenant=TENANT)] == facts["log"]
    assert [review.text for review in old.records.reviews()] == facts["reviews"]
    assert [call.id for call in old.internals.services.calls.latest(10)] == facts["calls"]
    prompts = old.prompts(tenant=TENANT)
    assert prompts.get("greeter", "prod").text == "Greet the user in {{language}}."
    assert prompts.get("greeter", "main").text == "Greet the user warmly in {{language}}."
    assert prompts.find()[0].approvals == {1: "reviewer"}
    assert old.rollouts(tenant=TENANT).get("warmer").state == "running"


def test_its_attempts_keep_their_notes_marks_and_drawings_and_run_as_they_did(database, facts):
    for tenant, then in facts["students"].items():
        (attempt,) = Progress(database, tenant).all()
        assert as_then([attempt.model_dump(mode="json")], then["attempts"]) == then["attempts"]

        interview = Interview(attempt, time.time())
        design = attempt.designs["architecture"]
        again = trial(interview.task("architecture"), interview.diagram("architecture"))
        assert len(design.diagram.boxes) > 3
        assert [(one.title, one.met) for one in again.checks] == [
            (one.title, one.met) for one in design.checks
        ]
        interview.finish()
        assert "Keep the gateway stateless." in report(interview)


def test_its_drills_goals_and_predictions_are_whole(database, facts):
    for tenant, then in facts["students"].items():
        now = {
            "drills": [one.model_dump(mode="json") for one in Diagnoses(database, tenant).all()],
            "goal": read_goal(database, tenant).model_dump(mode="json"),
            "predictions": Predictions(database, tenant).all(),
        }
        for name, value in now.items():
            assert then[name]
            assert as_then(value, then[name]) == then[name]


def test_its_class_keeps_its_names_assignments_results_and_passes(database, home, facts):
    assignments = Assignments(database)
    assert assignments.names() == facts["names"]
    assert list(map(list, assignments.all())) == facts["assignments"]
    assert assignments.results_csv(assignments.all()).decode() == facts["results"]
    passes = Passes(home)
    assert passes.codes == facts["codes"]
    assert passes.role_in({"workbench_pass": facts["pass"]}) == "student"


def test_its_cookies_still_name_their_visitors(home, facts):
    for tenant, then in facts["students"].items():
        assert list(map(tenant_of, Visitors(home).known_to(dict([then["cookie"]])))) == [tenant]


def test_its_toml_files_and_walkthroughs_mean_what_they_did(home, tmp_path):
    for read in (current_price_book, current_tiers, current_rules):
        assert read(home) == read(tmp_path)
    as_sold = {"gpus": {"__all__": {"sold_as_gb"}}}  # only a label, which that release's file did not have
    assert current_hardware(home).model_dump(exclude=as_sold) == current_hardware(tmp_path).model_dump(
        exclude=as_sold
    )
    introductions = {"comparisons": {"__all__": {"idea"}}}  # which that release's file did not have
    stored, shipped = (current_scenarios(one).model_dump(exclude=introductions) for one in (home, tmp_path))
    shipped["challenges"]["Survive the launch"] |= {  # as that release had them
        "budget": 1.6,
        "featured": ("replicas", "most_replicas", "warm_pool", "small_replicas", "admission"),
    }
    assert stored == shipped
    catalogue = read_catalogue(home)
    assert not catalogue.problems
    assert sum(name.startswith("own-") for name in catalogue.sources) == 3


def test_its_recordings_open(home):
    paths = list(home.glob("recorded/*"))
    assert len(paths) == 7
    for path in paths:
        recording = read_recording(home, path.name.removesuffix(".json.gz"))
        assert recording.result
        assert recording.hardware == json.loads(gzip.decompress(path.read_bytes()))["hardware"]


def test_its_documents_lose_the_default_age_limit_and_keep_a_chosen_one(old, monkeypatch):
    def is_stale(collection, days):
        later = SimpleNamespace(time=lambda: time.time() + days * 86_400)
        monkeypatch.setattr("workbench.rag.library.time", later)
        ((_, _, stale),) = old.internals.services.library.listing(TENANT, collection)
        return stale

    assert not is_stale("mine", 37_000)
    assert not is_stale("with a limit", 31)
    assert is_stale("with a limit", 37_000)


@pytest.mark.slow
def test_its_vectors_and_its_tuned_model_serve_without_being_made_again(old, facts):
    def fail(doing, share):
        pytest.fail(doing)

    old.internals.services.library.index(TENANT, "mine", fail)
    found = old.search("otters asleep", "mine", tenant=TENANT)
    # The query is embedded afresh on int8 kernels, whose rounding differs from one kind of CPU to another.
    assert [[p.text, pytest.approx(p.score, abs=5e-3)] for p in found] == facts["passages"]
    reply = old.ask("Hello", BARE.replace(model=facts["tuned"]), tenant=TENANT)
    assert (reply.outcome, reply.model) == ("generated", facts["tuned"])
