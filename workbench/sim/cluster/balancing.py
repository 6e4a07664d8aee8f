"""Which replica takes a request."""

import itertools
import random
from collections.abc import Sequence
from operator import attrgetter

from workbench.sim.cluster.knobs import Balancing
from workbench.sim.cluster.replica import Replica
from workbench.sim.cluster.workloads import PREFIX_BLOCK, Arrival

_load = attrgetter("load")


def _tokens_of_work(replica: Replica, request: Arrival) -> int:
    """What must be read before this request's first token. Each request in flight counts a little."""
    return request.input - replica.cached(request)[0] + replica.backlog + PREFIX_BLOCK * replica.load


class Balancer:
    def __init__(self, rule: Balancing, rng: random.Random) -> None:
        self._rule = rule
        self._rng = rng
        self._turns = itertools.count()
        self._holder: dict[int, Replica] = {}

    def choose(self, replicas: Sequence[Replica], request: Arrival) -> Replica:
        turn = next(self._turns) % len(replicas)
        in_turn = [*replicas[turn:], *replicas[:turn]]  # so that ties are shared out
        match self._rule:
            case "round robin":
                return in_turn[0]
            case "least loaded":
                return min(in_turn, key=_load)
            case "two choices":
                # Nearly as even as asking all, and safer when many gateways act on the same stale loads.
                return min(self._rng.sample(in_turn, min(2, len(in_turn))), key=_load)
            case "prefix affinity":
                return self._by_prefix(in_turn, request)
            case "cache aware":
                return min(in_turn, key=lambda replica: _tokens_of_work(replica, request))

    def _by_prefix(self, replicas: Sequence[Replica], request: Arrival) -> Replica:
        """Follow a worthwhile prefix, unless that would make a hot spot."""
        chosen = min(replicas, key=_load)
        known = list(itertools.takewhile(self._holder.__contains__, request.prefix))
        if len(known) * PREFIX_BLOCK >= request.input / 4:
            holder = self._holder[known[-1]]
            if holder in replicas and holder.load <= 2 * chosen.load + 8:
                chosen = holder
        self._holder.update(dict.fromkeys(request.prefix, chosen))
        return chosen
