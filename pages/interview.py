"""System design interviews, in which the reader acts before each answer is shown."""

import streamlit as st

from workbench.charts.markup import callout
from workbench.study.interview.catalogue import read_catalogue
from workbench.study.interview.progress import Progress
from workbench.ui.interview.attempt_view import attempt_view
from workbench.ui.interview.sitting import Sitting
from workbench.ui.interview.start_view import start_view
from workbench.ui.session import shared_bench, visitors_tenant

bench = shared_bench()
progress, wanted = Progress(bench.internals.parts.database, visitors_tenant()), st.query_params.get("attempt")

if attempt := wanted and progress.find(wanted):
    attempt_view(Sitting(progress, attempt))
else:
    start_view(progress, read_catalogue(bench.settings.home))
    if wanted:
        st.html(callout("That attempt is not here.", "It was deleted, or made in another browser.", "alarm"))
