"""Predict, then check: simulate this machine, then give the real engine the same arrivals."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

from workbench.core.knobset import KnobSet, borrowed, knob
from workbench.core.metrics import percentile
from workbench.core.takeaway import Takeaway
from workbench.experiments.in_worker import worker_results
from workbench.labs.background import experiment
from workbench.labs.batching.knobs import BatchingKnobs
from workbench.labs.batching.results import Lane
from workbench.labs.batching.workload import Planned, plan_arrivals
from workbench.sim.calibrated import Calibrated, fit
from workbench.sim.cluster.knobs import ClusterKnobs
from workbench.sim.cluster.results import Run
from workbench.sim.cluster.simulation import play
from workbench.sim.cluster.workloads import Arrival
from workbench.sim.hardware import current_hardware

if TYPE_CHECKING:
    from workbench.bench import Workbench

_CALIBRATE = "labs.cluster.calibration:calibrate"
_TOKEN_BUDGET = 128
THROUGHPUT = "Throughput"


class CheckKnobs(KnobSet):
    # fmt: off
    load: float = knob(
        0.5, "check", "Load",
        "The arrival rate, as a share of the most that this machine is predicted to serve.", "", 0.1,
        ge=0.1, le=1.2)
    # fmt: on
    lengths: Literal["chat", "mixed", "documents", "equal"] = borrowed(
        BatchingKnobs, "lengths", "check", default="chat"
    )
    requests: int = borrowed(BatchingKnobs, "requests", "check", default=24)
    batch_size: int = borrowed(BatchingKnobs, "batch_size", "check", default=8)
    traffic_seed: int = borrowed(BatchingKnobs, "traffic_seed", "check")


@dataclass(frozen=True)
class Check:
    hardware: str
    predicted: Run
    measured: Lane | None = None

    @property
    def answered(self) -> list[tuple[float, float, float]]:
        """For each request that the real engine has finished: when it came, and its first and last tokens."""
        logs = self.measured.requests if self.measured else []
        whole = [log for log in logs if len(log.token_times) == log.answer_tokens]
        return [(log.arrived_at, log.token_times[0], log.token_times[-1]) for log in whole]

    @property
    def figures(self) -> dict[str, tuple[float | None, float | None]]:
        """Simulated, and measured once all have been answered."""
        run = self.predicted
        times = self.answered if len(self.answered) == len(self.predicted.visits) else []
        firsts = [first_at - arrived_at for arrived_at, first_at, _ in times]
        totals = [last_at - arrived_at for arrived_at, _, last_at in times]
        throughput = self.measured.tokens_per_s if self.measured and times else None
        return {
            THROUGHPUT: (run.figures["output_tokens_per_s"], throughput),
            **{f"Total time, p{rank}": (run.total_s(rank), percentile(totals, rank)) for rank in (50, 95)},
            **{f"TTFT, p{rank}": (run.ttft_s(rank), percentile(firsts, rank)) for rank in (50, 95)},
        }

    @property
    def errors(self) -> dict[str, float]:
        return {name: ours / real - 1 for name, (ours, real) in self.figures.items() if ours and real}


@experiment
def calibrate(bench: "Workbench") -> Iterator[Calibrated]:
    for timings in worker_results(bench, _CALIBRATE):
        yield fit(timings)


@experiment
def predict_then_check(bench: "Workbench", knobs: CheckKnobs | None = None) -> Iterator[Check]:
    """Time single steps, simulate some traffic from those times alone, and then run it on the real engine."""
    knobs = knobs or CheckKnobs()
    engine = BatchingKnobs(**knobs.model_dump(exclude={"load"})).replace(
        policies="chunked prefill",
        token_budget=_TOKEN_BUDGET,
        rate=1,
        queue_limit=256,
        deadline_s=60,
        memory_mb=min(512, bench.settings.kv_cache_mb),
    )
    for machine in [fit(timings) for timings in worker_results(bench, _CALIBRATE)]:
        # Spread the arrivals so that they take the chosen share of what this machine can serve.
        plan = plan_arrivals(engine)
        all_at_once = _predict(bench, knobs, [replace(planned, at=0) for planned in plan], machine)
        stretch = all_at_once.moments[-1].at / knobs.load / plan[-1].at
        plan = [replace(planned, at=planned.at * stretch) for planned in plan]

        predicted = Check(machine.hardware, _predict(bench, knobs, plan, machine))
        yield predicted
        for race in worker_results(bench, "labs.batching.race:race", engine, plan):
            yield replace(predicted, hardware=race.hardware, measured=race.lanes[0])


def _predict(bench: "Workbench", knobs: CheckKnobs, plan: list[Planned], machine: Calibrated) -> Run:
    design = ClusterKnobs(
        replicas=1, max_batch_size=knobs.batch_size, token_budget=_TOKEN_BUDGET, client_timeout_s=86_400
    )
    traffic = [Arrival(planned.at, planned.prompt_tokens, planned.answer_tokens) for planned in plan]
    return play(design, traffic, current_hardware(bench.settings.home), machine)


def about_check(check: Check) -> Takeaway:
    if not (errors := check.errors):
        return Takeaway(
            "The real engine dropped some requests, so there is nothing to compare. Lower the load."
        )
    return Takeaway(
        f"From step times alone, the simulator missed throughput by {abs(errors[THROUGHPUT]):.0%}, median "
        f"latency by {abs(errors['Total time, p50']):.0%} and the p95 TTFT by "
        f"{abs(errors['TTFT, p95']):.0%}.",
        "A queue magnifies any error in step times, and more so at a higher load. Trust a simulator most for "
        "throughput, and least for the slowest requests.",
        abs(errors[THROUGHPUT]),
    )
