"""The chart of the warm pool's memory."""

from workbench.labs.operations.pool_view import history
from workbench.ops.observation import Reading
from workbench.settings import Settings
from workbench.workers.models import Models


def test_every_worker_has_its_own_colour_whichever_others_are_loaded():
    titles = {name: name for name in Models(Settings()).workers}

    def colours(names):
        reading = Reading(0, 0, {}, dict.fromkeys(names, 10**8), {})
        *workers, _budget = history([reading], titles).data
        return {trace.name: trace.fillcolor for trace in workers}

    of_all = colours(titles)
    assert len(set(of_all.values())) == len(titles)
    last = list(titles)[-1]
    assert colours([last]) == {last: of_all[last]}
