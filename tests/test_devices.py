"""Everything that can use a GPU, on a pretend one: no tensor strays, and a bad card is passed over."""

import json
import pkgutil
import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from engines import PRETEND_GPU, load, make_engine, run, tokens
from pretend_gpu import pretend_gpu
from safetensors.torch import load_file, save_file
from support import BARE, require

from workbench import Workbench
from workbench.core.conversation import SAMPLE_RATE, Message
from workbench.core.errors import ModelUnavailable
from workbench.course.classroom.gpu import examine_gpu
from workbench.engine import sampler
from workbench.engine.devices import choose_device
from workbench.engine.harness import Harness
from workbench.engine.loading import load_and_try
from workbench.engine.messages import Sampling, Submit
from workbench.engine.policies import ChunkedPrefill
from workbench.labs.decoding.knobs import DecodingKnobs, ThroughputKnobs
from workbench.labs.experts.experiment import ExpertKnobs
from workbench.labs.images.knobs import ImageKnobs
from workbench.settings import Settings
from workbench.training.knobs import TuningKnobs
from workbench.training.lora import fine_tune
from workbench.training.results import Stepped
from workbench.voice.audio import has_voice
from workbench.workers import models
from workbench.workers.hub import fetch_model
from workbench.workers.protocol import Ready
from workbench.workers.starting import start_service

PROMPT = [5, 6, 7, 8] * 6
# As torch and CUDA word them.
OLD_DRIVER = {"ones": "The NVIDIA driver on your system is too old (found version 11070). Please update it"}
OLD_CARD = {"ones": "CUDA error: no kernel image is available for execution on the device"}
NO_MATMUL = {"linear": "CUDA error: CUBLAS_STATUS_NOT_SUPPORTED when calling `cublasGemmEx`\nMore advice"}


# The pretend card itself.


@pytest.mark.parametrize(
    "stray",
    [
        lambda card, cpu: card + cpu,
        lambda card, cpu: cpu.add_(card[:1]),
        lambda card, cpu: card[None].T @ cpu[None],
        lambda card, cpu: torch.cat([card.clone(), cpu]),
        lambda card, cpu: torch.stack([card[0], cpu[0]]),
        lambda card, cpu: card.index_select(0, torch.arange(2)),
        lambda card, cpu: cpu[card.long()],
        lambda card, cpu: card.__setitem__([0, 1], cpu[:2]),
        lambda card, cpu: torch.nn.Linear(3, 3)(card),
        lambda card, cpu: torch.nn.Linear(3, 3).to("cuda")(cpu),
        lambda card, cpu: torch.tensor(card.tolist()) * card,
        lambda card, cpu: (card * 2).numpy(),
        lambda card, cpu: np.asarray(card),
        lambda card, cpu: torch.randn(3, device="cuda", generator=torch.Generator()),
        lambda card, cpu: torch.multinomial(card, 1, generator=torch.Generator()),
    ],
)
def test_the_pretend_card_refuses_what_cuda_refuses(stray):
    with pretend_gpu(), pytest.raises((RuntimeError, TypeError), match="cuda"):
        stray(torch.ones(3, device="cuda"), torch.ones(3))


def test_the_pretend_card_allows_what_cuda_allows():
    with pretend_gpu():
        cpu = torch.arange(3.0)
        card = cpu.to("cuda")
        card[:2] = cpu[1:]
        picked = card[torch.tensor([0, 2])] * torch.tensor(10)
        assert picked.is_cuda and picked.device.type == "cuda" and cpu.is_cpu
        assert picked.cpu().numpy().tolist() == [10, 20] and cpu.tolist() == [0, 1, 2]


def test_a_stray_that_is_planted_in_the_engine_passes_on_a_cpu_and_is_caught(tiny_folder, monkeypatch):
    def forgets_the_device(weights, draws):
        uniform = torch.tensor([[draw.random.random()] for draw in draws])
        return torch.searchsorted(weights.cumsum(dim=-1), uniform)[:, 0]

    monkeypatch.setattr(sampler, "_draw_from", forgets_the_device)
    request = Submit(PROMPT, Sampling(2, temperature=1, ignore_end=True))
    assert len(tokens(run(make_engine(tiny_folder, backend="torch"), [request])[0])) == 2
    with pretend_gpu(), pytest.raises(RuntimeError, match="same device"):
        run(make_engine(tiny_folder, backend=PRETEND_GPU), [request])


# What runs on it. Tests that take `BACKENDS` cover preemption, prefixes, adapters and each architecture.


def every_kind_of_request():
    drawn = Sampling(6, temperature=0.8, top_p=0.9, seed=1, ignore_end=True)
    schema = json.dumps({"type": "object", "properties": {"a": {"type": "integer"}}, "required": ["a"]})
    samplings = [
        Sampling(6, ignore_end=True),
        replace(drawn, top_logprobs=2),
        replace(drawn, frequency_penalty=1, presence_penalty=1, discouraged="I", discouragement=5),
        Sampling(12, temperature=1, seed=2, json_schema=schema),
        Sampling(6, choices=((11, 12, 13), (11, 14))),
    ]
    speculating = [Submit(PROMPT, drawn, speculation=method) for method in ("lookup", "draft")]
    return [*(Submit(PROMPT, sampling) for sampling in samplings), *speculating]


def answers(folder, backend, draft_backend, precision="float32"):
    engine = make_engine(folder, ChunkedPrefill(token_budget=40), backend, precision=precision)
    engine.draft_with(load(folder, draft_backend, precision))
    return [tokens(outputs) for outputs in run(engine, every_kind_of_request())]


@pytest.mark.parametrize("model", ["tiny_folder", "tiny_moe"])
@pytest.mark.parametrize("draft_backend", [PRETEND_GPU, "torch"])  # one of a lab's two models may not fit
def test_a_batch_of_every_kind_of_request_gives_the_cpus_tokens(tiny_folder, request, model, draft_backend):
    folder = request.getfixturevalue(model)
    with pretend_gpu() as card:
        on_card = answers(folder, PRETEND_GPU, draft_backend)
    assert card.calls and all(on_card) and on_card == answers(folder, "torch", "torch")


@pytest.mark.parametrize(("precision", "bfloat16"), [("auto", True), ("auto", False), ("int4", True)])
def test_the_gpus_own_number_formats_run(tiny_moe, precision, bfloat16):
    with pretend_gpu(bfloat16=bfloat16):
        assert all(answers(tiny_moe, PRETEND_GPU, PRETEND_GPU, precision))


def test_an_images_embeddings_reach_the_card(tiny_folder):
    def answer(backend, seed):
        engine = make_engine(tiny_folder, backend=backend)
        engine._model.config = replace(engine._model.config, image_token=7)
        image = np.random.default_rng(seed).normal(size=(PROMPT.count(7), 64)).astype(np.float32)
        return tokens(run(engine, [Submit(PROMPT, Sampling(4, ignore_end=True), images=[image])])[0])

    with pretend_gpu():
        assert answer(PRETEND_GPU, seed=0) == answer("torch", seed=0) != answer(PRETEND_GPU, seed=1)


def every_load():
    """What the workers host, with our stand-ins for a user's own embedder and guard."""
    settings = Settings(embedding_model=models.GUARD_EMBEDDER, harm_model=models.RERANKER)
    workers = models.Models(settings).workers.values()
    loads = {name: load for worker in workers for name, load in worker._loads.items()}
    alike = ("large", "moe", "vision", "marker's embedder")  # another model has the same service
    modelless = ("lab", "trainer", "speaker")  # the first two load models later, and the last has no torch
    return {name: load for name, load in loads.items() if name not in alike + modelless}


LOADS = every_load()


def started(name, device="auto", source=None):
    require(has_voice() or name != "listener", "voice is not installed")
    settings = Settings(device=device, kv_cache_mb=16)
    source = source or LOADS[name].source
    folder = fetch_model(str(source), print) if source else settings.home
    return start_service(replace(LOADS[name], settings=settings), folder)


@pytest.mark.slow
@pytest.mark.parametrize("name", LOADS)
def test_each_service_passes_its_trial_on_the_card(name):
    with pretend_gpu() as card:
        service, why_not_gpu = started(name, "cuda")
        calls = card.calls
        service.try_out()
        assert not why_not_gpu and card.calls > calls + 20


@pytest.mark.slow
def test_words_are_timed_on_the_card():
    with pretend_gpu():
        service, _ = started("listener", "cuda")
        text, language, words = service._answer(np.zeros(SAMPLE_RATE, np.int16), ("en", True))
    assert language == "en" and [word.word for word in words] == text.split()


def harness_for(folder, device):
    harness = Harness(Settings(device=device))
    harness.fetch = lambda source: folder
    return harness


SHORT = DecodingKnobs(phase_tokens=10, answer_tokens=32, prefix_tokens=40)
EXPERIMENTS = {
    "labs.decoding.basics:sampling": (SHORT,),
    "labs.decoding.basics:phases": (SHORT,),
    "labs.decoding.basics:kv_cache": (SHORT,),
    "labs.decoding.shortcuts:prefix_reuse": (SHORT,),
    "labs.decoding.shortcuts:speculation": (SHORT, (2,)),
    "labs.decoding.shortcuts:precision": (SHORT, ("float32", "int8")),
    "labs.decoding.speed:throughput": (ThroughputKnobs(input=4, output=4, runs=1),),
    "labs.cluster.calibration:calibrate": (),
    "labs.experts.routing:picks": (ExpertKnobs(), "Hello there"),
    "labs.experts.routing:load": (ExpertKnobs(),),
    "labs.experts.routing:batches": (ExpertKnobs(),),
    "labs.images.in_lab:denoising": (ImageKnobs(), "a star"),
    "animations.traces.generation:generate": ("Hello there", 1.0, 0),
    "animations.traces.quantisation:quantise": ("Hello there", (4,)),
    "animations.traces.speculation:speculate": ("Hello there", (2,)),
}


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_the_labs_experiments_run_on_the_card(tiny_folder, tiny_moe, name):
    harness = harness_for(tiny_moe if "experts" in name else tiny_folder, "cuda")
    with pretend_gpu() as card:
        *_, result = pkgutil.resolve_name(f"workbench.{name}")(harness, *EXPERIMENTS[name])
    assert card.calls > 100 and not isinstance(result, str)


def tuned(folder, device, checkpoint=None):
    lines = [
        (n, [Message("user", f"Say {n}"), Message("assistant", "Ahoy!")], [False, True]) for n in range(4)
    ]
    knobs = TuningKnobs(epochs=2, batch_size=2, checkpoint_every=2)
    updates = fine_tune(harness_for(folder, device), "", lines, lines, knobs, checkpoint)
    return [update for update in updates if isinstance(update, Stepped)]


def test_fine_tuning_resumes_on_the_card_and_falls_back_with_the_same_losses(tiny_folder):
    expected = pytest.approx([step.loss for step in tuned(tiny_folder, "cpu")], rel=1e-3)
    with pretend_gpu():
        steps = tuned(tiny_folder, "cuda")
        resumed = tuned(tiny_folder, "cuda", steps[1].checkpoint)
    assert [step.loss for step in steps[:2] + resumed] == expected
    with pretend_gpu(faults=NO_MATMUL):
        assert [step.loss for step in tuned(tiny_folder, "auto")] == expected


# A card that cannot run.

BAD_CARDS = [
    ({"faults": OLD_DRIVER}, "driver is too old"),
    ({"faults": OLD_CARD}, "no code for its architecture"),
    ({"memory_bytes": 2**20}, "too little free memory"),
    ({"memory_bytes": 20 * 2**20}, "too little free memory"),  # the weights fit, and the KV cache does not
    ({"faults": NO_MATMUL}, "trial on it failed .*cublasGemmEx`\\)"),
]


@pytest.mark.parametrize(("bad", "reason"), BAD_CARDS)
def test_a_bad_card_is_passed_over_with_a_reason_unless_it_was_asked_for(tiny_folder, caplog, bad, reason):
    with pretend_gpu(**bad) as card:
        service, why_not_gpu = started("small", "auto", tiny_folder)
        assert service.facts.device == "cpu" and card.used_bytes == 0
        service.try_out()
        with pytest.raises(ModelUnavailable, match=reason) as refusal:
            started("small", "cuda", tiny_folder)
    assert why_not_gpu.startswith("The GPU cannot") and why_not_gpu in str(refusal.value)
    assert why_not_gpu in caplog.text


@pytest.mark.slow
@pytest.mark.parametrize("name", ["reranker", "image model"])
def test_other_services_fall_back_too(name):
    with pretend_gpu(faults=NO_MATMUL) as card:
        service, why_not_gpu = started(name)
        service.try_out()
    assert "CUBLAS" in why_not_gpu and card.used_bytes == 0


def test_a_model_that_overflows_in_float16_is_run_on_the_cpu(tiny_folder, tmp_path, caplog):
    shutil.copytree(tiny_folder, tmp_path / "model")
    weights = load_file(tiny_folder / "model.safetensors")
    weights["model.norm.weight"] *= 1e5
    save_file(weights, tmp_path / "model" / "model.safetensors")
    with pretend_gpu(bfloat16=False):
        assert load_and_try(tiny_folder, Settings(device="auto")).kernels.device.type == "cuda"
        assert load_and_try(tmp_path / "model", Settings(device="auto")).kernels.device.type == "cpu"
    assert "logits in float16 were not finite" in caplog.text


def test_a_notebooks_model_avoids_a_card_that_runs_no_kernel():
    with pretend_gpu():
        assert choose_device(Settings(device="auto")).type == "cuda"
    with pretend_gpu(faults=OLD_DRIVER):
        assert choose_device(Settings(device="auto")).type == "cpu"


@pytest.mark.parametrize(
    ("device", "why_not_gpu", "has_driver", "state", "said"),
    [
        ("cuda", "", True, "ok", "wrote a few tokens"),
        ("cpu", "The GPU cannot be used: it is old.", True, "warning", "it is old"),
        ("cpu", "", True, "warning", "--torch cuda"),
        ("cpu", "", False, "ok", "none"),
    ],
)
def test_the_doctor_says_what_became_of_the_card(monkeypatch, device, why_not_gpu, has_driver, state, said):
    monkeypatch.setattr(shutil, "which", lambda program: program if has_driver else None)
    ready = Ready(None, SimpleNamespace(device=device), why_not_gpu=why_not_gpu)
    found, detail = examine_gpu(Settings(device="auto"), SimpleNamespace(ready=lambda: ready))
    assert found == state and said in detail


ON_AN_OLD_DRIVER = f"""
import torch
from workbench.workers.generation import GenerationService

def start_cuda():
    raise RuntimeError({OLD_DRIVER["ones"]!r})

torch.cuda.device_count = lambda: 1
torch.cuda._lazy_init = start_cuda
"""


def test_a_real_worker_answers_on_the_cpu_and_its_parent_hears_why(tiny_settings, tmp_path, monkeypatch):
    (tmp_path / "old_driver.py").write_text(ON_AN_OLD_DRIVER)
    monkeypatch.syspath_prepend(tmp_path)  # a worker gets its parent's path
    with Workbench(device="auto", **tiny_settings) as bench:
        small = bench.instruments.models.chat["small"]
        loads = small.worker._loads
        loads["small"] = replace(loads["small"], service="old_driver:GenerationService")
        assert bench.ask("Hello", BARE.replace(model="small")).outcome == "generated"
        assert "driver is too old" in small.worker.why_not_gpu
        assert examine_gpu(bench.settings, small)[0] == "warning"
