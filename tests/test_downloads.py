"""A first run with no network, downloads that are killed, and other diffusers pipelines from a hub."""

import json
import socket
import string
import subprocess
import sys

import httpx2
import pytest
from mock_hub import mock_hub
from support import BARE, eventually
from upstream import gateway

from workbench import Knobs, Workbench
from workbench.core.errors import ModelUnavailable
from workbench.workers.hub import fetch_model

pytestmark = pytest.mark.slow
SHARDS = ["model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"]
DRAWING = Knobs(screen_input=False, screen_images=False, rate_limit=False, image_steps=2, seed=0)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """The hub's client reads these as it is imported, so they hold for new processes alone."""
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hf" / "hub"))
    monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
    return tmp_path / "hf" / "hub"


@pytest.fixture
def hub(cache, monkeypatch):
    with mock_hub() as hub:
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        yield hub


@pytest.fixture(params=["HF_HUB_OFFLINE", "no connection"])
def offline(request, cache, monkeypatch):
    with socket.socket() as unheard:  # bound but not listening, so it refuses
        unheard.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{unheard.getsockname()[1]}")
        if request.param == "HF_HUB_OFFLINE":
            monkeypatch.setenv("HF_HUB_OFFLINE", "1")
        yield request.param


@pytest.fixture
def sharded(tmp_path):
    folder = tmp_path / "sharded"
    folder.mkdir()
    (folder / "config.json").write_text("{}")
    (folder / "tokenizer.json").write_text("[]")
    index = {"weight_map": dict(zip("ab", SHARDS, strict=True))}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    for shard in SHARDS:
        (folder / shard).write_text(shard * 1000)
    return folder


def fetching(source, call="fetch_model({!r}, print)"):
    program = f"from workbench.workers.hub import *; {call.format(source)}"
    return subprocess.Popen([sys.executable, "-c", program], stderr=subprocess.PIPE, text=True)


def fetched(*arguments):
    """The last line of its error, if it fails."""
    process = fetching(*arguments)
    errors = process.communicate()[1]
    return errors.splitlines()[-1] if process.returncode else ""


def partial_files(cache):
    return list(cache.glob("*/blobs/*.incomplete"))


def stalled_download(hub, cache, source):
    hub.stalls_in = SHARDS[1]
    process = fetching(source)
    assert hub.stalled.wait(60)
    eventually(lambda: len(list(cache.glob("*/snapshots/*/*"))) == 4)
    return process


def test_offline_a_first_question_says_briefly_and_once_that_an_online_run_is_needed(tmp_path, offline):
    with Workbench(home=tmp_path / "home") as bench:
        # The guards need a model first, then retrieval, then the answer: often enough to open a breaker.
        for knobs in (Knobs(), BARE.replace(rag=True), *[BARE] * 6):
            reply = bench.ask("What is a KV cache?", knobs)
            assert reply.outcome == "failed" and not reply.trace.failed_attempts
            assert reply.text.startswith("One online run is needed") and offline in reply.text
            assert len(reply.text) < 160
            assert reply._repr_html_().count("online run") == 1


def test_the_api_says_the_same_offline(tmp_path, offline):
    with Workbench(home=tmp_path / "home") as bench, gateway(home=tmp_path / "home") as (url, _):
        answer = httpx2.post(
            f"{url}/chat/completions",
            json={"model": "auto", "messages": [{"role": "user", "content": "What is a KV cache?"}]},
            headers={"Authorization": f"Bearer {bench.create_key('ada')}"},
            timeout=60,
        )
    assert answer.status_code == 503
    assert answer.json()["error"]["message"].startswith("One online run is needed")
    assert answer.text.count("online run") == 1


def test_a_single_file_and_a_pipeline_say_the_same_offline(tmp_path, offline):
    assert "One online run is needed" in fetched("some/voices", "fetch_file({!r}, 'voice.onnx')")
    with Workbench(home=tmp_path / "home", image_model="some/pipeline") as bench:
        assert bench.draw("a cat", DRAWING).text.startswith("One online run is needed")


def test_a_hub_that_answers_is_not_blamed_on_the_connection(hub, sharded):
    hub.models["ours/model"] = sharded
    assert "no folder or public model named ours/modle" in fetched("ours/modle")
    assert "has no file named voice.onnx" in fetched("ours/model", "fetch_file({!r}, 'voice.onnx')")
    hub.status = 403
    assert "answered with status 403" in fetched("ours/model")


@pytest.mark.parametrize("next_model", ["ours/model", "ours/other"])
def test_a_killed_download_is_cleared_up_and_another_programs_is_not(hub, cache, sharded, next_model):
    hub.models = {"ours/model": sharded, "ours/other": sharded}
    with stalled_download(hub, cache, "ours/model") as process:
        process.kill()
    assert len(partial_files(cache)) == 1
    theirs = cache / "models--their--model" / "blobs" / "abc.12345678.incomplete"
    theirs.parent.mkdir(parents=True)
    theirs.touch()

    hub.go_on.set()
    assert fetched(next_model) == ""
    assert partial_files(cache) == [theirs]
    assert len(list(cache.glob(f"*{next_model[5:]}/snapshots/*/*.safetensors"))) == 2


def test_a_download_that_is_running_keeps_its_partial_file(hub, cache, sharded):
    hub.models["ours/model"] = sharded
    with stalled_download(hub, cache, "ours/model") as process:
        before = partial_files(cache)
        fetched("ours/missing")
        after = partial_files(cache)
        hub.go_on.set()
    assert len(before) == 1 and after == before and process.returncode == 0


def test_a_cached_model_with_a_shard_missing_is_completed(hub, cache, sharded):
    hub.models["ours/model"] = sharded
    fetched("ours/model")
    (shard,) = cache.glob(f"*/snapshots/*/{SHARDS[1]}")
    shard.unlink()
    for listing in cache.glob("*/trees/*"):  # a cache that an older client filled has none
        listing.unlink()
    assert fetched("ours/model") == "" and shard.exists()


@pytest.mark.parametrize("has_index", [True, False])
def test_a_folder_with_a_shard_missing_is_refused(sharded, has_index):
    if not has_index:
        (sharded / "model.safetensors.index.json").unlink()
    assert fetch_model(str(sharded), print) == sharded
    (sharded / SHARDS[0]).unlink()
    with pytest.raises(ModelUnavailable, match="some are missing"):
        fetch_model(str(sharded), print)


@pytest.fixture
def stable_diffusion(tmp_path):
    """Random weights, and a tokenizer for which each letter is a token."""
    import diffusers
    import transformers

    letters = [letter + end for letter in string.ascii_lowercase for end in ("", "</w>")]
    vocabulary = {token: at for at, token in enumerate(["<|startoftext|>", "<|endoftext|>", *letters])}
    text = transformers.CLIPTextConfig(
        vocab_size=54, hidden_size=8, intermediate_size=8, num_hidden_layers=1, num_attention_heads=1,
        bos_token_id=0, eos_token_id=1,
    )  # fmt: skip
    unet = diffusers.UNet2DConditionModel(
        8, block_out_channels=(8,), down_block_types=("CrossAttnDownBlock2D",), layers_per_block=1,
        up_block_types=("CrossAttnUpBlock2D",), norm_num_groups=4, cross_attention_dim=8,
        attention_head_dim=2,
    )  # fmt: skip
    diffusers.StableDiffusionPipeline(
        vae=diffusers.AutoencoderKL(block_out_channels=(8,), norm_num_groups=4),
        text_encoder=transformers.CLIPTextModel(text),
        tokenizer=transformers.CLIPTokenizer(vocab=vocabulary, merges=[], model_max_length=77),
        unet=unet,
        scheduler=diffusers.DDIMScheduler(steps_offset=1, clip_sample=False),
        safety_checker=None,
        feature_extractor=None,
        requires_safety_checker=False,
    ).save_pretrained(tmp_path / "pipeline")
    return tmp_path / "pipeline"


def test_another_pipeline_keeps_its_guidance_and_warns_of_a_cut_prompt(tmp_path, stable_diffusion):
    plain = DRAWING.replace(mark_provenance=False)
    with Workbench(home=tmp_path / "home", image_model=str(stable_diffusion)) as bench:
        own, same, ours = (
            bench.draw("a cat", plain.replace(**chosen))
            for chosen in ({}, {"guidance": 7.5}, {"guidance": 2})
        )
        fits, cut = (bench.draw("a " * words, plain) for words in (75, 76))
    assert own.images[0].data == same.images[0].data != ours.images[0].data
    assert own.trace.stages["draw"].decision.evidence["Guidance"] == 7.5
    assert fits.note == ""
    assert cut.note == "The prompt was cut: the model reads only the first 77 of 78 tokens."


def test_our_own_model_warns_of_a_cut_prompt(tmp_path):
    with Workbench(home=tmp_path) as bench:
        fits, cut = (bench.draw("red " * words, DRAWING) for words in (48, 49))
    assert "was cut" not in fits.note and "first 48 words" in cut.note


def test_a_pipeline_is_downloaded_until_it_is_whole_and_then_needs_no_hub(
    tmp_path, hub, cache, stable_diffusion
):
    def asks_the_hub():
        hub.asked.clear()
        with Workbench(home=tmp_path / "home", image_model="ours/pipeline") as bench:
            reply = bench.draw("a cat", DRAWING)
        assert reply.images, reply.text
        return bool(hub.asked)

    hub.models["ours/pipeline"] = stable_diffusion
    assert asks_the_hub()
    next(cache.glob("*/snapshots/*/tokenizer/tokenizer.json")).unlink()
    assert asks_the_hub()
    assert not asks_the_hub()
