"""The rules of thumb, and the recorded runs that stand in for them and for the labs."""

import gzip
import json

import pytest

from workbench import Knobs, Workbench, WorkbenchError
from workbench.course.rules.catalogue import RULES, try_rule
from workbench.course.rules.rule import Case
from workbench.experiments.recordings import read_recording, recordings, write_recording


def test_a_verdict_follows_from_the_figures():
    rule = RULES["window"]
    low = Case("quiet", 1.0)
    high = Case("busy", 3.0)
    verdicts = [rule.verdict(cases) for cases in ([high], [low, high], [low], [high._replace(spoiled=True)])]
    assert verdicts == ["true", "true only sometimes", "false", "false"]
    said = rule.conclusion([low, high])
    assert said.finding == "True only sometimes. It holds for busy (3×). It breaks for quiet (1×)."
    assert "It holds when" in said.lesson and "It breaks when" in said.lesson


def test_a_ceiling_needs_one_case_and_a_claim_of_safety_needs_all():
    assert RULES["prefix"].verdict([Case("short", 40), Case("long", 93)]) == "true"
    assert RULES["prefix"].verdict([Case("short", 40), Case("long", 70)]) == "false"
    assert RULES["cosine"].verdict([Case("names", 0), Case("roles", 4)]) == "false"
    assert [RULES["retries"].figure(value) for value in (1, -1, 2)] == ["1 point", "-1 point", "2 points"]


@pytest.mark.parametrize(
    ("name", "held"),
    [
        ("cache", [False, True, False, False]),
        ("limits", [True, False, False]),
        ("retries", [True, False, False, True]),
        ("autoscaling", [False, True, True]),
    ],
)
def test_a_simulated_rule_holds_only_under_its_conditions(bench, name, held):
    assert [RULES[name].holds(case) for case in try_rule(bench, name).result()] == held


def test_cosine_alone_lets_swapped_roles_through(bench):
    cases = {case.condition: case.value for case in try_rule(bench, "cosine").result()}
    assert cases["swapped roles"] > 50 and cases["another name"] == 0


def test_the_engines_rules_run_and_one_can_be_stopped(tiny_settings):
    with Workbench(**tiny_settings) as bench:
        (stopped := try_rule(bench, "speculation")).stop()
        assert stopped.stopped_early and not stopped.failure
        cases = {name: try_rule(bench, name).result() for name in ("window", "continuous", "int8")}
    assert [len(some) for some in cases.values()] == [3, 3, 4]
    assert cases["int8"][0].value < -50  # bytes, which no timing can disturb


def holds(newer, older):
    """A field that was added since may appear, with its default."""
    if isinstance(older, dict):
        return all(name in newer and holds(newer[name], value) for name, value in older.items())
    return (
        len(newer) >= len(older) and all(map(holds, newer, older))
        if isinstance(older, list)
        else newer == older
    )


@pytest.mark.parametrize("name", recordings())
def test_a_shipped_recording_opens_and_loses_nothing_when_written_again(name, tmp_path):
    recording = read_recording(tmp_path, name)
    again = write_recording(tmp_path / "recorded", name, recording.result, "cpu")
    ours, shipped = (
        json.loads(gzip.decompress(p.read_bytes()))
        for p in (again, recordings()[name].folder / "recorded" / again.name)
    )
    assert recording.hardware and holds(ours["result"], shipped["result"])


def test_a_teachers_recording_replaces_ours_and_a_damaged_one_is_named(bench, tenant, tmp_path):
    reply = bench.ask(
        "Mail jo@example.com: what is prefill?", Knobs(model="small", max_tokens=4), tenant=tenant
    )
    path = write_recording(tmp_path / "recorded", "chat", reply, "cpu")
    assert read_recording(tmp_path, "chat").result == reply
    path.write_bytes(path.read_bytes()[:40])
    with pytest.raises(WorkbenchError, match=r"chat\.json\.gz cannot be read.*workbench record chat"):
        read_recording(tmp_path, "chat")
