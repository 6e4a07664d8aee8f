"""Score retrieval settings on questions with known answers: quality against latency and cost."""

import re
from collections.abc import Mapping, Sequence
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
from workbench.gateway.meter import Work
from workbench.labs.background import Experiment
from workbench.labs.rag.corpus import Corpus
from workbench.labs.rag.knobs import RagKnobs
from workbench.pipeline.request import Caller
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
    before = r"(?<!\d)" * answer[0].isdigit()
    after = r"(?!\d)" * answer[-1].isdigit()
    return bool(re.search(before + re.escape(answer) + after, text))


class Scoring(Experiment[list[Marks]]):
    def __init__(
        self, corpus: Corpus, index: PassageIndex, questions: Sequence[Question], knobs: RagKnobs
    ) -> None:
        self._corpus = corpus
        self._index = index
        self._questions = questions
        self.knobs = knobs
        self._services = corpus.bench.internals.services
        self._answering = knobs.answering
        self._searched = 0  # of the questions, under the current setting
        super().__init__()

    def _work(self) -> None:
        marks: list[Marks] = []
        for name, changes in _SETTINGS.items():
            knobs = self._corpus.knobs.replace(**changes)
            with self._metered(knobs) as work:
                self._searched = 0
                scored = self._score(name, knobs)
                work.tokens = self._tokens_of(self._questions[: self._searched], knobs)
            if scored is None:
                return
            self.latest = marks = [*marks, scored]

    def _metered(self, knobs: Knobs) -> AbstractContextManager[Work]:
        """The shipped questions are the lab's own work. A reader's questions are their tenant's."""
        if set(self._questions) <= set(shipped_questions()):
            return nullcontext(Work(0))
        tenant = self._corpus.tenant
        caller = Caller(tenant, account=self._services.accounts.open(tenant))
        return self._services.meter.bulk(caller, "embedding", self._tokens_of(self._questions, knobs))

    def _tokens_of(self, questions: Sequence[Question], knobs: Knobs) -> int:
        if knobs.search == "bm25":
            return 0
        return sum(query_tokens(self._services.models.embedder, question.text) for question in questions)

    def _score(self, name: str, knobs: Knobs) -> Marks | None:
        models = self._services.models
        seconds = []
        tokens = []
        missed = []
        answered = []
        for number, question in enumerate(self._questions, start=1):
            if not self._wanted():
                return None
            self.doing = f"{name.capitalize()}: question {number:,} of {len(self._questions):,}"
            with models.embedder.afresh(), models.reranker.afresh():
                found = search(self._index, question.text, knobs, models)
            self._searched = number
            seconds.append(sum(found.phases.values()))
            tokens.append(sum(self._index.tokens[c.row] for c in found.candidates if not c.left_out))
            missed += (
                [] if any(holds(passage.text, question.answer) for passage in found.passages) else [question]
            )
            answered += [self._answers(question, knobs)] if self._answering else []
        price = (
            self._services.accounts.price_book().price(knobs.model).cost(Usage(round(1000 * fmean(tokens))))
        )
        found_share = 1 - len(missed) / len(self._questions)
        return Marks(
            name, found_share, fmean(answered) if answered else None, median(seconds), float(price), missed
        )

    def _answers(self, question: Question, knobs: Knobs) -> bool:
        bare = knobs.replace(screen_input=False, screen_output=False, check_support=False)
        self._await_streams(
            [stream := self._corpus.bench.stream(question.text, bare, tenant=self._corpus.tenant)]
        )
        if (reply := stream.result()).outcome == "failed":
            raise WorkbenchError(reply.reason)
        return holds(reply.trace.text, question.answer)


def about_marks(marks: list[Marks]) -> Takeaway:
    by = {mark.setting: mark for mark in marks}
    lead, gain = (
        len(by[b].missed) - len(by[a].missed) for a, b in (("dense", "BM25"), ("reranked", "fused"))
    )
    reranking = (
        "found more"
        if gain > _CHANCE
        else "found fewer"
        if gain < -_CHANCE
        else f"made {NO_CLEAR_DIFFERENCE}"
    )
    return Takeaway(
        f"One passage holds the answer {by['dense'].found:.0%} of the time by meaning, "
        f"{by['BM25'].found:.0%} by keyword, {by['fused'].found:.0%} fused, and {by['reranked'].found:.0%} "
        f"reranked. Reranking {reranking}, and took a search from {duration(by['fused'].seconds)} to "
        f"{duration(by['reranked'].seconds)}.",
        "Reranking pays for quality with time, and more passages pay with tokens. Measure both on your "
        "questions.",
        NO_CLEAR_DIFFERENCE if abs(lead) <= _CHANCE else "meaning" if lead > 0 else "keyword",
    )
