"""The shipped cards: each is whole, is tied to something that exists, and accepts its own answer."""

import functools
import itertools
import re
from collections import Counter

import pytest

from workbench.core.formatting import quantity
from workbench.core.resources import DATA
from workbench.course.cards.card import ReasonCard, SumCard, TermCard
from workbench.course.cards.deck import deck
from workbench.course.cards.marking import mark_sum, mark_term
from workbench.course.interview.catalogue import read_walkthrough
from workbench.course.interview.topics import topics_of

FILES = sorted(path.stem for path in (DATA / "cards").glob("*.toml"))


def entries_of(file):
    return {id: entry for id, entry in deck().items() if id.startswith(f"{file}/")}


@functools.cache
def points_of_the_walkthroughs():
    points = set()
    for path in (DATA / "walkthroughs").glob("*.toml"):
        walkthrough = read_walkthrough(path.read_text("utf-8"))
        points.update(walkthrough.estimate.ask)
        for topic in (topic for step in walkthrough.steps for topic in topics_of(walkthrough, step)):
            points.update(topic.points, topic.traps)
    return points


@pytest.mark.parametrize("file", FILES)
def test_a_card_is_short_and_tied_to_what_exists(file):
    for id, (card, lesson, walkthrough, _) in entries_of(file).items():
        source = f"lessons/??-{lesson}.md" if lesson else f"walkthroughs/{walkthrough}.toml"
        assert list(DATA.glob(source)) and not (lesson and walkthrough), id
        assert set(card.points) <= points_of_the_walkthroughs(), id
        assert len(card.ask.split()) <= 50 and len(card.answer.split()) <= 60, id
        if isinstance(card, ReasonCard):
            assert len(card.says) >= 2, id


@pytest.mark.parametrize("file", FILES)
def test_a_term_is_accepted_and_is_not_given_away(file):
    for id, (card, *_) in entries_of(file).items():
        if isinstance(card, TermCard):
            assert all(mark_term(card, term.upper()).verdict == "right" for term in card.accept), id
            assert not re.search(rf"(?i)\b{re.escape(card.accept[0])}\b", card.ask), id


@pytest.mark.parametrize("file", FILES)
def test_a_sum_changes_each_time_and_takes_its_own_figure(file):
    for id, (card, *_) in entries_of(file).items():
        if isinstance(card, SumCard):
            for reader in "abc":
                dealt = [card.deal(reader, turn) for turn in range(12)]
                assert all(one.ask != following.ask for one, following in itertools.pairwise(dealt))
                assert len({one.line.value for one in dealt}) >= 3, id
                for ask, answer, line in dealt:
                    assert "{" not in ask + answer and line.value > 0, id
                    assert mark_sum(line, quantity(line.value, line.unit)).verdict == "right", id
                    assert mark_sum(line, quantity(line.value * 3, line.unit)).verdict == "wrong", id


def test_no_card_is_there_twice():
    asks = Counter(entry.card.ask for entry in deck().values())
    terms = Counter(one.card.accept[0].lower() for one in deck().values() if isinstance(one.card, TermCard))
    assert [text for text, count in (asks + terms).items() if count > 1] == []


def test_a_price_that_a_sum_states_is_the_one_in_its_working():
    def prices(text):
        return {float(price) for price in re.findall(r"\$([\d.]*\d)", text)}

    sums = [one.card for one in deck().values() if isinstance(one.card, SumCard) and prices(one.card.ask)]
    assert sums
    for card in sums:
        assert prices(card.ask) == prices(card.deal("a", 0).line.formula), card.ask
