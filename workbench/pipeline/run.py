"""Take a request through its stages, and settle it exactly once, whatever any of them does.

Up to the model, the stages run one after another. From there on the answer is a stream, so each stage wraps
the generator of the one before, and nothing runs until the last generator is read:

    generate -> read_calls -> screen_output -> check_json -> check_support -> the caller

That is how a guard can hold a sentence back while the model is already writing the next. Settlement is
outside the chain. It returns the credit and the rate limits that were reserved, so it must follow every
exit: an answer, a refusal, a crash, or a caller who has gone.
"""

import contextvars
import time
from collections.abc import Sequence
from threading import Thread

from workbench.core.cancellation import caller_has_gone
from workbench.core.trace import Arrived, Decision, Done, Reply, StageEnded, Token
from workbench.pipeline.order import built_in_stages
from workbench.pipeline.plug_in import Orders, arrange
from workbench.pipeline.request import Request
from workbench.pipeline.services import Services
from workbench.pipeline.stage import Stage
from workbench.pipeline.stage_run import StageRun, Verdicts
from workbench.workers.pool import keeping_models


class _BetweenStages(Stage):
    name = "pipeline"


class Pipeline:
    def __init__(self, services: Services, orders: Orders | None = None) -> None:
        orders = orders or arrange()
        # A user's stage may want the whole conversation, perhaps to shorten it in a way of its own.
        reads_prompt = any(isinstance(stage, Stage) and not stage.reads_answer for stage in orders["chat"])
        built_in = built_in_stages(services, trims_early=not reads_prompt)
        self._orders = {
            task: [stage if isinstance(stage, Stage) else built_in[stage] for stage in order]
            for task, order in orders.items()
        }
        self._observers = services.recorder.add, services.monitor.add

    def run(self, request: Request) -> None:
        *order, settle = self._orders[request.options.task]

        # Answer
        try:
            stages = [stage for stage in order if stage.takes_part(request)]
            names = tuple(stage.name for stage in (*stages, settle))
            request.emit(Arrived(0.0, request.id, names))
            with keeping_models():
                _answer_each_choice(stages, request)
        except BaseException as error:
            StageRun(_BetweenStages(), request, Verdicts()).end(error)

        # Settle. A caller who has gone must not cut this short.
        caller_has_gone.set(lambda: False)
        StageRun(settle, request, Verdicts()).begin(even_if_stopped=True)

        # Report
        request.options = request.options._replace(sound=None)  # no recording outlives its request
        reply = _reply_to(request)
        request.lifecycle.reply = reply
        for observe in self._observers:
            observe(request, time.time())
        request.listener(Done(request.elapsed(), reply))


def _answer_each_choice(stages: Sequence[Stage], request: Request) -> None:
    """Several choices (the API's `n`) share the stages as far as the model, and one bill."""
    names = [stage.name for stage in stages]
    parting = names.index("generate") if "generate" in names else len(stages)
    shared_stages = stages[:parting]
    own_stages = stages[parting:]

    first = _Choice(request)
    first.pass_through(shared_stages)
    if request.options.choices > 1:
        first.verdicts.apply(wait=True)
        # An iterator can be read only once, and every choice needs all of it.
        known_answer = None if request.answer is None else list(request.answer)
        if not request.ended:
            request.fork(known_answer)

    # Each has a thread, so that they reach the engine together and are decoded in one batch.
    others = []
    for other in request.choices[1:]:
        context = contextvars.copy_context()  # in which they keep the first one's models
        others.append(Thread(target=context.run, args=(_Choice(other).answer, own_stages)))
    for thread in others:
        thread.start()
    try:
        first.answer(own_stages)
    finally:
        for thread in others:
            thread.join()


class _Choice:
    """One answer's way. The stages that stream form a chain of generators, which runs as it is read."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self.verdicts = Verdicts()
        self._runs: list[StageRun] = []

    def pass_through(self, stages: Sequence[Stage]) -> None:
        request = self._request
        caller_has_gone.set(lambda: request.lifecycle.why_cancelled)
        for stage in stages:
            if request.answer is None:
                self.verdicts.apply(wait=False)
            if reason := _reason_to_skip(stage, request):
                request.emit(StageEnded(request.elapsed(), stage.name, 0.0, Decision.skip(reason)))
            else:
                run = StageRun(stage, request, self.verdicts)
                self._runs.append(run)
                run.begin()

    def answer(self, stages: Sequence[Stage]) -> None:
        self.pass_through(stages)
        was_replaced = not self._release()
        if was_replaced and not (self._request.ended or self._request.trace.text):
            # A late verdict brought an answer of its own, which must be screened like any other.
            done = [run.stage for run in self._runs if run.has_had_its_say]
            self.pass_through([stage for stage in stages if stage.reads_answer and stage not in done])
            self._release()
        for run in reversed(self._runs):
            run.close()

    def _release(self) -> bool:
        """No text goes out before every verdict is in. False if one of those brought another answer."""
        request = self._request
        answer = self._request.answer
        for text in answer or ():
            self.verdicts.apply(wait=bool(text))
            if text and not request.ended and request.answer is answer:
                request.emit(Token(request.elapsed(), text, written=len(request.output.so_far)))
        self.verdicts.apply(wait=True)
        return request.answer is answer


def _reason_to_skip(stage: Stage, request: Request) -> str | None:
    if request.outcome == "failed":
        return "The request failed."
    if request.ended:
        return f"The request was {request.outcome}."
    if request.answer is not None and not stage.reads_answer:
        return "The answer is already known."
    if stage.switch and not getattr(request.knobs, stage.switch):
        return "Switched off."
    return None


def _reply_to(request: Request) -> Reply:
    trace = request.trace
    reason = request.status.reason
    was_answered = bool(trace.text or request.tool_calls or request.images) and request.outcome != "blocked"
    text = trace.text
    if request.ended and not text:
        text = reason
    return Reply(
        id=request.id,
        text=text,
        outcome=request.outcome,
        reason=reason,
        note=request.grounding.note if was_answered or not request.ended else "",
        model=request.model_id,
        finish_reason=request.finish_reason,
        usage=request.settlement.usage,
        cost=request.settlement.cost,
        citations=tuple(request.passages) if was_answered else (),
        support=request.grounding.support,
        flags=request.flags,
        trace=trace,
        tool_calls=request.tool_calls,
        images=request.images,
        wording=request.grounding.wording if was_answered else "",
    )
