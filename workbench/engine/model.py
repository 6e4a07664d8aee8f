"""A Llama-family decoder, written for inference alone."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from safetensors import safe_open
from tokenizers import Tokenizer

from workbench.engine.adapters import Adapter
from workbench.engine.blocks import BLOCK_SIZE
from workbench.engine.config import ModelConfig
from workbench.engine.experts import Experts, Observer
from workbench.engine.job import Slice
from workbench.engine.kernels.linear import Linear
from workbench.engine.kernels.portable import TorchKernels
from workbench.engine.kernels.quantise import BITS


@dataclass(frozen=True)
class _Projection:
    names: tuple[str, ...]
    linear: Linear

    def __call__(self, x: torch.Tensor, tuned: Sequence[tuple[Adapter, slice]] = ()) -> torch.Tensor:
        out = self.linear.multiply(x)
        for adapter, rows in tuned:
            adapter.correct(out[rows], x[rows], self.names)
        return out


@dataclass(frozen=True)
class _Layer:
    attention_norm: torch.Tensor
    qkv: _Projection
    head_norms: torch.Tensor | None  # Qwen3 normalises each query and key head
    attention_out: _Projection
    mlp_norm: torch.Tensor
    mlp: "tuple[_Projection, _Projection] | Experts"  # gate and up, then down


class Llama:
    def __init__(self, folder: Path, kernels: TorchKernels, precision: str) -> None:
        self.config = kernels.config
        self.kernels = kernels
        self.precision = precision
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.multiplied_weights = self.weight_bytes = 0  # that one token is multiplied by; and of all
        self.after_layer: Callable[[], None] = lambda: None
        self.on_routing: Observer = lambda chosen, shares: None
        self.expert_bytes = 0  # of `weight_bytes`. A step reads only the experts that it picks.
        self._files = {
            name.replace(".text_model.", "."): (path, name)
            for path in folder.glob("model*.safetensors")
            for name in safe_open(path, "pt").keys()
        }
        bits = BITS.get(precision)
        self._layers = [self._layer(f"model.layers.{index}", bits) for index in range(self.config.layers)]
        self._final_norm = self._vector("model.norm.weight") * self.config.logit_scale
        # The last multiplication has no later layer to absorb its errors, so it never drops to 4 bits.
        self._head = self._linear(
            ["lm_head" if "lm_head.weight" in self._files else "model.embed_tokens"], bits and 8
        )
        self._embedding = self._read("model.embed_tokens.weight").to(kernels.device)
        self._frequencies, self._rotary_gain = _rotary_frequencies(folder, self.config, kernels.device)
        self._rotary_gain *= self.config.attention_scale**0.5  # it scales both queries and keys

    @property
    def block_bytes(self) -> int:
        return BLOCK_SIZE * self.config.kv_values_per_token * self.kernels.cache_dtype.itemsize

    def new_cache(self, blocks: int) -> torch.Tensor:
        """The kernels decide how a block is laid out. Memory that is never written is never committed."""
        per_block = BLOCK_SIZE * self.config.kv_values_per_token // self.config.layers
        shape = (self.config.layers, blocks, per_block)
        return torch.empty(shape, device=self.kernels.device, dtype=self.kernels.cache_dtype)

    @torch.inference_mode()
    def forward(
        self,
        tokens: list[int],
        slices: Sequence[Slice],
        cache: torch.Tensor,
        wanted_rows: list[int],
        tuned: Sequence[tuple[Adapter, slice]] = (),
        seen: Mapping[int, np.ndarray] | None = None,
    ) -> torch.Tensor:
        """Read a step's tokens into the cache, and return the logits that follow the wanted ones.

        `seen` has images' embeddings, by row. From there on, an image is read as words are.
        """
        kernels = self.kernels
        residual = self.config.residual_scale
        positions = [position for piece in slices for position in range(piece.start, piece.end)]
        angles = torch.tensor(positions, device=kernels.device)[:, None] * self._frequencies
        attend = kernels.attention(slices, angles.cos() * self._rotary_gain, angles.sin() * self._rotary_gain)

        x = self._embedding[tokens].to(kernels.activation_dtype) * self.config.embedding_scale
        if seen:
            x[list(seen)] = torch.from_numpy(np.stack(list(seen.values()))).to(x)
        for layer, layer_cache in zip(self._layers, cache, strict=True):
            qkv = layer.qkv(kernels.rms_norm(x, layer.attention_norm), tuned)
            if layer.head_norms is not None:
                self._normalise_heads(qkv, layer.head_norms)
            x.add_(layer.attention_out(attend(qkv, layer_cache), tuned), alpha=residual)
            normed = kernels.rms_norm(x, layer.mlp_norm)
            if isinstance(layer.mlp, Experts):
                x.add_(layer.mlp(normed, self.on_routing), alpha=residual)
            else:
                gate_up, down = layer.mlp
                x.add_(down(kernels.gated_silu(gate_up(normed, tuned)), tuned), alpha=residual)
            self.after_layer()
        return self._head(kernels.rms_norm(x[wanted_rows], self._final_norm))

    def _normalise_heads(self, qkv: torch.Tensor, gains: torch.Tensor) -> None:
        heads = qkv.view(len(qkv), -1, self.config.head_size)[:, : len(gains)]
        heads.copy_(torch.nn.functional.rms_norm(heads, gains.shape[1:], eps=self.config.norm_eps) * gains)

    def _layer(self, at: str, bits: int | None) -> _Layer:
        head_norms = None
        if f"{at}.self_attn.q_norm.weight" in self._files:
            queries, keys = (self._vector(f"{at}.self_attn.{part}_norm.weight") for part in "qk")
            head_norms = torch.stack([queries] * self.config.heads + [keys] * self.config.kv_heads)
        return _Layer(
            attention_norm=self._vector(f"{at}.input_layernorm.weight"),
            qkv=self._linear([f"{at}.self_attn.{part}_proj" for part in "qkv"], bits),
            head_norms=head_norms,
            attention_out=self._linear([f"{at}.self_attn.o_proj"], bits),
            mlp_norm=self._vector(f"{at}.post_attention_layernorm.weight"),
            mlp=self._experts(f"{at}.block_sparse_moe", bits) if self.config.experts else self._mlp(at, bits),
        )

    def _mlp(self, at: str, bits: int | None) -> tuple[_Projection, _Projection]:
        gate_up = self._linear([f"{at}.mlp.gate_proj", f"{at}.mlp.up_proj"], bits)
        return gate_up, self._linear([f"{at}.mlp.down_proj"], bits)

    def _experts(self, at: str, bits: int | None) -> Experts:
        weights = [self._read(f"{at}.{part}_linear.weight") for part in ("input", "output")]
        gate_up, down = (self.kernels.grouped_linear(weight, bits) for weight in weights)
        per_token = self.config.experts_per_token
        held = gate_up.bytes + down.bytes
        self.multiplied_weights += sum(weight[:per_token].numel() for weight in weights)
        self.weight_bytes = self.weight_bytes + held
        self.expert_bytes = self.expert_bytes + held
        router = self._vector(f"{at}.router.layer.weight")
        return Experts(router, gate_up, down, self.kernels.gated_silu, per_token)

    def _linear(self, names: list[str], bits: int | None) -> _Projection:
        """Projections of the same input are stacked, so that one multiplication does them all."""
        weight = torch.cat([self._read(f"{name}.weight") for name in names])
        linear = self.kernels.linear(weight, bits)
        self.multiplied_weights += weight.numel()
        self.weight_bytes += linear.bytes
        if f"{names[0]}.bias" not in self._files:
            return _Projection(tuple(names), linear)
        bias = torch.cat([self._vector(f"{name}.bias") for name in names])
        return _Projection(tuple(names), Linear(lambda x: linear.multiply(x).add_(bias), linear.bytes))

    def _vector(self, name: str) -> torch.Tensor:
        return self._read(name).to(self.kernels.device, self.kernels.activation_dtype, copy=True)

    def _read(self, name: str) -> torch.Tensor:
        path, stored_as = self._files[name]
        tensor: torch.Tensor = safe_open(path, "pt").get_tensor(stored_as)
        return tensor


def _rotary_frequencies(
    folder: Path, config: ModelConfig, device: torch.device
) -> tuple[torch.Tensor, float]:
    if config.rope_type == "default":
        exponents = torch.arange(0, config.head_size, 2, device=device) / config.head_size
        return 1 / config.rope_theta**exponents, 1.0
    # Each way of stretching the context has its own recipe. Few models need one, and this import is slow.
    from transformers import AutoConfig
    from transformers.modeling_rope_utils import ROPE_INIT_FUNCTIONS

    frequencies, gain = ROPE_INIT_FUNCTIONS[config.rope_type](AutoConfig.from_pretrained(folder))
    return frequencies.to(device), gain
