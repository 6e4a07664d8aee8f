"""From the command to a page that can be typed in, beside an empty Streamlit app. Run it on an idle machine.

Launches take turns, and each is divided by the empty app's of the same round, so a slow spell slows both.
"""

import argparse
import os
import statistics
import tempfile
from collections.abc import Sequence
from pathlib import Path

import psutil
from browser import APP, chromium, launched
from playwright.sync_api import Browser

_EMPTY_APP = "import streamlit as st\nst.chat_input()"
_INPUT = "[data-testid=stChatInputTextArea]:enabled"
_ANSWER = "[data-testid=stPlotlyChart]"  # the opening question's waterfall


def launch(browser: Browser, module: Sequence[str], home: Path) -> tuple[float, float]:
    """Seconds until the input is ready, and the server's CPU seconds until then."""
    os.environ["WORKBENCH_HOME"] = str(home)
    with launched(browser, usable=_INPUT, module=module) as (_, server, seconds):
        cpu = server.cpu_times()
        _end(server)
        return seconds, cpu.user + cpu.system


def use(browser: Browser, home: Path) -> None:
    """Until the opening question is answered, which leaves a database, a log and an index."""
    os.environ["WORKBENCH_HOME"] = str(home)
    with launched(browser, usable=_ANSWER) as (_, server, _):
        _end(server)


def _end(server: psutil.Process) -> None:
    """At once, and with its workers, which would otherwise slow the next launch."""
    for process in (server, *server.children(recursive=True)):
        process.kill()


def measure(browser: Browser, folder: Path, rounds: int) -> None:
    script = folder / "empty.py"
    script.write_text(_EMPTY_APP)
    # It gets the settings that make our own start sooner.
    options = ["--server.headless=true", "--server.address=127.0.0.1", "--server.fileWatcherType=none"]
    empty = ["streamlit", "run", str(script), *options, "--browser.gatherUsageStats=false", "--server.port"]
    use(browser, folder / "used")
    launch(browser, empty, folder)

    timings: dict[str, list[tuple[float, float]]] = {}
    for number in range(rounds):
        turns = [
            ("Empty Streamlit app", empty, folder),
            ("Workbench, new home", APP, folder / f"new {number}"),
            ("Workbench, used home", APP, folder / "used"),
        ]
        for name, module, home in reversed(turns) if number % 2 else turns:
            timings.setdefault(name, []).append(launch(browser, module, home))

    for name, pairs in timings.items():
        seconds, cpu_s = map(statistics.median, zip(*pairs, strict=True))
        ratios = [
            ours / bare for (ours, _), (bare, _) in zip(pairs, timings["Empty Streamlit app"], strict=True)
        ]
        print(
            f"{name:22}{seconds:5.2f} s, with {cpu_s:.2f} s of the server's CPU. "
            f"{statistics.median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=6)
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed copy is compiled once, not at each launch
    with tempfile.TemporaryDirectory() as temporary, chromium() as opened:
        measure(opened, Path(temporary), parser.parse_args().rounds)
