import random

import pytest
from support import BARE

from workbench import Decision, InvalidInput, Stage, Workbench
from workbench.core.errors import NotAllowed
from workbench.rollouts.rollout import Phase, Rollout, Tally


class Echo(Stage):
    name = "echo"
    before = "assemble"

    def run(self, request):
        return Decision("echoed", "", answer=request.question)


@pytest.fixture
def bench(tmp_path):
    with Workbench(stages=[Echo()], home=tmp_path) as bench:
        prompts = bench.prompts()
        prompts.create("p", "One. {{input}}")
        for base, text in enumerate(("Two. {{input}}", "I can't help with {{input}}", "Unseen {{input}}"), 1):
            prompts.save("p", text, base=base)
        prompts.grant("p", "reviewer", "reviewer")
        for version in (1, 2, 3):
            bench.prompts(who="reviewer").approve("p", version)
        prompts.label("p", "prod", 1)
        yield bench


def ask(bench, user, **knobs):
    return bench.ask("Hi", BARE.replace(stored_prompt="p", user=str(user), **knobs)).text[:3]


def test_a_split_is_sticky_and_is_shared_by_another_process(bench, tmp_path):
    bench.rollouts().split("ab", "p@prod", "p@2", share=0.3)
    sides = [ask(bench, user) for user in range(100)]
    with Workbench(stages=[Echo()], home=tmp_path) as other:
        assert [ask(other, user) for user in range(100)] == sides
    (phase,) = bench.rollouts().get("ab").phases
    assert 18 < sides.count("Two") < 42 and phase.candidate.requests == 2 * sides.count("Two")
    assert ask(bench, sides.index("Two"), rollouts=False) == "One"


def test_a_rolled_back_rollout_does_not_undo_the_next(bench):
    (rollouts := bench.rollouts()).split("z", "p", "p@3")
    rollouts.roll_back("z")
    rollouts.split("a", "p", "p@2", share=1)
    assert ask(bench, 1) == "Two"


def test_a_split_by_region(bench):
    bench.rollouts().split("eu", "p", "p@2", regions=["EU"])
    assert [ask(bench, 1, user_region=region) for region in ("eu", "us", "")] == ["Two", "One", "One"]
    bench.records.configure("demo", region="eu")
    assert ask(bench, 1) == "Two"


@pytest.mark.parametrize(("version", "state", "then"), [(2, "released", "Two"), (3, "rolled back", "One")])
def test_a_canary_decides_by_itself_and_is_audited(bench, version, state, then):
    (rollouts := bench.rollouts()).canary("c", "p", f"p@{version}", steps=(0.2, 0.5), per_step=8)
    for user in range(150):
        ask(bench, user)
        rollouts.all()
    assert rollouts.get("c").state == state and {ask(bench, user) for user in range(20)} == {then}
    assert bench.prompts().get("p", "prod").text.startswith(then)
    assert (bench.records.audit()[0].who, bench.records.audit()[0].detail[: len(state)]) == (
        "the canary",
        state,
    )


def test_what_cannot_be_rolled_out(bench):
    (rollouts := bench.rollouts()).split("first", "small", "large")
    with pytest.raises(NotAllowed, match="approval"):
        rollouts.split("x", "p", "p@4")
    for cause, start in {
        "two models": lambda: rollouts.split("x", "large", "p@2"),
        "already has": lambda: rollouts.canary("x", "small", "auto"),
        "no tuned model": lambda: rollouts.split("x", "large", "ft:small:0"),
        "rising shares": lambda: rollouts.canary("x", "p", "p@2", steps=(0.5, 0.2)),
    }.items():
        with pytest.raises(InvalidInput, match=cause):
            start()


def test_widening_keeps_every_user_who_had_the_candidate():
    narrow, wide = (Rollout(name="r", control="", candidate="", phases=[Phase(share=s)]) for s in (0.1, 0.5))
    early = [user for user in map(str, range(2000)) if narrow.chooses(user, "")]
    assert 160 < len(early) < 240 and all(wide.chooses(user, "") for user in early)


@pytest.mark.parametrize(("fault_rate", "least", "most"), [(0.2, 0, 0.05), (0.6, 0.95, 1)])
def test_how_often_a_canary_rolls_back(fault_rate, least, most):
    rng = random.Random(0)
    steps = [0.1, 0.25, 0.5]
    verdicts = []

    def tally(requests, rate):
        return Tally(requests=requests, faults={"failed": sum(rng.random() < rate for _ in range(requests))})

    for _ in range(400):
        canary = Rollout(
            name="r", control="", candidate="", phases=[Phase(share=0.1)], steps=steps, per_step=30
        )
        while canary.state == "running":
            phase = canary.phases[-1]
            phase.control = tally(round(30 / phase.share) - 30, 0.2)
            phase.candidate = tally(30, fault_rate)
            canary.judge()
        verdicts.append(canary.state == "rolled back")
    assert least <= sum(verdicts) / len(verdicts) <= most
