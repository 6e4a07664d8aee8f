"""Run a page in this process with Streamlit's AppTest, which shows its content with no browser."""

import contextlib
import html
import re
import time
from urllib.parse import parse_qs

import pytest
from streamlit.testing.v1 import AppTest

from workbench.core.resources import ROOT
from workbench.course.classroom import auth
from workbench.ui import live, memory, session


@contextlib.contextmanager
def pages_in_process(**environment):
    """Pages get a bench of their own, under these environment variables."""
    with pytest.MonkeyPatch.context() as patch:
        for name, value in environment.items():
            patch.setenv(name, str(value))
        patch.setattr("streamlit.page_link", lambda *a, **k: None)  # one page is run, with no menu
        _forget_the_app()
        try:
            yield
        finally:
            stop_all_runs()
            session.shared_bench().close()
            _forget_the_app()


def _forget_the_app():
    auth.classroom_passes.cache_clear()
    session._bench.cache_clear()
    live._preparations.clear()
    memory._memories.clear()


def stop_all_runs():
    for remembered in list(memory._memories.values()):
        simulations = remembered.get("simulations", {})
        for runs in (remembered.get("runs"), *simulations.values()):
            if runs:
                runs.stop_all()


def link_to(page, title):
    return f"{page}?{'view' if page == 'playground' else 'lab'}={title}"


def opened(link, visitor=None):
    """A new visitor, unless one is given. The same visitor at the same link is a reload."""
    page, _, query = link.partition("?")
    app = AppTest.from_file(ROOT / "pages" / f"{page}.py", default_timeout=120)
    for name, values in parse_qs(query).items():
        app.query_params[name] = values
    if visitor:
        app.session_state["visitor"] = visitor
    return app.run()


def shown(app):
    """The page's own HTML."""
    assert not app.exception
    return re.sub(r"(?s)<(style|script)>.*?</\1>", "", "".join(one.proto.body for one in app.get("html")))


def words(app):
    """What a reader would read. A table's cells are parted by a bar, and its rows by a new line."""
    markup = shown(app).replace("</tr>", "\n").replace("</td>", "|")
    captions = [one.value for one in (*app.caption, *app.markdown)]
    return "\n".join([html.unescape(re.sub(r"<[^>]*>", "", markup)), *captions])


def press(app, label):
    buttons = [button for button in app.button if button.label == label]
    assert buttons, f"There is no {label} button among {[button.label for button in app.button]}"
    buttons[0].click().run()
    return shown(app)


def widget(app, kind, label):
    return next(one for one in getattr(app, kind) if one.label.startswith(label))


def upload(app, name, data, which=0):
    app.file_uploader[which].set_value((name, data, "text/plain")).run()


def is_busy(app):
    return 'class="wb-progress"' in shown(app)


def finished(app, seconds=240):
    """The page's words, once its own run has ended and has replaced any recording."""
    deadline = time.monotonic() + seconds
    while is_busy(app):
        assert time.monotonic() < deadline, "the page's run never ended"
        time.sleep(0.5)
        app.run()
    assert "wb-recorded" not in shown(app)
    return words(app)


def result_at(link, visitor=None):
    """Open a page without being asked to predict, and wait for its run."""
    app = opened(f"{link}{'&' if '?' in link else '?'}predict=false", visitor)
    finished(app)
    return app
