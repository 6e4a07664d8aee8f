"""A drawing's requirements: ways round a box, boxes side by side, and which box is blamed."""

import itertools
from statistics import fmean

import pytest

from workbench.core.resources import DATA
from workbench.course.interview.catalogue import read_walkthrough
from workbench.course.interview.design import Task
from workbench.course.interview.examining import examine
from workbench.course.interview.trial import DEGRADED, Conditions, check_need, result_of, trial, try_design
from workbench.course.interview.walkthrough import Architecture, Brief
from workbench.course.whiteboard.diagram import Box, Diagram
from workbench.experiments.running import await_experiment

SHIPPED = {
    path.stem: read_walkthrough(path.read_text()) for path in sorted((DATA / "walkthroughs").glob("*.toml"))
}


def component(layer, **more):
    return {"layer": layer, "why": "It has a job.", **more}


def need(*any_of, **more):
    return {"any_of": any_of, "why": "It was asked for.", **more}


# One box of each role, under light traffic so that a run takes a moment.
TARGETS = {"prompt": "Draw it.", "reference": {}, "goal": 0.95, "budget": 100}
ARCHITECTURE = Architecture(
    **TARGETS,
    world={"rate": 3, "minutes": 2, "input": 100, "output": 20, "slo_ttft_s": 3},
    settings={"replicas": 2, "small_replicas": 0},
    machine_dollars=1,
    arrows=[
        ["users", "gateway", "limiter", "guard", "router", "pool", "check", "bucket"],
        ["gateway", "cassandra"],
    ],
    components={
        "gateway": component("gateway", place="between"),
        "limiter": component("gateway", sets={"tenant_limit": 20_000}),
        "guard": component("pipeline", sets={"stages": ["moderation"]}),
        "judge": component("pipeline", sets={"stages": ["moderation"], "moderation_ms": 400}, wanted=False),
        "router": component("compute", sets={"balancing": "least loaded"}),
        "cache": component("pipeline", sets={"stages": ["cache"]}, wanted=False),
        "cassandra": component("storage", place="before", ms=50),
        "postgres": component("storage", place="before", ms=50, wanted=False),
        "check": component("pipeline", place="anywhere"),
        "bucket": component("storage"),
        "public": component("storage", wanted=False),
    },
    needs={
        "streamed": need("gateway"),
        "limited": need(
            "limiter", before=["router"], survives_outage=True, reference={"when_down": "fail open"}
        ),
        "screened": need("guard", "judge"),
        "remembered": need("cassandra", "postgres", survives_outage=True, reference={"standby": True}),
        "checked": need("check", after=["pool"]),
        "private": need("bucket", after=["check"], broken_by=["public"]),
    },
)
OPEN = {"when_down": "fail open"}


def task_of(step="architecture", **changes):
    parts = {"architecture": ARCHITECTURE.model_copy(update=changes), "twist": Brief(**TARGETS)}
    return Task(SHIPPED["01-streaming-chat"].model_copy(update=parts), step)


TASK = task_of()


def drawing(chains, **settings):
    """Such as "users guard pool, users guard2 pool", where guard2 is a second guard."""
    lines = [chain.split() for chain in chains.split(",")]
    ids = dict.fromkeys(itertools.chain(*lines))
    boxes = [
        Box(id=id, part={"small": "small pool"}.get(id, id.rstrip("2")), x=n, settings=settings.get(id, {}))
        for n, id in enumerate(ids)
    ]
    return Diagram(boxes=boxes, arrows=[pair for line in lines for pair in itertools.pairwise(line)])


def checked(text, diagram, task=TASK):
    return next(check for check in trial(task, diagram).needs if check.title == text)


@pytest.mark.parametrize(
    ("text", "chains"),
    [
        ("screened", "users guard pool, users pool"),
        ("screened", "users guard pool, users pool2"),
        ("screened", "users gateway guard pool, gateway small"),
        ("screened", "users gateway guard router pool, gateway router"),
        ("screened", "users gateway guard router pool router guard gateway users, gateway router gateway"),
        ("screened", "users gateway guard pool, gateway cassandra pool"),
        ("screened", "users gateway pool, gateway guard, users router pool"),
        ("screened", "users guard pool, users judge pool, users pool"),
        ("screened", "users guard users, users pool"),
        ("screened", "users guard pool, users cache users"),
        ("streamed", "users gateway pool, users pool"),
        ("limited", "users gateway limiter guard pool, gateway guard"),
        ("remembered", "users gateway pool, gateway cassandra, users pool"),
        ("checked", "users pool check, users pool2"),
        ("checked", "users pool check, users small"),
        ("checked", "users router pool check, router small router"),
        ("checked", "users pool check users, pool users"),
        ("checked", "users pool check, pool users"),
        ("checked", "users gateway pool check gateway users, pool gateway"),
        ("private", "users pool check bucket, pool bucket"),
    ],
)
def test_a_way_round_a_box_fails_its_requirement(text, chains):
    assert not check_need(TASK, drawing(chains), text).met


@pytest.mark.parametrize(
    ("text", "chains"),
    [
        ("screened", "users guard pool, guard small, guard pool2"),
        ("screened", "users gateway pool, gateway guard"),
        ("screened", "users gateway pool gateway users, gateway guard gateway"),
        ("screened", "users gateway router pool, router guard router, router small"),
        (
            "screened",
            "users gateway pool, users gateway2 pool, gateway guard gateway, gateway2 guard gateway2",
        ),
        ("screened", "users guard pool, users guard2 pool"),
        ("screened", "users guard pool, users judge pool2"),
        ("screened", "users gateway guard pool, gateway cache"),
        ("limited", "users gateway pool, gateway limiter"),
        ("remembered", "users gateway pool, gateway cassandra pool"),
        ("checked", "users pool check users, users small check"),
        ("checked", "users pool check, users pool2 check2"),
        ("checked", "users pool users, pool check pool"),
        ("checked", "users gateway pool gateway users, gateway check"),
        ("private", "users pool check bucket users"),
    ],
)
def test_a_box_that_every_request_passes_or_calls_meets_its_requirement(text, chains):
    assert check_need(TASK, drawing(chains), text).met


@pytest.mark.parametrize("name", [name for name, walkthrough in SHIPPED.items() if walkthrough.architecture])
def test_no_shipped_question_lets_a_request_or_an_answer_go_round_its_guard(name):
    task = Task(SHIPPED[name], "architecture")
    reference = task.reference
    ids = {box.part: box.id for box in reference.boxes}
    for text, need in task.needs.items():
        assert check_need(task, reference, text).met
        part = task.parts[need.any_of[0]]
        is_after = "pool" in need.after
        if part.guard and part.place != "anywhere":
            straight = Diagram(boxes=reference.boxes, arrows=[*reference.arrows, (ids["users"], ids["pool"])])
            assert not check_need(task, straight, text).met, text
        if part.guard or is_after:
            boxes = [*reference.boxes, Box(id="second", part="pool")]
            second = Diagram(boxes=boxes, arrows=[*reference.arrows, (ids["users"], "second")])
            assert not check_need(task, second, text).met, text


def test_a_file_whose_own_reference_has_a_way_round_is_not_held_to_closing_it():
    arrows = (*ARCHITECTURE.arrows, ("users", "pool"))
    task = task_of(arrows=arrows)
    assert all(check_need(task, task.reference, text).met for text in task.needs)


def test_a_guard_that_fails_open_is_a_way_round_unless_another_stands_behind_it():
    assert not check_need(TASK, drawing("users guard pool, users judge pool", judge=OPEN), "screened").met
    assert check_need(TASK, drawing("users guard judge pool", guard=OPEN), "screened").met


@pytest.mark.parametrize("step", ["architecture", "twist"])
def test_a_lone_store_does_not_survive_by_failing_open_though_a_limiter_may(step):
    task = task_of(step)
    chains = "users limiter cassandra pool"
    assert not checked("remembered", drawing(chains), task).met
    assert not checked("remembered", drawing(chains, cassandra=OPEN), task).met
    assert checked("remembered", drawing(chains, cassandra={"standby": True}), task).met
    assert checked("limited", drawing(chains, limiter=OPEN), task).met


@pytest.mark.parametrize("second", ["cassandra2", "postgres"])
@pytest.mark.parametrize(
    "chains",
    [
        "users gateway pool, gateway cassandra, gateway {0}",
        "users gateway pool, gateway cassandra gateway, gateway {0} gateway",
        "users gateway pool, gateway cassandra {0}, gateway {0}",
        "users gateway cassandra pool, gateway {0} pool",
    ],
)
def test_two_stores_side_by_side_share_the_requests_and_survive_each_other(chains, second):
    diagram = drawing(chains.format(second))
    both = result_of(TASK, diagram)
    one = result_of(TASK, drawing("users gateway pool, gateway cassandra"))
    assert fmean(sum(visit.stage_s) for visit in both.run.visits) == pytest.approx(0.05, rel=0.2)
    assert fmean(second in visit.called for visit in both.run.visits) == pytest.approx(0.5, abs=0.1)
    assert both.checks[1].result != one.checks[1].result
    assert checked("remembered", diagram).met
    for dead in ("cassandra", second):
        assert result_of(TASK, diagram, Conditions(down=dead)).run.service == 1


@pytest.mark.parametrize(
    "chains",
    [
        "users cassandra postgres pool",
        "users gateway pool, gateway cassandra postgres",
        "users gateway router pool, gateway cassandra, router postgres",
    ],
)
def test_two_stores_in_a_line_are_both_waited_for_and_either_can_stop_it(chains):
    diagram = drawing(chains, cassandra={"standby": True})
    run = result_of(TASK, diagram).run
    assert fmean(sum(visit.stage_s) for visit in run.visits) == pytest.approx(0.1, rel=0.2)
    assert "with “postgres” down" in checked("remembered", diagram).result
    assert not checked("remembered", diagram).met


def test_two_guards_side_by_side_each_keep_their_own_speed_and_screen_every_request():
    run = result_of(TASK, drawing("users guard pool, users judge pool")).run
    assert {visit.called for visit in run.visits} == {("guard",), ("judge",)}
    assert fmean(visit.stage_s[0] for visit in run.visits if "guard" in visit.called) < 0.05
    assert all((visit.outcome == "blocked") == (visit.harm < run.knobs.block_rate) for visit in run.visits)


@pytest.mark.parametrize(
    ("chains", "settings", "culprit", "note"),
    [
        ("users pool check bucket public", {}, "public", "Breaks a requirement"),
        ("users router limiter pool", {}, "limiter", "Comes too late"),
        ("users guard pool, users pool", {}, "guard", "Requests can go round it"),
        ("users cache guard pool", {}, "cache", "Answers before the guard is reached"),
        ("users guard pool", {"guard": OPEN}, "guard", "Skipped when it is down"),
        ("users cassandra pool", {"cassandra": OPEN}, "cassandra", "Skipped when it is down"),
        ("users cassandra pool", {}, "cassandra", "No copy takes over when it dies"),
    ],
)
def test_the_box_that_breaks_a_requirement_is_the_one_that_is_not_green(chains, settings, culprit, note):
    for under in (None, Conditions({"rate": 2})):
        _, shown = await_experiment(try_design(TASK, drawing(chains, **settings), under))
        assert {id: one for id, one in shown.health.items() if one.tone != "good"} == {
            culprit: (note, "alarm")
        }


def test_the_right_boxes_earn_little_in_a_design_that_serves_almost_nobody():
    needs = {text: ARCHITECTURE.needs[text] for text in ("streamed", "screened")}
    flooded = task_of(needs=needs, world={**ARCHITECTURE.world, "rate": 60, "input": 8000})
    tried = trial(flooded, drawing("users gateway guard pool"))
    assert all(check.met for check in tried.needs) and tried.result.run.service < 0.05
    assert tried.mark == pytest.approx(0.2, abs=0.02)
    assert trial(task_of(needs=needs), drawing("users gateway guard pool")).mark == 1


@pytest.mark.slow
@pytest.mark.parametrize(("step", "mark"), [("architecture", 0.5), ("twist", 0)])
def test_a_design_cannot_win_by_starving_the_large_model_and_answering_from_the_small_one(step, mark):
    task = Task(SHIPPED["06-overload"], step)
    ids = {box.part: box.id for box in task.reference.boxes}
    starved = task.reference.with_setting(ids["pool"], "max_batch_size", 4)
    starved = starved.with_setting(ids["small pool"], "max_batch_size", 128)

    tried = trial(task, starved)
    assert [check.title for check in tried.checks if not check.met] == [DEGRADED]
    assert tried.mark == mark
    assert "is degraded" in task.targets
    (question,) = await_experiment(examine(task, starved))
    assert question.about.startswith("too_degraded") and tried.result.checks[2].result in question.question
    assert trial(task, task.reference).mark == 1


def test_where_the_reference_degrades_nothing_a_tenth_of_answers_may_be_degraded():
    source = (DATA / "walkthroughs" / "04-inference-batching.toml").read_text()
    plain = read_walkthrough(source)
    assert not Task(plain, "architecture").can_degrade

    settings = plain.architecture.settings | {"small_replicas": 0}
    architecture = plain.architecture.model_copy(update={"settings": settings, "arrows": ()})
    task = Task(plain.model_copy(update={"architecture": architecture}), "architecture")
    routed = task.drawing_of(task.wanted, task.settings | architecture.reference | {"small_replicas": 1})
    assert result_of(task, task.reference).checks[2] == (DEGRADED, "0.0%", "at most 10%", True)
    assert not result_of(task, routed).checks[2].met
