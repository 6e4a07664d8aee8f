"""The rollout stage: swap in the candidate for the chosen users, and count how each side fares."""

import functools

from workbench.core.errors import Refused
from workbench.core.knobs import Knobs, is_tuned, with_version
from workbench.core.trace import Decision, Facts
from workbench.pipeline.request import Request
from workbench.pipeline.stage import Stage
from workbench.rollouts.rollout import Rollout, Tally
from workbench.rollouts.store import RolloutStore, Seen
from workbench.safety.refusals import is_refusal


class Split(Stage):
    name = "rollout"
    writes = ("knobs",)

    def __init__(self, store: RolloutStore) -> None:
        self._store = store

    def takes_part(self, request: Request) -> bool:
        return bool(self._rollouts_for(request))

    def _rollouts_for(self, request: Request) -> list[Rollout]:
        if not request.knobs.rollouts:
            return []
        scopes = ("", request.caller.scope)
        tenants_own = self._store.of(request.tenant)
        return [one for one in tenants_own if one.scope in scopes and _concerns(one, request.knobs)]

    def run(self, request: Request) -> Decision:
        knobs = request.knobs
        sides = []
        reasons = []
        for rollout in self._rollouts_for(request):
            is_chosen = rollout.chooses(knobs.user or request.id, knobs.user_region or request.region)
            side = "candidate" if is_chosen else "control"
            # Once a prompt is released, the control's label points at it, and so the label decides.
            served = rollout.candidate if is_chosen and not rollout.label_was else rollout.control
            request.knobs = with_version(request.knobs, served)
            sides.append(side)
            reasons.append(f"{rollout.name} is {rollout.state}, and this user gets {served}.")
            if rollout.state == "running":
                request.at_settlement(functools.partial(self._count, request, rollout, side))
        if not sides:
            return Decision("none", "The rollout has just ended.")
        return Decision(", ".join(sides), " ".join(reasons), facts=Facts(got_candidate="candidate" in sides))

    def _count(self, request: Request, rollout: Rollout, side: str) -> None:
        if request.outcome == "cancelled" or isinstance(request.error, Refused):
            return  # no fault of the version
        trace = request.trace
        seconds = request.elapsed() - sum(map(trace.loading_s, trace.stages))
        faults = {
            "blocked": request.outcome == "blocked",
            "failed": request.ended,
            "refused": is_refusal(trace.text),
            "cut short": request.output.finish_reason in ("length", "timeout"),
            "slow": rollout.slo_s is not None and seconds > rollout.slo_s and not request.options.batch_line,
        }
        # A request counts once, under its first fault, so that the shares of faults can be added up.
        first = next(({fault: 1} for fault, happened in faults.items() if happened), {})
        tally = Tally(requests=1, faults=first, seconds=seconds, dollars=float(request.settlement.cost))
        seen = Seen(len(rollout.phases), rollout.candidate, side, tally)
        self._store.note(request.tenant, rollout.name, seen)


def prompt_reference(named: str) -> str:
    name, _, pointer = named.lower().partition("@")
    return f"{name.strip()}@{pointer.strip() or 'prod'}"


def _concerns(rollout: Rollout, knobs: Knobs) -> bool:
    """A tuned model that was rolled back leaves the traffic even of callers who ask for it by name."""
    if rollout.state == "rolled back":
        return is_tuned(knobs.model) and knobs.model == rollout.candidate
    return rollout.control in (knobs.model, prompt_reference(knobs.stored_prompt))
