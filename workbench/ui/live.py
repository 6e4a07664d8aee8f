"""Draw long work while it runs, and let the reader stop it. Until it has a result, draw a recorded one."""

import math
import threading
from collections.abc import Callable, Collection, Hashable
from typing import TYPE_CHECKING, Any, TypeVar

import streamlit as st
from cachetools import TTLCache

from workbench.charts.markup import callout
from workbench.core.knobset import KnobSet
from workbench.core.takeaway import Takeaway
from workbench.labs.background import Background, Experiment
from workbench.labs.recordings import recordings
from workbench.labs.runs import UNWATCHED_S, Runs, Slot
from workbench.labs.warm_up import WarmUp, not_loaded
from workbench.ui.memory import kept
from workbench.ui.pieces import progress_note, takeaway
from workbench.ui.recorded import recorded
from workbench.ui.screen import screen
from workbench.ui.session import is_student, remembered, shared_bench

if TYPE_CHECKING:
    from workbench.bench import Workbench

Result = TypeVar("Result")
Set = TypeVar("Set", bound=KnobSet)

_REDRAW_S = 1.0
_preparations: TTLCache[str, Experiment[Any]] = TTLCache(maxsize=64, ttl=3600)
_preparing = threading.Lock()


def keep_drawing(
    work: Background, draw: Callable[[], None], until: Callable[[], bool] = lambda: False
) -> bool:
    """Redraw just this part until the work ends, and say whether it ended well. `until` redraws all."""
    was_running = work.running
    if math.isinf(work.unwatched_s):
        work.unwatched_s = UNWATCHED_S

    @st.fragment(run_every=_REDRAW_S if was_running else None)
    def redraw() -> None:
        if was_running and (not work.running or until()):
            st.rerun()  # the whole page, which ends the timer and adds the conclusions
        if work.failure:
            st.html(callout("It could not run.", work.failure, "alarm"))
        draw()

    redraw()
    return not (was_running or work.failure)


def prepared(key: str, start: "Callable[[Workbench], Experiment[Result]]") -> Result | None:
    """Work that a page needs done before it can begin. It is done once for all visitors."""

    def join_or_start() -> Experiment[Result]:
        with _preparing:
            if (work := _preparations.get(key)) is None or work.stopped_early or work.failure:
                work = _preparations[key] = start(shared_bench())
            return work

    if (earlier := st.session_state.get(key)) and earlier.stopped_early:
        del st.session_state[key]
    return _when_done(remembered(key, join_or_start))


def warm(*models: str) -> bool:
    """Whether these models are loaded. If not, loads them in the background, and reruns the page then."""
    if not not_loaded(shared_bench(), models):
        return True
    key = f"loading {models}"
    if (earlier := st.session_state.get(key)) and earlier.latest:
        del st.session_state[key]  # its worker has died since
    work = remembered(key, lambda: WarmUp(shared_bench(), models))
    return bool(_when_done(work))


def _when_done(work: Experiment[Result]) -> Result | None:
    def draw() -> None:
        if work.running:
            st.html(progress_note("Getting ready.", work.doing))

    return work.latest if keep_drawing(work, draw) else None


def experiment_view(
    name: str,
    start: "Callable[[Workbench, Set], Experiment[Result]]",
    knobs: Set,
    draw: Callable[[Result], None],
    conclude: Callable[[Result], Takeaway],
    *,
    instant: Collection[str] = (),
    given: Hashable = None,
    only_on_click: bool = False,
) -> Result | None:
    """Run, Stop, progress and the result. Returns the whole result that is on the screen, if there is one.

    It runs at once on the first visit, and for each new input that the reader has `given`. The `instant`
    knobs only redraw. Experiments take the whole machine, so a student gets the recording of this name.
    Work that reaches a user's own tools is `only_on_click`: no link, reload or new input starts it.
    """
    runs = kept("runs", Runs)
    locked = is_student() and given is None

    def begin() -> Experiment[Result]:
        return start(shared_bench(), knobs)

    def present(result: Result, *, final: bool) -> Result:
        takeaway(conclude(result), result, final=final)
        draw(result)
        return result

    with st.container(horizontal=True, vertical_alignment="center"):
        # To start again in mid-run would hide the actions already taken, and invite them a second time.
        is_acting = only_on_click and runs.slot(name).busy
        again = st.button(
            "Run", f"run {name}", type="primary", icon=":material/play_arrow:", disabled=locked or is_acting
        )
        if again and not is_acting:
            runs.start(name, begin, given)
        elif not (locked or only_on_click):
            runs.open(name, begin, given)
        slot = runs.slot(name)
        busy = slot.busy
        st.button("Stop", f"stop {name}", icon=":material/stop:", on_click=slot.stop, disabled=not busy)
        status = "" if locked or busy else _status(slot, knobs, instant)
        if only_on_click and not (locked or busy):
            if slot.attempt is None:
                status = "This run can call your own tools, so it never starts by itself."
            elif given != slot.given:
                status = "The input has changed since this run."
        if status:
            st.html(callout("Press Run.", status, "caution"))
    if locked:
        return present(recorded(name, "In a class, only the instructor runs it."), final=True)

    if slot.attempt and not _watch(slot, busy, draw):
        return None
    if slot.good:
        return present(slot.good.result(), final=not (status or busy))
    return present(recorded(name), final=False) if name in recordings() and given is None else None


def last_good(name: str) -> Any:
    """The result of this visitor's latest whole run, for another tab to use."""
    return good.latest if (good := kept("runs", Runs).slot(name).good) else None


def _watch(slot: Slot, busy: bool, draw: Callable[[Any], None]) -> bool:
    """Draw the attempt as far as it has got. True if that leaves the screen free for a whole result."""
    work = slot.attempt
    assert work
    partial = work.latest is not None and (busy or (work.stopped_early and not slot.good))

    def draw_so_far() -> None:
        if work.running:
            st.html(progress_note("Running.", work.doing))
        if partial:
            draw(work.latest)

    keep_drawing(work, draw_so_far, lambda: not partial and work.latest is not None)
    if busy and work.ended:
        st.rerun()  # it ended while the buttons above were being drawn
    return not partial


def _status(slot: Slot, knobs: KnobSet, instant: Collection[str]) -> str:
    """Why the result on the screen is not that of these knobs, if it is not."""
    if slot.attempt is None:
        return "Another run of yours is still going, and this one would stop it."
    if slot.attempt is not slot.good:
        happened = "failed" if slot.attempt.failure else "was stopped early"
        return f"This run {happened}." + " The last good result is below." * bool(slot.good)
    elsewhere = {name for tab in screen().lab.tabs.values() for name in tab.acting(type(knobs))}
    ignored = {*instant, *elsewhere - {*screen().tab.acting(type(knobs))}}
    changed = {*slot.attempt.knobs.differences(knobs)} - ignored
    return "The knobs have changed since this run." if changed else ""
