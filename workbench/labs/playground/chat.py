"""A visitor's conversation on the Playground."""

import itertools
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from workbench.core.errors import InvalidInput
from workbench.core.knobs import Knobs
from workbench.core.trace import UNFINISHED, Loading, Reply
from workbench.labs.background import Experiment, await_streams, is_wanted
from workbench.labs.playground.examples import EXAMPLES, OPENING_QUESTION
from workbench.labs.playground.photos import Message, Photo, has_photos, text_of, user_message
from workbench.pipeline.request import Caller
from workbench.pipeline.stream import Stream

if TYPE_CHECKING:
    from workbench.bench import Workbench

_MOST_TURNS = 100
_LOOK_EVERY_S = 0.02


@dataclass(frozen=True)
class Turn:
    messages: list[Message]
    knobs: Knobs
    tenant: str
    scope: str
    stream: Stream
    example: str | None = None
    unseen: Sequence[Message] = ()  # the history that came in a link, which no earlier turn shows
    photos: Sequence[Photo] = ()  # those of its last message
    restarts_if_cold: bool = False  # its example begins again if it has to wait for a model

    @property
    def prompt(self) -> str:
        return text_of(self.messages[-1])

    @property
    def is_warm_up(self) -> bool:
        """Whether it only serves to load the models, and a warm request will take its place."""
        return self.restarts_if_cold and any(isinstance(event, Loading) for event in self.stream.trace)


@dataclass(frozen=True)
class _Script:
    """The prompts of an example, or of the opening."""

    prompts: tuple[str, ...]
    knobs: Knobs
    example: str | None
    earlier: list[Turn]  # the conversation before it
    restarts_left: int = 2  # its second prompt may need a model that its first did not


class Chat:
    """An action sends its requests whether or not a page is there to watch. It returns `follow()`."""

    def __init__(self, bench: "Workbench", scope: str, tenant_for: Callable[[Knobs], str]) -> None:
        self._bench = bench
        self._scope = scope
        self._tenant_for = tenant_for
        self._link: object = None  # the last one that was followed
        self._example: Experiment[Turn] | None = None  # it sends an example's later requests

        self.turns: list[Turn] = []
        self.stand_in: Reply | None = None  # a recorded opening, where the real one has no answer
        self._was_opened = False  # if not, the recorded opening is only a picture, and no part of the history
        self.unasked = True  # the visitor has yet to do anything

    @property
    def is_busy(self) -> bool:
        if self._example and not self._example.ended:
            return True
        return bool(self.turns) and not self.turns[-1].stream.wait(0)

    def follow(self) -> Iterator[Turn]:
        """The latest turn, and then each one that the running example adds."""
        seen = None
        while True:
            example = self._example
            more_may_come = example is not None and not example.ended  # read first, or a turn could be missed
            latest = self.turns[-1] if self.turns else None
            if latest is not None and latest is not seen:
                seen = latest
                yield latest
            elif example and more_may_come:
                example.wait(_LOOK_EVERY_S)
            else:
                return

    def open(self, knobs: Knobs) -> Iterator[Turn]:
        """A working example, which the visitor's first message can follow up."""
        self._was_opened = True
        return self._send_each((OPENING_QUESTION,), knobs)

    def give_up_opening(self, recorded: Callable[[], Reply]) -> None:
        """If it failed, or was interrupted before a warm request wrote anything, the recorded one stays."""
        if not self.unasked:
            return
        self.stop()
        replies = [turn.stream.result() for turn in self.turns if not turn.is_warm_up]
        if all(reply.outcome in UNFINISHED and not reply.trace.text for reply in replies):
            self.stand_in = recorded()
            self.turns = [turn for turn in self.turns if turn.stream.result().outcome == "failed"]

    def run_example(self, name: str, knobs: Knobs) -> Iterator[Turn]:
        self.unasked = False
        return self._send_each(EXAMPLES[name].prompts, EXAMPLES[name].knobs(knobs), name)

    def follow_link(self, example: str, said: Sequence[str], knobs: Knobs) -> Iterator[Turn]:
        """`said` is each side's messages in turn. The link that the chat already shows is not sent again."""
        link = (example, said, knobs)
        if link == self._link:
            return self.follow()
        self._link = link
        self.unasked = False
        if example in EXAMPLES:
            return self.run_example(example, knobs)
        if not said:
            return iter(())
        roles = itertools.cycle(("user", "assistant"))
        messages = [{"role": role, "content": text} for text, role in zip(said, roles, strict=False)]
        self.stop()
        self._send(messages, knobs, self._scope, unseen=messages[:-1])
        return self.follow()

    def say(self, text: str, knobs: Knobs, photos: Sequence[Photo] = ()) -> Iterator[Turn]:
        self.unasked = False
        self.stop()
        self._send([*self._history(), user_message(text, photos)], knobs, self._scope, photos=photos)
        return self.follow()

    def ask_again(self, knobs: Knobs) -> Iterator[Turn]:
        """The latest request once more, with the same history and the knobs as they are now."""
        self.unasked = False
        if not self.turns:
            return self.open(knobs)
        self.stop()
        latest = self.turns[-1]
        self._send(latest.messages, knobs, latest.scope, photos=latest.photos)
        return self.follow()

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
        if self._example:
            self._example.stop()
        if self.turns:
            self.turns[-1].stream.close()

    def clear(self) -> None:
        self.stop()
        self.turns = []
        self.stand_in = None
        self.unasked = False
        self._link = None

    def _send_each(
        self, prompts: tuple[str, ...], knobs: Knobs, example: str | None = None
    ) -> Iterator[Turn]:
        self.stop()
        script = _Script(prompts, knobs, example, earlier=self.turns)
        first = self._begin(script)
        self._example = Experiment(lambda: self._carry_on(script, first))
        return self.follow()

    def _begin(self, script: _Script) -> Turn:
        scope = f"{self._scope}/{uuid.uuid4().hex}"  # an empty cache and a full bucket, every time
        return self._send_line(script, 0, scope, after=script.earlier)

    def _carry_on(self, script: _Script, turn: Turn) -> Iterator[Turn]:
        """Each prompt is sent once the one before it has been answered. A refusal ends the example.

        An example is there to show where a request's time goes, and loading a model would dwarf all the
        rest. So if one of its requests had to wait for a model, the example begins again in their place.
        """
        sent = 1
        while True:
            (reply,) = await_streams([turn.stream])
            if reply.outcome in UNFINISHED or not is_wanted():
                return
            if turn.is_warm_up:
                # The models have kept their work on this prompt, which would hide the time that it takes.
                self._bench.instruments.forget_scores()
                knobs = script.knobs.replace(prefix_reuse=False)
                script = replace(script, knobs=knobs, restarts_left=script.restarts_left - 1)
                turn = self._begin(script)
                sent = 1
            elif sent < len(script.prompts) and reply.outcome == "generated":
                turn = self._send_line(script, sent, turn.scope, after=self.turns)
                sent += 1
            else:
                return
            yield turn

    def _send_line(self, script: _Script, line: int, scope: str, after: list[Turn]) -> Turn:
        return self._send(
            [user_message(script.prompts[line])],
            script.knobs,
            scope,
            example=script.example,
            restarts_if_cold=script.restarts_left > 0,
            after=after,
        )

    def _send(
        self,
        messages: list[Message],
        knobs: Knobs,
        scope: str,
        *,
        example: str | None = None,
        unseen: Sequence[Message] = (),
        photos: Sequence[Photo] = (),
        restarts_if_cold: bool = False,
        after: list[Turn] | None = None,
    ) -> Turn:
        """The new turn comes `after` these, or else after all that there are."""
        if any(has_photos(message) for message in messages):
            # Retrieval cannot see a photo, and would find passages about the words "image" or "picture".
            knobs = knobs.replace(rag=False)
        tenant = self._tenant_for(knobs)
        stream = self._bench.stream(messages, knobs, tenant=tenant, scope=scope)
        turn = Turn(messages, knobs, tenant, scope, stream, example, unseen, photos, restarts_if_cold)
        earlier = self.turns if after is None else after
        self.turns = [*earlier, turn][-_MOST_TURNS:]  # a new list, since a page may be reading the old one
        return turn

    def _history(self) -> list[Message]:
        """A refused prompt stays out, or it would get every later message refused too."""
        if self.turns:
            messages = self.turns[-1].messages
            reply = self.turns[-1].stream.result()
        elif self.stand_in and self._was_opened:
            messages = [user_message(OPENING_QUESTION)]
            reply = self.stand_in
        else:
            return []
        if reply.outcome == "blocked" or not reply.trace.text:
            return messages[:-1]
        return [*messages, {"role": "assistant", "content": reply.text}]
