"""The Cache page's Trade-off tab: right and wrong hits at each threshold, on our pairs or the reader's."""

import functools

import streamlit as st

from workbench.charts.markup import callout, tag
from workbench.core.errors import InvalidInput
from workbench.core.knobset import Moot
from workbench.core.notices import collecting
from workbench.core.tables import MAX_FILE_BYTES
from workbench.labs.cache import charts, pairs
from workbench.labs.cache.knobs import CacheKnobs
from workbench.labs.cache.own_pairs import MAX_PAIRS, OwnPairs, read_own_pairs, read_typed_pairs, together
from workbench.ui.knobs import tell_of_ignored
from workbench.ui.live import experiment_view
from workbench.ui.memory import keeping
from workbench.ui.pieces import chart
from workbench.ui.screen import screen
from workbench.ui.session import shared_bench, tenant, visitor
from workbench.ui.uploads import kept_file

_EXAMPLE = (
    "How do I reset my password? | I forgot my password. What now? | yes\n"
    "How do I enable 2FA? | How do I disable 2FA? | no"
)
_OF_THE_DAY = ("reworded", "near_misses", "traffic", "answer_s")


def trade_off_view(knobs: CacheKnobs) -> None:
    own = None if screen().is_embedded else _own_pairs()
    price = pairs.typical_price(shared_bench())
    if own and len({pair.same for pair in own.pairs}) == 1:
        why = "a day's traffic cannot be worked out from pairs of only one kind"
        tell_of_ignored(knobs, knobs.ignored(Moot(_OF_THE_DAY, why)))

    judge_own = functools.partial(pairs.Judging, pairs=own, tenant=tenant(), scope=visitor())
    experiment_view(
        "pairs",
        judge_own if own else pairs.Judging,
        knobs,
        functools.partial(_draw, knobs=knobs, price=price),
        functools.partial(pairs.about_pairs, knobs=knobs, price=price),
        instant=knobs.specs(),
        given=own,
    )


def _own_pairs() -> OwnPairs | None:
    """Those in the file and those in the box, together."""
    with st.expander("Use your own pairs", icon=":material/upload:", **keeping("own pairs open", False)):
        upload, box = st.columns(2, gap="medium")
        with upload:
            label = f"A CSV, TSV or JSONL file of up to {MAX_PAIRS:,} pairs, with the columns a, b and same"
            help = "Other usual names work too, such as question1, question2 and is_duplicate."
            file = kept_file(label, "own pairs", read_own_pairs, MAX_FILE_BYTES, help=help)
        typed = box.text_area(
            "Or type pairs, with yes if one answer serves both, and press Ctrl+Enter",
            placeholder=_EXAMPLE,
            **keeping("typed pairs", ""),
        )

    sets = [file.content] if file else []
    if not typed.strip():
        return file.content if file else None
    try:
        with collecting() as notices:
            both = together([*sets, read_typed_pairs(typed)])
    except InvalidInput as error:
        st.html(callout("The typed pairs were not used.", str(error), "alarm"))
        return file.content if file else None
    for text in notices:
        st.html(callout("Note.", text, "caution"))
    return both


def _draw(judged: list[pairs.Judged], knobs: CacheKnobs, price: float) -> None:
    chart(charts.right_and_wrong_hits(judged, knobs), "right_and_wrong_hits")
    if screen().is_embedded:
        return
    day = pairs.a_day(judged, knobs, price)
    assumed = " Each hit is assumed to save 500 input tokens and 200 output tokens." if day else ""
    st.html(tag("p", f"Measured on {pairs.whose(judged)}.{assumed}", class_="wb-text wb-quiet"))
    if day:
        st.html(charts.day_tiles(day))
    st.caption("The same shares under each verifier, which is a second check on each would-be hit.")
    chart(charts.tradeoff(judged, knobs), "tradeoff")
    if judged[0].source:
        st.html(charts.mistakes(judged, knobs, same=False))
        st.html(charts.mistakes(judged, knobs, same=True))
    else:
        st.html(charts.wrong_by_kind(judged, knobs))
