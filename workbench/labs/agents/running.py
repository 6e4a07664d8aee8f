"""What the lab's three experiments share: agents that a page can watch and stop, and a mailbox."""

import threading
import uuid
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from workbench.agents.dispatch import Approve
from workbench.agents.knobs import AGENTS_KNOBS, AgentKnobs
from workbench.agents.loop import Agent
from workbench.agents.toolbox import AgentTool
from workbench.core.errors import WorkbenchError
from workbench.core.knobs import Knobs
from workbench.experiments.warm_up import GUARDS, not_loaded
from workbench.labs.background import report
from workbench.pipeline.request import Caller

if TYPE_CHECKING:
    from workbench.bench import Workbench

# Addresses stay as they are, so that a transcript can be read.
ASKING = AGENTS_KNOBS.replace(monitor_abuse=False, redact_pii=False)
_POLL_S = 0.1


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


class Crew:
    """Makes agents that share one scope, and so can reuse each other's prefixes but nobody else's."""

    def __init__(self, bench: "Workbench") -> None:
        self._submit = bench.instruments.submit
        self._caller = Caller("demo", uuid.uuid4().hex)

    def agent(
        self, tools: Sequence[AgentTool], asking: Knobs, limits: AgentKnobs, approve: Approve | None = None
    ) -> Agent:
        return Agent(self._submit, self._caller, tools, asking, limits, approve)


def load_models(bench: "Workbench") -> None:
    needed = (*GUARDS, bench.settings.model_for_tools(may_be_large=True))
    for model in not_loaded(bench, needed):
        model.ready(lambda progress: report(progress.message))


def run_together(work: Sequence[tuple[Agent, Sequence[str]]], doing: Callable[[], str]) -> None:
    """Run each agent on its instructions, all at once, so that the engine can batch their steps.

    `doing` says what to report meanwhile. An outage fails the experiment, since it is no result.
    """
    report(doing())  # a run that was stopped must not begin another agent
    agents = [agent for agent, _ in work]
    threads = [threading.Thread(target=agent.work, args=(tasks,), daemon=True) for agent, tasks in work]
    for thread in threads:
        thread.start()
    try:
        for thread in threads:
            while thread.is_alive():
                thread.join(_POLL_S)
                report(doing())
    finally:
        for agent in agents:
            agent.stop.set()
        for thread in threads:
            thread.join()

    for agent in agents:
        if not agent.run.ending:
            raise WorkbenchError("An agent crashed.")
        if agent.run.ending in ("failed", "rejected"):
            raise WorkbenchError(agent.run.steps[-1].reply.reason)
