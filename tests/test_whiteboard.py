"""A drawing: what its arrows mean, what the simulator makes of it, and its mark."""

import itertools
import random

import pytest
from pydantic import ValidationError

from workbench.core.resources import DATA
from workbench.course.interview.catalogue import read_walkthrough
from workbench.course.interview.design import Task
from workbench.course.interview.trial import Conditions, check_need, result_of, trial, what_ifs
from workbench.course.whiteboard.diagram import MAX_BOXES, Box, Diagram
from workbench.course.whiteboard.wiring import follow

# Light traffic, so that a run takes a moment.
SOURCE = (DATA / "walkthroughs" / "03-gateway-credits.toml").read_text()
LIGHT = SOURCE.replace("rate = 20,", "rate = 4,").replace("minutes = 2 }", "minutes = 2, regions = 2 }")
TASK = Task(read_walkthrough(LIGHT), "architecture")
PARTS = {
    "users": "users",
    "gateway": "Gateway that cancels on disconnect",
    "holds": "Credit holds (PostgreSQL)",
    "cache": "Exact-match cache",
    "router": "Least-loaded router",
    "ledger": "Append-only ledger",
    "audit": "Reconciliation job",
    "nightly": "Nightly expiry job",
    "pool": "pool",
    "pool2": "pool",
}
HELD = next(text for text in TASK.needs if text.startswith("Nobody overspends"))


def drawing(*chains, **settings):
    """Each chain is such as "users holds pool"."""
    ids = list(dict.fromkeys(" ".join(chains).split()))
    settings = {"pool": {"replicas": 2}} | settings
    boxes = [Box(id=id, part=PARTS[id], x=200 * n, settings=settings.get(id, {})) for n, id in enumerate(ids)]
    return Diagram(boxes=boxes, arrows=[pair for one in chains for pair in itertools.pairwise(one.split())])


def outcomes(diagram, under=None):
    return result_of(TASK, diagram, under).run.figures["outcomes"]


@pytest.mark.parametrize(
    ("chains", "why"),
    [
        (["users pool", "cache"], "No request reaches it"),
        (["users pool", "cache pool"], "No request reaches it"),
        (["users pool cache"], "Reached only after the model"),
        (["users pool", "users router users"], "It leads to no pool"),
        (["users pool", "audit"], "No arrow joins it to the rest"),
    ],
)
def test_a_box_in_the_wrong_place_does_nothing_and_says_why(chains, why):
    assert list(follow(diagram := drawing(*chains), TASK.parts).idle.values()) == [why]
    assert result_of(TASK, diagram).checks == result_of(TASK, drawing("users pool")).checks
    assert "cached" not in outcomes(diagram)


def test_a_cache_works_in_the_line_or_to_one_side_and_its_size_sets_its_hits():
    inline = drawing("users cache pool")
    aside = drawing("users pool", "users cache users")
    small, none = (drawing("users cache pool", cache={"cache_gb": gb}) for gb in (0.01, 0))
    assert outcomes(inline) == outcomes(aside)
    assert outcomes(inline)["cached"] > outcomes(small)["cached"] > outcomes(none).get("cached", 0) == 0


def test_a_box_is_idle_just_when_no_arrows_lead_to_it():
    rng = random.Random(0)
    for _ in range(200):
        arrows = rng.sample(list(itertools.permutations(PARTS, 2)), rng.randrange(25))
        wiring = follow(drawing(*PARTS, *map(" ".join, arrows)), TASK.parts)
        reached = {"users"}
        for _ in PARTS:
            reached |= {end for start, end in arrows if start in reached}
        assert sorted([box.id for box in wiring.working] + [*wiring.idle, "users"]) == sorted(PARTS)
        assert {box.id for box in (*wiring.route, *wiring.pools)} <= reached
        assert all((id in wiring.idle) == (id not in reached) for id in ("ledger", "pool", "pool2"))


def test_each_pool_has_its_own_gpus_region_and_price():
    east = {"replicas": 1, "region": 1}
    west = {"replicas": 2, "region": 2, "gpu": "a100-80gb"}
    diagram = drawing("users pool", "users pool2", pool=east, pool2=west)
    assert result_of(TASK, diagram).run.dollars_an_hour == pytest.approx(3 + 2 * 1.8)
    health = result_of(TASK, diagram, what_ifs(TASK, diagram)["A region is lost"]).health
    assert (health["pool"].tone, health["pool2"].tone) == ("alarm", "good") and "1 lost" in health[
        "pool"
    ].text


def test_a_spike_shows_on_the_box_that_is_too_small():
    def tones(**settings):
        spike = Conditions({"pattern": "spike", "spike": 10, "minutes": 1, "cache_ms": 60})
        health = result_of(TASK, drawing("users cache pool", **settings), spike).health
        return health["cache"].tone, health["pool"].tone

    assert tones(cache={"cache_capacity": 1}, pool={"replicas": 8}) == ("alarm", "good")
    assert tones(pool={"replicas": 2, "max_batch_size": 8}) == ("good", "alarm")


def test_a_dead_dependency_fails_closed_or_open_or_over_to_its_standby():
    def failed(**settings):
        return outcomes(drawing("users holds pool", holds=settings), Conditions(down="holds")).get(
            "failed", 0
        )

    assert failed() > 10 * failed(standby=True) > failed(when_down="fail open") == 0
    health = result_of(TASK, drawing("users holds pool"), Conditions(down="holds")).health
    assert health["holds"].text.startswith("Down 45 s") and health["pool"].tone == "good"


def test_a_guard_cannot_be_skipped_or_come_after_a_cache():
    assert check_need(TASK, drawing("users holds cache pool"), HELD).met
    assert "answers before" in check_need(TASK, drawing("users cache holds pool"), HELD).result
    assert not check_need(TASK, drawing("users holds pool", holds={"when_down": "fail open"}), HELD).met


def test_any_design_that_works_earns_the_mark_and_overspending_loses_it():
    def mark(*more, **settings):
        settings = {"holds": {"standby": True}} | settings
        return trial(TASK, drawing("users gateway holds pool ledger audit", *more, **settings)).mark

    assert mark() == 1  # with three of the reference's boxes left out, and other arrows
    assert mark("ledger nightly") == mark(holds={}) == (1 + 3 / 4) / 2
    assert 1 > mark(pool={"replicas": 4}) > mark(pool={"replicas": 5}) > mark(pool={"replicas": 7}) == 0


def test_a_design_that_cannot_run_says_why_on_its_box():
    assert "No request reaches the Model backends" in result_of(TASK, drawing("users", "pool")).problem
    result = result_of(TASK, drawing("users pool", "users pool2", pool2={"gpu": "abacus"}))
    assert "abacus" in result.problem and list(result.health) == ["pool2"]


def test_a_drawing_has_a_limit():
    with pytest.raises(ValidationError):
        Diagram(boxes=[Box(id=f"b{n}", part="pool") for n in range(MAX_BOXES + 1)])


def test_a_name_stays_text_in_mermaid():
    text = drawing("users pool").mermaid({"users": 'a"] --> <b>', "pool": "Pool (8)\n2% late"})
    assert text.splitlines()[1:] == [
        '    b0["a#34;#93; --#62; #60;b#62;"]',
        '    b1["Pool (8)<br>2% late"]',
        "    b0 --> b1",
    ]


@pytest.mark.parametrize(
    "file", ["05-rag", "07-conversation-safety", "10-evaluation-pipeline", "12-voice-assistant"]
)
def test_two_boxes_whose_order_matters_cannot_change_places(file):
    task = Task(read_walkthrough((DATA / "walkthroughs" / f"{file}.toml").read_text()), "architecture")
    ids = {box.part: box.id for box in task.reference.boxes}
    pairs = [
        (text, ids[need.any_of[0]], ids[other])
        for text, need in task.needs.items()
        for other in (*need.before, *need.after)
        if other in ids
    ]
    assert pairs
    for text, one, other in pairs:
        swap = {one: other, other: one}
        arrows = [(swap.get(a, a), swap.get(b, b)) for a, b in task.reference.arrows]
        assert check_need(task, task.reference, text).met
        swapped = Diagram(boxes=task.reference.boxes, arrows=arrows)
        assert not all(check_need(task, swapped, one).met for one in task.needs)
