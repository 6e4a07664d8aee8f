"""The two screening stages: one before the model, and one between the model and the reader."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from workbench.safety.answers import screened
from workbench.safety.guard import Guard
from workbench.safety.prompts import redact_messages, score_messages
from workbench.safety.screener import Screener
from workbench.stage import Request, Stage, Streaming
from workbench.trace import Action, Decision, Quote


class ScreenInput(Stage):
    name = switch = "screen_input"

    def __init__(self, screener: Screener) -> None:
        self._screener = screener

    def run(self, request: Request) -> Decision | Future[Decision]:
        """Redaction always comes first. Scoring can run alongside the model, unless it too may redact."""
        guard, sent = Guard.of(request, self._screener, self), request.question
        request.messages, _ = redact_messages(guard, request.messages)

        def score() -> Decision:
            at_most: Action = "block" if request.task in ("chat", "speech") else guard.policy.on_embeddings
            request.messages = score_messages(guard, request.messages, at_most)
            changed = {"Sent on as": Quote(request.question)} if request.question != sent else {}
            return guard.decide(request, "The prompt", "Every layer let it pass.", changed)

        rules = (guard.policy.harm, guard.policy.injection, *guard.policy.category.values())
        can_overlap = request.task == "chat" and all(rule.redact is None for rule in rules)
        if request.knobs.screen_when == "before" or guard.action == "block" or not can_overlap:
            return score()
        thread = ThreadPoolExecutor(1)
        verdict = thread.submit(score)
        thread.shutdown(wait=False)
        return verdict


class ScreenOutput(Stage):
    name = switch = "screen_output"
    reads_answer = True

    def __init__(self, screener: Screener) -> None:
        self._screener = screener

    def run(self, request: Request) -> Streaming:
        return self._screen(request, request.answer or iter(()), Guard.of(request, self._screener, self))

    def _screen(self, request: Request, answer: Iterator[str], guard: Guard) -> Streaming:
        segments = yield from screened(answer, guard, request.canary)
        all_clear = "Every segment was checked before it was released."
        return guard.decide(request, "The answer", all_clear, {"Segments checked": segments})
