"""Plans for lengths that vary, the causes of a miss, advice that helps, and knobs that are never ignored."""

from dataclasses import replace
from statistics import quantiles
from types import SimpleNamespace

import pytest

from workbench.core.formatting import dollars
from workbench.core.notices import collecting
from workbench.core.resources import DATA
from workbench.labs.frontier import experiments, traffic
from workbench.labs.frontier.knobs import FrontierKnobs
from workbench.labs.planner import charts
from workbench.labs.planner.experiment import about_search
from workbench.sim.hardware import current_hardware
from workbench.sim.planner import PlannerKnobs, advise, confirm, plan_deployment, slack_knobs
from workbench.sim.planner.confirmation import _traffic
from workbench.sim.planner.lengths import prompt_lengths

HARDWARE = current_hardware(DATA)
SMALL = PlannerKnobs(model="llama-3.1-8b", gpu_types="h100-80gb", rate=30, input=4_000, output=100)


def search_for(knobs=SMALL, **changes):
    return plan_deployment(knobs.replace(**changes), HARDWARE)


@pytest.mark.parametrize("spread", [0, 0.6, 1.2])
def test_the_long_prompt_is_the_one_that_a_tenth_of_the_simulated_prompts_exceed(spread):
    plan = search_for(spread=spread).best
    prompts = [arrival.input for arrival in _traffic(plan, 100, 200, spread)]
    long = prompt_lengths(plan.knobs, plan.decode.replica.max_context).long
    assert long == pytest.approx(quantiles(prompts, n=10)[-1], 0.04)


def test_no_simulated_request_is_longer_than_the_context():
    plan = search_for(input=100_000, spread=1, slo_ttft_s=60, rate=1).best
    assert max(one.input + one.output for one in _traffic(plan, 10, 100, 1)) == 131_072


@pytest.mark.slow
@pytest.mark.parametrize("values", [{}, {"input": 3_000, "rate": 15}, {"spread": 0.9, "slo_ttft_s": 0.6}])
def test_a_tight_ttft_for_a_70b_model_is_confirmed_with_lengths_that_vary(values):
    assert confirm(search_for(PlannerKnobs(model="llama-3.3-70b", slo_ttft_s=0.5), **values).best).confirmed


def test_a_target_that_only_the_mean_prompt_could_meet_is_refused_for_that_reason():
    knobs = PlannerKnobs(model="llama-3.3-70b", gpu_types="h100-80gb", input=20_000, rate=1, slo_ttft_s=0.8)
    assert search_for(knobs, spread=0).plans
    assert "one prompt in ten" in search_for(knobs).problem


@pytest.mark.slow
@pytest.mark.parametrize(
    ("planned", "met", "cause"),
    [
        ({"rate": 0.5, "slo_ttft_s": 2}, {"slo_ttft_s": 0.1}, "their own prefill"),
        ({"pools": "split", "spread": 0}, {"rate": 60}, "queueing"),
        ({"pools": "one", "spread": 0, "rate": 4}, {"slo_tpot_ms": 9, "rate": 6}, "other requests' prefill"),
        ({"pools": "split", "input": 500, "output": 500}, {"slo_tpot_ms": 5}, "a large batch"),
        (
            {"pools": "one", "rate": 0.5, "input": 20_000, "output": 8_000, "slo_tpot_ms": 500, "spread": 0},
            {"rate": 1.5},
            "a full KV cache",
        ),
    ],
)
def test_a_miss_is_put_down_to_what_caused_it(planned, met, cause):
    plan = search_for(**planned).best
    missed = confirm(replace(plan, knobs=plan.knobs.replace(**met)))
    assert not missed.confirmed
    assert next(iter(missed.misses)) == cause
    assert cause in str(missed)


@pytest.mark.slow
@pytest.mark.parametrize(
    "values",
    [
        {
            "model": "llama-3.3-70b",
            "rate": 20,
            "output": 100,
            "spread": 1,
            "slo_ttft_s": 5,
            "slo_tpot_ms": 15,
        },
        {"model": "llama-3.3-70b", "slo_ttft_s": 0.5, "utilisation": 1},
    ],
)
def test_whoever_follows_the_advice_gets_a_confirmed_plan_for_the_same_targets(values):
    search = search_for(PlannerKnobs(), **values)
    missed = confirm(search.best)
    assert not missed.confirmed
    advice = advise(search, missed)
    assert not {"slo_ttft_s", "slo_tpot_ms"} & {*advice.changes}
    followed = search_for(search.knobs, **advice.changes).best
    assert confirm(followed).confirmed
    assert dollars(followed.dollars_per_hour) in str(advice)
    assert followed.dollars_per_hour <= 2 * search.best.dollars_per_hour


@pytest.mark.parametrize("tpot_ms", [12, 25, 40, 90])
@pytest.mark.parametrize("model", ["deepseek-r1", "llama-3.3-70b"])
def test_the_price_of_twice_the_speed_is_that_of_the_plan_for_half_the_target(model, tpot_ms):
    search = search_for(PlannerKnobs(), model=model, slo_tpot_ms=tpot_ms, gpu_types=["b200", "h200"])
    halved = search_for(search.knobs, slo_tpot_ms=tpot_ms // 2)
    said = about_search(search)
    drawn = {trace.name: trace.y for trace in charts.frontier(search).data}
    if halved.plans:
        assert said.answer == halved.best.dollars_per_hour / search.best.dollars_per_hour
        assert drawn["twice the speed"] == (halved.best.dollars_per_million,)
    else:
        assert "twice the speed" not in drawn
        assert "No plan meets" in said.finding


PLANNER_MOVES = {
    "model": ["qwen3-30b-a3b"],
    "rate": [31],
    "input": [4_100],
    "output": [110],
    "spread": [0, 0.9],
    "prefix_hit_rate": [0.3],
    "slo_ttft_s": [0.4, 30],
    "slo_tpot_ms": [12, 900],
    "gpu_types": ["h200"],
    "least_precision": ["bf16", "fp4"],
    "pools": ["one", "split"],
    "utilisation": [0.5, 1],
    "margin": [0.05, 0.5],
}


@pytest.mark.parametrize("base", [SMALL, SMALL.replace(rate=0.05), SMALL.replace(gpu_types="a100-80gb")])
@pytest.mark.parametrize("name", PlannerKnobs.specs())
def test_each_planner_knob_changes_the_plans_or_the_user_is_told_why_not(base, name):
    def offered(search):
        return [plan.figures for plan in search.plans]

    before = search_for(base)
    for value in PLANNER_MOVES[name]:
        with collecting() as told:
            after = search_for(base, **{name: value})
        assert offered(after) != offered(before) or name in "".join(told) or name in slack_knobs(after)


FRONTIER_MOVES = {
    "model": "qwen3-30b-a3b",
    "gpu": "h200",
    "gpus": 4,
    "parallelism": "expert",
    "pipeline_stages": 2,
    "precision": "int8",
    "kv_precision": "fp16",
    "expert_skew": 1.5,
    "overlap": True,
    "replicas": 3,
    "workload": "chat",
    "load": 0.4,
    "slo_ttft_s": 0.1,
    "slo_tpot_ms": 5,
    "kv_link_gb_per_s": 1,
    "tool_s": 5,
    "dram_gb": 16,
    "ssd_gb": 250,
    "ssd_gb_per_s": 1,
    "draft_tokens": 1,
    "acceptance": 0.3,
    "draft_cost": 0.5,
}


@pytest.mark.slow
@pytest.mark.parametrize("race", ["SplitPools", "race_workloads", "race_tiers", "race_speculation"])
def test_each_frontier_knob_reaches_the_simulator_or_the_user_is_told_why_not(race, monkeypatch, tmp_path):
    """What the simulator is asked stands for the result, since nearly a hundred races would take minutes."""
    asked = []
    monkeypatch.setattr(experiments, "_play", lambda design, arrivals, *_: asked.append((design, arrivals)))
    monkeypatch.setattr(experiments.Trial, "of", lambda *_: None)
    monkeypatch.setattr(traffic, "_FEWEST_REQUESTS", 20)
    bench = SimpleNamespace(settings=SimpleNamespace(home=tmp_path))
    base = FrontierKnobs(model="mixtral-8x7b", replicas=2)

    def run(knobs):
        asked.clear()
        with collecting() as told:
            getattr(experiments, race)(bench, knobs).result()
        # A setting that the simulator has no use for has not reached it.
        settings = [design.model_dump(exclude={*design.why_moot()}) for design, _ in asked]
        return (settings, [arrivals for _, arrivals in asked]), " ".join(told)

    before, _ = run(base)
    for name in FrontierKnobs.specs():
        after, told = run(base.replace(**{name: FRONTIER_MOVES[name]}))
        assert after != before or name in told, name
