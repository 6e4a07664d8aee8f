"""From a model's config.json to its shape. Each family spells the same ideas in its own way.

Only the families listed here are read. Another would usually parse, and give figures that are quietly wrong.
"""

import contextlib
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from workbench.core.errors import InvalidInput
from workbench.sim.gguf import Header
from workbench.sim.hardware import checked
from workbench.sim.precision import shape_fields
from workbench.sim.quantisation import stored_as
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
_OF_A_SCHEME = {"quantization", "quant_algo", "quant_method", "bits", "w_bit"}
_LAYER_TYPES = (
    "full_attention",
    "indexed_attention",
    "sliding_attention",
    "chunked_attention",
    "linear_attention",
)


def shape_in_config(
    data: bytes, beside: Mapping[str, bytes] | None = None, *, own_precision: bool = True
) -> Shape:
    """Of a model that also reads pictures, the language model alone.

    `beside` are the files, by name, in which a checkpoint states its quantisation outside its config. Without
    `own_precision`, the quantisation is not read, and so cannot be refused.
    """
    outer = _object(data, "The config")
    beside = beside or {}
    with _wrong_kinds():
        given = {**outer, **(outer.get("text_config") or {})}
        scheme: Config = {}
        if own_precision:
            stated = [_object(text, name) for name, text in beside.items()]
            for one in (*stated, given.get("quantization_config") or outer.get("quantization_config") or {}):
                scheme |= _present(one.get("quantization") or one)  # Model Optimizer nests it
            if "bits" in (of_mlx := outer.get("quantization") or {}):
                scheme = {**of_mlx, "quant_method": "mlx"}
        return _shape(given, scheme, " and ".join(["your config.json", *beside]))


def shape_in_gguf(headers: Sequence[Header]) -> Shape:
    """From the headers of all a model's files. Each tensor counts at its own size."""
    header = Header(
        {key: value for one in headers for key, value in one.values.items()},
        [tensor for one in headers for tensor in one.tensors],
    )
    if (files := header.values.get("split.count") or 1) != len(headers):
        raise InvalidInput(f"The model is in {files} GGUF files, and {len(headers)} were given.")
    config = header.config()
    if [] in config.values():
        raise InvalidInput("This GGUF model has layers of many sizes, which are not modelled.")
    with _wrong_kinds():
        shape = _shape(config, {}, "your GGUF file")
    held = sum(tensor.parameters for tensor in header.tensors)
    if abs(shape.parameters / held - 1) > 0.02:
        raise InvalidInput(
            f"The GGUF file holds {held:,} parameters, but its sizes give {shape.parameters:,}, so it has "
            "parts that are missing or not modelled."
        )
    return checked(Shape, shape.model_dump() | shape_fields(header.matrices(bool(shape.expert_layers))))


def is_quantisation(data: bytes) -> bool:
    """Whether a file states only a checkpoint's quantisation, as hf_quant_config.json does."""
    with contextlib.suppress(InvalidInput):
        keys = _object(data, "").keys()
        return bool(keys & _OF_A_SCHEME) and not keys & {"model_type", "hidden_size", "text_config"}
    return False


def _object(data: bytes, name: str) -> Config:
    if len(data) > MAX_CONFIG_BYTES:
        raise InvalidInput(f"That is over {MAX_CONFIG_BYTES >> 20} MB, so it is no config.json.")
    try:
        return {**json.loads(data)}
    except (ValueError, RecursionError, TypeError) as error:
        raise InvalidInput(f"{name} must be one JSON object: {error}.") from None


@contextlib.contextmanager
def _wrong_kinds() -> Iterator[None]:
    try:
        yield
    except InvalidInput:
        raise
    except (TypeError, ValueError, LookupError, AttributeError, ArithmeticError) as error:
        raise InvalidInput(f"The config has a value of the wrong kind: {error}.") from None


def _present(values: Config) -> Config:
    return {name: value for name, value in values.items() if value is not None}


def _shape(given: Config, scheme: Config, source: str) -> Shape:
    config = _in_one_spelling(_present(given))
    sizes = {name: config[name] for name in Shape.model_fields if config.get(name)} | {"source": source}
    layers = int(config.get("num_hidden_layers") or 0)
    if 0 < layers <= MOST_LAYERS:  # any other number is refused below, with the rest of the shape
        sizes |= _attention(config, layers) | _experts(config, layers)
    shape = checked(Shape, sizes)
    if not scheme:
        return shape
    dense = _dense_layers(config, layers) if shape.expert_layers else set()
    return checked(Shape, sizes | stored_as(scheme, shape, dense, _linear_layers(config, layers)))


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
    linear = len(_linear_layers(config, layers))
    if kinds := config.get("layer_types"):
        sliding = kinds.count("sliding_attention") + kinds.count("chunked_attention")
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
    shared = config.get("shared_expert_intermediate_size") or config.get("n_shared_experts", 0) * width
    if config["model_type"] in ("gemma4", "llama4"):  # a dense MLP runs beside the experts
        shared = config["intermediate_size"]
    return {
        "moe_intermediate_size": width,
        "intermediate_size": config.get("intermediate_size_mlp") or config.get("intermediate_size") or width,
        "shared_expert_intermediate_size": shared,
        "dense_layers": len(_dense_layers(config, layers)),
    }


def _dense_layers(config: Config, layers: int) -> set[int]:
    """In a mixture of experts, the layers that have none."""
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
    return dense


def _linear_layers(config: Config, layers: int) -> set[int]:
    if kinds := config.get("layer_types"):
        return {layer for layer, kind in enumerate(kinds) if kind == "linear_attention"}
    every = config.get("full_attention_interval") or 1
    return {layer for layer in range(layers) if (layer + 1) % every}
