"""A spoken question and its spoken answer, and where the silence between them goes."""

import base64
import functools

import streamlit as st

from workbench.charts import voice
from workbench.charts.markup import callout, tag
from workbench.errors import NotInstalled
from workbench.study.voice import Conversed, Conversing, VoiceKnobs, about_turns
from workbench.ui.knobs import knob_panel
from workbench.ui.live import experiment_view
from workbench.ui.pieces import begin_page, chart, show_the_code, takeaway
from workbench.ui.recorded import recorded
from workbench.ui.session import tenant
from workbench.voice.audio import require_voice


def draw(result: Conversed) -> None:
    words, player = st.columns([3, 2], vertical_alignment="center")
    said = tag("b", "Heard: "), result.heard, tag("b", " Answered: "), result.answer
    words.html(tag("div", *said, class_="wb-quiet"))
    player.audio(base64.b64decode(result.mp3), "audio/mpeg")
    chart(voice.timeline(result), "timeline")
    st.html(voice.waits(result))


begin_page("Why does a voice assistant pause before it speaks?")
st.caption(
    "This is a cascade, not a speech-to-speech model: Whisper writes the question down, the usual pipeline "
    "answers in text, and Piper reads that aloud."
)
spoken = st.sidebar.audio_input("Record a question", help="A browser allows this on localhost or over HTTPS.")
uploaded = st.sidebar.file_uploader(
    "Or upload one", max_upload_size=25, help="wav, mp3, m4a, flac, ogg or webm, of up to two minutes."
)
knobs = knob_panel(VoiceKnobs(), featured=list(VoiceKnobs.specs()))

try:
    require_voice()
except NotInstalled as error:
    st.html(callout("Not installed.", str(error), "caution"))
    takeaway(about_turns(sample := recorded("voice")))
    draw(sample)
else:
    own = uploaded or spoken
    start = functools.partial(Conversing, recording=own.getvalue() if own else b"", tenant=tenant())
    question = "how much sooner is the first sound, if speaking need not wait for the whole answer?"
    experiment_view("voice", start, knobs, question, draw, about_turns, upload=own.file_id if own else None)

show_the_code(
    {
        "The cascade": "workbench.voice.cascade",
        "Stages": "workbench.voice.stages",
        "Taking turns": "workbench.voice.turn_taking",
    }
)
