"""Cards: how an answer is marked, when a card comes back, and what an interview brings up."""

import itertools
import time
from datetime import date, datetime, timedelta

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from workbench import InvalidInput, Workbench
from workbench.core.resources import DATA
from workbench.course.cards.card import ReasonCard, SumCard, TermCard
from workbench.course.cards.deck import deck
from workbench.course.cards.history import Answer, History
from workbench.course.cards.marking import mark_reason, mark_sum, mark_term
from workbench.course.cards.misses import Miss, misses
from workbench.course.cards.schedule import due_on, queue
from workbench.course.interview.catalogue import read_catalogue
from workbench.course.interview.interview import Interview, new_attempt
from workbench.course.learn.catalogue import read_course
from workbench.sim.estimator.sheet import Line

TODAY = date.today()
CHAT = "01-streaming-chat"
SOURCE = (DATA / "walkthroughs" / f"{CHAT}.toml").read_text()


def answer(card, turn, day, is_right=True, hour=12):
    at = datetime(day.year, day.month, day.day, hour).timestamp()
    return Answer(card=card, turn=turn, at=at, typed="x", verdict="right" if is_right else "wrong")


def test_every_lesson_and_walkthrough_has_cards_and_each_kind_is_common():
    topics = {*read_course(DATA / "none").lessons, *read_catalogue(DATA / "none").sources}
    assert {entry.topic for entry in deck().values()} == topics and len(deck()) >= 300
    for kind in (TermCard, ReasonCard, SumCard):
        assert sum(isinstance(entry.card, kind) for entry in deck().values()) >= 60


@pytest.mark.parametrize(
    ("typed", "verdict"),
    [
        ("I think it's the Top P.", "right"),
        ("top_p (nucleus sampling)", "right"),
        ("top-k", "wrong"),
        ("nucleus sampeling", "unsure"),
        ("top-p or temperature", "unsure"),
        ("not top-p", "unsure"),
        ("beam search", "wrong"),
        ("?", "wrong"),
    ],
)
def test_a_term_is_right_only_if_it_is_all_that_was_said(typed, verdict):
    card = TermCard(ask="?", answer=".", accept=("top-p", "nucleus sampling"))
    assert mark_term(card, typed).verdict == verdict


def test_a_sum_may_show_its_working_and_one_that_cannot_be_read_is_not_marked():
    line = Line("KV cache", "", 26e9, "B")
    assert mark_sum(line, "130 kB x 200k = about 26 GB").verdict == "right"
    assert "times too low" in mark_sum(line, "26 MB").remark
    with pytest.raises(InvalidInput):
        mark_sum(line, "quite a lot")


@pytest.mark.parametrize(
    ("id", "typed", "verdicts"),
    [
        ("05-batching/static-waits", "it has to wait for the longest one in the batch to finish", {"right"}),
        ("03-kv-cache/why-keep", "because they don't change when more tokens arrive", {"right", "unsure"}),
        ("03-kv-cache/why-keep", "they never change", {"right", "unsure"}),
        ("03-kv-cache/why-keep", "because the GPU has plenty of memory", {"wrong", "unsure"}),
        ("03-kv-cache/why-keep", "a modern GPU has plenty of memory, and so there is room for it", {"wrong"}),
    ],
)
def test_a_reason_is_marked_by_its_meaning_and_a_terse_right_one_is_not_failed(bench, id, typed, verdicts):
    assert mark_reason(deck()[f"lesson-{id}"].card, typed, bench).verdict in verdicts


def test_gaps_grow_with_each_success_and_a_miss_brings_the_card_back_soon():
    answers = []
    days = [TODAY]
    for turn in range(4):
        answers.append(answer("a", turn, days[-1], hour=23 - 5 * turn))
        days.append(due_on(answers))
    gaps = [(later - earlier).days for earlier, later in itertools.pairwise(days)]
    assert gaps[0] >= 1 and all(later > 2 * earlier for earlier, later in itertools.pairwise(gaps))
    assert (due_on([*answers, answer("a", 4, days[-1], is_right=False)]) - days[-1]).days < gaps[1]
    assert due_on([answer("a", 0, TODAY, is_right=False)]) == TODAY + timedelta(1)


@seed(3)
@settings(max_examples=40, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 19), st.integers(0, 30), st.booleans()), max_size=40))
def test_a_card_is_queued_once_never_early_and_new_ones_come_last(past):
    cards = dict(itertools.islice(deck().items(), 20))
    answers = {}
    for number, days_ago, is_right in sorted(past, key=lambda one: -one[1]):
        given = answers.setdefault(id := list(cards)[number], [])
        given.append(answer(id, len(given), TODAY - timedelta(days_ago), is_right))
    queued = queue(cards, answers, {}, (), TODAY)
    assert sorted(queued) == sorted(id for id in cards if id not in answers or due_on(answers[id]) <= TODAY)
    is_new = [id not in answers for id in queued]
    assert is_new == sorted(is_new)


def test_new_cards_come_first_from_what_the_reader_has_studied():
    assert deck()[queue(deck(), {}, {}, (), TODAY)[0]].topic == "tokens"
    assert deck()[queue(deck(), {}, {}, {"paging"}, TODAY)[0]].topic == "paging"


def test_a_miss_brings_up_a_card_that_was_not_due_until_it_is_answered_again():
    id, entry = list(deck().items())[-1]
    known = [answer(id, 0, TODAY - timedelta(1))]
    missed = {id: Miss(entry, known[0].at + 60, (0, 1))}
    assert id not in queue(deck(), {id: known}, {}, (), TODAY)
    assert queue(deck(), {id: known}, missed, (), TODAY)[0] == id
    assert id not in queue(deck(), {id: [*known, answer(id, 1, TODAY)]}, missed, (), TODAY)


def test_a_card_made_from_a_follow_up_carries_the_question_that_it_leans_on():
    interview = Interview(new_attempt(CHAT, SOURCE, "review", step="deep_dives"), time.time())
    interview.answer("deep_dives")
    made = [miss.entry for id, miss in misses([interview.attempt]).items() if id not in deck()]
    questions = {interview.truth.fill(topic.question) for topic in interview.topics("deep_dives")}
    assert made and {entry.follows for entry in made} <= questions


def test_each_missed_point_has_a_card_and_a_ruling_takes_it_back():
    interview = Interview(new_attempt(CHAT, SOURCE, "review", step="failure"), time.time())
    assert misses([interview.attempt]) == {}
    interview.answer("failure")
    points = interview.walkthrough.failure.points
    cards = [miss.entry.card for miss in misses([interview.attempt]).values()]
    for point in points:
        filled = interview.truth.fill(point)
        assert any(point in card.points or card.answer.startswith(filled) for card in cards), point
        interview.rule("failure", point, made=True)
    assert misses([interview.attempt]) == {}


def test_a_mock_that_is_running_gives_nothing_away():
    interview = Interview(new_attempt(CHAT, SOURCE, "mock", 45), time.time())
    interview.answer("clarify")
    interview.answer("requirements")
    assert misses([interview.attempt]) == {}


@pytest.mark.parametrize("store", ["sqlite", "postgresql"])
def test_an_answer_counts_once_is_private_and_goes_with_its_tenant(tmp_path, request, store):
    url = request.getfixturevalue("postgres_server").new_database() if store == "postgresql" else None
    with Workbench(home=tmp_path, database_url=url) as bench:
        database = bench.instruments.database
        bench.instruments.caller("reader")
        history = History(database, "reader")
        first = answer("a", 0, TODAY, is_right=False)
        history.add(first)
        history.add(answer("a", 0, TODAY))
        history.close(first, ruling=True)
        history.close(first)
        ((stored,),) = history.all().values()
        assert (stored.verdict, stored.is_right, History(database, "other").all()) == ("wrong", True, {})
        bench.records.delete_tenant("reader")
        assert history.all() == {}
