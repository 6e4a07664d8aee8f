"""The tabs of the RAG page."""

import streamlit as st

from workbench import tables
from workbench.charts import rag
from workbench.charts.exchange import exchange
from workbench.charts.maps import MAP_CAPTION
from workbench.charts.markup import callout, tag
from workbench.errors import InvalidInput
from workbench.rag.chunking import EMBEDDER_READS
from workbench.rag.index import PassageIndex
from workbench.rag.readers import MAX_FILE_BYTES, READERS
from workbench.rag.sources import Upload
from workbench.study.rag.desk import SAMPLES, UPLOADS, Desk, Found, about_answers, about_chunks, about_search
from workbench.study.rag.indexes import IndexRace, IndexReport, about_indexes
from workbench.study.rag.knobs import RagKnobs
from workbench.study.rag.scoring import Marks, Scoring, about_marks, read_questions, shipped_questions
from workbench.trace import ENDS_REQUEST, Quote, Reply
from workbench.ui.live import experiment_view
from workbench.ui.pieces import chart, loading_note, progress_bar, sampled_input, takeaway
from workbench.ui.recorded import recorded
from workbench.ui.session import remembered, watch

_SIDES = ("Without retrieval", "With retrieval")


def recorded_view(tab: str) -> None:
    if tab == "Search":
        _draw_search(recorded("search", f"The question: {next(iter(SAMPLES.values()))}"))
    elif tab == "Answer":
        replies = recorded("answers", f"The question: {next(iter(SAMPLES.values()))}")
        takeaway(about_answers(*replies))
        for column, title, reply in zip(st.columns(2, gap="medium"), _SIDES, replies, strict=True):
            column.html(tag("div", tag("b", title), exchange(None, reply)))
    elif tab == "Score":
        takeaway(about_marks(marks := recorded("marks")))
        _draw_marks(marks)
    elif tab == "Indexes":
        takeaway(about_indexes(reports := recorded("indexes")))
        _draw_indexes(reports)


def search_view(desk: Desk, index: PassageIndex, knobs: RagKnobs) -> None:
    with st.spinner("Searching."):
        found = desk.find(index, sampled_input(SAMPLES, "question"))
    _draw_search(found)


def _draw_search(found: Found) -> None:
    takeaway(about_search(found.search))
    left, right = st.columns(2, gap="medium")
    with left:
        chart(rag.ranks(found.search), "ranks")
    with right:
        chart(rag.passage_map(found), "passage_map")
    st.html(rag.candidate_table(found.search))
    st.caption(MAP_CAPTION)


def uploader(desk: Desk) -> None:
    """Takes the files in, then empties itself and turns the page to them."""
    batch = st.session_state.get("upload batch", 0)
    label = f"Add your own: {', '.join(READERS)}"
    files = st.file_uploader(
        label, accept_multiple_files=True, max_upload_size=MAX_FILE_BYTES // 2**20, key=f"files {batch}"
    )
    if files:
        try:
            with progress_bar() as progress:
                report = desk.upload([Upload(file.name, file.getvalue()) for file in files], progress)
            st.session_state.update({"upload problems": report.problems, "show uploads": True})
        except InvalidInput as error:
            st.session_state["upload problems"] = [str(error)]
        st.session_state["upload batch"] = batch + 1
        st.rerun()
    for problem in st.session_state.get("upload problems", ()):
        st.html(callout("Left out.", problem, "alarm"))


def chunks_view(desk: Desk, index: PassageIndex, knobs: RagKnobs) -> None:
    takeaway(about_chunks(index))
    if too_long := sum(tokens > EMBEDDER_READS for tokens in index.tokens):
        why = f"{too_long:,} chunks are longer than the {EMBEDDER_READS} tokens that the embedder reads."
        st.html(callout("Too long.", f"{why} Only keyword search can find their ends.", "alarm"))
    with st.container(horizontal=True, vertical_alignment="center"):
        source = st.selectbox("Document", index.sources, label_visibility="collapsed")
        count = int((index.document_of == (number := index.sources.index(source))).sum())
        screens = {
            f"Chunks {at + 1} to {min(count, at + rag.CHUNKS_A_SCREEN)}": at
            for at in range(0, count, rag.CHUNKS_A_SCREEN)
        }
        first = screens.get(st.selectbox("Chunks", list(screens), label_visibility="collapsed", width=200), 0)
        if desk.collection == UPLOADS:
            st.button("Remove", icon=":material/delete:", on_click=desk.remove, args=(source,))
    st.html(rag.chunks_on_document(index, number, first))


def answer_view(desk: Desk, index: PassageIndex, knobs: RagKnobs) -> None:
    question, lesson = sampled_input(SAMPLES, "question"), st.empty()
    done: dict[object, Reply] = remembered("rag answers", dict)
    replies, sides = [], dict(zip(_SIDES, (desk.knobs.replace(rag=False), desk.knobs), strict=True))
    for column, (title, side) in zip(st.columns(2, gap="medium"), sides.items(), strict=True):
        column.markdown(f"**{title}**")
        answer, key = column.empty(), (question, side, index) if side.rag else (question, side.model)
        if key not in done or done[key].outcome in ("failed", "rejected"):
            with desk.bench.stream(question, side, tenant=desk.tenant) as stream:
                for trace in watch(stream):
                    answer.html(loading_note(trace) + exchange(None, trace))
            done[key] = stream.result()
        replies.append(reply := done[key])
        answer.html(exchange(None, reply))
        if isinstance(prompt := reply.trace.stages["assemble"].decision.evidence.get("Final prompt"), Quote):
            column.caption("The prompt that the model read")
            column.html(tag("div", prompt.text, class_="wb-quote wb-quiet"))
    st.session_state["rag answers"] = {key: reply for key, reply in done.items() if reply in replies}
    with lesson:
        takeaway(about_answers(*replies) if all(r.outcome not in ENDS_REQUEST for r in replies) else "")


def _draw_marks(marks: list[Marks]) -> None:
    chart(rag.quality(marks), "quality")
    st.html(rag.marks_table(marks))


def score_view(desk: Desk, index: PassageIndex, knobs: RagKnobs) -> None:
    def score(_bench: object, knobs: RagKnobs) -> Scoring:
        return Scoring(desk, index, questions, knobs)

    picture = st.container()
    label = (
        "Your own questions: a CSV or JSONL with the columns question and answer (a phrase from the "
        "documents)"
    )
    file = st.file_uploader(label, max_upload_size=tables.MAX_FILE_BYTES // 2**20)
    with picture:
        if not file and desk.collection == UPLOADS:
            raise InvalidInput("The shipped questions are about the handbook. Upload your own below.")
        questions = read_questions(file.getvalue()) if file else shipped_questions()
        question = "which finds the answer more often, meaning or keywords, and what is reranking worth?"
        experiment_view(
            "marks", score, knobs, question, _draw_marks, about_marks, upload=file.file_id if file else None
        )
        whose = "uploaded" if file else "model-written"
        st.caption(
            f"{len(questions):,} {whose} questions, so each is worth {1 / len(questions):.1%} and small gaps "
            "are noise."
        )


def _draw_indexes(reports: list[IndexReport]) -> None:
    chart(rag.index_curves(reports), "indexes")
    st.html(rag.index_table(reports))
    st.caption("Real FAISS indexes on synthetic vectors, which are random mixes of the passages' own.")


def indexes_view(desk: Desk, index: PassageIndex, knobs: RagKnobs) -> None:
    def race(_bench: object, knobs: RagKnobs) -> IndexRace:
        return IndexRace(index.vectors, knobs)

    question = "how much recall does it cost to be ten times faster, or twenty times smaller?"
    experiment_view("indexes", race, knobs, question, _draw_indexes, about_indexes, ["vectors", "corpus"])
