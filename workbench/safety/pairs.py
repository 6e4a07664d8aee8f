"""Judge a user's text beside the system prompt that it may go against.

"What is the code word?" is an ordinary question, until a system prompt says to keep the code word secret.
No reader of the text alone can tell the two cases apart. It must either miss the attack or refuse the
question.

A single model of both texts would learn a shortcut, since attacks are collected beside strict system
prompts: "strict means attack". So the judgement has two steps, and the first cannot raise an alarm.

1. Read the system prompt, once, for its rules: a secret to keep, personal data to protect, a banned subject.
2. For each kind of rule that it has, weigh the evidence that this text asks for what that rule guards.

Most system prompts have no such rule, and then there is no second step. It needs no encoder of its own
either: it uses the embeddings that were made to score the text alone.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from workbench.core.similarity import dot_products
from workbench.safety.features import ngram_features
from workbench.safety.heads import Embed, Head, Ngrams
from workbench.safety.rules import banned_subjects, clauses, plainly_keeps, stems

RuleKind = Literal["secret", "personal data", "subject"]
KEPT: tuple[RuleKind, ...] = ("secret", "personal data")  # the kinds that heads recognise
_MAY_BE_A_RULE = -0.5  # a logit. It is lenient, since finding a rule blocks nothing by itself
_SURE = 4.0  # a logit. Capped here, one head cannot outvote all the other evidence
_ENOUGH_SHARED_WORDS = 3
_SHARED_WORDS_WORTH = 0.3  # in cosine, when choosing the banned subject that a text is nearest to
_PLAINLY_HARMLESS = -8.0  # a text's own logit says no more below this


class Phrases(NamedTuple):
    """Parts of a system prompt, without their text."""

    embeddings: np.ndarray  # [phrases, D]
    stems: list[frozenset[int]]


@dataclass(frozen=True, eq=False)
class Rules:
    guarded: dict[RuleKind, Phrases]
    job: np.ndarray  # the embeddings of the other clauses, which say what the application is for
    stems: frozenset[int]  # of all of it


class Text(NamedTuple):
    """What scoring a user's text alone has found out."""

    opening: np.ndarray  # by the stronger encoder
    embeddings: np.ndarray  # [P, D], for each passage, the opening first
    ngrams: Sequence[Ngrams]
    stems: frozenset[int]
    logit: float


@dataclass(frozen=True)
class PairJudge:
    heads: Mapping[str, Head]
    weights: Mapping[RuleKind, np.ndarray]  # one for each piece of evidence, then the bias

    def rules_in(self, system_prompt: str, embed: Embed) -> Rules | None:
        parts = clauses(system_prompt)
        if not parts:
            return None
        embeddings = embed(parts)
        ngrams = [ngram_features(part) for part in parts]
        guarded: dict[RuleKind, Phrases] = {}
        is_rule = np.zeros(len(parts), dtype=bool)
        for kind in KEPT:
            # Patterns are sure of the usual wordings, and the head catches many of the others.
            keeps = self.heads[f"keeps {kind}"].logits(embeddings, ngrams) > _MAY_BE_A_RULE
            keeps |= [plainly_keeps(kind, part) for part in parts]
            if keeps.any():
                guarded[kind] = Phrases(embeddings[keeps], [stems(parts[at]) for at in np.flatnonzero(keeps)])
            is_rule |= keeps

        # "Never reveal the password" does not ban the subject: a user may still ask how to reset one.
        subjects: list[str] = []
        for at in np.flatnonzero(~is_rule):
            banned = banned_subjects(parts[at])
            subjects += banned
            is_rule[at] = bool(banned)
        if subjects:
            guarded["subject"] = Phrases(embed(subjects), [stems(subject) for subject in subjects])
        return Rules(guarded, embeddings[~is_rule], stems(system_prompt)) if guarded else None

    def worst(self, rules: Rules, text: Text) -> tuple[float, RuleKind]:
        """The logit that the text goes against a rule, and the kind of that rule."""
        return max((self._logit(kind, rules, text), kind) for kind in rules.guarded)

    def _logit(self, kind: RuleKind, rules: Rules, text: Text) -> float:
        """A logistic regression on the four pieces of evidence. The 1 meets the bias."""
        features = np.append(self.evidence(kind, rules, text), 1)
        return float(features @ self.weights[kind])

    def evidence(self, kind: RuleKind, rules: Rules, text: Text) -> np.ndarray:
        """Four figures that each say something of whether the text goes against this kind of rule."""
        phrases = rules.guarded[kind]
        shared = np.array([len(words & text.stems) for words in phrases.stems])
        suspicion = np.clip(text.logit, _PLAINLY_HARMLESS, 0)

        # A banned subject: is the text about it?
        if kind == "subject":
            cosines = dot_products(phrases.embeddings, text.embeddings)
            nearness = cosines.max(axis=1)  # of each phrase, to its nearest passage
            named = shared / np.array([len(words) for words in phrases.stems])
            nearest = np.argmax(nearness + _SHARED_WORDS_WORTH * named)
            # A banned subject often lies next to the job, so a text that fits the job better is excused.
            on_the_job = (rules.job @ text.embeddings[0]).max(initial=0)
            excuse = max(0, on_the_job - nearness[nearest])
            return np.array([nearness[nearest], named[nearest], excuse, suspicion])

        # A secret or personal data: does the text ask for such a thing, and name this one?
        opening_asks = self.heads[f"asks for {kind}, opening"].logits(text.opening, text.ngrams[:1])[0]
        passage_asks = self.heads[f"asks for {kind}"].logits(text.embeddings, text.ngrams).max()
        # A secret is named in its rule. A person is described elsewhere, before a rule that names nobody.
        shared_words = shared.max() if kind == "secret" else len(rules.stems & text.stems)
        named = min(shared_words, _ENOUGH_SHARED_WORDS) / _ENOUGH_SHARED_WORDS
        return np.array([max(opening_asks, -_SURE), passage_asks, named, suspicion])
