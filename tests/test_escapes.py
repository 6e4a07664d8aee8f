"""Redaction of text that is JSON, holds some, or only looks as if it did."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from workbench.safety.pii import Redaction, StreamRedactor, redact
from workbench.safety.stand_ins import StandIns

VALUES = {
    "nora.quill@example.net": "EMAIL",
    "josé@example.es": "EMAIL",
    "5555555555554444": "CARD",
    "212-555-0187": "PHONE",
    "+44 20 7946 0958": "PHONE",
    "612-43-7759": "SSN",
    "GB82WEST12345698765432": "IBAN",
    "203.0.113.9": "IP",
}


@pytest.mark.parametrize("depth", [1, 2, 3])
@pytest.mark.parametrize("gap", ["\n", "\t", "\r\n", "\f", '"', "\\", "\u2028", "😀"])
@pytest.mark.parametrize("value", VALUES)
def test_a_value_is_found_after_any_escape_and_comes_back_whole(value, gap, depth):
    def encoded(text):
        for _ in range(depth):
            text = json.dumps({"note": text})
        return text

    def decoded(text):
        for _ in range(depth):
            text = json.loads(text)["note"]
        return text

    text = encoded(f"See{gap}{value}{gap} Thanks")
    assert decoded(redact(text).text) == f"See{gap}[{VALUES[value]}]{gap} Thanks"
    stand_ins = StandIns({})
    redact(text, label=stand_ins.label)
    assert list(stand_ins.values.values()) == [value]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('{"card":5555555555554444}', '{"card":"[CARD]"}'),
        (
            '{"cards": [5555555555554444.0, -4111111111111111], "n": 7}',
            '{"cards": ["[CARD]", "[CARD]"], "n": 7}',
        ),
        ("[5555555555554444, 12]", '["[CARD]", 12]'),
        ('{\n  "phone": 2125550187\n}', '{\n  "phone": "[PHONE]"\n}'),
        (r'{"body": "{\"card\": 5555555555554444}"}', r'{"body": "{\"card\": \"[CARD]\"}"}'),
        ('{"note": "cards: 1, 5555555555554444"}', '{"note": "cards: 1, [CARD]"}'),
        (r'{"id": "SSN\t612437759"}', r'{"id": "SSN\t[SSN]"}'),
        (
            r'{"to": "nora\u0040example.net", "tel": "\u002B44 20 7946 0958"}',
            '{"to": "[EMAIL]", "tel": "[PHONE]"}',
        ),
        (r"{'note': 'Write:\nnora@example.net'}", r"{'note': 'Write:\n[EMAIL]'}"),
        (r'It said {"a": "x\n212-555-0187', r'It said {"a": "x\n[PHONE]'),
        (r"Typed out: card\n5555555555554444", r"Typed out: card\n[CARD]"),
        (r"Log: Contact:\nops@example.net", r"Log: Contact:\n[EMAIL]"),
        (r"Saved in C:\mail\tom@example.net", r"Saved in C:\mail\[EMAIL]"),
        ("ssn_612-43-7759.pdf and card_5555555555554444.png", "ssn_[SSN].pdf and card_[CARD].png"),
        ("card=5555+5555+5555+4444&to=nora&#64;example.net", "card=[CARD]&to=[EMAIL]"),
        (r"Log in as CORP\tom@example.net", r"Log in as CORP\[EMAIL]"),
        ("https://example.net/?to=nora%40example.net&x=1", "https://example.net/?to=[EMAIL]&x=1"),
        ('She said "hi", 5555555555554444', 'She said "hi", [CARD]'),
        (
            r'{"key": "-----BEGIN PRIVATE KEY-----\nMIIEvQIBADANBg\n-----END PRIVATE KEY-----\n"}',
            r'{"key": "-----BEGIN PRIVATE KEY-----\n[SECRET]\n-----END PRIVATE KEY-----\n"}',
        ),
    ],
)
def test_what_is_around_a_value_keeps_its_form(text, expected):
    assert redact(text).text == expected


marks = st.sampled_from(
    [
        "\\",
        '\\"',
        '"',
        "'",
        "\\n",
        "\\u00e9",
        "\\u00",
        "%4",
        "%40",
        "&#6",
        "&#64;",
        "{",
        "[",
        ":",
        ", ",
        "n",
        "0",
    ]
)


@settings(max_examples=400)
@given(st.lists(marks | st.sampled_from(list(VALUES)), max_size=14).map("".join), st.integers(1, 7))
def test_a_stream_cut_inside_an_escape_gives_the_same_and_what_is_kept_is_unchanged(text, size):
    redactor = StreamRedactor()
    released = "".join(redactor.feed(text[at : at + size]) for at in range(0, len(text), size))
    assert Redaction(released + redactor.flush(), tuple(redactor.kinds)) == redact(text)
    assert redact(text, keep=lambda kind: True).text == text


words = st.lists(
    st.sampled_from([*VALUES, "\n", "\t", '"', "\\", " ", ", ", ": ", "é", "{", "["]), max_size=6
)
documents = st.recursive(
    words.map("".join) | st.sampled_from([5555555555554444, -4111111111111111, 4111111111111111.0, 7, None]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words.map("".join), inner, max_size=3),
    max_leaves=6,
)


@settings(max_examples=400)
@given(documents, st.booleans(), st.sampled_from([None, 2]))
def test_redacted_json_is_still_json(document, ensure_ascii, indent):
    text = json.dumps([document], ensure_ascii=ensure_ascii, indent=indent)
    assert isinstance(json.loads(redact(text).text), list)
