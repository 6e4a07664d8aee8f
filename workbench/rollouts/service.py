"""`bench.rollouts`: start, watch and end a tenant's splits and canary releases."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

from workbench.core.conversation import check_name, check_text
from workbench.core.errors import InvalidInput, NotAllowed
from workbench.core.knobs import is_model, is_tuned
from workbench.gateway.accounts import Accounts
from workbench.prompts.registry import Registry
from workbench.rollouts.rollout import Phase, Rollout
from workbench.rollouts.stage import prompt_reference
from workbench.rollouts.store import RolloutStore, named
from workbench.tuning.versions import Versions

_MOST_ROLLOUTS = 100
_MOST_STEPS = 20
_MOST_PER_STEP = 2_000


class Rollouts:
    """`control` is what requests ask for: a model, or a stored prompt such as support@prod."""

    def __init__(
        self,
        store: RolloutStore,
        accounts: Accounts,
        registry_of: Callable[[str, str], Registry],
        versions: Versions,
        tenant: str,
        who: str,
    ) -> None:
        self._store = store
        self._accounts = accounts
        self._versions = versions
        self._tenant = check_name(tenant, "The tenant's name")
        self._who = check_name(who, "who")
        self._registry = registry_of(tenant, who)

    def split(
        self,
        name: str,
        control: str,
        candidate: str,
        *,
        share: float = 0.5,
        regions: Sequence[str] = (),
        slo_s: float | None = None,
        scope: str = "",
    ) -> Rollout:
        """An A/B test. The candidate gets a share of the users, or else these regions, until you decide."""
        if not isinstance(share, int | float) or not 0 <= share <= 1:
            raise InvalidInput(f"share must be a number from 0 to 1, not {share!r}.")
        regions = [regions] if isinstance(regions, str) else regions
        chosen = [check_name(region, "A region").strip().lower() for region in regions]
        return self._start(name, control, candidate, share, slo_s, scope, regions=chosen)

    def canary(
        self,
        name: str,
        control: str,
        candidate: str,
        *,
        steps: Sequence[float] = (0.05, 0.25, 0.5),
        per_step: int = 50,
        slo_s: float | None = None,
        scope: str = "",
    ) -> Rollout:
        """Goes through these shares and then to everyone, unless the candidate shows more faults."""
        if not _are_rising_shares(steps):
            raise InvalidInput(f"steps must be 1 to {_MOST_STEPS} rising shares, above 0 and below 1.")
        if not isinstance(per_step, int) or not 5 <= per_step <= _MOST_PER_STEP:
            raise InvalidInput(f"per_step must be a whole number from 5 to {_MOST_PER_STEP:,}.")
        return self._start(name, control, candidate, steps[0], slo_s, scope, steps=steps, per_step=per_step)

    def all(self) -> list[Rollout]:
        self._store.tick()
        return [one.model_copy(deep=True) for one in self._store.of(self._tenant)]

    def get(self, name: str) -> Rollout:
        return named({one.name: one for one in self.all()}, name)

    def release(self, name: str) -> Rollout:
        return self._decide(name, "released")

    def roll_back(self, name: str) -> Rollout:
        """Also after a release."""
        return self._decide(name, "rolled back")

    def end(self, name: str) -> None:
        """Forget it. Requests then get exactly what they ask for."""
        with self._store.changing(self._tenant, self._who) as theirs:
            del theirs[named(theirs, name).name]
        self._store.tick()

    def _decide(self, name: str, state: Any) -> Rollout:
        self._store.tick()
        with self._store.changing(self._tenant, self._who) as theirs:
            rollout = named(theirs, name)
            if state == "released":
                _check_alone(rollout, theirs)
            rollout.state = state
            rollout.phases[-1].decision = f"{state} by {self._who}"
        return self.get(name)

    def _start(
        self, name: str, control: str, candidate: str, share: float, slo_s: Any, scope: str, **more: Any
    ) -> Rollout:
        if slo_s is not None and not (isinstance(slo_s, int | float) and 0 < slo_s < 86_400):
            raise InvalidInput(f"slo_s must be a number of seconds above 0, not {slo_s!r}.")
        control, candidate = self._sides(check_name(control, "control"), check_name(candidate, "candidate"))
        rollout = Rollout(
            name=check_name(name, "A rollout's name"),
            control=control,
            candidate=candidate,
            phases=[Phase(share=share)],
            slo_s=slo_s,
            scope=check_text(scope, "The scope", 200, may_be_empty=True),
            **more,
        )
        self._accounts.open(self._tenant)
        with self._store.changing(self._tenant, self._who) as theirs:
            if name in theirs or len(theirs) >= _MOST_ROLLOUTS:
                raise InvalidInput(
                    f"The name {name} is taken, or there are {_MOST_ROLLOUTS} rollouts. End one."
                )
            _check_alone(rollout, theirs)
            theirs[name] = rollout
        return self.get(name)

    def _sides(self, control: str, candidate: str) -> tuple[str, str]:
        if is_model(control) != is_model(candidate):
            raise InvalidInput(f"{control} and {candidate} must be two models, or two stored prompts.")
        if is_model(control):
            for model in filter(is_tuned, (control, candidate)):
                self._versions.get(self._tenant, model)
            return control, candidate
        control = prompt_reference(control)
        control_name, _, control_pointer = control.partition("@")
        self._registry._served(control_name, control_pointer)  # which checks that it exists
        candidate_name, _, candidate_pointer = prompt_reference(candidate).partition("@")
        entry, version = self._registry._served(candidate_name, candidate_pointer)
        if control_pointer == "prod" and version.number not in entry.approvals:
            raise NotAllowed(f"v{version.number} needs a reviewer's approval before it gets prod's traffic.")
        return control, f"{entry.name}@{version.number}"  # pinned, since a label could move mid-test


def _are_rising_shares(steps: object) -> bool:
    if not (isinstance(steps, Sequence) and 0 < len(steps) <= _MOST_STEPS):
        return False
    if not all(isinstance(step, int | float) for step in steps):
        return False
    return all(lower < higher for lower, higher in pairwise((0, *steps, 1)))


def _check_alone(rollout: Rollout, theirs: dict[str, Rollout]) -> None:
    """Two experiments on the same requests would each spoil the other's control."""
    for other in theirs.values():
        overlaps = "" in (other.scope, rollout.scope) or other.scope == rollout.scope
        takes_traffic = other.state != "rolled back" and not other.label_was
        if other is not rollout and other.control == rollout.control and takes_traffic and overlaps:
            raise InvalidInput(
                f"The rollout {other.name} already has {other.control}'s traffic. End it first."
            )
