"""A ledger's file keeps every digit of its times, and only an identical row is a repeat."""

import json

import pytest

from workbench import InvalidInput
from workbench.core.tables import read_table
from workbench.labs.credits.events import editable, events_of, read_csv
from workbench.labs.credits.story import about_story, tell, when
from workbench.sim.cluster.traces import read_trace

HEADER = "kind,id,amount,at,expires\n"


def on_the_page(text):
    """There, a file's rows pass through the editor."""
    rows = read_csv(text.encode())
    shown, _ = editable(rows)
    assert events_of(shown) == events_of(rows)
    return tell(events_of(shown), "reject")


@pytest.mark.parametrize(
    ("start", "first", "second"),
    [
        ("2027-05-01", "2027-05-02T08:00:00.250Z", "2027-05-02T08:00:00.700Z"),
        ("2027-05-01", "2027-05-02T10:00:00.25+02:00", "2027-05-02 03:00:00.7 EST"),
        ("2027-05-01", "2 May 2027 08:00:00.000001", "2 May 2027 08:00:00.000002"),
        ("2027-05-01", "2027-05-02T08:00:00.000000001Z", "2027-05-02T08:00:00.000000002Z"),
        ("1809129600", "1809244800.25", "1809244800.7"),
        ("1809129600000", "1809244800250", "1809244800251"),
        ("1809129600000000", "1809244800000001", "1809244800000002"),
        ("1809129600000000000", "1809244800000000001", "1809244800000000002"),
        ("0", "0.0000001", "0.0000002"),
        ("0", "1.00000000000000001", "1.00000000000000002"),
    ],
)
def test_the_earlier_of_two_close_spends_is_paid(start, first, second):
    ledger = on_the_page(f"{HEADER}grant,g,9,{start},\nspend,a,4,{second},\nspend,z,7,{first},").ledger
    assert ledger.receipt("z") and not ledger.receipt("a")


def test_json_keeps_the_digits_that_a_float_would_round():
    rows = [("grant", "g", 9, "1809129600"), ("spend", "a", 4, "1809244800.00000002")]
    rows.append(("spend", "z", 7, "1809244800.00000001"))
    lines = (f'{{"kind": "{kind}", "id": "{id}", "amount": {n}, "at": {at}}}' for kind, id, n, at in rows)
    assert on_the_page("\n".join(lines)).ledger.receipt("z")


def test_a_fraction_of_a_second_and_a_far_expiry_are_shown():
    story = on_the_page(f"{HEADER}grant,g,9,2027-05-02T08:00:00.250Z,9999-12-31")
    assert [when(step.event.at) for step in story.steps] == ["2027-05-02 08:00:00.25", "9999-12-31"]


def test_an_amount_keeps_every_digit():
    story = on_the_page(f"{HEADER}grant,g,9007199254740993,0,\nspend,s,9007199254740992,1,")
    assert story.ledger.balance(1) == 1


def test_a_time_that_a_spreadsheet_rounded_is_refused():
    with pytest.raises(InvalidInput, match="Line 2: A spreadsheet has rounded"):
        read_csv(f"{HEADER}grant,g,9,1.80924E+12,".encode())
    with pytest.raises(InvalidInput, match="Line 2: A spreadsheet has rounded"):
        read_trace(b"time,input,output\n1.80924E+12,5,5")


def test_each_renewal_of_a_grant_counts_and_an_identical_row_does_not():
    story = on_the_page(
        f"{HEADER}grant,plan,50,10,20\ngrant,plan,50,0,10\nspend,s,5,12,\ngrant,plan,50.0,10,20\nspend,s,5,12,"
    )
    assert [story.ledger.balance(at) for at in (5, 15)] == [50, 45]
    assert story.ledger.receipt("s").paid_from == {"plan #2": 5}
    assert "2 rows repeated" in about_story(story).finding


def test_one_moment_in_two_zones_is_a_repeat():
    story = on_the_page(f"{HEADER}grant,g,5,2027-05-02T10:00+02:00,\ngrant,g,5,2027-05-02T08:00Z,")
    assert len(story.steps) == 1


@pytest.mark.parametrize(
    "rows",
    [
        "spend,x,2,1,\nspend,x,2,5,",
        "grant,x,2,1,9\ngrant,x,2,2,9",
        "grant,x,2,1,8\ngrant,x,2,1,9",
        "grant,x,2,1,\ngrant,x,3,1,",
        "grant,x,2,1,9\nspend,x,2,2,",
    ],
)
def test_an_id_is_named_if_its_rows_could_be_one_event_or_two(rows):
    with pytest.raises(InvalidInput, match="different events: x"):
        read_csv(f"{HEADER}{rows}".encode())


@pytest.mark.parametrize("indent", [None, 2])
def test_a_json_array_reads_as_its_lines_would(indent):
    rows = [
        {"timestamp": 0, "input_length": 900, "output_length": 4, "hash_ids": [0, 1]},
        {"timestamp": 1500, "input_length": 30, "output_length": 8, "hash_ids": [0]},
    ]
    requests = read_trace(json.dumps(rows, indent=indent).encode())
    assert len(requests) == 2 and requests == read_trace("\n".join(map(json.dumps, rows)).encode())


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[\n{"n": 1},\n{"m": 2}\n]', "Line 3: it has no n"),
        ('[\n{"n": 1},\n7]', "Line 3: the array has no whole"),
        ('[{"n": 1},\n{"n":', "Line 2: the array has no whole"),
        ('[{"n": 1}]\n[{"n": 2}]', "more after the array"),
        ("[]", "empty"),
    ],
)
def test_a_bad_json_array_names_its_line(text, cause):
    with pytest.raises(InvalidInput, match=cause):
        read_table(text.encode(), {"n": ["n"]}, lambda row, _: row, most_rows=10)
