"""Credit in the database, on SQLite and on a real PostgreSQL."""

import time
import uuid
from contextlib import closing
from decimal import Decimal

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from hypothesis import given, settings
from hypothesis import strategies as st
from support import BARE, eventually, labels
from upstream import Upstream

from workbench import InvalidInput, Workbench
from workbench.core.errors import OutOfCredit
from workbench.gateway.accounts import Accounts
from workbench.gateway.credits import Ledger
from workbench.gateway.spending import LeasedCredit, StrictCredit
from workbench.gateway.stored_ledger import Charge, StoredLedger
from workbench.labs.credits.knobs import CreditKnobs
from workbench.labs.credits.race import run_lane
from workbench.store.database import Database
from workbench.store.schema import metadata


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def url(request):
    return None if request.param == "sqlite" else request.getfixturevalue("postgres_server").new_database()


@pytest.fixture(scope="module")
def store(url, tmp_path_factory):
    with closing(Database(home := tmp_path_factory.mktemp("home"), url)) as database:
        ledger = StoredLedger(database, lapse_s=15)
        yield ledger, Accounts(database, ledger, home), database


def new_tenant(store, *grants):
    ledger, accounts, _ = store
    accounts.open(tenant := uuid.uuid4().hex, "free", 0)
    for number, grant in enumerate(grants):
        ledger.grant(tenant, f"g{number}", *grant)
    return tenant


def charge(tenant, id, amount, at=0):
    return Charge(f"{tenant}{id}", tenant, at, "small", "generated", 1, 1, 0, amount)


def test_the_migrations_make_the_declared_schema(store):
    with store[2].read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []
        assert "holds" in sa.inspect(connection).get_table_names()


@settings(max_examples=40)
@given(
    events=st.lists(
        st.tuples(st.booleans(), st.integers(1, 9), st.integers(0, 12), st.integers(1, 9)), max_size=12
    )
)
def test_the_running_balance_equals_a_bare_ledgers_whatever_comes_late(store, events):
    stored = store[0]
    tenant = new_tenant(store)
    bare = Ledger("debt")
    for number, (is_grant, amount, at, life) in enumerate(events):
        now = 12 + number // 2
        if is_grant:
            stored.grant(tenant, f"e{number}", amount, at, at + 2 * life)
            bare.grant(f"e{number}", amount, at, at + 2 * life)
        else:
            for _ in range(2):
                stored.book(tenant, [charge(tenant, number, amount, at)], "no hold")
            bare.spend(f"e{number}", amount, at)
        assert stored.hold(tenant, tenant, 0, 10**6, now).picodollars == max(0, bare.balance(now))
        assert stored.replayed(tenant, at).balance(at) == bare.balance(at)


def test_a_hold_blocks_others_while_its_gateway_lives_and_then_lapses(store):
    tenant = new_tenant(store, (10, 0, None))
    dying = StrictCredit(store[0])
    other = StrictCredit(store[0])
    dying.hold(f"{tenant}a", tenant, 8, now=0)
    dying.keep_alive(now=10)
    with pytest.raises(OutOfCredit, match="held for other requests"):
        other.hold(f"{tenant}b", tenant, 8, now=20)
    other.hold(f"{tenant}b", tenant, 10, now=26)


@pytest.mark.parametrize("make", [StrictCredit, lambda ledger: LeasedCredit(ledger, 50)])
def test_a_grant_that_expires_mid_stream_pays_for_that_stream_and_no_other(store, make):
    tenant = new_tenant(store, (100, 0, 5))
    credit = make(store[0])
    credit.hold(f"{tenant}a", tenant, 8, now=4)
    credit.settle(charge(tenant, "a", 6, at=6))
    with pytest.raises(OutOfCredit):
        credit.hold(f"{tenant}b", tenant, 1, now=6)
    credit.close()
    assert [store[0].replayed(tenant, at).balance(at) for at in (4, 7)] == [94, 0]


def test_an_idle_gateway_gives_its_slice_back(store):
    tenant = new_tenant(store, (100, 0, None))
    credit = LeasedCredit(store[0], 50)
    credit.hold(f"{tenant}a", tenant, 8, now=0)
    credit.settle(charge(tenant, "a", 6))
    held = [store[0].held(tenant, 0)]
    for now in (1, 2):
        credit.keep_alive(now)
        held.append(store[0].held(tenant, now))
    assert held == [58, 50, 0] and store[0].replayed(tenant, 2).balance(2) == 94


def test_strict_makes_no_error_and_leased_errs_by_its_slices_at_most(url):
    knobs = CreditKnobs(gateways=4, slice=10, budget=100)
    strict, leased = (run_lane(mode, knobs, url) for mode in ("strict", "leased"))
    assert (strict.overspent, strict.stranded, strict.unbilled) == (0, 0, 0)
    assert (leased.overspent, leased.stranded, leased.unbilled) == (0, 30, 11)


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["strict", "leased"])
def test_bills_by_model_add_up_to_the_ledger_exactly_after_a_restart(url, mode, tenant, tmp_path):
    with Upstream() as upstream:
        settings = upstream.settings | {"home": tmp_path, "database_url": url, "credit_mode": mode}
        with Workbench(**settings) as bench:
            bench.set_tier(tenant, "pro")
            for _ in range(2):
                bench.grant(tenant, "0.10", days=1, id="welcome")
            replies = [
                reply
                for model in ("small", "large")
                for reply in bench.ask_many(["Hi"] * 12, BARE.replace(model=model), tenant=tenant)
            ]
    with Workbench(**settings) as bench:
        bill = bench.bill(tenant)
        credit = bench.credit(tenant)
        assert bench.bill(tenant, since=time.time()).requests == 0
    assert bill.by_model["large"].cost == 12 * (10 * Decimal("2.50") + 8 * 10) / 10**6
    assert bill.cost == sum(reply.cost for reply in replies) == credit.spent
    assert (credit.granted, credit.balance, credit.held) == (Decimal("20.10"), credit.granted - bill.cost, 0)


@pytest.mark.slow
def test_a_tenant_is_refused_once_its_only_grant_expires(url, tenant, tmp_path):
    with Upstream() as upstream, Workbench(home=tmp_path, database_url=url, **upstream.settings) as bench:
        bench.internals.services.accounts.open(tenant, "pro", 0)
        bench.grant(tenant, 1, days=2 / 86_400)
        paid = bench.ask("Hi", BARE, tenant=tenant)
        eventually(lambda: bench.credit(tenant).expired)
        assert labels(bench.ask("Hi", BARE, tenant=tenant))["route"] == "out of credit"
        assert (bench.credit(tenant).expired, bench.credit(tenant).balance) == (1 - paid.cost, 0)
        for amount, days in ((0, 1), (-1, 1), ("1e-13", 1), (10**7, 1), (1, 0)):
            with pytest.raises(InvalidInput):
                bench.grant(tenant, amount, days)


def test_a_grants_id_cannot_be_used_for_another_grant(tmp_path):
    with Workbench(home=tmp_path) as bench:
        before = bench.credit().granted
        for _ in range(2):
            bench.grant("demo", 5, days=30, id="monthly")
        for amount, days in ((7, 30), (5, None)):
            with pytest.raises(InvalidInput, match="'monthly' belongs to a grant of"):
                bench.grant("demo", amount, days=days, id="monthly")
        assert bench.credit().granted == before + 5
