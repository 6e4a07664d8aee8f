import threading
from types import SimpleNamespace

import pytest
import torch
from engines import BACKENDS, make_engine, reference, run, tokens
from safetensors.torch import load

from workbench import InvalidInput, Workbench
from workbench.core.conversation import Message
from workbench.engine.messages import AdapterWeights, Sampling, Submit
from workbench.settings import Settings
from workbench.training.knobs import TuningKnobs
from workbench.training.lora import fine_tune
from workbench.training.results import Stepped

KNOBS = TuningKnobs(epochs=3, batch_size=2, checkpoint_every=4, rate_multiplier=5)
LINES = [
    (n, [Message("user", f"Say {n}"), Message("assistant", "Ahoy!")], [False, True]) for n in range(1, 7)
]
PROMPT = list(range(100, 140))


def train(folder, lines=LINES, checkpoint=None):
    harness = SimpleNamespace(fetch=lambda source: folder, settings=Settings(device="cpu"))
    return [u for u in fine_tune(harness, "", lines, LINES[:2], KNOBS, checkpoint) if isinstance(u, Stepped)]


@pytest.fixture(scope="module")
def steps(tiny_folder):
    return train(tiny_folder)


def by_merging(folder, adapter):
    model = reference(folder)
    pairs = load(adapter)
    for name, weights in model.named_parameters():
        if (a := f"base_model.model.{name.removesuffix('weight')}lora_A.weight") in pairs:
            weights.data += pairs[a.replace("lora_A", "lora_B")] @ pairs[a]
    return model.generate(torch.tensor([PROMPT]), max_new_tokens=6, do_sample=False)[
        0, len(PROMPT) :
    ].tolist()


def test_the_loss_falls_and_a_resumed_run_ends_with_the_same_bytes(tiny_folder, steps):
    assert steps[-1].valid_loss < steps[0].loss / 2
    resumed = train(tiny_folder, checkpoint=steps[3].checkpoint)
    assert [step.step for step in resumed] == [5, 6, 7, 8, 9]
    assert resumed[-1].adapter == steps[-1].adapter


def test_an_example_that_is_too_long_is_named_by_its_line(tiny_folder):
    long = (9, [Message("user", "word " * 3000), Message("assistant", "No.")], [False, True])
    with pytest.raises(InvalidInput, match="Line 9 of the training file"):
        train(tiny_folder, [*LINES, long])


@pytest.mark.parametrize("backend", BACKENDS)
def test_tuned_and_plain_requests_share_steps_but_neither_weights_nor_prefixes(tiny_folder, steps, backend):
    engine = make_engine(tiny_folder, backend=backend)
    tuning = AdapterWeights("a", steps[-1].adapter)
    plain, tuned = (Submit(PROMPT, Sampling(6), prefix_owner="one", tuning=t) for t in (None, tuning))
    (alone,) = map(tokens, run(engine, [plain]))
    expected = by_merging(tiny_folder, tuning.weights)
    assert expected != alone
    assert list(map(tokens, run(engine, [tuned, tuned, plain, tuned]))) == [
        expected,
        expected,
        alone,
        expected,
    ]


def test_a_worker_asks_for_the_weights_that_it_lacks(tiny_folder, tiny_settings, steps):
    request = Submit(PROMPT, Sampling(6), tuning=AdapterWeights("a", steps[-1].adapter))
    with Workbench(**tiny_settings, precision="float32") as bench:
        model = bench.internals.services.models.chat["small"]
        answers = [tokens(model.generate(request, threading.Event())) for _ in range(2)]
    assert answers == [by_merging(tiny_folder, steps[-1].adapter)] * 2
