"""DeBERTa-v3's forward pass, on the engine's kernels. The marker reads answers with it.

DeBERTa adds no position to a token's embedding. Its attention score for a query i and a key j is instead
the sum of three products:

    query(i) . key(j)                  content to content, as in any transformer
    query(i) . position_key(i - j)     content to position
    key(j) . position_query(i - j)     position to content

The position keys and queries depend only on the weights. transformers projects all 512 of them again in
every layer of every call, which for a sentence costs more than the sentence does. Here that is done once.
The texts also lie end to end, so none is padded.
"""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from torch.nn import functional

from workbench.engine.config import read_json
from workbench.engine.encoder_weights import EncoderWeights, Step, reading_from, word_table
from workbench.engine.kernels.jit.compiler import Compiler


class LayerOutput(NamedTuple):
    states: tuple[torch.Tensor, ...]  # for each text, (tokens, width)
    attention: tuple[torch.Tensor, ...]  # for each text, (heads, tokens that look, tokens looked at)


class _Layer(NamedTuple):
    qkv: Step
    position_queries: torch.Tensor  # (heads, distances, head size)
    position_keys: torch.Tensor
    attention_out: Step
    attention_norm: Step
    up: Step
    down: Step
    mlp_norm: Step


class Deberta:
    """With a compiler its weights are rounded to int8. Without one they are float32."""

    def __init__(self, folder: Path, device: torch.device, compiler: Compiler | None) -> None:
        config = read_json(folder / "config.json")
        weights = EncoderWeights(reading_from(folder), config["layer_norm_eps"], device, compiler)
        self._device = device
        self._heads: int = config["num_attention_heads"]
        self._buckets: int = config["position_buckets"]
        self._max_tokens: int = config["max_position_embeddings"]

        self._embeddings = word_table(folder, "deberta.")
        self._embedding_norm = weights.norm("deberta.embeddings.LayerNorm")
        distances = weights.floats("deberta.encoder.rel_embeddings.weight")
        distances = weights.norm("deberta.encoder.LayerNorm")(distances)
        self._layers = [
            self._layer(weights, f"deberta.encoder.layer.{at}", distances)
            for at in range(config["num_hidden_layers"])
        ]

    def _layer(self, weights: EncoderWeights, name: str, distances: torch.Tensor) -> _Layer:
        query, key, value = (f"{name}.attention.self.{part}_proj" for part in ("query", "key", "value"))

        def by_head(projection: str) -> torch.Tensor:
            projected = weights.linear(projection, exact=True)(distances)
            return projected.view(len(distances), self._heads, -1).transpose(0, 1).contiguous()

        return _Layer(
            qkv=weights.linear(query, key, value),
            position_queries=by_head(query),
            position_keys=by_head(key),
            attention_out=weights.linear(f"{name}.attention.output.dense"),
            attention_norm=weights.norm(f"{name}.attention.output.LayerNorm"),
            up=weights.linear(f"{name}.intermediate.dense"),
            down=weights.linear(f"{name}.output.dense"),
            mlp_norm=weights.norm(f"{name}.output.LayerNorm"),
        )

    def run(self, texts: Sequence[Sequence[int]]) -> Iterator[LayerOutput]:
        """Each layer's output in turn, so that the caller keeps only what it needs."""
        lengths = [len(text) for text in texts]
        buckets = [self._buckets_between(length) for length in lengths]
        tokens = [token for text in texts for token in text]
        x = self._embedding_norm(self._embeddings[tokens].to(self._device, torch.float32))
        for layer in self._layers:
            each = zip(layer.qkv(x).split(lengths), buckets, strict=True)
            mixed, attention = zip(*(self._attend(layer, qkv, rows) for qkv, rows in each), strict=True)
            x = layer.attention_norm(layer.attention_out(torch.cat(mixed)).add_(x))
            x = layer.mlp_norm(layer.down(functional.gelu(layer.up(x))).add_(x))
            yield LayerOutput(x.split(lengths), attention)

    def _buckets_between(self, length: int) -> torch.Tensor:
        """Each pair of tokens' row in the table of distances. Far distances share rows, on a log scale."""
        places = torch.arange(length, device=self._device)
        distance = places[:, None] - places[None, :]
        near = self._buckets // 2
        growth = torch.log(distance.abs().clamp(min=near) / near) / math.log((self._max_tokens - 1) / near)
        far = (torch.ceil(growth * (near - 1)).long() + near) * distance.sign()
        bucket = torch.where(distance.abs() <= near, distance, far)
        return (bucket + self._buckets).clamp(0, 2 * self._buckets - 1)

    def _attend(
        self, layer: _Layer, qkv: torch.Tensor, buckets: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        tokens = qkv.shape[0]
        # Each is (heads, tokens, head size).
        queries, keys, values = qkv.view(tokens, 3, self._heads, -1).permute(1, 2, 0, 3)
        # A short text has only short distances, so the rest of the table is not multiplied.
        used = slice(int(buckets[0, -1]), int(buckets[-1, 0]) + 1)
        rows = (buckets - used.start).expand(self._heads, -1, -1)
        scores = queries @ keys.mT
        scores += (queries @ layer.position_keys[:, used].mT).gather(2, rows)
        scores += (keys @ layer.position_queries[:, used].mT).gather(2, rows.mT).mT
        scores /= math.sqrt(3 * queries.shape[-1])
        attention = scores.softmax(dim=-1)
        return (attention @ values).transpose(0, 1).reshape(tokens, -1), attention
