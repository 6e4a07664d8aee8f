"""A model's shape, from its config.json."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from workbench.core.errors import ModelUnavailable

LLAMA_FAMILY = ("llama", "mistral", "qwen2", "qwen3", "granite", "granitemoe")
VISION_FAMILY = ("idefics3", "smolvlm")  # a Llama, behind a vision encoder
MAX_CONTEXT = 16_384
_ROPE_TYPES = ("default", "linear", "dynamic", "llama3", "yarn")
_NEEDED = (
    "num_hidden_layers",
    "hidden_size",
    "intermediate_size",
    "num_attention_heads",
    "vocab_size",
    "max_position_embeddings",
    "rms_norm_eps",
)
_GRANITE_FAMILY = ("granite", "granitemoe")


@dataclass(frozen=True)
class ModelConfig:
    layers: int
    width: int
    mlp_width: int
    heads: int
    kv_heads: int
    head_size: int
    vocabulary: int
    max_context: int
    norm_eps: float
    rope_theta: float
    rope_type: str
    end_tokens: frozenset[int]
    experts: int = 0  # in each layer, if it is a mixture of them. Each is an MLP of `mlp_width`.
    experts_per_token: int = 0
    image_token: int | None = None  # which stands for one of an image's embeddings
    # Granite scales these four.
    embedding_scale: float = 1.0
    attention_scale: float = 1.0  # over the usual 1 / sqrt(head size)
    residual_scale: float = 1.0
    logit_scale: float = 1.0

    @property
    def kv_values_per_token(self) -> int:
        """A key and a value, for each KV head of each layer."""
        return 2 * self.layers * self.kv_heads * self.head_size

    def divides_into(self, group: int) -> bool:
        """Whether the input of every multiplication is a whole number of such groups."""
        return not any(size % group for size in (self.width, self.mlp_width, self.heads * self.head_size))


def read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise ModelUnavailable(f"This model's {path.name} is not a JSON object: {error}.") from None


def read_config(folder: Path) -> ModelConfig:
    """Needs no weights, so a model can be refused before they download."""
    config = read_json(folder / "config.json")
    image_token = None
    if config.get("model_type") in VISION_FAMILY:
        image_token = config["image_token_id"]
        config = {"model_type": "llama"} | config["text_config"]
    rope = config.get("rope_parameters") or config.get("rope_scaling") or {}
    rope_type = rope.get("rope_type", rope.get("type", "default"))
    _require("architecture", config.get("model_type"), LLAMA_FAMILY)
    _require("activation", config.get("hidden_act", "silu"), ("silu",))
    _require("RoPE type", rope_type, _ROPE_TYPES)
    quantisation = config.get("quantization_config") or {}
    _require("weight format", quantisation.get("quant_method", "float"), ("float",))

    if missing := [key for key in _NEEDED if not config.get(key)]:
        raise ModelUnavailable(f"This model's config.json lacks {', '.join(missing)}.")

    # Within its sliding window, a model that has one attends like any other.
    window = config.get("sliding_window") if config.get("use_sliding_window", True) else None
    heads = config["num_attention_heads"]
    head_size = config.get("head_dim") or config["hidden_size"] // heads
    return ModelConfig(
        layers=config["num_hidden_layers"],
        width=config["hidden_size"],
        mlp_width=config["intermediate_size"],
        heads=heads,
        kv_heads=config.get("num_key_value_heads") or heads,
        head_size=head_size,
        vocabulary=config["vocab_size"],
        max_context=min(config["max_position_embeddings"], window or MAX_CONTEXT, MAX_CONTEXT),
        norm_eps=config["rms_norm_eps"],
        rope_theta=rope.get("rope_theta") or config.get("rope_theta", 10_000.0),
        rope_type=rope_type,
        end_tokens=_end_tokens(folder, config),
        image_token=image_token,
        **(_granites(config, head_size) if config["model_type"] in _GRANITE_FAMILY else {}),
    )


def _end_tokens(folder: Path, config: dict[str, Any]) -> frozenset[int]:
    """A chat model often has several, and only its generation_config.json lists them all."""
    generation = folder / "generation_config.json"
    ends: Any = read_json(generation).get("eos_token_id") if generation.exists() else None
    if ends is None:
        ends = config.get("eos_token_id")
    return frozenset(ends if isinstance(ends, list) else [ends])


def _granites(config: dict[str, Any], head_size: int) -> dict[str, Any]:
    is_mixture = config["model_type"] == "granitemoe"
    return {
        "experts": config.get("num_local_experts", 8) if is_mixture else 0,
        "experts_per_token": config.get("num_experts_per_tok", 2) if is_mixture else 0,
        "embedding_scale": config.get("embedding_multiplier", 1.0),
        "attention_scale": config.get("attention_multiplier", 1.0) * head_size**0.5,
        "residual_scale": config.get("residual_multiplier", 1.0),
        "logit_scale": 1 / config.get("logits_scaling", 1.0),
    }


def _require(what: str, value: object, supported: tuple[str, ...]) -> None:
    if value not in supported:
        raise ModelUnavailable(
            f"This model's {what} is {value}, and the engine runs only {', '.join(supported)}. Choose "
            "another, or serve it with vLLM or Ollama and set WORKBENCH_SMALL_URL or WORKBENCH_LARGE_URL."
        )
