"""How long a step takes on one replica's GPUs: the roofline model.

A GPU has two speeds: how many bytes per second it reads from its memory, and how many floating-point
operations (FLOPs) per second it does. It reads and computes at the same time, so the slower of the two sets
the time. For a dense model with P parameters of b bytes each, and a step of T tokens:

    reading     P * b / bandwidth       each weight is read once, however many tokens share the step
    arithmetic  2 * P * T / FLOPs       each token is multiplied by each weight, and the product is added

The two are equal at T = b * FLOPs / (2 * bandwidth). An H100 does 989e12 FLOPs per second in 16 bits and
reads 3.35e12 bytes per second, so by its data sheet that is about 300 tokens.

- A decode step has one token for each request. Below that size it is memory-bound: an 8B model reads 16 GB
  in about 5 ms, for one request or for a hundred. That is why batching is nearly free.
- A prefill step has whole prompts, of thousands of tokens. It is compute-bound, and its time grows with them.

Attention is a roofline of its own. A request reads its own KV cache, which no batch shares, so this part
grows with batch * context. GPUs that share a layer must also exchange results, and every layer's kernels
take time to launch. Altogether:

    step = max(reading, arithmetic) + attention + communication + overhead

Where GPUs do different work, as in a mixture of experts, the step waits for the busiest.
"""

import math
from dataclasses import dataclass, field
from functools import cached_property
from statistics import NormalDist
from typing import NamedTuple

from workbench.engine.work import Work
from workbench.sim.placement import Placement, Weights
from workbench.sim.precision import WEIGHT_BYTES, Format

GPUS_A_MACHINE = 8
NETWORK_BYTES_PER_S = 50e9  # between machines, where each GPU has a 400 Gb/s port of its own


class Losses(NamedTuple):
    """How far real servers fall short of a data sheet. Fitted by benchmarks/roofline.py, for all GPUs."""

    memory_share: float = 0.88  # of the peak bandwidth, the part achieved
    arithmetic_share: float = 0.67
    fp8_share: float = 0.52  # the same at 8 bits, where all that is not a multiplication weighs more
    # To unpack a weight that the GPU cannot multiply as it is stored, as a share of reading one byte.
    unpacking_share: float = 0.28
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
    """The parts of one step, in seconds."""

    weights_read: float  # with the time to unpack them, where the GPU must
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
    """One replica: a model placed on some GPUs, with the time that it takes there."""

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
        mlp, other, table = self._costs
        copies = self.attention_copies

        # Pipeline stages each work on a part of the batch. A part passes through all of them in turn.
        parts = min(self.stages, work.tokens)
        if parts != 1:
            work = Work._make(count / parts for count in work)
        tokens = work.tokens
        uneven_tokens = self._token_imbalance(work)

        mlps_read, others_read, table_read = self.parameters_read(tokens)
        read_s = mlps_read * mlp.read_s + others_read * other.read_s + table_read * table.read_s

        # Attention's projections, and the output layer. Only a token that is sampled from needs logits.
        others = self.weights[1].parameters
        multiply_s = uneven_tokens * tokens * others * other.multiply_s
        sampled = self._imbalance(work.written) * work.written
        multiply_s += sampled * shape.vocabulary_parameters * table.multiply_s

        # The MLPs. A token is multiplied only by the experts that it picks.
        if shape.expert_layers:
            picks = tokens * shape.num_experts_per_tok * self.expert_imbalance(tokens)
            multiply_s += picks * shape.expert_parameters * mlp.multiply_s / self._expert_speed
            sorted_values = picks * self.slices * shape.expert_layers * shape.hidden_size
            multiply_s += sorted_values * self.losses.routing_bytes / self.bytes_per_s
        else:
            multiply_s += tokens * shape.dense_parameters * mlp.multiply_s

        # Attention. A stream's scores overlap its reading only in part, so the time for both lies between
        # the larger and their sum.
        streaming_s = math.hypot(self.kv_read_s(work), self._scores_s(work))
        attention_s = max(streaming_s, self._attention_arithmetic_s(work))

        # Communication: within each layer, and then from each pipeline stage to the next.
        if copies > 1:
            exchange_s = self._all_to_all_s(tokens * uneven_tokens / copies)
        else:
            exchange_s = self._all_reduce_s(tokens)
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

    def parameters_read(self, tokens: float) -> tuple[float, float, float]:
        """Of each of `weights`, in one step. A step reads every expert that any of its tokens picks."""
        shape = self.shape
        copies = self.attention_copies
        if shape.expert_layers:
            mlps = self.experts_read(tokens) * shape.expert_parameters
        else:
            mlps = shape.dense_parameters
        return mlps, copies * self.weights[1].parameters, copies * shape.vocabulary_parameters

    def must_unpack(self, part: Weights) -> bool:
        """A GPU with no arithmetic in a narrow format turns each weight into 16 bits before it multiplies."""
        return WEIGHT_BYTES[part.format] < 2 and not self._teraflops(part.format)

    def experts_read(self, tokens: float) -> float:
        """In a layer, as if every GPU read as many as the busiest.

        Each expert that a GPU holds is used with some chance, so the number that it reads is binomial. The
        busiest GPU lies `_luck` standard deviations above the mean.
        """
        used = self.shape.experts_used(tokens)
        copies = self.attention_copies
        if copies == 1:
            return used
        held = math.ceil(self.shape.num_local_experts / copies)
        chance = used / self.shape.num_local_experts
        busiest = held * chance + self._luck * math.sqrt(held * chance * (1 - chance))
        return copies * min(held, used, busiest)

    def expert_imbalance(self, tokens: float) -> float:
        """The busiest GPU's tokens over the mean.

        A GPU's load varies for two independent reasons, so their variances add: its experts may be popular,
        and the tokens' picks fall at random. More experts on each GPU, and more picks, even each out.
        """
        copies = self.attention_copies
        if copies == 1:
            return 1
        experts = self.shape.num_local_experts / copies
        picks = tokens * self.shape.num_experts_per_tok / copies
        return min(copies, 1 + self._luck * math.sqrt(self.expert_skew**2 / experts + 1 / picks))

    def kv_read_s(self, work: Work) -> float:
        """Each request's cache is read once in a step, or as much of it as each kind of layer looks at."""
        shape = self.shape
        requests = max(1, work.streams + work.prompts)

        def within(window: int) -> float:
            if not window:
                return work.context
            return min(work.context, requests * window + work.tokens - work.written)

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
        out_bytes = 2 if WEIGHT_BYTES[self.weights[0].format] > 1 else 1
        back_bytes = 2
        each = tokens * shape.expert_layers * shape.hidden_size * (out_bytes + back_bytes)

        def others_reached(places: int) -> float:
            # A place is missed only if every one of the token's picks falls elsewhere.
            return float((places - 1) * (1 - (1 - 1 / places) ** shape.num_experts_per_tok))

        return each * others_reached(self.ways), each * others_reached(machines)

    def _all_to_all_s(self, tokens: float) -> float:
        """A layer has two exchanges: dispatch takes tokens to their experts, and combine returns them."""
        near, far = self.all_to_all_bytes(tokens)
        moving_s = max(near / (self.gpu.link_gb_per_s * 1e9), far / NETWORK_BYTES_PER_S)
        return 2 * self.shape.expert_layers * self.losses.all_reduce_s + moving_s

    def _all_reduce_s(self, tokens: float) -> float:
        """Tensor parallelism sums its GPUs' results twice per layer: after attention, and after the MLP.

        What is summed is [tokens, hidden_size], in 2 bytes each. In a ring of N GPUs, each sends (1 - 1/N)
        of that to add up the parts, and as much again to share out the sums.
        """
        if self.ways == 1:
            return 0
        link = self.gpu.link_gb_per_s * 1e9 if self.ways <= GPUS_A_MACHINE else NETWORK_BYTES_PER_S
        moving_s = 2 * (1 - 1 / self.ways) * 2 * tokens * self.shape.hidden_size / link
        return 2 * self.shape.num_hidden_layers * (self.losses.all_reduce_s + moving_s)

    def _attention_arithmetic_s(self, work: Work) -> float:
        """It grows with the pairs of a token and an earlier one, and so with a prompt's length squared."""
        shape = self.shape
        full = shape.full
        # A stream has a pair for each token of its context, so nearly all the rest are the prompts'.
        of_prompts = max(0, work.pairs - work.context) / work.pairs if work.prompts else 0
        in_prompts = of_prompts * self._imbalance(work.prompts)
        in_streams = (1 - of_prompts) * self._imbalance(work.streams)

        # Full layers attend to every pair, or with sparse attention to each token's best few.
        attended = min(work.pairs, work.tokens * shape.index_topk or math.inf)
        per_pair = in_prompts * full.prefill_operations + in_streams * full.decode_operations
        operations = full.layers * attended * per_pair

        # Sliding layers attend within their window, and a sparse attention's indexer scores every pair.
        in_window = min(work.pairs, work.tokens * shape.sliding_window)
        windowed = in_window * shape.sliding_layers * shape.sliding.prefill_operations
        indexing = work.pairs * full.layers * 2 * shape.index_n_heads * shape.index_head_dim
        operations += (in_prompts + in_streams) * (windowed + indexing)
        return operations / self._attention_operations_per_s

    def _scores_s(self, work: Work) -> float:
        """The streams' attention scores, at the poor speed of a kernel that has one query for each."""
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
        """How many standard deviations the busiest GPU lies above the mean, by Blom's approximation."""
        return NormalDist().inv_cdf((self.attention_copies - 0.375) / (self.attention_copies + 0.25))

    @cached_property
    def _costs(self) -> list[_Cost]:
        def cost(part: Weights) -> _Cost:
            unpacking = self.losses.unpacking_share if self.must_unpack(part) else 0
            read_s = (part.bytes_each + unpacking) / self.bytes_per_s
            return _Cost(read_s, multiply_s=2 / self._operations_per_s(part.format))

        return [cost(part) for part in self.weights]

    @cached_property
    def _attention_operations_per_s(self) -> float:
        """No attention kernel runs in four bits."""
        return self._operations_per_s("fp8" if self.precision in ("fp8", "fp4") else "fp16")

    def _teraflops(self, stored: Format) -> float:
        """Achieved in this format. 0 if the GPU must first unpack it to 16 bits."""
        if stored in ("fp4", "mxfp4"):
            return (self.gpu.fp4_teraflops or 0) * self.losses.fp4_share
        if stored == "fp8":
            return (self.gpu.fp8_teraflops or 0) * self.losses.fp8_share
        return 0

    def _operations_per_s(self, stored: Format) -> float:
        teraflops = self._teraflops(stored) or self.gpu.teraflops * self.losses.arithmetic_share
        return self.ways * 1e12 * teraflops
