import os
import sys

# Beside a busy worker, a second torch thread only gets in the way.
os.environ["OMP_NUM_THREADS"] = "1"
if sys.platform == "darwin":
    # Only the tests load torch and FAISS in one process, where their two OpenMP runtimes clash.
    os.environ["KMP_DUPLICATE_LIB_OK"] = "TRUE"

import uuid

import pytest
from browser import chromium
from hypothesis import settings
from servers import Postgres, Redis
from support import save_tiny_llama

from workbench import Workbench
from workbench.settings import Settings
from workbench.workers.client import Worker
from workbench.workers.hub import fetch_model
from workbench.workers.models import Models

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_home(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WORKBENCH_HOME", str(tmp_path_factory.mktemp("home")))
        yield


@pytest.fixture(scope="session", autouse=True)
def one_encoder_worker():
    """Benches share the real encoders, which keep no state and take ten seconds to start."""
    usual, shared = os.environ.get("HF_HUB_CACHE"), {}

    class Lasting(Worker):
        def close(self):
            pass

    def worker(title, loads):
        if title != "encoder" or os.environ.get("HF_HUB_CACHE") != usual:
            return Worker(title, loads)
        return shared.setdefault(loads["embedder"].settings.device, Lasting(title, loads))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("workbench.workers.models.Worker", worker)
        yield
    for lasting in shared.values():
        Worker.close(lasting)


@pytest.fixture(scope="session")
def bench(private_home):
    """The real models, shared by the whole run. Tests keep apart by using the `tenant` fixture."""
    with Workbench() as bench:
        yield bench


@pytest.fixture(scope="session")
def models(bench) -> Models:
    return bench.internals.parts.models


@pytest.fixture
def tenant():
    return uuid.uuid4().hex


@pytest.fixture(scope="session")
def small_folder():
    return fetch_model(Settings().small_model, print)


@pytest.fixture(scope="session")
def tiny_folder(tmp_path_factory, small_folder):
    return save_tiny_llama(tmp_path_factory.mktemp("tiny"), small_folder)


@pytest.fixture
def tiny_settings(tiny_folder, tmp_path):
    """Settings for a bench of its own, whose random-weight models load at once and never stop talking."""
    (compiled := Settings().home / "kernels").mkdir(parents=True, exist_ok=True)
    if sys.platform == "linux":
        (tmp_path / "home").mkdir()
        (tmp_path / "home" / "kernels").symlink_to(compiled)
    return {"home": tmp_path / "home", "small_model": str(tiny_folder), "large_model": str(tiny_folder)}


@pytest.fixture
def tiny_models(tiny_folder, monkeypatch):
    """The same models, for a bench that the test does not make itself."""
    for name in ("WORKBENCH_SMALL_MODEL", "WORKBENCH_LARGE_MODEL"):
        monkeypatch.setenv(name, str(tiny_folder))


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="session")
def redis_server():
    with Redis() as server:
        yield server


@pytest.fixture(scope="session")
def postgres_server():
    with Postgres() as server:
        yield server


def pytest_collection_modifyitems(items):
    """The longest files go first, so that a parallel run is not left waiting for one."""
    items.sort(key=lambda item: item.path.stem not in ("test_pages", "test_notebooks", "test_workers"))
