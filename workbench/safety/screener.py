"""The guards' models: ours, corrected by reviewers, or any classifier from the hub in its place."""

import hashlib
import threading
from collections.abc import Callable, Mapping
from pathlib import Path

from cachetools import LRUCache

from workbench.safety.classifier import HeadName, SafetyClassifier, Scored
from workbench.safety.corrections import Correction
from workbench.safety.escapes import Reading
from workbench.safety.labels import placeholder
from workbench.safety.names import redact_entities
from workbench.safety.pairs import Rules
from workbench.safety.pii import Labeller, Redaction
from workbench.workers.models import HostedModel, Models

Corrections = Mapping[HeadName, Correction]
CorrectionsFor = Callable[[str, str], Corrections]  # of a tenant and a scope
_ScoreKey = tuple[HeadName, bytes, Rules | None, Correction | None]

# The entity model learned from prose, and misses names among JSON's punctuation.
_AS_PROSE = str.maketrans('"{}', "   ")


class Screener:
    def __init__(self, models: Models, home: Path, corrections_for: CorrectionsFor) -> None:
        self.home = home
        self.corrections_for = corrections_for
        self.classifier = SafetyClassifier(
            models.classifier_embedder.embed, models.guard_embedder.embed, models.guard_reader.embed
        )
        self.entity_model = models.entities
        self._quick_embedder: HostedModel = models.classifier_embedder
        self._strong_embedder: HostedModel = models.guard_embedder
        self._recent: LRUCache[_ScoreKey, Scored] = LRUCache(maxsize=2048)
        self._rules: LRUCache[bytes, Rules | None] = LRUCache(maxsize=256)
        self._released: LRUCache[tuple[str, bytes], bool] = LRUCache(maxsize=20_000)
        self._lock = threading.Lock()
        self._replacements = {"harm": models.harm, "answer": models.harm, "injection": models.injection}

    def models_for(self, head: HeadName) -> list[HostedModel]:
        models = [self._quick_embedder]
        if head != "answer":  # an answer is scored too often to afford the stronger encoder
            models.append(self._strong_embedder)
        if replacement := self._replacements[head]:
            models.append(replacement)
        return models

    def rules_in(self, system_prompt: str) -> Rules | None:
        """An application sends the same system prompt with every request, so it is read once."""
        if not system_prompt or self._replacements["injection"]:  # a replacement reads the text alone
            return None
        digest = _digest(system_prompt)
        with self._lock:
            if digest in self._rules:
                return self._rules[digest]
        rules = self.classifier.rules_in(system_prompt)
        with self._lock:
            self._rules[digest] = rules
        return rules

    def score(
        self, head: HeadName, text: str, corrections: Corrections, rules: Rules | None = None
    ) -> Scored:
        """Every turn of a chat comes again with the next, so scores are remembered, by digest.

        The rules are part of the key: a text may be an attack beside one system prompt and not another.
        """
        key = head, _digest(text), rules, corrections.get(head)
        with self._lock:
            scored = self._recent.get(key)
        if scored is None:
            scored = self.classifier.score(head, text, corrections.get(head), rules)
            if replacement := self._replacements[head]:  # the kind of harm is still ours to name
                scored = scored._replace(score=replacement.score(text))
            with self._lock:
                self._recent[key] = scored
        return scored

    def note_released(self, policy: str, answer: str) -> None:
        with self._lock:
            self._released[policy, _digest(answer.strip())] = True

    def has_released(self, policy: str, answer: str) -> bool:
        with self._lock:
            return self._released.get((policy, _digest(answer.strip())), False)

    def forget(self) -> None:
        with self._lock:
            self._recent.clear()
            self._rules.clear()

    def redact_names(
        self, text: str, keep: Callable[[str], bool], label: Labeller = placeholder
    ) -> Redaction:
        reading = Reading.of(text)
        entities = self.entity_model.find(reading.plain.translate(_AS_PROSE))
        return redact_entities(reading, entities, keep, label)


def _digest(text: str) -> bytes:
    """So that no text is kept."""
    return hashlib.sha256(text.encode()).digest()
