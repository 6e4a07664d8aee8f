"""What a user's copy of a shipped file leaves out is never free, unlimited or unwatched."""

from decimal import Decimal

import pytest
from support import BARE

from workbench import Token, Workbench, WorkbenchError
from workbench.core.resources import DATA
from workbench.core.trace import Usage
from workbench.gateway.prices import current_price_book
from workbench.gateway.tiers import current_tiers
from workbench.ops.rules import current_rules

MILLION = 1_000_000


def test_a_price_that_is_left_out_is_the_shipped_one(tmp_path):
    (tmp_path / "prices.toml").write_text("[large]\noutput = 12\n[speech]\ninput = 0\n")
    book = current_price_book(tmp_path)
    shipped = current_price_book(DATA)
    for name in ("small", "moe", "vision", "image", "embedding", "transcription", "tuning"):
        assert getattr(book, name) == getattr(shipped, name)
    assert book.image.cost(Usage(0, 200)) == Decimal("0.008")
    assert book.large.cost(Usage(2 * MILLION, MILLION, MILLION)) == Decimal("2.50") + Decimal("1.25") + 12
    assert (book.large.stands_in_for, book.speech.input) == ("your own price", 0)


@pytest.mark.parametrize("price", [0, 30])
def test_the_shipped_discount_is_not_put_beside_another_input_price(tmp_path, price):
    (tmp_path / "prices.toml").write_text(f"[small]\ninput = {price}\n")
    assert current_price_book(tmp_path).small.cost(Usage(MILLION, 0, MILLION)) == price


@pytest.mark.parametrize(
    ("read", "name", "text", "cause"),
    [
        (current_price_book, "prices.toml", "[images]\noutput = 1", "images: there is no such key"),
        (current_price_book, "prices.toml", "[moe]\nouptut = 1", "moe.ouptut: there is no such key"),
        (current_price_book, "prices.toml", "small = 3", "small: "),
        (current_tiers, "tiers.toml", "[free]\ntoken_per_day = 5", "free.token_per_day: there is no such"),
        (current_tiers, "tiers.toml", "[free.lrage]\ntokens_per_day = 5", "free.lrage: there is no such"),
        (current_tiers, "tiers.toml", "[free]\ntokens_per_day = 0", 'tokens_per_day: .*or "unlimited"'),
        (current_tiers, "tiers.toml", "[free]\ntokens_per_day = false", 'tokens_per_day: .*or "unlimited"'),
    ],
)
def test_a_slip_is_named(tmp_path, read, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(WorkbenchError, match=f"{name} needs fixing: .*{cause}"):
        read(tmp_path)


def test_a_limit_is_lifted_only_by_saying_so(tmp_path):
    (tmp_path / "tiers.toml").write_text('[free]\nrequests_per_minute = 5\nrequests_per_day = "unlimited"')
    tiers = current_tiers(tmp_path)
    assert (tiers.free.requests_per_minute, tiers.free.requests_per_day) == (5, None)
    assert (tiers.free.tokens_per_day, tiers.free.large.concurrent_requests) == (100_000, 2)
    assert not tiers.free.routes_to_large and tiers.pro == current_tiers(DATA).pro


def test_a_copy_that_only_adds_a_probe_keeps_the_alerts(tmp_path):
    (tmp_path / "operations.toml").write_text('[probes.mine]\nprompt = "Hi"')
    assert current_rules(tmp_path).alerts == current_rules(DATA).alerts
    (tmp_path / "operations.toml").write_text("[alerts]")
    assert not current_rules(tmp_path).alerts


def test_a_price_book_that_breaks_during_a_request_does_not_make_it_free(upstream, tmp_path):
    upstream.token_s = 0.02
    with Workbench(home=tmp_path, **upstream.settings) as bench:
        stream = bench.stream("Hi", BARE.replace(max_tokens=20))
        next(event for event in stream if isinstance(event, Token))
        (tmp_path / "prices.toml").write_text("[small")
        assert stream.result().cost == bench.bill().cost == (10 * Decimal("0.15") + 12) / MILLION
