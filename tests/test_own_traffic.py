"""The simulator and the Batching lab on a user's arrivals, and no knob of theirs ignored in silence."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from workbench.cli.main import commands
from workbench.core.errors import InvalidInput
from workbench.core.notices import collecting
from workbench.core.resources import DATA
from workbench.labs.batching import experiment
from workbench.labs.batching.knobs import BatchingKnobs
from workbench.labs.batching.on_h100 import simulated_race
from workbench.labs.batching.workload import plan_arrivals
from workbench.labs.cluster.comparison import about_designs
from workbench.sim.calibrated import Calibrated
from workbench.sim.cluster.knobs import ClusterKnobs
from workbench.sim.cluster.scenarios import current_scenarios
from workbench.sim.cluster.simulation import simulate
from workbench.sim.cluster.traces import load_trace
from workbench.sim.cluster.workloads import Arrival, make_traffic
from workbench.sim.hardware import current_hardware

HARDWARE = current_hardware(DATA)
LENGTHS = {"input": [1374, 396, 50], "output": [44, 109, 7]}
STAMPS = pd.to_datetime(["2025-03-04 23:59:59.0", "2025-03-05 00:00:01.5", "2025-03-05 00:00:09.0"])
DRAW = np.random.default_rng(0)
BURSTY = pd.DataFrame(
    {
        "time": DRAW.exponential(0.5, 60).cumsum(),
        "input": DRAW.integers(20, 3_000, 60),
        "output": DRAW.integers(5, 120, 60),
    }
)


def simulated(traffic=None, machine=None, **values):
    with collecting() as notices:
        return simulate(ClusterKnobs(**values), traffic, HARDWARE, machine), " ".join(notices)


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"time": [1.234, 3.734, 11.234], **LENGTHS}),
        pd.DataFrame({"Time (ms)": [0, 2500, 10_000], **LENGTHS}).astype(float).iloc[::-1],
        pd.DataFrame({"timestamp": STAMPS, **LENGTHS}),
        pd.DataFrame({"timestamp": STAMPS.tz_localize("Asia/Tokyo"), **LENGTHS}).convert_dtypes(),
        pd.DataFrame({"time_ms": STAMPS - STAMPS[0], **LENGTHS}),
        pd.DataFrame(LENGTHS, index=STAMPS),
        pd.DataFrame(LENGTHS, index=STAMPS - STAMPS[0]),
        pd.DataFrame({"arrival_s": [0, 2.5, 10], **LENGTHS}).set_index("arrival_s"),
        pd.DataFrame({"time": [1.7e12, 1.7e12 + 2500, 1.7e12 + 10_000], **LENGTHS}),
    ],
)
def test_a_dataframe_is_read_however_it_holds_its_times(frame):
    assert [one[:3] for one in load_trace(frame)] == [(0, 1374, 44), (2.5, 396, 109), (10, 50, 7)]


def test_a_dataframe_keeps_a_long_array_of_hash_ids():
    ids = np.arange(1_500)
    frame = pd.DataFrame(
        {"timestamp": [0], "input_length": [768_000], "output_length": [1], "hash_ids": [ids]}
    )
    assert load_trace(frame)[0].prefix == tuple(ids)


@pytest.mark.parametrize(
    ("traffic", "problem"),
    [
        (BURSTY.iloc[:0], "is empty"),
        (BURSTY.drop(columns="output"), "must be named time, input, output"),
        (BURSTY.assign(input=np.nan), "has no input"),
        ({"time": [0]}, "path or a DataFrame, not dict"),
        ([{"time": 0}], "list of Arrival"),
        ("no such trace.csv", "Cannot read no such trace.csv"),
        (BURSTY.assign(time=0), "no rate to scale"),
    ],
)
def test_bad_traffic_is_refused_with_its_cause(traffic, problem):
    with pytest.raises(InvalidInput, match=problem):
        simulated(traffic, rate=3)


def test_a_trace_keeps_its_rate_unless_one_is_set_even_to_the_default(tmp_path):
    path = tmp_path / "trace.csv"
    BURSTY.to_csv(path, index=False)
    own = np.array([visit.request.at for visit in simulated(BURSTY)[0].visits])
    assert own == pytest.approx(BURSTY.time - BURSTY.time[0], abs=1e-5)
    for traffic, rate in ((BURSTY, 12), (path, 5), (str(path), 0.5)):
        run, said = simulated(traffic, rate=rate)
        assert [visit.request.at for visit in run.visits] == pytest.approx(
            own * 59 / own[-1] / rate, abs=1e-4
        )
        assert run.figures["arrival_rate"] == pytest.approx(rate) and not said
    cut, said = simulated(BURSTY, rate=0.5, minutes=1)
    assert len(cut.visits) == sum(own * 118 / own[-1] < 60) and not said


def test_the_command_scales_a_trace_and_keeps_its_json_apart_from_what_it_says(tmp_path):
    path = tmp_path / "trace.json"
    BURSTY.to_json(path, orient="records", indent=2)
    options = ["simulate", "--trace", str(path), "--json", "--knob", "rate=12", "--knob", "spread=0.6"]
    result = CliRunner().invoke(commands, options)
    figures = json.loads(result.stdout)
    assert (figures["requests"], figures["arrival_rate"]) == (60, pytest.approx(12))
    assert result.stderr.count("no effect") == 1 and "spread" in result.stderr


def test_arrivals_that_were_made_beforehand_do_not_swallow_a_new_rate():
    made = make_traffic(ClusterKnobs(rate=1, minutes=1))
    assert not simulated(made, rate=1, minutes=1)[1]
    assert "knob rate has no effect" in simulated(made, rate=2, minutes=1)[1]
    assert "knob rate has no effect" in simulated([Arrival(0, 5, 5)], rate=2)[1]


def test_a_design_that_is_quicker_by_degrading_is_not_called_better():
    launch = dict(current_scenarios(DATA).challenges["Survive the launch"].knobs, minutes=1, replicas=2)
    a, b = (simulated(**launch, small_replicas=count)[0] for count in (0, 1))
    finding = about_designs(a, b).finding
    assert "B is in time more often, but gives more users a degraded answer" in finding
    assert f"B sends {b.small_model_share:.0%} of requests to llama-3.2-1b" in finding


# fmt: off
MOVES = {
    "model": "llama-3.2-1b", "gpu": "h200", "gpus": 4, "parallelism": "expert", "pipeline_stages": 2,
    "precision": "fp8", "kv_precision": "fp8", "expert_skew": 2, "overlap": True, "pattern": "daily cycle",
    "rate": 1.5, "spike": 2, "spike_from": "one tenant", "minutes": 2, "input": 700, "output": 30,
    "shared_prefix": 2_048, "turns": 2, "tool_s": 3, "spread": 0.1, "tenants": 3, "seed": 5, "replicas": 3,
    "balancing": "prefix affinity", "max_batch_size": 2, "token_budget": 100_000, "small_replicas": 2,
    "small_model": "llama-3.1-8b", "batch_jobs": 5, "prefill_replicas": 2, "prefill_gpus": 4,
    "prefill_parallelism": "expert", "prefill_token_budget": 64, "kv_link_gb_per_s": 1, "dram_gb": 64,
    "ssd_gb": 500, "ssd_gb_per_s": 20, "draft_tokens": 3, "acceptance": 0.3, "draft_cost": 0.5,
    "most_replicas": 5, "target_load": 0.9, "warm_pool": 1, "order": "priority", "reserved": 1,
    "tenant_limit": 5, "limiter": "leaky bucket", "admission": "refuse", "cancel_abandoned": False,
    "retries": "at once", "regions": 2, "failover": False, "health_check_s": 1, "breaker": False,
    "failure": "shard", "outage_s": 3, "cold_start_s": 3, "client_timeout_s": 5, "slo_ttft_s": 0.1,
    "slo_tpot_ms": 1, "stages": ("retrieval",), "block_rate": 0.5, "hit_rate": 0.9,
    "step_times": "this machine",
    **{f"{stage}_{what}": value for stage in ("speech", "moderation", "cache", "retrieval")
       for what, value in (("ms", 900), ("capacity", 1), ("dollars", 99))},
}
QUIET = {"minutes": 1, "rate": 0.5, "replicas": 2, "output": 60, "slo_ttft_s": 0.1, "spread": 1}
WORLDS = {
    "quiet": QUIET,
    "a trace": {"traffic": "bursty", "replicas": 2},
    "a machine": QUIET | {"machine": "slow", "step_times": "this machine"},
    "everything on": QUIET | {
        "rate": 1, "pattern": "spike", "spike": 3, "turns": 3, "gpus": 2, "model": "mixtral-8x7b",
        "small_replicas": 1, "prefill_replicas": 1, "ssd_gb": 100, "draft_tokens": 1, "most_replicas": 4,
        "max_batch_size": 4, "tenant_limit": 20, "failure": "node",
        "stages": ("speech", "moderation", "cache"),
    },
    **{name: one.knobs | {"minutes": 1} for name, one in current_scenarios(DATA).comparisons.items()},
}
# fmt: on
OBJECTS = {"bursty": BURSTY, "slow": Calibrated("", 10**5, 10**5, (0.01, 0, 0, 0, 0, 1e-4, 0, 0, 0))}


@pytest.mark.slow
@pytest.mark.parametrize("world", WORLDS)
def test_each_knob_of_the_simulator_changes_the_result_or_the_user_is_told(world):
    assert MOVES.keys() >= ClusterKnobs.specs().keys()
    values = {name: OBJECTS.get(value, value) if name in ("traffic", "machine") else value
              for name, value in WORLDS[world].items()}  # fmt: skip
    before, _ = simulated(**values)
    silent = []
    for name, value in MOVES.items():
        if getattr(before.knobs, name) == value:
            continue
        try:
            after, said = simulated(**values | {name: value})
        except InvalidInput:  # a refusal tells the user too
            continue
        is_same = after.figures == before.figures and after.visits == before.visits
        if is_same and not re.search(rf"\b{name}\b[^.]* no effect, because", said):
            silent.append(name)
    assert silent == []


BATCHING_MOVES = {
    "policies": ("dynamic window",), "batch_size": 40, "window_ms": 300, "token_budget": 16, "rate": 11,
    "spike": 2, "lengths": "equal", "requests": 5, "traffic_seed": 3, "order": "priority", "ageing_s": 0,
    "queue_limit": 50, "deadline_s": 30, "live_requests": 3, "idle_s": 4,
}  # fmt: skip


@pytest.mark.parametrize("trace", [None, BURSTY])
@pytest.mark.parametrize("start", [{}, {"policies": ("no batching",)}, {"policies": ("chunked prefill",)}])
def test_each_knob_of_a_race_changes_the_result_or_the_user_is_told(monkeypatch, recwarn, trace, start):
    # The SLO only judges a race, and the other two size the real engine.
    assert BatchingKnobs.specs().keys() - BATCHING_MOVES.keys() == {"slo_ttft_s", "memory_mb", "lab_model"}

    def on_a_simulated_clock(bench, function, knobs, plan):
        yield simulated_race.__wrapped__(knobs, tuple(plan or plan_arrivals(knobs)))

    monkeypatch.setattr(experiment, "worker_results", on_a_simulated_clock)

    def requests(**values):
        return [
            lane.requests for lane in experiment.race(None, BatchingKnobs(**values), trace).result().lanes
        ]

    before = requests(**start)
    silent = []
    for name, value in BATCHING_MOVES.items():
        recwarn.clear()
        after = requests(**start | {name: value})
        said = " ".join(str(warning.message) for warning in recwarn)
        if after == before and not re.search(rf"\b{name}\b[^.]* no effect, because", said):
            silent.append(name)
    assert silent == []


def examples(page, heading):
    section = (DATA.parent / "docs" / page).read_text("utf-8").split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return "\n".join(re.findall(r"```python\n(.*?)```", section, re.DOTALL))


@pytest.mark.filterwarnings("error::UserWarning")
def test_the_simulators_example_in_the_docs_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(examples("cluster.md", "Your own traffic"), names)
    assert names["as_recorded"].figures["arrival_rate"] == pytest.approx(2)
    assert names["busier"].figures["arrival_rate"] == pytest.approx(12)
    assert names["busier"].figures["completed"] == 4


@pytest.mark.slow
def test_the_batching_example_in_the_docs_races_those_very_requests():
    names = {}
    exec(examples("labs.md", "Batching"), names)
    for lane in names["race"].lanes:
        asked = [(log.arrived_at, log.prompt_tokens, len(log.token_times)) for log in lane.requests]
        assert asked == list(names["arrivals"].itertuples(index=False, name=None))
        assert lane.figures["itl_max_s"] >= lane.figures["itl_p99_s"] >= lane.figures["itl_p50_s"] > 0
