"""Synthetic probes: known prompts, sent on a schedule, whose answers are checked.

Metrics from real traffic have two blind spots. With no traffic, as at night, an outage causes no errors.
And a model that answers quickly but wrongly, as after a bad deployment, looks healthy in every one of
them. A probe covers both, since it makes its own traffic and knows what the answer must hold.

Probes take the same path as users' requests, but are left out of the metrics, which they would distort.
"""

from collections.abc import Callable
from dataclasses import dataclass

from workbench.core.knobs import Knobs
from workbench.core.trace import Reply
from workbench.ops.observation import PROBE_SCOPE
from workbench.ops.rules import Probe, current_rules
from workbench.pipeline.request import Caller, Request
from workbench.settings import Settings

_TENANT = "canary"  # stored homes hold their bills under this name
# A cached answer or a fallback would hide the very fault that a probe looks for.
_ASKING = Knobs(
    max_tokens=24, temperature=0, cache=False, rag=False, fallback="never", monitor_abuse=False, no_log=True
)


@dataclass(frozen=True)
class ProbeResult:
    at: float
    request_id: str
    seconds: float
    failure: str


class Probes:
    def __init__(self, settings: Settings) -> None:
        self.every_s = settings.probe_every_s
        self._home = settings.home
        self.latest: dict[str, ProbeResult] = {}
        self._in_flight: dict[str, tuple[Probe, Request]] = {}
        self._sent_at = 0.0

    @property
    def failed_ids(self) -> list[str]:
        """The request of each probe whose latest run failed."""
        return [result.request_id for result in self.latest.values() if result.failure]

    def tick(self, now: float, start: Callable[[Request], object]) -> None:
        self._collect(now)
        if not self.every_s:  # they are switched off
            self.latest = {}
            self._sent_at = 0.0
        elif now - self._sent_at >= self.every_s and not self._in_flight:
            self._sent_at = now
            self._send(start)

    def _collect(self, now: float) -> None:
        for name, (probe, request) in list(self._in_flight.items()):
            if reply := request.reply:
                result = ProbeResult(now, reply.id, reply.trace.total_s, _failure(probe, reply))
                self.latest = self.latest | {name: result}  # a new dict, since a page may be reading the old
                del self._in_flight[name]

    def _send(self, start: Callable[[Request], object]) -> None:
        probes = current_rules(self._home).probes
        self.latest = {name: result for name, result in self.latest.items() if name in probes}
        for name, probe in probes.items():
            knobs = _ASKING.replace(model=probe.model)
            request = Request(probe.prompt, knobs, Caller(_TENANT, PROBE_SCOPE))
            start(request)
            self._in_flight[name] = (probe, request)


def _failure(probe: Probe, reply: Reply) -> str:
    if reply.outcome != probe.outcome:
        return f"Its outcome was {reply.outcome}, not {probe.outcome}. {reply.reason}"
    if probe.expect.lower() not in reply.text.lower():
        return f"The reply lacks {probe.expect!r}."
    return ""
