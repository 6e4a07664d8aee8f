"""A user's own stage: checked when the workbench is made, given its place, and watched as it runs."""

import copy
import inspect
import reprlib
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import replace
from typing import Any

from workbench.core.conversation import Message, Passage
from workbench.core.errors import InvalidInput
from workbench.core.knobs import SPECS
from workbench.core.trace import ENDS_REQUEST, Decision, Quote
from workbench.pipeline.order import ORDER
from workbench.pipeline.request import Request, Task
from workbench.pipeline.stage import Stage, Streaming

Orders = dict[Task, list["type[Stage] | PlugIn"]]

_WRITES = ("question", "messages", "passages", "knobs", "answer")
_ITEMS = {"messages": Message, "passages": Passage}
_MOST_PIECES = 200_000  # far more than the longest answer has characters


def arrange(stages: Iterable[Stage] = ()) -> Orders:
    """ORDER with the user's stages in it. One with a built-in stage's name replaces that, in every task."""
    if not isinstance(stages, Iterable):
        raise InvalidInput("stages must be a list, such as stages=[WordLimit()].")
    orders: Orders = {task: list(order) for task, order in ORDER.items()}
    for stage in stages:
        _check(stage)
        namesakes = [one for order in orders.values() for one in order if one.name == stage.name]
        if any(isinstance(one, PlugIn) for one in namesakes):
            raise InvalidInput(f"Two stages are named {stage.name}. Give each a name of its own.")
        inherited = [field for one in namesakes for field in one.writes]
        plug_in = PlugIn(stage, inherited)
        for task, order in orders.items():
            names = [one.name for one in order]
            if stage.name in names:
                order[names.index(stage.name)] = plug_in
            elif task in stage.for_tasks and not namesakes:
                order.insert(_place_among(names, stage, task), plug_in)
    return orders


def _place_among(names: list[str], stage: Stage, task: Task) -> int:
    """Nothing goes before the first stage, which reads the prompt."""
    if stage.before not in names[1:]:
        raise InvalidInput(f"For {task}, a stage goes before one of {', '.join(names[1:])}.")
    # Reasoning is the start of generation, and is paid for.
    before = "reason" if stage.before == "generate" else stage.before
    return names.index(before)


def _check(stage: Stage) -> None:
    name = getattr(stage, "name", None)
    if not (isinstance(stage, Stage) and isinstance(name, str) and name):
        raise InvalidInput(f"{stage!r} is not an instance of a Stage subclass with a name.")
    if name == "settle":
        raise InvalidInput("A stage cannot replace settle, which every request must reach.")
    if inspect.iscoroutinefunction(stage.run) or inspect.isasyncgenfunction(stage.run):
        raise InvalidInput(f"The {name} stage's run is async. To work alongside, return a Future.")
    if stage.switch and str(stage.switch) not in SPECS:
        switches = ", ".join(knob for knob, spec in SPECS.items() if isinstance(spec.default, bool))
        raise InvalidInput(f"The {name} stage's switch, {stage.switch!r}, is no knob. Use one of {switches}.")
    if not isinstance(stage.for_tasks, tuple | list | set) or not set(stage.for_tasks) <= set(ORDER):
        raise InvalidInput(f"The {name} stage's for_tasks must be a list of some of {', '.join(ORDER)}.")


class PlugIn(Stage):
    """Makes a mistake show in the stage that made it, before it can harm a later one."""

    def __init__(self, stage: Stage, inherited: Sequence[str]) -> None:
        self._stage = stage
        self.writes = tuple(dict.fromkeys([*_WRITES, *inherited]))
        self._records = set(self.writes) - {"answer"}
        self.name = stage.name
        self.switch = stage.switch
        self.reads_answer = stage.reads_answer

    def run(self, request: Request) -> Decision | Streaming | Future[Decision]:
        question = request.question
        answer = request.answer

        # A field that the stage has broken is put back, so that the request can still be settled.
        before = {name: copy.copy(value) for name, value in vars(request).items() if name in self._records}
        try:
            result = self._stage.run(request)
        finally:
            fault = _fault_in(request, before)
            if fault:
                vars(request).update(before, answer=answer)
        if fault:
            raise TypeError(fault)

        if isinstance(result, Generator):
            return _only_text(result, None)
        if not isinstance(result, Decision):
            return result
        if request.question != question:
            result = replace(result, evidence={**result.evidence, "Sent on as": Quote(request.question)})

        # A stage that has set request.answer is treated as if it had returned that as a generator.
        own_answer = request.answer
        request.answer = answer
        if own_answer is answer or result.outcome in ENDS_REQUEST:
            return result
        return _only_text(iter(own_answer or ()), result)


def _fault_in(request: Request, before: dict[str, Any]) -> str:
    for name, was in before.items():
        now = getattr(request, name)
        kind = _ITEMS.get(name)
        if kind and not (isinstance(now, list | tuple) and all(isinstance(item, kind) for item in now)):
            return f"request.{name} must be a list of {kind.__name__}, not {reprlib.repr(now)}."
        if not kind and not isinstance(now, type(was)):
            return f"request.{name} must stay of the type {type(was).__name__}, not {reprlib.repr(now)}."
    request.messages = list(request.messages)
    request.passages = list(request.passages)
    holds_text = request.messages and all(isinstance(one.content, str) for one in request.messages)
    if before["messages"] and not holds_text:
        return "request.messages must keep a message, and each must hold text."
    return ""


def _only_text(pieces: Iterator[str], decision: Decision | None) -> Streaming:
    for _ in range(_MOST_PIECES):
        try:
            piece = next(pieces)
        except StopIteration as end:
            return decision or end.value
        if not isinstance(piece, str):
            raise TypeError(f"it yielded {reprlib.repr(piece)}, and a stage may yield only text.")
        yield piece
    raise RuntimeError(f"it has yielded {_MOST_PIECES:,} pieces, so it seems never to end.")
