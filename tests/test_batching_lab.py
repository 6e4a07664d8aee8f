"""A race's figures, the prediction that it may mark, and the batch that runs beside live requests."""

import time
from typing import get_args

import pytest

from workbench import Workbench
from workbench.labs.batching import charts
from workbench.labs.batching.knobs import BatchingKnobs, PolicyName
from workbench.labs.batching.on_h100 import simulated_race
from workbench.labs.batching.results import Lane, RequestLog
from workbench.labs.batching.spare_capacity import LANES, time_beside_a_batch
from workbench.labs.batching.takeaways import about_race

EVERY_POLICY = get_args(PolicyName)


def scoreboard_row(policy, among):
    board = str(charts.scoreboard(simulated_race(BatchingKnobs(policies=among))))
    (row,) = [row for row in board.split("<tr") if f">{policy}<" in row]
    return row.partition("</tr>")[0]


@pytest.mark.parametrize("policy", EVERY_POLICY)
def test_a_policys_figures_are_the_same_whichever_others_are_ticked(policy):
    assert scoreboard_row(policy, among=(policy,)) == scoreboard_row(policy, among=EVERY_POLICY)


def test_goodput_is_the_arrival_rate_times_the_share_in_time_however_soon_the_run_ends():
    waits_s = [0.2, 0.2, 3.0, None]  # the last is dropped
    requests = [
        RequestLog("free", number / 2, 9, 1, token_times=[] if wait_s is None else [number / 2 + wait_s])
        for number, wait_s in enumerate(waits_s)
    ]
    assert Lane("static", 1, requests, now=4).goodput(slo_s=1) == pytest.approx(2 * 0.5)
    assert Lane("static", 1, requests, now=40).goodput(slo_s=1) == pytest.approx(2 * 0.5)
    assert Lane("static", 1, requests[:1]).goodput(slo_s=1) == 0  # one arrival has no rate


@pytest.mark.parametrize(
    ("policies", "answer"),
    [
        (("continuous", "static"), "continuous"),
        (("continuous", "no batching"), None),
        (("continuous", "chunked prefill"), None),
        (("static", "continuous", "chunked prefill"), None),
    ],
)
def test_only_a_race_between_static_and_continuous_marks_the_prediction(policies, answer):
    race = simulated_race(BatchingKnobs(policies=policies, rate=30, spike=10))
    assert about_race(race).answer == answer


def test_a_batch_runs_beside_live_requests_and_a_stop_leaves_none_in_flight(tiny_settings):
    with Workbench(**tiny_settings) as bench:
        lanes = time_beside_a_batch(bench, BatchingKnobs(live_requests=2, idle_s=0.3)).result()
        assert [lane.name for lane in lanes] == list(LANES.values())
        assert [len(lane.first_tokens_s) for lane in lanes] == [2, 2, 2]
        assert lanes[0].lines == 0

        run = time_beside_a_batch(bench, BatchingKnobs(live_requests=2, idle_s=0.3))
        while run.running and bench.instruments.gauges.in_flight < 2:  # which takes a batch's line
            time.sleep(0.005)
        assert run.running
        run.stop()
        assert bench.instruments.gauges.in_flight == 0
