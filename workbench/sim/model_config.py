"""From a model's config.json to its shape. Each family spells the same ideas in its own way.

Only the families listed here are read. Another would usually parse, and give figures that are quietly wrong.
"""

import json
from typing import Any

from workbench.core.errors import InvalidInput
from workbench.sim.hardware import checked
from workbench.sim.precision import checkpoint_formats
from workbench.sim.shape import MOST_LAYERS, Shape

MAX_CONFIG_BYTES = 16 * 2**20  # a quantised checkpoint may list every one of its modules

Config = dict[str, Any]

_TIED = {"tie_word_embeddings": True}
_ALL_SLIDE = {"sliding_window_pattern": MOST_LAYERS + 1}
_HYBRID = {"full_attention_interval": 4, "attn_output_gate": True}
_GEMMA_3 = {"num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256, "vocab_size": 262_208}
_PLAIN = (
    "llama", "qwen2", "qwen2_moe", "qwen2_vl", "qwen2_5_vl", "qwen3", "qwen3_moe", "qwen3_vl", "qwen3_vl_moe",
    "deepseek_v2", "deepseek_v3", "deepseek_v32", "kimi_k2", "glm", "glm4", "glm4_moe", "glm4_moe_lite",
    "glm_moe_dsa", "minimax_m2", "granite", "granitemoe", "olmo", "olmo2", "olmoe", "gpt_neox", "phi",
    "nemotron", "stablelm", "internlm2", "mimo", "seed_oss",
)  # fmt: skip
# By model_type, what each family means where its config is silent.
FAMILIES: dict[str, Config] = {
    **{name: {} for name in _PLAIN},
    **dict.fromkeys(("mistral", "ministral", "ministral3", "mixtral", "phi3", "phimoe"), _ALL_SLIDE),
    **dict.fromkeys(("qwen3_next", "qwen3_5", "qwen3_5_moe"), _HYBRID),
    **dict.fromkeys(("gemma", "cohere", "smollm3", "ernie4_5"), _TIED),
    "starcoder2": _TIED | _ALL_SLIDE,
    "gemma2": _TIED | {"sliding_window_pattern": 2},
    "gemma3": _TIED | _GEMMA_3 | {"sliding_window_pattern": 6, "max_position_embeddings": 131_072},
    "gemma4": _TIED | {"sliding_window_pattern": 6, "global_head_dim": 512},
    "cohere2": _TIED | {"sliding_window_pattern": 4},
    "olmo3": {"sliding_window_pattern": 4},
    "gpt_oss": {"sliding_window_pattern": 2},
    "llama4": {"sliding_window_pattern": 4, "attention_chunk_size": 8192},
}
_SYNONYMS = {
    "num_experts": "num_local_experts",
    "n_routed_experts": "num_local_experts",
    "top_k_experts": "num_experts_per_tok",
    "experts_per_token": "num_experts_per_tok",
    "shared_intermediate_size": "shared_expert_intermediate_size",
    "attention_chunk_size": "sliding_window",  # a chunk holds no more than a window of its size
}
_NOT_MODELLED = {
    "hidden_size_per_layer_input": "embeddings for each layer",
    "num_kv_shared_layers": "layers that share a KV cache",
    "index_topk_freq": "layers that share an indexer",
    "index_topk_pattern": "layers that share an indexer",
    "cross_attention_layers": "cross-attention",
}
_LAYER_TYPES = (
    "full_attention",
    "indexed_attention",
    "sliding_attention",
    "chunked_attention",
    "linear_attention",
)


def shape_in_config(data: bytes, *, own_precision: bool = True) -> Shape:
    """Of a model that also reads pictures, the language model alone.

    Without `own_precision`, the checkpoint's quantisation is not read, and so cannot be refused.
    """
    if len(data) > MAX_CONFIG_BYTES:
        raise InvalidInput(f"That is over {MAX_CONFIG_BYTES >> 20} MB, so it is no config.json.")
    try:
        outer = {**json.loads(data)}
        given = {**outer, **(outer.get("text_config") or {})}
    except (ValueError, RecursionError, TypeError) as error:
        raise InvalidInput(f"The config must be one JSON object: {error}.") from None
    try:
        config = _in_one_spelling({name: value for name, value in given.items() if value is not None})
        sizes = {name: config[name] for name in Shape.model_fields if config.get(name)}
        layers = int(config.get("num_hidden_layers") or 0)
        if 0 < layers <= MOST_LAYERS:  # any other number is refused below, with the rest of the shape
            sizes |= _attention(config, layers) | _experts(config, layers)
            if own_precision and (quantisation := config.get("quantization_config")):
                sizes["mlp_format"], sizes["other_format"] = checkpoint_formats(quantisation, layers)
    except (TypeError, ValueError, LookupError, AttributeError, ArithmeticError) as error:
        if isinstance(error, InvalidInput):
            raise
        raise InvalidInput(f"The config has a value of the wrong kind: {error}.") from None
    return checked(Shape, sizes | {"source": "your config.json"})


def _in_one_spelling(given: Config) -> Config:
    name = str(given.get("model_type") or (given.get("architectures") or ["llama"])[0])[:60]
    if (family := name.removesuffix("_text")) not in FAMILIES:
        raise InvalidInput(
            f"The architecture {name!r} is not one that is modelled, so any figure for it would be a guess. "
            f"These are: {', '.join(sorted(FAMILIES))}."
        )
    unknown = [feature for key, feature in _NOT_MODELLED.items() if given.get(key)]
    unknown += [f"{kind} layers" for kind in {*given.get("layer_types", ())} if kind not in _LAYER_TYPES]
    if unknown:
        raise InvalidInput(f"This {name!r} model has {unknown[0]}, and those are not modelled.")
    config = FAMILIES[family] | given | {"model_type": family}
    return config | {ours: config[theirs] for theirs, ours in _SYNONYMS.items() if config.get(theirs)}


def _attention(config: Config, layers: int) -> Config:
    """How many layers slide or are linear. Families say so with a list, or with a period."""
    sliding = 0
    linear = 0
    if kinds := config.get("layer_types"):
        sliding = kinds.count("sliding_attention") + kinds.count("chunked_attention")
        linear = kinds.count("linear_attention")
    elif every := config.get("full_attention_interval"):
        linear = layers - layers // every
    elif every := config.get("sliding_window_pattern"):
        sliding = layers - layers // every
    elif config.get("use_sliding_window"):
        sliding = max(0, layers - config.get("max_window_layers", 0))
    window = config.get("sliding_window", 0) if sliding else 0
    sizes = {"sliding_layers": sliding if window else 0, "sliding_window": window, "linear_layers": linear}
    if config["model_type"] == "gemma4" and not config.get("attention_k_eq_v"):
        sizes["num_global_key_value_heads"] = 0  # that family has heads of their own number only with it
    if own := config.get("per_layer_config"):  # how transformers saves the global layers' own heads
        first = next(iter(own.values()))
        alike = len(own) == layers - sliding and all(one == first for one in own.values())
        if not (alike and first.keys() <= {"head_dim", "num_key_value_heads"}):
            raise InvalidInput(
                f"This {config['model_type']!r} model has layers of many sizes, which are not modelled."
            )
        sizes["global_head_dim"] = first.get("head_dim", 0)
        sizes["num_global_key_value_heads"] = first.get("num_key_value_heads", 0)
    return sizes


def _experts(config: Config, layers: int) -> Config:
    if config.get("num_local_experts", 1) <= 1 or not config.get("enable_moe_block", True):
        return {"num_local_experts": 1, "num_experts_per_tok": 1}
    if not config.get("num_experts_per_tok"):
        raise InvalidInput(
            "The config has experts, but does not say how many a token uses: num_experts_per_tok."
        )
    width = config.get("moe_intermediate_size") or config["intermediate_size"]
    every = (
        config.get("decoder_sparse_step")
        or config.get("interleave_moe_layer_step")
        or config.get("moe_layer_freq")
        or 1
    )
    dense = {*range(min(layers, config.get("first_k_dense_replace", 0))), *config.get("mlp_only_layers", ())}
    dense |= {layer for layer in range(layers) if (layer + 1) % every}
    if kinds := config.get("mlp_layer_types"):
        dense = {layer for layer, kind in enumerate(kinds) if kind == "dense"}
    shared = config.get("shared_expert_intermediate_size") or config.get("n_shared_experts", 0) * width
    if config["model_type"] in ("gemma4", "llama4"):  # a dense MLP runs beside the experts
        shared = config["intermediate_size"]
    return {
        "moe_intermediate_size": width,
        "intermediate_size": config.get("intermediate_size_mlp") or config.get("intermediate_size") or width,
        "shared_expert_intermediate_size": shared,
        "dense_layers": len(dense),
    }
