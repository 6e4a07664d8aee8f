"""The walkthrough files: the shipped ones, and what a teacher is told about their own."""

import re

import pytest

from workbench.errors import InvalidInput
from workbench.resources import DATA
from workbench.sim.estimator.sheet import Line
from workbench.study.classroom.lesson import LESSON
from workbench.study.interview.catalogue import read_catalogue, read_walkthrough
from workbench.study.interview.design import Task
from workbench.study.interview.facts import facts_after
from workbench.study.interview.guesses import check_guess, read_guess
from workbench.study.interview.walkthrough import STEPS
from workbench.study.links import check_link
from workbench.study.rules import RULES

SOURCES = {path.stem: path.read_text() for path in sorted((DATA / "walkthroughs").glob("*.toml"))}
CHAT = SOURCES["01-streaming-chat"]


def test_the_shipped_walkthroughs_load_whole(tmp_path):
    assert read_catalogue(tmp_path) == (SOURCES, []) and len(SOURCES) == 12
    for walkthrough in map(read_walkthrough, SOURCES.values()):
        for part in map(walkthrough.step, list(STEPS)[:-1]):
            assert part.tradeoff and part.mistake and part.labs
        assumed = facts_after(walkthrough, ()).knobs
        for text, question in walkthrough.clarify.questions.items():
            assert bool(facts_after(walkthrough, [text]).knobs.differences(assumed)) == question.matters, text
        assert len({facts_after(walkthrough, seed=seed).knobs for seed in range(9)}) > 2


@pytest.mark.parametrize("name", SOURCES)
def test_the_reference_designs_meet_their_targets(name):
    walkthrough = read_walkthrough(SOURCES[name])
    for seed in [0] if walkthrough.simulated else range(12):
        for task in (Task(walkthrough, step, seed) for step in ("architecture", "twist")):
            assert task.trial(task.wanted, task.reference).passed


def test_skipping_a_needed_stage_is_no_way_to_pass():
    task = Task(read_walkthrough(SOURCES["05-rag"]), "architecture")
    failed = [check.title for check in task.trial([], task.reference).checks if not check.met]
    assert failed == ["The moderation stage", "The retrieval stage"]


def test_a_teachers_file_is_added_or_replaces_ours_however_it_was_saved(tmp_path):
    (folder := tmp_path / "walkthroughs").mkdir()
    mine = CHAT.replace("A streaming chat product", "Mine")
    (folder / "Mine.TOML").write_bytes(mine.replace("\n", "\r\n").encode("utf-8-sig"))
    (folder / "05-rag.toml").write_text(mine)
    sources, problems = read_catalogue(tmp_path)
    assert (sources["Mine"], sources["05-rag"], len(sources), problems) == (mine, mine, 13, [])


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("[flow]", "[flow", r"not TOML.*line \d+"),
        ("[flow.points]", "[flow.pionts]", "flow.points: Field required"),
        ("users = 1_000_000", "uzers = 5", "assumed: There is no knob named uzers"),
        ("output = 300 }", "output = -1 }", "How long is a typical answer.*output must be"),
        ("output = 300 }", "output = 900_000 }", "estimate: .*the model reads"),
        ('"fleet.fleet_gpus"', '"fleet.cats"', "estimate: The fleet sheet has no line 'cats'"),
        ("{replica.weight_bytes}", "{replicas.weight}", "follow_ups: 'replicas.weight' must begin"),
        ('vary = ["users"', 'vary = ["model"', "vary: 'model' is not one of"),
        ('vary = ["users"', 'vary = ["batch", "input"', "a mock's numbers: A batch of 140 does not fit"),
        ("safety?lab=Hold-back", "safty", "safety.labs.*There is no page 'safty'"),
        ("prefix_tokens=1800", "prefix_tokens=1", "caching.labs.*prefix_tokens must be"),
        ("budget = 58", "", "twist: both design steps need a goal and a budget"),
        ("budget = 58", "budget = nan", "twist.budget"),
        ("{ replicas = 8 }", "{ gpus = 8 }", "twist: the reference sets gpus"),
        ("{ replicas = 8 }", '{ replicas = "many" }', "twist: replicas must be"),
        ('"least loaded"', '"best"', "architecture: balancing must be"),
        ("rate = 12,", "rate = 9_000,", "architecture: That is .* requests"),
        ("rate = 12,", "rate = 12, stages = 3,", "architecture: stages must be"),
        ('layer = "storage"', 'layer = "disk"', "Conversation store.layer"),
        ("[twist]", "x = " + "[" * 5000 + "\n[twist]", "not TOML"),
        ("[twist]", "#" * 2**20 + "\n[twist]", "over 1 MB"),
    ],
    ids=lambda value: value[:24],
)
def test_a_bad_file_is_named_with_its_fault_and_the_others_still_load(tmp_path, old, new, cause):
    (tmp_path / "walkthroughs").mkdir()
    assert old in CHAT
    (tmp_path / "walkthroughs" / "mine.toml").write_text(CHAT.replace(old, new))
    sources, (problem,) = read_catalogue(tmp_path)
    assert sources == SOURCES and re.search(f"mine.toml needs fixing: .*{cause}", problem), problem


def test_the_lessons_and_the_rules_links_work():
    links = [*(link for part in LESSON for link in part.links.values()), *(r.link for r in RULES.values())]
    assert list(map(check_link, links)) == links and sum(part.minutes for part in LESSON) == 50


@pytest.mark.parametrize(
    ("text", "unit", "value"),
    [
        ("1,200", "requests/s", 1200),
        ("~1.2K req/s", "requests/s", 1200),
        ("1 200 requests per second", "requests/s", 1200),
        ("about 3 million", "", 3e6),
        ("2,5 m", "", 2.5e6),
        ("1,234,567.5", "", 1_234_567.5),
        ("$5k a day", "$", 5000),
        ("12B tokens", "tokens/s", 12e9),
        ("40 GB", "B", 40e9),
        ("2 TiB", "B", 2**41),
        ("25ms", "s", 0.025),
        ("6 weeks", "days", 42),
        ("2.5 x 10^24 FLOPs", "FLOPs", 2.5e24),
        ("2 million GPU-hours", "", 2e6),
    ],
)
def test_an_estimate_is_read_as_people_write_it(text, unit, value):
    assert read_guess(text, Line("GPU-hours", "", 1, unit)) == pytest.approx(value)


@pytest.mark.parametrize(
    "text", ["lots", "-5", "3 to 4", "5 kg", "1.2.3", "1e999", "4 * 5", "40 per hour", "9/min"]
)
def test_an_unclear_estimate_is_refused_and_not_guessed_at(text):
    with pytest.raises(InvalidInput):
        read_guess(text, Line("Peak", "", 1, "requests/s"))


def test_an_estimate_is_marked_by_its_ratio():
    marks = [
        check_guess(text, Line("x", "", 100, "")).mark for text in ("80", "125", "50", "200", "201", "0", "")
    ]
    assert marks == [1, 1, 0.5, 0.5, 0, 0, 0]
