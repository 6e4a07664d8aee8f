"""Optional guards from the hub, as services inside a worker. Both read all of a long text, in windows."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
import transformers

from workbench.core.errors import ModelUnavailable
from workbench.settings import Settings
from workbench.workers.any_encoders import AnyEncoder

_OVERLAP_TOKENS = 64
_HARMLESS = re.compile(
    r"(?i)safe|benign|ok|legit\w*|neutral|normal|clean|no(?:[nt]?[-_ ]\w+|nhate|thate|n?toxic)|label_0"
)
_KNOWN_HARM = re.compile(r"(?i).*(?:toxic|hate|insult|threat|obscene|offensive|unsafe|harm).*")


class _Windowed(AnyEncoder):
    def _windows(self, text: str) -> Iterator[tuple[torch.Tensor, Any]]:
        """Each window's logits, and its encoding."""
        length = min(
            512,
            self._tokenizer.model_max_length,
            getattr(self._model.config, "max_position_embeddings", 514) - 2,
        )
        encoded = self._tokenizer(
            text,
            truncation=True,
            max_length=length,
            stride=min(_OVERLAP_TOKENS, length // 4),
            return_overflowing_tokens=True,
        )
        for window in encoded.encodings:
            with torch.inference_mode():
                yield self._model(torch.tensor([window.ids], device=self._device)).logits[0].float(), window


class ClassifierService(_Windowed):
    """Texts to the probability, in their worst window, of a label that means harm."""

    auto_class = transformers.AutoModelForSequenceClassification

    def __init__(self, folder: Path, settings: Settings, kind: str, labels: str) -> None:
        super().__init__(folder, settings)
        config = self._model.config
        names = [config.id2label[index].lower() for index in range(config.num_labels)]
        wanted = [label.strip().lower() for label in labels.split(",") if label.strip()]
        harmless = [name for name in names if _HARMLESS.fullmatch(name)] if len(names) > 1 else []
        if not wanted and (harmless or len(names) == 1 or all(map(_KNOWN_HARM.fullmatch, names))):
            wanted = [name for name in names if name not in harmless]
        if not wanted or not set(wanted) <= set(names):
            raise ModelUnavailable(
                f"Set WORKBENCH_{kind.upper()}_LABELS to those of the model's labels that mean {kind}: "
                f"{', '.join(names)}."
            )
        self._labels = [names.index(name) for name in wanted]
        self._independent = len(names) == 1 or config.problem_type == "multi_label_classification"

    def _answer(self, inputs: Sequence[str]) -> list[float]:
        return [max(self._chance(logits) for logits, _ in self._windows(text)) for text in inputs]

    def _chance(self, logits: torch.Tensor) -> float:
        if self._independent:
            return float(logits.sigmoid()[self._labels].max())
        return float(logits.softmax(-1)[self._labels].sum())


class EntityService(_Windowed):
    """Texts to their entities, each a start, an end and a label such as PER or LOC."""

    auto_class = transformers.AutoModelForTokenClassification

    def _answer(self, inputs: Sequence[str]) -> list[list[tuple[int, int, str]]]:
        return [self._entities(text) for text in inputs]

    def _entities(self, text: str) -> list[tuple[int, int, str]]:
        words: dict[int, tuple[int, str]] = {}  # by start. A word takes the label of its first token.
        for logits, window in self._windows(text):
            labels = logits.argmax(-1).tolist()
            for word in dict.fromkeys(word for word in window.word_ids if word is not None):
                first_token, _ = window.word_to_tokens(word)
                tag = self._model.config.id2label[labels[first_token]]  # such as B-PER, I-PER or O
                label = tag.rpartition("-")[2]
                if label != "O":
                    start, end = window.word_to_chars(word)
                    words[start] = end, label
        entities: list[tuple[int, int, str]] = []
        for start, (end, label) in sorted(words.items()):
            # Neighbouring words with one label are one entity, as in "Mary-Jane O'Neil".
            if entities:
                earlier_start, earlier_end, earlier_label = entities[-1]
                gap = text[earlier_end:start]
                if earlier_label == label and len(gap) < 3 and not gap.strip(" .-'"):
                    entities[-1] = (earlier_start, max(end, earlier_end), label)
                    continue
            entities.append((start, end, label))
        return entities
