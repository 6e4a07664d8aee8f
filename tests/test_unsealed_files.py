"""Files that stored format 1 kept in plain text are sealed as the home opens."""

import base64
import json
import os
import shutil
import subprocess
import sys
import time

import pytest
import sqlalchemy as sa

from workbench import Workbench
from workbench.store import schema

TENANT = "acme"
WORDS = b"The vault's combination is marmalade. "
FILES = {"file-small": WORDS, "file-large": WORDS * 90_000, "file-last": WORDS * 200}
OTHER_KEY = "another master key, of 32 characters or more"


@pytest.fixture(params=["sqlite", "postgresql"])
def settings(request, tmp_path):
    """A home whose files are in their rows, as format 1 left them."""
    url = None if request.param == "sqlite" else request.getfixturevalue("postgres_server").new_database()
    settings = {"home": tmp_path / "home", "database_url": url}
    with Workbench(**settings) as bench:
        services = bench.internals.services
        services.accounts.open(TENANT)
        with services.database.write() as connection:
            services.files.key(connection, TENANT)
            for id, data in FILES.items():
                about = {"tenant": TENANT, "name": "notes", "purpose": "batch", "at": time.time()}
                connection.execute(schema.files.insert().values(id=id, size=len(data), data=data, **about))
    return settings


def contents(bench):
    files = bench.internals.services.files
    return {file.id: files.open(TENANT, file.id).read() for file in files.newest_first(TENANT)}


def in_plain_text(bench):
    with bench.internals.services.database.read() as connection:
        return {row.id for row in connection.execute(sa.select(schema.files)) if row.data}


def is_on_disk(home, text):
    return any(text in path.read_bytes() for path in home.glob("workbench.db*"))


def opening(settings, preamble=""):
    script = f"import os, workbench\nfrom workbench.jobs import unsealed\n{preamble}\n"
    script += "workbench.Workbench().close()"
    variables = {f"WORKBENCH_{name.upper()}": str(value) for name, value in settings.items() if value}
    return subprocess.Popen([sys.executable, "-c", script], env=os.environ | variables)


def test_the_files_of_the_first_release_leave_no_trace_in_its_database(released, tmp_path):
    home = shutil.copytree(released / "home", tmp_path / "home")
    assert is_on_disk(home, b'"custom_id"')
    with Workbench(home=home) as bench:
        assert not is_on_disk(home, b'"custom_id"')
        assert sum(b'"custom_id"' in data for data in contents(bench).values()) == 2


def test_two_gateways_that_open_at_once_seal_each_file_once(settings, tmp_path):
    # Gateways on PostgreSQL share only the database and the key.
    second = settings["home"]
    if settings["database_url"]:
        second = shutil.copytree(second, tmp_path / "second")
    gateways = [opening(settings), opening(settings | {"home": second})]
    assert [gateway.wait() for gateway in gateways] == [0, 0]
    assert not is_on_disk(settings["home"], WORDS)
    with Workbench(**settings) as bench:
        assert not in_plain_text(bench)
        assert contents(bench) == FILES


@pytest.mark.parametrize("step", ["write_chunks", "_rewrite_storage"])
def test_a_crash_loses_nothing_and_the_next_opening_finishes(settings, step):
    assert opening(settings, f"unsealed.{step} = lambda *arguments: os._exit(9)").wait() == 9
    with Workbench(**settings) as bench:
        assert not in_plain_text(bench)
        assert not is_on_disk(settings["home"], WORDS)
        assert contents(bench) == FILES


def test_a_mistaken_master_key_seals_nothing_that_the_right_one_could_not_open(settings, caplog):
    with Workbench(**settings, log_key=OTHER_KEY) as bench:
        assert contents(bench) == FILES
        assert "files of acme stay unencrypted" in caplog.text
    with Workbench(**settings) as bench:
        assert not in_plain_text(bench)
        assert contents(bench) == FILES


def test_an_unfinished_batchs_results_are_sealed_and_a_tuning_jobs_figures_are_left(settings):
    result = {"custom_id": "a", "response": WORDS.decode()}
    with Workbench(**settings) as bench:
        services = bench.internals.services
        batch = services.jobs.add(TENANT, "batch", {}, status="paused")
        tuning = services.jobs.add(TENANT, "ftjob", {}, status="paused")
        with services.database.write() as connection:
            for job, record in ((batch, result), (tuning, {"loss": 2.5})):
                row = {"job_id": job.id, "number": 1, "tenant": TENANT, "record": record}
                connection.execute(schema.job_rows.insert(), row)
    with Workbench(**settings) as bench:
        services = bench.internals.services
        with services.database.write() as connection:
            key = services.files.key(connection, TENANT)
        sealed = base64.b64decode(services.jobs.rows(batch)[1]["sealed"])
        assert json.loads(key.open(sealed, f"{batch.id}/1")) == result
        assert services.jobs.rows(tuning) == {1: {"loss": 2.5}}
        assert not is_on_disk(settings["home"], WORDS)
