"""The placement quiz, one question at a time, and what came of it. Each answer is stored as it is given."""

from typing import Any

import streamlit as st

from workbench.charts.markup import Html, chip, tag
from workbench.core.formatting import counted
from workbench.course.plan.goal import Goal
from workbench.course.plan.goal_view import change, set_fields
from workbench.course.plan.material import Material
from workbench.course.plan.placement import (
    DO_NOT_KNOW,
    PlacementQuestion,
    answered_rightly,
    placement_questions,
)
from workbench.ui.memory import keeping
from workbench.ui.pieces import literal


def quiz(goal: Goal) -> None:
    names = list(placement_questions())
    name = next((name for name in names if name not in goal.answers), names[-1])
    number = names.index(name)
    question = placement_questions()[name]
    st.markdown(
        f"First, {len(names)} quick questions, so that your plan can leave out the lessons that you do not "
        "need. Please do not guess. If this is all new to you, skip the quiz: the lessons assume none of it.",
        width=820,
    )
    with st.container(border=True, key="prediction", width=820):
        st.progress(number / len(names), f"Question {number + 1} of {len(names)}")
        # The glossary's meanings are left off, since they would give answers away.
        st.html(tag("div", question.ask, class_="wb-question"))
        for place, option in enumerate([*question.options, DO_NOT_KNOW]):
            key = f"placement {name} {place}"
            st.button(literal(option), key, on_click=_answer, args=(name, option), width="stretch")
    with st.container(horizontal=True, gap="medium"):
        if number > 0:
            earlier = names[number - 1]
            st.button("Back", f"back to {earlier}", on_click=_take_back, args=(earlier,), type="tertiary")
        label = "Skip the rest" if number > 0 else "Skip the quiz"
        st.button(label, on_click=set_fields, kwargs={"is_taking_quiz": False}, type="tertiary")


def outcome(goal: Goal, material: Material) -> None:
    questions = placement_questions()
    answered = {name: question for name, question in questions.items() if name in goal.answers}
    if not answered:
        with st.container(horizontal=True, vertical_alignment="center"):
            st.caption(
                "A short quiz can take the lessons that you do not need out of this plan.", width="content"
            )
            st.button("Take the placement quiz", on_click=_begin, type="tertiary", icon=":material/quiz:")
        return
    skipped = [unit.lesson for name, unit in material.units.items() if name in material.skipped]
    score = f"{len(answered_rightly(goal.answers))} of {len(answered)} right"
    if len(answered) < len(questions):
        score += f" and {len(questions) - len(answered)} skipped"
    effect = f"skips {counted(len(skipped), 'lesson')}" if skipped else "keeps every lesson"
    with st.expander(f"Placement quiz: {score}, so your plan {effect}", **keeping("placement open", False)):
        st.button("Take the quiz again", on_click=_begin, icon=":material/quiz:")
        if skipped:
            links = [tag("li", tag("a", lesson.title, href=f"./{lesson.link}")) for lesson in skipped]
            st.html(
                tag("div", "Skipped, and still there if you want them:", tag("ul", *links), class_="wb-list")
            )
        st.caption("One right answer could be a guess, so it never skips a lesson by itself.")
        for name, question in answered.items():
            st.html(_marked(question, goal.answers[name]))


def _marked(question: PlacementQuestion, chosen: str) -> Html:
    if chosen == question.answer:
        mark = chip("right", "good")
    elif chosen == DO_NOT_KNOW:
        mark = chip("not known yet")
    else:
        mark = chip("missed", "caution")
    reason = tag("div", tag("b", f"{question.solution}. "), question.why, class_="wb-quiet")
    return tag("div", mark, " ", question.ask, reason)


def _begin() -> None:
    set_fields(answers={}, is_taking_quiz=True)


def _answer(name: str, option: str) -> None:
    def changes(goal: Goal) -> dict[str, Any]:
        if not goal.is_taking_quiz:  # it was ended in another tab
            return {}
        answers = goal.answers | {name: option}
        return {"answers": answers, "is_taking_quiz": bool(placement_questions().keys() - answers.keys())}

    change(changes)


def _take_back(name: str) -> None:
    change(lambda goal: {"answers": {other: said for other, said in goal.answers.items() if other != name}})
