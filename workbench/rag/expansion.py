"""Document expansion: index each passage under the questions that it answers, too.

A question and its answer often share few words: "Why is my first token slow?" is answered by a passage on
prefill. Two questions that mean the same lie much closer together. So a model writes likely questions for
each passage when it is indexed, and a search compares the query with those. The idea is known as doc2query.

Our small models cannot write good questions, so only the handbook has them, written ahead of time.
"""

import hashlib
import tomllib
import uuid
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from workbench.core.conversation import Passage
from workbench.core.resources import DATA
from workbench.core.similarity import dot_products
from workbench.workers.models import Embedder

HANDBOOK_QUESTIONS = DATA / "handbook-expansion.toml"
_BETWEEN_REPORTS = 128  # texts

Report = Callable[[float], object]  # of the share that is done


class StoredQuestion(NamedTuple):
    text: str
    cosine: float  # with the query


class Expansion:
    def __init__(self, passages: Sequence[Passage], embedder: Embedder, folder: Path, report: Report) -> None:
        by_article = tomllib.loads(HANDBOOK_QUESTIONS.read_text("utf-8"))
        self._questions: list[str] = []
        self._rows: list[int] = []  # for each question, the passage that answers it
        for row, passage in enumerate(passages):
            questions = by_article.get(passage.source, {}).get(passage.section, [])
            self._questions += questions
            self._rows += [row] * len(questions)
        self._vectors = stored_vectors(self._questions, embedder, folder, report)

    def nearest(self, vector: np.ndarray) -> dict[int, StoredQuestion]:
        """For each passage's row, the one of its questions that is most like the query. The best is first."""
        cosines = dot_products(vector, self._vectors)  # [questions]
        found: dict[int, StoredQuestion] = {}
        for at in np.argsort(-cosines).tolist():
            if self._rows[at] not in found:
                found[self._rows[at]] = StoredQuestion(self._questions[at], float(cosines[at]))
        return found


def stored_vectors(
    texts: list[str], embedder: Embedder, folder: Path, report: Report = lambda share: None
) -> np.ndarray:
    """Embedding them all takes seconds, so the vectors are kept for the next start."""
    digest = hashlib.sha256("\n".join([embedder.identity, *texts]).encode()).hexdigest()
    path = folder / f"{digest[:16]}.npy"
    if not path.exists():
        batches = []
        for start in range(0, len(texts), _BETWEEN_REPORTS):
            report(start / len(texts))
            batches.append(embedder.embed(texts[start : start + _BETWEEN_REPORTS]))
        folder.mkdir(parents=True, exist_ok=True)
        draft = folder / f"{uuid.uuid4().hex}.npy"  # so that another process never reads half a file
        np.save(draft, np.concatenate(batches))
        draft.replace(path)
    return np.asarray(np.load(path))
