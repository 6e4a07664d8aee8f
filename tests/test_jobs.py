"""The job queue's leases, on both databases."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from workbench.jobs.queue import JobQueue, LeaseLost
from workbench.store.database import Database


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, tmp_path):
    url = request.getfixturevalue("postgres_server").new_database() if request.param == "postgres" else None
    yield (database := Database(tmp_path, url))
    database.close()


def test_a_job_has_one_owner_and_a_lapsed_owner_can_write_nothing(database, tenant):
    queue = JobQueue(database, lease_s=60)
    job = queue.add(tenant, kind := f"kind{tenant}", {})
    with ThreadPoolExecutor(8) as pool:
        (slow,) = filter(None, pool.map(queue.claim, [kind] * 8))
    slow.add_row(1, {"by": "first"}, b"state", leased_until=time.time())

    heir = queue.claim(kind)
    assert heir.checkpoint() == b"state"
    heir.add_row(2, {"by": "second"})
    with pytest.raises(LeaseLost):
        slow.add_row(2, {"by": "first"}, b"stale")
    assert queue.rows(job) == {1: {"by": "first"}, 2: {"by": "second"}} and heir.checkpoint() == b"state"
    assert slow.stop.is_set()


def test_a_job_that_gives_up_its_turn_goes_behind_the_others(database, tenant):
    queue = JobQueue(database, lease_s=60)
    kind = f"kind{tenant}"
    first, second = (queue.add(tenant, kind, {}).id for _ in range(2))
    (lease := queue.claim(kind)).release()
    assert [lease.job.id, queue.claim(kind).job.id, queue.claim(kind).job.id] == [first, second, first]
