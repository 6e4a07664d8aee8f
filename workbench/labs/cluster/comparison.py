"""Designs that meet the same traffic, simulated in the background."""

import contextlib
import functools
from collections.abc import Sequence
from statistics import fmean
from typing import TYPE_CHECKING, Any

from workbench.core.errors import InvalidInput
from workbench.core.formatting import counted, dollars, duration, percent
from workbench.core.takeaway import Takeaway
from workbench.core.trace import CACHE_HITS
from workbench.experiments.manifest import Prediction
from workbench.labs.background import experiment, report
from workbench.labs.cluster.turns import turn_on_the_simulator
from workbench.sim.calibrated import Calibrated
from workbench.sim.cluster.knobs import ClusterKnobs
from workbench.sim.cluster.results import Run
from workbench.sim.cluster.scenarios import Scenario
from workbench.sim.cluster.simulation import play
from workbench.sim.cluster.topology import Topology
from workbench.sim.cluster.workloads import MAX_REQUESTS, Arrival, make_traffic
from workbench.sim.hardware import Hardware
from workbench.sim.machine import Machine
from workbench.sim.measured import MeasuredServer, is_my_server

if TYPE_CHECKING:
    from workbench.ops.observation import Observation

_CLEAR_GAP = 0.02  # in the share that meets the SLO
_CLEAR_STALL = 1.5  # times as long as the other design's
_HIDDEN_GAP = 0.2  # between one tier's share and everyone's
_LIVE_STAGES = {"moderation": "screen_input", "cache": "cache", "retrieval": "retrieve"}


@experiment
def simulate_designs(
    designs: Sequence[ClusterKnobs],
    hardware: Hardware,
    trace: Sequence[Arrival] | None = None,
    this_machine: Calibrated | None = None,
    most_requests: int = MAX_REQUESTS,
    topology: Topology | None = None,
    server: MeasuredServer | None = None,
) -> list[Run]:
    """Every design meets the same arrivals: the trace's, or else those of the first design's knobs."""

    def report_share(designs_done: int, share: float) -> None:
        report(f"{(designs_done + share) / len(designs):.0%} simulated")

    with turn_on_the_simulator():
        traffic = trace or make_traffic(designs[0], most_requests)
        if len(traffic) > most_requests:
            raise InvalidInput(f"That is {len(traffic):,} requests, and the limit is {most_requests:,}.")
        runs: list[Run] = []
        for knobs in designs:
            machine: Machine | None = this_machine if knobs.step_times == "this machine" else None
            if is_my_server(knobs.gpu):
                machine = server
            progress = functools.partial(report_share, len(runs))
            runs.append(play(knobs, traffic, hardware, machine, progress, topology))
        return runs


def stages_as_measured(live: "Sequence[Observation]") -> dict[str, Any]:
    """Knobs for each stage that live requests have passed. Time spent loading models is left out."""
    knobs: dict[str, Any] = {}
    for name, live_name in _LIVE_STAGES.items():
        if passed := [one for one in live if live_name in one.stage_s]:
            knobs["stages"] = (*knobs.get("stages", ()), name)
            knobs[f"{name}_ms"] = round(
                min(60_000, 1000 * fmean(one.stage_s[live_name] for one in passed)), 1
            )
            if name == "moderation":
                knobs["block_rate"] = round(fmean(one.call.outcome == "blocked" for one in passed), 2)
            if name == "cache":
                knobs["hit_rate"] = round(fmean(one.call.outcome in CACHE_HITS for one in passed), 2)
    return knobs


def about_designs(a: Run, b: Run) -> Takeaway:
    in_a = a.attainment() or 0
    in_b = b.attainment() or 0
    if a.knobs == b.knobs:
        finding = "The two designs are the same, and so are their results. Choose something for B to change."
        return Takeaway(finding, answer=in_a, basis="simulated")
    verdict = _verdict(in_b - in_a, b.degraded_share - a.degraded_share)
    service = f"Under A, {percent(in_a)} of requests meet the SLO, and under B {percent(in_b)}. {verdict}."
    costs = (
        f"A costs {dollars(a.dollars)} at {percent(a.figures['utilisation'])} utilisation, and B "
        f"{dollars(b.dollars)} at {percent(b.figures['utilisation'])}."
    )
    return Takeaway(
        " ".join([service, *_beneath_the_total(a, b), costs]),
        "State the SLO first. Then judge a design by how many requests meet it in the worst hour, and by "
        "what that costs.",
        in_a,
        basis="simulated",
    )


def _verdict(b_more_in_time: float, b_more_degraded: float) -> str:
    """A design that is quicker only because it gives worse answers has not served its users better."""
    quicker = "B" if b_more_in_time > 0 else "A"
    poorer = "B" if b_more_degraded > 0 else "A"
    differ_in_quality = abs(b_more_degraded) > _CLEAR_GAP
    if abs(b_more_in_time) <= _CLEAR_GAP:
        if differ_in_quality:
            return f"They are about as quick, but {poorer} gives more users a degraded answer"
        return "There is no clear difference in service"
    if differ_in_quality and poorer == quicker:
        return f"{quicker} is in time more often, but gives more users a degraded answer"
    return f"{quicker} serves its users better"


def about_degrading(run: Run) -> str:
    """What was done to the requests that were degraded, in words."""
    cut_short = run.degraded_share - run.small_model_share
    ways = []
    if run.small_model_share:
        ways.append(f"sends {percent(run.small_model_share)} of requests to {run.knobs.small_model}")
    if cut_short:
        ways.append(f"cuts the answers to {percent(cut_short)} of requests short")
    return ", and ".join(ways)


def _beneath_the_total(a: Run, b: Run) -> list[str]:
    """What the share of all requests would hide."""
    said = [f"{name} {about_degrading(run)}." for name, run in (("A", a), ("B", b)) if run.degraded_share]
    if _stalls_differ(a, b):
        said.append(
            f"The gap between two tokens (ITL) is {duration(a.itl.p99_s)} at p99 and {duration(a.itl.max_s)} "
            f"at its longest under A, and {duration(b.itl.p99_s)} and {duration(b.itl.max_s)} under B."
        )
    pro_a = a.attainment("pro")
    pro_b = b.attainment("pro")
    if pro_a is not None and pro_b is not None and abs(pro_b - (b.attainment() or 0)) > _HIDDEN_GAP:
        said.append(
            f"For paying users on the pro tier, it is {percent(pro_a)} under A and {percent(pro_b)} under B."
        )
    jobs_a = a.figures["batch_jobs_done"]
    jobs_b = b.figures["batch_jobs_done"]
    if jobs_a != jobs_b:
        said.append(f"In its quiet hours, B finishes {counted(jobs_b, 'offline request')}, and A {jobs_a:,}.")
    return said


def _stalls_differ(a: Run, b: Run) -> bool:
    pairs = [(a.itl.p99_s, b.itl.p99_s), (a.itl.max_s, b.itl.max_s)]
    return any(max(one, other) > _CLEAR_STALL * min(one, other) for one, other in pairs if one and other)


def prediction_for(scenario: Scenario) -> Prediction:
    question = f"{scenario.lead} Under design A, what share of requests will meet the SLO?"
    return Prediction(question=question, options=("under 50%", "50% to 90%", "over 90%"), edges=(0.5, 0.9))


def with_enough_gpus(knobs: ClusterKnobs, hardware: Hardware) -> ClusterKnobs:
    """The fewest that hold the model, and some KV cache. If no number does, the knobs as they are."""
    for gpus in (knobs.gpus, *(2**power for power in range(7) if 2**power > knobs.gpus)):
        with contextlib.suppress(InvalidInput):
            tried = knobs.replace(gpus=gpus)
            tried.deployment(hardware)  # which refuses a model that does not fit
            return tried
    return knobs
