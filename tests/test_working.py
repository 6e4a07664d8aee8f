"""Every line of the estimator's working, done again from the printed figures as a reader would do it."""

import contextlib
import math
import random
import re
from fractions import Fraction

import pytest

from workbench.core.errors import InvalidInput
from workbench.core.formatting import quantity
from workbench.core.knobset import already_told
from workbench.core.resources import DATA
from workbench.gateway.prices import api_price
from workbench.sim.estimator.deepseek import DeepSeekKnobs, rebuild_day
from workbench.sim.estimator.diffusion import estimate_images
from workbench.sim.estimator.fleet import estimate_fleet
from workbench.sim.estimator.knobs import EstimatorKnobs
from workbench.sim.estimator.serving import estimate_serving
from workbench.sim.estimator.sheet import Line
from workbench.sim.estimator.training import estimate_training
from workbench.sim.estimator.vectors import estimate_index
from workbench.sim.hardware import current_hardware

PRESETS = current_hardware(DATA)
MIXED = {"mlp_format": "int3", "mlp_bytes": 0.39355, "table_format": "int6", "kv_format": "fp4"}
HARDWARE = (
    PRESETS.with_model("mixed", PRESETS.model("llama-3.1-8b").model_copy(update=MIXED))
    .with_model("wide MLPs", PRESETS.model("llama-3.1-8b").model_copy(update={"other_format": "fp8"}))
    .with_gpu("odd", PRESETS.gpu("b200").model_copy(update={"dollars_per_hour": 0.125, "memory_gib": 23.69}))
)
POWERS = {"trillion": 12, "billion": 9, "million": 6, "PB": 15, "TB": 12, "GB": 9, "MB": 6, "kB": 3, "ms": -3}
SIGNS = {
    "×": "*", "÷": "/", "−": "-", "⌈": "ceil(", "⌊": "floor(", "⌉": ")", "⌋": ")", "√": "sqrt", "₂": "2",
    "^": "**", "²": "**2",
}  # fmt: skip
FIGURE = re.compile(rf"(\d+(?:\.\d+)?(?:e[-+]\d+)?)(%| (?:{'|'.join(POWERS)})\b)?")


def worked_out(formula):
    """Do the arithmetic that a line shows, in exact fractions, as on paper."""

    def exact(found):
        scale = (found[2] or "").strip()
        return f"F('{found[1]}') * F(10) ** {-2 if scale == '%' else POWERS.get(scale, 0)}"

    text = re.sub(r"(?<=\d),(?=\d{3})|, (?=by |as )", "", formula)
    pieces = []
    for number, piece in enumerate(re.split(f"({FIGURE.pattern})", text)):
        if number % 4 == 1:
            pieces.append(f"({FIGURE.sub(exact, piece)})")
        elif number % 4 == 0:
            pieces.append(re.sub(r"\b(?!max|log)[A-Za-z][A-Za-z']*\b|[$/]", "", piece))
    return float(eval("".join(pieces).translate(str.maketrans(SIGNS)), vars(math) | {"F": Fraction}))


def check(line):
    printed = quantity(line.value, line.unit)
    result = worked_out(printed)
    if re.search("[⌈⌊]", line.formula) and line.value < 10**6:  # a count, which is printed in full
        assert worked_out(line.formula) == result, (line, printed)
    else:  # figures are rounded to three digits, and small prices to the cent
        cent = min(0.005, 0.05 * result) if line.unit == "$" else 0
        assert abs(worked_out(line.formula) - result) <= 0.0125 * result + cent, (line, printed)


def drawn(kind, rng, **fixed):
    """Knobs from their whole ranges, with more digits than a slider gives."""
    values = {}
    for name, spec in kind.specs().items():
        if rng.random() < 0.4:
            continue
        if spec.choices or isinstance(spec.default, bool):
            values[name] = rng.choice(spec.choices or (True, False))
        elif spec.high:
            centre = spec.default or 0.3
            value = rng.uniform(spec.low, spec.high) if spec.high <= 3 else centre * 10 ** rng.uniform(-3, 2)
            value = float(f"{value:.{rng.randint(1, 4)}g}")
            values[name] = type(spec.default)(min(spec.high, max(spec.low, value)))
    return kind(**values | fixed)


def sheets(kind, rng):
    if kind == "DeepSeek":
        units = {name: 8 * rng.randint(2, 32) for name in ("decode_gpus", "prefill_gpus")}
        return rebuild_day(drawn(DeepSeekKnobs, rng, **units)).sheet
    names = {"model": rng.choice([*HARDWARE.models]), "gpu": rng.choice([*HARDWARE.gpus])}
    gpus = {"gpus": 2 ** rng.randint(0, 6), "pipeline_stages": rng.choice((1, 1, 2, 4))}
    knobs = drawn(EstimatorKnobs, rng, **names, **gpus)
    if kind == "index":
        return estimate_index(knobs)
    if kind == "images":
        return estimate_images(knobs, HARDWARE.gpu(knobs.gpu))
    if kind == "training":
        return estimate_training(knobs, HARDWARE.model(knobs.model), HARDWARE.gpu(knobs.gpu))
    replica = knobs.replace(precision=rng.choice(("auto", knobs.precision))).deployment(HARDWARE)
    if kind == "fleet":
        return estimate_fleet(knobs, replica, api_price(DATA, knobs.api_tier, replica.shape.parameters))
    return estimate_serving(knobs, replica)


def many(kind, count=400):
    rng = random.Random(kind)
    found = []
    while len(found) < count:
        with contextlib.suppress(InvalidInput), already_told():
            found.append(sheets(kind, rng))
    return found


@pytest.mark.parametrize("kind", ["serving", "fleet", "training", "index", "images", "DeepSeek"])
def test_every_line_adds_up_as_printed(kind):
    for sheet in many(kind):
        for line in sheet.lines.values():
            check(line)


@pytest.mark.parametrize(
    ("formula", "value", "unit"),
    [("⌊50 GB ÷ 500 MB⌋", 99, ""), ("82.9 GB − 82.6 GB", 2.6e8, "B"), ("10 × (1 − 99% cached)", 0.15, "")],
)
def test_the_check_catches_a_line_that_does_not_add_up(formula, value, unit):
    with pytest.raises(AssertionError):
        check(Line("", formula, value, unit))


def test_nothing_reads_more_than_there_is():
    for sheet in many("serving"):
        assert sheet["weights_read_bytes"] <= sheet["weight_bytes"] * (1 + 1e-9)
        assert sheet.lines["weights_read_s"].formula.startswith(quantity(sheet["weights_read_bytes"], "B"))
    for sheet in many("index"):
        assert sheet["compared"] * sheet["vector_bytes"] <= sheet["index_bytes"] * (1 + 1e-9)


def test_unpacking_has_a_line_of_its_own_where_the_gpu_lacks_the_format():
    def step(gpu):
        knobs = EstimatorKnobs(model="gpt-oss-120b", precision="auto", gpu=gpu)
        return estimate_serving(knobs, knobs.deployment(PRESETS))

    hopper = step("h200")
    assert hopper["weights_read_bytes"] == pytest.approx(56e9, 0.005)
    assert hopper["unpacking_s"] == pytest.approx(0.0066, 0.01)
    assert "fitted" in hopper.lines["unpacking_s"].formula
    assert "unpacking_s" not in step("b200").lines


def test_a_whole_number_of_machines_is_not_rounded_up_again():
    knobs = EstimatorKnobs(index="flat", dimensions=8, million_vectors=1_575, machine_gb=3)
    assert estimate_index(knobs)["shards"] == 30  # 63 GB, at 2.1 GB each
