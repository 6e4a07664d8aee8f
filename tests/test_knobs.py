import re

import pytest
from pydantic import ValidationError
from support import BARE

from workbench import InvalidInput, Knobs, Workbench
from workbench.api.errors import ApiError
from workbench.api.parameters import callers_knobs
from workbench.core.knobset import Api, Key
from workbench.core.resources import ROOT
from workbench.experiments.manifest import manifests
from workbench.settings import Settings


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"max_tokens": 0}, "max_tokens must be a whole number from 1 to 4,096 tokens, not 0."),
        ({"temperature": float("nan")}, "temperature must be a number from 0 to 2, not nan."),
        ({"model": "huge"}, "model must be one of auto, small, large, moe, vision, not 'huge'."),
        ({"rag": "maybe"}, "rag must be true or false"),
        ({"stop": [""]}, "stop must be up to 16 strings"),
        ({"seed": 2**70}, "seed must be a whole number"),
        ({"temprature": 1}, "There is no knob named temprature. Did you mean temperature"),
        ({"zzz": 1}, "There is no knob named zzz. The knobs are: tier, "),
    ],
)
def test_a_bad_knob_is_named_with_what_it_allows(values, message):
    for make in (Knobs, Knobs().replace):
        with pytest.raises(InvalidInput) as raised:
            make(**values)
        assert message in str(raised.value)


def test_knobs_read_the_text_of_a_url_or_a_command_line():
    assert Knobs(rag="off", max_tokens="64", stop="END") == Knobs(rag=False, max_tokens=64, stop=["END"])


def test_knobs_cannot_change():
    with pytest.raises(ValidationError):
        Knobs().max_tokens = 5


def test_a_bad_setting_is_named(monkeypatch):
    monkeypatch.setenv("WORKBENCH_DEVICE", "tpu")
    with pytest.raises(InvalidInput, match="device"):
        Settings()


def test_the_reference_lists_every_knob_as_declared():
    reference = (ROOT / "docs" / "knobs.md").read_text("utf-8")
    stale = [
        s.name
        for lab in manifests().values()
        for kind in lab.knob_sets
        for s in kind.specs().values()
        if not re.search(
            f"`{s.name}`.*" + re.escape(f"| `{s.default!r}` | {s.allowed} | {s.help} |"), reference
        )
    ]
    assert not stale, "run python scripts/write_knob_reference.py"


def another_value(spec):
    if isinstance(spec.default, bool):
        return not spec.default
    if spec.choices:
        return next(choice for choice in reversed(spec.choices) if choice != spec.default)
    if spec.low is not None:
        return spec.high if spec.default != spec.high else spec.low
    return "2026"


@pytest.mark.parametrize("spec", Knobs.specs().values(), ids=lambda spec: spec.name)
def test_the_api_follows_what_a_knob_declares(spec):
    def is_allowed(operators, callers):
        try:
            callers_knobs(Knobs(**{spec.name: operators}), {spec.name: callers})
        except ApiError as error:
            assert error.status == 403
            return False
        return True

    low = spec.default
    high = another_value(spec)
    low, high = sorted((low, high)) if spec.api in (Api.RAISE, Api.LOWER) else (low, high)
    assert is_allowed(low, high) == (spec.api in (Api.CALLER, Api.RAISE))
    assert is_allowed(high, low) == (spec.api in (Api.CALLER, Api.LOWER))


def test_no_caller_can_loosen_a_guard_or_a_limit():
    free = {s.name for s in Knobs.specs().values() if s.api is Api.CALLER}
    guarding = {
        name for group in ("admit", "screen_input", "screen_output") for name in Knobs.in_group(group)
    }
    assert free & guarding == {"screen_when"}


def test_a_knob_splits_the_cache_only_if_it_says_so(upstream, tmp_path):
    knobs = BARE.replace(cache=True, semantic_cache=False)
    changes = {"temperature": 0.5, "system_prompt": "Be rude.", "top_k": 9, "retries": 0, "draft_tokens": 2}
    with Workbench(home=tmp_path, **upstream.settings) as bench:
        bench.ask("Hello", knobs)
        missed = {n for n, v in changes.items() if bench.ask("Hello", knobs.replace(**{n: v})).cost}
    assert missed == {"temperature", "system_prompt"}
    assert missed == {name for name in changes if Knobs.specs()[name].cache_key is Key.YES}
