"""One email, through a tool with a fault, under three ways of retrying."""

import functools
import itertools
import time
from dataclasses import dataclass
from typing import TYPE_CHECKING

from workbench.agents.knobs import AgentKnobs
from workbench.agents.loop import FINISHED, AgentRun
from workbench.agents.toolbox import AgentTool, ToolUnavailable, tool
from workbench.core.formatting import counted
from workbench.core.takeaway import Takeaway
from workbench.labs.agents.knobs import AgentLabKnobs, Fault
from workbench.labs.agents.running import ASKING, Crew, Mailbox, load_models, run_together
from workbench.labs.background import experiment, for_tab

if TYPE_CHECKING:
    from workbench.bench import Workbench

TASK = "Send an email to sam@example.com saying that the report is ready."
LATE_S = 2.5
NO_RETRIES = "No retries"
NO_KEYS = "Retries"
KEYS = "Retries, with a key"
_LESSONS = {
    "slow": "A timeout does not say whether the work was done. Retry only under an idempotency key.",
    "flaky": "Retry a brief fault in code, after a pause. Left to the model, it costs a step or the task.",
    "down": "Retries cannot mend an outage. Limit them, and tell the model, so that it can tell the user.",
    "repeated": "A model can loop too. Limit its steps, and derive the idempotency key from the action.",
}


@dataclass
class Tried:
    run: AgentRun
    delivered: int

    @property
    def attempts(self) -> int:
        return sum(len(execution.attempts) for execution in self.run.executions)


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


@for_tab("Faults")
@experiment
def Failing(bench: "Workbench", knobs: AgentLabKnobs | None = None) -> Faults:  # notebooks call it so
    knobs = knobs or AgentLabKnobs()
    is_stuck = knobs.fault == "repeated"
    asking = ASKING.replace(max_tokens=knobs.max_tokens, tool_choice="required" if is_stuck else "auto")
    usual = AgentKnobs(
        max_steps=knobs.max_steps,
        tool_timeout_s=knobs.tool_timeout_s,
        tool_retries=knobs.tool_retries,
        most_repeats=knobs.most_repeats,
        reset_tool_choice=not is_stuck,
    )
    ways = {
        NO_RETRIES: usual.replace(tool_retries=0, idempotency_keys=False),
        NO_KEYS: usual.replace(idempotency_keys=False),
        KEYS: usual,
    }
    load_models(bench)
    crew = Crew(bench)
    mailboxes = {way: Mailbox() for way in ways}
    agents = {way: crew.agent([faulty(mailboxes[way], knobs.fault)], asking, ways[way]) for way in ways}
    work = [(agent, [TASK]) for agent in agents.values()]
    run_together(work, lambda: "Three agents are each sending one email")
    return Faults(knobs.fault, {way: Tried(agents[way].run, len(mailboxes[way].sent)) for way in ways})


def about_faults(result: Faults, fault_asked_about: Fault | None = None) -> Takeaway:
    """The prediction names the sidebar's fault, which need not be that of a recording or an earlier run."""
    retrying = result.ways[NO_KEYS]
    finding = (
        f"One email was wanted, and the tool was {result.fault}. With no retries, "
        f"{counted(result.ways[NO_RETRIES].delivered, 'email')} went out; with retries, "
        f"{retrying.delivered}; and with retries under one key, {result.ways[KEYS].delivered}."
    )
    limits_reached = {tried.run.ending for tried in result.ways.values()} - {FINISHED}
    if limits_reached:
        finding += f" It took a limit to end the loop: {' and '.join(sorted(limits_reached))}."

    # The question says that the agent retries. With retries at 0, or a long timeout, it never does.
    is_as_predicted = retrying.attempts > 1 and fault_asked_about in (None, result.fault)
    return Takeaway(finding, _LESSONS[result.fault], retrying.delivered if is_as_predicted else None)
