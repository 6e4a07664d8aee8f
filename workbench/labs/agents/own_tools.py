"""What stands between the Loop tab and a user's own tools: their approval, and a replay for comparisons."""

import json
import threading
import uuid
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from workbench.agents.dispatch import action_of
from workbench.agents.loop import AgentRun, portable_spelling
from workbench.agents.toolbox import AgentTool
from workbench.core.conversation import ToolCall
from workbench.core.errors import WorkbenchError

UNDER_WAY = "under way"
AWAITING_APPROVAL = "waits for your approval"
_POLL_S = 0.1


@dataclass
class Question:
    call: ToolCall
    of_step: Sequence[ToolCall]  # the step's calls that need approval, this one among them
    id: str = field(default_factory=lambda: uuid.uuid4().hex)  # a server may reuse its calls' ids
    approved: bool | None = None

    @property
    def number(self) -> int:
        return 1 + [_identity(call) for call in self.of_step].index(_identity(self.call))


def calls_to_approve(calls: Sequence[ToolCall], tools: Sequence[AgentTool]) -> list[ToolCall]:
    """A call that repeats another is one action, and is asked about once."""
    read_only = {portable_spelling(tool.definition.name) for tool in tools if tool.read_only}
    distinct = {_identity(call): call for call in calls if portable_spelling(call.name) not in read_only}
    return list(distinct.values())


def _identity(call: ToolCall) -> str:
    return action_of(replace(call, name=portable_spelling(call.name)))


class Approvals:
    """The agent's thread asks, and waits. The page shows the question, and answers it."""

    def __init__(self) -> None:
        self._questions: list[Question] = []
        self._waiting: Question | None = None
        self._changed = threading.Condition()

    @property
    def waiting(self) -> Question | None:
        return self._waiting

    @property
    def approved(self) -> list[ToolCall]:
        return [question.call for question in self._questions if question.approved]

    def state_of(self, call: ToolCall) -> str:
        """Of a call in the step that is under way. None is made until every question has its answer."""
        waiting = self._waiting
        if waiting is None:
            return UNDER_WAY
        identities = [_identity(one) for one in waiting.of_step]
        if _identity(call) not in identities:
            return "waits for the other calls"
        if identities.index(_identity(call)) + 1 >= waiting.number:
            return AWAITING_APPROVAL
        answers = {_identity(question.call): question.approved for question in self._questions}
        return "approved, and waits for the other calls" if answers.get(_identity(call)) else "not allowed"

    def ask(self, call: ToolCall, is_wanted: Callable[[], bool], of_step: Sequence[ToolCall] = ()) -> bool:
        """A run that is stopped, or left alone, has been told no."""
        is_listed = _identity(call) in map(_identity, of_step)
        question = Question(call, of_step if is_listed else [call])
        with self._changed:
            self._questions.append(question)
            self._waiting = question
            while question.approved is None and is_wanted():
                self._changed.wait(_POLL_S)
            self._waiting = None
        return bool(question.approved)

    def answer(self, question_id: str, approved: bool) -> None:
        """Only the first answer counts, and only for the question that was on the screen."""
        with self._changed:
            if self._waiting and self._waiting.id == question_id:
                self._waiting.approved = approved
                self._waiting = None
                self._changed.notify()


def replaying(tool: AgentTool, run: AgentRun) -> AgentTool:
    """The same tool to the model. But it gives the results that it gave in `run`, and reaches no server."""
    results: dict[str, list[str]] = defaultdict(list)
    for done in run.executions:
        results[action_of(done.call)].append(done.result)

    def replay(arguments: dict[str, Any], key: str) -> str:
        left = results[action_of(ToolCall("", tool.definition.name, json.dumps(arguments)))]
        if not left:
            raise WorkbenchError("the first run did not make this call, so there is no result to replay.")
        return left.pop(0) if len(left) > 1 else left[0]

    return replace(tool, run=replay, acts=False, needs_approval=False)


def named_apart(tools: list[AgentTool]) -> list[AgentTool]:
    """Two servers may each have a tool called search, and a request may have only one."""
    taken: dict[str, AgentTool] = {}
    for tool in tools:
        name = tool.definition.name
        number = 1
        while name in taken:
            number += 1
            name = f"{tool.definition.name}_{number}"
        taken[name] = replace(tool, definition=tool.definition._replace(name=name))
    return list(taken.values())
