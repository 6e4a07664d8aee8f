"""At their defaults, the serving labs show their lessons, and say first what marks a prediction."""

import pytest
from apptest import link_to, opened, pages_in_process, press, shown, words
from streamlit.testing.v1 import AppTest

from workbench.experiments.manifest import manifests
from workbench.experiments.recordings import read_recording
from workbench.labs.batching.knobs import BatchingKnobs
from workbench.labs.batching.on_h100 import as_heavy_for_an_h100, simulated_race
from workbench.labs.decoding import takeaways as decoding
from workbench.labs.operations.charts import history
from workbench.sim.estimator.deepseek import DeepSeekKnobs, rebuild_day

LABS = ("batching", "decoding", "experts", "estimator", "planner", "cluster", "frontier", "operations")

# The option that each default run bears out, and how its finding begins.
RESULTS = {
    ("batching", "Policies"): ("continuous", "The highest goodput was with continuous"),
    ("batching", "Batch API"): ("little or nothing", "The live requests' p95 TTFT"),
    ("decoding", "Sampling"): (
        "one at 0, and several at the other",
        "Asked 8 times, the model gave 1 answer",
    ),
    ("decoding", "Prefill and decode"): ("over 4 times as long", "Writing 200 tokens took"),
    ("decoding", "KV cache"): ("many times as long", "Without the cache, the last token took"),
    ("decoding", "Roofline"): ("about the same", "On an H100, a decode step"),
    ("decoding", "Prefix reuse"): ("over 85%", "Reuse saved"),
    ("decoding", "Precision"): ("less than twice as fast", "On an H100, int8"),
    ("experts", "Picks"): ("most of them", "In layer 12"),
    ("experts", "Load"): ("over twice its share", "In a typical layer"),
    ("experts", "Batch"): ("over two thirds", "A batch of 8 read"),
    ("estimator", "Fleet"): ("the API", "Your own GPUs cost"),
    ("estimator", "One replica"): ("reading the KV cache", "The largest part of a step is reading the KV"),
    ("estimator", "Training"): ("stage 1", "With nothing split"),
    ("estimator", "Vector index"): ("5 to 50 times", "IVF-PQ is 32 times smaller"),
    ("estimator", "Images"): ("1 to 20 seconds", "A full image takes"),
    ("planner", "Plan"): ("under a quarter more", "Twice the speed, a TPOT target"),
    ("planner", "DeepSeek's day"): ("writing", "It takes"),
    ("cluster", "Predict, then check"): ("within 10%", "From step times alone"),
    ("frontier", "Split pools"): ("split pools", "The winner is split pools"),
    ("frontier", "Workloads"): ("reasoning", "A reasoning request takes"),
    ("frontier", "KV tiers"): ("the routing", "Cache-aware routing alone"),
    ("frontier", "Speculation"): ("16 to 512", "With contexts of 256 tokens"),
}


@pytest.fixture(scope="module")
def offline_student(tmp_path_factory):
    home = tmp_path_factory.mktemp("offline")
    with pages_in_process(WORKBENCH_HOME=home, HF_HUB_CACHE=home, HF_HUB_OFFLINE=1, WORKBENCH_CLASSROOM=1):
        yield


@pytest.mark.parametrize(("page", "title"), RESULTS)
def test_the_default_run_bears_out_the_lesson_under_a_chart(offline_student, page, title):
    option, opening = RESULTS[page, title]
    app = opened(link_to(page, title))
    assert ">right<" in press(app, option[0].upper() + option[1:])
    assert f": {opening}" in words(app)

    drawn = [one for one in app.main if one.type in ("plotly_chart", "html")]
    first_chart = [one.type for one in drawn].index("plotly_chart")
    tables_above = [one for one in drawn[:first_chart] if one.type == "html" and "<table" in one.proto.body]
    assert len(tables_above) == (1 if title == "Sampling" else 0)  # whose answers are its picture


def test_a_draft_model_is_marked_by_the_figure_that_is_said_first(tmp_path):
    said = decoding.about_speculation(read_recording(tmp_path, "speculation").result)
    assert f"{said.answer:.2f} times" in said.finding.split(". ")[0]


@pytest.mark.parametrize("lab", LABS)
def test_every_tab_has_an_idea_and_a_picture(lab):
    assert [title for title, tab in manifests()[lab].tabs.items() if not (tab.idea and tab.picture)] == []


@pytest.mark.parametrize(
    ("title", "later_terms"),
    [("Sampling", ("prefill", "decode", "batch", "kv")), ("Prefill and decode", ("batch", "kv"))],
)
def test_the_first_tabs_use_no_term_from_a_later_lesson(offline_student, title, later_terms):
    app = opened(f"{link_to('decoding', title)}&predict=false")
    tab = manifests()["decoding"].tabs[title]
    result = words(app).split("Read more")[0]
    assert "wb-takeaway" in shown(app)
    text = f"{tab.idea} {tab.predict.question} {result}".lower()
    assert [term for term in later_terms if term in text] == []


def test_the_cache_s_tensor_is_the_size_that_the_formula_gives(tmp_path):
    run = read_recording(tmp_path, "kv-cache").result
    assert run.measured_bytes_per_token == run.formula_bytes_per_token == 2 * 30 * 3 * 64 * 2


@pytest.mark.parametrize("seed", range(3))
def test_static_batching_loses_goodput_on_an_h100_too(seed):
    knobs = BatchingKnobs(traffic_seed=seed)
    static, continuous = simulated_race(as_heavy_for_an_h100(knobs)).lanes
    assert static.goodput(knobs.slo_ttft_s) < 0.6 * continuous.goodput(knobs.slo_ttft_s)


def test_the_dashboard_names_only_what_it_draws_and_fills_its_width(tmp_path):
    view = read_recording(tmp_path, "operations").result
    figure = history(view.requests, view.readings, view.now, view.window_s)
    in_legend = [trace for trace in figure.data if trace.showlegend is not False]
    assert [trace.name for trace in in_legend] == ["answered", "cached", "blocked"]
    assert all(sum(trace.y) > 0 for trace in in_legend)
    first_request_s = min(one.call.at for one in view.requests) - view.now
    assert first_request_s - 2 < figure.layout.xaxis.range[0] <= first_request_s

    assert history([], [], view.now, 60).layout.xaxis.range == (-60, 0)


def test_deepseek_s_prefill_speed_is_also_given_without_its_cache_hits():
    sheet = rebuild_day().sheet
    assert sheet["input_tokens_per_s_per_node"] / sheet["computed_tokens_per_s_per_node"] == pytest.approx(
        2.3, abs=0.05
    )
    no_hits = rebuild_day(DeepSeekKnobs(hit_rate=0)).sheet
    assert no_hits["computed_tokens_per_s_per_node"] == no_hits["input_tokens_per_s_per_node"]


EMBEDDABLE = [link_to(lab, title) for lab in LABS for title, tab in manifests()[lab].tabs.items() if tab.view]


def _a_page_with(link):
    from workbench.ui.embedding import embedded_tab
    from workbench.ui.frame import lab_page

    with lab_page("decoding"):
        embedded_tab(link, link, None, ())


@pytest.mark.parametrize("link", EMBEDDABLE)
def test_in_a_lesson_a_tab_draws_its_takeaway_and_one_picture(offline_student, link):
    app = AppTest.from_function(_a_page_with, args=(link,), default_timeout=60).run()
    assert "wb-takeaway" in shown(app)
    assert len(app.get("plotly_chart")) == (0 if "Sampling" in link else 1)
    assert not (app.slider or app.text_area or app.file_uploader or "The working" in words(app))
