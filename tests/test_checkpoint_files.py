"""A checkpoint's size, from the files that quantising tools really write."""

import json

import gguf
import huggingface_hub
import numpy as np
import pytest
from test_estimator import HARDWARE, estimate

from workbench.core.errors import InvalidInput
from workbench.core.notices import collecting
from workbench.labs.estimator import upload_view
from workbench.sim.estimator.knobs import EstimatorKnobs
from workbench.sim.gguf import TYPES
from workbench.sim.model_files import read_model, shape_in_files

LLAMA = HARDWARE.model("llama-3.1-8b")
CONFIG = LLAMA.model_dump(exclude_defaults=True, exclude={"source"}) | {"model_type": "llama"}
TABLES = 2 * 128_256 * 4_096
ATTENTION = 4_096 * (2 * 4_096 + 2 * 1_024)  # of one layer
MLP = 3 * 4_096 * 14_336
LAYERS = 32 * (ATTENTION + MLP)


def modelopt(algo="NVFP4", excluded=(), **more):
    scheme = {"quant_algo": algo, "exclude_modules": ["lm_head", *excluded], **more}
    return {"producer": {"name": "modelopt"}, "quantization": scheme}


def saved(folder, scheme, name="hf_quant_config.json", config=CONFIG):
    (folder / "config.json").write_text(json.dumps(config))
    (folder / name).write_text(json.dumps(scheme))
    return folder


def replica(shape, **knobs):
    knobs = EstimatorKnobs(model="mine", precision="auto", **knobs)
    return knobs.deployment(HARDWARE.with_model("mine", shape))


@pytest.mark.parametrize("name", ["", "config.json", "hf_quant_config.json"])
def test_the_command_finds_the_quantisation_beside_the_config(tmp_path, name):
    path = str(saved(tmp_path, modelopt()) / name)
    assert estimate("--model", path)["weight_bytes"] == 2 * TABLES + 0.5625 * LAYERS
    assert estimate("--model", path, "--precision", "fp16")["weight_bytes"] == 2 * (TABLES + LAYERS)


@pytest.mark.parametrize(
    ("excluded", "wide"),
    [
        (["model.layers.0*", "model.layers.31.*"], 2 * (ATTENTION + MLP)),
        (["*self_attn*"], 32 * ATTENTION),
        (["re:.*mlp\\.down_proj$"], 32 * MLP / 3),
        (["re:model\\.layers\\.[0-2]\\.mlp"], 3 * MLP),
        ([f"language_model.model.layers.{n}.self_attn.k_proj" for n in range(5)], 5 * 4_096 * 1_024),
        (["model.layers.1"], ATTENTION + MLP),
        (["model.layers.4.mlp.gate", "model.visual*", "vision_model.layers.0.self_attn"], 0),
    ],
)
def test_excluded_modules_stay_in_16_bits(tmp_path, excluded, wide):
    shape = read_model(saved(tmp_path, modelopt(excluded=excluded)))
    expected = 2 * (TABLES + wide) + 0.5625 * (LAYERS - wide)
    assert replica(shape).weight_bytes == pytest.approx(expected, 1e-4)


def test_exclusions_follow_a_mixture_of_experts_layer_by_layer(tmp_path):
    deepseek = HARDWARE.model("deepseek-r1")
    config = deepseek.model_dump(exclude_defaults=True, exclude={"mlp_format", "other_format"})
    scheme = modelopt(excluded=["*self_attn*", "*.mlp.shared_experts*", "*.mlp.gate", "model.layers.60*"])
    shape = read_model(saved(tmp_path, scheme, config=config | {"first_k_dense_replace": 3}))
    narrow = 57 * 256 * 3 * 7_168 * 2_048 + 3 * 3 * 7_168 * 18_432
    expected = 0.5625 * narrow + 2 * (deepseek.parameters - narrow)
    assert replica(shape, gpu="b200", gpus=8).weight_bytes == pytest.approx(expected, 1e-4)


@pytest.mark.parametrize(
    ("name", "scheme", "each", "kv_bytes"),
    [
        ("hf_quant_config.json", modelopt("FP8", kv_cache_quant_algo="FP8"), 1, 65_536),
        ("hf_quant_config.json", modelopt("NVFP4", kv_cache_quant_algo="NVFP4"), 0.5625, 36_864),
        ("hf_quant_config.json", modelopt("W4A8_NVFP4_FP8", kv_cache_quant_algo=None), 0.5625, 131_072),
        ("hf_quant_config.json", modelopt("W4A16_AWQ", group_size=128), 0.5 + 2.5 / 128, 131_072),
        ("hf_quant_config.json", modelopt("W8A8_SQ_PER_CHANNEL", kv_cache_quant_algo="INT8"), 1, 65_536),
        ("hf_quant_config.json", modelopt(None, kv_cache_quant_algo="FP8"), 2, 65_536),
        ("quantize_config.json", {"bits": 3, "group_size": 128}, 0.375 + 2.375 / 128, 131_072),
        ("quantize_config.json", {"bits": 2, "group_size": -1, "quant_method": "gptq"}, 0.25, 131_072),
        ("quant_config.json", {"w_bit": 4, "q_group_size": 64}, 0.5 + 2.5 / 64, 131_072),
    ],
)
def test_each_scheme_has_its_size_beside_the_config_or_within_it(tmp_path, name, scheme, each, kv_bytes):
    within = json.dumps(CONFIG | {"quantization_config": scheme}).encode()
    for shape in (read_model(saved(tmp_path, scheme, name)), shape_in_files({"config.json": within})):
        assert replica(shape).weight_bytes == pytest.approx(2 * TABLES + each * LAYERS, 1e-4)
        assert replica(shape).kv_bytes_per_token == kv_bytes
        assert replica(shape, kv_precision="fp16").kv_bytes_per_token == 131_072


@pytest.mark.parametrize(
    ("scheme", "cause"),
    [
        ([1], "hf_quant_config.json must be one JSON object"),
        (modelopt("FP3"), "'fp3', is not one"),
        ({"quant_method": "gptq", "bits": 7}, "weights of 7 bits"),
        ({"quant_method": "modelopt"}, "not to how many bits"),
        (modelopt(excluded=["re:("]), "cannot be matched"),
        (modelopt(excluded=["re:(a{50}){50}"]), "repeat something"),
        (modelopt(excluded=[f"model.layers.{n}*" for n in range(9_000)]), "over 100,000 characters"),
        (modelopt(excluded=[7]), "wrong kind"),
    ],
)
def test_a_scheme_that_cannot_be_read_is_refused_for_its_own_reason(tmp_path, scheme, cause):
    with pytest.raises(InvalidInput, match=cause):
        read_model(saved(tmp_path, scheme))


def test_a_hub_name_brings_its_quantisation_and_an_outage_is_not_taken_for_16_bits(tmp_path, monkeypatch):
    saved(tmp_path, modelopt())
    unreachable = set()

    def download(name, file):
        if file in unreachable:
            raise huggingface_hub.errors.LocalEntryNotFoundError("No connection")
        return str(tmp_path / file)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.setattr(
        huggingface_hub, "list_repo_files", lambda name: [one.name for one in tmp_path.iterdir()]
    )
    assert estimate("--model", "someone/Llama-3.1-8B-FP4")["weight_bytes"] == 2 * TABLES + 0.5625 * LAYERS
    unreachable.add("hf_quant_config.json")
    with pytest.raises(InvalidInput, match="could not be fetched"):
        read_model("someone/Llama-3.1-8B-FP4")


def test_uploads_join_in_either_order_and_a_new_config_starts_afresh(monkeypatch):
    memory = {}
    monkeypatch.setattr(upload_view, "memory", lambda: memory)
    config = ("config (1).json", json.dumps(CONFIG).encode())
    scheme = ("hf_quant_config (1).json", json.dumps(modelopt()).encode())
    with pytest.raises(InvalidInput, match=r"Give its config\.json too"):
        upload_view.shape_in_upload(*scheme)
    with collecting() as notices:
        formats = [upload_view.shape_in_upload(*file).mlp_format for file in (config, config, scheme)]
    assert formats == ["fp4", "fp16", "fp4"]
    assert "counted at 16 bits" in notices[1]


def write_gguf(path, family="llama", **options):
    """With llama.cpp's own writer. Gives the bytes of its tensors."""
    writer = gguf.GGUFWriter(path, family, **options)
    writer.add_block_count(2)
    writer.add_embedding_length(256)
    writer.add_feed_forward_length(512)
    writer.add_context_length(8_192)
    writer.add_head_count(4)
    writer.add_head_count_kv(2)
    writer.add_token_list([f"token {number}" for number in range(1_000)])
    writer.add_token_scores([0.0] * 1_000)
    tensors = {"token_embd": (1_000, 256, "Q4_K"), "output": (1_000, 256, "Q6_K")}
    for layer in ("blk.0", "blk.1"):
        tensors |= {f"{layer}.attn_{name}": (256, 256, "Q4_K") for name in ("q", "output")}
        tensors |= {f"{layer}.attn_{name}": (128, 256, "Q8_0") for name in ("k", "v")}
        tensors |= {f"{layer}.ffn_{name}": (512, 256, "Q3_K") for name in ("gate", "up")}
        tensors[f"{layer}.ffn_down"] = (256, 512, "Q6_K")
    size = 0
    for name, (rows, columns, kind) in tensors.items():
        kind = gguf.GGMLQuantizationType[kind]
        data = np.zeros(gguf.quant_shape_to_byte_shape((rows, columns), kind), np.uint8)
        writer.add_tensor(f"{name}.weight", data, raw_dtype=kind)
        size += data.nbytes
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return size


@pytest.mark.parametrize(("name", "split"), [("m.gguf", 0), ("sha256-1f", 0), ("m.gguf", 6)])
def test_a_gguf_model_weighs_what_its_tensors_do(tmp_path, name, split):
    size = write_gguf(tmp_path / name, split_max_tensors=split)
    figures = estimate("--model", str(max(tmp_path.iterdir())))
    assert figures["weight_bytes"] == pytest.approx(size, 1e-4)
    assert figures["kv_bytes_per_token"] == 2 * 2 * 2 * 64 * 2


def test_a_gguf_folder_and_upload_give_the_same_model(tmp_path):
    write_gguf(path := tmp_path / "m.gguf")
    assert read_model(tmp_path) == shape_in_files({"m.gguf": path.read_bytes()}) == read_model(path)


def test_the_parts_of_a_gguf_model_are_uploaded_in_any_order(tmp_path, monkeypatch):
    remembered = {}
    monkeypatch.setattr(upload_view, "memory", lambda: remembered)
    write_gguf(tmp_path / "m.gguf", split_max_tensors=7)
    first, *others = sorted(tmp_path.glob("*.gguf"))
    for part in reversed(others):
        with pytest.raises(InvalidInput, match="upload the next one"):
            upload_view.shape_in_upload(part.name, part.read_bytes())
    assert others and upload_view.shape_in_upload(first.name, first.read_bytes()) == read_model(tmp_path)


@pytest.mark.parametrize(("bits", "group", "each"), [(4, 64, 4.5 / 8), (8, 32, 9 / 8), (3, 128, 3.25 / 8)])
def test_an_mlx_checkpoint_is_quantised_throughout_but_for_the_modules_that_it_names(bits, group, each):
    def weight_bytes(**modules):
        config = CONFIG | {"quantization": {"bits": bits, "group_size": group, **modules}}
        return replica(shape_in_files({"config.json": json.dumps(config).encode()})).weight_bytes

    shape = shape_in_files({"config.json": json.dumps(CONFIG).encode()})
    assert weight_bytes() == pytest.approx(each * shape.parameters, rel=1e-3)
    wider = weight_bytes(**{"model.embed_tokens": False}) - weight_bytes()
    assert wider == pytest.approx((2 - each) * shape.vocabulary_parameters, rel=1e-3)


def test_a_models_page_on_the_hub_stands_for_its_name_and_no_other_address_is_read(monkeypatch):
    configs = {"org/model": {"config.json": json.dumps(CONFIG).encode()}}
    monkeypatch.setattr("workbench.sim.model_files._from_hub", configs.__getitem__)
    assert read_model("https://huggingface.co/org/model/tree/main") == read_model("org/model")
    with pytest.raises(InvalidInput, match="only a model's page"):
        read_model("https://huggingface.co/org/model/resolve/main/m.gguf")


def test_a_file_of_weights_is_refused_with_the_way_forward(tmp_path):
    (path := tmp_path / "model.safetensors").write_bytes(bytes(64))
    with pytest.raises(InvalidInput, match="json that lies beside it"):
        read_model(path)


def test_our_sizes_of_gguf_types_are_those_of_llama_cpp():
    assert all(gguf.GGML_QUANT_SIZES[kind] == (weights, size) for kind, (_, weights, size) in TYPES.items())


@pytest.mark.parametrize(
    ("family", "damage", "cause"),
    [
        ("mamba", lambda data: data, "architecture 'mamba' are not read"),
        ("llama", lambda data: data[:500], "cut short"),
        ("llama", lambda data: b"version https://git-lfs", "not a GGUF file"),
        ("llama", lambda data: data[:8] + b"\xff" * 8 + data[16:], "damaged"),
        ("starcoder2", lambda data: data, "missing or not modelled"),
    ],
)
def test_a_gguf_file_that_cannot_be_read_says_why(tmp_path, family, damage, cause):
    write_gguf(path := tmp_path / "m.gguf", family)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InvalidInput, match=cause):
        read_model(path)
