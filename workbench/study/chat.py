"""A visitor's conversation on the Playground."""

import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from workbench.errors import InvalidInput
from workbench.knobs import Knobs
from workbench.stream import Stream
from workbench.study.examples import EXAMPLES, OPENING_QUESTION
from workbench.trace import Reply

if TYPE_CHECKING:
    from workbench.bench import Workbench


@dataclass(frozen=True)
class Turn:
    messages: list[dict[str, str]]
    knobs: Knobs
    scope: str
    stream: Stream

    @property
    def prompt(self) -> str:
        return self.messages[-1]["content"]


class Chat:
    """Each action yields its turns as they start. Let one end before asking for the next."""

    def __init__(self, bench: "Workbench", scope: str, tenant: str = "demo") -> None:
        self._bench, self._scope, self._tenant = bench, scope, tenant
        self.turns: list[Turn] = []
        self.example: str | None = None  # the example that the latest turn belongs to
        self.unasked = True  # the visitor has yet to do anything

    def open(self, knobs: Knobs) -> Iterator[Turn]:
        """Show a working example, which the visitor's first message will replace."""
        return self._send_each((OPENING_QUESTION,), knobs)

    def run_example(self, name: str, knobs: Knobs) -> Iterator[Turn]:
        self.clear()
        self.example = name
        return self._send_each(EXAMPLES[name].prompts, EXAMPLES[name].knobs(knobs))

    def say(self, text: str, knobs: Knobs) -> Iterator[Turn]:
        if self.unasked:
            self.clear()
        self.example = None
        return iter([self._send([*self._history(), {"role": "user", "content": text}], knobs, self._scope)])

    def ask_again(self, knobs: Knobs) -> Iterator[Turn]:
        """The latest request once more, with the same history and the knobs as they are now."""
        if self.unasked and not self.turns:
            return self.say(OPENING_QUESTION, knobs)
        self.example, self.unasked = None, False
        return iter([self._send(turn.messages, knobs, turn.scope) for turn in self.turns[-1:]])

    def report(self, reply: Reply) -> str:
        """Send a reply to review, and say what became of it."""
        try:
            about = "answer" if reply.trace.text else "harm"
            self._bench.records.report(reply.id, about=about, tenant=self._tenant)
        except InvalidInput:
            return "The log no longer has this request, so it cannot be reported."
        return "Reported. It is in your queue on the Safety page, under Review."

    def clear(self) -> None:
        self.turns, self.example, self.unasked = [], None, False

    def _send_each(self, prompts: tuple[str, ...], knobs: Knobs) -> Iterator[Turn]:
        scope = f"{self._scope}/{uuid.uuid4().hex}"  # an empty cache and a full bucket, every time
        for prompt in prompts:
            yield (turn := self._send([{"role": "user", "content": prompt}], knobs, scope))
            if turn.stream.result().outcome != "generated":
                return

    def _send(self, messages: list[dict[str, str]], knobs: Knobs, scope: str) -> Turn:
        stream = self._bench.stream(messages, knobs, tenant=self._tenant, scope=scope)
        self.turns.append(Turn(messages, knobs, scope, stream))
        return self.turns[-1]

    def _history(self) -> list[dict[str, str]]:
        """A refused prompt stays out, or it would get every later message refused too."""
        if not self.turns:
            return []
        latest = self.turns[-1]
        reply = latest.stream.close()
        if reply.outcome == "blocked" or not reply.trace.text:
            return latest.messages[:-1]
        return [*latest.messages, {"role": "assistant", "content": reply.text}]
