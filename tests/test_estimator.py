import json

import pytest
from typer.testing import CliRunner

from workbench.cli.main import commands
from workbench.core.errors import InvalidInput
from workbench.core.resources import DATA
from workbench.engine.work import Work
from workbench.gateway.prices import current_price_book
from workbench.sim.estimator.diffusion import estimate_images
from workbench.sim.estimator.fleet import estimate_fleet
from workbench.sim.estimator.knobs import EstimatorKnobs
from workbench.sim.estimator.published import beside_published
from workbench.sim.estimator.sensitivity import sensitivity
from workbench.sim.estimator.serving import estimate_serving
from workbench.sim.estimator.training import estimate_training
from workbench.sim.hardware import current_hardware
from workbench.sim.model_config import shape_in_config

HARDWARE = current_hardware(DATA)
PRICE = current_price_book(DATA).small


def serving(**values):
    knobs = EstimatorKnobs(**values)
    return estimate_serving(knobs, knobs.deployment(HARDWARE))


def estimate(*options):
    return json.loads(
        CliRunner().invoke(commands, ["estimate", "--json", *options], catch_exceptions=False).stdout
    )


def test_the_default_case():
    figures = estimate()
    assert figures["tokens_per_day"] == 1.2e9
    assert (figures["peak_requests_per_s"], figures["peak_tokens_per_s"]) == pytest.approx(
        (8.333, 33_333), 1e-3
    )
    assert figures["api_dollars_per_day"] == pytest.approx(300_000 * (3_500 * 0.15 + 500 * 0.6) / 1e6)


@pytest.mark.parametrize(
    ("name", "billions", "kv_bytes"),
    [
        ("llama-2-7b", 6.74, 524_288),
        ("llama-2-70b", 68.98, 327_680),
        ("llama-3.2-1b", 1.236, 32_768),
        ("llama-3.1-8b", 8.03, 131_072),
        ("llama-3.3-70b", 70.55, 327_680),
        ("llama-3.1-405b", 405.85, 516_096),
        ("mixtral-8x7b", 46.7, 131_072),
    ],
)
def test_presets_have_their_known_sizes(name, billions, kv_bytes):
    sheet = serving(model=name, gpu="h200", gpus=8, batch=1)
    assert (sheet["weight_bytes"] / 2e9, sheet["kv_bytes_per_token"]) == (
        pytest.approx(billions, 2e-3),
        kv_bytes,
    )


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"model": "llama-2-70b"}, "does not fit.*at least 2"),
        ({"batch": 5_000}, "batch of 5,000 does not fit"),
        ({"model": "llama-2-7b", "input": 4_000}, "reads 4,096"),
        ({"gpu": "a100-80gb", "precision": "fp8"}, "no fp8"),
        ({"gpus": 3}, "32 heads do not divide"),
        ({"gpus": 4, "pipeline_stages": 3}, "3 stages"),
        ({"gpu": "h900"}, "presets are a100"),
    ],
)
def test_an_impossible_design_says_why(values, complaint):
    with pytest.raises(InvalidInput, match=complaint):
        serving(**values)


def test_tensor_parallelism_speeds_one_stream_and_a_pipeline_does_not():
    one, tensor, pipeline = (
        serving(batch=1, gpus=gpus, pipeline_stages=stages) for gpus, stages in ((1, 1), (4, 1), (4, 4))
    )
    assert tensor["decode_step_s"] < one["decode_step_s"] <= pipeline["decode_step_s"]
    assert pipeline["largest_batch"] == tensor["largest_batch"] > 4 * one["largest_batch"]


def test_a_mixture_reads_few_experts_for_one_token_and_all_for_a_batch():
    replica = EstimatorKnobs(model="mixtral-8x7b", gpus=2).deployment(HARDWARE)
    one, many = (
        replica.step_time(Work.decode(n, 9)).weights_read * replica.bytes_per_s / 2e9 for n in (1, 64)
    )
    assert (one, many) == pytest.approx((12.8, 46.6), 0.01)


def test_zero_stages_give_the_papers_memory():
    """The ZeRO paper's example: 7.5 billion parameters on 64 GPUs."""
    shape = HARDWARE.model("llama-3.1-8b")
    gpu = HARDWARE.gpu("a100-80gb")
    sheets = [estimate_training(EstimatorKnobs(zero_stage=n, training_gpus=64), shape, gpu) for n in range(4)]
    states = [
        sum(sheet[f"{part}_bytes"] for part in ("weights", "gradients", "optimiser")) for sheet in sheets
    ]
    assert [7.5 * one / shape.parameters for one in states] == pytest.approx([120, 31.4, 16.6, 1.88], 0.01)
    assert [bool(sheet.problem) for sheet in sheets] == [True, False, False, False]


def swings(line="self_hosted_dollars_per_day", **values):
    knobs = EstimatorKnobs(**values)
    return {swing.assumption: swing for swing in sensitivity(knobs, knobs.deployment(HARDWARE), PRICE, line)}


def own_cost(**values):
    knobs = EstimatorKnobs(**values)
    return estimate_fleet(knobs, knobs.deployment(HARDWARE), PRICE)["self_hosted_dollars_per_day"]


def test_sensitivity_follows_the_formula():
    tokens = swings("tokens_per_day")
    users = tokens["Daily active users"]
    assert (users.halved.value, users.doubled.value) == (0.6e9, 2.4e9)
    assert tokens["Batch"].halved.value == tokens["Batch"].doubled.value


@pytest.mark.parametrize("name", ["input", "output", "batch"])
def test_a_batch_that_no_longer_fits_shrinks_and_is_paid_for(name):
    design = {"users": 5_000_000, "input": 2_000, "output": 2_000, "batch": 100}
    doubled = swings(**design)[name.title()].doubled
    largest = design | {name: 2 * design[name], "batch": 0}
    assert doubled.value == own_cost(**largest) != own_cost(**design)
    lengths = {name: largest[name] for name in ("input", "output")}
    assert doubled.note == f"only {serving(**lengths, batch=0)['batch']} fit in a batch"


def test_an_assumption_that_cannot_be_halved_or_doubled_says_so():
    found = swings(model="llama-2-7b", batch=0, users=5_000_000)
    assert next(iter(found)) == "Input"
    assert found["Input"].doubled == (None, "cannot work, as it is too long")
    assert found["Utilisation at peak"].doubled.note == "stops at 1"
    assert found["Cache hit rate"].doubled.note == "set to 0"
    assert found["Batch"].halved.value > found["Batch"].doubled.value


def test_a_gpu_holds_about_as_many_gib_as_it_is_sold_as_gb():
    assert all(gpu.memory_gib == pytest.approx(gpu.sold_as_gb, 0.01) for gpu in HARDWARE.gpus.values())
    line = serving(gpu="h200").lines["gpu_memory_bytes"]
    assert (line.title, round(line.value / 1e9)) == ("Memory of one GPU, sold as 141 GB", 150)


@pytest.mark.parametrize(("kind", "least"), [("one GPU", 42), ("several GPUs", 32), ("experts or fp4", 18)])
def test_published_results_are_met(kind, least):
    assert sum(row.within_target for row in beside_published(HARDWARE) if row.kind == kind) >= least


def test_the_command_takes_a_config_and_the_largest_batch(small_folder):
    figures = estimate(
        "--model", str(small_folder), "--gpu", "H200", "--precision", "BFloat16", "--batch", "max"
    )
    assert (
        figures["weight_bytes"] == pytest.approx(269e6, 0.01) and figures["batch"] == figures["largest_batch"]
    )
    for bad, complaint in (
        (b"[1]", "JSON object"),
        (b"{}", "hidden_size"),
        (b'{"model_type": "mamba"}', "'mamba' is not one"),
    ):
        with pytest.raises(InvalidInput, match=complaint):
            shape_in_config(bad)


def test_gemma_shares_one_table_between_input_and_output_without_saying_so():
    sizes = {"hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 26, "vocab_size": 256_000}
    heads = {
        "num_attention_heads": 8,
        "num_key_value_heads": 4,
        "head_dim": 256,
        "max_position_embeddings": 8192,
    }
    shape = shape_in_config(json.dumps({"model_type": "gemma2"} | sizes | heads).encode())
    assert shape.parameters == pytest.approx(2.61e9, rel=0.003)


def test_an_image_fleet_follows_from_pixels_steps_and_guidance():
    gpu = current_hardware(DATA).gpu("h100-80gb")
    knobs = EstimatorKnobs(users=360_000, requests_each=10, flops_share=0.5, utilisation=0.8)

    def sheet(**changes):
        return estimate_images(knobs.replace(**changes), gpu)

    assert sheet()["image_s"] == pytest.approx(2 * 8e9 * 4096 * 60 / 494.5e12)
    assert (sheet()["peak_per_s"], sheet()["gpus"]) == (100, 994)
    assert [sheet(**one)["gpus"] for one in ({"guided": False}, {"shed_share": 0.5})] == [497, 497]
    assert sheet(image_side=512)["image_s"] == pytest.approx(sheet()["image_s"] / 4)
    assert sheet(draft_share=1)["mean_s"] == pytest.approx(4 * sheet()["pass_s"])
