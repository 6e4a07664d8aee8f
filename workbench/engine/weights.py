"""Read a model's weights from its safetensors files, into the form that the kernels multiply by."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors import safe_open

from workbench.engine.adapters import Adapter
from workbench.engine.config import ModelConfig
from workbench.engine.embedding_table import EmbeddingTable
from workbench.engine.experts import Experts
from workbench.engine.kernels.linear import Linear
from workbench.engine.kernels.portable import TorchKernels

AdapterRows = Sequence[tuple[Adapter, slice]]  # which rows of a step each adapter corrects


@dataclass(frozen=True)
class Projection:
    """A multiplication by one weight, or by several that are stacked: (tokens, in) to (tokens, out)."""

    names: tuple[str, ...]
    linear: Linear

    def __call__(self, x: torch.Tensor, adapter_rows: AdapterRows = ()) -> torch.Tensor:
        out = self.linear.multiply(x)
        for adapter, rows in adapter_rows:
            adapter.correct(out[rows], x[rows], self.names)
        return out


@dataclass(frozen=True)
class Mlp:
    gate_up: Projection
    down: Projection


@dataclass(frozen=True)
class Layer:
    attention_norm: torch.Tensor
    qkv: Projection
    head_norms: torch.Tensor | None  # Qwen3 normalises each query and key head
    attention_out: Projection
    mlp_norm: torch.Tensor
    mlp: Mlp | Experts


class WeightReader:
    """It reads one tensor at a time, so the whole model is never in memory at its stored precision."""

    def __init__(self, folder: Path, kernels: TorchKernels, bits: int | None) -> None:
        self._kernels = kernels
        self._config = kernels.config
        self._bits = bits
        self._files: dict[str, tuple[Path, str]] = {}
        for path in folder.glob("model*.safetensors"):
            for stored_as in safe_open(path, "pt").keys():
                name = stored_as.replace(".text_model.", ".")  # where a vision model keeps its decoder
                self._files[name] = (path, stored_as)

        # Totals of what has been read.
        self.multiplied_weights = 0
        self.weight_bytes = 0
        self.expert_bytes = 0

    def embedding(self) -> EmbeddingTable | torch.Tensor:
        name = "model.embed_tokens.weight"
        if self._kernels.device.type == "cpu":
            return EmbeddingTable(*self._files[name])
        return self._read(name).to(self._kernels.device)

    def layer(self, index: int) -> Layer:
        prefix = f"model.layers.{index}"
        attention = f"{prefix}.self_attn"
        return Layer(
            attention_norm=self.unrounded(f"{prefix}.input_layernorm.weight"),
            qkv=self._projection([f"{attention}.{part}_proj" for part in "qkv"], self._bits),
            head_norms=self._head_norms(attention),
            attention_out=self._projection([f"{attention}.o_proj"], self._bits),
            mlp_norm=self.unrounded(f"{prefix}.post_attention_layernorm.weight"),
            mlp=self._experts(prefix) if self._config.experts else self._mlp(prefix),
        )

    def head(self) -> Projection:
        """Many small models have no head of their own, and use the embedding table again."""
        name = "lm_head" if "lm_head.weight" in self._files else "model.embed_tokens"
        # The last multiplication has no later layer to absorb its errors, so it never drops to 4 bits.
        return self._projection([name], 8 if self._bits else None)

    def unrounded(self, name: str) -> torch.Tensor:
        """A tensor so small that quantising it would save nothing."""
        return self._read(name).to(self._kernels.device, self._kernels.activation_dtype, copy=True)

    def _head_norms(self, attention: str) -> torch.Tensor | None:
        """Gains of shape (query heads + KV heads, head size), if the model has any."""
        if f"{attention}.q_norm.weight" not in self._files:
            return None
        query_gains = self.unrounded(f"{attention}.q_norm.weight").expand(self._config.heads, -1)
        key_gains = self.unrounded(f"{attention}.k_norm.weight").expand(self._config.kv_heads, -1)
        return torch.cat([query_gains, key_gains])

    def _mlp(self, prefix: str) -> Mlp:
        gate_up = self._projection([f"{prefix}.mlp.gate_proj", f"{prefix}.mlp.up_proj"], self._bits)
        down = self._projection([f"{prefix}.mlp.down_proj"], self._bits)
        return Mlp(gate_up, down)

    def _experts(self, prefix: str) -> Experts:
        mixture = f"{prefix}.block_sparse_moe"
        per_token = self._config.experts_per_token
        linears = []
        for part in ("input", "output"):
            weights = self._read(f"{mixture}.{part}_linear.weight")  # (experts, out, in)
            linear = self._kernels.grouped_linear(weights, self._bits)
            linears.append(linear)
            self.multiplied_weights += weights[:per_token].numel()
            self.weight_bytes += linear.bytes
            self.expert_bytes += linear.bytes
        gate_up, down = linears
        router = self.unrounded(f"{mixture}.router.layer.weight")
        return Experts(router, gate_up, down, self._kernels.gated_silu, per_token)

    def _projection(self, names: list[str], bits: int | None) -> Projection:
        """Projections of the same input are stacked, so that one multiplication does them all."""
        weight = torch.cat([self._read(f"{name}.weight") for name in names])
        linear = self._kernels.linear(weight, bits)
        self.multiplied_weights += weight.numel()
        self.weight_bytes += linear.bytes
        if f"{names[0]}.bias" not in self._files:
            return Projection(tuple(names), linear)
        bias = torch.cat([self.unrounded(f"{name}.bias") for name in names])
        return Projection(tuple(names), Linear(lambda x: linear.multiply(x).add_(bias), linear.bytes))

    def _read(self, name: str) -> torch.Tensor:
        path, stored_as = self._files[name]
        tensor: torch.Tensor = safe_open(path, "pt").get_tensor(stored_as)
        return tensor


def rotary_frequencies(folder: Path, config: ModelConfig, device: torch.device) -> tuple[torch.Tensor, float]:
    """How fast each pair of a head's numbers turns, in radians per position, and a gain for the result."""
    if config.rope_type == "default":
        exponents = torch.arange(0, config.head_size, 2, device=device) / config.head_size
        return 1 / config.rope_theta**exponents, 1.0
    # Each way of stretching the context has its own recipe. Few models need one, and this import is slow.
    from transformers import AutoConfig
    from transformers.modeling_rope_utils import ROPE_INIT_FUNCTIONS

    frequencies, gain = ROPE_INIT_FUNCTIONS[config.rope_type](AutoConfig.from_pretrained(folder))
    return frequencies.to(device), gain
