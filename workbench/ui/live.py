"""Draw long work while it runs, and let the reader stop it. Until it has a result, draw a recorded one."""

import math
import threading
from collections.abc import Callable, Collection, Hashable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

import streamlit as st
from cachetools import TTLCache

from workbench.charts.markup import callout
from workbench.core.knobset import KnobSet
from workbench.core.takeaway import Takeaway
from workbench.experiments.recordings import recordings
from workbench.experiments.running import Experiment
from workbench.experiments.runs import UNWATCHED_S, Begin, Inputs, Run, Runs, Slot
from workbench.experiments.sharing import shared
from workbench.experiments.warm_up import not_loaded, warm_up
from workbench.ui.memory import kept
from workbench.ui.pieces import earlier_run_note, progress_note, takeaway
from workbench.ui.recorded import recorded
from workbench.ui.screen import on_screen, screen
from workbench.ui.session import is_student, remembered, shared_bench

if TYPE_CHECKING:
    from workbench.bench import Workbench

Result = TypeVar("Result")
Set = TypeVar("Set", bound=KnobSet)

_REDRAW_S = 1.0
_preparations: TTLCache[str, Experiment[Any]] = TTLCache(maxsize=64, ttl=3600)
_preparing = threading.Lock()


def keep_drawing(
    work: Experiment[Any], draw: Callable[[], None], until: Callable[[], bool] = lambda: False
) -> bool:
    """Redraw just this part until the work ends, and say whether it ended well. `until` redraws all."""
    was_running = work.running
    if math.isinf(work.unwatched_s):
        work.unwatched_s = UNWATCHED_S
    page = screen()  # by the time of a redraw, an embedded tab has given way to the page around it

    @st.fragment(run_every=_REDRAW_S if was_running else None)
    def redraw() -> None:
        if was_running and (not work.running or until()):
            st.rerun()  # the whole page, which ends the timer and adds the conclusions
        if work.failure:
            st.html(callout("It could not run.", work.failure, "alarm"))
        with on_screen(page):
            draw()

    redraw()
    return not (was_running or work.failure)


def prepared(key: str, start: "Callable[[Workbench], Experiment[Result]]") -> Result | None:
    """Work that a page needs done before it can begin. It is done once for all visitors."""

    def join_or_start() -> Experiment[Result]:
        with _preparing:
            work = _preparations.get(key)
            if work is None or work.stopped_early or work.failure:
                work = start(shared_bench())
                _preparations[key] = work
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
    work = remembered(key, lambda: warm_up(shared_bench(), models))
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

    Visitors who run the same `start` with the same knobs share one execution. A closure is never the same.
    """
    inputs = Inputs(knobs, given)
    locked = is_student() and given is None

    def begin() -> Experiment[Result]:
        if only_on_click or given is not None:
            return start(shared_bench(), knobs)
        return shared(start, shared_bench(), knobs)

    def present(result: Result, *, final: bool) -> Result:
        said = conclude(result)
        if given is not None:
            said = replace(said, answer=None)  # a prediction asks about the lab's own input
        takeaway(said, result, final=final, picture=lambda: draw(result))
        return result

    with st.container(horizontal=True, vertical_alignment="center"):
        slot = _run_and_stop(name, begin, inputs, locked=locked, only_on_click=only_on_click)
        busy = slot.busy
        status = "" if locked or busy else _status(slot, inputs, instant, only_on_click)
        if status:
            st.html(callout("Press Run.", status, "caution"))
    if locked:
        why = "In a class, only the instructor runs it."
        return present(recorded(name, why, follows=instant), final=True)

    if slot.attempt and not _watch(slot, busy, draw, _made_with(slot.attempt, inputs, instant)):
        return None
    if good := slot.good:
        made_with = _made_with(good, inputs, instant)
        if made_with or busy:
            st.html(earlier_run_note(made_with))
        return present(good.work.result(), final=not (status or busy or made_with))
    if name in recordings() and given is None:
        return present(recorded(name, follows=instant), final=False)
    return None


def visitors_runs() -> Runs:
    """They outlast a reload, and a change of tab or page."""
    return kept("runs", Runs)


def last_good(name: str) -> Any:
    """The result of this visitor's latest whole run, for another tab to use."""
    good = visitors_runs().slot(name).good
    return good.work.latest if good else None


def _run_and_stop(name: str, begin: Begin, inputs: Inputs, *, locked: bool, only_on_click: bool) -> Slot:
    """Draw the two buttons, and start the experiment if it is due."""
    runs = visitors_runs()
    # To start again in mid-run would hide the actions already taken, and invite them a second time.
    is_acting = only_on_click and runs.slot(name).busy
    pressed = st.button(
        "Run", f"run {name}", type="primary", icon=":material/play_arrow:", disabled=locked or is_acting
    )
    if pressed and not is_acting:
        runs.start(name, begin, inputs)
    elif not (locked or only_on_click or _waits_its_turn(name)):
        runs.open(name, begin, inputs)
    slot = runs.slot(name)
    st.button("Stop", f"stop {name}", icon=":material/stop:", on_click=slot.stop, disabled=not slot.busy)
    return slot


def _waits_its_turn(name: str) -> bool:
    """Starting one experiment stops the others, so several on one page must run from the top down."""
    embedding = screen().embedding
    if embedding is None:
        return False
    is_another_busy = any(visitors_runs().slot(other).busy for other in embedding.runs_above)
    embedding.runs_above.append(name)
    return is_another_busy


def _watch(slot: Slot, busy: bool, draw: Callable[[Any], None], made_with: str) -> bool:
    """Draw the attempt as far as it has got. True if that leaves the screen free for a whole result."""
    assert slot.attempt
    work = slot.attempt.work
    partial = (busy and work.latest is not None) or slot.keeps_a_part

    def draw_so_far() -> None:
        if work.running:
            st.html(progress_note("Running.", work.doing))
        if partial:
            if made_with:
                st.html(earlier_run_note(made_with))
            draw(work.latest)

    keep_drawing(work, draw_so_far, lambda: not partial and work.latest is not None)
    if busy and work.ended:
        st.rerun()  # it ended while the buttons above were being drawn
    return not partial


def _status(slot: Slot, inputs: Inputs, instant: Collection[str], only_on_click: bool) -> str:
    """Why the screen has no result of these inputs, if it has none."""
    if slot.attempt is None:
        if only_on_click:
            return "This run can call your own tools, so it never starts by itself."
        return "Another run of yours is still going, and this one would stop it."
    if inputs.given != slot.given:
        return "The input has changed since this run."
    if slot.attempt is not slot.good:
        happened = "This run failed." if slot.attempt.work.failure else "This run was stopped early."
        shows_the_last = slot.good and not slot.keeps_a_part
        return f"{happened} The last good result is below." if shows_the_last else happened
    if _changed_knobs(slot.attempt.inputs.knobs, inputs.knobs, instant):
        return "The knobs have changed since this run."
    return ""


def _made_with(run: Run, inputs: Inputs, instant: Collection[str]) -> str:
    """In words, those of a run's inputs that are no longer the page's."""
    differences = []
    if run.inputs.given != inputs.given:
        differences.append("the lab's own input" if run.inputs.given is None else "an earlier input of yours")
    if changed := _changed_knobs(run.inputs.knobs, inputs.knobs, instant):
        differences.append(run.inputs.knobs.describe(changed))
    return ", and ".join(differences)


def _changed_knobs(then: KnobSet, now: KnobSet, instant: Collection[str]) -> list[str]:
    """A knob that only redraws, or acts only on other tabs, does not make a result stale."""
    page = screen()
    on_some_tab = {name for tab in page.lab.tabs.values() for name in tab.acting(type(now))}
    only_elsewhere = on_some_tab - set(page.tab.acting(type(now)))
    return [name for name in then.differences(now) if name not in instant and name not in only_elsewhere]
