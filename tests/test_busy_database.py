"""A busy database keeps callers waiting, and only one that is really stuck turns them away."""

import asyncio
import contextlib
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa
from starlette.requests import HTTPConnection
from support import BARE, eventually

from workbench import Workbench
from workbench.api.auth import identify
from workbench.core.errors import StoreUnavailable
from workbench.store.database import Database
from workbench.store.schema import readiness
from workbench.store.turns import Turns


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr("workbench.store.sqlite.LOCKED_AFTER_S", 1.0)


def other_program(home):
    return contextlib.closing(sqlite3.connect(home / "workbench.db", isolation_level=None, timeout=30))


def test_turns_go_in_order_of_arrival():
    turns = Turns("The database", 1, patience_s=30)
    order = []

    def take(number):
        with turns.one():
            order.append(number)

    with ThreadPoolExecutor(20) as callers, turns.one():
        for number in range(20):
            callers.submit(take, number)
            eventually(lambda number=number: len(turns._waiting) > number)
    assert order == list(range(20))


def test_a_queue_that_has_stopped_is_left_and_works_again():
    turns = Turns("The database", 1, patience_s=0.05)
    with turns.one(), pytest.raises(StoreUnavailable, match="not answering"), turns.one():
        pass
    with turns.one():
        assert not turns._waiting


def test_a_neighbour_that_keeps_writing_is_waited_for(tmp_path, impatient):
    with contextlib.closing(Database(tmp_path)) as database, other_program(tmp_path) as other:
        other.execute("BEGIN IMMEDIATE")
        with ThreadPoolExecutor(1) as caller:
            waiting = caller.submit(database.ping)
            for _ in range(50):
                time.sleep(0.05)
                other.execute("INSERT INTO readiness VALUES (x'00')")
                other.execute("COMMIT")
                other.execute("BEGIN IMMEDIATE")
            other.execute("COMMIT")
            waiting.result()
        with database.read() as connection:
            assert connection.scalar(sa.select(sa.func.max(sa.func.length(readiness.c.noise)))) > 1


def test_a_locked_database_is_named_to_every_caller_and_is_used_again_when_free(
    upstream, tmp_path, impatient
):
    with Workbench(home=tmp_path, **upstream.settings) as bench, other_program(tmp_path) as other:
        first = bench.ask("Hi", BARE)
        other.execute("BEGIN IMMEDIATE")
        for reply in bench.ask_many(["Hi"] * 30, BARE):
            assert reply.outcome == "failed" and "locked by another program" in reply.reason
        other.execute("ROLLBACK")
        assert bench.ask("Hi", BARE).cost + first.cost == bench.bill().cost


@pytest.mark.slow
def test_postgres_serves_a_queue_that_is_longer_than_its_patience(postgres_server, tmp_path):
    def slow_statement(_):
        with database.read() as connection:
            return connection.scalar(sa.text("SELECT 1 FROM pg_sleep(0.2)"))

    database = Database(tmp_path, postgres_server.new_database())
    with contextlib.closing(database), ThreadPoolExecutor(320) as callers:
        assert sum(callers.map(slow_statement, range(320))) == 320


@pytest.mark.slow
def test_waiting_for_a_thread_is_not_blamed_on_the_database(tmp_path):
    async def identify_behind_other_work(key):
        loop = asyncio.get_running_loop()
        free = threading.Event()
        loop.set_default_executor(ThreadPoolExecutor(1))
        loop.run_in_executor(None, free.wait)
        loop.call_later(5.5, free.set)
        http = HTTPConnection({"type": "http", "headers": [(b"authorization", f"Bearer {key}".encode())]})
        return await identify(http, bench)

    with Workbench(home=tmp_path) as bench:
        assert asyncio.run(identify_behind_other_work(bench.create_key("demo"))).tenant == "demo"
