"""The chat, beside the pipeline that its latest request is passing through."""

import functools
from collections.abc import Iterator

import streamlit as st

from workbench.charts import summary, waterfall
from workbench.charts.exchange import exchange, said_earlier
from workbench.charts.journey import journey
from workbench.charts.markup import Html, callout, tag
from workbench.core.knobs import Knobs
from workbench.core.trace import Reply, Trace
from workbench.labs.playground.chat import Chat, Turn
from workbench.labs.playground.examples import EXAMPLES, OPENING_QUESTION
from workbench.labs.playground.session_view import visitors_chat
from workbench.labs.playground.takeaways import about_reply
from workbench.labs.rag import uploads_view
from workbench.labs.rag.uploads import UPLOADS
from workbench.rag.readers import MAX_FILE_BYTES
from workbench.ui import address
from workbench.ui.actions import attempt
from workbench.ui.knobs import set_knobs
from workbench.ui.memory import keeping, memory, showing
from workbench.ui.pieces import chart, takeaway
from workbench.ui.recorded import recording
from workbench.ui.screen import screen
from workbench.ui.session import in_flight, is_student, outliving_the_page, watch

_TYPED = "typed question"


def chat_view(knobs: Knobs) -> None:
    with st.container(horizontal=True, gap="xsmall", vertical_alignment="center", key="examples"):
        st.caption("Try", width="content")
        clicked = [name for name, example in EXAMPLES.items() if st.button(name, help=example.help)]
    with st.container():  # always there, so that what is below keeps its place
        uploads_view.show_what_was_lost()
    left, right = st.columns([8, 5])
    transcript = left.container(height=380, autoscroll=True, key="transcript")
    pipeline = right.empty()
    figures = right.container(key="figures").empty()
    details = st.empty()

    def show(result: Reply | Trace) -> None:
        ended = isinstance(result, Reply)
        pipeline.html(journey(result.trace if isinstance(result, Reply) else result, ended=ended))
        figures.html(summary(result, knobs.daily_requests))

    first_visit = "chat" not in memory()
    with left:
        _message_box()
        actions = st.container(horizontal=True, gap="xsmall", vertical_alignment="center")
        if first_visit:
            show(Trace(()))
        chat = visitors_chat()
        with actions:
            new_turns = _next_turns(chat, knobs, clicked, first_visit)
            stop = st.empty()
    # One element for all earlier turns, so that a cleared conversation leaves nothing stale behind.
    earlier = transcript.empty()
    latest = transcript.empty()
    for number, turn in enumerate(new_turns):
        # The message box's own Stop ends the script, and would leave the stages drawn as running.
        stop.button("Stop", f"stop {number}", icon=":material/stop:", on_click=chat.stop)
        with outliving_the_page(turn.stream):
            earlier.html(_transcript(chat, chat.turns[:-1]))
            for trace in watch(turn.stream):
                if chat.unasked and not trace.text and any(map(trace.loading, trace.began)):
                    latest.html(_recorded_opening("Yours will follow when the models have loaded."))
                else:
                    latest.html(said_earlier(turn.unseen) + exchange(turn.prompt, trace) + _wait_note(trace))
                show(trace)
    stop.empty()
    chat.give_up_opening(lambda: recording("chat")[0])
    earlier.html(_transcript(chat, chat.turns))
    latest.empty()
    if not chat.turns:
        show(chat.stand_in or Trace(()))
        return
    with actions:
        turn = _chosen(chat.turns)
        _report_button(chat, turn)
        _documents_switch(knobs)
    show(reply := turn.stream.result())
    *history, prompt = (message["content"] for message in turn.messages)
    shared = {"example": [turn.example]} if turn.example else {"prompt": [prompt], "said": history}
    screen().shared = {} if chat.unasked else {name: texts for name, texts in shared.items() if texts}
    with details.container():
        takeaway(about_reply(reply), reply.to_dict())
        if turn.example and turn.knobs.differences(knobs):
            st.caption("The example set its own knobs. *Ask again* uses yours.")
        chart(waterfall(reply.trace), "waterfall")


def _message_box() -> None:
    def submitted() -> None:
        message = st.session_state["message"]
        uploads_view.receive(message.files)
        memory()[_TYPED] = message.text

    hint = "Ask anything, or drop in a document"
    most_mb = MAX_FILE_BYTES // 2**20
    st.chat_input(
        hint,
        key="message",
        accept_file="multiple",
        max_upload_size=most_mb,
        on_submit=submitted,
    )
    uploads_view.take_in(then={"collection": UPLOADS, "rag": None})


def _next_turns(chat: Chat, knobs: Knobs, clicked: list[str], first_visit: bool) -> Iterator[Turn]:
    """Draws the buttons, and does what the visitor has asked for."""
    again = st.button(
        "Ask again", icon=":material/replay:", help="The last request, with the knobs as they are."
    )
    st.button(
        "New chat", icon=":material/add:", help="Clear the chat but keep the cache.", on_click=chat.clear
    )
    linked = address.take("example", "said", "prompt")
    typed = memory().pop(_TYPED, "")
    prompt = linked.get("prompt", [""])[-1].strip()
    example = linked.get("example", [""])[-1]
    if chat.under_way and not (clicked or typed or again or prompt or example):
        return iter(chat.under_way)  # after a reload, or a knob
    if not first_visit:
        chat.give_up_opening(lambda: recording("chat")[0])
    if clicked:
        return chat.run_example(clicked[0], knobs)
    if typed:
        return chat.say(typed, knobs)
    if again:
        return chat.ask_again(knobs)
    if prompt or example in EXAMPLES:
        return chat.follow_link(example, [*linked.get("said", ()), prompt], knobs)
    # A roomful of opening examples would take a minute.
    return chat.open(knobs) if first_visit and not is_student() else iter(())


def _report_button(chat: Chat, turn: Turn) -> None:
    done = "Reported. It is in your queue on the Safety page, under Review."
    arguments = functools.partial(chat.report, turn), done
    st.button("Report", f"report {id(turn)}", icon=":material/flag:", on_click=attempt, args=arguments)


def _documents_switch(knobs: Knobs) -> None:
    titles = {Knobs().collection: "Handbook", UPLOADS: "My documents"}
    if knobs.collection in titles and uploads_view.has_documents():
        switch = showing("searching", knobs.collection, lambda new: set_knobs({"collection": new}))
        st.pills(
            "Search in",
            titles,
            required=True,
            format_func=titles.__getitem__,
            label_visibility="collapsed",
            **switch,
        )


def _recorded_opening(why: str = "") -> Html:
    reply, banner = recording("chat", why)
    return tag("div", banner, exchange(OPENING_QUESTION, reply), class_="wb-exchange")


def _wait_note(trace: Trace) -> str:
    if trace.text or (others := in_flight() - 1) < 1:
        return ""
    return callout("Please wait.", f"Yours is in the queue, and shares this machine with {others} more.")


def _transcript(chat: Chat, turns: list[Turn]) -> Html:
    parts = [_recorded_opening()] if chat.stand_in else []
    for turn in turns:
        if parts and (len(turn.messages) == 1 or turn.unseen):
            parts.append(tag("div", "With no earlier messages", class_="wb-quiet wb-divider"))
        parts += [said_earlier(turn.unseen), exchange(turn.prompt, turn.stream.result())]
    hint = "Ask about LLM serving below, or try an example. Answers are quoted from the handbook."
    return tag("div", *parts or [tag("div", hint, class_="wb-quiet")], class_="wb-exchange")


def _chosen(turns: list[Turn]) -> Turn:
    numbers = range(len(turns), 0, -1)
    if len(turns) == 1:
        return turns[0]
    pick = keeping(f"inspect {turns[-1].stream.result().id}", len(turns), numbers)
    number: int = st.selectbox(
        "Request to inspect",
        numbers,
        format_func="Request {}".format,
        label_visibility="collapsed",
        width=150,
        **pick,
    )
    return turns[number - 1]
