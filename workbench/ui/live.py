"""Draw long work while it runs, and let the reader stop it. Until it has a result, draw a recorded one."""

import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import streamlit as st
from cachetools import TTLCache

from workbench.charts.markup import callout
from workbench.knobset import KnobSet
from workbench.study.background import Background, Experiment
from workbench.study.warm_up import WarmUp, not_loaded
from workbench.ui.pieces import takeaway
from workbench.ui.recorded import recorded
from workbench.ui.session import is_student, remembered, shared_bench

if TYPE_CHECKING:
    from workbench.bench import Workbench

Result = TypeVar("Result")
Set = TypeVar("Set", bound=KnobSet)

_REDRAW_S = 1.0
_UNWATCHED_S = 20.0  # a busy machine can keep a browser from redrawing for many seconds
_preparations: TTLCache[str, Experiment[Any]] = TTLCache(maxsize=64, ttl=3600)
_preparing = threading.Lock()


def keep_drawing(
    work: Background, draw: Callable[[], None], until: Callable[[], bool] = lambda: False
) -> bool:
    """Redraw just this part of the page until the work ends, and say whether it has. `until` redraws all."""
    work.unwatched_s, was_running = _UNWATCHED_S, work.running

    @st.fragment(run_every=_REDRAW_S if was_running else None)
    def redraw() -> None:
        if was_running and (not work.running or until()):
            st.rerun()  # the whole page, which ends the timer and adds the conclusions
        if work.failure:
            st.html(callout("It could not run.", work.failure, "alarm"))
        draw()

    redraw()
    return not was_running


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
            st.html(callout("Getting ready.", f"{work.doing}…"))

    return work.latest if keep_drawing(work, draw) else None


def experiment_view(
    name: str,
    start: "Callable[[Workbench, Set], Experiment[Result]]",
    knobs: Set,
    question: str,
    draw: Callable[[Result], None],
    conclude: Callable[[Result], str],
    uses: Sequence[str] | None = None,
    upload: str | None = None,
) -> Result | None:
    """Runs at once on the first visit, or for a new upload. Returns a result that is final or recorded.

    Experiments take the whole machine, so a student gets the recording of this name, except for an upload.
    """

    def draw_recording(why: str = "") -> Result | None:
        if upload:
            return None
        result: Result = recorded(name, why)
        takeaway(conclude(result))
        draw(result)
        return result

    locked = is_student() and not upload
    with st.container(horizontal=True, vertical_alignment="center"):
        again = st.button("Run", type="primary", icon=":material/play_arrow:", disabled=locked)
        stop = st.button("Stop", icon=":material/stop:", disabled=locked)
        st.markdown(f"**Predict:** {question}", width="stretch")
    if locked:
        return draw_recording("In a class, only the instructor runs it.")

    runs: dict[tuple[str, str | None], Experiment[Any]] = remembered("experiments", dict)
    for key, other in runs.items():
        if again or stop or key != (name, upload):
            other.stop()
    if again or (name, upload) not in runs:
        runs[name, upload] = start(shared_bench(), knobs)
    experiment: Experiment[Result] = runs[name, upload]
    changed = [knob for knob in experiment.knobs.differences(knobs) if uses is None or knob in uses]
    has_result = experiment.latest is not None

    def draw_latest() -> None:
        if experiment.running:
            st.html(callout("Running.", f"{experiment.doing}…"))
        elif changed or experiment.stopped_early:
            why = "The knobs have changed since this run." if changed else "This run was stopped early."
            st.html(callout("Press Run.", why))
        elif has_result and experiment.latest is not None and not experiment.failure:
            takeaway(conclude(experiment.latest))
        if has_result and experiment.latest is not None:
            draw(experiment.latest)

    ended = keep_drawing(experiment, draw_latest, lambda: not has_result and experiment.latest is not None)
    if not has_result:
        return draw_recording() if experiment.latest is None else st.rerun()
    return experiment.latest if ended else None
