"""What is kept of each simulated run."""

from dataclasses import dataclass
from statistics import fmean
from typing import Self

from workbench.core.metrics import percentile
from workbench.labs.frontier.knobs import FrontierKnobs
from workbench.sim.cluster.results import Run
from workbench.sim.hardware import Hardware


@dataclass(frozen=True)
class Trial:
    workload: str
    family: str  # designs of one family differ only in their setting
    setting: str
    rate: float
    attainment: float
    ttft_p50_s: float | None
    ttft_p95_s: float | None
    tpot_p50_s: float | None
    tpot_p95_s: float | None
    reuse: float
    fullest_kv: float
    gpu_s: float = 0  # of a request, in a full batch
    prefill_share: float = 0  # of that
    # The targets that it was held to. A recording may lack them, and was then made with the defaults.
    slo_ttft_s: float = FrontierKnobs().slo_ttft_s
    slo_tpot_s: float = FrontierKnobs().slo_tpot_ms / 1000
    dollars_per_hour: float | None = None  # of the whole fleet. A recording may lack it.
    # Inter-token latency, which shows the stalls that TPOT averages away. A recording may lack it.
    itl_p99_s: float | None = None

    @classmethod
    def of(
        cls,
        run: Run,
        hardware: Hardware,
        workload: str,
        family: str,
        setting: str,
        gpu_s: float = 0,
        prefill_share: float = 0,
    ) -> Self:
        tpots = [visit.tpot_s for visit in run.served if visit.written > 1]
        kv_shares = [fmean(view.kv_share for view in moment.replicas) for moment in run.moments]
        replicas = run.knobs.replicas + run.knobs.prefill_replicas
        return cls(
            workload,
            family,
            setting,
            rate=len(run.visits) / run.traffic_s,
            attainment=run.attainment() or 0,
            ttft_p50_s=run.ttft_s(50),
            ttft_p95_s=run.ttft_s(95),
            tpot_p50_s=percentile(tpots, 50),
            tpot_p95_s=percentile(tpots, 95),
            reuse=run.figures["prefix_reuse"],
            fullest_kv=max(kv_shares),
            gpu_s=gpu_s,
            prefill_share=prefill_share,
            slo_ttft_s=run.knobs.slo_ttft_s,
            slo_tpot_s=run.knobs.slo_tpot_ms / 1000,
            dollars_per_hour=replicas * run.knobs.gpus * hardware.gpu(run.knobs.gpu).dollars_per_hour,
            itl_p99_s=run.itl.p99_s,
        )

    @property
    def dollars_per_thousand(self) -> float | None:
        """Of the requests that met both targets, since the others are paid for and please nobody."""
        good_per_hour = 3600 * self.rate * self.attainment
        if not (self.dollars_per_hour and good_per_hour):
            return None
        return 1000 * self.dollars_per_hour / good_per_hour


@dataclass(frozen=True)
class Speculated:
    batches: dict[int, list[tuple[int, float]]]  # by context: each batch that fits, and its speed-up
    trials: list[Trial]


def best_of(trials: list[Trial], family: str) -> Trial | None:
    """Of equals, the one with the quickest tokens."""
    ours = [trial for trial in trials if trial.family == family]
    return max(ours, key=lambda trial: (round(trial.attainment, 2), -(trial.tpot_p95_s or 0)), default=None)


def best_attainment(trials: list[Trial], family: str) -> float:
    best = best_of(trials, family)
    return best.attainment if best else 0
