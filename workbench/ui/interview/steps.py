"""The steps in which the reader asks, estimates and talks. Each hides its answer until they have acted."""

import streamlit as st

from workbench.charts import interview as charts
from workbench.charts.markup import callout, tag
from workbench.study.interview.hints import hints
from workbench.study.interview.interview import MAX_NOTE_CHARACTERS, Interview
from workbench.study.interview.walkthrough import Discussion
from workbench.study.warm_up import not_loaded
from workbench.ui.interview.sitting import Sitting
from workbench.ui.live import warm
from workbench.ui.pieces import escaped
from workbench.ui.session import shared_bench

_EXAMPLES = {"B": "40 GB", "$": "$5k", "s": "25 ms", "days": "30", "FLOPs": "6e23"}


def clarify(sitting: Sitting, step: str) -> None:
    interview, asked = sitting.interview, sitting.attempt.asked
    questions, revealed = sitting.walkthrough.clarify.questions, interview.is_revealed(step)
    left, right = st.columns([3, 2], gap="medium")
    for text in interview.questions:
        if text in asked or (revealed and questions[text].matters):
            reply = sitting.fill(questions[text].reply)
            left.html(
                charts.exchange(
                    text, reply, asked=text in asked, matters=questions[text].matters or not revealed
                )
            )
        elif interview.is_open(step):
            left.button(
                escaped(text),
                on_click=sitting.do,
                args=(Interview.ask, text),
                disabled=not interview.questions_left,
                width="stretch",
                wrap=True,
            )
    right.html(charts.numbers(interview, with_truth=revealed))
    if interview.is_open(step):
        right.caption(
            f"You have time for {interview.questions_left} more. What you do not ask stays assumed."
        )


def estimate(sitting: Sitting, step: str) -> None:
    interview, part = sitting.interview, sitting.walkthrough.estimate
    if interview.is_revealed(step):
        st.html(charts.estimates(interview.estimates))
        if interview.known.knobs != interview.truth.knobs:
            st.caption(
                "Checked against what you knew. The answer below also has the numbers that you did not ask "
                "for."
            )
        return
    left, right = st.columns([3, 2], gap="medium")
    for name, checked in zip(part.ask, interview.estimates, strict=True):
        line = checked.line
        left.text_input(
            line.title if line.unit in ("", *_EXAMPLES) else f"{line.title} ({line.unit})",
            sitting.attempt.guesses.get(name, ""),
            placeholder=f"such as {_EXAMPLES.get(line.unit, '1.2k or 3 million')}",
            disabled=not interview.is_open(step),
            **sitting.saving(Interview.guess, name, sitting.key(name)),
        )
        if checked.problem:
            left.html(callout("Not read.", checked.problem, "alarm"))
    right.html(charts.numbers(interview, given=part.given))
    right.caption("Within a quarter earns the mark, and within a factor of two earns half.")


def discuss(sitting: Sitting, step: str) -> None:
    interview, notes = sitting.interview, sitting.attempt.notes.get(step, "")
    part = sitting.walkthrough.step(step)
    assert isinstance(part, Discussion)
    if not interview.is_revealed(step):
        st.text_area(
            "Say your answer aloud, and note its main points here",
            notes,
            height=260,
            max_chars=MAX_NOTE_CHARACTERS,
            disabled=not interview.is_open(step),
            **sitting.saving(Interview.write, step, sitting.key(step, "notes")),
        )
        return
    left, right = st.columns([3, 2], gap="medium")
    with right:
        st.html(tag("div", tag("b", "Your notes"), tag("div", notes or "None.", class_="wb-quote")))
        hinted = _hints(notes, {point: sitting.fill(why) for point, why in part.points.items()})
        if hinted:
            st.caption("A hint is only the sentence nearest in topic, and may say the opposite. You decide.")
            st.button(
                "Tick the hinted points", on_click=_tick, args=(sitting, step, dict.fromkeys(hinted, True))
            )
    left.caption("Tick the points that you made.")
    for point, why in part.points.items():
        st.session_state[key := sitting.key(step, point)] = point in sitting.attempt.covered.get(step, ())
        left.checkbox(
            escaped(f"**{sitting.fill(point)}** {sitting.fill(why)}"),
            key=key,
            on_change=lambda point=point, key=key: _tick(sitting, step, {point: st.session_state[key]}),
            width="stretch",
            wrap=True,
        )
        if point in hinted:
            left.html(tag("div", f"Hint: you wrote “{hinted[point][:200]}”", class_="wb-quiet wb-hint"))


def _tick(sitting: Sitting, step: str, changes: dict[str, bool]) -> None:
    for point, made in changes.items():
        sitting.do(Interview.tick, step, point, made)


def _hints(notes: str, points: dict[str, str]) -> dict[str, str]:
    """The rubric works without them, so nothing waits for the embedder."""
    if not notes.strip():
        return {}
    if not_loaded(shared_bench(), ["embedder"]):
        st.caption("Hints appear once the embedding model has loaded.")
    return hints(notes, points, shared_bench().internals.parts.models.embedder) if warm("embedder") else {}
