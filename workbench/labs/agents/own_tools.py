"""What stands between the Loop tab and a user's own tools: their approval, and a replay for comparisons."""

import json
import threading
import uuid
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from workbench.agents.dispatch import action_of
from workbench.agents.loop import AgentRun
from workbench.agents.toolbox import AgentTool
from workbench.core.conversation import ToolCall
from workbench.core.errors import WorkbenchError

_POLL_S = 0.1


@dataclass
class Question:
    call: ToolCall
    id: str = field(default_factory=lambda: uuid.uuid4().hex)  # a server may reuse its calls' ids
    approved: bool | None = None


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

    def ask(self, call: ToolCall, is_wanted: Callable[[], bool]) -> bool:
        """A run that is stopped, or left alone, has been told no."""
        question = Question(call)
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
