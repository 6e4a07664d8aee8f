"""The store of answers, against plain models of what it should do."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from workbench.cache.entry import Entry, Partition
from workbench.cache.neighbours import Neighbours
from workbench.cache.store import AnswerCache
from workbench.labs.cache.knobs import CacheKnobs
from workbench.labs.cache.replay import replay

SHELF = Partition("t", "", "small", "")
VECTORS = np.eye(8, dtype="float32")


@pytest.mark.parametrize("eviction", ["lru", "lfu"])
@given(st.lists(st.tuples(st.integers(0, 7), st.integers(1, 30)), max_size=60))
def test_both_lookups_hold_exactly_what_size_and_age_allow(eviction, requests):
    # by prompt: uses, last use, expiry
    cache = AnswerCache(3, eviction)
    model = {}
    for now, (prompt, ttl) in enumerate(requests):
        model = {key: facts for key, facts in model.items() if facts[2] > now}
        assert (cache.get(SHELF, str(prompt), now) is not None) == (prompt in model)
        if prompt in model:
            model[prompt] = model[prompt][0] + (eviction == "lfu"), now, model[prompt][2]
        else:
            if len(model) == 3:
                del model[min(model, key=model.get)]
            model[prompt] = 1, now, now + ttl
            cache.put(Entry(SHELF, str(prompt), now, now + ttl), VECTORS[prompt])
        assert {int(entry.prompt) for _, entry in cache.nearest([SHELF], VECTORS[0], 8)} == set(model)


def test_a_graph_under_churn_finds_the_living_and_never_the_removed():
    vectors = np.random.default_rng(0).normal(size=(3_000, 32)).astype("float32")
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    index = Neighbours(32)
    for key, vector in enumerate(vectors):
        index.add(key, vector)
        if key >= 100:
            index.remove(key - 100)
            assert index.search(vectors[key - 50], 1)[0][1] == key - 50
            assert min(found for _, found in index.search(vectors[key - 100], 3)) > key - 100
    assert len(index) == 100


def test_lfu_wins_on_steady_favourites_and_a_longer_life_serves_more_that_is_outdated():
    knobs = CacheKnobs(ttl_minutes=1440)
    assert replay(knobs.replace(eviction="lfu")).hit_rate > replay(knobs).hit_rate
    brief = replay(knobs.replace(ttl_minutes=10))
    assert brief.hit_rate < replay(knobs).hit_rate and brief.outdated < replay(knobs).outdated
