"""Which replica takes a request.

Two things set this apart from balancing web servers. Requests differ a thousandfold in cost, so equal counts
are not equal loads. And a replica has state: if it still holds the KV cache of a prompt's start, it can skip
that much prefill. So an even load and a warm cache pull against each other.

    round robin       sees neither
    least loaded      evens out the requests in flight, and so is drawn to a replica that fails them at once
    two choices       the less loaded of two, picked at random
    prefix affinity   goes where the prefix last went, unless that replica is much busier than the idlest
    cache aware       puts both into one unit, tokens to read before the first token, and takes the least
"""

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
    cached, _ = replica.cached(request)
    return request.input - cached + replica.backlog + PREFIX_BLOCK * replica.load


class Balancer:
    def __init__(self, rule: Balancing, rng: random.Random) -> None:
        self._rule = rule
        self._rng = rng
        self._turns = itertools.count()
        self._holder: dict[int, Replica] = {}  # where each prefix id was last sent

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
        is_worthwhile = len(known) * PREFIX_BLOCK >= request.input / 4
        if is_worthwhile:
            holder = self._holder[known[-1]]
            is_hot_spot = holder.load > 2 * chosen.load + 8
            if holder in replicas and not is_hot_spot:
                chosen = holder
        self._holder.update(dict.fromkeys(request.prefix, chosen))
        return chosen
