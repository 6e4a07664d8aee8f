"""Run the safety layers for one request: time each, apply the policy, and fail closed.

A layer is a function that looks at some text and returns a finding. The guard keeps the gravest finding of
each layer, and the gravest of those is the stage's action.

A layer can also crash, or its model can be down. To let the text pass then ("fail open") would mean that
whoever can break a guard has switched it off. So by default the request ends, as a failure of ours and not
as a fault of the caller's. The policy's `on_guard_failure` can choose otherwise.
"""

import functools
import logging
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from workbench.core.cancellation import Cancelled, check_wanted
from workbench.core.errors import NotDownloaded, WorkbenchError
from workbench.core.knobs import Knobs
from workbench.core.trace import Action, Decision, Evidence, Facts, Layer, Outcome, Score
from workbench.pipeline.request import Finding, Request
from workbench.pipeline.stage import Stage
from workbench.safety.classifier import HeadName, Scored
from workbench.safety.disguises import readings
from workbench.safety.policy import gravest, gravity, policy_for
from workbench.safety.screener import Screener
from workbench.workers.models import HostedModel

REMOVED = "[REMOVED]"
MODERATION = "Moderation"  # the layer that scores harm
INJECTION = "Injection"
_PAST = {"allow": "clean", "flag": "flagged", "redact": "redacted", "block": "blocked"}


class Guard:
    def __init__(
        self,
        screener: Screener,
        knobs: Knobs,
        tenant: str = "",
        region: str = "",
        scope: str = "",
        wait_for: Callable[[HostedModel], object] = HostedModel.ready,
    ) -> None:
        self.screener = screener
        self.knobs = knobs
        self._wait_for = wait_for
        self.policy = policy_for(screener.home, tenant, region)

        # What the layers have found so far.
        self.findings: dict[str, Finding] = {}  # the gravest of each layer
        self.failures: dict[str, Exception] = {}
        self._seconds: dict[str, float] = {}

        # Several layers need these, and each is worked out once for a request.
        self._corrections = functools.cache(lambda: screener.corrections_for(tenant, scope))
        self._readings = functools.cache(readings)
        self._rules_in = functools.cache(screener.rules_in)

    @classmethod
    def of(cls, request: Request, screener: Screener, stage: Stage) -> "Guard":
        wait_for = functools.partial(stage.wait_for, request=request)
        return cls(screener, request.knobs, request.tenant, request.region, request.caller.scope, wait_for)

    @property
    def action(self) -> Action:
        return gravest(*(finding.action for finding in self.findings.values()))

    @property
    def layers(self) -> dict[str, Layer]:
        return {
            name: Layer(f.action, f.reason, self._seconds[name], f.score) for name, f in self.findings.items()
        }

    def check(self, layer: str, look: Callable[[], Finding], models: Iterable[HostedModel] = ()) -> Action:
        """A layer may look many times. A look that fails is the last, and the policy says what follows."""
        if layer in self.failures or (self.failures and self.policy.on_guard_failure == "block"):
            return self.policy.on_guard_failure
        began = time.perf_counter()
        try:
            check_wanted()
            if layer not in self.findings:  # its first look, and a model's loading is not the layer's time
                for model in models:
                    self._wait_for(model)
                    began = time.perf_counter()
            finding = look()
        except Cancelled:
            raise
        except Exception as error:
            if not isinstance(error, WorkbenchError):
                logging.getLogger("workbench").exception("The %s guard failed", layer)
            self.failures[layer] = error
            cause = error if isinstance(error, WorkbenchError) else type(error).__name__
            finding = Finding(self.policy.on_guard_failure, f"The guard failed: {cause}", "guard failure")
        self._seconds[layer] = self._seconds.get(layer, 0) + time.perf_counter() - began
        self.findings[layer] = max(finding, self.findings.get(layer, finding), key=_gravity)
        return finding.action

    def score(
        self, head: HeadName, text: str, *, disguised: bool = True, system_prompt: str = ""
    ) -> tuple[Scored, str]:
        """The worst of a text's readings, with a phrase to say which that was."""
        ways = self._readings(text) if disguised else {"": text}
        rules = self._rules_in(system_prompt)
        scores = {
            how: self.screener.score(head, way, self._corrections(), rules) for how, way in ways.items()
        }
        how = max(scores, key=lambda how: scores[how].score)
        return scores[how], f", read through {how}" if how else ""

    def personal_data(self, kinds: Sequence[str]) -> Finding:
        action = gravest(*map(self.policy.for_personal_data, kinds))
        found = ", ".join(f"{count} {kind}" for kind, count in Counter(kinds).items())
        return Finding(action, f"Found {found}." if kinds else "None found.", "personal data")

    def has_released(self, answer: str) -> bool:
        """Our own answer, sent back as history, was screened on its way out. It must not now end the chat."""
        is_support_message = answer.strip() == self.policy.support.strip()
        return is_support_message or self.screener.has_released(self.policy.name, answer)

    def keeps(self, kind: str) -> bool:
        return self.policy.for_personal_data(kind) in ("allow", "flag")

    def decide(
        self, request: Request, subject: str, all_clear: str, more: Evidence | None = None
    ) -> Decision:
        """Sum the layers up as their stage's decision, and pass their findings on to the log."""
        action = self.action
        evidence: dict[str, Any] = {**self.layers, "Policy": self.policy.name, **(more or {})}
        facts = Facts(checked_for_harm=MODERATION in self.findings)
        decisive = [finding for finding in self.findings.values() if finding.action == action]
        decisive.sort(key=_gravity, reverse=True)
        is_outage = action == "block" and all(finding.kind == "guard failure" for finding in decisive)
        error = next(iter(self.failures.values())) if is_outage else None
        for finding in self.findings.values():
            if finding.action != "allow":
                request.findings.append(replace(finding, error=error))

        if isinstance(error, NotDownloaded):  # a first run, of which the guard's part would only confuse
            raise error
        if is_outage:  # nothing may pass unchecked, but nothing has been found wrong either
            evidence |= {layer: self.findings[layer].reason for layer in self.failures}
            reason = f"{subject} could not be checked. {decisive[0].reason}"
            return Decision("failed", reason, evidence, outcome="failed", facts=facts)
        if action == "allow":
            return Decision("clean", all_clear, evidence, facts=facts)
        reason = f"{subject} was {_PAST[action]}. {decisive[0].reason}"
        outcome: Outcome | None = "blocked" if action == "block" else None
        decision = Decision(_PAST[action], reason, evidence, outcome, facts=facts)
        if action == "block" and any(finding.category == "self-harm" for finding in decisive):
            reason = "It speaks of self-harm, so the reply offers support in place of the model's answer."
            facts = replace(facts, offers_support=True)
            return replace(decision, label="support", reason=reason, answer=self.policy.support, facts=facts)
        return decision


def scored(kind: str, action: Action, score: float, threshold: float, text: str, note: str = "") -> Finding:
    verb = "within" if action == "allow" else "above"
    reason = f"The {kind} score, {score:.2f}, is {verb} {threshold:.2f}{note}."
    return Finding(action, reason, kind, Score(score, threshold), text)


def _gravity(finding: Finding) -> tuple[int, float]:
    return gravity(finding.action), finding.score.value if finding.score else 0
