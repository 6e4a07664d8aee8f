import pytest
from support import BARE

from workbench import InvalidInput, Workbench, charts


@pytest.fixture
def gateway(upstream, tmp_path):
    with Workbench(home=tmp_path, **upstream.settings) as bench:
        yield bench


def test_a_sweep_has_a_row_for_each_request_shows_progress_and_charts_in_a_line(gateway, capsys):
    table = gateway.sweep(["a", "b"], {"max_tokens": range(2, 7, 2), "model": ["small", "large"]}, BARE)
    assert len(table) == 12 and (table.completion_tokens == table.max_tokens).all()
    assert (table.answered_by == table.model).all() and list(table.prompt[:2]) == ["a", "b"]
    assert table.cost.sum() == pytest.approx(float(gateway.bill().cost))
    assert "12/12" in capsys.readouterr().out
    small, large = charts.sweep(table, "cost").data
    assert (small.name, list(small.x)) == ("model small", ["2", "4", "6"]) and small.y[0] < small.y[
        2
    ] < large.y[2]
    assert len(charts.sweep(table).data) == 6
    with pytest.raises(InvalidInput, match=r"no column costs\. It has .*, cost, "):
        charts.sweep(table, ["costs"])


def test_no_combination_gains_from_anothers_cache_and_a_refusal_is_a_row(gateway):
    shares = []
    knobs = BARE.replace(cache=True, semantic_cache=False)
    table = gateway.sweep(
        ["a", "a"],
        {"generate": [True, False]},
        knobs,
        repeats=2,
        progress=lambda _, share: shares.append(share),
    )
    assert list(table.outcome) == ["generated", "exact_hit", "rejected", "rejected"] * 2
    assert list(table.ttft_s.isna()) == [False, False, True, True] * 2
    assert shares == [n / 8 for n in range(1, 9)] and len(gateway.internals.services.cache) == 0


def test_a_cold_start_is_asked_again(tiny_settings):
    with Workbench(**tiny_settings) as bench:
        assert len(bench.sweep("Hello", {"max_tokens": [2, 4]}, BARE)) == 2
        assert bench.bill().requests == 3


@pytest.mark.parametrize(
    ("prompts", "grid", "message"),
    [
        ("a", {"max_tokens": [8, 0]}, "max_tokens must be"),
        ("a", {"topk": [1]}, "no knob named topk"),
        ("a", BARE, "must be a dict"),
        ("a", {"top_k": []}, "0 requests"),
        ([], {"top_k": [1]}, "0 requests"),
        (["a", " "], {"top_k": [1]}, "prompt is empty"),
        ("a", {"seed": range(10**12)}, "100,000"),
        ("a", {"seed": range(1_000), "max_tokens": range(1, 1_001)}, "1,000,000 requests"),
    ],
)
def test_a_bad_sweep_is_refused_before_any_request(gateway, prompts, grid, message):
    with pytest.raises(InvalidInput, match=message):
        gateway.sweep(prompts, grid, BARE)
    assert gateway.bill().requests == 0
