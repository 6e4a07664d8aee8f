from itertools import pairwise
from typing import get_args

import pytest
from support import eventually

from workbench import Workbench, WorkbenchError
from workbench.engine.messages import Piece
from workbench.labs.batching import charts as batching
from workbench.labs.batching import experiment as batching_lab
from workbench.labs.batching.knobs import BatchingKnobs, PolicyName
from workbench.labs.batching.takeaways import about_race
from workbench.labs.batching.workload import plan_arrivals
from workbench.labs.decoding import experiment as decoding_lab
from workbench.labs.decoding.knobs import DecodingKnobs
from workbench.labs.decoding.results import SpeculationRun


@pytest.fixture(scope="module")
def tiny(tiny_folder, private_home):
    with Workbench(small_model=str(tiny_folder), large_model=str(tiny_folder)) as bench:
        yield bench


def test_a_spike_adds_to_the_same_steady_traffic():
    steady, spiked = (plan_arrivals(BatchingKnobs(rate=8, spike=spike)) for spike in (1, 11))
    assert set(steady) < set(spiked) and len(spiked) - len(steady) == 20
    assert steady != plan_arrivals(BatchingKnobs(rate=8, traffic_seed=1))


def test_every_policy_serves_the_same_requests_and_the_timeline_accounts_for_all_time(tiny):
    knobs = BatchingKnobs(policies=get_args(PolicyName), requests=10, rate=40, batch_size=4)
    race = batching_lab.race(tiny, knobs).result()
    plan = plan_arrivals(knobs)
    lanes = {lane.policy: lane for lane in race.lanes}

    for lane in race.lanes:
        assert [(r.arrived_at, len(r.token_times)) for r in lane.requests] == [
            (p.at, p.answer_tokens) for p in plan
        ]
        for request in lane.requests:
            assert (
                request.spans[0].start == request.arrived_at
                and request.spans[-1].end >= request.token_times[-1]
            )
            assert all(before.end == after.start for before, after in pairwise(request.spans))
        assert max(step.working + step.padding for step in lane.steps) <= 4
    assert {step.working for step in lanes["no batching"].steps} == {1}
    assert lanes["static"].padding_share > 0.2 and lanes["continuous"].padding_share == 0
    assert lanes["static"].ttft_s(95) > lanes["continuous"].ttft_s(95)
    assert {"queued", "prefill", "decode", "padding"} <= {
        trace.name for trace in batching.timeline(race).data
    }


def test_a_spike_on_little_memory_shows_preemption_and_shedding(bench):
    knobs = BatchingKnobs(
        policies="continuous", requests=4, spike=12, lengths="equal", memory_mb=6, queue_limit=4
    )
    race = batching_lab.race(bench, knobs).result()
    requests = race.lanes[0].requests
    assert any(span.phase == "pre-empted" for request in requests for span in request.spans)
    assert "queue full" in {request.dropped for request in requests} and "Dropped" in about_race(race).finding


def test_a_race_in_which_nothing_fits_still_draws(bench):
    race = batching_lab.race(bench, BatchingKnobs(lengths="documents", memory_mb=4, requests=4)).result()
    assert all("too large" in request.dropped for lane in race.lanes for request in lane.requests)
    assert "KV memory" in about_race(race).finding
    assert batching.block_map(race, batching.fullest_moment(race)).data and batching.trade_off(race).data


def test_an_experiment_can_be_stopped_and_the_next_waits_its_turn(tiny):
    long = batching_lab.race(
        tiny, BatchingKnobs(policies=get_args(PolicyName), requests=200, lengths="documents")
    )
    eventually(lambda: long.latest)
    short = decoding_lab.prefix_reuse(tiny, DecodingKnobs(prefix_tokens=200))
    eventually(lambda: "Waiting" in short.doing)
    long.stop()

    assert len(long.latest.lanes[0].requests) < 200
    assert [run.cached_tokens for run in short.result()] == [16, 96, 192]


def test_the_prediction_equals_the_formulas_closed_form():
    pieces = [Piece(1, "", 1, draft) for draft in (1, 1, 1, 1, 2)]
    run = SpeculationRun("draft", 5, pieces, steps=1, drafting_steps=1, speed_up=0, draft_cost=0.1)
    assert run.predicted == pytest.approx((1 - 0.8**6) / ((1 - 0.8) * (5 * 0.1 + 1)))


@pytest.mark.slow
def test_an_experiment_on_a_remote_model_says_why_not():
    with Workbench(small_url="http://127.0.0.1:9") as bench, pytest.raises(WorkbenchError, match="local"):
        decoding_lab.roofline(bench).result()
