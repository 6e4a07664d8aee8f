"""What a newcomer meets on the Playground: a name, few knobs, and a request that waits for no model."""

import asyncio
import gc
import subprocess
import sys
import threading

import pytest
from apptest import opened, pages_in_process, words
from support import BARE, eventually

from workbench import Workbench
from workbench.core.resources import ROOT
from workbench.core.trace import Decision, Loading
from workbench.experiments.recordings import read_recording
from workbench.labs.playground.chat import Chat
from workbench.labs.playground.examples import EXAMPLES, Example
from workbench.pipeline.stage import Stage
from workbench.ui import launching

SWITCH = "playground-all knobs"


class Loads(Stage):
    """It waits for a model in the requests whose numbers it is given."""

    name = "loads"

    def __init__(self, cold):
        self.cold = cold
        self.requests = 0
        self.loaded = threading.Event()
        self.loaded.set()

    def run(self, request):
        self.requests += 1
        if self.requests in self.cold:
            self.report_loading(request, "Loading the model")
            while not (self.loaded.wait(0.01) or request.stop.is_set()):
                pass
            self.report_loading(request, "")
        request.answer = iter(["Hello."])
        return Decision("done", "", outcome="generated")


def was_cold(reply):
    return any(isinstance(event, Loading) for event in reply.trace)


@pytest.mark.parametrize(
    ("cold", "requests", "shown_cold"),
    [((), 2, False), ((1,), 3, False), ((1, 3), 5, False), (range(99), 4, True)],
)
def test_an_example_that_waited_for_a_model_begins_again_but_not_for_ever(
    tmp_path, monkeypatch, cold, requests, shown_cold
):
    monkeypatch.setitem(EXAMPLES, "Twice", Example("", ("Hello", "Hello"), dict(BARE)))
    stage = Loads(cold)
    with Workbench(stages=[stage], home=tmp_path) as bench:
        chat = Chat(bench, "me", lambda knobs: "demo")
        chat.run_example("Twice", BARE)
        eventually(lambda: not chat.is_busy)
        assert [was_cold(turn.stream.result()) for turn in chat.turns] == [shown_cold] * 2
        assert stage.requests == requests


def test_a_typed_question_is_sent_once_and_the_recording_stands_in_for_a_cold_opening(tmp_path):
    recorded = read_recording(tmp_path, "chat").result
    assert not was_cold(recorded)

    stage = Loads((1, 2))
    stage.loaded.clear()
    with Workbench(stages=[stage], home=tmp_path) as bench:
        chat = Chat(bench, "me", lambda knobs: "demo")
        chat.open(BARE)
        eventually(lambda: chat.turns[0].is_warm_up)
        chat.give_up_opening(lambda: recorded)
        assert chat.stand_in is recorded and not chat.turns

        stage.loaded.set()
        (turn,) = chat.say("Why?", BARE)
        assert was_cold(turn.stream.result()) and stage.requests == 2


@pytest.mark.parametrize(("was_opened", "messages"), [(True, 3), (False, 1)])
def test_the_recording_is_history_only_if_it_stands_in_for_a_real_opening(tmp_path, was_opened, messages):
    stage = Loads((1,))
    stage.loaded.clear()
    with Workbench(stages=[stage], home=tmp_path) as bench:
        chat = Chat(bench, "me", lambda knobs: "demo")
        if was_opened:
            chat.open(BARE)
            eventually(lambda: chat.turns[0].is_warm_up)
        chat.give_up_opening(lambda: read_recording(tmp_path, "chat").result)
        stage.loaded.set()
        (turn,) = chat.say("Why?", BARE)
        assert len(turn.messages) == messages


@pytest.fixture(scope="module")
def offline_student(tmp_path_factory):
    home = tmp_path_factory.mktemp("offline")
    with pages_in_process(WORKBENCH_HOME=home, HF_HUB_CACHE=home, HF_HUB_OFFLINE=1, WORKBENCH_CLASSROOM=1):
        yield


def has_all_knobs(app):
    return any(one.key == "playground-top_k" for one in app.sidebar.slider)


def test_the_page_is_named_and_its_other_knobs_are_behind_a_switch_that_outlives_a_reload(offline_student):
    app = opened("playground?cache=false", "newcomer")
    assert "LLM serving workbench" in words(app) and not has_all_knobs(app)
    assert has_all_knobs(app.toggle(SWITCH).set_value(True).run())
    assert has_all_knobs(opened("playground?cache=false", "newcomer"))


def test_a_link_to_a_hidden_knob_turns_the_switch_on_but_a_reload_does_not(offline_student):
    app = opened("playground?top_k=5", "linked")
    assert has_all_knobs(app)
    app.toggle(SWITCH).set_value(False).run()
    reloaded = opened("playground?top_k=5", "linked")
    assert not has_all_knobs(reloaded) and "1 hidden knob changed" in words(reloaded)
    assert has_all_knobs(opened("playground?top_k=6", "linked"))


# Each costs tens or hundreds of milliseconds, and the first page needs none of them.
HEAVY = {"numpy", "pandas", "pyarrow", "sqlalchemy", "alembic", "fastapi", "faiss", "jinja2", "jsonschema"}
HEAVY |= {"httpx2", "phonenumbers", "tokenizers", "torch", "transformers", "workbench.bench"}
UNTIL_THE_FIRST_PAINT = """
import os, sys
import workbench.cli.main, app
from streamlit.testing.v1 import AppTest
from workbench.ui import launching

def painted():
    print(*sys.modules, flush=True)
    os._exit(0)

print(*sys.modules)
launching.wait_for_first_paint = painted
app.st.page_link = lambda *arguments, **options: None
AppTest.from_file(os.path.abspath("pages/playground.py"), default_timeout=120).run()
"""


def test_the_server_listens_before_any_page_is_imported_and_paints_before_anything_heavy(monkeypatch):
    monkeypatch.delenv("WORKBENCH_CLASSROOM", raising=False)  # a class needs the database for its first page
    command = [sys.executable, "-c", UNTIL_THE_FIRST_PAINT]
    printed = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    listening, painted = (set(line.split()) for line in printed.splitlines())
    assert not listening & {"workbench.ui.frame", "workbench.pipeline.request", "markdown_it"}
    assert "workbench.labs.playground.message_view" in painted
    assert painted & HEAVY == set()


def test_the_first_page_waits_for_the_browser_and_the_collector_is_back_on(monkeypatch):
    monkeypatch.setattr(launching, "_LONGEST_PAINT_S", 60)
    monkeypatch.setattr(gc, "freeze", lambda: None)
    usual_interval_s = sys.getswitchinterval()
    gc.disable()
    launching.begin(["json"])
    launching.wait_for_imports()
    assert gc.isenabled() and sys.getswitchinterval() == pytest.approx(usual_interval_s, rel=0.01)

    page = threading.Thread(target=launching.wait_for_first_paint)
    page.start()
    page.join(0.1)
    assert page.is_alive()
    asyncio.run(launching.note_paint(None))
    eventually(lambda: not page.is_alive())
