"""The Prompts page: what a reviewer sees, what becomes of a draft, and saving after a rollback."""

import pytest
from test_frame import offline_student, opened, press, shown  # noqa: F401

from workbench.labs.prompts import charts
from workbench.privacy.visitors import tenant_of
from workbench.prompts.entry import Version
from workbench.ui.session import shared_bench

EDIT = "Answer in rhyme. {{input}}"


@pytest.fixture
def app(offline_student):  # noqa: F811
    return opened("prompts")


def registry(app, who="owner"):
    return shared_bench().prompts(tenant=tenant_of(app.session_state["visitor"]), who=who)


def act_as(app, who):
    return shown(app.pills("prompts-who").set_value(who).run())


def test_a_reviewer_sees_only_the_stored_text_and_the_draft_waits_for_its_editor(app):
    app.text_area[0].set_value(EDIT).run()
    page = act_as(app, "reviewer")
    assert not app.text_area
    assert "rhyme" not in page
    assert registry(app).get("explainer", 2).text in page
    assert "Unsaved draft." in page
    assert "Approved explainer v2" in press(app, "Approve")

    act_as(app, "editor")
    assert app.text_area[0].value == EDIT
    page = press(app, "Save as new")
    assert "Saved as explainer v3" in page
    assert "Unsaved draft." not in page
    assert "approval before it goes to prod" in press(app, "To prod")


def test_an_older_version_is_saved_once_on_its_branch(app):
    app.selectbox("prompts-version").set_value("1").run()
    app.text_area[0].set_value(EDIT).run()
    assert "Saved as explainer v3, on main" in press(app, "Save as new")
    assert "Already saved." in press(app, "Save as new")
    (entry,) = registry(app).find()
    assert (entry.latest, entry.branches) == (3, {"main": 3})
    assert registry(app).get("explainer")[:3] == (3, 1, EDIT)


def test_an_edit_that_another_has_overtaken_is_kept_aside_once(app):
    app.text_area[0].set_value(EDIT).run()
    registry(app).save("explainer", "Somebody else's.", base=2)
    assert app.run().text_area[0].value == EDIT
    assert "Your edit is safe as v4" in press(app, "Save as new")
    press(app, "Save as new")
    assert registry(app).find()[0].branches == {"main": 3, "main+4": 4}


def test_hidden_characters_and_markup_are_shown():
    html = charts.template(Version(1, None, "<b>Be\u202e kind.</b>\U000e0041", "editor", "", 0))
    assert "&lt;b&gt;Be<mark>U+202E</mark> kind.&lt;/b&gt;<mark>U+E0041</mark>" in html
