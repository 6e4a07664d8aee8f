"""Commands that get a machine ready for a class, and the links that let the class in."""

import contextlib
import os
import socket
import threading
import time
import webbrowser
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

import typer

from workbench.core.errors import InvalidInput, NotInstalled, WorkbenchError


def _also(what_it_does: str) -> object:
    return typer.Option(help=f"Also download and try the model that {what_it_does}.")


def doctor(
    marking: Annotated[bool, _also("marks answers in interviews and on cards, 0.9 GB")] = False,
    tools: Annotated[bool, _also("calls tools, 2.7 GB")] = False,
    images: Annotated[bool, _also("reads images, 0.5 GB")] = False,
    names: Annotated[bool, _also("redacts names, 0.4 GB")] = False,
    speech: Annotated[bool, _also("listens, and the one that speaks, 0.2 GB")] = False,
    everything: Annotated[bool, typer.Option("--all", help="Download and try every model.")] = False,
) -> None:
    """Check this machine, and download the models that most pages need. Exits with 1 if a check fails."""
    from workbench.bench import Workbench
    from workbench.course.classroom.doctor import examine

    flags = {"marking": marking, "tools": tools, "images": images, "names": names, "speech": speech}
    wanted = [name for name, is_set in flags.items() if is_set or everything]
    failed = False
    with Workbench() as bench:
        for finding in examine(bench, wanted):
            print(f"{finding.state:8} {finding.subject:17} {finding.detail}", flush=True)
            failed |= finding.state == "failed"
    print("Fix what failed, then run this again." if failed else "Ready. What was tried needs no network.")
    raise typer.Exit(int(failed))


def record(
    names: Annotated[list[str] | None, typer.Argument(help="The runs to record. By default, all.")] = None,
    to: Annotated[Path | None, typer.Option(help="By default, `recorded` in the home.")] = None,
) -> None:
    """Run the labs on this machine, and keep the results for the pages to show. All take about 25 minutes."""
    from workbench.bench import Workbench
    from workbench.experiments.recordings import recordings, run_recipe, write_recording
    from workbench.experiments.warm_up import models_by_name, warm_all

    if unknown := [name for name in names or () if name not in recordings()]:
        raise InvalidInput(f"There is no run {unknown[0]!r}. The runs are {', '.join(recordings())}.")
    with Workbench() as bench:
        warm_all(bench)
        small = models_by_name(bench).get("small")
        for name in (name for name in recordings() if not names or name in names):
            began = time.monotonic()
            device = small.ready().facts.device if small else "a remote model"
            try:
                result = run_recipe(bench, name)
                path = write_recording(to or bench.settings.home / "recorded", name, result, device)
            except NotInstalled:
                if names:
                    raise
            except OSError as error:
                raise WorkbenchError(f"Cannot write the recording: {error}.") from None
            else:
                print(f"{time.monotonic() - began:5.1f} s  {path}", flush=True)


def open_classroom(home: Path, host: str, port: int | None, *, browser: bool, new_codes: bool) -> list[str]:
    """Print the links, and return Streamlit's options."""
    from workbench.course.classroom.passes import Passes, change_codes

    port = _free_port(host, port)
    if new_codes:
        change_codes(home)
    codes = Passes(home).codes
    (likeliest, *others) = [f"http://{one}:{port}" for one in _addresses(host)]
    os.environ.update(WORKBENCH_CLASSROOM="1", WORKBENCH_CLASSROOM_URL=likeliest)
    instructors = f"{likeliest}/classroom?join={codes['instructor']}"
    print(f"Join link:        {likeliest}/?join={codes['student']}\nPasscode:         {codes['student']}")
    if others:
        print(f"Other addresses:  {', '.join(others)}")
    print(f"Instructor link:  {instructors}\nKeep the instructor link off the projector.", flush=True)
    if browser:
        threading.Thread(target=_open_when_listening, args=(instructors,), daemon=True).start()
    # Streamlit's own greeting would ask an outside service for this machine's address.
    quiet = ["--server.headless=true", "--logger.hideWelcomeMessage=true"]
    return [f"--server.address={host}", f"--server.port={port}", *quiet]


def _open_when_listening(link: str) -> None:
    parts = urlsplit(link)
    for _ in range(600):
        with contextlib.suppress(OSError), socket.create_connection((parts.hostname, parts.port or 80), 1):
            webbrowser.open(link)
            return
        time.sleep(0.1)


def _free_port(host: str, wanted: int | None) -> int:
    """The links are printed before the server starts, so the port has to be known."""
    for port in [wanted] if wanted else range(8501, 8601):
        try:
            socket.create_server((host, port)).close()
        except OSError as error:
            problem = error
        else:
            return port
    raise WorkbenchError(f"Cannot listen on {host}: {problem}. Try another --port or --host.")


def _addresses(host: str) -> list[str]:
    """Those at which other machines might reach this one, the likeliest first. Nothing is contacted."""
    import psutil

    if host != "0.0.0.0":
        return [host]
    running = {name for name, card in psutil.net_if_stats().items() if card.isup}
    cards = (card for name, card in psutil.net_if_addrs().items() if name in running)
    found = [one.address for card in cards for one in card if one.family == socket.AF_INET]
    usable = [address for address in found if not address.startswith(("127.", "169.254."))]
    # 172 is often Docker's.
    return sorted(usable, key=lambda address: address.startswith("172.")) or ["127.0.0.1"]
