"""BERT's forward pass, on the engine's kernels. The embedder, the guard and the reranker are all BERTs.

An encoder differs from a chat model in that every token sees every other, later ones too. So it has no KV
cache and writes nothing: it reads a text once, and gives a state for each token.

    x = norm(word[tokens] + position + segment)      the segment says which text of a pair a token is in
    for each layer:
        x = norm(x + out(attention(qkv(x))))
        x = norm(x + down(gelu(up(x))))

To import transformers for this would take more memory than all three models do. The texts of a batch also
lie end to end here, so none is padded.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import torch
from tokenizers import Encoding
from torch.nn import functional

from workbench.engine.config import read_json
from workbench.engine.encoder_weights import EncoderWeights, Step, reading_from, word_table
from workbench.engine.kernels.jit.compiler import Compiler


class _Layer(NamedTuple):
    qkv: Step
    attention_out: Step
    attention_norm: Step
    up: Step
    down: Step
    mlp_norm: Step


class BertLayers:
    """Each method takes the rows of several texts end to end, (tokens, width), and the texts' lengths."""

    def __init__(self, weights: EncoderWeights, prefix: str, layers: int, heads: int) -> None:
        self._heads = heads
        self._layers = [_read_layer(weights, f"{prefix}encoder.layer.{at}") for at in range(layers)]

    def states(self, x: torch.Tensor, lengths: list[int]) -> Iterator[torch.Tensor]:
        """After each layer in turn."""
        for layer in self._layers:
            x = _finish(layer, x, self._attend(layer, x, lengths))
            yield x

    def first_token_states(self, x: torch.Tensor, lengths: list[int]) -> torch.Tensor:
        """A classifier reads only these, so the last layer need not finish the others: (texts, width)."""
        *earlier, last = self._layers
        for layer in earlier:
            x = _finish(layer, x, self._attend(layer, x, lengths))
        firsts = list(accumulate(lengths[:-1], initial=0))
        return _finish(last, x[firsts], self._attend(last, x, lengths, queries_each=1))

    def _attend(
        self, layer: _Layer, x: torch.Tensor, lengths: list[int], queries_each: int | None = None
    ) -> torch.Tensor:
        attended = []
        for qkv in layer.qkv(x).split(lengths):
            # Each is (1, heads, tokens, head size). There is no mask.
            queries, keys, values = qkv.view(1, len(qkv), 3, self._heads, -1).permute(2, 0, 3, 1, 4)
            mixed = functional.scaled_dot_product_attention(queries[:, :, :queries_each], keys, values)
            attended.append(mixed[0].transpose(0, 1).flatten(1))
        return torch.cat(attended)


class Bert:
    """A BERT or a RoBERTa from its checkpoint. With `layers`, only so many of the first."""

    def __init__(
        self, folder: Path, prefix: str, device: torch.device, compiler: Compiler | None, layers: int = 0
    ) -> None:
        self.config = read_json(folder / "config.json")
        self.weights = EncoderWeights(reading_from(folder), self.config["layer_norm_eps"], device, compiler)
        self._device = device

        self._words = word_table(folder, prefix)
        self._positions = self.weights.floats(f"{prefix}embeddings.position_embeddings.weight")
        if self.config["model_type"] == "roberta":  # its positions begin after its padding token's id
            self._positions = self._positions[self.config["pad_token_id"] + 1 :]
        self._segments = self.weights.floats(f"{prefix}embeddings.token_type_embeddings.weight")
        self._embedding_norm = self.weights.norm(f"{prefix}embeddings.LayerNorm")

        layers = layers or self.config["num_hidden_layers"]
        self.layers = BertLayers(self.weights, prefix, layers, self.config["num_attention_heads"])

    def embed(self, texts: Sequence[Encoding]) -> tuple[torch.Tensor, list[int]]:
        """What the layers take."""
        lengths = [len(text) for text in texts]
        tokens = [token for text in texts for token in text.ids]
        x = self._words[tokens].to(self._device, torch.float32)
        if len(self._segments) > 1:
            segments = [segment for text in texts for segment in text.type_ids]
            x += self._segments[torch.tensor(segments, device=self._device)]
        else:
            x += self._segments
        x += torch.cat([self._positions[:length] for length in lengths])
        return self._embedding_norm(x), lengths


def _read_layer(weights: EncoderWeights, name: str) -> _Layer:
    return _Layer(
        qkv=weights.linear(*(f"{name}.attention.self.{part}" for part in ("query", "key", "value"))),
        attention_out=weights.linear(f"{name}.attention.output.dense"),
        attention_norm=weights.norm(f"{name}.attention.output.LayerNorm"),
        up=weights.linear(f"{name}.intermediate.dense"),
        down=weights.linear(f"{name}.output.dense"),
        mlp_norm=weights.norm(f"{name}.output.LayerNorm"),
    )


def _finish(layer: _Layer, x: torch.Tensor, attended: torch.Tensor) -> torch.Tensor:
    """All of a layer that follows its attention, and treats each row alone."""
    x = layer.attention_norm(layer.attention_out(attended).add_(x))
    return layer.mlp_norm(layer.down(functional.gelu(layer.up(x))).add_(x))
