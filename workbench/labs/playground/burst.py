"""Send timed traffic through the real pipeline, and watch it while it runs."""

import time
import uuid
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from workbench.core.errors import WorkbenchError
from workbench.core.knobs import Knobs
from workbench.core.metrics import Sample, TrafficReport
from workbench.gateway.routing import Conditions, choose_model
from workbench.labs.background import Experiment
from workbench.labs.playground.examples import EXAMPLES
from workbench.labs.playground.traffic import Arrival
from workbench.pipeline.stream import Stream

if TYPE_CHECKING:
    from workbench.bench import Workbench


class Burst(Experiment[Any]):
    """Starts at once, with an empty cache. Arrivals keep to their times however slow the answers are."""

    def __init__(
        self,
        bench: "Workbench",
        arrivals: Sequence[Arrival],
        knobs: Knobs | None = None,
        *,
        scope: str = "burst",
        tenant: str = "demo",
    ) -> None:
        self._bench = bench
        self._arrivals = arrivals
        self._knobs = knobs or Knobs()
        self._tenant = tenant
        self._scope = f"{scope}/{uuid.uuid4().hex}"
        self._sent: list[tuple[float, Stream]] = []
        self._knob_changes: list[tuple[float, str]] = []
        self._started_at: float | None = None
        self.warming: Stream | None = None
        super().__init__()

    def turn(self, knobs: Knobs) -> None:
        """Use other knobs for the requests still to come."""
        if self.running and (changed := self._knobs.differences(knobs)):
            self._knobs = knobs
            self._knob_changes.append((self._elapsed(), ", ".join(changed)))

    def so_far(self) -> TrafficReport:
        sent = list(self._sent)
        ended = [Sample(at, stream.result()) for at, stream in sent if stream.wait(0)]
        return TrafficReport(
            tuple(ended), len(self._arrivals), len(sent) - len(ended), tuple(self._knob_changes)
        )

    def result(self) -> TrafficReport:
        """Wait for the end."""
        self._wait()
        return self.so_far()

    def _work(self) -> None:
        self._warm_up()
        self._started_at = time.monotonic()
        for arrival in self._arrivals:
            while self._wanted() and (early_s := arrival.at - self._elapsed()) > 0:
                self._stop.wait(min(early_s, 0.2))
            if self._wanted():
                stream = self._bench.stream(
                    arrival.prompt,
                    self._knobs.replace(monitor_abuse=False),
                    tenant=self._tenant,
                    scope=self._scope,
                )
                self._sent.append((self._elapsed(), stream))
        self._await_streams([stream for _, stream in self._sent])

    def _warm_up(self) -> None:
        """Load the models that this traffic needs, so that loading is not measured as latency."""
        knobs = self._knobs.replace(max_tokens=1, rate_limit=False)
        conditions = Conditions(tier_routes_to_large=knobs.tier != "free")
        for model in sorted({choose_model(a.prompt, knobs, conditions).model for a in self._arrivals}):
            for prompt in EXAMPLES["Semantic hit"].prompts:
                self.warming = self._bench.stream(
                    prompt, knobs.replace(model=model), tenant=self._tenant, scope=f"{self._scope}/warm"
                )
                self._await_streams([self.warming])
                if (reply := self.warming.result()).outcome == "failed":
                    raise WorkbenchError(reply.reason)
        self.warming = None

    def _elapsed(self) -> float:
        return 0.0 if self._started_at is None else time.monotonic() - self._started_at
