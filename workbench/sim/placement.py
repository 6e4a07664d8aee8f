"""Where a replica's weights and KV cache lie, and how many requests that leaves room for.

A replica is the set of GPUs that holds one copy of a model. Its memory has three uses: a reserve for
activations and the runtime, the weights, and in all that is left the KV cache. Every request in a batch keeps
its keys and values there, so memory sets the largest batch, and with it the cost of a token:

    room for KV    = GPUs * (memory - reserve) - parameters * bytes per weight
    KV per token   = 2 (key and value) * layers * KV heads * head size * bytes per value
    largest batch  = room for KV / (tokens per request * KV per token)

Llama 3.1 8B in 16 bits has 16 GB of weights, and 2 * 32 * 8 * 128 * 2 bytes = 128 KiB per token. On one 80
GiB GPU that leaves room for about half a million tokens: some 120 requests of 4,096.

A larger model is split in up to three ways:

- Tensor parallelism slices every matrix, and every request's KV heads, among the GPUs. A KV head cannot be
  sliced, so with more GPUs than KV heads some hold copies, and each token then takes more room. Decode
  context parallelism, which splits a cache by token instead, is not modelled.
- Pipeline parallelism gives each stage some of the layers, with those layers' part of the cache.
- Expert parallelism gives each GPU whole experts. It also gives each a copy of all the other weights, and
  requests of its own to attend to, which is called data-parallel attention. No cache is then copied.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from workbench.core.errors import InvalidInput
from workbench.core.formatting import counted, quantity
from workbench.sim.hardware import Gpu
from workbench.sim.precision import WEIGHT_BYTES, Format, KvPrecision, Precision
from workbench.sim.shape import Attention, Shape

Parallelism = Literal["tensor", "expert"]

RESERVED_BYTES = 3e9  # of each GPU, for activations and the runtime


class Weights(NamedTuple):
    name: str
    parameters: float
    format: Format
    bytes_each: float
    copies: int = 1

    @property
    def bytes(self) -> float:
        return self.parameters * self.bytes_each * self.copies


@dataclass(frozen=True)
class Placement:
    shape: Shape
    gpu: Gpu
    gpus: int = 1
    precision: Precision = "fp16"
    stages: int = 1  # of pipeline parallelism
    kv_precision: KvPrecision = "auto"
    parallelism: Parallelism = "tensor"
    slots: int = 0  # requests whose windows and states are set aside before kv_tokens is counted

    def __post_init__(self) -> None:
        shape = self.shape
        if self.gpus % self.stages or self.stages > shape.num_hidden_layers:
            raise InvalidInput(
                f"{counted(self.gpus, 'GPU')} and these layers do not divide into {self.stages} stages."
            )
        if self.attention_copies > 1 and not shape.expert_layers:
            raise InvalidInput("This model is dense, so it has no experts to spread. Use tensor parallelism.")
        if self.attention_copies > shape.num_local_experts:
            raise InvalidInput(f"{shape.num_local_experts} experts cannot be spread over {self.ways} GPUs.")
        if shape.num_attention_heads % self.slices:
            raise InvalidInput(
                f"Tensor parallelism gives each GPU whole heads, and {shape.num_attention_heads} "
                f"heads do not divide among {self.ways}. Change the GPUs, or add pipeline stages."
            )
        if self.precision == "fp8" and not self.gpu.fp8_teraflops:
            raise InvalidInput("This GPU has no fp8 arithmetic. Use int8 or fp16.")
        if self.kv_room_bytes <= 0:
            raise InvalidInput(f"The model does not fit: {self._shortfall()}")

    def _shortfall(self) -> str:
        """More GPUs help only with the weights that are spread, and not with those that each must copy."""
        each = self.usable_bytes / self.gpus
        copied = sum(part.bytes / part.copies for part in self.weights if part.copies > 1) / self.stages
        if each <= copied:
            needy = "the runtime and attention need" if copied else "the runtime alone needs"
            return f"{needy} more memory than this GPU has."
        spread = sum(part.bytes for part in self.weights if part.copies == 1)
        return (
            f"its weights take {quantity(self.weight_bytes, 'B')} in {self.weights[0].format}, and the GPUs "
            f"have {quantity(self.usable_bytes, 'B')} to use. It needs at least "
            f"{math.ceil(spread / (each - copied))} of them."
        )

    @cached_property
    def ways(self) -> int:
        """The GPUs that share each layer."""
        return self.gpus // self.stages

    @cached_property
    def attention_copies(self) -> int:
        """The GPUs that each hold all of attention's weights, and serve requests of their own."""
        return self.ways if self.parallelism == "expert" else 1

    @cached_property
    def slices(self) -> int:
        """The GPUs that share one request's attention."""
        return self.ways // self.attention_copies

    @cached_property
    def weights(self) -> tuple[Weights, Weights, Weights]:
        """The routed experts or a dense model's MLPs, the layers' other weights, and the vocabulary."""
        shape = self.shape
        copies = self.attention_copies

        def part(name: str, parameters: float, stored: Format, size: float | None, copies: int) -> Weights:
            if self.precision == "auto":
                return Weights(name, parameters, stored, size or WEIGHT_BYTES[stored], copies)
            return Weights(name, parameters, self.precision, WEIGHT_BYTES[self.precision], copies)

        mlp_name = "in experts" if shape.expert_layers else "in MLPs"
        mlp = shape.num_local_experts * shape.expert_parameters or shape.dense_parameters
        others = shape.parameters - mlp - shape.table_parameters
        return (
            part(mlp_name, mlp, shape.mlp_format, shape.mlp_bytes, 1),
            part("in the other layers", others, shape.other_format, shape.other_bytes, copies),
            part("in the vocabulary", shape.table_parameters, shape.table_format, shape.table_bytes, copies),
        )

    @cached_property
    def weight_bytes(self) -> float:
        return sum(part.bytes for part in self.weights)

    @cached_property
    def usable_bytes(self) -> float:
        return self.gpus * (self.gpu.memory_bytes - RESERVED_BYTES)

    @cached_property
    def kv_room_bytes(self) -> float:
        return self.usable_bytes - self.weight_bytes

    @cached_property
    def kv_value_bytes(self) -> float:
        if self.kv_precision == "auto" and self.precision == "auto":
            return WEIGHT_BYTES[self.shape.kv_format]
        stored_as = self.precision if self.kv_precision == "auto" else self.kv_precision
        return 1 if stored_as in ("fp8", "fp4") else 2

    def kv_heads_held(self, kind: Attention) -> int:
        """With more GPUs than KV heads, some hold copies. A latent is one head, so all of them do.

        That is plain tensor parallelism. An engine can avoid the copies by giving each GPU a share of every
        request's tokens (vLLM's decode context parallelism), which is not modelled here.
        """
        return max(kind.kv_heads, self.slices)

    def _bytes_per_token(self, kind: Attention) -> int:
        return math.ceil(kind.layers * self.kv_heads_held(kind) * kind.values * self.kv_value_bytes)

    @cached_property
    def index_bytes_per_token(self) -> int:
        """A sparse attention's indexer keeps its keys in fp8."""
        return self.shape.full.layers * self.slices * self.shape.index_head_dim

    @cached_property
    def kv_bytes_per_token(self) -> int:
        """In the layers whose cache grows with the context."""
        return self._bytes_per_token(self.shape.full) + self.index_bytes_per_token

    @cached_property
    def window_bytes_per_token(self) -> int:
        return self._bytes_per_token(self.shape.sliding)

    def fixed_bytes(self, length: float) -> float:
        """A request's windows and states, which stop growing."""
        return min(length, self.shape.sliding_window) * self.window_bytes_per_token + self.shape.state_bytes

    def request_bytes(self, length: float) -> float:
        return length * self.kv_bytes_per_token + self.fixed_bytes(length)

    def transfer_bytes(self, tokens: float) -> float:
        """A request's cache without its copies: what must travel to another replica, or to a disk."""
        full = self.shape.full
        return self.request_bytes(tokens) * full.kv_heads / self.kv_heads_held(full)

    def largest_batch(self, length: int) -> int:
        """With data-parallel attention, a request must fit the room on one GPU."""
        copies = self.attention_copies
        return copies * int(self.kv_room_bytes / copies // self.request_bytes(length))

    @cached_property
    def kv_tokens(self) -> int:
        """The tokens that the cache holds, for an allocator that knows only one size of token.

        Sliding layers stop growing at their window, so no one size is right. There are two safe counts, and
        this takes the larger. For short requests, charge every token as if it were inside a window. For long
        ones, set aside a whole window for each slot, and charge a token only for the layers that grow.
        """
        room = self.kv_room_bytes
        growing = self.kv_bytes_per_token
        if_short = (room - self.slots * self.shape.state_bytes) // (growing + self.window_bytes_per_token)
        if_long = (room - self.slots * self.fixed_bytes(math.inf)) // growing if growing else 0
        return int(max(0, if_short, if_long))

    @property
    def max_context(self) -> int:
        return self.shape.max_position_embeddings

    @property
    def dollars_per_hour(self) -> float:
        return self.gpus * self.gpu.dollars_per_hour
