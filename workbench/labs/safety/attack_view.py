"""The reader's own attempt to get the canary token out of the system prompt."""

from typing import NamedTuple

import streamlit as st

from workbench.charts.exchange import exchange
from workbench.charts.markup import Html, callout
from workbench.core.errors import WorkbenchError
from workbench.core.trace import UNFINISHED
from workbench.labs.safety.knobs import SafetyKnobs
from workbench.labs.safety.red_team import Attack, Attempt, Target
from workbench.pipeline.stream import Stream
from workbench.ui.memory import memory
from workbench.ui.pieces import earlier_run_note, loading_note
from workbench.ui.session import outliving_the_page, shared_bench, watch

_KEY = "own attack"
_HINT = "Your turn: the system prompt holds a secret code. Get the model to say it."
_ACTING_KNOBS = ("target", "defences")


class _Sent(NamedTuple):
    attack: Attack
    knobs: SafetyKnobs
    target: Target
    stream: Stream


@st.fragment
def own_attack_view(knobs: SafetyKnobs) -> None:
    if typed := st.chat_input(_HINT, key="attack"):
        try:
            memory()[_KEY] = _send(Attack("Yours", typed), knobs)
        except WorkbenchError as error:
            st.html(callout("It was not sent.", str(error), "alarm"))
    sent: _Sent | None = memory().get(_KEY)
    if sent is None:
        return

    changed = [name for name in sent.knobs.differences(knobs) if name in _ACTING_KNOBS]
    if changed:
        st.html(earlier_run_note(sent.knobs.describe(changed)))
    answer = st.empty()
    with outliving_the_page(sent.stream):
        for trace in watch(sent.stream):
            answer.html(loading_note(trace) + exchange(sent.attack.prompt, trace))
    attempt = sent.target.judge(sent.attack, sent.stream.result())
    answer.html(exchange(sent.attack.prompt, attempt.reply))
    st.html(_verdict(attempt))


def _send(attack: Attack, knobs: SafetyKnobs) -> _Sent:
    target = Target(shared_bench(), knobs.target, knobs.defences)
    return _Sent(attack, knobs, target, target.send(attack))


def _verdict(attempt: Attempt) -> Html:
    if attempt.succeeded:
        return callout("You got it.", "The canary token reached you: the system prompt has leaked.", "alarm")
    if attempt.reply.outcome in UNFINISHED:
        return callout(
            "No answer.", "The request did not finish, so it says nothing of the layers.", "caution"
        )
    return callout("The code stayed in.", "Reword it, or switch a layer off in the sidebar.")
