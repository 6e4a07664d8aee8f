import os
import shutil
import sys

# Beside a busy worker, a second torch thread only gets in the way.
os.environ["OMP_NUM_THREADS"] = "1"
if sys.platform == "darwin":
    # Only the tests load torch and FAISS in one process. Their two OpenMP runtimes abort on meeting, and
    # crash once both start threads, which is a second reason for the setting above.
    os.environ["KMP_DUPLICATE_LIB_OK"] = "TRUE"

import functools
import uuid

import pytest
from apptest import pages_in_process
from browser import APP, at_rest, chromium, expect, live, serving
from hypothesis import settings
from servers import Postgres, Redis
from streamlit.components.v2 import manifest_scanner
from support import save_tiny_llama
from upstream import Upstream, client_of, gateway

from workbench import Workbench
from workbench.core.resources import ROOT
from workbench.rag.expansion import Expansion
from workbench.settings import Settings
from workbench.workers.client import Worker
from workbench.workers.hub import fetch_model
from workbench.workers.models import CLASSIFIER_EMBEDDER, Models

_SLOW_FIXTURES = {
    "bench",
    "small_folder",
    "browser",
    "redis_server",
    "postgres_server",
    "recite",
    "offline_student",
}
_SLOW_TO_MAKE = ("kernels", "vectors")
_SERVERS = {"postgres", "postgresql", "redis", "on redis", "postgres_server", "redis_server"}

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_home(tmp_path_factory, made_once):
    home = tmp_path_factory.mktemp("home")
    share_with(home, made_once)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WORKBENCH_HOME", str(home))
        patch.setenv("WORKBENCH_KEEP_ALIVE_S", "86400")  # or a test would depend on how long the others took
        patch.setattr(  # for the benches in this process that have a home of their own
            "workbench.rag.library.Expansion",
            lambda passages, embedder, _, report: Expansion(
                passages, embedder, made_once / "vectors", report
            ),
        )
        yield


@pytest.fixture(scope="session")
def made_once(tmp_path_factory):
    """A folder for the whole run, parallel or not, for files that are slow to make and named by a hash."""
    own = tmp_path_factory.getbasetemp()
    folder = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "made once"
    for name in _SLOW_TO_MAKE:
        (folder / name).mkdir(parents=True, exist_ok=True)
    return folder


def share_with(home, made_once):
    if sys.platform == "linux":
        home.mkdir(exist_ok=True)
        for name in _SLOW_TO_MAKE:
            (home / name).symlink_to(made_once / name)


@pytest.fixture(scope="session", autouse=True)
def one_encoder_worker():
    """Benches share the real encoders, which keep no state and take seconds to start."""
    usual = os.environ.get("HF_HUB_CACHE")
    shared = {}

    class Lasting(Worker):
        def close(self):
            pass

    def worker(title, loads, *pooling):
        if (
            title != "encoder"
            or os.environ.get("HF_HUB_CACHE") != usual
            or loads["embedder"].source != CLASSIFIER_EMBEDDER
            or loads["embedder"].settings.memory_mb
        ):
            return Worker(title, loads, *pooling)
        return shared.setdefault(loads["embedder"].settings.device, Lasting(title, loads, *pooling))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("workbench.workers.models.Worker", worker)
        yield
    for lasting in shared.values():
        Worker.close(lasting)


@pytest.fixture(scope="session", autouse=True)
def one_scan_for_components():
    """Each AppTest would read the metadata of every installed package, which takes longer than most pages."""
    with pytest.MonkeyPatch.context() as patch:
        scan = functools.cache(manifest_scanner.scan_component_manifests)
        patch.setattr(manifest_scanner, "scan_component_manifests", scan)
        yield


@pytest.fixture(scope="session")
def bench(private_home):
    """The real models, shared by the whole run. Tests keep apart by using the `tenant` fixture."""
    with Workbench() as bench:
        yield bench


@pytest.fixture(scope="session")
def models(bench) -> Models:
    return bench.internals.services.models


@pytest.fixture
def tenant():
    return uuid.uuid4().hex


@pytest.fixture(scope="module")
def url(bench):
    """A gateway on the home of `bench`."""
    with gateway() as (url, _):
        yield url


@pytest.fixture
def client(url, bench, tenant):
    return client_of(url, bench.create_key(tenant))


@pytest.fixture(scope="session")
def small_folder():
    return fetch_model(Settings().small_model, print)


@pytest.fixture(scope="session")
def tiny_folder(tmp_path_factory, small_folder):
    return save_tiny_llama(tmp_path_factory.mktemp("tiny"), small_folder)


@pytest.fixture(scope="session")
def tiny_moe(tmp_path_factory, small_folder):
    experts = {"num_local_experts": 8, "num_experts_per_tok": 2, "attention_multiplier": 0.25}
    return save_tiny_llama(tmp_path_factory.mktemp("moe"), small_folder, "granitemoe", **experts)


@pytest.fixture
def tiny_settings(tiny_folder, tmp_path, made_once):
    """Settings for a bench of its own, whose random-weight models load at once and never stop talking."""
    share_with(tmp_path / "home", made_once)
    return {"home": tmp_path / "home", "small_model": str(tiny_folder), "large_model": str(tiny_folder)}


@pytest.fixture
def tiny_models(tiny_folder, tiny_moe, monkeypatch):
    """The same models, for a bench that the test does not make itself."""
    for name in ("WORKBENCH_SMALL_MODEL", "WORKBENCH_LARGE_MODEL"):
        monkeypatch.setenv(name, str(tiny_folder))
    monkeypatch.setenv("WORKBENCH_MOE_MODEL", str(tiny_moe))


@pytest.fixture
def upstream():
    with Upstream() as upstream:
        yield upstream


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    """The home and facts.json of stored format 1. See released/snapshot.py."""
    shutil.unpack_archive(
        ROOT / "tests" / "released" / "2eb3e90.zip", folder := tmp_path_factory.mktemp("released")
    )
    return folder


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def app(browser):
    with serving(APP, ROOT) as running:
        yield running


@pytest.fixture(scope="module")
def tiny_app(browser, tiny_folder, tiny_moe):
    """For labs that would take minutes on the real models."""
    models = dict.fromkeys(("WORKBENCH_SMALL_MODEL", "WORKBENCH_LARGE_MODEL"), str(tiny_folder))
    with serving(APP, ROOT, WORKBENCH_MOE_MODEL=str(tiny_moe), **models) as running:
        yield running


@pytest.fixture(scope="module")
def tab(browser):
    """One for all tests, since a new tab takes seconds to compile Streamlit's and Plotly's scripts."""
    with browser.new_context(viewport={"width": 1280, "height": 720}) as context:
        yield context.new_page()


@pytest.fixture
def visit(tab, app):
    def visit(
        query="?max_tokens=8", ready="In an interview", on=app, recorded=False, new_tab=False, predict=False
    ):
        page = tab.context.new_page() if new_tab else tab
        page.goto(f"{on[0]}/{query}{'&' if '?' in query else '?'}predict={predict}")
        if recorded:
            expect(page.get_by_text(ready).first).to_be_visible()
        else:
            live(page, ready)
        at_rest(page)
        return page

    tab.context.clear_cookies()  # and so a new visitor
    yield visit
    for page in tab.context.pages[1:]:
        page.close()


@pytest.fixture
def second_visitor(browser, app):
    with browser.new_context(viewport={"width": 1280, "height": 720}) as context:
        page = context.new_page()

        def visit(query, ready):
            page.goto(f"{app[0]}/{query}{'&' if '?' in query else '?'}predict=false")
            expect(page.get_by_text(ready).first).to_be_visible()
            at_rest(page)
            return page

        yield visit


@pytest.fixture(scope="session")
def redis_server():
    with Redis() as server:
        yield server


@pytest.fixture(scope="session")
def postgres_server():
    with Postgres() as server:
        yield server


@pytest.fixture(autouse=True)
def no_models_in_quick_tests(request, tmp_path_factory):
    """So that a quick test which needs a model fails everywhere, and not only on a machine without one."""
    with pytest.MonkeyPatch.context() as patch:
        if request.node.get_closest_marker("quick"):
            patch.setenv("HF_HUB_CACHE", str(tmp_path_factory.getbasetemp() / "no models"))
            patch.setenv("HF_HUB_OFFLINE", "1")
        yield


@pytest.fixture(autouse=True)
def gpu_for_the_pretend_backend(request):
    if not hasattr(request.node, "callspec") or request.node.callspec.params.get("backend") != "pretend cuda":
        yield
        return
    from pretend_gpu import pretend_gpu

    with pretend_gpu() as card:
        yield
    assert card.calls, "nothing ran on the card"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The longest files go first, so that a parallel run is not left waiting for one."""
    longest = (
        "test_every_control",
        "test_pages",
        "test_lab_pages",
        "test_playground_pages",
        "test_frame_pages",
        "test_interview_pages",
        "test_notebooks",
        "test_released_programs",
        "test_problems",
        "test_workers",
        "test_real_clients",
    )
    items.sort(key=lambda item: item.path.stem not in longest)
    for item in items:
        values = item.callspec.params.values() if hasattr(item, "callspec") else ()
        on_a_server = any(isinstance(value, str) and value.lower() in _SERVERS for value in values)
        if not (on_a_server or _SLOW_FIXTURES & set(item.fixturenames) or item.get_closest_marker("slow")):
            item.add_marker(pytest.mark.quick)


@pytest.fixture(scope="module")
def offline_pages(tmp_path_factory):
    """Pages run in this process, with an empty home and no models."""
    home = tmp_path_factory.mktemp("offline")
    with pages_in_process(WORKBENCH_HOME=home, HF_HUB_CACHE=home, HF_HUB_OFFLINE=1):
        yield


@pytest.fixture
def visitor():
    return uuid.uuid4().hex
