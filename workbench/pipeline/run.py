"""Take a request through its stages, and settle it exactly once, whatever any of them does."""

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
        try:
            stages = [stage for stage in order if stage.takes_part(request)]
            request.emit(Arrived(0.0, request.id, tuple(stage.name for stage in (*stages, settle))))
            _answer_each_choice(stages, request)
        except BaseException as error:
            StageRun(_BetweenStages(), request, Verdicts()).end(error)
        caller_has_gone.set(lambda: False)
        StageRun(settle, request, Verdicts()).begin(even_if_stopped=True)

        request.options = request.options._replace(sound=None)  # no recording outlives its request
        reply = request.lifecycle.reply = _reply_to(request)
        for observe in self._observers:
            observe(request, time.time())
        request.listener(Done(request.elapsed(), reply))


def _answer_each_choice(stages: Sequence[Stage], request: Request) -> None:
    """Several choices share the stages as far as the model, and one bill."""
    parting = next((at for at, stage in enumerate(stages) if stage.name == "generate"), len(stages))
    first = _Choice(request)
    first.pass_through(stages[:parting])
    if request.options.choices > 1:
        first.verdicts.apply(wait=True)
        if not request.ended:
            request.fork()
    others = [Thread(target=_Choice(other).answer, args=(stages[parting:],)) for other in request.choices[1:]]
    for thread in others:
        thread.start()
    try:
        first.answer(stages[parting:])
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
                request.emit(StageEnded(request.elapsed(), stage.name, 0.0, Decision("skipped", reason)))
            else:
                self._runs.append(run := StageRun(stage, request, self.verdicts))
                run.begin()

    def answer(self, stages: Sequence[Stage]) -> None:
        self.pass_through(stages)
        if not self._release() and not (self._request.ended or self._request.trace.text):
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
    if request.ended:
        return f"The request was {request.outcome}." if request.outcome != "failed" else "The request failed."
    if request.answer is not None and not stage.reads_answer:
        return "The answer is already known."
    if stage.switch and not getattr(request.knobs, stage.switch):
        return "Switched off."
    return None


def _reply_to(request: Request) -> Reply:
    trace = request.trace
    reason = request.status.reason
    was_answered = bool(trace.text or request.tool_calls or request.images) and request.outcome != "blocked"
    return Reply(
        id=request.id,
        text=trace.text or (reason if request.ended else ""),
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
