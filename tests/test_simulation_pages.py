"""Pages that simulate: their runs are shared, can be stopped, outlast a reload, and know what made them."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from apptest import opened, press, shown
from support import eventually

from workbench.course import simulator
from workbench.course.drills.catalogue import catalogue
from workbench.course.drills.incident import drill_of
from workbench.experiments import runs, sharing
from workbench.experiments.predictions import Predictions
from workbench.experiments.running import Experiment
from workbench.labs.cluster import comparison as cluster
from workbench.labs.cluster import designs_view, turn_on_the_simulator
from workbench.sim.cluster.knobs import ClusterKnobs
from workbench.sim.cluster.workloads import Arrival
from workbench.store.schema import predictions
from workbench.ui import live, session
from workbench.ui.uploads import File

SMALL_CLUSTER = "cluster?scenario=Dead node&rate=1&minutes=1"
SMALL_PLAN = "planner?model=llama-3.1-8b&rate=5&output=50&gpu_types=h100-80gb"

pytestmark = pytest.mark.usefixtures("offline_pages")


@pytest.fixture
def simulations(monkeypatch):
    """The knobs of each simulation that is really run."""
    ran = []
    play = cluster.play

    def counting(knobs, *arguments):
        ran.append(knobs)
        return play(knobs, *arguments)

    monkeypatch.setattr(cluster, "play", counting)
    return ran


@pytest.fixture(autouse=True)
def no_wait_for_quick_runs(monkeypatch):
    monkeypatch.setattr("workbench.ui.simulations._QUICK_S", 0.05)


def at_rest(app):
    """Redraw, as the page's own timer would, until nothing is running."""
    deadline = time.monotonic() + 120
    while "Running." in shown(app):
        assert time.monotonic() < deadline
        time.sleep(0.2)
        app.run()
    return shown(app)


def labels(app):
    return [button.label for button in app.button if not button.disabled]


def followers():
    return sum(execution.followers for execution in sharing._executions)


def test_ten_students_with_one_design_wait_for_one_simulation(simulations):
    design = ClusterKnobs(rate=1.01, minutes=1)
    with ThreadPoolExecutor(10) as students:
        with turn_on_the_simulator():  # so that all have asked before any has an answer
            asked = [students.submit(simulator.simulated, design) for _ in range(10)]
            eventually(lambda: followers() == 10)
        results = [one.result() for one in asked]
    assert simulator.simulated(design) is results[0]
    assert simulations == [design]
    assert all(result is results[0] for result in results)


def test_one_students_stop_ends_nothing_for_another_and_the_last_stop_ends_the_simulation(simulations):
    kept_on = ClusterKnobs(rate=1.02, minutes=1)
    given_up = ClusterKnobs(rate=1.03, minutes=1)
    with turn_on_the_simulator():
        leaving = Experiment(lambda: simulator.simulated(kept_on))
        staying = Experiment(lambda: simulator.simulated(kept_on))
        alone = Experiment(lambda: simulator.simulated(given_up))
        eventually(lambda: followers() == 3)
        leaving.stop()
        alone.stop()
    assert staying.result().knobs == kept_on
    assert simulations == [kept_on]
    assert simulator.simulated(given_up).visits  # a run that was stopped leaves nothing in the cache


def test_a_trace_marks_no_prediction_about_the_scenarios_own_traffic(visitor, monkeypatch):
    trace = File("one.csv", [Arrival(0, 50, 5)])
    with turn_on_the_simulator():  # so that the prediction is made, and has no result yet
        app = opened(SMALL_CLUSTER, visitor)
        press(app, "Under 50%")
        press(app, "Stop")
    with monkeypatch.context() as patch:
        patch.setattr(designs_view, "_own_traffic", lambda: trace)
        app.run()
        assert "1 generated" in at_rest(app)
        assert not is_marked()

    # While the scenario's own run waits, the trace's result is labelled, and still marks nothing.
    with turn_on_the_simulator():
        assert "made with the trace one.csv" in shown(app.run())
        assert "Run again" not in labels(app)
        press(app, "Stop")
        assert not is_marked()
    press(app, "Run again")
    assert "An earlier run" not in at_rest(app)
    assert is_marked()


def is_marked():
    """Whether the latest prediction has a result on its reader's record."""
    database = session.shared_bench().instruments.database
    with database.read() as connection:
        latest = connection.execute(predictions.select().order_by(predictions.c.at.desc())).first()
    return Predictions(database, latest.tenant).all()[0].result is not None


def test_an_edited_gpu_marks_no_prediction_about_the_one_in_the_sidebar(visitor, monkeypatch):
    def with_slow_memory(rows, **options):
        return [row | {"memory_gb_per_s": 10} if "memory_gb_per_s" in row else row for row in rows]

    with monkeypatch.context() as patch:
        patch.setattr("streamlit.data_editor", with_slow_memory)
        app = opened("estimator?lab=One replica", visitor)
        assert "The largest part of a step is" in press(app, "Arithmetic")
        assert not is_marked()
    press(app, "Undo my edits")
    assert is_marked()


def test_a_result_of_other_knobs_is_labelled_with_them(visitor):
    app = opened(SMALL_CLUSTER, visitor)
    press(app, "Skip")
    at_rest(app)
    with turn_on_the_simulator():
        app = opened(SMALL_CLUSTER.replace("minutes=1", "minutes=2"), visitor)
        assert "An earlier run</b> made with Length 1 in A" in shown(app)
        assert "Stopped." in press(app, "Stop")


def test_a_confirmation_outlasts_a_change_of_tab_and_a_reload(visitor, monkeypatch):
    monkeypatch.setattr(live, "UNWATCHED_S", 0)  # any look away is a long one
    monkeypatch.setattr(runs, "UNWATCHED_S", 0)
    app = opened(SMALL_PLAN, visitor)
    press(app, "Skip")
    with turn_on_the_simulator():
        assert "Running." in press(app, "Confirm in the simulator")
        assert "Confirm in the simulator" not in labels(app)
        shown(opened("planner?lab=DeepSeek's day", visitor))
        time.sleep(0.3)
    assert "Confirmed." in at_rest(opened(SMALL_PLAN, visitor))

    other_plan = opened(SMALL_PLAN.replace("rate=5", "rate=6"), visitor)
    assert "An earlier run</b> made with" in shown(other_plan)
    with turn_on_the_simulator():
        press(other_plan, "Confirm in the simulator")
        assert "Confirmed." not in press(other_plan, "Stop")
    assert "Confirm in the simulator" in labels(other_plan)


def test_a_drill_can_be_stopped_and_a_fix_that_is_stopped_is_not_recorded(visitor):
    case = 424_242
    drill = catalogue().drills[drill_of(case)]
    with turn_on_the_simulator():
        app = opened(f"drills?case={case}", visitor)
        assert "Stopped." in press(app, "Stop")
    press(app, "Run again")
    assert f"Incident {case}." in at_rest(app)
    app.selectbox(f"cause {case}").select(drill_of(case)).run()
    press(app, "Name the cause")
    app.selectbox(f"fix {case}").select(drill.fix).run()
    with turn_on_the_simulator():
        assert "Running." in press(app, "Apply the fix")
        assert "Cost per hour" not in press(app, "Stop")
    press(app, "Apply the fix")
    assert "Your mark is 100%" in at_rest(app)


def test_a_drawing_is_run_and_marked_in_the_background(visitor):
    app = opened("interview?question=07-conversation-safety&review=twist", visitor)
    press(app, "Review: Twist")
    with turn_on_the_simulator():
        assert "Running." in press(app, "Run it")
        assert "Running." not in press(app, "Stop")
        assert "Running." in press(app, "Show the answer")
        press(app, "Stop")
    assert "Show the answer" in labels(app)  # the step is still open

    press(app, "Run it")
    assert "Within the SLO" in at_rest(app)
    assert "Within the SLO" in at_rest(app.run())  # which is then stored
    press(app, "Show the answer")
    at_rest(app)
    assert "Next: Report" in labels(app)


@pytest.mark.parametrize("runs_out", [True, False])
def test_a_mock_that_is_ended_or_runs_out_is_marked_and_opens_its_report(visitor, monkeypatch, runs_out):
    app = opened("interview", visitor)
    press(app, "Mock, 45 minutes")
    if runs_out:
        monkeypatch.setattr(time, "time", lambda now=time.time: now() + 46 * 60)
        app.run()
    else:
        press(app, "End it, and show the answers")
    assert "your drawing, run by the simulator" in at_rest(app)
