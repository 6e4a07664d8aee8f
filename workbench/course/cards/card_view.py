"""One card on the page: its question, and then its mark and its answer."""

import time
from collections.abc import Mapping
from datetime import date
from typing import NamedTuple

import streamlit as st

from workbench.charts.markup import Tone, callout, chip, tag
from workbench.core.errors import InvalidInput, WorkbenchError
from workbench.core.formatting import quantity
from workbench.course.cards.card import Card, ReasonCard, SumCard, TermCard
from workbench.course.cards.deck import Entry
from workbench.course.cards.history import MAX_ANSWER_CHARACTERS, Answer, History
from workbench.course.cards.marking import Marked, mark_reason, mark_sum, mark_term
from workbench.course.cards.schedule import due_on
from workbench.experiments.warm_up import not_loaded
from workbench.ui.session import open_visitors_account, shared_bench, visitors_tenant

_HOW_TO_ANSWER = {TermCard: "The term", ReasonCard: "One sentence", SumCard: "A rough figure, with its unit"}
_HEADINGS: dict[str, tuple[str, Tone]] = {
    "right": ("Right.", "good"),
    "wrong": ("Not this time.", "caution"),
    "unsure": ("You decide.", ""),
}


class Topic(NamedTuple):
    title: str
    link: str


def _heading(entry: Entry, topics: Mapping[str, Topic], why: str = "") -> None:
    topic = topics.get(entry.topic)
    about = tag("a", topic.title, href=f"./{topic.link}", target="_blank") if topic else None
    st.html(tag("div", chip(why) if why else None, " ", about, class_="wb-quiet"))
    if entry.follows:
        st.html(tag("div", f"It follows on from: “{entry.follows}”", class_="wb-quiet"))


def _asked(card: Card, turn: int) -> str:
    return card.deal(visitors_tenant(), turn).ask if isinstance(card, SumCard) else card.ask


def question(
    history: History, id: str, turn: int, entry: Entry, topics: Mapping[str, Topic], why: str
) -> None:
    card = entry.card
    _heading(entry, topics, why)
    st.html(tag("p", _asked(card, turn), class_="wb-ask"))
    with st.form(f"card {id} {turn}", border=False):
        typed = st.text_input(
            "Your answer",
            key=f"recall-{id}-{turn}",
            max_chars=MAX_ANSWER_CHARACTERS,
            placeholder=_HOW_TO_ANSWER[type(card)],
            label_visibility="collapsed",
            autocomplete="off",
        ).strip()
        with st.container(horizontal=True):
            is_sent = st.form_submit_button("Check", type="primary", width="stretch")
            has_given_up = st.form_submit_button("I don't know", width="stretch")
    if is_sent and not typed:
        st.html(callout("Type an answer first.", "Trying to recall it is what makes it stay."))
    elif is_sent or has_given_up:
        try:
            marked = _mark(card, turn, typed) if is_sent else Marked("wrong")
        except InvalidInput as error:
            st.html(callout("That could not be read.", str(error), "caution"))
            return
        open_visitors_account()
        history.add(Answer(card=id, turn=turn, at=time.time(), typed=typed, **marked._asdict()))
        st.rerun()


def _mark(card: Card, turn: int, typed: str) -> Marked:
    if isinstance(card, TermCard):
        return mark_term(card, typed)
    if isinstance(card, SumCard):
        return mark_sum(card.deal(visitors_tenant(), turn).line, typed)
    is_loading = not_loaded(shared_bench(), ["marker"])
    with st.spinner("Loading the marker, which happens once." if is_loading else "Marking."):
        try:
            return mark_reason(card, typed, shared_bench())
        except WorkbenchError as error:
            return Marked("unsure", f"The marker could not run. {error}")


def result(history: History, given: list[Answer], entry: Entry, topics: Mapping[str, Topic]) -> None:
    answer = given[-1]
    card = entry.card
    _heading(entry, topics)
    st.html(tag("p", _asked(card, answer.turn), class_="wb-ask"))
    if answer.typed:
        st.html(tag("div", answer.typed, class_="wb-quote"))
        title, tone = _HEADINGS[answer.verdict]
        st.html(callout(title, answer.remark, tone))
    if isinstance(card, SumCard):
        _, text, line = card.deal(visitors_tenant(), answer.turn)
        st.html(tag("p", f"{line.formula} = ", tag("b", quantity(line.value, line.unit)), ". ", text))
    else:
        st.html(tag("p", card.answer))

    rulings: dict[str, bool | None] = {"Next card": None}
    if answer.verdict == "unsure":
        rulings = {"I had it": True, "I missed it": False}
    elif answer.typed:
        rulings |= {"I was wrong": False} if answer.is_right else {"I was right": True}
    with st.container(horizontal=True):
        for label, ruling in rulings.items():
            st.button(
                label,
                f"{label} {answer.card} {answer.turn}",
                on_click=history.close,
                args=(answer, ruling),
                type="primary" if ruling is None else "secondary",
                width="stretch",
            )
    if answer.verdict != "unsure":
        st.caption(f"It comes back {when(due_on(given))}.")


def when(day: date) -> str:
    days = (day - date.today()).days
    if days <= 1:
        return "tomorrow" if days == 1 else "today"
    return f"in {days} days"
