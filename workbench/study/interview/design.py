"""Try a reader's design against a brief: in the simulator, or on the estimator's sheets."""

import functools
import math
import random
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from workbench.errors import WorkbenchError
from workbench.formatting import dollars, quantity
from workbench.sim.cluster.knobs import ClusterKnobs
from workbench.sim.cluster.results import Run
from workbench.sim.estimator.knobs import EstimatorKnobs
from workbench.study.classroom.room import MOST_SIMULATED
from workbench.study.fleet.comparison import Simulations
from workbench.study.interview.facts import Facts, facts_after, hardware
from workbench.study.interview.walkthrough import Values, Walkthrough

MOST_VARIED = 2  # the most that a mock multiplies a cell's traffic by
# A design has only what its components bring.
_BARE: Values = {
    "balancing": "round robin",
    "cancel_abandoned": False,
    "failover": False,
    "health_check_s": 0,
    "breaker": False,
    "minutes": 3,
}
_FROM_THE_QUESTION = ("model", "gpu", "gpus", "precision", "input", "output")
_GROWS_WITH_TRAFFIC = ("replicas", "warm_pool", "reserved", "tenant_limit", "_capacity")


class Check(NamedTuple):
    title: str
    result: str
    target: str
    met: bool


@dataclass(frozen=True)
class Trial:
    checks: tuple[Check, ...]
    run: Run | None = None
    problem: str = ""

    @property
    def passed(self) -> bool:
        return bool(self.checks) and all(check.met for check in self.checks)


class Task:
    """The architecture step, or the twist that builds on it, with one attempt's numbers."""

    def __init__(self, walkthrough: Walkthrough, step: str, seed: int = 0) -> None:
        self.brief, self.simulated = walkthrough.brief(step), walkthrough.simulated
        self.components, first = walkthrough.architecture.components, walkthrough.architecture
        self.settings: Values = first.settings | self.brief.settings
        self._scale = random.Random(seed).choice((1, 1.5, MOST_VARIED)) if seed and self.simulated else 1
        self._facts, self._usual = facts_after(walkthrough, seed=seed), facts_after(walkthrough)
        self._world, self._reference = first.world | self.brief.world, first.reference | self.brief.reference

    @property
    def wanted(self) -> list[str]:
        return [name for name, component in self.components.items() if component.wanted]

    @property
    def reference(self) -> Values:
        return self.settings | {
            name: math.ceil(value * self._scale) if name.endswith(_GROWS_WITH_TRAFFIC) else value
            for name, value in self._reference.items()
        }

    def knobs(self, picked: Collection[str], settings: Mapping[str, Any]) -> ClusterKnobs | EstimatorKnobs:
        chosen = dict(self._world)
        for component in (component for name, component in self.components.items() if name in picked):
            for name, value in component.sets.items():  # lists add up, such as each component's stage
                earlier = chosen.get(name)
                chosen[name] = (
                    earlier + value if isinstance(earlier, list) and isinstance(value, list) else value
                )
        chosen |= {name: settings.get(name, start) for name, start in self.settings.items()}
        if not self.simulated:
            return self._facts.knobs.replace(**chosen)
        shared = {name: getattr(self._facts.knobs, name) for name in _FROM_THE_QUESTION}
        knobs = ClusterKnobs(**_BARE | shared | chosen)
        return knobs.replace(rate=knobs.rate * self._scale)

    @property
    def targets(self) -> str:
        knobs = self.knobs(self.wanted, self.reference)
        if isinstance(knobs, EstimatorKnobs):
            lines = ((Facts(knobs).line(name), most) for name, most in self._limits.items())
            return (
                "; ".join(f"{line.title}: at most {quantity(most, line.unit)}" for line, most in lines) + "."
            )
        cells = math.ceil(self._facts.line("fleet.peak_requests_per_s").value / knobs.rate)
        hourly = knobs.gpus * hardware().gpu(knobs.gpu).dollars_per_hour
        share = f", one of the {cells:,} that the peak needs" if cells > 1 else ""
        return (
            f"Design one cell{share}. It usually gets {knobs.rate:g} requests a second, of {knobs.input:,} "
            f"tokens in and {knobs.output:,} out. {self.brief.goal:.0%} must start within "
            f"{knobs.slo_ttft_s:g} s and get a token every {knobs.slo_gap_ms} ms, for "
            f"{dollars(self._budget)} an hour or less. A replica is {knobs.model} on {knobs.gpus} × "
            f"{knobs.gpu}, at {dollars(hourly)} an hour."
        )

    @property
    def regions(self) -> int:
        return int(self._world.get("regions", 1))

    def describe(self, settings: Mapping[str, Any]) -> str:
        specs = (ClusterKnobs if self.simulated else EstimatorKnobs).specs()
        return ", ".join(
            f"{specs[name].title} {settings.get(name, start)}" for name, start in self.settings.items()
        )

    def trial(self, picked: Collection[str], settings: Mapping[str, Any]) -> Trial:
        """A design that cannot work at all is a result too."""
        try:
            knobs = self.knobs(picked, settings)
            return self._simulate(knobs) if isinstance(knobs, ClusterKnobs) else self._estimate(knobs)
        except WorkbenchError as error:
            return Trial((), problem=str(error))

    @property
    def _budget(self) -> float:
        """Replicas come whole, so with more traffic it grows as far as the reference's fleet has to."""
        growth = [self.reference[n] / v for n, v in self._reference.items() if n.endswith("replicas") and v]
        return (self.brief.budget or 0) * max([self._scale, *growth])

    @property
    def _limits(self) -> dict[str, float]:
        """With varied numbers, each limit moves as far as the reference design's own figure does."""
        varied = Facts(EstimatorKnobs(**dict(self.knobs(self.wanted, self.reference))))
        moved = self._facts.knobs.differences(self._usual.knobs)
        fixed = self._world.keys() | self.settings.keys()
        usual = Facts(
            varied.knobs.replace(**{n: getattr(self._usual.knobs, n) for n in moved if n not in fixed})
        )
        return {
            name: most * varied.line(name).value / (usual.line(name).value or 1) or most
            for name, most in self.brief.limits.items()
        }

    def _estimate(self, knobs: EstimatorKnobs) -> Trial:
        facts = Facts(knobs)
        lines = [(facts.line(name), most) for name, most in self._limits.items()]
        return Trial(
            tuple(
                Check(
                    a.title, quantity(a.value, a.unit), f"at most {quantity(most, a.unit)}", a.value <= most
                )
                for a, most in lines
            )
        )

    def _simulate(self, knobs: ClusterKnobs) -> Trial:
        run, goal = _run(knobs), self.brief.goal or 1
        if knobs.spike_from == "one tenant":  # refusing the flood is the right answer, so judge by the others
            run = replace(run, visits=[visit for visit in run.visits if visit.request.tenant], load=0)
        hourly = run.dollars_an_hour
        checks = (
            Check("Within the SLO", f"{run.service:.1%}", f"at least {goal:.0%}", run.service >= goal),
            Check(
                "Cost an hour", dollars(hourly), f"at most {dollars(self._budget)}", hourly <= self._budget
            ),
        )
        # Leaving out a stage that the product needs would be a cheap way to be quick.
        needed = set(getattr(self.knobs(self.wanted, self.reference), "stages", ())) - {"cache"}
        lacking = [
            Check(f"The {name} stage", "missing", "needed", False)
            for name in sorted(needed - {*knobs.stages})
        ]
        return Trial((*checks, *lacking), run, run.problem)


@functools.lru_cache(maxsize=32)  # a whole class tries the same reference design
def _run(knobs: ClusterKnobs) -> Run:
    return Simulations([knobs], hardware(), most_requests=MOST_SIMULATED).result()[0]
