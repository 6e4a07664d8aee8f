"""The encoders that nearly every request needs. Their models are known, so they run on our own code."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tokenizers import Encoding, Tokenizer
from torch.nn import functional

from workbench.core.chat_template import load_tokenizer
from workbench.engine.bert import Bert
from workbench.engine.blocks import BLOCK_SIZE
from workbench.engine.config import read_json
from workbench.engine.job import Job, Slice
from workbench.engine.loading import int8_compiler, load_model
from workbench.settings import Settings
from workbench.workers.encoders import Encoder
from workbench.workers.protocol import EmbedderFacts

_NO_PROMPTS = {"query": "", "document": ""}


class _FixedEncoder(Encoder):
    """Each input is a text or a pair of texts, and its result is a row of numbers."""

    max_tokens: int

    def __init__(self, folder: Path, settings: Settings) -> None:
        super().__init__(settings)
        self._compiler = int8_compiler(settings, self._device)
        self._tokenizer: Tokenizer = load_tokenizer(folder)
        self._tokenizer.enable_truncation(self.max_tokens)

    @staticmethod
    def check(folder: Path) -> None:
        read_json(folder / "config.json")

    @torch.inference_mode()
    def _answer(self, inputs: Sequence[Any]) -> np.ndarray:
        texts = [self._encode(one) for one in inputs]
        return self._read(texts).cpu().numpy()

    def _encode(self, text: str | tuple[str, str]) -> Encoding:
        return self._tokenizer.encode(text) if isinstance(text, str) else self._tokenizer.encode(*text)

    def _read(self, texts: list[Encoding]) -> torch.Tensor:
        raise NotImplementedError


class MeanEmbeddingService(_FixedEncoder):
    """Texts to the mean of their tokens' states, as a unit vector, so that a dot product is a cosine."""

    max_tokens = 256

    def __init__(self, folder: Path, settings: Settings) -> None:
        super().__init__(folder, settings)
        self._model = Bert(folder, "", self._device, self._compiler)
        self.facts = EmbedderFacts(self._model.config["hidden_size"], self.max_tokens, _NO_PROMPTS)

    def _read(self, texts: list[Encoding]) -> torch.Tensor:
        x, lengths = self._model.embed(texts)
        *_, last = self._model.layers.states(x, lengths)
        return _unit_means(last, lengths)


class MiddleLayersService(_FixedEncoder):
    """Texts to the sum of their mean states after several layers.

    An embedder's last layers keep the topic, for search, and drop much of the intent. A guard needs both.
    """

    max_tokens = 256
    layers = (6, 8, 10)

    def __init__(self, folder: Path, settings: Settings) -> None:
        super().__init__(folder, settings)
        self._model = Bert(folder, "", self._device, self._compiler, max(self.layers))
        self.facts = EmbedderFacts(self._model.config["hidden_size"], self.max_tokens, _NO_PROMPTS)

    def _read(self, texts: list[Encoding]) -> torch.Tensor:
        x, lengths = self._model.embed(texts)
        numbered = enumerate(self._model.layers.states(x, lengths), start=1)
        means = [_unit_means(states, lengths) for number, states in numbered if number in self.layers]
        return torch.stack(means).sum(dim=0)


class DecoderStatesService(_FixedEncoder):
    """Texts to a chat model's mean state half-way up, where it has taken in what is being asked of it."""

    max_tokens = 128
    layers = 15

    def __init__(self, folder: Path, settings: Settings) -> None:
        super().__init__(folder, settings)
        precision = "int8" if self._compiler else "float32"  # as its head was fitted, and so never int4
        self._model = load_model(folder, settings.model_copy(update={"precision": precision}), self.layers)
        self.facts = EmbedderFacts(self._model.config.width, self.max_tokens, _NO_PROMPTS)

    def _read(self, texts: list[Encoding]) -> torch.Tensor:
        # One prefill, into a KV cache that is then thrown away.
        blocks_each = self.max_tokens // BLOCK_SIZE
        slices = []
        for index, text in enumerate(texts):
            job = Job(id=index, prompt_tokens=len(text), max_tokens=0, arrived_at=0)
            job.block_table.extend(range(index * blocks_each, (index + 1) * blocks_each))
            slices.append(Slice(job, 0, len(text)))
        tokens = [token for text in texts for token in text.ids]
        x = self._model.states(tokens, slices, self._model.new_cache(len(texts) * blocks_each))

        lengths = [len(text) for text in texts]
        for states in x.split(lengths):
            states[0] *= 1e-4  # the first token is an attention sink, whose state is huge and says nothing
        return _unit_means(x, lengths)


class _CrossEncoder(_FixedEncoder):
    """It reads two texts as one, and a small head turns the first token's state into logits."""

    max_tokens = 512
    trial_input = ("A short trial.", "It is short.")
    prefix: str
    head: tuple[str, str]

    def __init__(self, folder: Path, settings: Settings) -> None:
        super().__init__(folder, settings)
        self._model = Bert(folder, self.prefix, self._device, self._compiler)
        self._hidden, self._out = (self._model.weights.linear(name, exact=True) for name in self.head)

    def _logits(self, texts: list[Encoding]) -> torch.Tensor:
        first = self._model.layers.first_token_states(*self._model.embed(texts))
        return self._out(self._hidden(first).tanh())


class EntailmentService(_CrossEncoder):
    """Pairs of texts to the probability that the first implies the second."""

    prefix = "roberta."
    head = ("classifier.dense", "classifier.out_proj")

    def _read(self, texts: list[Encoding]) -> torch.Tensor:
        probabilities = self._logits(texts).softmax(dim=-1)
        return probabilities[:, self._model.config["label2id"]["entailment"]]


class RelevanceService(_CrossEncoder):
    """Pairs of a query and a passage to a logit."""

    prefix = "bert."
    head = ("bert.pooler.dense", "classifier")
    long_call_characters = 300  # its request has not reached a model yet, so the other core is usually free

    def __init__(self, folder: Path, settings: Settings) -> None:
        super().__init__(folder, settings)
        self._answer([("warm", "up " * 100)])  # the first call is slow, and would use up a query's budget

    def _read(self, texts: list[Encoding]) -> torch.Tensor:
        return self._logits(texts)[:, 0]


def _unit_means(states: torch.Tensor, lengths: list[int]) -> torch.Tensor:
    sums = torch.stack([text.sum(dim=0) for text in states.split(lengths)])
    return functional.normalize(sums, dim=-1)
