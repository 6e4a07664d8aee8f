"""Start the real app, and drive it with a real Chromium."""

import contextlib
import os
import re
import shutil
import subprocess
import sys
import time

import httpx2
from playwright import sync_api
from servers import free_port
from support import eventually, require

APP = [sys.executable, "-m", "streamlit", "run", "app.py", "--server.port"]
_NAMES = ("chromium", "chromium-browser", "google-chrome")


class expect:
    """Playwright's, but it waits out a redraw, in which an old element and its successor both match."""

    def __init__(self, subject):
        self._assertions = sync_api.expect(subject)

    def __getattr__(self, name):
        def check(*arguments, **options):
            deadline = time.monotonic() + 30
            while True:
                try:
                    return getattr(self._assertions, name)(*arguments, **options)
                except AssertionError as error:
                    if "strict mode violation" not in str(error) or time.monotonic() > deadline:
                        raise
                    time.sleep(0.1)

        return check


@contextlib.contextmanager
def serving(command, cwd, health="/_stcore/health", **env):
    """Run a command that ends in its port option, and yield the address once it answers."""
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    env = os.environ | {"STREAMLIT_SERVER_HEADLESS": "true"} | env

    def is_up():
        assert process.poll() is None, "the server exited"
        with contextlib.suppress(httpx2.TransportError):
            return httpx2.get(url + health).status_code in (200, 401)

    with subprocess.Popen([*command, str(port)], cwd=cwd, env=env) as process:
        try:
            eventually(is_up, seconds=60)
            yield url, process
        finally:
            process.terminate()


@contextlib.contextmanager
def chromium(*flags):
    path = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, _NAMES)), None)
    require(path, "no Chromium: put it on PATH, or set CHROMIUM to its path")
    # A first page may have to download the models.
    sync_api.expect.set_options(timeout=int(os.environ.get("BROWSER_TIMEOUT_MS", 240_000)))
    with sync_api.sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-gpu"]
        with playwright.chromium.launch(executable_path=path, args=[*quiet, *flags]) as browser:
            yield browser


def at_rest(page):
    expect(page.locator("[data-testid=stApp]")).to_have_attribute("data-test-script-state", "notRunning")


def stage(page, name):
    return page.locator(f".wb-stage[data-stage={name}]")


def click(page, name):
    page.get_by_role("button", name=name).first.click()


def open_tab(page, name):
    page.get_by_role("tab", name=name).click()
    expect(page.get_by_role("tab", name=name)).to_have_attribute("aria-selected", "true")
    first_word = re.split("[ ,']", name)[0]
    expect(page).to_have_url(re.compile(f"(lab|view)={re.escape(first_word)}"))
    at_rest(page)


def upload(page, name, data):
    page.locator("input[type=file]").first.set_input_files(
        {"name": name, "mimeType": "text/plain", "buffer": data}
    )


def say(page, text):
    page.get_by_test_id("stChatInputTextArea").fill(text)
    expect(page.get_by_test_id("stChatInputSubmitButton")).to_be_enabled()  # once any file is uploaded
    page.keyboard.press("Enter")
    expect(page.locator(".wb-prompt").last).to_have_text(text)


def settled(page):
    expect(stage(page, "settle")).to_have_class(re.compile("done"))
    at_rest(page)


def live(page, text):
    """Wait for this text from a run of the page's own, and not from the recording that stands in for it."""
    expect(page.get_by_text(text).first).to_be_visible()
    expect(page.locator(".wb-recorded")).to_have_count(0)
    expect(page.get_by_text(text).first).to_be_visible()


def reload(page, ready):
    page.reload()
    expect(page.get_by_text(ready).first).to_be_visible()
    at_rest(page)
