"""Reading today's configs, held against transformers' own models and the publishers' figures."""

import json

import pytest
from test_estimator import HARDWARE, estimate, serving

from workbench.core.errors import InvalidInput
from workbench.sim.hardware import current_hardware
from workbench.sim.model_config import FAMILIES, shape_in_config

SIZES = {
    "hidden_size": 1024, "intermediate_size": 2048, "num_hidden_layers": 12, "vocab_size": 1000,
    "num_attention_heads": 8, "num_key_value_heads": 2, "max_position_embeddings": 8192,
}  # fmt: skip
NOT_IN_TRANSFORMERS = {"kimi_k2", "internlm2", "mimo"}


def shape(**config):
    return shape_in_config(json.dumps(SIZES | config).encode())


@pytest.mark.slow
@pytest.mark.parametrize("family", sorted(FAMILIES.keys() - NOT_IN_TRANSFORMERS))
def test_each_family_has_the_parameters_and_layers_of_the_real_model(family):
    import torch
    from transformers import CONFIG_MAPPING, AutoConfig, AutoModel

    own = {
        "gemma4": {
            "hidden_size_per_layer_input": 0,
            "enable_moe_block": True,
            "num_experts": 8,
            "top_k_experts": 2,
            "moe_intermediate_size": 96,
            "attention_k_eq_v": True,
            "num_global_key_value_heads": 1,
        },
        "ministral": {"head_dim": 128},
        "nemotron": {"num_key_value_heads": 8},
        "deepseek_v2": {"num_experts_per_tok": 6},
    }
    config = AutoConfig.for_model(
        f"{family}_text" if f"{family}_text" in CONFIG_MAPPING else family, **own.get(family, {})
    )
    with torch.device("meta"):
        if family == "llama4":
            from transformers import Llama4TextModel as build
        else:
            build = AutoModel.from_config
        real = sum(weights.numel() for weights in build(config).parameters())
    ours = shape_in_config(config.to_json_string(use_diff=False).encode("utf-16"))
    assert ours.parameters - ours.table_parameters + ours.vocabulary_parameters == pytest.approx(real, 0.005)
    if kinds := getattr(config, "layer_types", None):
        assert ours.full.layers == sum(kind in ("full_attention", "indexed_attention") for kind in kinds)


@pytest.mark.parametrize(
    ("name", "billions", "active", "kv_bytes"),
    [
        ("deepseek-r1", 671, 37, 70_272),
        ("qwen3-30b-a3b", 30.5, 3.04, 98_304),  # Qwen's 3.3 counts the input's table too
        ("qwen3.5-27b", 27, 25.6, 65_536),
        ("gpt-oss-120b", 117, 5.1, 36_864),
        ("gpt-oss-20b", 21, 3.6, 24_576),
        ("gemma-4-26b-a4b", 25.2, 3.8, 20_480),
    ],
)
def test_presets_have_their_published_sizes(name, billions, active, kv_bytes):
    spread = {"gpus": 16, "parallelism": "expert"} if HARDWARE.model(name).expert_layers else {}
    sheet = serving(model=name, gpu="b200", **spread)
    assert (sheet["parameters"], sheet["active_parameters"]) == pytest.approx(
        (billions * 1e9, active * 1e9), 0.015
    )
    assert sheet["kv_bytes_per_token"] == kv_bytes


def test_a_checkpoint_keeps_its_own_quantisation_unless_a_precision_is_given(tmp_path):
    own = estimate("--model", "gpt-oss-120b", "--batch", "1")
    wide = estimate("--model", "gpt-oss-120b", "--gpus", "4", "--precision", "bf16")
    assert (own["weight_bytes"], wide["weight_bytes"]) == pytest.approx((65.2e9, 233.7e9), 0.005)
    (path := tmp_path / "config.json").write_text(
        json.dumps(SIZES | {"quantization_config": {"quant_method": "aqlm"}})
    )
    with pytest.raises(InvalidInput, match="'aqlm'"):
        estimate("--model", str(path))
    assert (
        estimate("--model", str(path), "--precision", "NVFP4")["weight_bytes"] == shape().parameters * 0.5625
    )


def weights(kind, bits):
    return {"config_groups": {"group_0": {"weights": {"type": kind, "num_bits": bits}}}}


@pytest.mark.parametrize(
    ("quantisation", "formats"),
    [
        (
            {"quant_method": "fp8", "modules_to_not_convert": ["model.layers.3.mlp.gate", "lm_head"]},
            ("fp8", "fp8"),
        ),
        ({"quant_method": "awq", "bits": 4}, ("int4", "int4")),
        (
            {"quant_method": "compressed-tensors", "ignore": ["re:.*self_attn.*"], **weights("int", 4)},
            ("int4", "fp16"),
        ),
        (
            {"quant_algo": "NVFP4", "ignore": [f"model.layers.{n}.self_attn*" for n in range(12)]},
            ("fp4", "fp16"),
        ),
        (
            {"quant_algo": "NVFP4", "ignore": ["model.layers.0.self_attn*", "visual.*.self_attn"]},
            ("fp4", "fp4"),
        ),
        (
            {
                "quantized_layers": {
                    "0.mlp.up": {"quant_algo": "NVFP4"},
                    "0.self_attn.q": {"quant_algo": "FP8"},
                }
            },
            ("fp4", "fp8"),
        ),
    ],
)
def test_quantised_checkpoints(quantisation, formats):
    read = shape(quantization_config=quantisation)
    assert (read.mlp_format, read.other_format) == formats


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"model_type": "nemotron_h"}, "'nemotron_h' is not one"),
        ({"model_type": "llava", "text_config": {"model_type": "jamba"}}, "'jamba' is not one"),
        ({"architectures": ["RwkvForCausalLM"]}, "'RwkvForCausalLM' is not one"),
        ({"model_type": "qwen3", "layer_types": ["mamba"] * 12}, "'qwen3' model has mamba layers"),
        ({"model_type": "gemma4_text", "num_kv_shared_layers": 4}, "share a KV cache"),
        ({"model_type": "qwen3_moe", "num_experts": 8}, "num_experts_per_tok"),
        ({"model_type": "deepseek_v3", "kv_lora_rank": 512}, "kv_lora_rank needs qk_nope"),
        ({"model_type": "qwen3_next"}, "linear_layers needs"),
        ({"model_type": "mixtral", "num_local_experts": "many"}, "wrong kind"),
        ({"num_hidden_layers": 10**7}, "num_hidden_layers"),
    ],
)
def test_what_is_not_understood_is_refused_by_name(config, cause):
    with pytest.raises(InvalidInput, match=cause):
        shape(**config)


def test_a_window_counts_only_where_the_family_uses_it():
    windows = [
        shape(model_type=family, sliding_window=512).sliding_layers
        for family in ("mistral", "gemma2", "gemma3_text", "qwen2")
    ]
    assert windows == [12, 6, 10, 0]


def test_an_older_copy_of_the_presets_keeps_its_edits_and_gains_the_new_ones(tmp_path):
    fields = "".join(f"{name} = {value}\n" for name, value in SIZES.items())
    gpu = "memory_gib = 9\nmemory_gb_per_s = 9\nteraflops = 9\nlink_gb_per_s = 9\ndollars_per_hour = 9"
    (tmp_path / "hardware.toml").write_text(f"[models.mine]\n{fields}[gpus.h200]\n{gpu}")
    hardware = current_hardware(tmp_path)
    assert {"mine", "deepseek-r1"} <= hardware.models.keys() and hardware.gpu("h200").teraflops == 9
