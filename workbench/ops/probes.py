"""Synthetic probes: known prompts on a schedule. They find a fault at night, and a wrong answer too."""

from collections.abc import Callable
from dataclasses import dataclass

from workbench.core.knobs import Knobs
from workbench.core.trace import Reply
from workbench.ops.observation import PROBE_SCOPE
from workbench.ops.rules import Probe, current_rules
from workbench.pipeline.request import Caller, Request
from workbench.settings import Settings

_TENANT = "canary"  # stored homes hold their bills under this name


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
        self._out: dict[str, tuple[Probe, Request]] = {}
        self._sent_at = 0.0

    @property
    def failing(self) -> int:
        return sum(bool(result.failure) for result in self.latest.values())

    def tick(self, now: float, start: Callable[[Request], object]) -> None:
        for name, (probe, request) in list(self._out.items()):
            if reply := request.reply:
                result = ProbeResult(now, reply.id, reply.trace.total_s, _failure(probe, reply))
                self.latest = self.latest | {name: result}
                del self._out[name]
        if not self.every_s:
            self.latest = {}
            self._sent_at = 0.0
        elif now - self._sent_at >= self.every_s and not self._out:
            self._sent_at = now
            probes = current_rules(self._home).probes
            self.latest = {name: result for name, result in self.latest.items() if name in probes}
            for name, probe in probes.items():
                # A cached answer or a fallback would hide the very fault that it looks for.
                knobs = Knobs(
                    model=probe.model,
                    max_tokens=24,
                    temperature=0,
                    cache=False,
                    rag=False,
                    fallback="never",
                    monitor_abuse=False,
                    no_log=True,
                )
                request = Request(probe.prompt, knobs, Caller(_TENANT, PROBE_SCOPE))
                start(request)
                self._out[name] = probe, request


def _failure(probe: Probe, reply: Reply) -> str:
    if reply.outcome != probe.outcome:
        return f"Its outcome was {reply.outcome}, not {probe.outcome}. {reply.reason}"
    return "" if probe.expect.lower() in reply.text.lower() else f"The reply lacks {probe.expect!r}."
