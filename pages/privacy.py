"""One request log, through each role's eyes and as time passes."""

import functools

import streamlit as st

from workbench.charts import privacy
from workbench.charts.markup import callout
from workbench.errors import WorkbenchError
from workbench.study.privacy import HELD, Look, PrivacyKnobs, Sandbox, Traffic, about_look
from workbench.ui.knobs import knob_panel
from workbench.ui.live import prepared
from workbench.ui.pieces import begin_page, show_the_code, takeaway
from workbench.ui.recorded import recorded
from workbench.ui.session import remembered


def look_at(sandbox: Sandbox) -> Look:
    look = sandbox.look(knobs)
    if delete:
        try:
            sandbox.delete(HELD)
        except WorkbenchError as error:
            st.html(callout("Not deleted.", str(error), "alarm"))
        look = sandbox.look(knobs)
    return look


def draw_log(look: Look, knobs: PrivacyKnobs) -> None:
    takeaway(about_look(look, knobs))
    st.html(privacy.log_table(look))
    st.caption("Real requests and the real log, on a scratch database. Their ages and tenants are made up.")
    st.html(privacy.audit_table(look))


begin_page("Who can read what users wrote, and for how long?")
knobs = knob_panel(PrivacyKnobs(), featured=list(PrivacyKnobs.specs()))
delete = st.sidebar.button(f"Delete tenant {HELD}", icon=":material/delete:", width="stretch")
if st.sidebar.button("Start again", icon=":material/restart_alt:", width="stretch"):
    for key in ("log traffic", "log sandbox"):
        st.session_state.pop(key, None)

if requests := prepared("log traffic", Traffic):
    draw_log(look_at(remembered("log sandbox", functools.partial(Sandbox, requests))), knobs)
else:
    draw_log(recorded("log"), PrivacyKnobs())

show_the_code(
    {
        "Log": "workbench.privacy.log",
        "Writing it": "workbench.privacy.recorder",
        "Encryption": "workbench.privacy.vault",
        "Deletion": "workbench.privacy.tenants",
    }
)
