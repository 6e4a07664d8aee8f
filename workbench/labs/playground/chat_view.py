"""The chat, beside the pipeline that its latest request is passing through."""

import contextlib
import functools
import itertools
from collections.abc import Iterator

import streamlit as st

from workbench.charts import summary, waterfall
from workbench.charts.exchange import exchange, said_earlier
from workbench.charts.journey import journey
from workbench.charts.markup import Html, callout, tag
from workbench.core.knobs import Knobs
from workbench.core.trace import Loading, Reply, Trace
from workbench.labs.playground.chat import Chat, Turn
from workbench.labs.playground.examples import EXAMPLES, OPENING_QUESTION
from workbench.labs.playground.message_view import message_box, take_message
from workbench.labs.playground.photos import has_photos, text_of
from workbench.labs.playground.session_view import model_names, visitors_chat
from workbench.labs.playground.takeaways import about_reply
from workbench.labs.rag import uploads_view
from workbench.labs.rag.uploads import UPLOADS
from workbench.labs.tuning.names import ModelNames
from workbench.ui import address, launching
from workbench.ui.actions import attempt
from workbench.ui.knobs import set_knobs
from workbench.ui.memory import keeping, memory, showing
from workbench.ui.pieces import chart, progress_note, takeaway
from workbench.ui.recorded import recording
from workbench.ui.screen import screen
from workbench.ui.session import in_flight, is_student, outliving_the_page, shared_bench, watch


def chat_view(knobs: Knobs) -> None:
    with st.container(horizontal=True, gap="xsmall", vertical_alignment="center", key="examples"):
        st.caption(f"{screen().lab.question} Try:", width="content")
        clicked = [name for name, example in EXAMPLES.items() if st.button(name, help=example.help)]
    with st.container():  # always there, so that what is below keeps its place
        uploads_view.show_what_was_lost()
    left, right = st.columns([8, 5])
    transcript = left.container(height=380, autoscroll=True, key="transcript")
    pipeline = right.empty()
    figures = right.container(key="figures").empty()
    details = st.empty()

    names = model_names()

    def show(result: Reply | Trace) -> None:
        trace = result.trace if isinstance(result, Reply) else result
        pipeline.html(names.in_markup(journey(trace, ended=isinstance(result, Reply))))
        figures.html(summary(result, knobs.daily_requests))

    # Do what the visitor has asked for.
    first_visit = "chat" not in memory()
    with left:
        message_box()
        actions = st.container(horizontal=True, gap="xsmall", vertical_alignment="center")
        if first_visit:
            show(Trace(()))
            launching.wait_for_first_paint()
        chat = visitors_chat()
        with actions:
            new_turns = _next_turns(chat, knobs, clicked, first_visit)
            stop = st.empty()

    # Draw each new request as it runs. All earlier turns are one element, so that a cleared conversation
    # leaves nothing stale behind.
    earlier = transcript.empty()
    latest = transcript.empty()
    for number, turn in enumerate(new_turns):
        # The message box's own Stop ends the script, and would leave the stages drawn as running.
        stop.button("Stop", f"stop {number}", icon=":material/stop:", on_click=chat.stop)
        # An example is short, so it runs to its end even if nobody comes back to it.
        with contextlib.nullcontext() if turn.example else outliving_the_page(turn.stream):
            earlier.html(_transcript(chat, _turns_before(turn, chat), names))
            is_standing_in = False
            for trace in watch(turn.stream):
                latest.html(_under_way(chat, turn, trace))
                if not turn.is_warm_up:
                    show(trace)
                elif not is_standing_in:  # drawn only once, so that the reader can play it meanwhile
                    show(recording("chat")[0] if chat.unasked else Trace(()))
                    is_standing_in = True
    stop.empty()

    # Draw the whole conversation, and the request that the visitor picks from it.
    chat.give_up_opening(lambda: recording("chat")[0])
    earlier.html(_transcript(chat, chat.turns, names))
    latest.empty()
    if not chat.turns:
        show(chat.stand_in or Trace(()))
        return
    with actions:
        turn = _chosen(chat.turns)
        _report_button(chat, turn)
        _documents_switch(knobs)
    reply = turn.stream.result()
    show(reply)
    screen().shared = {} if chat.unasked else _link_parameters(turn)
    with details.container():
        takeaway(about_reply(reply), reply.to_dict())
        if turn.example and turn.knobs.differences(knobs):
            st.caption("This example ran with its own settings. *Ask again* uses the knobs in the sidebar.")
        elif any(has_photos(message) for message in turn.messages):
            st.caption("A chat with a photo in it goes to the vision model, and no documents are searched.")
        _gpu_note()
        chart(waterfall(reply.trace), "waterfall")


def _gpu_note() -> None:
    workers = shared_bench().instruments.models.workers.values()
    if reasons := dict.fromkeys(worker.why_not_gpu for worker in workers if worker.why_not_gpu):
        st.html(callout("Running on the CPU.", " ".join(reasons), "caution"))


def _next_turns(chat: Chat, knobs: Knobs, clicked: list[str], first_visit: bool) -> Iterator[Turn]:
    """Draws the buttons, and does what the visitor has asked for."""
    again = st.button(
        "Ask again", icon=":material/replay:", help="Send the last request again with the current knobs."
    )
    st.button(
        "New chat", icon=":material/add:", help="Clear the chat. Cached answers stay.", on_click=chat.clear
    )
    linked = address.take("example", "said", "prompt")
    typed, photos = take_message()
    prompt = linked.get("prompt", [""])[-1].strip()
    example = linked.get("example", [""])[-1]
    if chat.is_busy and not (clicked or typed or again or prompt or example):
        return chat.follow()  # after a reload, a change of tab, or a knob
    if not first_visit:
        chat.give_up_opening(lambda: recording("chat")[0])
    if clicked:
        return chat.run_example(clicked[0], knobs)
    if typed:
        return chat.say(typed, knobs, photos)
    if again:
        return chat.ask_again(knobs)
    if prompt or example in EXAMPLES:
        return chat.follow_link(example, [*linked.get("said", ()), prompt], knobs)
    # A roomful of opening examples would take a minute.
    return chat.open(knobs) if first_visit and not is_student() else iter(())


def _link_parameters(turn: Turn) -> address.Parameters:
    """What a link needs in order to send this request again. No link can carry a photo."""
    if turn.example:
        return {"example": [turn.example]}
    if any(has_photos(message) for message in turn.messages):
        return {}
    *history, prompt = (text_of(message) for message in turn.messages)
    return {"prompt": [prompt], "said": history} if history else {"prompt": [prompt]}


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


def _recorded_opening() -> Html:
    reply, banner = recording("chat")
    return tag("div", banner, exchange(OPENING_QUESTION, reply), class_="wb-exchange")


def _under_way(chat: Chat, turn: Turn, trace: Trace) -> str:
    if turn.is_warm_up and chat.unasked:
        return _loading_note("A live request will follow.", trace) + _recorded_opening()
    if turn.is_warm_up:
        return _loading_note("The example will run once the models are ready.", trace)
    thumbnails = [photo.thumbnail for photo in turn.photos]
    return said_earlier(turn.unseen) + exchange(turn.prompt, trace, photos=thumbnails) + _wait_note(trace)


def _loading_note(title: str, trace: Trace) -> Html:
    loads = [event for event in trace if isinstance(event, Loading)]
    if loads and loads[-1].message:
        return progress_note(title, loads[-1].message, loads[-1].fraction)
    return progress_note(title, "Warming up")


def _wait_note(trace: Trace) -> str:
    others = in_flight() - 1
    if trace.text or others < 1:
        return ""
    return callout("Please wait.", f"Your request is queued, and shares this machine with {others} more.")


def _turns_before(turn: Turn, chat: Chat) -> list[Turn]:
    """A running example may have added later ones already."""
    return list(itertools.takewhile(lambda other: other is not turn, chat.turns))


def _transcript(chat: Chat, turns: list[Turn], names: ModelNames) -> Html:
    parts = [_recorded_opening()] if chat.stand_in else []
    for turn in turns:
        if parts and (len(turn.messages) == 1 or turn.unseen):
            parts.append(tag("div", "With no earlier messages", class_="wb-quiet wb-divider"))
        reply = turn.stream.result()
        thumbnails = [photo.thumbnail for photo in turn.photos]
        said = exchange(turn.prompt, reply, photos=thumbnails)
        parts.append(said_earlier(turn.unseen))
        parts.append(names.in_markup(said))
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
