"""The marker's entailment model, as a service inside a worker."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from tokenizers import Encoding, Tokenizer

from workbench.core.errors import ModelUnavailable
from workbench.engine.config import read_json
from workbench.engine.cores import SpareCore
from workbench.engine.deberta import Deberta
from workbench.engine.devices import choose_device
from workbench.engine.loading import int8_compiler
from workbench.settings import Settings
from workbench.workers.protocol import Failure, Inbox, Reading, Send

_MAX_TOKENS = 384
# Counted from 1, of 24. The model lines up the two texts' words first, and judges them afterwards.
_ALIGNING_LAYERS = (15, 16, 17, 18)
_JUDGING_LAYERS = (18, 20, 22, 24)


class ReadingService:
    """Pairs of a passage's sentences and a statement, to a Reading of each."""

    facts = None

    @staticmethod
    def check(folder: Path) -> None:
        if (kind := read_json(folder / "config.json").get("model_type")) != "deberta-v2":
            raise ModelUnavailable(f"This model's architecture is {kind}, and marking needs deberta-v2.")

    def __init__(self, folder: Path, settings: Settings) -> None:
        self._spare_core = SpareCore(settings)
        device = choose_device(settings)
        self._model = Deberta(folder, device, int8_compiler(settings, device))
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(_MAX_TOKENS)
        self._tokenizer.encode_special_tokens = True  # so that a "[SEP]" in an answer is only text
        self._tokenizer.model._resize_cache(0)  # it would remember the words that it has split

    def try_out(self) -> None:
        self._read([(["A short trial."], "It is short.")])

    def serve(self, inbox: Inbox, send: Send) -> None:
        while True:
            self._answer(*inbox.get(), send)  # a call of its own, so that no text lingers in a variable

    def _answer(self, call_id: int, pairs: Sequence[tuple[Sequence[str], str]], send: Send) -> None:
        reply: list[Reading] | Failure
        try:
            reply = self._read(pairs)
        except Exception as error:
            reply = Failure(f"The marker could not read its input: {error}")
        self._spare_core.give_back()
        send(call_id, reply)

    @torch.inference_mode()
    def _read(self, pairs: Sequence[tuple[Sequence[str], str]]) -> list[Reading]:
        # Each is: [CLS] the passage [SEP] the statement [SEP]
        texts = [self._tokenizer.encode(" ".join(sentences), statement) for sentences, statement in pairs]
        splits = [text.sequence_ids.count(0) + 2 for text in texts]  # where each statement begins
        states = []
        attention = []
        self._spare_core.check()
        for number, layer in enumerate(self._model.run([text.ids for text in texts]), start=1):
            self._spare_core.check()
            if number in _ALIGNING_LAYERS:
                attention.append(list(map(_attention_to_passage, layer.attention, splits)))
            if number in _JUDGING_LAYERS:
                states.append(list(map(_summary, layer.states, splits)))

        readings = []
        for at, (sentences, _) in enumerate(pairs):
            state = np.sum([layer[at] for layer in states], axis=0)
            by_token = np.sum([layer[at] for layer in attention], axis=0)
            readings.append(Reading(state, _by_sentence(by_token, texts[at], sentences)))
        return readings


def _summary(states: torch.Tensor, split: int) -> np.ndarray:
    """The first token's state, beside the mean of the passage's and the mean of the statement's."""
    return torch.cat([states[0], states[1:split].mean(dim=0), states[split:].mean(dim=0)]).cpu().numpy()


def _attention_to_passage(attention: torch.Tensor, split: int) -> np.ndarray:
    """How much the statement's tokens look at each of the passage's."""
    return attention[:, split:, 1 : split - 1].mean(dim=(0, 1)).cpu().numpy()


def _by_sentence(by_token: np.ndarray, text: Encoding, sentences: Sequence[str]) -> np.ndarray:
    ends = np.cumsum([len(sentence) + 1 for sentence in sentences])
    token_ends = [end for _, end in text.offsets[1 : 1 + len(by_token)]]
    return np.bincount(np.searchsorted(ends, token_ends), by_token, minlength=len(sentences))
