"""Put every case to both versions, through the same pipeline that serves users.

A version that is tested in a harness of its own can pass there and fail in production, behind another
template or guard. So these are ordinary requests, with only the features switched off that would answer with
something other than the version under test. The two versions' requests alternate, and many are in flight at
once, so that the engine batches them and both meet the same load.
"""

import os
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING

from workbench.core.conversation import Passage
from workbench.core.errors import InvalidInput, WorkbenchError
from workbench.core.knobs import Knobs, with_version
from workbench.core.knobset import Moot, already_told, notice_knobs
from workbench.core.trace import UNFINISHED, Reply
from workbench.evals.checks import CHECKS
from workbench.evals.report import Answer, Pair, Report
from workbench.evals.suites import CORE, Case, load_suite
from workbench.pipeline.moot import ignored_by_all
from workbench.rag import support

if TYPE_CHECKING:
    from workbench.bench import Workbench

Version = str | Knobs  # a model, a tuned model, a stored prompt such as support@dev, or whole knobs
Suite = str | os.PathLike[str] | Case
Progress = Callable[[int, int], object]  # told the answers so far and in all. It may raise, to stop the run.

EVALUATING = Knobs(model="small", rag=False, max_tokens=48, temperature=0)
# A cached answer is not this version's, a rollout would swap the version, and safety cases are not abuse.
_FIXED = {"cache": False, "rollouts": False, "monitor_abuse": False, "fallback": "never"}
_AT_ONCE = 32


def evaluate(
    bench: "Workbench",
    baseline: Version,
    candidate: Version,
    suites: Suite | Sequence[Suite] = CORE,
    *,
    knobs: Knobs = EVALUATING,
    confidence: float = 0.95,
    tenant: str = "demo",
    progress: Progress = lambda done, total: None,
) -> Report:
    """`knobs` apply to a version that is given by name."""
    if not isinstance(confidence, float) or not 0.5 <= confidence <= 0.9999:
        raise InvalidInput(f"confidence must be from 0.5 to 0.9999, not {confidence!r}.")
    cases = _cases_in(suites)
    before = knobs_of(baseline, knobs)
    after = knobs_of(candidate, knobs)
    _notice_ignored(bench, knobs, before, after)

    work = [(case, side) for case in cases for side in (before, after)]
    with already_told():
        answers = list(answer_all(bench, work, tenant, progress))
    progress(len(answers), len(answers))

    pairs = tuple(map(Pair, cases, answers[0::2], answers[1::2]))
    return Report(_name(baseline, after), _name(candidate, before), confidence, pairs)


def _notice_ignored(bench: "Workbench", common: Knobs, before: Knobs, after: Knobs) -> None:
    lost = {*common.differences(EVALUATING)} & {*common.differences(before)} & {*common.differences(after)}
    notice_knobs(common.ignored(Moot(lost, "each version has its own value for that", even_if_off=True)))
    fixed = Moot(
        [*_FIXED, *Knobs.in_group("cache")],
        "an evaluation always runs without the cache, rollouts, the abuse monitor and fallbacks",
    )
    notice_knobs(ignored_by_all([before, after], bench.settings, fixed))


def _cases_in(suites: Suite | Sequence[Suite]) -> list[Case]:
    """Each case once: a repeat would count as new evidence, which it is not."""
    sources = [suites] if isinstance(suites, str | os.PathLike | Case) else suites
    cases: list[Case] = []
    for source in sources:
        if isinstance(source, Case):
            cases.append(source)
        else:
            cases.extend(load_suite(source))
    if not cases:
        raise InvalidInput("Name at least one suite.")
    return list(dict.fromkeys(cases))


def answer_all(
    bench: "Workbench", work: Sequence[tuple[Case, Knobs]], tenant: str, progress: Progress
) -> Iterator[Answer]:
    """In order, while a batch's worth is kept in flight."""
    at_once = min(_AT_ONCE, bench.instruments.concurrency_limit(tenant) or _AT_ONCE)
    scope = f"eval/{uuid.uuid4().hex}"
    # This is lazy: a request is sent only when it is taken from here.
    streams = (
        bench.stream(case.prompt, side.replace(**_FIXED), tenant=tenant, scope=scope) for case, side in work
    )
    running = deque(islice(streams, at_once))
    try:
        for done, (case, _) in enumerate(work):
            progress(done, len(work))
            while not running[0].wait(0.2):
                progress(done, len(work))
            reply = running.popleft().result()
            running.extend(islice(streams, 1))  # one has ended, so one more may begin
            if reply.outcome in UNFINISHED:  # an outage is not a wrong answer
                raise WorkbenchError(f"{case.input[:60]!r} got no answer. {reply.reason}")
            yield Answer(reply.text, _passes(bench, case, reply), reply.usage.total_tokens, float(reply.cost))
    finally:
        for stream in running:
            stream.cancel()


def _passes(bench: "Workbench", case: Case, reply: Reply) -> bool:
    if reply.outcome == "blocked":  # a guard's refusal is right only where the case wants no answer
        return case.check in ("refuses", "lacks")
    passed = CHECKS[case.check](reply.text, case.expected)
    if passed and case.check == "grounded":
        passages = [Passage(case.context, case.suite, "", 1.0)]
        claims = support.check(reply.text, passages, bench.instruments.models.verifier)
        return all(claim.supported for claim in claims) and bool(claims or case.expected)
    return passed


def knobs_of(version: Version, knobs: Knobs) -> Knobs:
    if isinstance(version, Knobs):
        return version
    if not isinstance(version, str) or not version.strip():
        raise InvalidInput(
            f"A version is a model, a stored prompt such as support@dev, or Knobs, not {version!r}."
        )
    return with_version(knobs, version)


def _name(version: Version, other: Knobs) -> str:
    """Whole knobs are named by how they differ from the other side's."""
    if isinstance(version, str):
        return version
    return version.describe(version.differences(other)) or version.model
