"""What `workbench record` runs for each recording: the lab's own experiment, with its default knobs."""

import functools
import uuid
from collections.abc import Callable

from workbench.bench import Workbench
from workbench.errors import WorkbenchError
from workbench.knobs import Knobs
from workbench.study import labs, training, tuning
from workbench.study.burst import Burst
from workbench.study.cache import pairs, shelf
from workbench.study.cache.knobs import CacheKnobs
from workbench.study.credits.race import CreditRace
from workbench.study.evaluation.comparing import Comparing
from workbench.study.evaluation.false_alarms import Repeating
from workbench.study.evaluation.rolling_out import RollingOut
from workbench.study.examples import OPENING_QUESTION
from workbench.study.fleet.check import PredictThenCheck
from workbench.study.fleet.incidents import KINDS, Incident, snapshot
from workbench.study.gateway.drill import Drill
from workbench.study.gateway.quality import Quiz
from workbench.study.privacy import PrivacyKnobs, Sandbox, Traffic
from workbench.study.rag import desk, scoring
from workbench.study.rag.indexes import IndexRace
from workbench.study.rag.knobs import RagKnobs
from workbench.study.rules import RULES
from workbench.study.rules.rule import Testing
from workbench.study.safety import hold_back, labelled, layers
from workbench.study.safety.knobs import SafetyKnobs
from workbench.study.safety.red_team import RedTeam
from workbench.study.spare_capacity import BesideABatch
from workbench.study.traffic import mixed_traffic
from workbench.study.voice import Conversing
from workbench.study.warm_up import GUARDS, SEARCH, WarmUp
from workbench.trace import Reply
from workbench.voice.audio import has_voice


def runs(bench: Workbench) -> dict[str, Callable[[], object]]:
    """Loads the models first, so that no recording holds a cold start."""
    WarmUp(bench, (*GUARDS, *SEARCH, "verifier", "small", "large")).result()
    safety, cache, rag = SafetyKnobs(), CacheKnobs(), RagKnobs()
    reader = desk.Desk(bench, "recorder", rag)
    index, question = reader.prepare(), _first(desk.SAMPLES)
    _ask(bench, "What is prefill?", Knobs())

    def operations() -> object:
        Incident(bench, KINDS[0], uuid.uuid4().hex).wait(300)
        return snapshot(bench)

    def tune(task: str) -> object:
        job = tuning.start_task(bench, tuning.TaskKnobs().replace(task=task))
        return tuning.Scoring(bench, job, task).result()

    def rule(name: str) -> object:
        return Testing(bench, RULES[name]).result()

    return {
        "operations": operations,  # first, or it would show the other recordings' traffic
        "chat": lambda: _ask(bench, OPENING_QUESTION, Knobs()),
        "burst": lambda: Burst(bench, mixed_traffic()).result(),
        "race": lambda: labs.race(bench).result(),
        "roofline": lambda: labs.roofline(bench).result(),
        "prefixes": lambda: labs.prefix_reuse(bench).result(),
        "speculation": lambda: labs.speculation(bench).result(),
        "precision": lambda: labs.precision(bench).result(),
        "drill": lambda: Drill(bench).result(),
        "routing": lambda: Quiz(bench).result(),
        "credit-race": lambda: CreditRace().result(),
        "layers": lambda: layers.inspect(bench, _first(layers.SAMPLES), safety),
        "threshold": lambda: labelled.Scoring(bench, labelled.classroom()).result(),
        "hold-back": lambda: list(hold_back.try_sizes(bench, safety).values()),
        "red-team": lambda: RedTeam(bench, safety).result(),
        "log": lambda: Sandbox(Traffic(bench).result()).look(PrivacyKnobs()),
        "lookup": lambda: shelf.look_up(bench, shelf.Stocking(bench).result(), _first(shelf.SAMPLES), cache),
        "pairs": lambda: pairs.Judging(bench, cache).result(),
        "search": lambda: reader.find(index, question),
        "answers": lambda: [_ask(bench, question, reader.knobs.replace(rag=on)) for on in (False, True)],
        "marks": lambda: scoring.Scoring(reader, index, scoring.shipped_questions(), rag).result(),
        "indexes": lambda: IndexRace(index.vectors, rag).result(),
        "check": lambda: PredictThenCheck(bench).result(),
        "alignment": lambda: training.align(bench).result(),
        "reasoning": lambda: training.learn_to_reason(bench).result(),
        "distributed": lambda: training.split_the_work(bench).result(),
        "evaluation": lambda: Comparing(bench).result(),
        "false-alarms": lambda: Repeating(bench).result(),
        "rollout": lambda: RollingOut(bench).result(),
        "spare": lambda: BesideABatch(bench).result(),
        **({"voice": lambda: Conversing(bench).result()} if has_voice() else {}),
        **{f"tuning-{task}": functools.partial(tune, task) for task in ("style", "refusal", "balanced")},
        **{f"rule-{name}": functools.partial(rule, name) for name in RULES},
    }


def _ask(bench: Workbench, prompt: str, knobs: Knobs) -> Reply:
    """As a prompt that no encoder has met, whatever was recorded before it."""
    bench.internals.parts.models.forget_texts()
    bench.internals.parts.screener.forget()
    if (reply := bench.ask(prompt, knobs, scope=uuid.uuid4().hex)).outcome != "generated":
        raise WorkbenchError(reply.reason)
    return reply


def _first(samples: dict[str, str]) -> str:
    return next(iter(samples.values()))
