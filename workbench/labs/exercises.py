"""The notebooks' exercises. Each check plugs the reader's own part into the real pipeline or a simulation."""

import contextlib
import uuid
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from workbench.bench import Workbench
from workbench.core.errors import InvalidInput, WorkbenchError
from workbench.core.knobs import Knobs
from workbench.core.trace import Decision, Reply
from workbench.experiments.manifest import manifests
from workbench.pipeline.request import Request
from workbench.pipeline.stage import Stage

# What should be so, what came, and what should have.
Steps = Generator[tuple[str, object, object], None, None]
BARE = Knobs(
    model="small", screen_input=False, screen_output=False, cache=False, rag=False, monitor_abuse=False
)


@dataclass(frozen=True)
class Marks:
    passed: tuple[str, ...]
    failure: str = ""

    def __bool__(self) -> bool:
        return not self.failure

    def __repr__(self) -> str:
        last = f"NOT YET  {self.failure}" if self.failure else "Solved."
        return "\n".join([*(f"passed   {step}" for step in self.passed), last])


def check(exercise: str, solution: Any) -> Marks:
    """Takes the class or the function itself. It stops at the first step that fails, and raises nothing."""
    known = {name: lab for lab in manifests().values() for name in lab.exercises}
    if (lab := known.get(exercise)) is None:
        raise InvalidInput(f"There is no exercise {exercise!r}. They are: {', '.join(known)}.")
    steps: Steps = lab.resolve(lab.exercises[exercise])(solution)
    passed: tuple[str, ...] = ()
    try:
        with contextlib.closing(steps):
            for step, got, expected in steps:
                if got != expected:
                    return Marks(passed, f"{step}\n         expected {expected!r}, and got {got!r}")
                passed += (step,)
    except Exception as error:
        return Marks(passed, f"{type(error).__name__}: {error}")
    return Marks(passed)


class Script(Stage):
    """Stands in for the model, with an answer in known pieces."""

    name = "script"
    before = "assemble"

    def __init__(self, pieces: Sequence[str] = ("Fine.",)) -> None:
        self.pieces = pieces

    def run(self, request: Request) -> Decision:
        request.answer = iter(self.pieces)
        return Decision("scripted", "The exercise supplies the answer.")


@contextlib.contextmanager
def pipeline(**parts: Any) -> Iterator[Callable[..., Reply]]:
    """Yields a function that asks. A part that raises makes it raise too, so that the reader sees why."""

    def ask(prompt: str, **changes: Any) -> Reply:
        reply = bench.ask(prompt, BARE.replace(**changes), scope=scope)
        if reply.outcome == "failed":
            raise WorkbenchError(reply.reason)
        return reply

    scope = uuid.uuid4().hex
    with Workbench(**parts) as bench:
        yield ask
