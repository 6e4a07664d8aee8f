"""The small text encoders, as services inside a worker."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from transformers import CONFIG_MAPPING

from workbench.core.errors import ModelUnavailable
from workbench.engine.bert import QuantisedBert, is_plain_bert
from workbench.engine.config import read_json
from workbench.engine.cores import SpareCore
from workbench.engine.devices import choose_device
from workbench.engine.kernels.linear import Linear, float_linear
from workbench.engine.kernels.native import integer_linear
from workbench.engine.loading import int8_compiler
from workbench.settings import Settings
from workbench.workers.protocol import EmbedderFacts, Failure, Inbox, Send

_BATCH_SIZE = 8
_LONG_CALL_CHARACTERS = 2_000  # a shorter one is over before a second thread would be awake
_PADDING: Any = {"pad_to_multiple_of": 8}  # oneDNN compiles a kernel for each length that it meets


def _on_batches(linear: Linear) -> Callable[[torch.Tensor], torch.Tensor]:
    return lambda x: linear.multiply(x.flatten(0, -2).contiguous()).unflatten(0, x.shape[:-1])


class Encoder:
    """Answers each call, a list of inputs, with one row of numbers per input."""

    facts: object = None
    auto_class: Any
    max_tokens: int
    swaps_kernels = True  # for the engine's, which are several times as fast
    rounds_any_layer = False  # to int8, which otherwise only the layers of a BERT are

    def __init__(self, folder: Path, settings: Settings) -> None:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self._spare_core = SpareCore(settings)
        self._device = choose_device(settings)
        self._model = self._load(folder).eval()
        if self.swaps_kernels:
            self._speed_up(settings)

    def _speed_up(self, settings: Settings) -> None:
        compiler = int8_compiler(settings, self._device)
        for part in list(self._model.modules()):
            if compiler and is_plain_bert(part):
                part.forward = QuantisedBert(part, compiler).forward
        for layer in (layer for layer in self._model.modules() if type(layer) is torch.nn.Linear):
            weight = layer.weight.data
            bias = None if layer.bias is None else layer.bias.data
            if compiler and self.rounds_any_layer:
                layer.forward = _on_batches(integer_linear(compiler, weight, 8, bias))  # type: ignore[assignment,method-assign]
            else:
                layer.forward = float_linear(weight, bias).multiply  # type: ignore[assignment,method-assign]
            # The floats are freed, but T5 looks up the weight's dtype, so an empty one stays.
            layer.weight = torch.nn.Parameter(weight.new_empty(0), requires_grad=False)

    @classmethod
    def check(cls, folder: Path) -> None:
        kind = str(read_json(folder / "config.json").get("model_type"))
        if kind not in CONFIG_MAPPING or CONFIG_MAPPING[kind] not in cls.auto_class._model_mapping:
            raise ModelUnavailable(
                f"This model's architecture is {kind}, which {cls.auto_class.__name__} lacks."
            )

    def _load(self, folder: Path) -> Any:
        self._tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        return self.auto_class.from_pretrained(folder).to(self._device)

    def try_out(self) -> None:
        self._answer(["A short trial."])

    def serve(self, inbox: Inbox, send: Send) -> None:
        while True:
            call_id, inputs = inbox.get()
            is_long = sum(len(str(one)) for one in inputs) > _LONG_CALL_CHARACTERS
            if is_long:
                self._spare_core.check()
            try:
                reply: Any = self._answer(inputs)
            except Exception as error:
                reply = Failure(f"The encoder could not read its input: {error}")
            if is_long:
                self._spare_core.check()  # so that it rests, if it did not get the core
                self._spare_core.give_back()
            send(call_id, reply)

    def _answer(self, inputs: Sequence[Any]) -> Any:
        return np.concatenate(list(self._encode(inputs)))

    @torch.inference_mode()
    def _encode(self, inputs: Sequence[Any]) -> Iterator[np.ndarray]:
        for start in range(0, len(inputs), _BATCH_SIZE):
            batch = self._tokenizer(
                inputs[start : start + _BATCH_SIZE],
                padding=True,
                truncation=True,
                max_length=self.max_tokens,
                return_tensors="pt",
                **_PADDING,
            ).to(self._device)
            yield self._read(self._model(**batch), batch["attention_mask"]).cpu().numpy()

    def _read(self, output: Any, mask: torch.Tensor) -> torch.Tensor:
        raise NotImplementedError


class EmbeddingService(Encoder):
    """Texts to unit vectors, so that a dot product is a cosine. Each model has its own pooling."""

    auto_class = transformers.AutoModel

    def __init__(self, folder: Path, settings: Settings) -> None:
        super().__init__(folder, settings)
        model = self._model
        prompts = {role: model.prompts.get(role) or "" for role in ("query", "document")}
        self._dimensions = model.get_embedding_dimension()
        self.facts = EmbedderFacts(self._dimensions, model.max_seq_length, prompts)

    def _load(self, folder: Path) -> Any:
        from sentence_transformers import SentenceTransformer  # slow to import, and only embedders need it

        model = SentenceTransformer(str(folder), device=str(self._device), local_files_only=True)
        # Many are published in float16, which few CPUs can multiply.
        return model.float() if self._device.type == "cpu" else model

    @torch.inference_mode()
    def _answer(self, inputs: Sequence[str | tuple[str, str]]) -> Any:
        """The inputs are texts, or pairs of one prompt and a text.

        Not the model's `encode`, which spends milliseconds of every call on setting it up again.
        """
        prompt = inputs[0][0] if isinstance(inputs[0], tuple) else None
        texts = [one[1] if isinstance(one, tuple) else one for one in inputs]
        features = self._model.preprocess(texts, prompt=prompt, processing_kwargs={"text": _PADDING})
        on_device = {name: x.to(self._device) if torch.is_tensor(x) else x for name, x in features.items()}
        vectors = self._model(on_device)["sentence_embedding"][:, : self._dimensions]
        return torch.nn.functional.normalize(vectors.float(), dim=-1).cpu().numpy()


class MiddleLayersService(Encoder):
    """Texts to the sum of their mean states after several layers.

    An embedder's last layers keep the topic, for search, and drop much of the intent. A guard needs both.
    """

    auto_class = transformers.AutoModel
    max_tokens = 256
    layers = (6, 8, 10)

    def _load(self, folder: Path) -> Any:
        model = super()._load(folder)
        del model.encoder.layer[max(self.layers) :]
        model.config.output_hidden_states = True
        model.pooler = None
        self.facts = EmbedderFacts(model.config.hidden_size, self.max_tokens, {"query": "", "document": ""})
        return model

    def _read(self, output: Any, mask: torch.Tensor) -> torch.Tensor:
        means = torch.stack([(output.hidden_states[at] * mask[..., None]).sum(dim=1) for at in self.layers])
        return torch.nn.functional.normalize(means.float(), dim=-1).sum(dim=0)


class DecoderStatesService(Encoder):
    """Texts to a chat model's mean state half-way up, where it has taken in what is being asked of it."""

    auto_class = transformers.AutoModel
    max_tokens = 128
    layers = 15
    rounds_any_layer = True

    def _load(self, folder: Path) -> Any:
        self._tokenizer = transformers.AutoTokenizer.from_pretrained(folder, padding_side="right")
        model = self.auto_class.from_pretrained(folder, num_hidden_layers=self.layers, dtype=torch.float32)
        model.norm = torch.nn.Identity()
        model.config.use_cache = False
        self.facts = EmbedderFacts(model.config.hidden_size, self.max_tokens, {"query": "", "document": ""})
        return model.to(self._device)

    def _read(self, output: Any, mask: torch.Tensor) -> torch.Tensor:
        weights = mask.float()
        weights[:, 0] = 1e-4  # the first token is an attention sink, whose state is huge and says nothing
        return torch.nn.functional.normalize(
            (output.last_hidden_state * weights[..., None]).sum(dim=1), dim=-1
        )


class EntailmentService(Encoder):
    """Pairs of texts to the probability that the first implies the second."""

    auto_class = transformers.AutoModelForSequenceClassification
    max_tokens = 512

    def _read(self, output: Any, mask: torch.Tensor) -> torch.Tensor:
        probabilities: torch.Tensor = output.logits.softmax(dim=-1)
        return probabilities[:, self._model.config.label2id["entailment"]]


class RelevanceService(Encoder):
    """Pairs of a query and a passage to a logit."""

    auto_class = transformers.AutoModelForSequenceClassification
    max_tokens = 512

    def __init__(self, folder: Path, settings: Settings) -> None:
        super().__init__(folder, settings)
        self._answer([("warm", "up " * 100)])  # the first call is slow, and would use up a query's budget

    def _read(self, output: Any, mask: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = output.logits
        return logits[:, 0]
