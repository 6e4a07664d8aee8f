"""A BERT-family encoder on the engine's int8 kernels, in place of transformers' own forward pass.

A guard reads a dozen tokens, so in transformers most of its time goes on reading float32 weights and
on Python between the multiplications. Here the texts also lie end to end, so none is padded.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch.nn import functional

from workbench.engine.kernels.jit.compiler import Compiler
from workbench.engine.kernels.native import integer_linear
from workbench.engine.kernels.quantise import GROUP

_FAMILY = ("bert", "roberta", "xlm-roberta")
_Step = Callable[[torch.Tensor], torch.Tensor]


class _Layer(NamedTuple):
    qkv: _Step
    attention_out: _Step
    attention_norm: _Step
    up: _Step
    down: _Step
    mlp_norm: _Step


def is_plain_bert(module: torch.nn.Module) -> bool:
    config: Any = getattr(module, "config", None)
    return (
        getattr(config, "model_type", "") in _FAMILY
        and hasattr(module, "embeddings")
        and config.hidden_act == "gelu"
        and getattr(config, "position_embedding_type", "absolute") == "absolute"
        and not (config.is_decoder or config.hidden_size % GROUP or config.intermediate_size % GROUP)
    )


class QuantisedBert:
    """It takes over the model's layers, and frees their floats."""

    def __init__(self, model: Any, compiler: Compiler) -> None:
        def linear(*parts: Any) -> _Step:
            weight = torch.cat([part.weight.data for part in parts])
            bias = torch.cat([part.bias.data for part in parts])
            return integer_linear(compiler, weight, 8, bias).multiply

        self._model = model.float()
        self._layers = [
            _Layer(
                linear(one.attention.self.query, one.attention.self.key, one.attention.self.value),
                linear(one.attention.output.dense),
                one.attention.output.LayerNorm.forward,
                linear(one.intermediate.dense),
                linear(one.output.dense),
                one.output.LayerNorm.forward,
            )
            for one in model.encoder.layer
        ]
        del model.encoder.layer[:]

    def forward(
        self,
        input_ids: torch.Tensor,
        attention_mask: torch.Tensor,
        token_type_ids: torch.Tensor | None = None,
        **_: Any,
    ) -> Any:
        from transformers.modeling_outputs import BaseModelOutputWithPoolingAndCrossAttentions

        model = self._model
        real = attention_mask.bool()
        padded = model.embeddings(input_ids=input_ids, token_type_ids=token_type_ids)
        x = padded[real]  # (tokens of all the texts, width)
        lengths = real.sum(dim=1).tolist()
        keeps_all = model.config.output_hidden_states
        states = [padded]
        for layer in self._layers:
            mixed = [self._attend(text) for text in layer.qkv(x).split(lengths)]
            x = layer.attention_norm(layer.attention_out(torch.cat(mixed)).add_(x))
            x = layer.mlp_norm(layer.down(functional.gelu(layer.up(x))).add_(x))
            if keeps_all or layer is self._layers[-1]:
                states.append(padded.index_put((real,), x))
        return BaseModelOutputWithPoolingAndCrossAttentions(
            last_hidden_state=states[-1],
            pooler_output=model.pooler and model.pooler(states[-1]),
            hidden_states=tuple(states) if keeps_all else None,
        )

    def _attend(self, qkv: torch.Tensor) -> torch.Tensor:
        tokens = qkv.shape[0]
        heads = self._model.config.num_attention_heads
        # Each is (1, heads, tokens, head size). In an encoder every token sees every other, with no mask.
        queries, keys, values = qkv.view(1, tokens, 3, heads, -1).permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(queries, keys, values)
        return mixed.transpose(1, 2).reshape(tokens, -1)
