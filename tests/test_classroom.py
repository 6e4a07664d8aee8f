"""A class on the real app: its door, each student's privacy, and what is the instructor's."""

import re
import sys

import httpx2
import pytest
from browser import at_rest, click, say, serving, settled, stage
from playwright.sync_api import expect
from streamlit.testing.v1 import AppTest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from workbench import InvalidInput, Knobs
from workbench.resources import ROOT
from workbench.study.classroom.passes import Passes, change_codes
from workbench.study.classroom.room import check_house_rules
from workbench.study.rules import RULES
from workbench.ui import door, session

BARE = "rag=false&screen_input=false&screen_output=false&semantic_cache=false&model=small&max_tokens=4"


@pytest.fixture(scope="module")
def room(tiny_folder, tmp_path_factory):
    home = tmp_path_factory.mktemp("class")
    command = [sys.executable, "-m", "workbench", "app", "--classroom", "--no-browser", "--host", "127.0.0.1"]
    with serving(
        [*command, "--port"], ROOT, WORKBENCH_HOME=str(home), WORKBENCH_SMALL_MODEL=str(tiny_folder)
    ) as (url, _):
        yield url, Passes(home).codes


def test_nothing_is_served_without_a_pass(room):
    url, codes = room
    assert {
        httpx2.get(url + path).status_code for path in ("/", "/rag", "/_stcore/host-config", "/v1/models")
    } == {401}
    assert httpx2.get(url, cookies={door.PASS_COOKIE: "instructor"}).status_code == 401
    with pytest.raises(InvalidStatus):
        connect(f"{url.replace('http', 'ws')}/_stcore/stream")

    with httpx2.Client(base_url=url) as student:
        joined = student.get(f"/batching?rate=9&join={codes['student'].lower()}")
        assert joined.headers["location"] == "/batching?rate=9"
        assert [student.get(path).status_code for path in ("/", "/metrics", "/v1/models")] == [200, 403, 401]
    for role, status in (("student", 403), ("instructor", 200)):
        assert (
            httpx2.get(f"{url}/metrics", headers={"authorization": f"Bearer {codes[role]}"}).status_code
            == status
        )


def test_students_keep_apart_and_the_instructor_sees_their_traffic_without_its_text(room, browser):
    url, codes = room

    def ask_as_a_newcomer():
        expect(page.locator(".wb-recorded")).to_contain_text("Recorded on")
        at_rest(page)
        say(page, "My marmalade recipe?")
        expect(stage(page, "generate")).to_contain_text("4 tokens")
        settled(page)
        expect(stage(page, "cache")).to_contain_text("miss")

    with browser.new_page() as page:
        page.goto(f"{url}/?{BARE}&rate_limit=false")
        page.get_by_label("Passcode").fill(codes["student"])
        click(page, "Join")
        expect(page.get_by_text("only the instructor may set Rate limit")).to_be_visible()
        ask_as_a_newcomer()
        page.goto(f"{url}/interview")
        click(page, "Start, guided")
        expect(page).to_have_url(re.compile("attempt="))

        page.context.clear_cookies()
        page.goto(f"{page.url}&join={codes['student']}")
        expect(page.get_by_text("That attempt is not here.")).to_be_visible()
        page.goto(f"{url}/?{BARE}")
        ask_as_a_newcomer()
        click(page, "Ask again")
        expect(stage(page, "cache")).to_contain_text("exact hit")

        page.goto(f"{url}/classroom?join={codes['instructor']}")
        expect(page.locator(".wb-tiles")).to_contain_text(re.compile(r"Students2.*Requests3.*Cached1"))
        assert codes["student"] in (shown := page.content()) and "marmalade" not in shown
        assert codes["instructor"] not in shown + page.url


def test_wrong_codes_are_limited(room):
    statuses = [httpx2.get(f"{room[0]}/?join=é{number}").status_code for number in range(45)]
    assert statuses[0] == 403 and 429 in statuses


def test_new_codes_end_the_old_links_and_passes(tmp_path):
    old = Passes(tmp_path)
    assert Passes(tmp_path).role_of_pass(old.issue("student")) == "student"
    change_codes(tmp_path)
    assert Passes(tmp_path).role_of_pass(old.issue("student")) is None
    assert Passes(tmp_path).role_of_code(old.codes["instructor"]) is None


@pytest.mark.parametrize("change", [{"max_tokens": 257}, {"tier": "pro"}, {"monitor_abuse": False}])
def test_a_student_cannot_step_round_the_limits(change):
    check_house_rules(Knobs(max_tokens=256, tier="free"))
    with pytest.raises(InvalidInput, match="only the instructor"):
        check_house_rules(Knobs(**change))


@pytest.fixture(scope="module")
def offline_student(tmp_path_factory):
    """Pages run in this process, for a student, on a machine with no model and no network."""
    with pytest.MonkeyPatch.context() as patch:
        home = tmp_path_factory.mktemp("offline")
        for name, value in {"WORKBENCH_HOME": home, "HF_HUB_CACHE": home, "HF_HUB_OFFLINE": 1}.items():
            patch.setenv(name, str(value))
        patch.setenv("WORKBENCH_CLASSROOM", "1")
        door.classroom_passes.cache_clear()
        yield
        session.shared_bench().close()
        for remembered in (door.classroom_passes, session._bench):
            remembered.cache_clear()


_TABS = {
    "batching": ["Policies", "Batch API"],
    "evaluation": ["Compare", "False alarms", "Rollout"],
    "tuning": ["Train"],
    "voice": [""],
    "decoding": ["Roofline", "Prefix reuse", "Speculation", "Precision"],
    "gateway": ["Failures", "Routing"],
    "credits": ["Race"],
    "safety": ["Layers", "Threshold", "Hold-back", "Red team"],
    "privacy": [""],
    "cache": ["Fool it", "Trade-off"],
    "rag": ["Search", "Answer", "Score", "Indexes"],
    "cluster": ["Predict, then check"],
    "operations": [""],
    "training": ["Alignment", "Reasoning", "Distributed"],
    "rules": RULES,
}


@pytest.mark.parametrize(("page", "tab"), [(page, tab) for page, tabs in _TABS.items() for tab in tabs])
def test_every_lab_shows_a_student_a_recorded_result_with_no_model(offline_student, page, tab):
    app = AppTest.from_file(ROOT / "pages" / f"{page}.py", default_timeout=120)
    app.query_params["claim"] = app.session_state["lab"] = tab
    shown = "".join(element.proto.body for element in app.run().get("html"))
    assert not app.exception and "<b>Recorded</b> on" in shown and "In an interview" in shown
    assert all(
        button.disabled for button in app.button if button.label in ("Run", "Train", "Flood", "Kill a worker")
    )


def test_the_prompts_page_releases_a_version_only_after_review(offline_student):
    def press(label):
        next(button for button in app.button if button.label == label).click().run()
        assert not app.exception
        return "".join(element.proto.body for element in app.get("html"))

    app = AppTest.from_file(ROOT / "pages" / "prompts.py", default_timeout=120).run()
    app.text_area[0].set_value("<b>{{input}}</b>")
    assert "<td>v3</td>" in press("Save as new")
    assert "approval before it goes to prod" in press("To prod")
    assert "editor may not approve" in press("Approve")
