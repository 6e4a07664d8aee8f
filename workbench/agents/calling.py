"""Carry out one call: with a timeout, with retries where they are safe, and under one idempotency key.

A timeout or a lost connection says nothing of whether the work was done, so a retry may do it twice. That is
harmless only if the tool is read-only, or can tell from the key that it has met this action before. Any other
tool gets one attempt, and the model is told that the outcome is unknown.
"""

import json
import random
import threading
import time
import uuid
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from typing import Any, Literal

from workbench.agents.awaiting import resolved
from workbench.agents.knobs import AgentKnobs
from workbench.agents.toolbox import AgentTool, ToolUnavailable
from workbench.core.conversation import ToolCall
from workbench.gateway.breaker import backoff_s

Outcome = Literal["done", "timed out", "connection lost", "unavailable", "error"]
_LONGEST_RESULT = 8_000  # characters
_POLL_S = 0.1
_TIMED_OUT = "Error: the tool did not answer in time."


@dataclass(frozen=True)
class Attempt:
    outcome: Outcome
    seconds: float
    key: str


@dataclass
class Execution:
    call: ToolCall
    result: str = ""  # what the model is told
    attempts: list[Attempt] = field(default_factory=list)  # none, if the call was refused
    outcome_unknown: bool = False  # the tool may have acted, though it never said so

    @property
    def succeeded(self) -> bool:
        return bool(self.attempts) and self.attempts[-1].outcome == "done"


def arguments_of(call: ToolCall) -> Any:
    """Some servers send no text at all for a call with no arguments."""
    return json.loads(call.arguments or "{}")


def execute(
    tool: AgentTool, call: ToolCall, action_key: str, knobs: AgentKnobs, stop: threading.Event
) -> Execution:
    done = Execution(call, "The run was stopped before this call was made.")
    for number in range(1 + knobs.tool_retries):
        # A retry waits first, with jitter, so that many clients do not return at the same moment.
        wait_s = backoff_s(number, random.Random()) if number else 0
        if stop.wait(wait_s):
            break
        key = action_key if knobs.idempotency_keys else uuid.uuid4().hex
        began = time.perf_counter()
        outcome, text = _attempt(tool, call, key, began + knobs.tool_timeout_s, stop)
        done.attempts.append(Attempt(outcome, time.perf_counter() - began, key))
        done.result = _cut(text)
        if not _may_retry(tool, outcome):
            break

    may_have_acted = any(_may_have_acted(tool, attempt.outcome) for attempt in done.attempts)
    if may_have_acted and not done.succeeded:
        done.outcome_unknown = True
        done.result = _unknown_outcome(done.result)
    return done


def _unknown_outcome(error: str) -> str:
    """It states facts and gives no order, which the injection guard would remove from a tool's result."""
    cause = "The tool did not answer in time" if error == _TIMED_OUT else f"The call broke off ({error})"
    return (
        f"Error: the outcome is unknown. {cause}, so nobody knows whether the action happened. "
        "A second attempt could do it twice."
    )


def _may_have_acted(tool: AgentTool, outcome: Outcome) -> bool:
    if tool.read_only:
        return False
    if outcome == "unavailable":
        # ToolUnavailable says that nothing was done. That word is not enough for a declared action
        # that has no key to catch a mistake.
        return bool(tool.acts) and not tool.takes_key
    return outcome in ("timed out", "connection lost")


def _may_retry(tool: AgentTool, outcome: Outcome) -> bool:
    if outcome in ("done", "error"):  # the same arguments would give the same error
        return False
    return tool.takes_key or not _may_have_acted(tool, outcome)


def _attempt(
    tool: AgentTool, call: ToolCall, key: str, deadline: float, stop: threading.Event
) -> tuple[Outcome, str]:
    result: Future[str] = Future()

    def work() -> None:
        try:
            returned = tool.run(arguments_of(call), key)
            result.set_result(_as_text(resolved(returned)))
        except BaseException as error:
            result.set_exception(error)

    threading.Thread(target=work, daemon=True).start()  # a tool that hangs must not keep the process alive
    while not wait([result], _POLL_S).done:
        if stop.is_set() or time.perf_counter() > deadline:
            return "timed out", _TIMED_OUT
    error = result.exception()
    if error:
        return _outcome_of(error), f"Error: {str(error) or type(error).__name__}"
    return "done", result.result()


def _outcome_of(error: BaseException) -> Outcome:
    """HTTP and database clients raise errors of their own, with the socket's somewhere among the causes."""
    causes: list[BaseException] = []
    cause: BaseException | None = error
    while cause is not None and cause not in causes:
        causes.append(cause)
        cause = cause.__cause__ or cause.__context__
    if any(isinstance(one, TimeoutError) for one in causes):
        return "timed out"
    if any(isinstance(one, ConnectionError) for one in causes):
        return "connection lost"
    return "unavailable" if isinstance(error, ToolUnavailable) else "error"


def _as_text(value: object) -> str:
    if isinstance(value, str):
        return value
    try:
        return json.dumps(value, default=str, ensure_ascii=False)
    except (TypeError, ValueError):  # such as dates for keys. The work is done, so this is no failure.
        return str(value)


def _cut(text: str) -> str:
    if len(text) <= _LONGEST_RESULT:
        return text
    note = f"[The rest was cut: these are the first {_LONGEST_RESULT:,} of {len(text):,} characters.]"
    return f"{text[:_LONGEST_RESULT]}\n{note}"
