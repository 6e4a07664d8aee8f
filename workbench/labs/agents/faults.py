"""One email, through a tool with a fault, under three ways of retrying."""

import functools
import itertools
import time
from dataclasses import dataclass

from workbench.agents.loop import FINISHED, AgentRun
from workbench.agents.toolbox import AgentTool, ToolUnavailable, tool
from workbench.core.formatting import counted
from workbench.core.takeaway import Takeaway
from workbench.labs.agents.knobs import Fault
from workbench.labs.agents.running import ASKING, Mailbox, WithAgents

TASK = "Send an email to sam@example.com saying that the report is ready."
LATE_S = 2.5
NO_RETRIES = "No retries"
NO_KEYS = "Retries"
KEYS = "Retries, with a key"
_LESSONS = {
    "slow": "A timeout does not say whether the work was done. Retry only under an idempotency key.",
    "flaky": "Retry a passing fault in code, with backoff. Left to the model, it costs a step, or the task.",
    "down": "Retries cannot mend an outage. Bound them, and tell the model, so that it can tell the user.",
    "repeated": "A model can loop too. Bound its steps in code, and make the key from the action itself.",
}


@dataclass
class Tried:
    run: AgentRun
    delivered: int


@dataclass
class Faults:
    fault: Fault
    ways: dict[str, Tried]


def faulty(mailbox: Mailbox, fault: Fault) -> AgentTool:
    attempts = itertools.count()

    @functools.wraps(mailbox.send_email)
    def send_email(to: str, body: str, idempotency_key: str) -> str:
        is_first = next(attempts) == 0
        if fault == "down" or (fault == "flaky" and is_first):
            raise ToolUnavailable("the mail server is away.")
        answer = mailbox.send_email(to, body, idempotency_key)
        if fault == "slow" and is_first:
            time.sleep(LATE_S)  # the injected fault: the work is done, and the answer is late
        return answer

    return tool(send_email, acts=True, untrusted=False)


class Failing(WithAgents[Faults]):
    def _work(self) -> None:
        self._load_models()
        self.report("Three agents are each sending one email")
        is_stuck = self.knobs.fault == "repeated"
        usual = self.knobs.limits().replace(reset_tool_choice=not is_stuck)
        asking = ASKING.replace(tool_choice="required" if is_stuck else "auto")
        ways = {
            NO_RETRIES: usual.replace(tool_retries=0, idempotency_keys=False),
            NO_KEYS: usual.replace(idempotency_keys=False),
            KEYS: usual,
        }
        boxes = {way: Mailbox() for way in ways}
        agents = {way: self._agent([faulty(boxes[way], self.knobs.fault)], ways[way], asking) for way in ways}
        self._run_together([(agent, [TASK]) for agent in agents.values()])
        self.latest = Faults(
            self.knobs.fault, {way: Tried(agents[way].run, len(boxes[way].sent)) for way in ways}
        )


def about_faults(result: Faults) -> Takeaway:
    none, bare, keyed = (result.ways[way].delivered for way in (NO_RETRIES, NO_KEYS, KEYS))
    finding = (
        f"One email was wanted. With no retries, {counted(none, 'email')} went out; with retries, {bare}; "
        f"and with retries under one key, {keyed}."
    )
    if stopped := {tried.run.ending for tried in result.ways.values()} - {FINISHED}:
        finding += f" It took a limit to end the loop: {' and '.join(sorted(stopped))}."
    return Takeaway(finding, _LESSONS[result.fault], bare)
