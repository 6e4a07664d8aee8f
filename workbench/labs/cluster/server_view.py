"""The visitor's own server: their load tests, and the fit to them. The Cluster and Planner pages share it."""

import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import streamlit as st

from workbench.charts.markup import Html, Tone, callout, row, table, tag
from workbench.core.errors import InvalidInput
from workbench.core.formatting import counted, duration
from workbench.core.notices import collecting
from workbench.engine.work import Work
from workbench.sim.measured import (
    ASSUMED_DOLLARS_PER_HOUR,
    FIGURES,
    MOST_DOLLARS_PER_HOUR,
    MY_SERVER,
    OUTSIDE,
    MeasuredServer,
    is_my_server,
)
from workbench.sim.my_server.fitting import MOST_SLOTS, MOST_TOKEN_BUDGET, fit_loads
from workbench.sim.my_server.loads import Load
from workbench.sim.my_server.readers import MAX_RESULT_BYTES, MOST_REQUESTS, read_loads
from workbench.ui import address, hooks
from workbench.ui.knobs import SIDE_B
from workbench.ui.memory import keeping, kept, memory
from workbench.ui.screen import screen
from workbench.ui.session import is_student
from workbench.ui.uploads import File, emptying

_FILES = "load tests"
_PROBLEMS = "load test problems"
_FIT = "fit to load tests"
_SLOTS = "my server's slots"
_TOKEN_BUDGET = "my server's token budget"
_PRICE = "my server's price"
_TRUSTED_ERROR = 0.2


class _Fit(NamedTuple):
    asked: tuple[object, ...]
    server: MeasuredServer | None = None
    problem: str = ""
    notices: Sequence[str] = ()


def my_server() -> MeasuredServer | None:
    """A lesson quotes the presets' own figures, so it has none."""
    server = None if screen().is_embedded else _fit().server
    return server and server.priced(memory().get(_PRICE, ASSUMED_DOLLARS_PER_HOUR))


def gpu_names(presets: Sequence[str]) -> list[str]:
    """A link's choice stays in the list without a fit, so that it takes effect once there is one."""
    return [*presets, MY_SERVER] if my_server() or _is_chosen() else list(presets)


def _is_chosen() -> bool:
    parameters = address.parameters()
    gpus = [gpu for name in ("gpu", f"{SIDE_B}gpu", "gpu_types") for gpu in parameters.get(name, ())]
    return any(map(is_my_server, gpus))


def link_my_server(used: MeasuredServer | None, stand_in: str) -> None:
    """A link cannot carry a load test. It carries a mark of the fit, so its reader is told of the lack.

    `used` is the fit behind the page's figures, and `stand_in` says what they are of if there is none.
    """
    own_marks = kept("servers in addresses", set[str])
    mark = hashlib.sha256(repr(used).encode()).hexdigest()[:6] if used else None
    own_marks.add(mark or "")
    if address.get("server") in own_marks | {""}:
        address.update({"server": mark})
        if used or not _is_chosen():
            return
    shown = "your own fitted server" if used else stand_in
    missing = (
        f"This link names “{MY_SERVER}”, a server fitted to a load test that you do not have. In its place, "
        f"the figures below are of {shown}. Ask the link's sender for the results files, and upload them "
        "under “Add my server, from a load test”."
    )
    st.html(callout("This is not the link's server.", missing, "alarm"))


def server_callout(server: MeasuredServer, findings: Sequence[str] = ()) -> Html:
    """Wherever its figures are shown, so is their error."""
    is_doubtful = max(server.errors.values()) > _TRUSTED_ERROR or not server.held_out
    is_outside = any(finding.startswith(OUTSIDE) for finding in findings)
    tone: Tone = "caution" if is_doubtful or is_outside else ""
    return callout("My server.", " ".join([*findings, str(server)]), tone)


def server_upload() -> None:
    if screen().is_embedded:
        return
    with st.expander("Add my server, from a load test", icon=":material/dns:", key="my server"):
        st.file_uploader(
            "The JSON results of guidellm, or of `vllm bench serve --save-result --save-detailed`",
            accept_multiple_files=True,
            max_upload_size=MAX_RESULT_BYTES // 2**20,
            **emptying(_FILES, _take),
        )
        for problem in memory().get(_PROBLEMS, ()):
            st.html(callout("That file was not read.", problem, "alarm"))
        if not _files():
            st.caption(
                "Measure several concurrencies, from 1 to more than your server runs at once, with prompts "
                "of varied lengths. `docs/my-server.md` has the commands."
            )
            return
        _list_files()
        _settings()
        fit = _fit()
        for text in (*(text for file in _files().values() for text in file.notices), *fit.notices):
            st.html(callout("Note.", text, "caution"))
        if fit.server:
            _draw_fit(fit.server)
        else:
            st.html(callout("No fit yet.", fit.problem, "alarm"))


def _files() -> dict[str, File[list[Load]]]:
    files: dict[str, File[list[Load]]] = memory().get(_FILES, {})
    return files


def _take(uploads: Sequence[Any]) -> None:
    """Files add up, since vLLM writes one for each load. One of the same name takes the other's place."""
    problems = []
    for upload in uploads:
        try:
            with collecting() as notices:
                loads = read_loads(upload.name, upload.getvalue())
            files = _files() | {upload.name: File(upload.name, loads, notices)}
            _check_size([load for file in files.values() for load in file.content], upload.name)
            memory()[_FILES] = files
            address.update({"server": None})  # whatever server the link named, this one is now meant
        except InvalidInput as error:
            problems.append(str(error))
    memory()[_PROBLEMS] = problems


def _check_size(loads: Sequence[Load], name: str) -> None:
    classroom = hooks.classroom()
    most = min(MOST_REQUESTS, classroom.most_simulated) if classroom and is_student() else MOST_REQUESTS
    if (count := sum(len(load.requests) for load in loads)) > most:
        raise InvalidInput(f"With {name}, that would be {count:,} requests, and the limit is {most:,}.")


def _remove(name: str) -> None:
    memory()[_FILES] = {other: file for other, file in _files().items() if other != name}
    memory()[_PROBLEMS] = []


def _fit() -> _Fit:
    slots = memory().get(_SLOTS, 0)
    token_budget = memory().get(_TOKEN_BUDGET, 0)
    files = list(_files().values())
    asked = (*files, slots, token_budget)
    if not files:
        return _Fit(asked)
    fit: _Fit | None = memory().get(_FIT)
    if fit is None or fit.asked != asked:
        loads = [load for file in files for load in file.content]
        try:
            with collecting() as notices:
                fit = _Fit(asked, fit_loads(loads, slots or None, token_budget or None), notices=notices)
        except InvalidInput as error:
            fit = _Fit(asked, problem=str(error))
        memory()[_FIT] = fit
    return fit


def _list_files() -> None:
    for name, file in _files().items():
        with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
            loads = counted(len(file.content), "load")
            st.html(tag("span", "In use: ", tag("b", name), f", {loads}", class_="wb-text"), width="content")
            st.button("Remove", f"remove {file.id}", on_click=_remove, args=(name,), type="tertiary")


def _settings() -> None:
    price, slots, budget = st.columns(3)
    price.number_input(
        "Assumed price ($ per hour)",
        0.01,
        MOST_DOLLARS_PER_HOUR,
        step=0.25,
        help="For one whole server, with all of its GPUs.",
        **keeping(_PRICE, ASSUMED_DOLLARS_PER_HOUR),
    )
    slots.number_input(
        "Slots (0 infers them)",
        0,
        MOST_SLOTS,
        help="The most requests that it runs at once: vLLM's --max-num-seqs, or llama.cpp's --parallel.",
        **keeping(_SLOTS, 0),
    )
    budget.number_input(
        "Token budget (0 infers it)",
        0,
        MOST_TOKEN_BUDGET,
        step=512,
        help="The most tokens in one step: vLLM's --max-num-batched-tokens, or llama.cpp's --batch-size.",
        **keeping(_TOKEN_BUDGET, 0),
    )


def _draw_fit(server: MeasuredServer) -> None:
    st.html(callout("Fitted.", f"{server} Pick “{MY_SERVER}” among the GPUs."))
    rows = []
    for one in server.comparisons:
        *times, tokens_per_s = one.measured
        measured = [*map(duration, times), f"{tokens_per_s:,.0f} tokens/s"]
        both = zip(measured, one.errors.values(), strict=True)
        rows.append(row(one.load, *(f"{figure} ({error:+z.0%})" for figure, error in both)))
    st.html(table(["Measured means (and the simulator's error)", *FIGURES.values()], rows))
    length = sum(server.inputs) // 2
    reading_s = server.step_s(Work.prefill(1, length))
    alone_s, full_s = (server.step_s(Work.decode(batch, length)) for batch in (1, server.slots))
    st.caption(
        f"As fitted, a prompt of {length:,} tokens takes {duration(reading_s)} to read. A decode step then "
        f"takes {duration(alone_s)} for one stream, and {duration(full_s)} for {server.slots:,}. The token "
        f"budget is {server.token_budget:,}, and the KV cache is assumed never to fill."
    )
