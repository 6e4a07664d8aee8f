"""A visitor's edited prices and uploaded models: on every page, for them alone, and in their links."""

import json
import uuid
from urllib.parse import urlencode

import pytest
from apptest import finished, opened, press, upload, widget, words

from workbench.experiments import carried
from workbench.labs.frontier import traffic

CONFIG = {
    "model_type": "llama",
    "num_hidden_layers": 20,
    "hidden_size": 2_048,
    "intermediate_size": 8_192,
    "num_attention_heads": 16,
    "num_key_value_heads": 4,
    "vocab_size": 50_000,
    "max_position_embeddings": 65_536,
}
PLAN = "planner?predict=false&model=llama-3.1-8b&rate=1&gpu_types=h100-80gb"
REPLICA = "estimator?predict=false&lab=One replica"

pytestmark = pytest.mark.usefixtures("offline_pages")


@pytest.fixture(autouse=True)
def short_races(monkeypatch):
    monkeypatch.setattr(traffic, "_FEWEST_REQUESTS", 30)


def link_of(app, page):
    return f"{page}?{urlencode(app.query_params, doseq=True)}"


def set_price(visitor, price, link=REPLICA):
    def typing(rows, **options):
        return [row | {"dollars_per_hour": price} if row["name"] == "h100-80gb" else row for row in rows]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("streamlit.data_editor", typing)
        return opened(link, visitor)


def with_model(visitor, **changes):
    app = opened(REPLICA, visitor)
    upload(app, "config.json", json.dumps(CONFIG | changes).encode())
    return app


def model_of(app):
    return widget(app, "selectbox", "Model").value


@pytest.mark.parametrize("edited_on", [REPLICA, PLAN])
def test_an_edited_price_reaches_its_visitors_other_pages_and_nobody_elses(visitor, edited_on):
    set_price(visitor, 1.23, edited_on)
    assert "for $1.23 per hour" in words(opened(PLAN, visitor))
    assert "1.23" not in words(opened(PLAN))

    app = opened(PLAN, visitor)
    press(app, "Undo my edits")
    assert "1.23" not in words(app)
    assert "edits" not in app.query_params


@pytest.mark.slow
def test_frontier_and_cluster_have_the_visitors_price_and_model(visitor):
    name = model_of(with_model(visitor))
    set_price(visitor, 1.25)
    app = opened(f"frontier?predict=false&replicas=2&gpus=1&load=0.1&model={name}", visitor)
    assert "$2.50 per hour" in finished(app).replace("\\", "")
    assert model_of(app) == name

    cluster = opened(f"cluster?scenario=Dead node&model={name}", visitor)
    assert "costs $1.25 per hour" in words(cluster)
    assert "Ignored a knob" not in words(cluster)
    assert "shape" in cluster.query_params


@pytest.mark.parametrize("price", [-1, None, float("nan")])
def test_a_price_that_cannot_be_is_refused_and_the_last_good_one_stays(visitor, price):
    set_price(visitor, 1.23)
    assert "Ignored an edit." in words(set_price(visitor, price))
    assert "for $1.23 per hour" in words(opened(PLAN, visitor))


def test_a_links_edits_are_offered_and_replace_nothing_until_they_are_taken(visitor):
    link = link_of(set_price(uuid.uuid4().hex, 1.23, PLAN), "planner")
    set_price(visitor, 4.56)
    app = opened(link, visitor)
    assert "edits that the figures below leave out" in words(app)
    assert "for $4.56 per hour" in words(app)
    press(app, "Use them")
    assert "for $1.23 per hour" in words(app)


def test_a_link_carries_its_model_even_to_a_reader_with_an_upload_of_their_own(visitor):
    theirs = with_model(uuid.uuid4().hex)
    own = model_of(with_model(visitor, num_hidden_layers=40))
    app = opened(link_of(theirs, "estimator"), visitor)
    assert model_of(app) == model_of(theirs) != own
    assert words(theirs).split("The working")[0].startswith(words(app)[:400])
    assert own in widget(app, "selectbox", "Model").options
    assert own not in widget(opened(REPLICA), "selectbox", "Model").options


@pytest.mark.parametrize("page", ["estimator", "planner", "frontier", "cluster"])
@pytest.mark.parametrize("model", ["your config.json", "uploaded 1.3B (abcdef)&shape=eyJo"])
def test_a_link_that_lacks_its_model_says_so(page, model):
    assert "This is not the link's model." in words(opened(f"{page}?model={model}"))


@pytest.mark.parametrize("text", ["%%%", carried.pack([1]), carried.pack({"gpus": {"h200": {"x": 1}}})])
def test_damaged_edits_are_named_and_left_out(text):
    assert "The link's edits were not read." in words(opened(f"{PLAN}&edits={text}"))


def test_a_removed_upload_leaves_the_list_and_the_address(visitor):
    app = with_model(visitor)
    name = model_of(app)
    press(app, "Remove")
    assert name not in widget(app, "selectbox", "Model").options
    assert "shape" not in app.query_params


def test_a_link_with_a_hub_name_says_how_to_bring_that_model():
    assert "a page fetches nothing from Hugging Face" in words(opened(f"{REPLICA}&model=Qwen/Qwen3-14B"))
