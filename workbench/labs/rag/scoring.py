"""Score retrieval settings on questions with known answers: quality against latency and cost."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from statistics import fmean, median
from typing import Any, NamedTuple

from workbench.core.conversation import check_text
from workbench.core.errors import WorkbenchError
from workbench.core.formatting import duration
from workbench.core.knobs import Knobs
from workbench.core.resources import DATA
from workbench.core.tables import read_table
from workbench.core.takeaway import NO_CLEAR_DIFFERENCE, Takeaway
from workbench.core.trace import Usage
from workbench.experiments.running import note_progress
from workbench.gateway.meter import Work
from workbench.labs.background import await_streams, experiment, for_tab, is_wanted
from workbench.labs.rag.corpus import Corpus
from workbench.labs.rag.knobs import RagKnobs
from workbench.rag.embedding import query_tokens
from workbench.rag.index import PassageIndex
from workbench.rag.search import search

MAX_QUESTIONS = 10_000
_CHANCE = 1  # so many questions either way decide nothing
YOURS = "your knobs"
_COLUMNS = {
    "question": ("question", "query", "prompt", "q"),
    "answer": ("answer", "expected", "expected answer", "a"),
}
# Only the handbook as shipped has stored questions, so they would spoil a comparison of chunk sizes.
_PLAIN = {"search": "fused", "expansion": False, "rerank": "never", "top_k": 1}
_SETTINGS: dict[str, dict[str, Any]] = {
    "dense": _PLAIN | {"search": "dense"},
    "BM25": _PLAIN | {"search": "bm25"},
    "fused": _PLAIN,
    "reranked": _PLAIN | {"rerank": "always"},
    "fused, 3 passages": _PLAIN | {"top_k": 3, "passage_budget": 8192},
    YOURS: {},
}


class Question(NamedTuple):
    text: str
    answer: str


class Marks(NamedTuple):
    setting: str
    found: float  # the share of questions whose answer reached the prompt
    answered: float | None  # and the share whose answer the model then gave
    seconds: float
    dollars_per_thousand: float  # for the passages' tokens
    missed: list[Question]


def shipped_questions() -> list[Question]:
    return read_questions((DATA / "handbook-questions.csv").read_bytes())


def read_questions(data: bytes) -> list[Question]:
    def read_row(values: Mapping[str, str], _separator: str) -> Question:
        return Question(
            check_text(values["question"], "The question"), check_text(values["answer"], "The answer")
        )

    return read_table(data, _COLUMNS, read_row, most_rows=MAX_QUESTIONS)


def holds(text: str, answer: str) -> bool:
    """Whatever the case and spacing. A number must stand whole: 12 is not in 120."""
    text, answer = (" ".join(part.casefold().replace("’", "'").split()) for part in (text, answer))
    before = r"(?<!\d)" if answer[0].isdigit() else ""
    after = r"(?!\d)" if answer[-1].isdigit() else ""
    return bool(re.search(before + re.escape(answer) + after, text))


class _Attempt(NamedTuple):
    """One question, under one setting."""

    question: Question
    is_found: bool
    is_answered: bool | None  # None if the model was not asked
    seconds: float
    passage_tokens: int


@for_tab("Score")
@experiment
def score_settings(
    corpus: Corpus, index: PassageIndex, questions: Sequence[Question], knobs: RagKnobs
) -> Iterator[list[Marks]]:
    marks: list[Marks] = []
    for name, changes in _SETTINGS.items():
        setting = corpus.knobs.replace(**changes)
        attempts: list[_Attempt] = []
        with _metered(corpus, questions, setting) as work:
            for number, question in enumerate(questions, start=1):
                if not is_wanted():
                    break  # and not an exception, so that the searches that were made are billed below
                note_progress(f"{name.capitalize()}: question {number:,} of {len(questions):,}")
                attempts.append(_attempt(corpus, index, question, setting, answering=knobs.answering))
            work.tokens = _embedded_tokens(corpus, questions[: len(attempts)], setting)
        if not is_wanted():
            return
        marks.append(_marks(corpus, name, setting, attempts))
        yield list(marks)


def _metered(corpus: Corpus, questions: Sequence[Question], knobs: Knobs) -> AbstractContextManager[Work]:
    """The shipped questions are the lab's own work. A reader's questions are their tenant's."""
    if set(questions) <= set(shipped_questions()):
        return nullcontext(Work(0))
    instruments = corpus.bench.instruments
    caller = instruments.caller(corpus.tenant)
    return instruments.meter.bulk(caller, "embedding", _embedded_tokens(corpus, questions, knobs))


def _embedded_tokens(corpus: Corpus, questions: Sequence[Question], knobs: Knobs) -> int:
    if knobs.search == "bm25":
        return 0
    embedder = corpus.bench.instruments.models.embedder
    return sum(query_tokens(embedder, question.text) for question in questions)


def _attempt(
    corpus: Corpus, index: PassageIndex, question: Question, knobs: Knobs, *, answering: bool
) -> _Attempt:
    models = corpus.bench.instruments.models
    with models.embedder.afresh(), models.reranker.afresh():  # or later settings would seem faster
        found = search(index, question.text, knobs, models)
    chosen = [candidate for candidate in found.candidates if not candidate.left_out]
    return _Attempt(
        question,
        is_found=any(holds(passage.text, question.answer) for passage in found.passages),
        is_answered=_model_answers(corpus, question, knobs) if answering else None,
        seconds=sum(found.phases.values()),
        passage_tokens=sum(index.tokens[candidate.row] for candidate in chosen),
    )


def _model_answers(corpus: Corpus, question: Question, knobs: Knobs) -> bool:
    bare = knobs.replace(screen_input=False, screen_output=False, check_support=False)
    (reply,) = await_streams([corpus.bench.stream(question.text, bare, tenant=corpus.tenant)])
    if reply.outcome == "failed":
        raise WorkbenchError(reply.reason)
    return holds(reply.trace.text, question.answer)


def _marks(corpus: Corpus, name: str, knobs: Knobs, attempts: Sequence[_Attempt]) -> Marks:
    missed = [attempt.question for attempt in attempts if not attempt.is_found]
    answered = [attempt.is_answered for attempt in attempts if attempt.is_answered is not None]
    tokens_per_thousand = round(1000 * fmean(attempt.passage_tokens for attempt in attempts))
    price = corpus.bench.instruments.gauges.prices().price(knobs.model)
    return Marks(
        name,
        found=1 - len(missed) / len(attempts),
        answered=fmean(answered) if answered else None,
        seconds=median(attempt.seconds for attempt in attempts),
        dollars_per_thousand=float(price.cost(Usage(tokens_per_thousand))),
        missed=missed,
    )


def _verdict(ours: Marks, theirs: Marks, *, better: str, worse: str, level: str) -> str:
    lead = len(theirs.missed) - len(ours.missed)
    if abs(lead) <= _CHANCE:
        return level
    return better if lead > 0 else worse


def about_marks(marks: list[Marks]) -> Takeaway:
    by = {mark.setting: mark for mark in marks}
    winner = _verdict(by["dense"], by["BM25"], better="meaning", worse="keyword", level=NO_CLEAR_DIFFERENCE)
    reranking = _verdict(
        by["reranked"],
        by["fused"],
        better="found more",
        worse="found fewer",
        level=f"made {NO_CLEAR_DIFFERENCE}",
    )
    return Takeaway(
        f"The top passage holds the answer {by['dense'].found:.0%} of the time by meaning, "
        f"{by['BM25'].found:.0%} by keyword, {by['fused'].found:.0%} fused, and {by['reranked'].found:.0%} "
        f"reranked. Reranking {reranking}, and took a search from {duration(by['fused'].seconds)} to "
        f"{duration(by['reranked'].seconds)}.",
        "A reranker can find more answers but takes time, and extra passages find more but cost tokens. "
        "Which search is best depends on the documents, so measure it on your own questions.",
        winner,
    )
