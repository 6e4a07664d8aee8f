"""Expert parallelism, split pools, KV tiers, speculation and the planner."""

import json
from dataclasses import replace
from itertools import pairwise
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from test_estimator import HARDWARE, serving
from test_working import worked_out
from typer.testing import CliRunner

from workbench.cli.main import commands
from workbench.core.errors import InvalidInput
from workbench.core.formatting import duration
from workbench.engine.work import Work
from workbench.labs.frontier import charts
from workbench.labs.frontier import traffic as frontier_traffic
from workbench.labs.frontier.experiments import SplitPools
from workbench.labs.frontier.knobs import FrontierKnobs
from workbench.labs.frontier.takeaways import about_pools
from workbench.sim.cluster.knobs import ClusterKnobs
from workbench.sim.cluster.simulation import simulate
from workbench.sim.cluster.tiers import KvTiers
from workbench.sim.cluster.workloads import Arrival, make_traffic
from workbench.sim.estimator.deepseek import DeepSeekKnobs, rebuild_day
from workbench.sim.planner import PlannerKnobs, confirm, plan_deployment, working
from workbench.sim.speculation import Speculation

R1 = ClusterKnobs(model="deepseek-r1", gpu="h200", gpus=8, precision="fp8")
LLAMA = ClusterKnobs(model="llama-3.3-70b", gpus=2, precision="fp8", replicas=1)


def visits(knobs, *arrivals):
    return simulate(knobs, arrivals, HARDWARE).visits


def test_a_latent_is_copied_by_tensor_parallelism_and_attention_weights_by_expert_parallelism():
    sliced, spread = (R1.replace(parallelism=way).deployment(HARDWARE) for way in ("tensor", "expert"))
    assert sliced.kv_bytes_per_token == 8 * spread.kv_bytes_per_token
    assert sliced.transfer_bytes(100) == spread.transfer_bytes(100) == 100 * 35_136
    assert spread.weight_bytes - sliced.weight_bytes == pytest.approx(7 * 17.1e9, 0.01)
    assert sliced.step_s(Work.prefill(1, 4_000)) < spread.step_s(Work.prefill(1, 4_000))


def test_a_wider_replica_reads_less_and_is_more_uneven():
    narrow, wide = (R1.replace(parallelism="expert", gpus=n).deployment(HARDWARE) for n in (8, 128))
    assert (
        wide.step_time(Work.decode(4096, 9)).weights_read
        < narrow.step_time(Work.decode(4096, 9)).weights_read / 3
    )
    assert wide.expert_imbalance(4096) > 1.4 > 1.1 > narrow.expert_imbalance(4096) > 1
    assert narrow.all_to_all_bytes(1)[1] == 0 < wide.all_to_all_bytes(1)[1] < 8 * 7168 * 58 * 3
    with pytest.raises(InvalidInput, match="dense"):
        serving(gpus=2, parallelism="expert")


def test_windows_stop_growing_and_states_never_start():
    sliding, linear = (
        ClusterKnobs(model=name, precision="auto").deployment(HARDWARE)
        for name in ("gpt-oss-20b", "qwen3.5-27b")
    )
    assert [sliding.request_bytes(n) for n in (100, 1_000)] == [100 * 49_152, 1_128 * 24_576]
    assert linear.request_bytes(1_000) == 1_000 * 65_536 + 48 * 48 * 128 * 128 * 4


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.sampled_from(list(HARDWARE.models)), st.integers(1, 2_000), st.integers(2, 20_000), st.booleans())
def test_more_work_never_takes_less_time(model, batch, length, spread):
    spread &= bool(HARDWARE.model(model).expert_layers)
    replica = R1.replace(model=model, parallelism="expert" if spread else "tensor").deployment(HARDWARE)
    for phase in (Work.decode, Work.prefill):
        least = replica.step_s(phase(batch, length)) * 0.999
        assert (
            0
            < least
            < min(replica.step_s(phase(2 * batch, length)), replica.step_s(phase(batch, 2 * length)))
        )


def test_a_split_keeps_a_prompt_from_stalling_a_stream_and_pays_for_the_transfer():
    stream = Arrival(0, 100, 200)
    prompt = Arrival(1, 30_000, 2)
    replica = LLAMA.deployment(HARDWARE)
    (alone,) = visits(LLAMA, stream)
    (stalled, _) = visits(LLAMA, stream, prompt)
    (calm, quick), (_, slow) = (
        visits(LLAMA.replace(prefill_replicas=1, kv_link_gb_per_s=n), stream, prompt) for n in (50, 1)
    )
    assert stalled.tpot_s > 1.5 * alone.tpot_s and calm.tpot_s == pytest.approx(alone.tpot_s, 0.02)
    assert slow.ttft_s - quick.ttft_s == pytest.approx(replica.transfer_bytes(30_000) / 2e9 * 0.98, abs=0.03)
    assert (calm.written, quick.written, quick.reused) == (200, 2, 0)


def test_both_pools_are_paid_for_and_a_failure_loses_no_request():
    knobs = LLAMA.replace(
        replicas=3, prefill_replicas=2, prefill_gpus=4, failure="node", minutes=1, retries="at once"
    )
    run = simulate(knobs, traffic := make_traffic(knobs), HARDWARE)
    assert run.dollars_an_hour == pytest.approx(14 * 3) and len(run.served) == len(traffic)


def test_a_prefix_that_has_left_the_gpu_is_loaded_only_if_that_is_quicker():
    def prompt(at, first):
        return Arrival(at, 102_400, 1, prefix=tuple(range(first, first + 200)))

    traffic = [*(prompt(100 * n, 200 * n) for n in range(8)), prompt(900, 0)]
    none, dram, ssd, slow = (
        visits(LLAMA.replace(client_timeout_s=99, **tiers), *traffic)[-1]
        for tiers in (
            {},
            {"dram_gb": 128},
            {"dram_gb": 16, "ssd_gb": 500},
            {"ssd_gb": 500, "ssd_gb_per_s": 0.1},
        )
    )
    assert (none.reused, dram.reused, ssd.reused, slow.reused) == (0, 102_399, 102_399, 0)
    assert (dram.ttft_s, ssd.ttft_s) == pytest.approx(
        (102_400 * 163_840 / 50e9, 102_400 * 163_840 / 6e9), abs=0.06
    )


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 9), st.integers(1, 30)), min_size=1, max_size=20))
def test_tiers_keep_the_latest_prefixes_whole_and_no_more_than_fits(prompts):
    tiers = KvTiers(LLAMA.deployment(HARDWARE), LLAMA.replace(dram_gb=1, ssd_gb=1))  # 23 blocks each
    for owner, length in prompts:
        tiers.keep(prefix := range(100 * owner, 100 * owner + length))
        assert tiers.find(prefix)[0] == length
    assert sum(tiers.find([block])[0] for block in range(1_000)) <= 46


def test_an_agents_step_waits_for_the_last_and_cache_aware_routing_follows_it():
    knobs = LLAMA.replace(replicas=6, turns=6, tool_s=3, rate=4, minutes=1)
    blind, aware = (
        simulate(knobs.replace(balancing=rule), make_traffic(knobs), HARDWARE)
        for rule in ("round robin", "cache aware")
    )
    steps = [(a, b) for a, b in pairwise(aware.visits) if a.request.conversation == b.request.conversation]
    assert len(steps) > 100 and all(
        b.request.at == pytest.approx(a.ended_at + b.request.pause_s) for a, b in steps
    )
    assert aware.figures["prefix_reuse"] > 0.65 > 0.45 > blind.figures["prefix_reuse"]


def test_speculation_pays_while_a_step_is_memory_bound():
    replica = LLAMA.deployment(HARDWARE)
    drafting = Speculation(3, 0.5, cost=0)
    assert drafting.speed_up(replica, Work.decode(1, 100)) == pytest.approx(1.875, 0.01)
    assert drafting.speed_up(replica, Work.decode(1_024, 100)) < 0.7
    plain, quick = (
        visits(LLAMA.replace(draft_tokens=n, acceptance=0.5, draft_cost=0), Arrival(0, 100, 300))[0]
        for n in (0, 3)
    )
    assert plain.tpot_s / quick.tpot_s == pytest.approx(1.875, 0.01)


PLANS = [
    {"rate": 10},
    {"model": "llama-3.3-70b", "pools": "one", "rate": 8, "prefix_hit_rate": 0.5},
    {"model": "gpt-oss-120b", "pools": "split", "input": 20_000, "output": 100, "gpu_types": "h100-80gb"},
]


@pytest.mark.slow
@pytest.mark.parametrize("values", PLANS)
def test_a_plan_meets_its_targets_on_paper_and_in_the_simulator(values):
    search = plan_deployment(knobs := PlannerKnobs(**values), HARDWARE)
    assert all(
        plan.ttft_s <= knobs.slo_ttft_s and 1000 * plan.tpot_s <= knobs.slo_tpot_ms for plan in search.plans
    )
    assert all(
        a.tpot_s > b.tpot_s and a.dollars_per_hour < b.dollars_per_hour for a, b in pairwise(search.frontier)
    )
    fast_enough = [plan for plan in search.samples if 1000 * plan.tpot_s <= knobs.slo_tpot_ms]
    assert search.best.dollars_per_hour == min(plan.dollars_per_hour for plan in fast_enough)
    for line in working(search.best).lines.values():
        assert worked_out(line.formula) == pytest.approx(line.value, 0.02), line
    assert confirm(search.best).confirmed
    assert not confirm(replace(search.best, knobs=knobs.replace(rate=4 * knobs.rate))).confirmed


@pytest.mark.parametrize(
    ("values", "limit"),
    [
        ({"rate": 0.05}, "the smallest replica"),
        ({"slo_tpot_ms": 12}, "the TPOT target"),
        ({"slo_tpot_ms": 500, "output": 8_000}, "KV memory"),
        ({"slo_tpot_ms": 500, "slo_ttft_s": 0.3, "output": 20}, "the TTFT target"),
    ],
)
def test_the_limit_that_binds_is_named(values, limit):
    knobs = PlannerKnobs(model="llama-3.1-8b", gpu_types="h100-80gb", pools="one", **values)
    assert plan_deployment(knobs, HARDWARE).best.limit == limit


def test_the_command_plans_or_says_which_target_cannot_be_met():
    def plan(*options):
        return (
            CliRunner().invoke(commands, ["plan", "--gpu", "H200", *options], catch_exceptions=False).stdout
        )

    figures = json.loads(plan("--model", "llama-3.1-8b", "--rate", "5", "--confirm", "--json"))
    assert figures["simulated"]["confirmed"] and figures["fleet_gpus"] == 1 and figures["frontier"]
    assert "The limit that binds" in plan()
    for options, cause in (
        (["--tpot-ms", "1"], "TPOT target binds"),
        (["--ttft-s", "0.1", "--input", "100000"], "TTFT target binds"),
    ):
        with pytest.raises(InvalidInput, match=cause):
            plan(*options)


def test_deepseeks_day_is_rebuilt_to_within_a_third():
    day = rebuild_day()
    assert max(map(abs, day.errors.values())) < 0.33
    for line in day.sheet.lines.values():
        assert worked_out(line.formula) == pytest.approx(line.value, 0.02), line
    for worse in ({"overlap": False}, {"decode_gpus": 16}, {"user_speed": 40}, {"hit_rate": 0}):
        assert rebuild_day(DeepSeekKnobs(**worse)).sheet["nodes"] > 1.03 * day.sheet["nodes"]


def test_the_race_of_pools_shows_the_stalls_that_a_mean_gap_hides(tmp_path, monkeypatch):
    monkeypatch.setattr(frontier_traffic, "MOST_REQUESTS", 80)
    monkeypatch.setattr(frontier_traffic, "_FEWEST_REQUESTS", 80)
    bench = SimpleNamespace(settings=SimpleNamespace(home=tmp_path))
    trials = SplitPools(bench, FrontierKnobs(replicas=2, load=0.4)).result()
    *_, largest_chunks, split = trials
    assert largest_chunks.itl_p99_s > 3 * largest_chunks.tpot_p95_s
    assert split.itl_p99_s < 1.5 * split.tpot_p95_s
    assert split.itl_p99_s in charts.pools(trials).data[-1].y
    assert f"(ITL) is {duration(split.itl_p99_s)} at p99" in about_pools(trials).finding
