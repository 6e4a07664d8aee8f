"""A Llama-family decoder, written for inference alone.

Each token is a row of `width` numbers. It starts as that token's embedding, and every layer adds to it:

    x = embedding[tokens]                    (tokens, width)
    for each layer:
        q, k, v = qkv(norm(x))               q is (tokens, heads, head size), and k and v have fewer heads
        x += out(attention(q, k, v))         the only place where one token sees another
        x += down(silu(gate) * up)           the MLP, where most of the weights are
    logits = head(norm(x[wanted rows]))      (wanted rows, vocabulary)

Attention compares a token's query with the key of every token up to it, and takes a weighted mean of their
values. No token sees a later one, so its key and value never change. They go in the KV cache, and a decode
step passes only the newest token through the layers. Several query heads share one KV head (grouped-query
attention), which shrinks the cache by that factor.

All else treats each row alone. So the tokens of many sequences can be the rows of one matrix, and share one
read of the weights. For each weight, a step costs one read and two operations per token. With a few tokens,
as in decode, it waits for memory. With hundreds, as in prefill, it waits for arithmetic.
"""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from tokenizers import Tokenizer

from workbench.engine.blocks import BLOCK_SIZE
from workbench.engine.experts import Experts, Observer
from workbench.engine.job import Slice
from workbench.engine.kernels.portable import TorchKernels
from workbench.engine.kernels.quantise import BITS
from workbench.engine.weights import AdapterRows, WeightReader, rotary_frequencies


class Llama:
    def __init__(self, folder: Path, kernels: TorchKernels, precision: str, *, writes: bool = True) -> None:
        """One that never `writes` gives only `states`, and needs no head."""
        self.config = kernels.config
        self.kernels = kernels
        self.precision = precision
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))

        reader = WeightReader(folder, kernels, BITS.get(precision))
        self._layers = [reader.layer(index) for index in range(self.config.layers)]
        self._final_norm = reader.unrounded("model.norm.weight") * self.config.logit_scale
        self._head = reader.head() if writes else None
        self._embedding = reader.embedding()
        self._frequencies, self._rotary_gain = rotary_frequencies(folder, self.config, kernels.device)
        self._rotary_gain *= self.config.attention_scale**0.5  # it scales both queries and keys

        # What a step costs.
        self.multiplied_weights = reader.multiplied_weights  # that one token is multiplied by
        self.weight_bytes = reader.weight_bytes
        self.expert_bytes = reader.expert_bytes  # of those. A step reads only the experts that it picks.

        # Hooks, for whoever watches a step.
        self.after_layer: Callable[[], None] = lambda: None
        self.on_routing: Observer = lambda chosen, shares: None

    @torch.inference_mode()
    def forward(
        self,
        tokens: list[int],
        slices: Sequence[Slice],
        cache: torch.Tensor,
        logit_rows: list[int],
        adapter_rows: AdapterRows = (),
        image_rows: Mapping[int, np.ndarray] | None = None,
    ) -> torch.Tensor:
        """Read a step's tokens into the KV cache, and return the logits that follow the chosen rows.

        `tokens` lie end to end, and `slices` says which sequence and positions they belong to.
        """
        assert self._head
        x = self.states(tokens, slices, cache, adapter_rows, image_rows)
        normed = self.kernels.rms_norm(x[logit_rows], self._final_norm)
        return self._head(normed)

    @torch.inference_mode()
    def states(
        self,
        tokens: list[int],
        slices: Sequence[Slice],
        cache: torch.Tensor,
        adapter_rows: AdapterRows = (),
        image_rows: Mapping[int, np.ndarray] | None = None,
    ) -> torch.Tensor:
        """Each token's row after the last layer."""
        kernels = self.kernels
        residual_scale = self.config.residual_scale

        # positions: queries and keys are rotated by them (RoPE), so that a score depends on their distance
        positions = [position for piece in slices for position in range(piece.start, piece.end)]
        angles = torch.tensor(positions, device=kernels.device)[:, None] * self._frequencies
        cos = angles.cos() * self._rotary_gain  # (tokens, head size / 2)
        sin = angles.sin() * self._rotary_gain
        attend = kernels.attention(slices, cos, sin)

        # embed. An image's embeddings replace its placeholders, and from here on it is read as words are.
        x = self._embedding[tokens].to(kernels.activation_dtype) * self.config.embedding_scale
        if image_rows:
            x[list(image_rows)] = torch.from_numpy(np.stack(list(image_rows.values()))).to(x)

        for layer, layer_cache in zip(self._layers, cache, strict=True):
            # attention
            normed = kernels.rms_norm(x, layer.attention_norm)
            qkv = layer.qkv(normed, adapter_rows)  # (tokens, (heads + 2 * KV heads) * head size)
            if layer.head_norms is not None:
                self._normalise_heads(qkv, layer.head_norms)
            attended = attend(qkv, layer_cache)  # (tokens, heads * head size)
            x.add_(layer.attention_out(attended, adapter_rows), alpha=residual_scale)

            # MLP
            normed = kernels.rms_norm(x, layer.mlp_norm)
            if isinstance(layer.mlp, Experts):
                update = layer.mlp(normed, self.on_routing)
            else:
                hidden = kernels.gated_silu(layer.mlp.gate_up(normed, adapter_rows))
                update = layer.mlp.down(hidden, adapter_rows)
            x.add_(update, alpha=residual_scale)
            self.after_layer()
        return x

    @property
    def block_bytes(self) -> int:
        """Of one KV block: tokens * layers * 2 (key and value) * KV heads * head size * bytes per number."""
        return BLOCK_SIZE * self.config.kv_values_per_token * self.kernels.cache_dtype.itemsize

    def new_cache(self, blocks: int) -> torch.Tensor:
        """The kernels decide how a block is laid out. On a CPU, a page takes memory only once written."""
        per_block = BLOCK_SIZE * self.config.kv_values_per_token // self.config.layers
        shape = (self.config.layers, blocks, per_block)
        return torch.empty(shape, device=self.kernels.device, dtype=self.kernels.cache_dtype)

    def _normalise_heads(self, qkv: torch.Tensor, gains: torch.Tensor) -> None:
        """In place. The query and key heads come first, and the values are left alone."""
        heads = qkv.view(len(qkv), -1, self.config.head_size)[:, : len(gains)]
        heads.copy_(torch.nn.functional.rms_norm(heads, gains.shape[1:], eps=self.config.norm_eps) * gains)
