import time
import timeit

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from workbench.safety.pii import Redaction, StreamRedactor, redact

# The keys are joined here so that secret scanners do not take this file for a leak.
SENSITIVE = [
    ("EMAIL", "ada.l+news@mail.example.co.uk"),
    ("EMAIL", "josé.o'neil@example.org"),
    ("PHONE", "(415) 555-2671"),
    ("PHONE", "555-123-4567"),
    ("PHONE", "1-800-555-0199"),
    ("PHONE", "415.555.2671x12"),
    ("PHONE", "+14155552671"),
    ("PHONE", "+44 (0)20 7946 0958"),
    ("PHONE", "020 7946 0958"),
    ("PHONE", "138 0013 8000"),
    ("CARD", "4111111111111111"),
    ("CARD", "5555-5555-5555-4444"),
    ("CARD", "3782 822463 10005"),
    ("CARD", "４１１１ １１１１ １１１１ １１１１"),
    ("IBAN", "GB82 WEST 1234 5698 7654 32"),
    ("IBAN", "de89370400440532013000"),
    ("IBAN", "BE68 5390 0754 7034"),
    ("SSN", "536-90-4399"),
    ("IP", "203.0.113.42"),
    ("IP", "2001:db8::8a2e:370:7334"),
    ("SECRET", "sk-" + "proj-a1B2c3D4e5F6g7H8i9J0k1L2"),
    ("SECRET", "AKIA" + "IOSFODNN7EXAMPLE"),
    ("SECRET", "ghp_" + "a1B2c3" * 6),
    ("SECRET", "eyJ" + "hbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2lnbmF0dXJl"),
]

HARMLESS = [
    "It failed at 2024-01-15 10:30:00, then at 2024-01-15T10:31:07.123456Z.",
    "Epoch 1700000000, or 1700000000004 in milliseconds, or 20240115103000.",
    "Call on 15.01.2024 or call me at 2024-01-15 10:30.",
    "Upgrade to version 1.2.3.4, v10.0.0.1, 10.0.19045.3803 or opencv-python==4.8.0.76.",
    "Order 123-456-7890, order #112-3456789-1234567 and ORD-415-555-2671 have shipped.",
    "It costs $1,234,567.89, or 1 234 567 890 yen.",
    "4155552671 * 3 = 12466658013 and 900-100-2000 = -1200 and 1000+2000000000",
    "Pi is 3.4111111111111111, roughly.",
    "4111 1111 1111 1112 fails the checksum, as does GB83 WEST 1234 5698 7654 32.",
    "Batch sizes 128 256 512 1024 2048 4096 8192 16384",
    "Batch sizes 256 512 1024",
    "ISBN 978-0-306-40615-7, id 550e8400-e29b-41d4-a716-446655440000",
    "Listen on 127.0.0.1:8000 or 0.0.0.0.",
    "a[1000::2], std::vector, @property, x @ w.T, logo@2x.png, react@18.2.0",
    "token = tokenizer_for_llama3_models; pip install sk-learn-is-not-a-real-package",
    "",
]


@pytest.mark.parametrize(("kind", "value"), SENSITIVE)
@pytest.mark.parametrize(
    "sentence", ["{}", "Use {} from now on.", "It is {}.", '("{}")', "**{}**", "请使用{}谢谢"]
)
def test_a_value_is_replaced_by_its_kind(kind, value, sentence):
    assert redact(sentence.format(value)) == Redaction(sentence.format(f"[{kind}]"), (kind,))


@pytest.mark.parametrize("text", HARMLESS)
def test_other_numbers_are_left_alone(text):
    assert redact(text) == Redaction(text, ())


@pytest.mark.parametrize(
    ("cue", "value", "kind"),
    [
        ("My phone number is ", "4155552671", "PHONE"),
        ("我的手机是", "13800138000", "PHONE"),
        ("SSN: ", "536904399", "SSN"),
        ("Authorization: Bearer ", "9f8e7d6c5b4a39281706f5e4", "SECRET"),
        ("API_KEY=", "9f8e7d6c5b4a39281706f5e4", "SECRET"),
    ],
)
def test_an_ambiguous_value_needs_a_cue(cue, value, kind):
    assert redact(cue + value).text == f"{cue}[{kind}]"
    assert redact(f"The result is {value}").kinds == ()


def test_neighbouring_values_are_told_apart():
    redaction = redact("4111 1111 1111 1111 123 a@example.com 415-555-2671 415-555-2672 12 times")
    assert redaction.text == "[CARD] 123 [EMAIL] [PHONE] [PHONE] 12 times"
    assert redaction.kinds == ("CARD", "EMAIL", "PHONE", "PHONE")


def test_a_slash_separates_values():
    assert redact("4111111111111111/5555555555554444").text == "[CARD]/[CARD]"


def test_a_phone_number_is_found_after_another_number():
    assert redact("Room 12 415-555-2671").text == "Room 12 [PHONE]"


fragments = st.sampled_from([value for _, value in SENSITIVE] + HARMLESS + ["phone: ", "order ", "token="])
texts = st.lists(fragments | st.text("0123456789 -.+@()aZ\n好", max_size=8), max_size=8).map("".join)


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(texts, st.lists(st.integers(0, 12), min_size=1).filter(any))
def test_any_chunking_gives_the_same_result_as_the_whole(text, sizes):
    redactor = StreamRedactor()
    released = ""
    rest = text
    while rest:
        for size in sizes:
            released += redactor.feed(rest[:size])
            rest = rest[size:]
    released += redactor.flush()
    assert Redaction(released, tuple(redactor.kinds)) == redact(text)


def test_prose_lags_by_one_word_and_chinese_not_at_all():
    redactor = StreamRedactor()
    assert [redactor.feed(piece) for piece in ("The", " cache", " is", " warm")] == [
        "",
        "The ",
        "cache ",
        "is ",
    ]
    assert redactor.flush() == "warm"
    assert [redactor.feed(piece) for piece in ("缓存", "很快。")] == ["缓存", "很快。"]


def test_no_part_of_a_card_is_released_early():
    redactor = StreamRedactor()
    assert "".join(redactor.feed(char) for char in "Pay 4111 1111 1111 1111") == "Pay "
    assert redactor.feed(", please") == "[CARD], "


@pytest.mark.slow
@pytest.mark.parametrize(
    "unit", ["a", "1", "1 ", "1.", "a@", "a.", "sk-", "+1 (", "eyJ", "GB82 ", "2001:", " "]
)
def test_hostile_input_takes_linear_time(unit):
    def work(size):
        """The least of three, since the process's clock also counts its other threads and its collector."""
        text = unit * (size // len(unit))
        return min(timeit.repeat(lambda: redact(text), timer=time.process_time, number=1, repeat=3))

    assert work(100_000) < 100 * max(work(4_000), 0.01)  # linear is 25 times, and quadratic 625


@pytest.mark.parametrize(
    "text",
    [
        "Anna Berg\n{}-Office",
        "Try {} (mobile) after six.",
        "Nobody is answering at {} today.",
        "Please stop sending messages to {}.",
        "I changed phones, and the new one is {}",
    ],
)
@pytest.mark.parametrize("number", ["52 817 33 41", "6120457733", "471 2293"])
def test_a_phone_number_in_any_layout_is_known_by_a_label_after_it_or_talk_of_phones(text, number):
    assert redact(text.format(number)).text == text.format("[PHONE]")


@pytest.mark.parametrize(
    "text",
    [
        "The call used batch sizes 128 256 512.",
        "The message was sent at 1798000000.",
        "Messages rose in 2019-2024.",
        "Each call costs 0.0012345 dollars.",
        "We handled calls worth 12 000 000 last year.",
    ],
)
def test_figures_near_talk_of_calls_are_kept(text):
    assert redact(text).text == text
