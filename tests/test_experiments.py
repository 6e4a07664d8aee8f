"""Running, stopping and sharing experiments."""

import threading

import pytest

from workbench import Knobs, WorkbenchError
from workbench.experiments.runs import Inputs, Runs
from workbench.experiments.sharing import shared
from workbench.labs.background import experiment, pause, report

OWN = Inputs(Knobs())


@experiment
def scripted(result, ends=True):
    """It has its result at once, and ends when it is told to."""
    if result is None:
        raise WorkbenchError("It broke.")
    yield result
    if not ends:
        pause(60)


class Gated:
    """An experiment that counts its executions, and ends when the gate opens."""

    def __init__(self):
        self.gate = threading.Event()
        self.began = []
        self.cleaned_up = []

        @experiment
        def start(design):
            self.began.append(design)
            try:
                yield "half"
                while not self.gate.is_set():
                    pause(0.01)
                if design == "bad":
                    raise WorkbenchError("It broke.")
                yield f"all of {design}"
            finally:
                self.cleaned_up.append(design)

        self.start = start


def until_it_has_a_result(work):
    while work.latest is None and work.running:
        work.wait(0.01)


def test_a_function_gives_what_it_returns_and_a_generator_what_it_last_yielded():
    assert experiment(lambda: [1, 2])().result() == [1, 2]
    assert experiment(lambda: (n for n in (1, 2)))().result() == 2


def test_a_stop_unwinds_the_work_and_keeps_its_result_so_far():
    gated = Gated()
    work = gated.start("a")
    until_it_has_a_result(work)
    work.stop()
    assert gated.cleaned_up == ["a"]
    assert work.result() == "half"
    assert not work.succeeded


def test_work_that_catches_its_own_errors_still_stops():
    @experiment
    def stubborn():
        while True:
            try:
                report("Trying")
            except Exception:
                continue

    work = stubborn()
    work.stop()
    with pytest.raises(WorkbenchError, match="stopped before"):
        work.result()


def test_work_that_nobody_watches_stops():
    @experiment
    def endless():
        while True:
            pause(0.01)

    work = endless()
    work.unwatched_s = 0.05
    work.wait(30)
    assert work.ended and work.stopped_early


def test_ten_identical_runs_share_one_execution_and_another_design_gets_its_own():
    gated = Gated()
    students = [shared(gated.start, "a") for _ in range(10)]
    other = shared(gated.start, "b")
    gated.gate.set()
    assert {student.result() for student in students} == {"all of a"}
    assert other.result() == "all of b"
    assert sorted(gated.began) == ["a", "b"]

    shared(gated.start, "a").result()  # one that has ended is run again, since a rerun is a new measurement
    assert sorted(gated.began) == ["a", "a", "b"]


def test_a_shared_execution_goes_on_until_its_last_follower_stops():
    gated = Gated()
    first = shared(gated.start, "a")
    second = shared(gated.start, "a")
    until_it_has_a_result(second)
    first.stop()
    assert second.running and gated.cleaned_up == []
    second.stop()
    assert gated.cleaned_up == ["a"]


def test_a_shared_run_can_be_started_by_another():
    assert shared(lambda: shared(scripted, "inner")).result() == "inner"


def test_every_follower_learns_of_a_failure():
    gated = Gated()
    followers = [shared(gated.start, "bad") for _ in range(2)]
    gated.gate.set()
    for follower in followers:
        with pytest.raises(WorkbenchError, match="It broke"):
            follower.result()


def test_a_failed_or_stopped_run_leaves_the_last_good_result_with_its_inputs():
    runs = Runs()
    runs.open("a", lambda: scripted("good"), OWN)
    runs.slot("a").attempt.work.wait(5)
    runs.start("a", lambda: scripted(None), Inputs(Knobs(), "a file"))
    runs.slot("a").attempt.work.wait(5)
    assert runs.slot("a").attempt.work.failure
    assert runs.slot("a").good.inputs == OWN

    runs.start("a", lambda: scripted("partial", ends=False), OWN)
    runs.slot("a").stop()
    runs.open("a", lambda: pytest.fail("it began again by itself"), OWN)
    assert runs.slot("a").good.work.latest == "good"


def test_opening_a_tab_never_stops_a_run_that_was_asked_for():
    runs = Runs()
    runs.open("a", lambda: scripted("a", ends=False), OWN)
    runs.open("b", lambda: scripted("b", ends=False), OWN)
    assert (runs.slot("a").busy, runs.slot("b").busy) == (False, True)
    runs.open("a", lambda: scripted("a", ends=False), OWN)  # it only gave way, so it begins again
    assert runs.slot("a").busy
    runs.start("b", lambda: scripted("b", ends=False), OWN)
    runs.open("a", lambda: pytest.fail("it would stop the reader's own run"), OWN)
    assert runs.slot("b").busy
    runs.stop_all()


def test_a_second_click_leaves_the_run_alone_and_other_knobs_replace_it():
    runs = Runs()
    runs.start("a", lambda: scripted("a", ends=False), OWN)
    first = runs.slot("a").attempt.work
    runs.start("a", lambda: pytest.fail("it began again"), OWN)
    assert first.running
    runs.start("a", lambda: scripted("a"), Inputs(Knobs(max_tokens=3)))
    assert first.stopped_early
