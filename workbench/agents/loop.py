"""An agent is a loop: ask the model, carry out its calls, append their results, and ask again.

    step 1  sends [tools, user]                      and gets a call
    step 2  sends [tools, user, call, result]        and gets another call
    step 3  sends [tools, user, call, result, ...]   and gets words, which end the turn

The model runs nothing itself and remembers nothing, so every step sends the whole conversation again. If each
step adds k tokens, n steps send about k * n * n / 2: the bill grows with the square of the steps. But each
prompt begins with the one before it, so a prefix cache has to prefill only the new end. Compaction shortens
old results instead, and so changes the prefix and costs a miss.

Nothing makes a model stop calling. The budgets for steps, tokens and repeats are what end a runaway loop.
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
CUT_SHORT = "a call was cut short"
# A reply whose call was withheld has no calls, but is no answer either.
_LOST_CALLS = {"cut short": CUT_SHORT, "unreadable": "a call could not be read"}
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

        # Every step names the same W3C trace as its parent, so a tracing tool shows the run as one.
        parent = f"00-{self.run.trace_id}-{secrets.token_hex(8)}-01"
        self._caller = caller._replace(trace_headers=(("traceparent", parent),))
        self._start = start
        self._knobs = knobs
        self._limits = limits

        self._tools = list(tools)
        self._sent_names = _portable_names([tool.definition.name for tool in tools])
        self._dispatcher = Dispatcher(limits, approve, self.stop)

        self._messages: list[dict[str, Any]] = []
        self._began = time.perf_counter()

    def work(self, instructions: Sequence[str]) -> AgentRun:
        """Each instruction is the user's next turn, and is worked on until the model answers in words."""
        ending = FINISHED
        for instruction in instructions:
            ending = self._follow(instruction)
            if ending != FINISHED:
                break
        self.run.ending = ending
        return self.run

    def _follow(self, instruction: str) -> str:
        """One turn. Returns FINISHED, or what stopped it."""
        if self._limits.compaction:  # here and not at every step, since each edit spoils the prefix after it
            self._messages = [_compacted(message) for message in self._messages]
        self._messages.append(Message("user", instruction).to_dict())
        self._dispatcher.begin_turn()
        asked = instruction
        times_called: Counter[str] = Counter()

        while True:
            spent = self._spent_budget()
            if spent:
                return spent

            # Ask the model.
            step = self._ask(asked)
            self.run.steps.append(step)
            asked = ""
            reply = step.reply
            if reply.outcome in ENDS_REQUEST:
                return reply.outcome
            reading = reply.trace.stages.get("read_calls")
            if reading and reading.decision.facts.call in _LOST_CALLS:
                return _LOST_CALLS[reading.decision.facts.call]

            # An answer in words ends the turn.
            if not reply.tool_calls:
                self._messages.append(reply.message)
                return FINISHED

            # Otherwise carry out its calls, unless it is going round in circles.
            times_called.update(action_of(call) for call in reply.tool_calls)
            if max(times_called.values()) > 1 + self._limits.most_repeats:
                return "repeated call"
            self._carry_out(step)

    def _spent_budget(self) -> str:
        if self.stop.is_set():
            return "cancelled"
        if len(self.run.steps) >= self._limits.max_steps:
            return "step budget"
        if self.run.usage.total_tokens >= self._limits.token_budget:
            return "token budget"
        return ""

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

        # Text that a stranger wrote may hold orders. After it, no tool that acts is left.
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
