import itertools
from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from workbench.core.formatting import duration
from workbench.core.resources import DATA
from workbench.labs.batching import charts as batching_charts
from workbench.labs.batching.knobs import BatchingKnobs
from workbench.labs.batching.results import Lane, Race, RequestLog
from workbench.labs.batching.takeaways import about_race
from workbench.labs.cluster import charts
from workbench.labs.cluster.comparison import about_designs
from workbench.sim.calibrated import Calibrated
from workbench.sim.cluster.gaps import GapHistogram, Steps
from workbench.sim.cluster.knobs import ClusterKnobs
from workbench.sim.cluster.leaping import LeapingScheduler
from workbench.sim.cluster.replica import Replica
from workbench.sim.cluster.simulation import play
from workbench.sim.cluster.workloads import Arrival, make_traffic
from workbench.sim.hardware import current_hardware

HARDWARE = current_hardware(DATA)


def run(**values):
    knobs = ClusterKnobs(**{"minutes": 1, "replicas": 1, "rate": 1} | values)
    return play(knobs, make_traffic(knobs), HARDWARE)


@settings(max_examples=40, deadline=None)
@given(
    st.lists(st.tuples(st.floats(0, 3), st.integers(1, 300), st.integers(2, 300)), min_size=1, max_size=12),
    st.integers(1, 12),
    st.sampled_from([640, 1_024, 50_000]),  # the small ones force pre-emptions
    st.sampled_from([8, 64]),  # the small one may not reach every stream
)
def test_leaping_counts_the_very_gaps_that_single_steps_make(requests, batch, kv_tokens, budget):
    machine = Calibrated("", kv_tokens, 10**5, (0.0101, 0.003, 0.002, 0.001, 0.001, 0.001, 0, 1e-5, 1e-6))
    traffic = [Arrival(*request) for request in sorted(requests)]
    knobs = ClusterKnobs(replicas=1, max_batch_size=batch, token_budget=budget, client_timeout_s=9_000)
    itl = play(knobs, traffic, HARDWARE, machine).itl

    token_times = defaultdict(list)
    hand_out = Replica._hand_out

    def noting_each_token(replica, slices, steps):
        for piece in slices:
            if piece.writes:
                token_times[piece.job].append(replica._env.now)
        hand_out(replica, slices, steps)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(LeapingScheduler, "_uneventful_steps", lambda self, slices: 1)
        patch.setattr(LeapingScheduler, "_is_uneventful", lambda self, job: False)
        patch.setattr(Replica, "_hand_out", noting_each_token)
        play(knobs, traffic, HARDWARE, machine)
    gaps = np.concatenate([np.diff(times) for times in token_times.values()])
    assert itl.gaps == len(gaps) == sum(output - 1 for _, _, output in requests)
    assert itl.max_s == pytest.approx(gaps.max())
    assert [itl.p50_s, itl.p99_s] == pytest.approx(np.percentile(gaps, [50, 99]), 0.001)


def test_the_histogram_keeps_its_size_however_many_gaps_it_has_counted():
    histogram = GapHistogram()
    for _ in range(100):
        histogram.add(Steps(0.010, 1e-6, 10_001), streams=1_000)
        assert len(histogram._waiting) <= 1
    assert histogram.summary() == pytest.approx((0.015, 0.0199, 0.020, 1_000_100_000), 0.001)


def test_a_stall_shows_in_itl_and_not_in_tpot_and_chunked_prefill_cures_it():
    whole, chunked = (run(input=8_000, spread=0, output=400, token_budget=size) for size in (16_384, 256))
    figures = whole.figures
    assert figures["itl_max_s"] > 10 * figures["tpot_p95_s"] and figures["gap_p95_s"] == figures["tpot_p95_s"]
    assert chunked.figures["itl_max_s"] < figures["itl_max_s"] / 10
    assert max(moment.longest_gap_s for moment in whole.moments) == figures["itl_max_s"]
    assert "(ITL)" in about_designs(whole, chunked).finding
    assert duration(whole.itl.max_s) in charts.scoreboard([whole, chunked], "AB")


@pytest.mark.parametrize(
    "values",
    [
        {"batch_jobs": 50},
        {"prefill_replicas": 1},
        {"small_replicas": 1},
        {"rate": 40, "client_timeout_s": 1, "cancel_abandoned": False},
        {"rate": 40, "client_timeout_s": 1},
    ],
)
def test_only_the_gaps_that_a_client_saw_are_counted(values):
    result = run(**values)
    assert result.itl.gaps == sum(visit.written - 1 for visit in result.served)


def test_answers_of_one_token_have_no_gaps():
    assert run(output=1, spread=0).figures["itl_max_s"] is None


def test_a_race_reports_a_stall_that_even_the_p99_misses():
    def lane(policy, stall_s):
        times = list(itertools.accumulate([0.1, *[0.01] * 199, stall_s]))
        return Lane(policy, 8, [RequestLog("free", 0, 10, 201, token_times=times)], now=times[-1])

    policies = ("continuous", "chunked prefill")
    race = Race("", 1, [lane(policies[0], 0.3), lane(policies[1], 0.04)], BatchingKnobs(policies=policies))
    figures = race.lanes[0].figures
    assert [figures[f"itl_{rank}_s"] for rank in ("p50", "p99", "max")] == pytest.approx([0.01, 0.01, 0.3])
    assert figures["tpot_p50_s"] == pytest.approx(0.01145)
    assert "longest with continuous: the gap between two tokens (ITL) reached 300 ms" in str(about_race(race))
    assert [bars.y[-1] for bars in batching_charts.stalls(race).data] == pytest.approx([300, 40])
    assert "10 ms / 10 ms / 300 ms" in batching_charts.scoreboard(race)
