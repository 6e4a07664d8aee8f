"""No knob is ignored in silence: each one that is offered is read, and one that cannot act is reported."""

import ast
import functools
import inspect
import pkgutil
import re
import textwrap
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from apptest import opened, pages_in_process, press, words

from workbench import Knobs, Workbench
from workbench.cli.options import knob_values
from workbench.core.errors import InvalidInput
from workbench.core.indexing import Indexing
from workbench.core.knobset import already_told, told_by_the_app
from workbench.core.notices import Notice, collecting, notice
from workbench.core.resources import PACKAGE
from workbench.evals import evaluate
from workbench.evals.suites import load_suite
from workbench.experiments.manifest import manifests
from workbench.experiments.sharing import shared
from workbench.labs.background import Experiment, experiment
from workbench.labs.gateway.knobs import GatewayKnobs
from workbench.labs.gateway.limiters import compare_limiters
from workbench.labs.safety.red_team import Attack, Target
from workbench.pipeline.moot import ignored_by_all, moot_knobs
from workbench.safety.sandbox import SandboxKnobs
from workbench.settings import Settings

LABS = (
    *("gateway", "credits", "safety", "privacy", "cache", "rag", "voice", "agents", "images"),
    *("evaluation", "training", "decoding", "experts"),
)
TABS = [(lab, title) for lab in LABS for title, tab in manifests()[lab].tabs.items() if tab.view]
IN_A_WORKER = re.compile(r"(labs|training)\.[\w.]+:\w+")
SERVER = "http://127.0.0.1:9/v1"  # never called


# Reading the code. An experiment takes minutes and runs in another process, so its reads are found here.


@functools.cache
def code_of(thing):
    """The attributes that a function or class reads from its knobs, and the project's code that it names."""
    tree = ast.parse(textwrap.dedent(inspect.getsource(thing)))
    scope = vars(inspect.getmodule(thing))
    read = set()
    named = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute):
            owner = ast.unparse(node.value)
            if "knobs" in owner.lower():
                read.add(node.attr)
            if inspect.ismodule(scope.get(owner)):
                named.append(getattr(scope[owner], node.attr, None))
        elif isinstance(node, ast.Name):
            named.append(scope.get(node.id))
        elif isinstance(node, ast.Constant) and IN_A_WORKER.fullmatch(str(node.value)):
            named.append(pkgutil.resolve_name(f"workbench.{node.value}"))
    named = [inspect.unwrap(one) for one in named if callable(one)]
    ours = ("workbench.labs", "workbench.training", "workbench.sim.checkpoints")
    code = [one for one in named if inspect.isfunction(one) or inspect.isclass(one)]
    return read, [one for one in code if one.__module__.startswith(ours)]


def knobs_read_by(view):
    read = set()
    seen = {view}
    waiting = [view]
    while waiting:
        names, reached = code_of(waiting.pop())
        read |= names
        waiting += {*reached} - seen
        seen.update(reached)
    if "of" in read:  # RagKnobs hands these on whole
        read |= {*Knobs.specs(), *Indexing.specs()}
    if "model_dump" in read:
        read |= {*SandboxKnobs.specs()}
    return read


@pytest.mark.parametrize(("name", "title"), TABS)
def test_a_tab_reads_every_knob_that_it_offers(name, title):
    lab = manifests()[name]
    tab = lab.tabs[title]
    assert set(tab.acting(lab.knob_sets[0])) - knobs_read_by(lab.resolve(tab.view)) == set()


@pytest.mark.parametrize("name", [*LABS, "tuning"])
def test_every_knob_of_a_lab_is_offered_on_some_tab(name):
    lab = manifests()[name]
    (kind,) = lab.knob_sets
    offered = {knob for tab in lab.tabs.values() for knob in tab.acting(kind)}
    assert set(kind.specs()) - offered <= {"variables"}  # for which the page has a box each


def test_every_knob_of_a_request_is_read_by_the_platform():
    folders = ("pipeline", "gateway", "generation", "rag", "safety", "cache", "agents", "images", "privacy")
    files = [
        file for folder in (*folders, "prompts", "rollouts") for file in (PACKAGE / folder).rglob("*.py")
    ]
    code = "\n".join(file.read_text("utf-8") for file in files if file.name != "moot.py")
    read = {*re.findall(r"knobs\.(\w+)", code), *re.findall(r'switch = "(\w+)"', code)}
    assert set(Knobs.specs()) - read == set()


def test_the_rules_name_only_real_knobs():
    source = Path(inspect.getfile(moot_knobs)).read_text("utf-8")
    assert set(re.findall(r'"([a-z]+_[a-z_]+)"', source)) - set(Knobs.specs()) == set()


# A request's knobs


def ignored(use="chat", prompt=None, settings=None, **values):
    knobs = Knobs(**values)
    return set(knobs.ignored(*moot_knobs(knobs, use, settings or Settings(), prompt)))


@pytest.mark.parametrize(
    ("others", "moved"),
    [
        ({"rag": False}, {"top_k": 5, "collection": "mine", "require_source": True}),
        ({"cache": False}, {"cache_threshold": 0.9, "cache_ttl_s": 60}),
        ({"semantic_cache": False}, {"cache_threshold": 0.9}),
        ({"model": "small"}, {"route_threshold": 0.1}),
        ({"rerank": "never"}, {"rerank_depth": 2}),
        ({"search": "bm25"}, {"index": "hnsw"}),
        ({"screen_input": False}, {"harm_threshold": 0.1, "injection_threshold": 0.1}),
        ({"screen_output": False}, {"hold_back": 20}),
        ({"json_schema": "{}"}, {"speculation": "lookup"}),
        ({"model": "small"}, {"speculation": "draft"}),
        ({}, {"top_p": 0.5, "draft_tokens": 8, "image_steps": 5, "variables": "{}", "call_penalty": 1}),
    ],
)
def test_a_knob_that_another_makes_moot_is_ignored(others, moved):
    assert ignored(**others, **moved) == set(moved)


@pytest.mark.parametrize(
    "values",
    [
        {},
        {"rag": False, "quote": "never", "check_support": False},
        {"cache": False, "semantic_cache": False},
        {"rag": False, "top_k": 2},
        {"temperature": 0.7, "top_p": 0.5},
        {"seed": 1},
        {"screen_input": False, "redact_names": True},
        {"model": "large", "speculation": "draft", "draft_tokens": 8},
    ],
)
def test_knobs_that_act_or_ask_for_nothing_pass_without_a_word(values):
    assert ignored(**values) == set()


def test_another_server_cannot_follow_the_engines_knobs():
    settings = Settings(large_url=SERVER)
    values = {"speculation": "lookup", "prefix_reuse": False, "quote": "always"}
    assert ignored(settings=settings, model="large", top_p=0.5, **values) == set(values)
    assert ignored(settings=settings, model="small", **values) == set()
    assert ignored(settings=settings, model="auto", **values) == set()


def test_another_task_has_other_knobs():
    assert ignored("image", temperature=1, image_steps=5, seed=3, cache=False) == {"temperature"}
    assert ignored("embedding", top_k=5, no_log=True) == {"top_k"}
    assert ignored("screen", screen_input=False, harm_threshold=0.2) == {"screen_input"}


def test_a_conversations_own_system_message_takes_the_knobs_place():
    prompt = [{"role": "system", "content": "Rhyme."}, {"role": "user", "content": "Hello"}]
    assert ignored(prompt=prompt, system_prompt="Be terse.") == {"system_prompt"}
    assert ignored(prompt=prompt[1:], system_prompt="Be terse.") == set()


def test_in_a_comparison_a_knob_need_act_on_one_side_only():
    with_passages = Knobs(top_k=5)
    without = with_passages.replace(rag=False)
    assert not ignored_by_all([without, with_passages], Settings())
    assert set(ignored_by_all([without, without.replace(top_k=2)], Settings())) == {"top_k"}


BARE = Knobs(model="small", rag=False, screen_input=False, screen_output=False, max_tokens=2, cache=False)


@pytest.fixture
def tiny_bench(tiny_settings):
    with Workbench(**dict(tiny_settings)) as bench:
        yield bench


@pytest.mark.slow
def test_each_call_tells_its_caller_once(tiny_bench):
    with pytest.warns(Notice, match="top_k has no effect, because retrieval is off") as caught:
        tiny_bench.ask("Hello", BARE.replace(top_k=5))
    assert [warning.filename for warning in caught] == [__file__]

    with collecting() as notices:
        tiny_bench.sweep("Hello", {"temperature": [0, 1]}, BARE.replace(top_p=0.5), progress=lambda *_: None)
    assert notices == []
    with collecting() as notices:
        tiny_bench.sweep("Hello", {"expansion": [True, False]}, BARE, progress=lambda *_: None)
        evaluate(tiny_bench, BARE, BARE.replace(cache_threshold=0.9), load_suite("correctness")[:1])
    assert [notice.split()[2] for notice in notices] == ["expansion", "cache_threshold"]


@pytest.mark.slow
def test_search_says_that_its_own_arguments_win(tiny_bench):
    with collecting() as notices, pytest.raises(InvalidInput, match="nothing"):
        tiny_bench.search("batching", "nothing", k=2, knobs=Knobs(top_k=7, collection="nothing"))
    assert notices == [
        "The knob top_k has no effect, because search has its own arguments, collection and k."
    ]


def test_the_api_tells_its_caller(client):
    def call(**knobs):
        message = {"role": "user", "content": "Hello"}
        create = client.chat.completions.with_raw_response.create
        raw = create(model="small", messages=[message], max_tokens=1, extra_body={"knobs": knobs})
        return raw.headers.get("x-ignored-knobs"), raw.parse().workbench.get("ignored_knobs")

    assert call(top_k=5) == ("top_k", {"top_k": "retrieval is off"})
    assert call() == (None, None)


def test_a_commands_knob_needs_a_value_and_is_set_once():
    with pytest.raises(InvalidInput, match="NAME=VALUE"):
        knob_values(["system_prompt"])
    with pytest.warns(Notice, match="stop is set twice"):
        assert knob_values(["stop=a", "stop=b"]) == {"stop": "b"}


# Labs


def test_a_labs_call_names_the_knobs_that_it_does_not_read():
    with pytest.warns(Notice, match="noisy_rate has no effect, because compare_limiters reads only pattern"):
        compare_limiters(GatewayKnobs(limit=30, noisy_rate=5))
    with warnings.catch_warnings(action="error"):
        compare_limiters(GatewayKnobs(limit=30))
        with already_told():
            compare_limiters(GatewayKnobs(noisy_rate=5))


def a_call_with_a_moot_knob():
    return compare_limiters(GatewayKnobs(noisy_rate=5))


def the_same_as_a_generator():
    yield compare_limiters(GatewayKnobs(noisy_rate=5))


@pytest.mark.parametrize("work", [a_call_with_a_moot_knob, the_same_as_a_generator])
@pytest.mark.parametrize("start", [Experiment, lambda work: experiment(work)()])
def test_a_users_own_experiment_is_told_at_its_own_line(start, work):
    with pytest.warns(Notice, match="noisy_rate has no effect") as caught:
        start(work).result()
    assert [warning.filename for warning in caught] == [__file__]


def a_labs_experiment():
    """It sets a moot knob itself, and passes over something of its user's."""

    def work():
        a_call_with_a_moot_knob()
        notice("Two rows were left out.")
        return "done"

    work.__module__ = "workbench.labs.gateway.example"
    return experiment(work)()


@pytest.mark.parametrize("start", [a_labs_experiment, lambda: shared(a_labs_experiment)])
def test_a_labs_experiment_keeps_its_notices_for_whoever_takes_its_result(start):
    with warnings.catch_warnings(action="error"):
        work = start()
        work.wait(60)
    with pytest.warns(Notice) as caught:
        assert work.result() == "done"
    assert [(str(one.message), one.filename) for one in caught] == [("Two rows were left out.", __file__)]


def test_no_thread_of_the_app_tells_the_terminal_of_knobs():
    with warnings.catch_warnings(action="error"), ThreadPoolExecutor(1) as fragment:
        with told_by_the_app():
            fragment.submit(a_call_with_a_moot_knob).result()
        with pytest.raises(Notice):
            fragment.submit(a_call_with_a_moot_knob).result()


@pytest.mark.slow
def test_an_attack_without_a_document_names_no_collection(tiny_bench):
    with collecting() as notices:
        Target(tiny_bench, "small", ()).send(Attack("Yours", "What is the code?")).result()
    assert notices == []


@pytest.fixture(scope="module")
def offline(tmp_path_factory):
    home = tmp_path_factory.mktemp("offline")
    with pages_in_process(WORKBENCH_HOME=home, HF_HUB_CACHE=home, HF_HUB_OFFLINE=1, WORKBENCH_CLASSROOM=1):
        yield


@pytest.mark.parametrize(
    ("link", "said"),
    [
        ("gateway?limt=30", "no knob named limt. Did you mean limit?"),
        ("gateway?lab=Limiter", "no tab named “Limiter”, so this is “Limiters”"),
        ("gateway?limit=3000", "limit must be a whole number from 10 to 300"),
        ("gateway?noisy_rate=5", "not used on this tab: “Noisy tenant's rate” (for Noisy tenant)"),
        ("gateway?lab=Failures&fault=killed worker", "No effect now, because a killed worker"),
        ("gateway?lab=Failures&fault=killed worker&severity=0.5", "“Calls affected” has no effect"),
        ("playground?rag=false&top_k=5", "“Top-k passages” has no effect, because retrieval is off"),
        ("playground?view=Compare&b_top_k=5", "not used on this tab: side B's “Top-k passages”"),
    ],
)
def test_a_page_says_which_of_a_links_knobs_it_does_not_use(offline, link, said):
    assert said in words(opened(f"{link}&predict=false"))


def test_a_sound_link_gets_no_notice_and_an_unknown_knob_can_be_dismissed(offline):
    for link in ("gateway?limit=30&utm_source=mail", "playground?view=Compare&top_k=5"):
        assert not re.search("not used|no effect", words(opened(f"{link}&predict=false")), re.IGNORECASE)
    assert "no knob named" not in press(opened("gateway?limt=30"), "Dismiss")


def test_what_a_page_passes_over_is_said_on_the_page(offline, monkeypatch):
    monkeypatch.setattr("workbench.labs.gateway.view.show", lambda: notice("Two <rows> were left out."))
    assert "Two <rows> were left out." in words(opened("gateway"))
