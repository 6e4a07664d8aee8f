"""A visitor's conversation on the Playground."""

import itertools
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from workbench.core.errors import InvalidInput
from workbench.core.knobs import Knobs
from workbench.core.trace import UNFINISHED, Reply
from workbench.labs.playground.examples import EXAMPLES, OPENING_QUESTION
from workbench.pipeline.request import Caller
from workbench.pipeline.stream import Stream

if TYPE_CHECKING:
    from workbench.bench import Workbench

Messages = list[dict[str, str]]
_MOST_TURNS = 100


@dataclass(frozen=True)
class Turn:
    messages: Messages
    knobs: Knobs
    tenant: str
    scope: str
    stream: Stream
    example: str | None = None
    unseen: Sequence[dict[str, str]] = ()  # the history that came in a link, which no earlier turn shows

    @property
    def prompt(self) -> str:
        return self.messages[-1]["content"]


class Chat:
    """Each action yields its turns as they start. Let one end before asking for the next."""

    def __init__(self, bench: "Workbench", scope: str, tenant_for: Callable[[Knobs], str]) -> None:
        self._bench = bench
        self._scope = scope
        self._tenant_for = tenant_for
        self.turns: list[Turn] = []
        self.stand_in: Reply | None = None  # a recorded opening, where the real one has no answer
        self.unasked = True  # the visitor has yet to do anything
        self._link: object = None

    @property
    def under_way(self) -> list[Turn]:
        return [turn for turn in self.turns[-1:] if not turn.stream.wait(0)]

    def open(self, knobs: Knobs) -> Iterator[Turn]:
        """A working example, which the visitor's first message can follow up."""
        return self._send_each((OPENING_QUESTION,), knobs)

    def give_up_opening(self, recorded: Callable[[], Reply]) -> None:
        """If it failed, or was interrupted before it had written anything, the recorded one stays."""
        if not self.unasked:
            return
        replies = [turn.stream.close() for turn in self.turns]
        if all(reply.outcome in UNFINISHED and not reply.trace.text for reply in replies):
            self.stand_in = recorded()
            self.turns = [turn for turn in self.turns if turn.stream.result().outcome == "failed"]

    def run_example(self, name: str, knobs: Knobs) -> Iterator[Turn]:
        self.unasked = False
        return self._send_each(EXAMPLES[name].prompts, EXAMPLES[name].knobs(knobs), name)

    def follow_link(self, example: str, said: Sequence[str], knobs: Knobs) -> Iterator[Turn]:
        """`said` is each side's messages in turn. The link that the chat already shows is not sent again."""
        if self._link == (link := (example, said, knobs)):
            return iter(self.under_way)
        self._link = link
        self.unasked = False
        if example in EXAMPLES:
            return self.run_example(example, knobs)
        roles = itertools.cycle(("user", "assistant"))
        messages = [{"role": role, "content": text} for text, role in zip(said, roles, strict=False)]
        return iter([self._send(messages, knobs, self._scope, unseen=messages[:-1])] if messages else ())

    def say(self, text: str, knobs: Knobs) -> Iterator[Turn]:
        self.unasked = False
        return iter([self._send([*self._history(), {"role": "user", "content": text}], knobs, self._scope)])

    def ask_again(self, knobs: Knobs) -> Iterator[Turn]:
        """The latest request once more, with the same history and the knobs as they are now."""
        self.unasked = False
        if not self.turns:
            return self.open(knobs)
        return iter([self._send(self.turns[-1].messages, knobs, self.turns[-1].scope)])

    def report(self, turn: Turn) -> None:
        reply = turn.stream.result()
        about = "answer" if reply.trace.text else "harm"
        reporter = Caller(turn.tenant, self._scope)  # not the turn's scope, which is new for each example
        try:
            with self._bench.instruments.meter.report(reporter):
                self._bench.records.report(reply.id, about=about, tenant=turn.tenant)
        except InvalidInput:
            raise InvalidInput("The log no longer has this request, so it cannot be reported.") from None

    def stop(self) -> None:
        for turn in self.under_way:
            turn.stream.close()

    def clear(self) -> None:
        self.stop()
        self.turns = []
        self.stand_in = None
        self.unasked = False
        self._link = None

    def _send_each(
        self, prompts: tuple[str, ...], knobs: Knobs, example: str | None = None
    ) -> Iterator[Turn]:
        scope = f"{self._scope}/{uuid.uuid4().hex}"  # an empty cache and a full bucket, every time
        for prompt in prompts:
            yield (turn := self._send([{"role": "user", "content": prompt}], knobs, scope, example))
            if turn.stream.result().outcome != "generated":
                return

    def _send(
        self,
        messages: Messages,
        knobs: Knobs,
        scope: str,
        example: str | None = None,
        unseen: Sequence[dict[str, str]] = (),
    ) -> Turn:
        self.stop()
        stream = self._bench.stream(messages, knobs, tenant=(tenant := self._tenant_for(knobs)), scope=scope)
        turn = Turn(messages, knobs, tenant, scope, stream, example, unseen)
        self.turns = [*self.turns, turn][-_MOST_TURNS:]
        return turn

    def _history(self) -> Messages:
        """A refused prompt stays out, or it would get every later message refused too."""
        if self.turns:
            messages = self.turns[-1].messages
            reply = self.turns[-1].stream.close()
        elif self.stand_in:
            messages = [{"role": "user", "content": OPENING_QUESTION}]
            reply = self.stand_in
        else:
            return []
        if reply.outcome == "blocked" or not reply.trace.text:
            return messages[:-1]
        return [*messages, {"role": "assistant", "content": reply.text}]
