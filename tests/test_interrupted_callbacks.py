"""A newer run can end a widget's callback half-way, and Streamlit never calls it again. Nothing is lost."""

from streamlit.testing.v1 import AppTest


def page():
    import streamlit as st

    from workbench.ui.memory import showing
    from workbench.ui.uploads import emptying

    interruptions = st.session_state["interruptions"]
    received = st.session_state.setdefault("received", [])

    def receive(value):
        if interruptions:
            interruptions.pop()
            st.rerun()  # raises, as the session state does once a newer run is waiting
        received.append(value)

    st.file_uploader("File", **emptying("file", lambda upload: receive(upload.name)))
    st.text(f"Above the box: {received}")
    st.checkbox("Tick", **showing("tick", True in received, receive))


def opened(interruptions):
    app = AppTest.from_function(page, default_timeout=120)
    app.session_state["interruptions"] = [None] * interruptions
    return app.run()


def test_an_upload_is_taken_exactly_once_however_often_it_is_interrupted():
    for interruptions in range(4):
        app = opened(interruptions)
        app.file_uploader[0].set_value(("mine.csv", b"a,b", "text/csv")).run()
        assert app.text[0].value == "Above the box: ['mine.csv']"
        assert not app.file_uploader[0].value
        assert app.run().session_state["received"] == ["mine.csv"]


def test_an_interrupted_tick_stays_and_the_whole_page_shows_it():
    for interruptions in range(2):
        app = opened(interruptions)
        app.checkbox[0].check().run()
        assert app.checkbox[0].value
        assert app.text[0].value == "Above the box: [True]"
        assert app.run().session_state["received"] == [True]
