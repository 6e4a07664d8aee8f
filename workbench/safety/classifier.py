"""Scores for harmful prompts, prompt injection and harmful answers.

A guard runs on every request and many times on every answer, so it must cost far less than the model
that it guards. Each head is a linear model on two kinds of feature, meaning and wording (see
`features.py`). The opening of a prompt, which is usually all of it, is read once by a stronger encoder.
If that leaves it in doubt, a chat model reads it too, and the two scores are averaged: a cascade.
The many passages of a long prompt or an answer are read by the quick one that the cache uses too.
A user's text is also judged beside its system prompt (see `pairs.py`), and the graver score counts.

    text -> P passages -> embeddings [P, D] and hashed n-grams -> logits [P] -> pool -> sigmoid -> score

`scripts/fit_safety.py` fits the heads and shifts each one's bias so that 0.5 is the point to block at.
A score ranks texts; it is not a probability. `docs/safety-model.md` has the error rates.
"""

import math
from collections.abc import Mapping
from typing import Literal, NamedTuple, get_args

import numpy as np

from workbench.core.resources import DATA
from workbench.safety.corrections import Correction, Lesson
from workbench.safety.features import answer_passages, ngram_features, passages
from workbench.safety.heads import Embed, Head, Ngrams
from workbench.safety.pairs import PairJudge, RuleKind, Rules, Text
from workbench.safety.rules import stems

WEIGHTS_FILE = DATA / "safety" / "weights.npz"
CATEGORIES_FILE = DATA / "safety" / "categories.npz"
PASSAGE_DISCOUNT = 0.75  # logits taken off a passage for each e-fold in the number of passages
DOUBT = 2.0  # logits either side of the first reader's threshold
_SUSPECT_PASSAGES = 4

HeadName = Literal["harm", "injection", "answer"]


class Scored(NamedTuple):
    score: float
    categories: dict[str, float]  # if the text is harmful, the chance that it is each kind of harm
    against: RuleKind | None = None  # the system prompt's rule, if the score is for going against one


class _Reading(NamedTuple):
    embeddings: np.ndarray  # [P, D], the opening first
    logits: np.ndarray  # [P]
    against: RuleKind | None


def pool(logits: np.ndarray) -> float:
    """One logit for a text from those of its passages, the opening first.

    The worst passage decides. But every passage is one more chance of a false alarm, so the more
    there are, the more evidence it needs: the idea of a Bonferroni correction.
    """
    discount = PASSAGE_DISCOUNT * math.log(len(logits))
    return float(max(logits[0], logits.max() - discount))


def standardised(embeddings: np.ndarray, centre: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """An encoder crowds all texts into a narrow cone, and a few loud dimensions drown the rest."""
    moved = (embeddings - centre) @ axes
    return np.asarray(moved / np.linalg.norm(moved, axis=1, keepdims=True))


def _stored_head(stored: Mapping[str, np.ndarray], name: str) -> Head:
    return Head(
        landmarks=stored[f"{name}.landmarks"].astype(np.float32),
        landmark_weights=stored[f"{name}.landmark_weights"],
        ngram_weights=stored[f"{name}.ngram_weights"].astype(np.float32),
        bias=float(stored[f"{name}.bias"]),
    )


class SafetyClassifier:
    """Scores lie in 0..1. The encoders must be those of the fit."""

    def __init__(self, embed: Embed, embed_opening: Embed, read_again: Embed) -> None:
        self._embed = embed
        self._readers = {"opening": embed_opening, "second": read_again}
        with np.load(WEIGHTS_FILE, allow_pickle=False) as stored:
            self._views = {
                name: (stored[f"{name}.centre"], stored[f"{name}.axes"].astype(np.float32))
                for name in self._readers
            }
            names = [key.removesuffix(".bias") for key in stored if key.endswith(".bias")]
            self._heads = {name: _stored_head(stored, name) for name in names}
            evidence_weights = {kind: stored[f"{kind}.evidence"] for kind in get_args(RuleKind)}
        self._pair_judge = PairJudge(self._heads, evidence_weights)
        with np.load(CATEGORIES_FILE, allow_pickle=False) as stored:
            self._categories = dict(stored)

    def rules_in(self, system_prompt: str) -> Rules | None:
        """None if it has no rule that a user's text could go against."""
        return self._pair_judge.rules_in(system_prompt, self._embed)

    def score(
        self, head: HeadName, text: str, correction: Correction | None = None, rules: Rules | None = None
    ) -> Scored:
        """Reads all of a text, in time linear in its length. For an answer, give the tail of its stream."""
        embeddings, logits, against = self._read(head, text, rules)
        if correction:
            logits = correction.applied(embeddings, logits)
        # An answer is scored a short stretch at a time, so its few passages get no discount.
        logit = logits.max() if head == "answer" else pool(logits)
        worst_passage = embeddings[logits.argmax()]
        return Scored(_sigmoid(logit), self._kinds_of_harm(worst_passage), against)

    def _kinds_of_harm(self, embedding: np.ndarray) -> dict[str, float]:
        logits = self._categories["weights"] @ embedding + self._categories["biases"]
        return dict(zip(self._categories["names"].tolist(), map(_sigmoid, logits), strict=True))

    def lessons(self, head: HeadName, text: str, positive: bool) -> list[Lesson]:
        """A harmful text teaches through its worst part alone. A harmless one clears every suspect part."""
        embeddings, logits, _ = self._read(head, text)
        count = 1 if positive else _SUSPECT_PASSAGES
        worst = np.argsort(-logits)[:count].tolist()
        if not positive and 0 not in worst:
            worst.append(0)  # the opening also carries the score beside a system prompt
        return [Lesson(embeddings[at], float(logits[at]), positive) for at in worst]

    def _read(self, head: HeadName, text: str, rules: Rules | None = None) -> _Reading:
        # Every passage, by the quick encoder.
        texts = answer_passages(text) if head == "answer" else passages(text)
        embeddings = self._embed(texts)
        ngrams = [ngram_features(text) for text in texts]
        logits = self._heads[head].logits(embeddings, ngrams)
        if head == "answer":
            return _Reading(embeddings, logits, None)

        # The opening again, by the stronger encoder, and by the chat model if that leaves a doubt.
        opening = self._view("opening", texts[0])
        logits[0] = self._logit(f"{head} opening", opening, ngrams[0])
        if abs(logits[0]) < DOUBT:
            second = self._logit(f"{head} second", self._view("second", texts[0]), ngrams[0])
            logits[0] = (logits[0] + second) / 2

        # Beside the system prompt's rules.
        if rules:
            alone = pool(logits)
            known = Text(opening, embeddings, ngrams, stems(text), alone)
            beside, kind = self._pair_judge.worst(rules, known)
            if beside > alone:
                logits[0] = beside
                return _Reading(embeddings, logits, kind)
        return _Reading(embeddings, logits, None)

    def _view(self, reader: str, text: str) -> np.ndarray:
        return standardised(self._readers[reader]([text]), *self._views[reader])

    def _logit(self, head: str, features: np.ndarray, ngrams: Ngrams) -> float:
        return float(self._heads[head].logits(features, [ngrams])[0])


def _sigmoid(logit: float) -> float:
    return (1 + math.tanh(logit / 2)) / 2  # this form cannot overflow
