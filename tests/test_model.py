"""The model's arithmetic: every family, kernel and precision against transformers in float32."""

import json
import math
import warnings
from types import SimpleNamespace

import pytest
import torch
from engines import BACKENDS, load, make_engine, needs_gpu, reference, run, tokens
from support import save_tiny_llama
from torch.nn.attention import SDPBackend, sdpa_kernel

from workbench.core.articles import handbook_articles
from workbench.core.errors import ModelUnavailable
from workbench.engine.job import Job, Slice
from workbench.engine.kernels.linear import Picks, one_by_one
from workbench.engine.loading import kv_cache_bytes
from workbench.engine.messages import Sampling, Submit
from workbench.settings import Settings

LONG_ROPE = {"rope_theta": 5e5, "factor": 8.0, "original_max_position_embeddings": 1024}
GRANITE = {
    "attention_multiplier": 0.1,
    "embedding_multiplier": 3.0,
    "residual_multiplier": 0.4,
    "logits_scaling": 2.0,
}
FAMILIES = {
    "llama 3": {
        "rope_parameters": LONG_ROPE
        | {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0}
    },
    "yarn": {"rope_parameters": LONG_ROPE | {"rope_type": "yarn"}},
    "biases": {"attention_bias": True, "mlp_bias": True, "num_key_value_heads": 4, "vocab_size": 49157},
    "tied": {"tie_word_embeddings": True, "num_key_value_heads": 1},
    "mistral": {"family": "mistral", "sliding_window": 128, "head_dim": 32},
    "qwen2": {"family": "qwen2"},
    "qwen3": {"family": "qwen3", "head_dim": 128},
    "granite": {"family": "granite", **GRANITE},
    "experts": {"family": "granitemoe", "num_local_experts": 8, "num_experts_per_tok": 3, **GRANITE},
}


def logits_of(model, prompt, split=37):
    """Read in two pieces, through scattered blocks."""
    job = Job(0, len(prompt), 1, 0, block_table=list(range(2 * (len(prompt) // 16 + 1), 0, -2)))
    cache = model.new_cache(max(job.block_table) + 1).fill_(math.nan)
    pieces = [Slice(job, 0, split), Slice(job, split, len(prompt))]
    parts = [model.forward(prompt[p.start : p.end], [p], cache, list(range(p.tokens))) for p in pieces]
    return torch.cat(parts).float().cpu()


@pytest.fixture
def capped_to_avx2(monkeypatch):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX2")
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx2": True, "fma3": True, "f16c": True})


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("family", FAMILIES)
def test_each_llama_family_gives_transformers_logits(tmp_path, small_folder, family, backend):
    folder = save_tiny_llama(tmp_path, small_folder, **FAMILIES[family])
    prompt = list(range(900, 1000))
    expected = reference(folder)(torch.tensor([prompt])).logits[0]
    torch.testing.assert_close(logits_of(load(folder, backend), prompt), expected, atol=2e-3, rtol=1e-3)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"model_type": "gpt2"}, "architecture is gpt2"),
        ({"hidden_act": "gelu"}, "activation is gelu"),
        ({"rope_parameters": {"rope_type": "longrope"}}, "RoPE type is longrope"),
        ({"quantization_config": {"quant_method": "awq"}}, "format is awq"),
    ],
)
def test_another_architecture_is_refused_with_a_way_forward(tmp_path, tiny_folder, change, named):
    (tmp_path / "config.json").write_text(
        json.dumps(json.loads((tiny_folder / "config.json").read_text()) | change)
    )
    with pytest.raises(ModelUnavailable, match=f"{named}.*WORKBENCH_SMALL_URL"):
        load(tmp_path)


@pytest.fixture(scope="module")
def perplexity(small_folder):
    text = handbook_articles()["sampling"].prose

    def measure(model):
        prompt = model.tokenizer.encode(text).ids[:400]
        return torch.nn.functional.cross_entropy(
            logits_of(model, prompt)[:-1], torch.tensor(prompt[1:])
        ).exp()

    exact = measure(load(small_folder))
    return lambda model: float(measure(model) / exact)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("precision", "bytes_a_weight", "least", "most"),
    [
        ("auto", 4, 0.98, 1.02),
        ("bfloat16", 2, 0.98, 1.02),
        ("int8", 1.07, 0.98, 1.02),
        ("int4", 0.67, 1.02, 1.5),
    ],
)
def test_precisions_trade_bytes_for_perplexity(
    small_folder, perplexity, backend, precision, bytes_a_weight, least, most
):
    model = load(small_folder, backend, precision)
    assert model.weight_bytes <= bytes_a_weight * model.multiplied_weights
    assert least < perplexity(model) < most


@pytest.mark.skipif(not torch.cpu.get_capabilities().get("avx2"), reason="no AVX2")
def test_a_cpu_without_bfloat16_gets_a_default_that_it_runs_well(small_folder, perplexity, capped_to_avx2):
    native = load(small_folder, "native", "auto")
    plain = load(small_folder, "torch", "auto")
    assert (native.kernels.name, native.precision, plain.precision) == ("LLVM, AVX2", "int8", "float32")
    assert perplexity(native) < 1.02


def test_on_an_old_cpu_plain_torch_gives_the_same_tokens(tiny_folder, monkeypatch):
    request = Submit(list(range(50)), Sampling(10))
    expected = tokens(run(make_engine(tiny_folder), [request])[0])
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "DEFAULT")
    engine = make_engine(tiny_folder, precision="auto")

    assert (engine.facts.kernels, engine.facts.precision) == ("torch", "float32")
    assert tokens(run(engine, [request])[0]) == expected


def test_a_gpus_kv_cache_follows_its_free_memory_unless_a_size_is_set(monkeypatch):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (20 * 2**30, 24 * 2**30))
    model = SimpleNamespace(kernels=SimpleNamespace(device=torch.device("cuda")))
    assert kv_cache_bytes(model, Settings()) == 5 * 2**30
    assert kv_cache_bytes(model, Settings(kv_cache_mb=384)) == 384 * 2**20


@needs_gpu
def test_cuda_runs_in_half_precision_on_fused_attention_alone(tiny_folder):
    engine = make_engine(tiny_folder, backend="cuda", precision="auto")
    requests = [Submit(list(range(5, 30 + n)), Sampling(8, ignore_end=True)) for n in range(4)]
    with sdpa_kernel(
        [SDPBackend.EFFICIENT_ATTENTION, SDPBackend.FLASH_ATTENTION, SDPBackend.CUDNN_ATTENTION]
    ):
        assert [len(tokens(outputs)) for outputs in run(engine, requests)] == [8] * 4
    assert engine.facts.precision in ("bfloat16", "float16")


@needs_gpu
def test_cuda_waits_for_the_device_no_more_for_a_larger_batch(tiny_folder):
    def waits(batch):
        engine = make_engine(tiny_folder, backend="cuda", precision="auto")
        for job_id in range(batch):
            engine.add(job_id, Submit([5, 6], Sampling(8, temperature=1, top_p=0.9, ignore_end=True)))
        engine.step()
        with warnings.catch_warnings(record=True, action="always") as caught:
            torch.cuda.set_sync_debug_mode("warn")
            engine.step()
            torch.cuda.set_sync_debug_mode("default")
        return sum("synchronizing" in str(warning.message) for warning in caught)

    assert 0 < waits(16) <= waits(2)


@pytest.mark.parametrize("rows", [1, 3, 70])
@pytest.mark.parametrize("bits", [8, 4])
def test_all_experts_in_one_launch_equal_one_at_a_time(tiny_folder, rows, bits):
    kernels = load(tiny_folder, "native").kernels
    seeded = torch.Generator().manual_seed(rows)
    weights = torch.randn(6, 128, 192, generator=seeded)
    x = torch.randn(rows, 192, generator=seeded)
    picks = Picks.of(torch.rand(rows, 5, generator=seeded).topk(2).indices, 6)  # nobody picks the last
    apart = one_by_one([kernels.linear(weight, bits) for weight in weights], 128)
    for inputs in (x, x.repeat(2, 1)):
        together = kernels.grouped_linear(weights, bits).multiply(inputs, picks)
        torch.testing.assert_close(together, apart.multiply(inputs, picks))
