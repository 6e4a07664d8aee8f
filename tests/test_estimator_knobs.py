"""Each of the estimator's knobs changes the estimate, or the user is told why it does not."""

import pytest
from test_estimator import HARDWARE, estimate

from workbench.core.notices import collecting
from workbench.core.resources import DATA
from workbench.experiments.manifest import manifests
from workbench.gateway.prices import api_price
from workbench.sim.estimator.diffusion import estimate_images
from workbench.sim.estimator.fleet import estimate_fleet
from workbench.sim.estimator.knobs import EstimatorKnobs
from workbench.sim.estimator.serving import estimate_serving
from workbench.sim.estimator.training import estimate_training
from workbench.sim.estimator.vectors import estimate_index

CALLS = {
    "replica": lambda knobs: estimate_serving(knobs, knobs.deployment(HARDWARE)),
    "fleet": lambda knobs: estimate_fleet(
        knobs, knobs.deployment(HARDWARE), api_price(DATA, knobs.api_tier, 8e9)
    ),
    "training": lambda knobs: estimate_training(knobs, HARDWARE.model(knobs.model), HARDWARE.gpu(knobs.gpu)),
    "index": estimate_index,
    "images": lambda knobs: estimate_images(knobs, HARDWARE.gpu(knobs.gpu)),
}
TABS = {
    "One replica": "replica", "Fleet": "fleet", "Training": "training", "Vector index": "index",
    "Images": "images",
}  # fmt: skip
MOVED = {
    "model": "gpt-oss-20b", "gpu": "b200", "gpus": 8, "parallelism": "expert", "pipeline_stages": 2,
    "precision": "fp8", "kv_precision": "fp8", "overlap": True, "api_tier": "large", "index": "flat",
    "guided": False, "zero_stage": 3,
}  # fmt: skip
MIXTURE = {"model": "qwen3-30b-a3b", "gpu": "h200", "batch": 16}
DESIGNS = [
    MIXTURE | {"training_gpus": 1},
    MIXTURE | {"gpus": 2},
    MIXTURE | {"gpus": 4, "parallelism": "expert", "zero_stage": 2},
]


def moves(knobs):
    for name, spec in knobs.specs().items():
        value = getattr(knobs, name)
        value = MOVED[name] if name in MOVED else type(spec.default)(value / 2) or spec.high / 2
        if value != getattr(knobs, name) and not (name == "pipeline_stages" and knobs.gpus == 1):
            yield name, value


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("kind", CALLS)
def test_a_call_changes_with_a_knob_or_says_why_not_and_never_both(kind, design):
    knobs = EstimatorKnobs(**design)
    with collecting():
        before = CALLS[kind](knobs)
    for name, value in moves(knobs):
        with collecting() as notices:
            after = CALLS[kind](knobs.replace(**{name: value}))
        is_told = any(name in text.split(" no effect")[0].replace(",", "").split() for text in notices)
        if before.problem and after == before:  # it has told the user that the design cannot work
            continue
        if value is False and kind != "images":  # what was switched off does not happen
            continue
        assert (after != before) != is_told, name


@pytest.mark.parametrize("of", ["serving", "training", "index", "images"])
def test_the_command_changes_with_a_knob_or_says_why_not(of):
    def run(**knobs):
        roomy = {"gpu": "h200"} if of == "training" else {}
        pairs = [f"--knob={name}={value}" for name, value in (roomy | knobs).items()]
        with collecting() as notices:
            return estimate("--of", of, *pairs), " ".join(notices).replace(",", "").split()

    before, said = run()
    assert not said
    for name, value in moves(EstimatorKnobs()):
        if value is not False:
            after, said = run(**{name: value})
            assert (after != before) != (name in said), name


@pytest.mark.parametrize("tab", TABS)
def test_a_tab_offers_exactly_the_knobs_that_its_estimate_reads(tab):
    unused = {name for rule in EstimatorKnobs().unused_by(TABS[tab]) for name in rule.names}
    assert {*manifests()["estimator"].tabs[tab].acting(EstimatorKnobs)} == {*EstimatorKnobs.all_but(unused)}
