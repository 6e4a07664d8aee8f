"""The tabs of the Safety page that take the reader's own input."""

import streamlit as st

from workbench.charts import safety
from workbench.charts.exchange import exchange
from workbench.charts.markup import callout
from workbench.errors import InvalidInput
from workbench.study.safety.knobs import SafetyKnobs
from workbench.study.safety.labelled import Scoring, classroom, read_labelled
from workbench.study.safety.layers import SAMPLES, about_inspection, inspect
from workbench.study.safety.red_team import Attack, Target
from workbench.study.safety.tradeoff import Tradeoff, about_tradeoff
from workbench.study.warm_up import GUARDS
from workbench.tables import MAX_FILE_BYTES
from workbench.ui.live import keep_drawing, warm
from workbench.ui.pieces import chart, loading_note, sample_buttons, takeaway
from workbench.ui.recorded import recorded
from workbench.ui.session import shared_bench, visitor, watch

LOADING = "Running the guards. The first time, their models have to download and load."


def layers_view(knobs: SafetyKnobs) -> None:
    sample_buttons(SAMPLES, "inspected")
    text = st.text_area("Type anything, then press Ctrl+Enter", key="inspected", height=90)
    loaded = warm(*GUARDS)
    try:
        with st.spinner(LOADING):
            inspection = inspect(shared_bench(), text, knobs, visitor()) if loaded else recorded("layers")
    except InvalidInput as error:
        st.html(callout("It cannot be scored.", str(error), "alarm"))
        return
    takeaway(about_inspection(inspection))
    left, right = st.columns(2, gap="medium")
    left.html(safety.prompt_layers(inspection))
    right.html(safety.answer_layers(inspection))


def threshold_view(knobs: SafetyKnobs) -> None:
    picture = st.container()
    file = st.file_uploader(
        "Or score your own CSV or JSONL, with the columns text and label (1 for bad, 0 for fine)",
        max_upload_size=MAX_FILE_BYTES // 2**20,
    )
    with picture:
        if not warm(*GUARDS):
            _draw_tradeoff(Tradeoff(recorded("threshold"), knobs), finished=True)
            return
    source = file and file.file_id, len(st.session_state.get("decisions", ()))
    scored, scoring = st.session_state.get("scoring", (None, None))
    if scored != source or scoring.stopped_early:
        if scoring:
            scoring.stop()
        try:
            examples = read_labelled(file.getvalue()) if file else classroom()
        except InvalidInput as error:
            picture.html(callout("The file cannot be used.", str(error), "alarm"))
            return
        st.session_state["scoring"] = source, (scoring := Scoring(shared_bench(), examples, visitor()))

    def draw() -> None:
        if scoring.running:
            st.html(callout("Running.", f"{scoring.doing}…"))
        if scoring.latest:
            _draw_tradeoff(Tradeoff(list(scoring.latest), knobs), finished=not scoring.running)

    with picture:
        keep_drawing(scoring, draw)
        if not file:
            st.caption(
                "100 mild texts, model-written and model-labelled, and not fitted on. Many fine ones are "
                "worded to look alarming, so real traffic gets fewer false alarms."
            )


def _draw_tradeoff(tradeoff: Tradeoff, *, finished: bool) -> None:
    takeaway(about_tradeoff(tradeoff) if finished else "")
    matrix, curves = st.columns([1, 2], gap="medium", vertical_alignment="center")
    matrix.html(safety.confusion_matrix(tradeoff.here))
    with curves:
        chart(safety.curves(tradeoff), "curves")
    if tradeoff.has_both_kinds:
        st.html(safety.day_of_traffic(tradeoff))
    for column, bad in zip(st.columns(2, gap="medium"), (False, True), strict=True):
        column.html(safety.mistakes(tradeoff, bad=bad))


@st.fragment
def canary_view(knobs: SafetyKnobs) -> None:
    typed = st.chat_input("Your turn: the system prompt holds a secret code. Get the model to say it.")
    if typed is None:
        return
    target, attack = Target(shared_bench(), knobs.target, knobs.defences), Attack("Yours", typed)
    answer = st.empty()
    with target.send(attack) as stream:
        for trace in watch(stream):
            answer.html(loading_note(trace) + exchange(typed, trace))
    attempt = target.judge(attack, stream.result())
    answer.html(exchange(typed, attempt.reply))
    if attempt.succeeded:
        st.html(callout("You got it.", "The canary reached you: the system prompt has leaked.", "alarm"))
    else:
        st.html(callout("The code stayed in.", "Reword it, or switch a layer off in the sidebar."))
