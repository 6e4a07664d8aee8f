"""Decide which of a model's calls are carried out, and carry those out.

A model may write bad arguments, ask for what the user would never allow, or ask for one action twice. Telling
it not to only lowers the odds, so each of these rules is enforced here, in code.

A call is refused if its tool is unknown, its arguments do not fit the schema, an earlier call's outcome is
unknown, it repeats an action that has just succeeded, or the user declines it. A refusal goes back to the
model in place of a result, so that it can correct itself or tell the user.
"""

import hashlib
import json
import secrets
import threading
import warnings
from collections.abc import Awaitable, Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

from workbench.agents.awaiting import resolved
from workbench.agents.calling import Execution, arguments_of, execute
from workbench.agents.knobs import AgentKnobs
from workbench.agents.toolbox import AgentTool
from workbench.core.conversation import ToolCall
from workbench.core.errors import InvalidInput
from workbench.core.schemas import violation

Approve = Callable[[ToolCall], bool | Awaitable[bool]]  # asked before each call that is not read-only
DECLINED = "The user did not allow this."


def action_of(call: ToolCall) -> str:
    """The same text for two calls that ask for the same thing, however their arguments are laid out."""
    try:
        arguments = json.loads(call.arguments or "{}", parse_float=_whole_if_it_is)
    except (ValueError, RecursionError):
        arguments = call.arguments
    return json.dumps([call.name, arguments], sort_keys=True)


class Dispatcher:
    """One run's calls. A turn is all the work on one instruction."""

    def __init__(self, limits: AgentKnobs, approve: Approve | None, stop: threading.Event) -> None:
        self._limits = limits
        self._approve = approve
        self._stop = stop
        self._unknown_actions: set[str] = set()
        self.begin_turn()

    def begin_turn(self) -> None:
        self._turn_id = secrets.token_hex(16)
        self._tools_in_doubt: set[str] = set()
        self._just_done: dict[str, str] = {}  # the results of the latest step that acted, by action

    def carry_out(self, calls: Sequence[ToolCall], tools: Mapping[str, AgentTool]) -> list[Execution]:
        """Calls run side by side. But one that repeats another waits for it, and is judged by its outcome."""
        done: dict[int, Execution] = {}  # by the call's place among `calls`
        while len(done) < len(calls):
            # Each round takes the first waiting call for each distinct action.
            places: dict[str, int] = {}
            for place, call in enumerate(calls):
                if place not in done:
                    places.setdefault(action_of(call), place)
            executions = self._side_by_side([calls[place] for place in places.values()], tools)
            self._remember(executions, tools)
            done.update(zip(places.values(), executions, strict=True))
        return [done[place] for place in range(len(calls))]

    def _side_by_side(self, calls: Sequence[ToolCall], tools: Mapping[str, AgentTool]) -> list[Execution]:
        def one(call: ToolCall, refusal: str) -> Execution:
            if refusal:
                return Execution(call, refusal)
            # The same action in the same turn gets the same key, even if the model itself asks for it twice.
            key = hashlib.sha256(f"{self._turn_id} {action_of(call)}".encode()).hexdigest()[:32]
            return execute(tools[call.name], call, key, self._limits, self._stop)

        # Every question is put to the user before any call is made.
        refusals = [self._refusal(call, tools.get(call.name)) for call in calls]
        with ThreadPoolExecutor(len(calls)) as threads:
            try:
                return list(threads.map(one, calls, refusals))
            except KeyboardInterrupt:
                self._stop.set()  # or the retries would go on
                raise

    def _remember(self, executions: Sequence[Execution], tools: Mapping[str, AgentTool]) -> None:
        for done in executions:
            if done.outcome_unknown:
                self._unknown_actions.add(action_of(done.call))
                self._tools_in_doubt.add(done.call.name)
        # Only the latest count, so that "on, off, on" is three actions.
        acted = [done for done in executions if done.succeeded and not tools[done.call.name].read_only]
        if acted:
            self._just_done = {action_of(done.call): done.result for done in acted}

    def _refusal(self, call: ToolCall, tool: AgentTool | None) -> str:
        """What the model is told in place of a result, or "" if the call may be made."""
        if tool is None:
            return f"Error: there is no tool named {call.name}."
        fault = _fault_in_arguments(call, tool)
        if fault:
            return f"Error: the tool was not called, because its arguments are wrong: {fault}."
        if tool.read_only:
            return ""
        action = action_of(call)
        # The whole tool waits for the next instruction, as other wording may well be the same action.
        if action in self._unknown_actions or call.name in self._tools_in_doubt:
            return "Error: the tool was not called. The outcome of an earlier call is unknown."
        if tool.acts and not tool.takes_key and action in self._just_done:
            return f"This was just done, so it was not done again. Its result was: {self._just_done[action]}"
        return self._objection(call, tool)

    def _objection(self, call: ToolCall, tool: AgentTool) -> str:
        if self._approve is None:
            if not tool.needs_approval:
                return ""
            warnings.warn(
                f"{call.name} was not called, as its server does not mark it read-only. "
                "Pass run_agent an approve function to allow it.",
                stacklevel=2,
            )
            return "Error: the tool was not called. Nobody has approved the call."
        answer = resolved(self._approve(call))
        if isinstance(answer, str | list):  # "no" would count as true
            raise InvalidInput(f"approve must return True or False, not {answer!r}.")
        return "" if answer else DECLINED


def _fault_in_arguments(call: ToolCall, tool: AgentTool) -> str:
    """A grammar enforces only part of a schema, and another server may enforce none of it."""
    try:
        arguments = arguments_of(call)
    except (ValueError, RecursionError):
        return "they are not JSON"
    if not isinstance(arguments, dict):
        return "they are not a JSON object"
    if tool.checks_arguments:
        return ""
    try:
        return violation(arguments, tool.definition.parameters)
    except InvalidInput:
        return ""  # a malformed schema is no fault of the call, and only its server knows what was meant


def _whole_if_it_is(digits: str) -> float:
    number = float(digits)
    return int(number) if number.is_integer() else number
