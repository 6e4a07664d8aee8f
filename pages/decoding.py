"""Why a token takes as long as it does, and three ways to make it take less."""

import streamlit as st

from workbench.charts import decoding
from workbench.experiments.knobs import DecodingKnobs
from workbench.experiments.results import PrecisionRun, PrefixRun, Roofline, SpeculationRun
from workbench.study import lab_takeaways, labs
from workbench.ui.knobs import knob_panel
from workbench.ui.live import experiment_view
from workbench.ui.pieces import begin_page, chart, show_the_code

# Each tab's knobs, which are the ones in view while it is open.
TABS = {
    "Roofline": ("subject", "weights"),
    "Prefix reuse": ("subject", "prefix_tokens", "question_tokens"),
    "Speculation": ("task", "sampling_temperature"),
    "Precision": ("subject",),
}


def draw_roofline(result: Roofline) -> None:
    chart(decoding.roofline(result), "roofline")
    st.caption(
        f"Measured on {result.hardware}. No step can run above the roof. Under its slope a step waits for "
        "weights to arrive from memory, and under its flat part for arithmetic."
    )


def draw_prefixes(runs: list[PrefixRun]) -> None:
    chart(decoding.prefix_reuse(runs), "prefixes")
    st.caption(
        "Two requests share a prefix and ask different questions. Reuse is by whole blocks of 16 tokens."
    )


def draw_speculation(runs: list[SpeculationRun]) -> None:
    left, right = st.columns(2, gap="medium")
    with left:
        chart(decoding.speed_ups(runs), "speed_ups")
    right.html(decoding.speculation_table(runs))
    right.caption(
        "Formula: (1 + f (α + α² + … + αᵏ)) / (1 + f k c). A share f of steps guess k tokens; α of those are "
        "kept; a guess costs c steps of the large model. It assumes that checking guesses is free."
    )
    by_name = {f"{run.method}, {run.guesses}": run for run in sorted(runs, key=lambda run: run.method)}
    default = "draft, 4" if "draft, 4" in by_name else next(iter(by_name))
    chosen = st.pills("Token by token", list(by_name), default=default, required=True)
    st.html(decoding.guessed_tokens(by_name[chosen]))


def draw_precision(runs: list[PrecisionRun]) -> None:
    chart(decoding.precision(runs), "precision")
    st.html(decoding.precision_table(runs))
    st.caption(
        f"Measured on {runs[0].hardware.replace(' float32,', '')}. Perplexity is how surprised the model is "
        "by real text, here the handbook's: lower is better."
    )


begin_page("Why does a token take so long, and what makes it quicker?")
knobs = knob_panel(DecodingKnobs(), featured=TABS.get(st.session_state.get("lab", ""), TABS["Roofline"]))
roofline, prefixes, speculation, precision = st.tabs(
    list(TABS), key="lab", on_change="rerun", bind="query-params"
)

if roofline.open:
    with roofline:
        question = "how much longer is a decode step for 8 requests than for 1?"
        experiment_view(
            "roofline",
            labs.roofline,
            knobs,
            question,
            draw_roofline,
            lab_takeaways.about_roofline,
            TABS["Roofline"],
        )
if prefixes.open:
    with prefixes:
        question = "articles say that prefix reuse saves up to 90%. How long must the prefix be?"
        experiment_view(
            "prefixes",
            labs.prefix_reuse,
            knobs,
            question,
            draw_prefixes,
            lab_takeaways.about_prefixes,
            TABS["Prefix reuse"],
        )
if speculation.open:
    with speculation:
        question = "the small model guesses ahead for the large one. On which task does that slow it down?"
        experiment_view(
            "speculation",
            labs.speculation,
            knobs,
            question,
            draw_speculation,
            lab_takeaways.about_speculation,
            TABS["Speculation"],
        )
if precision.open:
    with precision:
        question = "do fewer bits help prefill or decode more? Is int8 free? Is int4?"
        experiment_view(
            "precision",
            labs.precision,
            knobs,
            question,
            draw_precision,
            lab_takeaways.about_precision,
            TABS["Precision"],
        )

show_the_code(
    {
        "The model": "workbench.engine.model:Llama.forward",
        "Prefix reuse": "workbench.engine.blocks",
        "Guessing": "workbench.engine.speculation",
        "Checking guesses": "workbench.engine.sampler",
        "Rounding weights": "workbench.engine.kernels.quantise",
        "These experiments": "workbench.experiments.shortcuts",
    }
)
