"""How long a step takes on one replica's GPUs.

Each part of a step takes as long as the slower of its arithmetic and its reading from memory. A decode
step does little arithmetic for each weight that it reads, so it is memory-bound. Prefill is the reverse.
Where GPUs do different work, the step waits for the busiest.
"""

import math
from dataclasses import dataclass, field
from functools import cached_property
from statistics import NormalDist
from typing import NamedTuple

from workbench.engine.work import Work
from workbench.sim.placement import Placement
from workbench.sim.precision import WEIGHT_BYTES, Format

# each GPU has its own 400 Gb/s port
GPUS_A_MACHINE = 8
NETWORK_BYTES_PER_S = 50e9


class Losses(NamedTuple):
    """How far real servers fall short of a data sheet. Fitted by benchmarks/roofline.py, for all GPUs."""

    memory_share: float = 0.88  # of the peak bandwidth, the part achieved
    arithmetic_share: float = 0.67
    fp8_share: float = 0.52  # the same at 8 bits, where all that is not a multiplication weighs more
    unpacking_share: float = (
        0.28  # to unpack a weight that the GPU cannot multiply, as a share of reading a byte
    )
    layer_s: float = 54e-6  # to launch one layer's kernels
    all_reduce_s: float = 17e-6  # before any bytes move, in any exchange among GPUs
    fp4_share: float = 0.38
    # An expert gets only a share of a step's tokens, and thin matrices fill a GPU badly. Its speed is that
    # share to this power.
    sparsity_power: float = 0.38
    # A stream has one query, too little work to fill the tensor cores or to hide a softmax behind. So each
    # of its attention scores costs as much as this many operations.
    score_operations: float = 10_000
    routing_bytes: float = 43  # moved for each value of a token that is sorted to an expert and back


class StepTime(NamedTuple):
    weights_read: float
    arithmetic: float
    attention: float
    communication: float
    overhead: float

    @property
    def total(self) -> float:
        return max(self.weights_read, self.arithmetic) + self.attention + self.communication + self.overhead


class _Cost(NamedTuple):
    """Of one weight, if all the GPUs of a stage shared the work."""

    read_s: float
    multiply_s: float  # for one token


@dataclass(frozen=True)
class Deployment(Placement):
    losses: Losses = field(default_factory=Losses)
    expert_skew: float = 0.3  # the standard deviation of the experts' popularity, over its mean
    overlap: bool = False  # one half of the batch computes while the other half's tokens travel

    @cached_property
    def bytes_per_s(self) -> float:
        return self.ways * self.gpu.memory_gb_per_s * 1e9 * self.losses.memory_share

    @cached_property
    def operations_per_s(self) -> float:
        return self._operations_per_s(self.weights[0].format)

    def step_s(self, work: Work) -> float:
        return self.step_time(work).total

    def step_time(self, work: Work) -> StepTime:
        shape = self.shape
        (mlp, other, table) = self._costs
        # Pipeline stages each work on a part of the batch. A part passes through all of them in turn.
        if (parts := min(self.stages, work.tokens)) != 1:
            work = Work._make(count / parts for count in work)
        tokens = work.tokens
        others = self.weights[1].parameters
        copies = self.attention_copies
        uneven_tokens = self._token_imbalance(work)
        read_s = copies * (others * other.read_s + shape.vocabulary_parameters * table.read_s)
        multiply_s = uneven_tokens * tokens * others * other.multiply_s
        multiply_s += (
            self._imbalance(work.written) * work.written * shape.vocabulary_parameters * table.multiply_s
        )
        if shape.expert_layers:
            picks = tokens * shape.num_experts_per_tok * self.expert_imbalance(tokens)
            read_s += self.experts_read(tokens) * shape.expert_parameters * mlp.read_s
            multiply_s += picks * shape.expert_parameters * mlp.multiply_s / self._expert_speed
            sorted_values = picks * self.slices * shape.expert_layers * shape.hidden_size
            multiply_s += sorted_values * self.losses.routing_bytes / self.bytes_per_s
        else:
            read_s += shape.dense_parameters * mlp.read_s
            multiply_s += tokens * shape.dense_parameters * mlp.multiply_s
        # A stream's scores overlap its reading only in part.
        attention_s = max(
            math.hypot(self.kv_read_s(work), self._scores_s(work)), self._attention_arithmetic_s(work)
        )
        exchange_s = (
            self._all_to_all_s(tokens * uneven_tokens / copies) if copies > 1 else self._all_reduce_s(tokens)
        )
        if self.overlap:
            exchange_s = max(0, exchange_s - max(read_s, multiply_s) - attention_s)
        hand_over_s = self.losses.all_reduce_s + 2 * tokens * shape.hidden_size / NETWORK_BYTES_PER_S
        return StepTime(
            weights_read=read_s,
            arithmetic=multiply_s,
            attention=attention_s,
            communication=exchange_s + (self.stages - 1) * hand_over_s,
            overhead=shape.num_hidden_layers * self.losses.layer_s,
        )

    def experts_read(self, tokens: float) -> float:
        """In a layer, as if every GPU read as many as the busiest."""
        used = self.shape.experts_used(tokens)
        copies = self.attention_copies
        if copies == 1:
            return used
        held = math.ceil(self.shape.num_local_experts / copies)
        chance = used / self.shape.num_local_experts
        return copies * min(held, used, held * chance + self._luck * math.sqrt(held * chance * (1 - chance)))

    def expert_imbalance(self, tokens: float) -> float:
        """The busiest GPU's tokens over the mean. Fewer experts on each, or fewer tokens, even out less."""
        if (copies := self.attention_copies) == 1:
            return 1
        experts = self.shape.num_local_experts / copies
        picks = tokens * self.shape.num_experts_per_tok / copies
        return min(copies, 1 + self._luck * math.sqrt(self.expert_skew**2 / experts + 1 / picks))

    def kv_read_s(self, work: Work) -> float:
        shape = self.shape
        requests = max(1, work.streams + work.prompts)

        def within(window: int) -> float:
            return (
                min(work.context, requests * window + work.tokens - work.written) if window else work.context
            )

        read = within(shape.index_topk) * (self.kv_bytes_per_token - self.index_bytes_per_token)
        read += work.context * self.index_bytes_per_token
        read += within(shape.sliding_window) * self.window_bytes_per_token
        read += 2 * requests * shape.state_bytes  # a state is written back too
        return self._imbalance(requests) * read / self.bytes_per_s

    def all_to_all_bytes(self, tokens: float) -> tuple[float, float]:
        """What a GPU with so many tokens sends and gets back, within its machine and over the network.

        A token goes once to each GPU or machine that has one of its experts, in 8 bits if the weights have
        no more, and its result comes back in 16.
        """
        shape = self.shape
        machines = math.ceil(self.ways / GPUS_A_MACHINE)
        value_bytes = 2 + (2 if WEIGHT_BYTES[self.weights[0].format] > 1 else 1)
        each = tokens * shape.expert_layers * shape.hidden_size * value_bytes

        def others_reached(places: int) -> float:
            return float((places - 1) * (1 - (1 - 1 / places) ** shape.num_experts_per_tok))

        return each * others_reached(self.ways), each * others_reached(machines)

    def _all_to_all_s(self, tokens: float) -> float:
        near, far = self.all_to_all_bytes(tokens)
        moving_s = max(near / (self.gpu.link_gb_per_s * 1e9), far / NETWORK_BYTES_PER_S)
        return 2 * self.shape.expert_layers * self.losses.all_reduce_s + moving_s

    def _all_reduce_s(self, tokens: float) -> float:
        """Tensor parallelism sums its GPUs' results twice a layer."""
        if self.ways == 1:
            return 0
        link = self.gpu.link_gb_per_s * 1e9 if self.ways <= GPUS_A_MACHINE else NETWORK_BYTES_PER_S
        moving_s = 2 * (1 - 1 / self.ways) * 2 * tokens * self.shape.hidden_size / link
        return 2 * self.shape.num_hidden_layers * (self.losses.all_reduce_s + moving_s)

    def _attention_arithmetic_s(self, work: Work) -> float:
        shape = self.shape
        full = self.shape.full
        # A stream has a pair for each token of its context, so nearly all the rest are the prompts'.
        of_prompts = max(0, work.pairs - work.context) / work.pairs if work.prompts else 0
        in_prompts = of_prompts * self._imbalance(work.prompts)
        in_streams = (1 - of_prompts) * self._imbalance(work.streams)
        attended = min(work.pairs, work.tokens * shape.index_topk or math.inf)
        operations = (
            full.layers
            * attended
            * (in_prompts * full.prefill_operations + in_streams * full.decode_operations)
        )
        windowed = (
            min(work.pairs, work.tokens * shape.sliding_window)
            * shape.sliding_layers
            * shape.sliding.prefill_operations
        )
        indexing = work.pairs * full.layers * 2 * shape.index_n_heads * shape.index_head_dim
        return (
            operations + (in_prompts + in_streams) * (windowed + indexing)
        ) / self._attention_operations_per_s

    def _scores_s(self, work: Work) -> float:
        shape = self.shape
        queries = work.streams  # a stream's drafts fill rows that were idle
        pairs = work.context * queries / (queries + work.prompts or 1)
        scores = shape.full.layers * min(pairs, queries * shape.index_topk or math.inf)
        scores += shape.sliding_layers * min(pairs, queries * shape.sliding_window)
        operations = scores * shape.num_attention_heads * self.losses.score_operations
        return self._imbalance(work.streams) * operations / (self.ways * self.gpu.teraflops * 1e12)

    def _imbalance(self, requests: float) -> float:
        """Attention for a request runs on one GPU, so fewer requests than GPUs leave some idle."""
        return max(1, self.attention_copies / max(1, requests))

    def _token_imbalance(self, work: Work) -> float:
        if self.attention_copies == 1:
            return 1
        of_streams = work.streams / work.tokens if work.prompts else 1
        return of_streams * self._imbalance(work.streams) + (1 - of_streams) * self._imbalance(work.prompts)

    @cached_property
    def _expert_speed(self) -> float:
        share = min(1, self.shape.num_experts_per_tok / self.shape.num_local_experts)
        return float(share**self.losses.sparsity_power)

    @cached_property
    def _luck(self) -> float:
        """Roughly how many standard deviations the largest of so many draws lies above their mean."""
        return NormalDist().inv_cdf((self.attention_copies - 0.375) / (self.attention_copies + 0.25))

    @cached_property
    def _costs(self) -> list[_Cost]:
        def cost(stored: Format) -> _Cost:
            unpacking = (
                self.losses.unpacking_share if WEIGHT_BYTES[stored] < 2 and not self._teraflops(stored) else 0
            )
            return _Cost(
                (WEIGHT_BYTES[stored] + unpacking) / self.bytes_per_s, 2 / self._operations_per_s(stored)
            )

        return [cost(part.format) for part in self.weights]

    @cached_property
    def _attention_operations_per_s(self) -> float:
        """No attention kernel runs in four bits."""
        return self._operations_per_s("fp8" if self.precision in ("fp8", "fp4") else "fp16")

    def _teraflops(self, stored: Format) -> float:
        """Achieved in this format. 0 if the GPU must first unpack it to 16 bits."""
        if stored in ("fp4", "mxfp4"):
            return (self.gpu.fp4_teraflops or 0) * self.losses.fp4_share
        return (self.gpu.fp8_teraflops or 0) * self.losses.fp8_share if stored == "fp8" else 0

    def _operations_per_s(self, stored: Format) -> float:
        return (
            self.ways * 1e12 * (self._teraflops(stored) or self.gpu.teraflops * self.losses.arithmetic_share)
        )
