"""Encoders of the user's own choosing. They may have any architecture, so transformers runs them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers import CONFIG_MAPPING
from transformers.modeling_outputs import BaseModelOutputWithPoolingAndCrossAttentions

from workbench.core.errors import ModelUnavailable
from workbench.engine.bert import BertLayers
from workbench.engine.config import read_json
from workbench.engine.encoder_weights import EncoderWeights
from workbench.engine.kernels.jit.compiler import Compiler
from workbench.engine.kernels.linear import float_linear
from workbench.engine.kernels.quantise import GROUP
from workbench.engine.loading import int8_compiler
from workbench.settings import Settings
from workbench.workers.encoders import Encoder
from workbench.workers.protocol import EmbedderFacts

_BERT_FAMILY = ("bert", "roberta", "xlm-roberta")
_PADDING = {"pad_to_multiple_of": 8}  # oneDNN compiles a kernel for each length that it meets


class AnyEncoder(Encoder):
    auto_class: Any

    def __init__(self, folder: Path, settings: Settings) -> None:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        super().__init__(settings)
        self._model = self._load(folder).eval()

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


class EmbeddingService(AnyEncoder):
    """Texts to unit vectors, so that a dot product is a cosine. Each model has its own pooling."""

    auto_class = transformers.AutoModel

    def __init__(self, folder: Path, settings: Settings) -> None:
        super().__init__(folder, settings)
        model = self._model
        _swap_kernels(model, int8_compiler(settings, self._device))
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


def _swap_kernels(model: torch.nn.Module, compiler: Compiler | None) -> None:
    """For the engine's, which are several times as fast. Only the layers of a BERT are rounded to int8."""
    for part in list(model.modules()):
        if compiler and _is_plain_bert(part):
            part.forward = _QuantisedBert(part, compiler).forward
    for layer in (layer for layer in model.modules() if type(layer) is torch.nn.Linear):
        weight = layer.weight.data
        bias = None if layer.bias is None else layer.bias.data
        layer.forward = float_linear(weight, bias).multiply  # type: ignore[assignment,method-assign]
        # The floats are freed, but T5 looks up the weight's dtype, so an empty one stays.
        layer.weight = torch.nn.Parameter(weight.new_empty(0), requires_grad=False)


def _is_plain_bert(module: torch.nn.Module) -> bool:
    config: Any = getattr(module, "config", None)
    return (
        getattr(config, "model_type", "") in _BERT_FAMILY
        and hasattr(module, "embeddings")
        and config.hidden_act == "gelu"
        and getattr(config, "position_embedding_type", "absolute") == "absolute"
        and not (config.is_decoder or config.hidden_size % GROUP or config.intermediate_size % GROUP)
    )


class _QuantisedBert:
    """It takes over the model's layers, and frees their floats."""

    def __init__(self, model: Any, compiler: Compiler) -> None:
        config = model.config
        read = model.state_dict().__getitem__
        weights = EncoderWeights(read, config.layer_norm_eps, torch.device("cpu"), compiler)
        self._layers = BertLayers(weights, "", config.num_hidden_layers, config.num_attention_heads)
        self._model = model
        del model.encoder.layer[:]

    def forward(
        self,
        input_ids: torch.Tensor,
        attention_mask: torch.Tensor,
        token_type_ids: torch.Tensor | None = None,
        **_: Any,
    ) -> Any:
        model = self._model
        real = attention_mask.bool()
        padded = model.embeddings(input_ids=input_ids, token_type_ids=token_type_ids)
        states = [padded]
        for x in self._layers.states(padded[real], real.sum(dim=1).tolist()):
            states.append(padded.index_put((real,), x))
        return BaseModelOutputWithPoolingAndCrossAttentions(
            last_hidden_state=states[-1],
            pooler_output=model.pooler and model.pooler(states[-1]),
            hidden_states=tuple(states) if model.config.output_hidden_states else None,
        )
