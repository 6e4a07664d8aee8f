"""An agent is a loop: ask the model, carry out its calls, append their results, and ask again.

The model remembers nothing, so every step sends the whole conversation again. The context grows with each
step, and the bill with the square of their number, unless a prefix cache or compaction cuts it down.
"""

import re
import secrets
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any

from workbench.agents.calling import Execution
from workbench.agents.dispatch import Approve, Dispatcher, action_of
from workbench.agents.knobs import AgentKnobs
from workbench.agents.toolbox import AgentTool
from workbench.core.conversation import Message
from workbench.core.knobs import Knobs
from workbench.core.trace import ENDS_REQUEST, Reply, Usage
from workbench.pipeline.request import Caller, Options, Request

FINISHED = "finished"
# A reply whose call was withheld has no calls, but is no answer either.
_LOST_CALLS = {"cut short": "a call was cut short", "unreadable": "a call could not be read"}
_COMPACTED = 80  # characters
_LONGEST_NAME = 64
_POLL_S = 0.1


@dataclass
class Step:
    asked: str  # if the user spoke just before it
    reply: Reply
    at: float  # seconds into the run
    executions: list[Execution] = field(default_factory=list)


@dataclass
class AgentRun:
    trace_id: str  # that all its requests share
    steps: list[Step] = field(default_factory=list)
    ending: str = ""  # FINISHED, or what stopped it

    @property
    def text(self) -> str:
        return self.steps[-1].reply.text if self.steps else ""

    @property
    def executions(self) -> list[Execution]:
        return [execution for step in self.steps for execution in step.executions]

    @property
    def usage(self) -> Usage:
        return sum((step.reply.usage for step in self.steps), Usage())

    @property
    def cost(self) -> Decimal:
        return sum((step.reply.cost for step in self.steps), Decimal(0))


class Agent:
    """One run. `start` hands a request to the pipeline."""

    def __init__(
        self,
        start: Callable[[Request], threading.Thread],
        caller: Caller,
        tools: Sequence[AgentTool],
        knobs: Knobs,
        limits: AgentKnobs,
        approve: Approve | None = None,
    ) -> None:
        self.run = AgentRun(secrets.token_hex(16))
        self.stop = threading.Event()
        parent = f"00-{self.run.trace_id}-{secrets.token_hex(8)}-01"
        self._start = start
        self._caller = caller._replace(trace_headers=(("traceparent", parent),))
        self._tools = list(tools)
        self._sent_names = _portable_names([tool.definition.name for tool in tools])
        self._knobs = knobs
        self._limits = limits
        self._dispatcher = Dispatcher(limits, approve, self.stop)
        self._messages: list[dict[str, Any]] = []
        self._began = time.perf_counter()

    def work(self, instructions: Sequence[str]) -> AgentRun:
        """Each instruction is the user's next turn, and is worked on until the model answers in words."""
        endings = (self._follow(instruction) for instruction in instructions)
        self.run.ending = next((ending for ending in endings if ending != FINISHED), FINISHED)
        return self.run

    def _follow(self, instruction: str) -> str:
        if self._limits.compaction:  # here and not at every step, since each edit spoils the prefix after it
            self._messages = list(map(_compacted, self._messages))
        self._messages.append(Message("user", instruction).to_dict())
        self._dispatcher.begin_turn()
        turn = len(self._messages)
        made = Counter[str]()
        while not (spent := self._spent_budget()):
            self.run.steps.append(step := self._ask(instruction if len(self._messages) == turn else ""))
            reply = step.reply
            if reply.outcome in ENDS_REQUEST:
                return reply.outcome
            reading = reply.trace.stages.get("read_calls")
            if reading and reading.decision.label in _LOST_CALLS:
                return _LOST_CALLS[reading.decision.label]
            if not reply.tool_calls:
                self._messages.append(reply.message)
                return FINISHED
            made.update(map(action_of, reply.tool_calls))
            if max(made.values()) > 1 + self._limits.most_repeats:
                return "repeated call"
            self._carry_out(step)
        return spent

    def _spent_budget(self) -> str:
        if self.stop.is_set():
            return "cancelled"
        if len(self.run.steps) >= self._limits.max_steps:
            return "step budget"
        return "token budget" if self.run.usage.total_tokens >= self._limits.token_budget else ""

    def _ask(self, asked: str) -> Step:
        definitions = [tool.definition for tool in self._tools]
        sent = [one._replace(name=self._sent_names[one.name]).to_dict() for one in definitions]
        choice = self._sent_names.get(self._knobs.tool_choice, self._knobs.tool_choice)
        if not self._tools or (self._limits.reset_tool_choice and not asked):
            choice = "auto"
        knobs = self._knobs.replace(tools=sent, tool_choice=choice)
        request = Request(list(self._messages), knobs, self._caller, options=Options(checks_tool_names=True))
        at = time.perf_counter() - self._began
        thread = self._start(request)
        try:
            while thread.is_alive() and not self.stop.is_set():
                thread.join(_POLL_S)
        finally:
            request.cancel()
            thread.join()
        assert request.reply
        return Step(asked, request.reply, at)

    def _carry_out(self, step: Step) -> None:
        offered = {tool.definition.name: tool for tool in self._tools}
        # The user, and the run's record, know each tool by its own name.
        own_names = {sent: own for own, sent in self._sent_names.items()}
        calls = [replace(call, name=own_names.get(call.name, call.name)) for call in step.reply.tool_calls]
        step.executions = self._dispatcher.carry_out(calls, offered)
        self._messages.append(step.reply.message)
        for done in step.executions:
            self._messages.append(Message("tool", done.result, tool_call_id=done.call.id).to_dict())
        has_read = any(done.attempts and offered[done.call.name].untrusted for done in step.executions)
        if self._limits.least_privilege and has_read:
            self._tools = [tool for tool in self._tools if tool.read_only]


def portable_spelling(name: str) -> str:
    """MCP allows names such as calendar.today, for which hosted models' APIs refuse the whole request."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:_LONGEST_NAME]


def _portable_names(names: Sequence[str]) -> dict[str, str]:
    """Two names that would be spelt alike are numbered apart."""
    portable: dict[str, str] = {}
    for name in names:
        stem = portable_spelling(name)
        candidate = stem
        number = 1
        while candidate != name and (candidate in names or candidate in portable.values()):
            number += 1
            suffix = f"_{number}"
            candidate = stem[: _LONGEST_NAME - len(suffix)] + suffix
        portable[name] = candidate
    return portable


def _compacted(message: dict[str, Any]) -> dict[str, Any]:
    if message["role"] != "tool" or len(message["content"]) <= _COMPACTED:
        return message
    return message | {"content": f"{message['content'][: _COMPACTED - 1]}…"}
