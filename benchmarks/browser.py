"""Launch the app and open it in Chromium, for the benchmarks that need a real page."""

import os
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from shutil import which

import psutil
from playwright.sync_api import Browser, Page, sync_playwright
from processes import listening

APP = ("workbench", "app", "--no-browser", "--port")


@contextmanager
def chromium() -> Iterator[Browser]:
    quiet = ["--disable-background-networking", "--disable-component-update"]
    path = os.environ.get("CHROMIUM") or which("chromium")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=path, args=quiet) as browser,
    ):
        yield browser


@contextmanager
def launched(
    browser: Browser,
    path: str = "",
    usable: str = "[data-testid=stChatInputTextArea]",
    module: Sequence[str] = APP,
) -> Iterator[tuple[Page, psutil.Process, float]]:
    """A page, the app's process, and the seconds from launch until the `usable` element was there."""
    command = [sys.executable, "-m", *module]
    page = browser.new_page()
    began = time.perf_counter()
    page.set_default_timeout(300_000)
    with listening(command) as (port, pid), page:
        page.goto(
            f"http://127.0.0.1:{port}/{path}{'&' if '?' in path else '?'}predict=false", wait_until="commit"
        )
        page.wait_for_function(f"document.querySelector('{usable}')", polling=20)
        yield page, psutil.Process(pid), time.perf_counter() - began
