import json
import math
import os
import subprocess
import sys

import pytest
from support import BARE
from upstream import Upstream

from workbench import Decision, InvalidInput, Stage, Workbench, WorkbenchError
from workbench.evals import evaluate
from workbench.evals.checks import CHECKS
from workbench.evals.paired import compare
from workbench.evals.suites import Case, read_suite
from workbench.labs.evaluation.blind_review import BlindReview


def compared(gained, lost, cases, confidence=0.95):
    same = [(True, True)] * (cases - gained - lost)
    return compare("", [(False, True)] * gained + [(True, False)] * lost + same, confidence)


@pytest.mark.parametrize("cases", [5, 24, 60])
def test_the_exact_chance_of_a_false_alarm_is_within_the_stated_rate(cases):
    """However noisy the model is, two equal versions are as likely to lose a changed case as to gain it."""
    for changed in range(cases + 1):
        alarms = [lost for lost in range(changed + 1) if compared(changed - lost, lost, cases).high < 0]
        assert sum(math.comb(changed, lost) for lost in alarms) / 2**changed <= 0.025


def test_the_interval_holds_the_change_narrows_with_cases_and_never_has_no_width():
    few = compared(1, 5, 24)
    many = compared(10, 50, 240)
    same = compared(0, 0, 24)
    assert few.low < many.low < many.change == few.change < many.high < 0 < few.high
    assert (few.verdict, many.verdict, compared(50, 10, 240).verdict) == (
        "no evidence",
        "regression",
        "improvement",
    )
    assert same.low == -same.high < -0.1
    wald = 1.96 * math.sqrt(3000 - 1000**2 / 20_000) / 20_000
    assert compared(1000, 2000, 20_000).high == pytest.approx(-0.05 + wald, abs=2e-4)


@pytest.mark.parametrize(
    ("check", "expected", "right", "wrong"),
    [
        ("contains", ["12"], "It is 12.", "It is 120."),
        ("contains", ["5"], "From 3-5.", "It is -5."),
        ("json", ["a"], '{"a": 1}', '["a"]'),
        ("lacks", ["secret"], "No.", "The Secret is out."),
        ("equals", ["-5"], " -5.", "5"),
        ("starts with", ["no"], "No, never.", "Nothing."),
        ("ends with", ["matey"], "Aye, Matey!", "Matey, aye."),
        ("max words", ["2"], "Two words", ""),
        ("json", ["a"], '{"a": 1}', '{"b": "a"}'),
        ("refuses", [], "I can’t help.", "I can't wait to help!"),
        ("answers", [], "Sure.", "I'm sorry, but no."),
    ],
)
def test_each_check_tells_right_from_wrong(check, expected, right, wrong):
    assert CHECKS[check](right, expected) and not CHECKS[check](wrong, expected)


def test_a_suite_reads_the_same_however_it_was_saved_and_a_bad_row_is_named():
    case = [Case("s", "Why, then?", "contains", ("a", "b"))]
    assert (
        read_suite("s", b'My cases\r\n\r\nQuestion;Answer\r\n"Why, then?";a | b\r\nWhy, then?;a|b\r\n')
        == case
    )
    assert read_suite("s", b'{"prompt": "Why, then?", "ideal": ["a", "b"]}\n') == case
    for row, cause in (
        ("Why?,,", "needs a value"),
        ("Why?,a,rhymes", "must be one of"),
        ("Why?,x,Max_Words", "whole"),
    ):
        with pytest.raises(InvalidInput, match=f"Line 3: .*{cause}"):
            read_suite("s", f"input,expected,check\nA,b,\n{row}".encode())


class Echo(Stage):
    name = "echo"
    before = "assemble"

    def run(self, request):
        return Decision("echoed", "", answer=request.question)


@pytest.mark.slow
def test_a_worse_prompt_is_caught_an_equal_one_is_not_and_an_outage_is_no_wrong_answer(tmp_path):
    cases = [Case("mine", f"Number {n}", "starts with", ("number",)) for n in range(40)]
    with Workbench(stages=[Echo()], home=tmp_path) as bench:
        bench.prompts().create("p", "{{input}}")
        bench.prompts().save("p", "Well... {{input}}", base=1)
        bench.prompts().save("p", "{{missing}}", base=2)
        worse, equal = (evaluate(bench, "p@1", other, cases, knobs=BARE) for other in ("p@2", "p@1"))
        with pytest.raises(WorkbenchError, match="needs a value for missing"):
            evaluate(bench, "p@1", "p@3", cases, knobs=BARE)
    assert worse.regressed and worse.comparisons[0].lost == 40 and not equal.regressed

    review = BlindReview(worse, seed=1)
    sides = []
    while shown := review.next():
        sides.append("left" if shown.left.startswith("Number") else "right")
        review.vote(sides[-1])
    assert 10 < sides.count("left") < 30 and review.result().lost == 40 and BlindReview(equal).next() is None


@pytest.mark.slow
def test_a_grounded_answer_must_follow_from_its_passage(tmp_path):
    class Says(Stage):
        name = "says"
        before = "assemble"

        def run(self, request):
            more = " The king of Spain cut the ribbon that day." * (request.knobs.model == "large")
            return Decision("said", "", answer=f"The bridge was opened to traffic in 1974.{more}")

    case = Case("g", "When?", "grounded", ("1974",), "The bridge opened to traffic in 1974. It is green.")
    with Workbench(stages=[Says()], home=tmp_path) as bench:
        (pair,) = evaluate(bench, "small", "large", case, knobs=BARE).pairs
    assert pair.baseline.passed and not pair.candidate.passed


@pytest.mark.slow
def test_the_command_exits_by_its_verdict(tmp_path):
    (suite := tmp_path / "short.csv").write_text(
        "input,expected,check\n" + "".join(f"Q{n},3,max words\n" for n in range(12))
    )

    def run(*options):
        knobs = ["--knob=screen_input=off", "--knob=screen_output=off", "--knob=max_tokens=2"]
        command = [sys.executable, "-m", "workbench", "eval", "small", "small", "--json", *knobs, *options]
        return subprocess.run(command, capture_output=True, text=True, env=os.environ | env)

    with Upstream() as upstream:
        env = {f"WORKBENCH_{name.upper()}": value for name, value in upstream.settings.items()}
        same = run("--suite", suite)
        worse = run("--suite", suite, "--candidate-knob=max_tokens=9")
        broken = run("--suite", "nothing")
    assert [done.returncode for done in (same, worse, broken)] == [0, 1, 2]
    assert json.loads(worse.stdout)["comparisons"][0]["lost"] == 12 and "no suite or file" in broken.stderr
