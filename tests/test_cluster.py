import itertools
import json
import math
import random
from statistics import fmean

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from workbench import Workbench
from workbench.cli.main import commands
from workbench.core.errors import InvalidInput
from workbench.core.resources import DATA
from workbench.engine.work import Work
from workbench.labs.cluster.check import CheckKnobs, predict_then_check
from workbench.sim.calibrated import Calibrated, Timings, fit
from workbench.sim.cluster.knobs import ClusterKnobs
from workbench.sim.cluster.leaping import LeapingScheduler
from workbench.sim.cluster.scenarios import current_scenarios
from workbench.sim.cluster.simulation import play
from workbench.sim.cluster.workloads import Arrival, make_traffic
from workbench.sim.hardware import current_hardware

HARDWARE = current_hardware(DATA)
SCENARIOS = current_scenarios(DATA)
TEN_MS_A_STEP = Calibrated("", 10**5, 10**5, (0.01, *[0] * 8))
SLOW = ClusterKnobs(
    model="llama-3.3-70b", gpu="a100-80gb", gpus=4, minutes=1, replicas=2, rate=2, max_batch_size=16
)


def run(knobs, **changes):
    knobs = knobs.replace(**changes)
    return play(knobs, make_traffic(knobs), HARDWARE)


def poisson(rate, outputs):
    rng = random.Random(1)
    times = itertools.accumulate(rng.expovariate(rate) for _ in outputs)
    return [Arrival(at, 1, output) for at, output in zip(times, outputs, strict=True)]


@pytest.mark.slow
@pytest.mark.parametrize("lengths", [[50], [10, 10, 130]])
def test_one_slot_is_an_m_g_1_queue(lengths):
    traffic = poisson(1.2, random.Random(0).choices(lengths, k=6_000))
    result = play(
        ClusterKnobs(replicas=1, max_batch_size=1, client_timeout_s=1_000), traffic, HARDWARE, TEN_MS_A_STEP
    )
    waiting = 1.2 * fmean((n / 100) ** 2 for n in lengths) / (2 * (1 - 0.6))
    assert fmean(visit.total_s for visit in result.visits) == pytest.approx(0.5 + waiting, 0.07)
    assert result.figures["utilisation"] == pytest.approx(0.6, 0.04)


def test_a_stage_is_an_m_m_c_queue():
    knobs = ClusterKnobs(stages="cache", hit_rate=1, cache_ms=1_000, cache_capacity=3)
    result = play(knobs, poisson(2, [1] * 15_000), HARDWARE)
    all_busy = 2**3 / math.factorial(3) * 3
    erlang_c = all_busy / (all_busy + sum(2**k / math.factorial(k) for k in range(3)))
    assert fmean(visit.total_s for visit in result.visits) == pytest.approx(1 + erlang_c, 0.07)


@settings(max_examples=25)
@given(
    st.lists(st.tuples(st.floats(0, 3), st.integers(1, 300), st.integers(1, 300)), min_size=1, max_size=12),
    st.integers(1, 6),
    st.sampled_from([640, 1_024, 50_000]),
    st.sampled_from(["first come", "priority", "fair share"]),
)
def test_leaping_over_steps_changes_nothing(requests, batch, kv_tokens, order):
    machine = Calibrated("", kv_tokens, 10**5, (0.0101, 0.003, 0.002, 0.001, 0.001, 0.001, 0, 1e-5, 1e-6))
    traffic = [Arrival(*request, tenant=number) for number, request in enumerate(sorted(requests))]
    knobs = ClusterKnobs(replicas=1, max_batch_size=batch, token_budget=64, order=order, client_timeout_s=9)

    def times():
        return [t for v in play(knobs, traffic, HARDWARE, machine).visits for t in (v.ttft_s, v.total_s)]

    leaping = times()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(LeapingScheduler, "_uneventful_steps", lambda self, slices: 1)
        patch.setattr(LeapingScheduler, "_is_uneventful", lambda self, job: False)
        assert times() == pytest.approx(leaping)


@pytest.mark.parametrize("seed", range(30))
@pytest.mark.slow
def test_any_design_ends_and_accounts_for_every_request(seed):
    rng = random.Random(seed)
    choices = {name: rng.choice(spec.choices) for name, spec in SLOW.specs().items() if spec.choices}
    switches = {name: rng.random() < 0.5 for name in ("failover", "breaker", "cancel_abandoned")}
    numbers = {
        "regions": (1, 2), "reserved": (0, 1), "small_replicas": (0, 1), "tenant_limit": (0, 20),
        "most_replicas": (3, 6), "warm_pool": (0, 2), "batch_jobs": (0, 50), "health_check_s": (0, 2),
        "outage_s": (5, 500), "cold_start_s": (0, 20), "client_timeout_s": (1, 20),
        "shared_prefix": (0, 1_024), "prefill_replicas": (0, 1), "dram_gb": (0, 8), "draft_tokens": (0, 2),
        "turns": (1, 1, 3), "tool_s": (0, 2),
    }  # fmt: skip
    values = choices | switches | {name: rng.choice(options) for name, options in numbers.items()}
    dense = {"precision": "fp16", "parallelism": "tensor", "prefill_parallelism": "same"}
    result = run(SLOW, **values | dense | {"seed": seed, "spike": 5})
    assert all(visit.ttft_s >= 0 and visit.total_s >= visit.ttft_s - 1e-9 for visit in result.visits)
    assert all(bool(v.written) == (v.outcome in ("generated", "degraded")) for v in result.visits)
    assert result.dollars > 0 and 0 <= result.figures["utilisation"] <= 1
    json.dumps(result.figures, allow_nan=False)


@pytest.mark.slow
@pytest.mark.parametrize("name", SCENARIOS.comparisons)
def test_each_comparison_shows_a_gain(name):
    scenario = SCENARIOS.comparisons[name]
    a = run(scenario.start)
    b = run(scenario.start, **scenario.changes)
    measure = "utilisation" if "batch_jobs" in scenario.changes else "slo_attainment"
    assert b.figures[measure] > 1.1 * a.figures[measure] and b.attainment() > a.attainment() - 0.02
    assert set(scenario.featured) <= set(ClusterKnobs.specs())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "solution"),
    [
        ("Survive the launch", {"replicas": 4, "max_batch_size": 64}),
        ("Lose a region", {"replicas": 6, "regions": 2, "health_check_s": 1}),
    ],
)
def test_a_challenge_can_be_solved_but_not_bought_or_rigged(name, solution):
    challenge = SCENARIOS.challenges[name]

    def score(**changes):
        return challenge.score(run(challenge.entry(challenge.start.replace(**changes))))

    assert score(**solution) == 100
    assert score(rate=0.1, failure="none", slo_ttft_s=600) == score() < 60
    assert score(replicas=40, regions=2) < 60

    # A 1B model answers nearly everyone in time and within the budget, and that is no win.
    cheap = run(challenge.entry(challenge.start.replace(**solution | {"replicas": 2, "small_replicas": 2})))
    assert cheap.attainment() > challenge.goal and cheap.dollars < challenge.budget
    assert cheap.figures["degraded_share"] == cheap.figures["small_model_share"] > 0.7
    assert challenge.score(cheap) < 35


@pytest.mark.slow
def test_a_retry_storm_outlasts_its_spike():
    def late_attainment(result):
        return fmean(v.meets_slo(result.knobs) for v in result.visits if v.request.at > 200)

    storm = SCENARIOS.comparisons["Retry storm"].start
    assert (
        late_attainment(run(storm))
        < 0.1
        < 0.9
        < late_attainment(run(storm, retries="never", cancel_abandoned=True))
    )


def test_the_autoscaler_waits_out_a_cold_start_and_comes_back_down():
    result = run(SLOW, pattern="spike", minutes=4, rate=0.7, replicas=1, most_replicas=4, cold_start_s=30)
    ordered = next(moment.at for moment in result.moments if len(moment.replicas) > 1)
    assert next(moment.at for moment in result.moments if moment.ready > 1) == pytest.approx(
        ordered + 30, abs=3
    )
    assert result.figures["most_replicas"] == 4 and result.moments[-1].ready == 1


@pytest.mark.parametrize("protection", [{"order": "priority"}, {"reserved": 1}, {"admission": "degrade"}])
def test_the_top_tier_can_be_protected(protection):
    def wait(**changes):
        visits = run(SLOW, rate=7, **changes).visits
        return fmean(visit.ttft_s for visit in visits if visit.request.priority == 2)

    assert wait(**protection) < 0.6 * wait()


def test_health_checks_find_a_hung_shard():
    blind, checked = (
        run(SLOW, replicas=4, failure="shard", balancing="round robin", health_check_s=s) for s in (0, 1)
    )
    assert checked.attainment() > blind.attainment() + 0.1


def test_overload_is_a_result_and_an_impossible_design_an_error():
    assert "exceeds capacity for good" in run(SLOW, rate=20).problem and not run(SLOW).problem
    assert "Longer than" in run(SLOW, model="llama-2-70b", input=4_000).problem
    for changes, complaint in [({"gpus": 1}, "does not fit"), ({"rate": 9_000, "minutes": 99}, "limit is")]:
        with pytest.raises(InvalidInput, match=complaint):
            run(SLOW, **changes)


def test_the_command_reads_a_trace(tmp_path):
    (trace := tmp_path / "trace.csv").write_text("time,input,output\n0,100,10\n0.5,2000,300\n")
    result = CliRunner().invoke(
        commands, ["simulate", "--trace", str(trace), "--json"], catch_exceptions=False
    )
    figures = json.loads(result.stdout)
    assert figures["requests"] == figures["completed"] == 2
    assert 0 < figures["ttft_p50_s"] < figures["ttft_p99_s"] < 0.2


def test_a_calibration_recovers_the_step_times_behind_noise():
    truth = Calibrated("", 1, 1, (0.01, 0, 0.001, 0.002, 0.002, 0.003, 0.001, 1e-5, 1e-6))
    rng = random.Random(0)
    works = [kind(rng.randint(1, 12), rng.randint(1, 60)) for kind in (Work.prefill, Work.decode) * 200]
    fitted = fit(Timings("", 1, 1, [(work, truth.step_s(work) * rng.uniform(0.8, 1.2)) for work in works]))
    for work in (Work.decode(1, 40), Work.decode(7, 20), Work.prefill(2, 50)):
        assert fitted.step_s(work) == pytest.approx(truth.step_s(work), 0.08)


def test_the_real_engine_gets_the_arrivals_that_were_simulated(tiny_settings):
    with Workbench(**tiny_settings) as bench:
        check = predict_then_check(bench, CheckKnobs(requests=6)).result()
    assert [at for at, _, _ in check.answered] == [visit.request.at for visit in check.predicted.served]
    assert len(check.answered) == 6 and set(check.errors) == set(check.figures)


def test_a_conversation_grows_by_each_message_and_answer_and_shares_only_its_own_history():
    knobs = ClusterKnobs(turns=5, shared_prefix=1024, input=200)
    messages = make_traffic(knobs.replace(turns=1))
    last = {}
    owners = {}
    for turn, message in zip(make_traffic(knobs), messages, strict=True):
        if before := last.get(turn.conversation):
            assert turn.input == before.input + before.output + message.input - 1024
            assert turn.tenant == before.tenant and turn.prefix[: len(before.prefix)] == before.prefix
        assert all(owners.setdefault(id, turn.conversation) == turn.conversation for id in turn.prefix[2:])
        last[turn.conversation] = turn
    assert 4 < len(messages) / len(last) < 5
    spread, affine = (run(knobs, minutes=2, balancing=rule) for rule in ("least loaded", "prefix affinity"))
    assert affine.figures["prefix_reuse"] > spread.figures["prefix_reuse"] + 0.1
