"""A teacher's own polls, and the invitation to a class."""

import datetime
import urllib.parse
from concurrent.futures import ThreadPoolExecutor

import pytest
import segno
from apptest import opened, pages_in_process, press, shown, widget, words

from workbench import InvalidInput
from workbench.course.classroom.auth import classroom_passes
from workbench.course.classroom.hooks_view import ClassInSession
from workbench.course.classroom.in_session import shared_room
from workbench.course.classroom.polls import own_poll
from workbench.course.classroom.room import Room
from workbench.experiments.manifest import Prediction
from workbench.experiments.predictions import Predictions
from workbench.privacy.visitors import tenant_of
from workbench.ui.session import shared_bench, visitor

ADDRESS = "http://class.example:8501"


@pytest.fixture
def in_class(tmp_path, monkeypatch):
    """The visitor named "teacher" is the instructor."""
    monkeypatch.setattr(ClassInSession, "is_student", lambda _: visitor() != "teacher")
    with pages_in_process(WORKBENCH_HOME=tmp_path, WORKBENCH_CLASSROOM=1, WORKBENCH_CLASSROOM_URL=ADDRESS):
        yield


@pytest.mark.parametrize(
    ("question", "boxes", "right", "complaint"),
    [
        (" \n", ["a", "b"], None, "Write the question"),
        ("?" * 301, ["a", "b"], None, "at most 300"),
        ("Which?", ["a", " ", ""], None, "at least two"),
        ("Which?", list("abcdefg"), None, "at most 6"),
        ("Which?", ["a b", "", " a  b"], None, "A and C are the same"),
        ("Which?", ["a", "b" * 121], None, "B is too long"),
        ("Which?", ["a", "", "c"], "B", "B is marked as the right answer, but it is empty"),
    ],
)
def test_a_bad_poll_says_what_to_change(question, boxes, right, complaint):
    with pytest.raises(InvalidInput, match=complaint):
        own_poll(question, boxes, right)


def test_the_right_answer_keeps_its_letter_past_an_empty_box():
    poll = own_poll("Which?", ["1 Gb", "", "1 GB", "2 GB"], "C")
    assert (poll.prediction.options, poll.result) == (("1 Gb", "1 GB", "2 GB"), "1 GB")


def test_a_teachers_poll_goes_from_a_draft_to_the_csv_and_onto_nobodys_record(in_class):
    teacher = opened("classroom?lab=Polls", "teacher")
    assert "Write the question" in press(teacher, "Ask the class") and not shared_room().history.all()
    for label, text in {"Your question": "=<b>Which?</b>", "Option A": "vLLM", "Option C": "*that*"}.items():
        widget(teacher, "text_input", label).set_value(text).run()
    teacher.pills[0].set_value("C").run()

    teacher = opened("classroom?lab=Polls", "teacher")
    for _ in range(2):
        press(teacher, "Ask the class")
    assert len(shared_room().history.all()) == 1

    student = opened("classroom?lab=Polls", "student")
    assert "=&lt;b&gt;Which?" in shown(student) and "Ask the class" not in [b.label for b in student.button]
    assert {"vLLM", r"\*that\*"} <= {button.label for button in student.button}
    assert "the right answer" not in press(student, "vLLM")
    press(teacher, "Close the poll")
    assert "*that*||0 votes|the right answer" in words(student.run())
    assert Predictions(shared_bench().instruments.database, tenant_of("student")).all() == []
    day = datetime.date.fromtimestamp(shared_room().poll.at)
    assert shared_room().history.csv().decode("utf-8-sig").splitlines()[1:] == [
        f"1,'=<b>Which?</b>,vLLM,1,*that*,{day}",
        f"1,'=<b>Which?</b>,*that*,0,*that*,{day}",
    ]


def test_polls_outlive_a_restart_with_every_vote_and_no_name(in_class):
    room = Room(shared_bench())
    room.ask("batching", Prediction(question="Which wins?", options=("static", "continuous")))
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda seat: room.vote(room.poll, f"student {seat}", "continuous"), range(40)))
    room.settle("batching", "continuous")
    room.settle("another lab", "static")
    room.put(own_poll("Too fast?", ["Yes", "No"]))
    room.vote(room.poll, "student 1", "No")

    restarted = Room(shared_bench())
    counts = restarted.history.all()
    assert [(count.question, list(count.tally.items()), count.result) for count in counts] == [
        ("Which wins?", [("static", 0), ("continuous", 40)], "continuous"),
        ("Too fast?", [("Yes", 0), ("No", 1)], None),
    ]
    assert "student" not in repr(counts)
    assert restarted.poll is None and restarted.latest_poll_on("batching") is None
    assert "40 votes|the result" in words(opened("classroom?lab=Polls", "teacher"))


def test_deleting_the_earlier_polls_keeps_the_one_on_screen(in_class):
    for question in ("First?", "Second?", "Third?"):
        shared_room().put(own_poll(question, ["Yes", "No"]))
    press(opened("classroom?lab=Polls", "teacher"), "Delete the earlier polls")
    assert [count.question for count in shared_room().history.all()] == ["Third?"]


def test_the_qr_code_holds_the_students_link_and_the_page_never_the_instructors(in_class):
    codes = classroom_passes().codes
    page = urllib.parse.unquote(shown(opened("classroom", "teacher")))
    expected = segno.make_qr(f"{ADDRESS}/?join={codes['student']}", error="m").svg_inline()
    its_squares = expected.partition(' d="')[2].partition('"')[0]
    assert len(its_squares) > 500 and its_squares in page
    assert codes["instructor"] not in page


def test_with_no_class_the_teach_page_offers_the_lessons_and_names_a_broken_one(tmp_path):
    (tmp_path / "lessons").mkdir()
    (tmp_path / "lessons" / "mine.md").write_text("It has no title.")
    with pages_in_process(WORKBENCH_HOME=tmp_path):
        app = opened("classroom")
        assert "1. Tokens and sampling" in words(app) and "mine.md was left out" in words(app)
        assert "Present" in [button.label for button in app.button]
        assert "This needs a class" in words(opened("classroom?lab=Polls"))


def test_a_classes_records_are_not_offered_where_nobody_has_given_a_passcode(tmp_path):
    with pages_in_process(WORKBENCH_HOME=tmp_path):
        Room(shared_bench()).put(own_poll("Which is dearer?", ["Prefill", "Decode"]))
        app = opened("classroom?lab=Assignments")
        assert "This needs a class" in words(app)
        assert not {button.label for button in app.get("download_button")} & {"Marks as CSV", "Polls as CSV"}
