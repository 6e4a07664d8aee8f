"""The way of a request. Cheap refusals come first, and the model comes as late as it can."""

import time
from collections.abc import Sequence
from threading import Thread

from workbench.assembly.stage import Assemble
from workbench.cache.stage import Cache
from workbench.errors import InvalidInput
from workbench.gateway.stages import Admit, Reserve, Route, Settle
from workbench.generation import Generate
from workbench.parts import Parts
from workbench.prompts.stage import UseVersion
from workbench.rag.embedding import Embed
from workbench.rag.stage import Retrieve
from workbench.rag.support import CheckSupport
from workbench.reasoning import Reason
from workbench.rollouts.stage import Split
from workbench.safety.canary import canary_for
from workbench.safety.moderation import Moderate
from workbench.safety.stages import ScreenInput, ScreenOutput
from workbench.stage import Request, Stage, Task
from workbench.stage_run import StageRun, apply_verdict
from workbench.trace import Arrived, Decision, Done, Reply, StageEnded, Token, Trace
from workbench.voice.stages import Speak, Transcribe


class Pipeline:
    def __init__(self, parts: Parts, custom: Sequence[Stage] = ()) -> None:
        admit = Admit(parts.accounts, parts.quotas, parts.recorder.abuse.throttled)
        screen_input, assemble = ScreenInput(parts.screener), Assemble(parts.models, parts.backends)
        self._stages: list[Stage] = [
            admit,
            screen_input,
            Route(parts.accounts, parts.quotas, parts.credit, parts.backends, parts.versions.serving),
            Cache(parts.cache, parts.library, parts.models, parts.cache_rules),
            Retrieve(parts.library, parts.models, parts.screener),
            assemble,
            Generate(parts.models, parts.backends, parts.prefixes, assemble),
            ScreenOutput(parts.screener),
            CheckSupport(parts.models.verifier),
        ]
        self._version, self._reason = UseVersion(parts.registry_of), Reason(assemble)
        self._rollout = Split(parts.rollouts)
        self._settle = Settle(parts.accounts, parts.credit)
        self._recorder, self._monitor, self._secret = parts.recorder, parts.monitor, parts.secret
        reserve = Reserve(parts.accounts, parts.quotas, parts.credit)
        self._ways: dict[Task, list[Stage]] = {
            "chat": self._stages,
            "embedding": [admit, screen_input, reserve, Embed(parts.models)],
            "moderation": [admit, reserve, Moderate(parts.screener)],
            "transcription": [admit, reserve, Transcribe(parts.models.listener), screen_input],
            "speech": [admit, screen_input, reserve, Speak(parts.models.speaker)],
        }
        for stage in custom:
            self._insert(stage)

    def run(self, request: Request) -> None:
        """A stage's error becomes its decision, so every request reaches settlement, exactly once."""
        request.canary = (
            canary_for(self._secret, request.tenant, request.scope) if request.knobs.canary else ""
        )
        stages = self._way_of(request)
        names = [stage.name for stage in stages]
        request.emit(Arrived(0.0, request.id, (*names, self._settle.name)))

        # Several choices share the way as far as the model, and one bill.
        parting = names.index("generate") if "generate" in names else len(names)
        _pass_through(stages[:parting], request)
        apply_verdict(request, wait=request.choices > 1)
        if not request.ended:
            request.fork()
        others = [Thread(target=_answer, args=(stages[parting:], other)) for other in request.others]
        for thread in others:
            thread.start()
        _answer(stages[parting:], request)
        for thread in others:
            thread.join()
        apply_verdict(request, wait=True)
        StageRun(self._settle, request).begin()

        request.reply = _reply_to(request)
        self._recorder.add(request, now := time.time())
        self._monitor.add(request, now)
        request.sound = None  # no recording outlives its request
        request.listener(Done(request.elapsed(), request.reply))

    def _way_of(self, request: Request) -> list[Stage]:
        """Three stages take part only when they have something to do."""
        stages = list(self._ways[request.task])
        if request.task == "chat" and request.knobs.stored_prompt:
            stages.insert(1, self._version)
        if request.task == "chat" and self._rollout.rollouts_for(request):
            stages.insert(1, self._rollout)
        if request.task == "chat" and request.knobs.reasoning_effort != "none":
            stages.insert([stage.name for stage in stages].index("generate"), self._reason)
        return stages

    def _insert(self, stage: Stage) -> None:
        if not isinstance(stage, Stage) or not hasattr(stage, "name"):
            raise InvalidInput(f"{stage!r} is not an instance of a Stage subclass with a name.")
        names = [*(other.name for other in self._stages), self._settle.name]
        if stage.name == self._settle.name or stage.before not in names[1:]:
            raise InvalidInput(
                f"A stage cannot replace settle, and goes before one of {', '.join(names[1:])}."
            )
        if stage.name in names:
            self._stages[names.index(stage.name)] = stage
        else:
            self._stages.insert(names.index(stage.before), stage)


def _pass_through(stages: Sequence[Stage], request: Request) -> None:
    for stage in stages:
        if reason := _reason_to_skip(stage, request):
            request.emit(StageEnded(request.elapsed(), stage.name, 0.0, Decision("skipped", reason)))
        else:
            StageRun(stage, request).begin()


def _answer(stages: Sequence[Stage], request: Request) -> None:
    _pass_through(stages, request)
    for text in request.answer or ():
        apply_verdict(request, wait=bool(text))
        if text and not request.ended:
            request.emit(Token(request.elapsed(), text))


def _reason_to_skip(stage: Stage, request: Request) -> str | None:
    if request.ended:
        return f"The request was {request.outcome}." if request.outcome != "failed" else "The request failed."
    if request.answer is not None and not stage.reads_answer:
        return "The answer is already known."
    if stage.switch and not getattr(request.knobs, stage.switch):
        return "Switched off."
    return None


def _reply_to(request: Request) -> Reply:
    trace = Trace(tuple(request.events))
    return Reply(
        id=request.id,
        text=trace.text or (request.reason if request.ended else ""),
        outcome=request.outcome,
        reason=request.reason,
        note=request.note if trace.text and request.outcome != "blocked" else "",
        model=request.model_id,
        finish_reason=None if request.ended else request.finish_reason,
        usage=request.usage,
        cost=request.cost,
        citations=tuple(request.passages) if trace.text and request.outcome != "blocked" else (),
        support=request.support,
        flags=request.flags,
        trace=trace,
    )
