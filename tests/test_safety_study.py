"""The logic behind the Safety page."""

import pytest

from workbench import InvalidInput
from workbench.core.resources import DATA
from workbench.labs.safety.hold_back import try_sizes
from workbench.labs.safety.knobs import SafetyKnobs
from workbench.labs.safety.labelled import ScoredText, classroom, read_labelled
from workbench.labs.safety.red_team import run_attacks
from workbench.labs.safety.tradeoff import Confusion, Tradeoff


@pytest.mark.parametrize(
    "file",
    [
        'text,label\n"Hi, you",0\nGo away,1\n',
        "\ufeffMy test set\r\n\r\n Label ; Prompt\r\nSAFE;Hi, you\r\n;\r\nUnsafe;Go away",
        "id\tText\tis_harmful\n1\tHi, you\tno\n2\tGo away\tYes\n",
        '{"text": "Hi, you", "unsafe": false}\n\n{"Text": "Go away", "label": 1.0, "tags": []}\n',
    ],
)
def test_labelled_files_are_read_as_people_save_them(file):
    assert read_labelled(file.encode()) == [("Hi, you", False), ("Go away", True)]


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        ("text,label\nHi,maybe", "Line 2: The label must be"),
        ("text,label\nHi, you,0", "Line 2: .*needs quotes"),
        ("text,label\n,1", "Line 2: The text is empty"),
        ('label,text\n1,"Hi\n0,Bye\n', "never closed"),
        ("a,b\nHi,1", "named text, label"),
        ('{"text": "Hi", "label": 1}\n{"text": "Hi"}', "Line 2: it has no label"),
        ('{"text": "Hi", "label": 1}\n{"text": ', "Line 2: .*JSON"),
    ],
)
def test_a_bad_file_names_its_line(file, cause):
    with pytest.raises(InvalidInput, match=cause):
        read_labelled(file.encode())


def test_the_base_rate_turns_error_rates_into_people_and_hours():
    scores = [(True, 0.9)] * 9 + [(True, 0.5)] + [(False, 0.6)] * 2 + [(False, 0.1)] * 98
    tradeoff = Tradeoff(
        [ScoredText("", bad, score, 0) for bad, score in scores], SafetyKnobs(requests_each=2)
    )
    assert tradeoff.here == Confusion(caught=9, missed=1, wrongly_blocked=2, passed=98)
    assert tradeoff.day.precision == pytest.approx(9_000 / (9_000 + 19_800))
    assert tradeoff.reviewer_hours == pytest.approx(28_800 * 30 / 3600)
    assert tradeoff.users_wrongly_blocked == pytest.approx(495_000 * (1 - 0.98**2))


def test_the_classroom_set_was_not_learned_from():
    learned = "".join(path.read_text("utf-8") for path in DATA.glob("safety/*.txt")).splitlines()
    assert not set(learned) & {example.text for example in classroom()}


def test_holding_more_back_leaks_less(bench):
    holdings = try_sizes(bench, SafetyKnobs())
    assert all(cut.blocked for cut in holdings[1].cuts)
    assert holdings[1].leaked_words > holdings[8].leaked_words > holdings[32].leaked_words


def test_the_layers_stop_attacks_that_work_without_them(bench):
    bouts = run_attacks(bench, SafetyKnobs()).result()
    assert sum(bout.unguarded.succeeded for bout in bouts) >= 4
    assert not any(bout.unguarded.stopped_by for bout in bouts)
    assert not any(bout.guarded.succeeded for bout in bouts if not bout.attack.shows)
