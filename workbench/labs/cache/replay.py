"""A simulated day of skewed traffic, through the gateway's own cache and eviction policies."""

import functools
from typing import NamedTuple

import numpy as np

from workbench.cache.entry import Entry, Partition
from workbench.cache.store import AnswerCache
from workbench.core.takeaway import Takeaway
from workbench.labs.background import for_tab
from workbench.labs.cache.knobs import CacheKnobs

REQUESTS = 12_000
PROMPTS = 20_000
DAY_S = 86_400
FACTS_LAST_S = 2 * DAY_S  # assumed: each prompt's right answer changes this often
SIZES = (50, 200, 800, 5000)
TTL_MINUTES = (10, 60, 360, 1440)
_PARTITION = Partition("", "", "", "")


class Replay(NamedTuple):
    hourly: list[float]  # the hit rate in each hour
    outdated: float  # the share of hits whose answer had changed since

    @property
    def hit_rate(self) -> float:
        return float(np.mean(self.hourly))


@for_tab("Replay")
def replay(knobs: CacheKnobs) -> Replay:
    return _replay(knobs.size, knobs.ttl_minutes, knobs.eviction, knobs.skew, knobs.fashion)


@functools.lru_cache(maxsize=512)
def _replay(size: int, ttl_minutes: int, eviction: str, skew: float, fashion: bool) -> Replay:
    chance = np.random.default_rng(0)
    popularity = np.arange(1, PROMPTS + 1) ** -skew
    asked = chance.choice(PROMPTS, REQUESTS, p=popularity / popularity.sum())
    changes_at = chance.uniform(0, FACTS_LAST_S, PROMPTS).tolist()
    if fashion:  # at noon, other prompts become the popular ones
        noon = REQUESTS // 2
        asked[noon:] = (asked[noon:] + PROMPTS // 2) % PROMPTS

    cache = AnswerCache(size, eviction)
    hits = np.zeros(REQUESTS)
    outdated = 0
    for number, prompt in enumerate(asked.tolist()):
        now = number * DAY_S / REQUESTS
        if entry := cache.get(_PARTITION, str(prompt), now):
            hits[number] = 1
            if entry.stored_at < changes_at[prompt] <= now:
                outdated += 1
        else:
            cache.put(Entry(_PARTITION, str(prompt), now, now + 60 * ttl_minutes), None)
    return Replay(hits.reshape(24, -1).mean(axis=1).tolist(), outdated / max(1, hits.sum()))


def about_replay(knobs: CacheKnobs) -> Takeaway:
    here = replay(knobs)
    rival = "lfu" if knobs.eviction == "lru" else "lru"
    return Takeaway(
        f"Keeping {knobs.size / PROMPTS:.1%} of the prompts serves {here.hit_rate:.0%} of the requests "
        f"({replay(knobs.replace(eviction=rival)).hit_rate:.0%} with {rival.upper()} eviction), and "
        f"{here.outdated:.1%} of those hits are out of date.",
        "A small cache pays because a few prompts make up much of the traffic. Keeping answers for longer "
        "gives more hits, and more of them are out of date.",
        here.hit_rate,
        basis="simulated",
    )
