"""A visitor keeps their work: beside another home, after an upgrade, and in another browser."""

import re
import uuid

import pytest
from browser import at_rest, click, expect
from itsdangerous import Signer
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.responses import JSONResponse
from starlette.routing import Route
from starlette.testclient import TestClient

from workbench import InvalidInput
from workbench.course.classroom import auth
from workbench.course.classroom.passes import Passes
from workbench.store.secrets import home_secret
from workbench.ui import visitor
from workbench.ui.visitor import CODE_HEADER, MOST_VISITORS, VisitorCookie, Visitors, open_work

ANN = uuid.uuid4().hex
BOB = uuid.uuid4().hex


@pytest.fixture
def homes(tmp_path):
    return tmp_path / "first", tmp_path / "second"


@pytest.fixture
def call(monkeypatch):
    """One browser, whose cookies go to every home, as they do to every port of a host."""
    jar = {}

    def call(home, path="/", method="GET", classroom=False, **headers):
        passes = Passes(home)
        monkeypatch.setattr(visitor, "visitors", lambda: Visitors(home))
        monkeypatch.setattr(auth, "classroom_passes", lambda: passes if classroom else None)
        app = Starlette(
            routes=[Route("/", lambda _: JSONResponse({})), Route("/visitor", open_work, methods=["POST"])],
            middleware=[Middleware(auth.AuthMiddleware), Middleware(VisitorCookie)],
        )
        cookies = "; ".join(f"{name}={value}" for name, value in jar.items())
        headers = {"accept": "text/html", "cookie": cookies} | headers
        response = TestClient(app, follow_redirects=False).request(method, path, headers=headers)
        jar.update(response.cookies)
        return response

    call.jar = jar
    return call


def test_two_homes_on_one_host_each_keep_their_visitor_and_renew_the_cookie(homes, call):
    first, second = homes
    given = call(first).headers["set-cookie"]
    known = Visitors(first).known_to(call.jar)
    call(second)
    assert call(first).headers["set-cookie"] == given
    assert "Max-Age=31536000; HttpOnly" in given
    assert Visitors(first).known_to(call.jar) == known
    assert len({*known, *Visitors(second).known_to(call.jar)}) == 2


def test_a_cookie_from_the_last_release_opens_its_work_even_after_a_visit_to_another_home(homes, call):
    first, second = homes
    call.jar["workbench_visitor"] = Signer(home_secret(first, "cookie")).sign(ANN).decode()
    call(second)
    call(first)
    del call.jar["workbench_visitor"]  # as when it expires
    assert Visitors(first).known_to(call.jar) == [ANN]
    assert ANN not in Visitors(second).known_to(call.jar)


def test_a_post_without_cookies_does_not_replace_the_visitor(homes, call):
    assert "set-cookie" not in call(homes[0], method="POST").headers


def test_two_classes_on_one_host_each_keep_and_renew_their_pass(homes, call):
    first, second = homes
    call.jar["workbench_pass"] = Passes(first).issue("instructor")  # from the last release
    call(second, f"/?join={Passes(second).codes['student']}", classroom=True)
    renewed = call(first, classroom=True).cookies
    assert Passes(first).role_in(dict(renewed)) == "instructor"
    assert [Passes(home).role_in(call.jar) for home in homes] == ["instructor", "student"]


def test_a_code_opens_its_work_and_keeps_the_browsers_own_but_gives_no_role(homes, call):
    home = homes[0]
    code = Visitors(home).code_of(ANN)
    assert call(home, "/visitor", "POST", classroom=True, **{CODE_HEADER: code}).status_code == 401
    call(home, f"/?join={Passes(home).codes['student']}", classroom=True)
    call(home, classroom=True)
    (own,) = Visitors(home).known_to(call.jar)

    for method in ("GET", "POST"):  # a link, and a form
        call(home, f"/visitor?code={code}&{CODE_HEADER}={code}", method, classroom=True)
    assert Visitors(home).known_to(call.jar) == [own]

    for _ in range(2):
        call(home, "/visitor", "POST", classroom=True, **{CODE_HEADER: code})
    assert Visitors(home).known_to(call.jar) == [ANN, own]
    assert Passes(home).role_in(call.jar) == "student"


def test_a_code_may_be_typed_loosely_but_not_wrongly(homes):
    first, second = map(Visitors, homes)
    code = first.code_of(ANN)
    loosely = f" {code.replace('-', ' ').replace('O', '0').replace('I', '1').lower()}\n"
    assert first.opening(loosely, [BOB]) == [ANN, BOB]
    for wrong in ("", "é" * 40, ANN, code[:-1], code[:29] + first.code_of(BOB)[29:], second.code_of(ANN)):
        with pytest.raises(InvalidInput, match="opens no work here"):
            first.opening(wrong, [BOB])


def test_a_full_cookie_fits_a_browser_and_refuses_more_rather_than_forget_any(homes):
    visitors = Visitors(homes[0])
    known = visitors.opening(visitors.code_of(ANN), [uuid.uuid4().hex for _ in range(MOST_VISITORS - 1)])
    assert len(visitors.cookie_for(known)) < 4096
    assert visitors.opening(visitors.code_of(known[-1]), known)[0] == known[-1]
    with pytest.raises(InvalidInput, match="at most"):
        visitors.opening(visitors.code_of(BOB), known)


def start(page, button):
    click(page, button)
    click(page, "All questions")
    expect(page.get_by_text("Your attempts")).to_be_visible()
    at_rest(page)


def expect_only_attempt(page, mode):
    expect(page.get_by_role("combobox", name="Your attempts")).to_have_value(re.compile(f" · {mode} · "))
    at_rest(page)


def test_work_is_carried_to_a_second_browser_which_can_switch_back(visit, second_visitor):
    first = visit("interview", "The interviewer")
    start(first, "Start, guided")
    click(first, "Use another browser")
    first.get_by_text("Show my code").click()
    code = first.get_by_test_id("stCode").inner_text().strip()
    assert code not in first.url

    second = second_visitor("interview", "The interviewer")
    start(second, "Mock, 45 minutes")
    click(second, "Use another browser")
    second.get_by_label("The code from your other browser").fill(code[:-2])
    click(second, "Open that work")
    expect(second.get_by_text("That code opens no work here")).to_be_visible()
    second.get_by_label("The code from your other browser").fill(code)
    click(second, "Open that work")
    expect_only_attempt(second, "guided")

    click(second, "Use another browser")
    expect(second.get_by_text(re.compile(r"kept apart. 1 interview attempt.*\(mock\)"))).to_be_visible()
    click(second, "Switch to it")
    expect_only_attempt(second, "mock")
