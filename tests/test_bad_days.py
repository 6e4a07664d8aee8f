"""Dead workers, departing clients, absent databases, full disks and lost keys cost nothing, and show."""

import contextlib
import os
import signal
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
import sqlalchemy as sa
from servers import PgBouncer
from support import BARE, eventually, labels
from upstream import NO_MODEL_STAGES, chat, client_of, gateway

from workbench import Token, Workbench, WorkbenchError
from workbench.core.errors import StoreUnavailable
from workbench.workers.client import Worker

SCREENED = BARE.replace(screen_input=True, screen_output=True, rate_limit=False)
pytestmark = pytest.mark.slow
needs_signals = pytest.mark.skipif(not hasattr(signal, "SIGSTOP"), reason="no way to freeze a process")


@pytest.fixture
def front(upstream, tmp_path):
    with Workbench(home=tmp_path, **upstream.settings) as bench:
        yield bench


@contextlib.contextmanager
def frozen_encoder(bench):
    assert bench.ask("Hello", SCREENED).outcome == "generated"
    (worker := psutil.Process(bench.internals.services.models.embedder.worker.pid)).suspend()
    try:
        yield
    finally:
        worker.resume()


def test_an_encoders_death_fails_requests_for_free_and_shows_in_readiness(upstream, tmp_path, monkeypatch):
    monkeypatch.setattr("workbench.workers.models.Worker", Worker)  # one of its own, to kill
    upstream.token_s = 0.02
    upstream.script["small"].append(
        [{"choices": [{"delta": {"content": f"Step {n}. "}}]} for n in range(3000)]
    )
    with Workbench(home=tmp_path, **upstream.settings) as bench:
        services = bench.internals.services
        answering = bench.stream("Count", SCREENED.replace(max_tokens=3000, model="small"))
        next(event for event in answering if isinstance(event, Token))
        (worker := psutil.Process(services.models.embedder.worker.pid)).suspend()
        asking = bench.stream("Something new", SCREENED)
        assert not asking.wait(1)
        worker.kill()
        replies = [answering.result(), asking.result()]
        assert not services.readiness()["encoders"]
        assert [(one.outcome, one.cost, one.flags) for one in replies] == [("failed", 0, ())] * 2
        assert "blocked" not in {one.trace.safety for one in replies} and bench.bill().cost == 0
        eventually(lambda: all(services.readiness().values()), 120)


@needs_signals
def test_those_who_wait_for_the_encoder_count_as_load_and_leave_when_their_callers_do(front):
    with frozen_encoder(front):
        front.set_tier("guest", "free")
        streams = [front.stream(f"Question {n}", SCREENED) for n in range(20)]
        eventually(lambda: front.internals.services.monitor.reading().in_flight == 20)
        shed = front.ask("Hi", SCREENED.replace(capacity=10), tenant="guest")
        assert labels(shed)["admit"] == "overloaded"
        assert {(reply.outcome, reply.cost) for reply in (one.close() for one in streams)} == {
            ("cancelled", 0)
        }
    assert front.internals.services.monitor.reading().in_flight == 0


@needs_signals
def test_a_departed_caller_does_not_pay_for_what_the_model_wrote_ahead_of_the_screen(front, upstream):
    with frozen_encoder(front):
        upstream.word = "new "
        stream = front.stream("Hi", SCREENED.replace(screen_input=False, max_tokens=250))
        eventually(lambda: len(upstream.calls) == 2 and not upstream.open_calls)
        reply = stream.close()
    assert reply.outcome == "cancelled" and reply.usage.completion_tokens <= SCREENED.hold_back


@pytest.mark.parametrize("overflow", ["window", "summarise", "refuse"])
def test_only_what_can_reach_the_model_is_screened(front, overflow, monkeypatch):
    screener = front.internals.services.screener
    read = set()
    score = screener.score
    monkeypatch.setattr(screener, "score", lambda head, text, *c: read.add(text) or score(head, "Hello", *c))
    turns = [
        {"role": ("user", "assistant")[n % 2], "content": f"Turn {n}. " + "So it goes. " * 100}
        for n in range(201)
    ]
    reply = front.ask(turns, SCREENED.replace(overflow=overflow, screen_output=False))
    assert reply.outcome == ("rejected" if overflow == "refuse" else "generated")
    assert sum(map(len, read)) <= {"window": 18_000, "summarise": 30_000, "refuse": 0}[overflow]
    assert labels(front.ask("word " * 7000, SCREENED))["admit"] == "rejected"


@pytest.mark.parametrize("mode", ["strict", "leased"])
def test_charges_outlive_a_gateway_that_stops_while_the_database_is_away(
    upstream, postgres_server, tmp_path, mode
):
    settings = {"home": tmp_path, "database_url": postgres_server.new_database(), "credit_mode": mode}
    with Workbench(**settings) as bench:
        key = bench.create_key("demo")
    upstream.token_s = 0.05
    with gateway(api_knobs=NO_MODEL_STAGES, **settings, **upstream.settings) as (url, process):
        streams = [chat(client_of(url, key), max_tokens=60, stream=True) for _ in range(3)]
        with postgres_server.away():
            assert [len(list(stream)) for stream in streams] == [62] * 3
            process.terminate()
            process.wait()
    with Workbench(**settings) as bench:
        eventually(lambda: bench.bill().usage.completion_tokens == 180)
        eventually(lambda: not list(tmp_path.glob("unbooked/*/*")))


@needs_signals
def test_a_frozen_database_fails_calls_while_a_slow_statement_goes_on(upstream, postgres_server, tmp_path):
    with Workbench(home=tmp_path, database_url=postgres_server.new_database(), **upstream.settings) as bench:
        with bench.internals.services.database.read() as connection:
            connection.execute(sa.text("SELECT pg_sleep(4)"))
        with postgres_server.frozen():
            assert {reply.outcome for reply in bench.ask_many(["Hi"] * 20, BARE)} == {"failed"}
        eventually(lambda: bench.ask("Hi", BARE).outcome == "generated")


def test_it_works_through_pgbouncer(upstream, postgres_server, tmp_path):
    with (
        PgBouncer(postgres_server) as pool,
        Workbench(home=tmp_path, database_url=pool.url, **upstream.settings) as bench,
    ):
        with ThreadPoolExecutor(4) as callers:
            assert set(callers.map(lambda _: bench.ask("Hi", BARE).outcome, range(40))) == {"generated"}
        assert bench.bill().requests == 40


def test_a_lost_log_key_is_told_of_and_loses_neither_old_text_nor_new(upstream, tmp_path, caplog):
    def keep_and_read(id):
        with Workbench(home=tmp_path, **upstream.settings) as bench:
            bench.ask("Hi", BARE)
            responses = bench.internals.services.recorder.responses
            assert responses.put("demo", id, {"text": id}, expires_at=1e12)
            return responses.get("demo", id)["text"]

    keep_and_read("old")
    assert "log key" not in caplog.text
    (tmp_path / "log.key").rename(tmp_path / "mislaid")
    assert keep_and_read("new") == "new" and "restore the home's log.key" in caplog.text
    (tmp_path / "mislaid").replace(tmp_path / "log.key")
    with Workbench(home=tmp_path) as bench:
        assert bench.internals.services.recorder.responses.get("demo", "old") == {"text": "old"}


def test_a_full_disk_is_named_and_is_not_ready(front):
    database = front.internals.services.database
    front.ask("Hi", BARE)
    database.close()  # so that each new connection gets the limit
    sa.event.listen(database._engine, "connect", lambda one, _: one.execute("PRAGMA max_page_count = 1"))
    assert not front.internals.services.readiness()["database"]
    with pytest.raises(StoreUnavailable, match="full disk"):
        front.internals.services.files.add("demo", "big", "batch", bytes(2**20))


@pytest.mark.parametrize("damage", ["emptied", "overwritten", "one table"])
def test_a_damaged_database_is_named_in_one_line_and_left_alone(tmp_path, damage):
    with Workbench(home=tmp_path) as bench:
        bench.create_key("demo")
    with contextlib.closing(sqlite3.connect(path := tmp_path / "workbench.db")) as connection:
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        pages = connection.execute("SELECT rootpage FROM sqlite_master WHERE tbl_name = 'charges'").fetchall()
    data = bytearray({"emptied": b"", "overwritten": os.urandom(9000)}.get(damage, path.read_bytes()))
    for (page,) in pages if damage == "one table" else ():
        data[4096 * (page - 1) : 4096 * page] = b"\xff" * 4096
    path.write_bytes(data)
    with pytest.raises(WorkbenchError, match="Restore it from a backup"), Workbench(home=tmp_path) as bench:
        bench.bill()
    assert len(path.read_bytes()) >= len(data) and (bool(data) or not path.read_bytes())
