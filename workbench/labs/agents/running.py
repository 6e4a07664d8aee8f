"""What the lab's three experiments share: agents that a page can watch and stop, and a mailbox."""

import threading
import uuid
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from workbench.agents.dispatch import Approve
from workbench.agents.knobs import AGENTS_KNOBS, AgentKnobs
from workbench.agents.loop import Agent
from workbench.agents.toolbox import AgentTool
from workbench.core.errors import WorkbenchError
from workbench.core.knobs import Knobs
from workbench.experiments.running import Result
from workbench.experiments.warm_up import GUARDS, not_loaded
from workbench.labs.agents.knobs import AgentLabKnobs
from workbench.labs.background import Experiment
from workbench.pipeline.request import Caller

if TYPE_CHECKING:
    from workbench.bench import Workbench

# Addresses stay as they are, so that a transcript can be read.
ASKING = AGENTS_KNOBS.replace(max_tokens=96, monitor_abuse=False, redact_pii=False)


class Email(NamedTuple):
    to: str
    body: str


class Mailbox:
    """Nothing leaves this machine."""

    def __init__(self) -> None:
        self.by_key: dict[str, Email] = {}

    @property
    def sent(self) -> list[Email]:
        return list(self.by_key.values())

    def send_email(self, to: str, body: str, idempotency_key: str) -> str:
        """Send an email."""
        self.by_key.setdefault(idempotency_key, Email(to, body))
        return "The email was sent."


class WithAgents(Experiment[Result]):
    def __init__(self, bench: "Workbench", knobs: AgentLabKnobs | None = None) -> None:
        self._bench = bench
        self._scope = uuid.uuid4().hex
        self.knobs: AgentLabKnobs = knobs or AgentLabKnobs()
        super().__init__()

    def _load_models(self) -> None:
        for model in not_loaded(
            self._bench, (*GUARDS, self._bench.settings.model_for_tools(may_be_large=True))
        ):
            model.ready(lambda progress: self.report(progress.message))

    def _agent(
        self,
        tools: Sequence[AgentTool],
        limits: AgentKnobs,
        asking: Knobs = ASKING,
        approve: Approve | None = None,
    ) -> Agent:
        return Agent(
            self._bench.instruments.submit, Caller("demo", self._scope), tools, asking, limits, approve
        )

    def _run_together(self, work: Sequence[tuple[Agent, Sequence[str]]]) -> None:
        """So that their steps are batched. An outage fails the experiment, since it is no result."""
        threads = [threading.Thread(target=agent.work, args=(tasks,), daemon=True) for agent, tasks in work]
        for thread in threads:
            thread.start()
        for thread in threads:
            while thread.is_alive() and self._wanted():
                thread.join(0.1)
        for (agent, _), thread in zip(work, threads, strict=True):
            agent.stop.set()
            thread.join()
        self._end_if_unwanted()
        for agent, _ in work:
            if agent.run.ending in ("failed", "rejected", ""):
                raise WorkbenchError(
                    agent.run.steps[-1].reply.reason if agent.run.ending else "An agent crashed."
                )
