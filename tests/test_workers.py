import json
import os
import shutil
import sqlite3
import subprocess
import sys
import textwrap
from contextlib import closing

import psutil
import pytest
import torch
from support import BARE, eventually, is_gone

from workbench import Token, Workbench, WorkbenchError
from workbench.core.trace import Loading
from workbench.engine.policies import ContinuousBatching
from workbench.store.database import Database

ENDLESS = BARE.replace(max_tokens=4000)


def start_script(tmp_path, settings, body, *arguments):
    """A plain script, with no __main__ guard."""
    script = tmp_path / f"script{len(arguments) and arguments[0]}.py"
    header = f"import sys\nfrom workbench import *\nBARE = Knobs(**{dict(BARE)})\n"
    script.write_text(header + textwrap.dedent(body))
    env = os.environ | {f"WORKBENCH_{name.upper()}": str(value) for name, value in settings.items()}
    return subprocess.Popen([sys.executable, script, *arguments], env=env, stdout=subprocess.PIPE, text=True)


def test_a_killed_worker_fails_its_requests_clearly_and_comes_back(tiny_settings):
    with Workbench(**tiny_settings) as bench:
        streams = [bench.stream(f"Hello {n}", ENDLESS) for n in range(2)]
        for stream in streams:
            next(event for event in stream if isinstance(event, Token))
        worker = bench._services.models.chat["small"].worker
        psutil.Process(killed := worker.pid).kill()

        for reply in (stream.result() for stream in streams):
            assert (reply.outcome, reply.cost) == ("failed", 0)
            assert "worker stopped" in reply.reason and reply.trace.text
        eventually(lambda: worker.pid not in (None, killed))
        assert bench.ask("Hello", BARE).outcome == "generated"
        assert bench.bill().requests == 3


def test_closing_settles_what_is_in_flight_and_ends_the_workers(tiny_settings):
    with Workbench(**tiny_settings) as bench:
        stream = bench.stream("Hello", ENDLESS)
        next(event for event in stream if isinstance(event, Token))
        pid = bench._services.models.chat["small"].worker.pid
    assert is_gone(pid)
    assert stream.result().outcome == "cancelled" and bench.bill().cost == stream.result().cost > 0
    with pytest.raises(WorkbenchError, match="closed"):
        bench.ask("Hello")


def test_no_worker_outlives_a_killed_parent(tiny_settings, tmp_path):
    body = """
        bench = Workbench()
        print(bench.ask("Hello", BARE).outcome, {"torch"} & set(sys.modules), flush=True)
        while True:
            bench.ask("Hello", BARE.replace(max_tokens=4000))
    """
    with start_script(tmp_path, tiny_settings, body) as parent:
        line = parent.stdout.readline()
        workers = psutil.Process(parent.pid).children(recursive=True)
        parent.kill()
    assert line == "generated set()\n" and workers
    eventually(lambda: all(is_gone(worker.pid) for worker in workers), seconds=10)


def test_three_processes_share_a_new_home_and_lose_nothing(tiny_settings, tmp_path):
    body = """
        import pathlib
        with Workbench() as bench:
            for n in range(5):
                path = pathlib.Path(sys.argv[0]).with_name(f"{sys.argv[1]}{n}.txt")
                path.write_text(f"Note {path.stem}.")
                bench.ingest(path, "shared")
                bench.ask_many(["Hello"] * 4, BARE)
            print(len(bench.search("batching", k=5)), bench.bill().requests >= 26)
    """
    scripts = [start_script(tmp_path, tiny_settings, body, name) for name in "abc"]
    assert [script.communicate(timeout=300)[0] for script in scripts] == ["5 True\n"] * 3

    with Workbench(**tiny_settings) as bench:
        # Each process is billed for 20 questions, 5 ingests and 1 search.
        assert bench.bill().requests == 3 * 26
        assert bench.bill().usage.completion_tokens == 480
        assert len({hit.source for hit in bench.search("note", "shared", k=99)}) == 15
        handbook = bench.search("batching", k=9999)
        assert len({hit.text for hit in handbook}) == len(handbook)


def test_a_policy_written_in_a_cell_reaches_the_worker(tiny_settings):
    class OneAtATime(ContinuousBatching):
        def admit(self, waiting, running, now):
            return [] if running else waiting[:1]

    with Workbench(scheduler=OneAtATime(), **tiny_settings) as bench:
        replies = bench.ask_many(["a", "b", "c"], BARE.replace(max_tokens=30))
    assert {size for reply in replies for size in reply.trace.batch_sizes} == {1}


@pytest.mark.slow
def test_a_download_shows_its_progress(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "empty"))
    with Workbench(home=tmp_path) as bench:
        reply = bench.ask(
            "Hello", BARE.replace(screen_input=True, generate=False, tier="free", max_tokens=4000)
        )
    fractions = [event.fraction for event in reply.trace if isinstance(event, Loading) and event.fraction]
    assert fractions and all(0 < fraction <= 1 for fraction in fractions)


def test_a_folder_that_is_wrong_is_explained_and_tried_again(tmp_path, tiny_folder):
    folder = tmp_path / "model"
    with Workbench(home=tmp_path, small_model=str(folder)) as bench:
        assert "no folder or public model" in bench.ask("Hello", BARE).text
        folder.mkdir()
        assert "lacks config.json" in bench.ask("Hello", BARE).text
        shutil.copytree(tiny_folder, folder, dirs_exist_ok=True)
        config = json.loads((folder / "config.json").read_text())
        (folder / "config.json").write_text(json.dumps(config | {"model_type": "mamba"}))
        assert "mamba" in bench.ask("Hello", BARE).text
        shutil.copytree(tiny_folder, folder, dirs_exist_ok=True)
        assert bench.ask("Hello", BARE).outcome == "generated"


def test_a_missing_gpu_is_explained(tiny_settings):
    with Workbench(device=f"cuda:{torch.cuda.device_count()}", **tiny_settings) as bench:
        assert "no such GPU" in bench.ask("Hello", BARE).text


def test_a_home_from_a_newer_release_is_refused(tmp_path):
    Database(tmp_path).close()
    with closing(sqlite3.connect(tmp_path / "workbench.db")) as database, database:
        database.execute("UPDATE alembic_version SET version_num = 'future'")
    with pytest.raises(WorkbenchError, match="newer"):
        Workbench(home=tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("setting", "source", "knobs"),
    [
        ("small_model", "distilbert/distilgpt2", {}),
        ("entity_model", "openai/whisper-tiny", {"screen_input": True, "redact_names": True}),
    ],
)
def test_an_unsupported_model_is_refused_before_its_weights_download(
    tmp_path, monkeypatch, setting, source, knobs
):
    monkeypatch.setenv("HF_HUB_CACHE", str(cache := tmp_path / "empty"))
    with Workbench(home=tmp_path, **{setting: source}) as bench:
        reply = bench.ask("Hello", BARE.replace(moderate_input=False, guard_injection=False, **knobs))
    assert "This model's architecture is" in reply.text
    assert [path.name for path in cache.glob("*/snapshots/*/*")] == ["config.json"]
