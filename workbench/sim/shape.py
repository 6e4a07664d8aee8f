"""A model as a server sees it: how many weights it has, which a token uses, and what a request leaves cached.

A transformer is a stack of layers between two tables. The fields are named as in its config.json:

    embedding        [vocab_size, hidden_size]               looked up, and not multiplied
    in each layer
      query, output  [hidden_size, heads * head_dim]         one of each
      key, value     [hidden_size, kv_heads * head_dim]      one of each
      MLP            [hidden_size, intermediate_size]        three: gate, up and down
    output layer     [hidden_size, vocab_size]               the embedding again, if they are tied

Add those up for the parameters. Each layer also caches a key and a value of [kv_heads, head_dim] for every
token of a request, so that later tokens can attend to it without computing it again.

Today's models shrink the two things that a decode step reads:

- The weights. A mixture of experts has many MLPs in a layer, and a router picks a few for each token. Memory
  must hold all the parameters, but a token's arithmetic follows only the active ones.
- The cache. Grouped-query attention shares each KV head among several heads. Latent attention caches one
  compressed vector in place of them all. A sliding layer forgets what has left its window, and a linear layer
  keeps a state of a fixed size.
"""

from functools import cached_property
from typing import Annotated, NamedTuple, Self

from pydantic import Field, model_validator

from workbench.gateway.editable import Table
from workbench.sim.precision import Format

MOST_LAYERS = 10_000
_UNGATED = ("gpt_neox", "phi", "starcoder2", "nemotron")  # their MLP has two matrices, not three
_STATE_VALUE_BYTES = 4  # a recurrent state gathers rounding errors, so it is kept in float32
_Size = Annotated[int, Field(ge=1, le=10**8)]
_Count = Annotated[int, Field(ge=0, le=10**8)]
_WeightBytes = Annotated[float, Field(ge=0.1, le=8)]


class Attention(NamedTuple):
    """The layers that attend in one way."""

    layers: int
    kv_heads: int  # tensor parallelism can split the cache no further than this
    values: int  # cached by one KV head for one token
    parameters: int  # of one layer
    prefill_operations: int  # in one layer, for a token and an earlier one that it attends to
    decode_operations: int


class Shape(Table):
    source: str = "your own"
    model_type: str = "llama"
    num_hidden_layers: int = Field(ge=1, le=MOST_LAYERS)
    hidden_size: _Size
    intermediate_size: _Size
    num_attention_heads: _Size
    num_key_value_heads: _Size | None = None
    head_dim: _Size | None = None
    vocab_size: _Size
    max_position_embeddings: _Size
    tie_word_embeddings: bool = False
    attn_output_gate: bool = False

    # A mixture of experts.
    num_local_experts: _Size = 1
    num_experts_per_tok: _Size = 1
    moe_intermediate_size: _Size | None = None
    shared_expert_intermediate_size: _Count = 0
    dense_layers: _Count = 0

    # Latent attention caches one compressed vector, from which every head's key and value are made.
    kv_lora_rank: _Count = 0
    q_lora_rank: _Count = 0
    qk_nope_head_dim: _Count = 0
    qk_rope_head_dim: _Count = 0
    v_head_dim: _Count = 0

    # In sparse attention, a small indexer scores the whole context, and only the best tokens are attended to.
    index_topk: _Count = 0
    index_n_heads: _Count = 0
    index_head_dim: _Count = 0

    # Sliding layers forget what has left their window. The other layers may have heads of their own size.
    sliding_layers: _Count = 0
    sliding_window: _Count = 0
    global_head_dim: _Count = 0
    num_global_key_value_heads: _Count = 0
    attention_k_eq_v: bool = False

    # Linear attention folds the whole context into a state of a fixed size.
    linear_layers: _Count = 0
    linear_num_key_heads: _Count = 0
    linear_key_head_dim: _Count = 0
    linear_num_value_heads: _Count = 0
    linear_value_head_dim: _Count = 0

    # How the checkpoint stores the routed experts (or a dense model's MLPs), the layers' other weights and
    # the two tables, and the format that it asks for in the KV cache.
    mlp_format: Format = "fp16"
    other_format: Format = "fp16"
    table_format: Format = "fp16"
    kv_format: Format = "fp16"
    # A weight's mean size, where it is not the format's usual one, as when some layers were left in 16 bits.
    mlp_bytes: _WeightBytes | None = None
    other_bytes: _WeightBytes | None = None
    table_bytes: _WeightBytes | None = None

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        needs = {
            "kv_lora_rank": ("qk_nope_head_dim", "qk_rope_head_dim", "v_head_dim"),
            "index_topk": ("kv_lora_rank", "index_n_heads", "index_head_dim"),
            "sliding_layers": ("sliding_window",),
            "linear_layers": (
                "linear_num_key_heads",
                "linear_key_head_dim",
                "linear_num_value_heads",
                "linear_value_head_dim",
            ),
        }
        for part, sizes in needs.items():
            missing = [size for size in sizes if not getattr(self, size)]
            if getattr(self, part) and missing:
                raise ValueError(f"{part} needs {', '.join(missing)}")
        if max(self.sliding_layers + self.linear_layers, self.dense_layers) > self.num_hidden_layers:
            raise ValueError("it names more layers than num_hidden_layers")
        if self.linear_layers == self.num_hidden_layers:
            raise ValueError("a model with no KV cache at all is not modelled")
        return self

    @cached_property
    def full(self) -> Attention:
        """The layers whose cache grows with the context."""
        layers = self.num_hidden_layers - self.sliding_layers - self.linear_layers
        if self.kv_lora_rank:
            return self._latent(layers)
        projections = 1 if self.attention_k_eq_v else 2
        return self._grouped(layers, self.num_global_key_value_heads, self.global_head_dim, projections)

    @cached_property
    def sliding(self) -> Attention:
        return self._grouped(self.sliding_layers)

    def _grouped(self, layers: int, kv_heads: int = 0, size: int = 0, kv_projections: int = 2) -> Attention:
        """Grouped-query attention has fewer KV heads than heads, and so a smaller cache."""
        heads = self.num_attention_heads
        kv_heads = kv_heads or self.num_key_value_heads or heads
        size = size or self.head_dim or max(1, self.hidden_size // heads)
        # Each head has a query and an output projection, and in some models a gate.
        head_projections = 3 if self.attn_output_gate else 2
        width = (head_projections * heads + kv_projections * kv_heads) * size
        # For each head, a query is multiplied by a key and a weight by a value: 2 FLOPs per number, twice.
        operations = 4 * heads * size
        return Attention(
            layers,
            kv_heads,
            values=2 * size,
            parameters=self.hidden_size * width,
            prefill_operations=operations,
            decode_operations=operations,
        )

    def _latent(self, layers: int) -> Attention:
        """Decode attends to the latent itself, which reads far less than keys would, but computes more."""
        heads = self.num_attention_heads
        hidden = self.hidden_size
        rank = self.kv_lora_rank
        key = self.qk_nope_head_dim + self.qk_rope_head_dim
        cached = rank + self.qk_rope_head_dim  # the latent, and one key part that carries the position

        queries = self.q_lora_rank * (hidden + heads * key) if self.q_lora_rank else hidden * heads * key
        compressing = hidden * cached
        expanding = rank * heads * (self.qk_nope_head_dim + self.v_head_dim)
        output = heads * self.v_head_dim * hidden
        indexer = self.index_head_dim * (self.q_lora_rank * self.index_n_heads + hidden)
        return Attention(
            layers,
            kv_heads=1,
            values=cached,
            parameters=queries + compressing + expanding + output + indexer,
            prefill_operations=2 * heads * (key + self.v_head_dim),
            decode_operations=2 * heads * (cached + rank),
        )

    @cached_property
    def state_bytes(self) -> int:
        """What the linear layers hold for a request, however long it is."""
        values = self.linear_num_value_heads * self.linear_key_head_dim * self.linear_value_head_dim
        return self.linear_layers * values * _STATE_VALUE_BYTES

    @cached_property
    def expert_layers(self) -> int:
        return self.num_hidden_layers - self.dense_layers if self.num_local_experts > 1 else 0

    @cached_property
    def expert_width(self) -> int:
        return self.moe_intermediate_size or self.intermediate_size

    @cached_property
    def vocabulary_parameters(self) -> int:
        return self.vocab_size * self.hidden_size

    @cached_property
    def table_parameters(self) -> int:
        return (1 if self.tie_word_embeddings else 2) * self.vocabulary_parameters

    @cached_property
    def linear_parameters(self) -> int:
        """Of one layer's linear attention."""
        keys = self.linear_num_key_heads * self.linear_key_head_dim
        values = self.linear_num_value_heads * self.linear_value_head_dim
        return self.hidden_size * (2 * keys + 3 * values)  # query and key; value, gate and output

    @cached_property
    def attention_parameters(self) -> int:
        linear = self.linear_layers * self.linear_parameters
        return linear + sum(kind.layers * kind.parameters for kind in (self.full, self.sliding))

    @cached_property
    def expert_parameters(self) -> int:
        """Of one routed expert from each layer."""
        return self.mlp_parameters(self.expert_layers * self.expert_width)

    @cached_property
    def dense_parameters(self) -> int:
        """The MLPs that every token passes: whole layers, shared experts and routers."""
        whole = (self.num_hidden_layers - self.expert_layers) * self.intermediate_size
        routers = self.expert_layers * self.hidden_size * self.num_local_experts
        return (
            self.mlp_parameters(whole + self.expert_layers * self.shared_expert_intermediate_size) + routers
        )

    def mlp_parameters(self, width: int) -> int:
        return (2 if self.model_type in _UNGATED else 3) * self.hidden_size * width

    @cached_property
    def parameters(self) -> float:
        experts = self.num_local_experts * self.expert_parameters
        return self.attention_parameters + self.dense_parameters + experts + self.table_parameters

    @cached_property
    def active_parameters(self) -> float:
        """Those that each token is multiplied by. The input's table is only looked up."""
        experts = self.num_experts_per_tok * self.expert_parameters
        return self.attention_parameters + self.dense_parameters + experts + self.vocabulary_parameters

    def experts_used(self, tokens: float) -> float:
        """One token needs few experts, but a batch soon needs them all, and must read them all.

        A token that picks k of E experts passes over a given one with a chance of 1 - k/E. If the tokens
        pick independently, all of them do so with that chance to the power of their number.
        """
        passed_over = max(0.0, 1 - self.num_experts_per_tok / self.num_local_experts)
        return float(self.num_local_experts * (1 - passed_over**tokens))
