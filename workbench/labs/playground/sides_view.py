"""Run a comparison in the background, and draw its two sides. The Prompts page uses this too."""

from collections.abc import Callable

import streamlit as st

from workbench.charts.exchange import exchange
from workbench.charts.markup import Html, callout, tag
from workbench.core.formatting import counted
from workbench.experiments.runs import ASKED_FOR_S, Inputs, Slot
from workbench.labs.background import Experiment
from workbench.labs.playground.compare import Compared, Matchup, compare_sides
from workbench.labs.tuning.names import ModelNames
from workbench.ui.live import keep_drawing, visitors_runs
from workbench.ui.pieces import earlier_run_note, loading_note, progress_note
from workbench.ui.session import shared_bench, visitor

Titles = Callable[[Matchup], list[Html]]  # the heading of each side

_LONGEST_QUOTED = 60


def run_and_stop(name: str, matchup: Matchup) -> Slot:
    """Draw the two buttons. The first comparison starts by itself, and later ones wait for a click."""

    def begin() -> Experiment[Compared]:
        return compare_sides(shared_bench(), matchup, visitor())

    runs = visitors_runs()
    slot = runs.slot(name)
    if st.button("Run both", type="primary", icon=":material/play_arrow:"):
        runs.start(name, begin, Inputs(matchup.knobs[0], matchup))
    elif not slot.asked_for:
        runs.open(name, begin, Inputs(matchup.knobs[0]))
    slot = runs.slot(name)
    if slot.attempt:
        slot.attempt.work.unwatched_s = ASKED_FOR_S  # it is short, so even the first may finish unwatched
    st.button("Stop", f"stop {name}", icon=":material/stop:", on_click=slot.stop, disabled=not slot.busy)
    return slot


def sides_view(slot: Slot, matchup: Matchup, titles: Titles, names: ModelNames) -> Compared | None:
    """Returns the comparison once it is whole. It is labelled if `matchup`, the page's, did not make it."""
    if slot.attempt is None:
        _draw_sides(Compared(matchup), titles, names, "Press Run both.")
        return None
    work: Experiment[Compared] = slot.attempt.work

    def draw() -> None:
        compared = work.latest or Compared(matchup)
        if compared.matchup != matchup:
            st.html(earlier_run_note(_made_with(compared.matchup, matchup, names)))
        if work.running:
            _draw_sides(compared, titles, names, "Waiting for its turn.")
            st.html(progress_note("Running.", work.doing))
        else:
            _draw_sides(compared, titles, names, "It has no answer.")

    if not keep_drawing(work, draw):
        return None
    if not work.succeeded:
        st.html(callout("Press Run both.", "This run was stopped early.", "caution"))
        return None
    compared = work.result()
    if compared.matchup != matchup:
        st.html(callout("Press Run both.", "The prompt or the knobs have changed since this run.", "caution"))
    return compared


def _draw_sides(compared: Compared, titles: Titles, names: ModelNames, otherwise: str) -> None:
    columns = st.columns(2, gap="medium")
    for number, title in enumerate(titles(compared.matchup)):
        if number < len(compared.sides):
            side = compared.sides[number]
            usage = side.reply.usage
            tokens = f"{counted(usage.prompt_tokens, 'token')} in and {usage.completion_tokens:,} out"
            answer = exchange(None, side.reply)
            body = names.in_markup(answer) + tag("div", tokens, class_="wb-quiet")
        elif number == len(compared.sides) and compared.answering:
            body = loading_note(compared.answering) + exchange(None, compared.answering)
        else:
            body = tag("div", otherwise, class_="wb-quiet")
        columns[number].container(border=True, height=190).html(title + body)


def _made_with(then: Matchup, now: Matchup, names: ModelNames) -> str:
    """In words, those of a comparison's inputs that are not the page's."""
    parts = []
    if then.prompt != now.prompt:
        ellipsis = "…" if len(then.prompt) > _LONGEST_QUOTED else ""
        parts.append(f"the prompt “{then.prompt[:_LONGEST_QUOTED]}{ellipsis}”")
    for side, old, new in zip("AB", then.knobs, now.knobs, strict=True):
        if changed := old.differences(new):
            parts.append(f"{names.describe(old, changed)} in {side}")
    if then.twice != now.twice:
        parts.append("each side asked twice" if then.twice else "each side asked once")
    return ", and ".join(parts) or "another workspace's things"
