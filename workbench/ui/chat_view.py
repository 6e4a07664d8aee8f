"""The chat, beside the pipeline that its latest request is passing through."""

from collections.abc import Iterator

import streamlit as st

from workbench.charts import diagram, summary, waterfall
from workbench.charts.exchange import exchange
from workbench.charts.markup import callout
from workbench.knobs import Knobs
from workbench.study.chat import Chat, Turn
from workbench.study.examples import EXAMPLES, OPENING_QUESTION
from workbench.study.takeaways import about_reply
from workbench.trace import Reply, Trace
from workbench.ui.pieces import chart, takeaway
from workbench.ui.recorded import recording
from workbench.ui.session import in_flight, is_student, remembered, shared_bench, tenant, visitor, watch
from workbench.ui.sharing import linked_prompt, offer_prompt


def chat_view(knobs: Knobs) -> None:
    with st.container(horizontal=True, gap="xsmall", vertical_alignment="center"):
        st.caption("Try", width="content")
        clicked = [name for name, example in EXAMPLES.items() if st.button(name, help=example.help)]
    figures = st.empty()
    left, right = st.columns([1, 1], gap="medium")
    transcript = left.container(height=340, autoscroll=True, key="transcript")
    typed = left.chat_input("Ask anything, or about LLM serving", submit_mode="stop")
    actions = left.container(horizontal=True, gap="xsmall", vertical_alignment="center")
    again = actions.button(
        "Ask again", icon=":material/replay:", help="The last request, with the knobs as they are now."
    )
    forget = actions.button("New chat", icon=":material/add:", help="Forget the history but keep the cache.")
    report = actions.button("Report", icon=":material/flag:", help="Send this answer to the review queue.")
    chooser, pipeline, caption, lesson = actions.empty(), right.empty(), right.empty(), st.empty()

    def show(result: Reply | Trace) -> None:
        figures.html(summary(result, knobs.daily_requests))
        pipeline.html(diagram(result.trace if isinstance(result, Reply) else result))

    first_visit = "chat" not in st.session_state
    if first_visit:
        show(Trace(()))
    chat = remembered("chat", lambda: Chat(shared_bench(), visitor(), tenant()))
    for turn in chat.turns[-1:]:
        turn.stream.close()  # the run that was drawing it has been interrupted

    new_turns: Iterator[Turn] = iter(())
    if first_visit and (linked := st.query_params.get("example")) in EXAMPLES:
        clicked = [str(linked)]
    if clicked:
        new_turns = chat.run_example(clicked[0], knobs)
    elif typed is not None:
        new_turns = chat.say(typed, knobs)
    elif again:
        new_turns = chat.ask_again(knobs)
    elif forget:
        chat.clear()
    elif first_visit and linked_prompt():
        new_turns = chat.say(linked_prompt(), knobs)
    elif first_visit and not is_student():  # a roomful of opening examples would take a minute
        new_turns = chat.open(knobs)
    _keep_link_true(chat)

    # One element for all earlier turns, so that a cleared conversation leaves nothing stale behind.
    earlier, latest = transcript.empty(), transcript.empty()
    for turn in new_turns:
        with turn.stream:
            earlier.html(_transcript(chat.turns[:-1]))
            for trace in watch(turn.stream):
                if chat.unasked and not trace.text and any(map(trace.loading, trace.began)):
                    latest.html(_recorded_opening("Yours will follow when the models have loaded.")[1])
                else:
                    latest.html(exchange(turn.prompt, trace) + _wait_note(trace))
                show(trace)
    if not chat.turns and chat.unasked:
        reply, opening = _recorded_opening("Type a question below to send your own.")
        earlier.html(opening)
        show(reply)
        return
    if not chat.turns:
        earlier.caption("Type a question below, or try an example above.")
        show(Trace(()))
        return
    earlier.html(_transcript(chat.turns))
    latest.empty()
    if chat.unasked and chat.turns[-1].stream.result().outcome == "failed":
        latest.html(_recorded_opening("The other pages have recorded runs too.")[1])
    if not chat.unasked:
        offer_prompt(chat.turns[-1].prompt)

    with chooser:
        reply = _chosen(chat.turns).stream.result()
    show(reply)
    if report:
        st.toast(chat.report(reply))
    caption.caption(_caption(chat, knobs))
    with lesson.container():
        takeaway(about_reply(reply))
        chart(waterfall(reply.trace), "waterfall")


def _keep_link_true(chat: Chat) -> None:
    if chat.example:
        st.query_params["example"] = chat.example
    elif "example" in st.query_params:
        del st.query_params["example"]


def _recorded_opening(why: str) -> tuple[Reply, str]:
    reply, banner = recording("chat", why)
    return reply, banner + exchange(OPENING_QUESTION, reply)


def _wait_note(trace: Trace) -> str:
    if trace.text or (others := in_flight() - 1) < 1:
        return ""
    return callout("Please wait.", f"Yours is in the queue, and shares this machine with {others} more.")


def _transcript(turns: list[Turn]) -> str:
    return f'<div class="wb-exchange">{"".join(exchange(t.prompt, t.stream.result()) for t in turns)}</div>'


def _chosen(turns: list[Turn]) -> Turn:
    if len(turns) == 1:
        return turns[0]
    number = st.selectbox(
        "Request to inspect",
        range(len(turns), 0, -1),
        format_func=lambda number: f"Inspect request {number}",
        label_visibility="collapsed",
        key=f"inspect_{turns[-1].stream.result().id}",
    )
    return turns[number - 1]


def _caption(chat: Chat, knobs: Knobs) -> str:
    if chat.example and chat.turns[-1].knobs.differences(knobs):
        return "The example set its own knobs. *Ask again* uses yours."
    return "Click a stage for its evidence. These tiny models are often wrong."
