"""The Cache page's Trade-off tab, on a user's own pairs."""

import contextlib
import json

import pandas as pd
import pytest
from support import eventually, python_blocks

from workbench.core.errors import InvalidInput
from workbench.core.notices import collecting
from workbench.core.resources import ROOT
from workbench.experiments.runs import Inputs, Runs
from workbench.labs.background import Experiment, pause
from workbench.labs.cache import charts
from workbench.labs.cache.knobs import CacheKnobs
from workbench.labs.cache.own_pairs import MAX_PAIRS, Pair, load_pairs, read_own_pairs, read_typed_pairs
from workbench.labs.cache.pairs import Judged, Judging, a_day, about_pairs, hit_rates, rates

ROWS = [
    ("How do I reset my password?", "How can I reset my password?", True),
    ("How do I enable 2FA?", "How do I disable 2FA?", False),
]
PAIRS = tuple(Pair(*row, "") for row in ROWS)


def table(header, labels, separator=",", ids=0):
    rows = [[*["7"] * ids, a, b, label] for (a, b, _), label in zip(ROWS, labels, strict=True)]
    return "\n".join(separator.join(row) for row in [header, *rows])


@pytest.mark.parametrize(
    "text",
    [
        table(["id", "qid1", "qid2", "question1", "question2", "is_duplicate"], "10", ids=3),
        table(["id", "sentence1", "sentence2", "label"], "10", "\t", ids=1),
        table(["Prompt A", "Prompt B", "Same"], ["Yes", "NO"], ";"),
        table(["text_1", "text_2", "duplicate"], ["duplicate", "not_duplicate"]),
        "My pairs\n\n" + table(["stored", "asked", "same"], ["1.0", "0.0"]),
        "\n".join(json.dumps({"a": a, "b": b, "same": same}) for a, b, same in ROWS),
    ],
)
def test_the_usual_layouts_give_the_same_pairs_with_no_notice(text):
    with collecting() as notices:
        assert read_own_pairs("mine", text.encode()).pairs == PAIRS
    assert notices == []


@pytest.mark.parametrize(
    "text",
    [
        "\n\n".join(f"{a} | {b} | {same}" for a, b, same in ROWS),
        "\r\n".join(f"{a}\t{b}\t{int(same)}" for a, b, same in ROWS),
        table(["a", "b", "same"], "yn", " | "),
        table(["question1", "question2", "is_duplicate"], "10"),
    ],
)
def test_pairs_can_be_typed_or_pasted(text):
    assert read_typed_pairs(text).pairs == PAIRS


def test_python_takes_a_path_a_dataframe_or_a_list(tmp_path):
    frame = pd.DataFrame([*ROWS, (None, None, None)], columns=["question1", "question2", "is_duplicate"])
    frame.to_csv(tmp_path / "mine.csv", index=False)
    assert load_pairs(tmp_path / "mine.csv") == ("mine.csv", PAIRS)
    assert load_pairs(frame) == ("a DataFrame", PAIRS)
    assert load_pairs(ROWS) == ("a list", PAIRS)


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        ([("a", "b", 0.7)], "Row 1: The label .* not '0.7'"),
        ([("a", "b", -1)], "Row 1: The label"),
        ([ROWS[0], ("a", " ", 1)], "Row 2: The second prompt"),
        ([("a", "b")], "Row 1: a pair is"),
        (pd.DataFrame({"a": ["x"], "b": ["y"]}), "no same"),
        ([], "no pairs"),
        ([ROWS[0]] * (MAX_PAIRS + 1), "limit is 10,000"),
        ([("a" * 601, "b", 1)], "over 600 characters"),
        ("missing.csv", "Cannot read missing.csv"),
        (5, "must be a path"),
    ],
)
def test_bad_pairs_are_refused_with_the_cause(source, problem):
    with pytest.raises(InvalidInput, match=problem):
        load_pairs(source)


def test_a_typed_line_without_a_label_is_named():
    with pytest.raises(InvalidInput, match="Line 3: Write a prompt"):
        read_typed_pairs("x | y | yes\n\nx | y")


def test_a_pair_that_is_too_long_to_compare_is_left_out_aloud():
    with collecting() as notices:
        assert load_pairs([*ROWS, ("word " * 200, "word", True)]).pairs == PAIRS
    assert notices[0].startswith("Left out: 1 pair with a prompt of over 600 characters")


def judged(*scores):
    return [Judged(Pair("a", "b", same, ""), cosine, None, 0.1, "mine.csv") for same, cosine in scores]


def test_the_rates_count_a_pair_at_the_threshold_as_a_hit():
    some = judged((True, 0.9), (True, 0.8), (False, 0.95), (False, 0.2), (False, 0.1), (False, 0.0))
    assert rates(some, 0.9, "none") == (0.5, 0.25)
    assert rates(some, 0.9, "model") == (0, 0)
    row = hit_rates(some).query("verifier == 'none' and threshold == 0.8").iloc[0]
    assert (row.pairs, row.rewordings, row.near_misses) == ("your 6 pairs from mine.csv", 1, 0.25)


@pytest.mark.parametrize(("same", "unknown"), [(True, "how many wrong answers"), (False, "would save")])
def test_pairs_of_one_kind_claim_nothing_of_the_other(same, unknown):
    some = judged((same, 0.99), (same, 0.5))
    knobs = CacheKnobs()
    finding = about_pairs(some, knobs, 0.01).finding
    assert finding.startswith("On your 2 pairs from mine.csv, 50% hit")
    assert unknown in finding
    assert a_day(some, knobs, 0.01) is None
    assert len(charts.right_and_wrong_hits(some, knobs).data) == 1
    assert hit_rates(some)["near_misses" if same else "rewordings"].isna().all()


def test_own_pairs_are_judged_billed_and_can_be_stopped(bench, tenant):
    result = Judging(bench, pairs=ROWS, tenant=tenant).result()
    assert rates(result, 0.75, "none") == (1, 1)
    assert rates(result, 0.75, "rules and model") == (1, 0)
    assert bench.bill(tenant).cost > 0

    many = [(f"What is {n} squared?", f"What is {n} cubed?", False) for n in range(5_000)]
    work = Judging(bench, pairs=many, tenant=tenant)
    eventually(lambda: work.latest)
    assert work.doing.endswith("of 5,000 pairs")
    work.stop()
    assert 0 < len(work.result()) < 5_000


def test_a_stop_keeps_the_part_of_a_new_input_over_the_whole_of_an_older_one():
    def endless():
        yield "some of mine"
        pause(60)

    runs = Runs()
    runs.start("pairs", lambda: Experiment(lambda: "all of the lab's"), Inputs(CacheKnobs()))
    runs.slot("pairs").attempt.work.result()
    for given, keeps_a_part in (("mine.csv", True), (None, False)):
        runs.start("pairs", lambda: Experiment(endless), Inputs(CacheKnobs(), given))
        eventually(lambda: runs.slot("pairs").attempt.work.latest)
        runs.slot("pairs").stop()
        assert runs.slot("pairs").keeps_a_part == keeps_a_part


def test_the_docs_example_gives_what_it_says(bench, monkeypatch, capsys):
    monkeypatch.setattr("workbench.Workbench", lambda: contextlib.nullcontext(bench))
    (example,) = python_blocks(ROOT / "docs" / "cache.md")
    exec(example, {})
    assert f"# {capsys.readouterr().out.splitlines()[0]}" in example
