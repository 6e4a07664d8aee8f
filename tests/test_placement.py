"""The placement quiz, and the lessons, reading and labs in a study plan."""

import itertools
from datetime import date, timedelta
from typing import get_args

import pytest
from apptest import opened, pages_in_process, press, widget, words
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from workbench.core.resources import DATA
from workbench.course.learn.catalogue import read_course
from workbench.course.learn.progress import SHOW_ME, LessonProgress
from workbench.course.plan.goal import Goal, Level, current_goal, read_goal, save_goal
from workbench.course.plan.material import Material, read_material
from workbench.course.plan.placement import DO_NOT_KNOW, lessons_to_skip, placement_questions
from workbench.course.plan.results import Results
from workbench.course.plan.schedule import make_plan
from workbench.privacy.visitors import tenant_of
from workbench.ui.pieces import literal
from workbench.ui.session import shared_bench

TODAY = date.today()
QUESTIONS = placement_questions()
RIGHT = {name: question.answer for name, question in QUESTIONS.items()}
COURSE = read_course(DATA / "no home")
NAMES = list(COURSE.lessons)


@pytest.fixture(scope="module")
def everything(tmp_path_factory):
    return read_material(tmp_path_factory.mktemp("home"), COURSE)


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    with pages_in_process(WORKBENCH_HOME=tmp_path_factory.mktemp("plan")):
        yield shared_bench().instruments.database


def in_order(plan):
    return [task for tasks in plan.days.values() for task in tasks if task.kind != "Cards"]


def test_every_right_answer_skips_what_the_quiz_names_and_each_foundation_is_asked_twice():
    named = [lesson for question in QUESTIONS.values() for lesson in question.lessons]
    assert lessons_to_skip(RIGHT) == set(named) <= set(NAMES)
    assert all(named.count(foundation) >= 2 for foundation in NAMES[:5])
    assert len({question.options.index(question.answer) for question in QUESTIONS.values()}) == 4


@pytest.mark.parametrize("name", QUESTIONS)
def test_one_lucky_guess_skips_nothing_and_one_miss_keeps_its_lessons(name):
    assert lessons_to_skip({name: RIGHT[name]}) == set()
    kept = lessons_to_skip(RIGHT) - lessons_to_skip(RIGHT | {name: DO_NOT_KNOW})
    assert kept == set(QUESTIONS[name].lessons)


@seed(29)
@settings(max_examples=60, deadline=None)
@given(
    days=st.integers(-2, 8) | st.integers(8, 120),
    level=st.sampled_from(get_args(Level)),
    minutes=st.integers(45, 480),
    skipped=st.sets(st.sampled_from(NAMES)),
    finished=st.sets(st.sampled_from(NAMES)),
    data=st.data(),
)
def test_nothing_is_planned_before_what_it_needs(everything, days, level, minutes, skipped, finished, data):
    yesterday = TODAY - timedelta(1)
    ticked = dict.fromkeys(data.draw(st.sets(st.sampled_from(sorted(everything.extras)))), yesterday)
    goal = Goal(interview_on=TODAY + timedelta(days), level=level, minutes_a_day=minutes, ticked=ticked)
    material = Material(everything.titles, everything.reading, everything.units, skipped)
    plan = make_plan(goal, Results([], [], dict.fromkeys(finished, yesterday)), material, TODAY)
    planned = in_order(plan)
    links = [task.link for task in planned]

    assert all(sum(task.minutes for task in tasks) <= minutes for tasks in plan.days.values())
    assert min(plan.days) == TODAY and max(plan.days) <= max(TODAY, goal.interview_on - timedelta(1))
    assert days < 90 or not plan.left_out
    if days >= 3 or minutes >= 105:
        assert sum(task.minutes for task in planned if task.kind == "Walkthrough") >= 60
        assert planned[-1].kind == "Mock"

    # The lessons that are still needed are all accounted for, in order, and come before any interview.
    needed = [COURSE.lessons[name].link for name in NAMES if name not in skipped | finished]
    assert [task.link for task in (*planned, *plan.left_out) if task.kind == "Lesson"] == needed
    practice = itertools.dropwhile(lambda task: task.kind in ("Lesson", "Reading", "Lab"), planned)
    assert not {task.kind for task in practice} & {"Lesson", "Lab"}

    extras = [task.link for task in (*planned, *plan.left_out) if task.kind in ("Reading", "Lab")]
    assert len(extras) == len(set(extras)) and not ticked.keys() & extras
    for name in set(NAMES) - skipped:
        assert {task.link for task in material.units[name].extras} <= {*extras, *ticked}
    for name, reading in material.reading.items():
        if (walkthrough := f"interview?question={name}") in links:
            after = links[links.index(walkthrough) :]
            assert not {task.link for task in reading} & set(after)


def test_the_plan_that_a_newcomer_first_sees_fits(everything, database):
    plan = make_plan(current_goal(database, "newcomer", TODAY), Results([], []), everything, TODAY)
    assert not plan.left_out and in_order(plan)[0].link == "learn?lesson=tokens"
    assert {task.kind for task in in_order(plan)} == {
        "Lesson",
        "Reading",
        "Lab",
        "Walkthrough",
        "Coding",
        "Design review",
        "Drill",
        "Mock",
    }


@pytest.mark.parametrize("days", [4, 14, 60])
def test_finishing_todays_work_does_not_bring_on_tomorrows(everything, days):
    goal = Goal(interview_on=TODAY + timedelta(days))
    todays = {task.link for task in make_plan(goal, Results([], []), everything, TODAY).days[TODAY]}
    lessons = {name: TODAY for name in NAMES if COURSE.lessons[name].link in todays}
    goal.ticked = dict.fromkeys(todays & everything.extras.keys(), TODAY)
    left = make_plan(goal, Results([], [], lessons), everything, TODAY).days.get(TODAY, [])
    assert lessons and {task.kind for task in left} <= {"Cards"}


def test_the_quiz_survives_a_reload_shortens_the_plan_and_can_be_taken_again(database):
    app = opened("plan", "reader")
    for name in list(QUESTIONS)[:2]:
        press(app, literal(RIGHT[name]))
    press(app, literal(DO_NOT_KNOW))
    press(app, "Back")
    app = opened("plan", "reader")
    assert list(QUESTIONS.values())[2].ask in words(app)
    for _ in range(len(QUESTIONS) - 2):
        press(app, literal(DO_NOT_KNOW))
    assert f"0 of {len(NAMES) - 1}done, and 1 skipped" in words(app)
    assert f"Lesson {COURSE.lessons[NAMES[1]].title}" in words(app) and "This plan assumes" in words(app)

    press(app, "Take the quiz again")
    press(app, "Skip the quiz")
    assert f"Lesson {COURSE.lessons[NAMES[0]].title}" in words(app)


def test_an_older_goal_opens_on_its_plan_which_follows_lessons_and_ticks(database):
    tenant = tenant_of("earlier")
    save_goal(database, tenant, Goal.model_validate_json(f'{{"interview_on": "{TODAY + timedelta(20)}"}}'))
    first = COURSE.lessons[NAMES[0]]
    app = opened("plan", "earlier")
    assert f"Lesson {first.title}" in words(app) and "This plan assumes" not in words(app)

    for question in first.questions:
        LessonProgress(database, tenant).answer(first, question, SHOW_ME)
    press(app, "I have read it")
    link = f"handbook?article={first.about.articles[0]}"
    assert read_goal(database, tenant).ticked == {link: TODAY}
    assert f"Lesson {first.title}" not in words(app) and f"1 of {len(NAMES)}done" in words(app)
    assert f"tick {link}" not in [button.key for button in app.button]

    widget(app, "slider", "Minutes of study").set_value(60).run()
    assert read_goal(database, tenant).ticked == {link: TODAY}


def test_prepare_offers_a_question_at_once_and_a_skipped_question_is_not_called_wrong(database, monkeypatch):
    linked = []
    monkeypatch.setattr("streamlit.page_link", lambda page, **options: linked.append(page))
    app = opened("plan", "in a hurry")
    assert "pages/interview.py" in linked
    press(app, literal(RIGHT[next(iter(QUESTIONS))]))
    press(app, "Skip the rest")
    labels = [block.label for block in (*app.expander, *app.status)]
    assert any(f"1 of 1 right and {len(QUESTIONS) - 1} skipped" in label for label in labels)
