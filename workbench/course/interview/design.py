"""A design step with one attempt's numbers: its parts, its targets and its reference design."""

import math
import random
from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any, NamedTuple

from workbench.core.formatting import dollars, quantity
from workbench.course.interview.facts import Facts, facts_after
from workbench.course.interview.walkthrough import Need, Walkthrough
from workbench.course.simulator import hardware
from workbench.course.whiteboard.diagram import Diagram
from workbench.course.whiteboard.faces import labels_of
from workbench.course.whiteboard.layout import drawn, usual_chains
from workbench.course.whiteboard.parts import (
    CAPACITIES,
    POOL,
    SMALL_POOL,
    USERS,
    BoxKnobs,
    Values,
    parts_of,
    stages_in,
)
from workbench.course.whiteboard.system import chosen_knobs
from workbench.course.whiteboard.wiring import follow
from workbench.sim.cluster.knobs import ClusterKnobs
from workbench.sim.estimator.knobs import EstimatorKnobs

MOST_VARIED = 2  # the most that a mock multiplies a cell's traffic by
# A design has only what its boxes bring.
_BARE: Values = {
    "balancing": "round robin",
    "cancel_abandoned": False,
    "failover": False,
    "health_check_s": 0,
    "breaker": False,
    "minutes": 3,
}
_FROM_THE_QUESTION = ("model", "gpu", "gpus", "parallelism", "precision", "kv_precision", "input", "output")
_REPLICA_COUNTS = ("replicas", "small_replicas", "prefill_replicas", "most_replicas")
_GROWS_WITH_TRAFFIC = (*_REPLICA_COUNTS, "warm_pool", "reserved", "tenant_limit", *CAPACITIES.values())
_ABOUT_DEGRADING = (
    " An answer that is cut short, or that comes from the small model for any reason, is degraded. "
    "A run shows how many may be."
)


class Stage(NamedTuple):
    """The reference design, as far as one requirement takes it."""

    title: str
    why: str
    diagram: Diagram


class Task:
    """The architecture step, or the twist that builds on it."""

    def __init__(self, walkthrough: Walkthrough, step: str, seed: int = 0) -> None:
        first = walkthrough.architecture
        assert first and walkthrough.twist, "a product case has no design steps"
        self.brief = walkthrough.twist if step == "twist" else first
        self.simulated = walkthrough.simulated
        self.step = step
        self.architecture = first
        self.settings: Values = first.settings | self.brief.settings
        self._scale = random.Random(seed).choice((1, 1.5, MOST_VARIED)) if seed and self.simulated else 1
        self._facts = facts_after(walkthrough, seed=seed)
        self._usual = facts_after(walkthrough)
        self._given = first.world | self.brief.world
        self._reference = first.reference | self.brief.reference
        self._vary = walkthrough.vary
        self._numbers_in_limits = walkthrough.numbers_behind(self.brief.limits)
        self.parts = parts_of(first.components, self.settings, self.world, first.users, first.pool)

    @cached_property
    def world(self) -> ClusterKnobs | EstimatorKnobs:
        """The knobs before any box has set its own."""
        if not self.simulated:
            # A twist that quadruples the users must still do so when a mock has varied them.
            varied = dict(self._facts.knobs)
            usual = dict(self._usual.knobs)
            factors = {name: varied[name] / (usual[name] or 1) for name in self._vary if name in self._given}
            given = self._facts.replace(**self._given)
            return given.scaled({name: by for name, by in factors.items() if by != 1}).knobs
        shared = {name: getattr(self._facts.knobs, name) for name in _FROM_THE_QUESTION}
        knobs = ClusterKnobs(**_BARE | shared | self._given)
        return knobs.replace(rate=knobs.rate * self._scale)

    @cached_property
    def needs(self) -> Mapping[str, Need]:
        """If a file states none: each wanted component whose absence a run would not punish."""
        return self.architecture.needs or {
            part.why: Need(why=name, any_of=(name,))
            for name, part in self.architecture.components.items()
            if part.wanted and (not part.sets or set(stages_in(part.sets)) - {"cache"})
        }

    @property
    def remark_on_the_answer(self) -> str:
        """The written answer has the walkthrough's own sizes, which a mock may have changed."""
        if self._scale == 1:
            return ""
        return (
            f"Your cell had {self._scale:g} times the usual traffic. The written answer sizes the usual "
            "cell, and the drawing that works is sized for yours."
        )

    def drawing_of(self, components: Collection[str], settings: Mapping[str, Any]) -> Diagram:
        """With the reference design's arrows."""
        present = {USERS, POOL, *components}
        if settings.get("small_replicas"):
            present.add(SMALL_POOL)
        chains = self.architecture.arrows or usual_chains(self.architecture.components)
        return drawn(chains, present, self.parts, settings)

    @cached_property
    def reference(self) -> Diagram:
        return self.reference_with(self.wanted)

    def reference_with(self, components: Collection[str]) -> Diagram:
        """The reference design's arrows and settings, with these components."""
        diagram = self.drawing_of(components, self._reference_settings)
        for need in self.needs.values():
            for box in (box for box in diagram.boxes if box.part == need.any_of[0]):
                box.settings |= need.reference
        return diagram

    @property
    def build_up(self) -> list[Stage]:
        """The reference design, one requirement at a time. No box moves once it is drawn."""
        users = self.parts[USERS].title
        pool = self.parts[POOL].title
        beginning = f"{users} reach the {pool} directly. Each requirement adds to this."
        steps = {"The least that works": (beginning, POOL)}
        steps |= {text: (need.why, need.any_of[0]) for text, need in self.needs.items()}
        whole = self.reference
        present = {USERS}
        stages = []
        for title, (why, name) in steps.items():
            present.add(name)
            boxes = [box for box in whole.boxes if box.part in present]
            stages.append(Stage(title, why, Diagram(boxes=boxes, arrows=self.drawing_of(present, {}).arrows)))
        rest = [name for name in self.wanted if name not in present]
        why = "Size the pool, and run it."
        why += "".join(f" {name}: {self.architecture.components[name].why}" for name in rest)
        if any(box.part == SMALL_POOL for box in whole.boxes):
            why += f" {self.parts[SMALL_POOL].title}: It takes the free and easy requests, for far less."
        return [*stages, Stage("Meet the targets, within the budget", why, whole)]

    @property
    def targets(self) -> str:
        knobs = self.world
        if isinstance(knobs, EstimatorKnobs):
            facts = self.estimate(self.reference)
            lines = [(facts.line(name), most) for name, most in self.limits.items()]
            limits = [f"{line.title}: at most {quantity(most, line.unit)}" for line, most in lines]
            return "; ".join(limits) + "."
        cells = math.ceil(self._facts.line("fleet.peak_requests_per_s").value / knobs.rate)
        hourly = knobs.gpus * hardware().gpu(knobs.gpu).dollars_per_hour
        share = f", one of the {cells:,} that the peak needs" if cells > 1 else ""
        history = (
            f", on top of the history in conversations of {knobs.turns} turns" if knobs.turns > 1 else ""
        )
        regions = f", from users in {knobs.regions} regions" if knobs.regions > 1 else ""
        machine = self.architecture.machine_dollars
        small = ""
        if SMALL_POOL in self.parts:
            small = f", one of {knobs.small_model} on a single GPU {dollars(hourly / knobs.gpus)}"
        return (
            f"Design one cell{share}. It usually gets {knobs.rate:g} requests per second{regions}, of "
            f"{knobs.input:,} tokens in and {knobs.output:,} out{history}. {self.brief.goal:.0%} must have a "
            f"TTFT within {knobs.slo_ttft_s:g} s and a TPOT within {knobs.slo_tpot_ms} ms, for "
            f"{dollars(self.budget)} per hour or less. A replica of {knobs.model} on {knobs.gpus} × "
            f"{knobs.gpu} costs {dollars(hourly)} per hour{small}"
            + (f", and another box from {dollars(machine)}" if machine else "")
            + ". Screens, caches and retrieval also charge for each request. Prices are assumed."
            + (_ABOUT_DEGRADING if self.can_degrade else "")
        )

    @property
    def can_degrade(self) -> bool:
        """Whether any drawing could cut answers short, or take them from the small model."""
        if not isinstance(self.world, ClusterKnobs):
            return False
        if self.settings.keys() & {"small_replicas", "admission"}:
            return True
        choices = [dict(self.world), *(part.sets for part in self.parts.values())]
        return any(one.get("small_replicas") or one.get("admission") == "degrade" for one in choices)

    @property
    def givens(self) -> dict[str, str]:
        """The question's own numbers that its limits rest on and that no box can change, by their titles."""
        if self.simulated:
            return {}
        changeable = {*self.settings, *(name for part in self.parts.values() for name in part.sets)}
        facts = self._facts.replace(**dict(self.world))
        return {
            spec.title: f"{facts.say(name)} {'' if spec.unit == '$' else spec.unit}".rstrip()
            for name, spec in self.world.specs().items()
            if name in self._numbers_in_limits - changeable
        }

    @property
    def budget(self) -> float:
        """Replicas come whole, so with more traffic it grows as far as the reference's fleet has to."""
        scaled = self._reference_settings
        growth = [
            scaled[name] / self._reference[name] for name in _REPLICA_COUNTS if self._reference.get(name)
        ]
        return (self.brief.budget or 0) * max([self._scale, *growth])

    @property
    def limits(self) -> dict[str, float]:
        """With varied numbers, each limit moves as far as the reference design's own figure does."""
        varied = self.estimate(self.reference)
        moved = set(self._facts.knobs.differences(self._usual.knobs)) - self.settings.keys()
        as_written = dict(self._usual.knobs) | self._given
        usual = varied.replace(**{name: as_written[name] for name in moved})
        return {
            name: most * varied.line(name).value / (usual.line(name).value or 1) or most
            for name, most in self.brief.limits.items()
        }

    def describe(self, diagram: Diagram) -> dict[str, str]:
        """Each box's settings in words, by its name."""
        specs = self.world.specs() | BoxKnobs.specs()
        labels = labels_of(diagram, self.parts)
        return {
            labels[box.id]: ", ".join(
                f"{specs[name].title} {'on' if value is True else value}"
                for name, value in self.parts[box.part].settings_of(box).items()
                if value
            )
            for box in diagram.boxes
            if box.part != USERS
        }

    def estimate(self, diagram: Diagram) -> Facts:
        chosen = chosen_knobs(follow(diagram, self.parts), self.parts)
        return self._facts.replace(**dict(self.world) | chosen)

    @property
    def wanted(self) -> list[str]:
        return [n for n, part in self.architecture.components.items() if part.wanted or n in self.brief.adds]

    @property
    def _reference_settings(self) -> Values:
        return self.settings | {
            name: math.ceil(value * self._scale) if name in _GROWS_WITH_TRAFFIC else value
            for name, value in self._reference.items()
        }
