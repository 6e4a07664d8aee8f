"""The simulator, as walkthroughs and drills run it.

A whole class tries the same design at the same moment. Those who ask while it is being simulated join that
one execution, and those who ask later find it in a cache.
"""

import functools
from dataclasses import replace

from workbench.core.resources import DATA
from workbench.course.classroom.house_rules import MOST_SIMULATED
from workbench.experiments.running import await_experiment
from workbench.experiments.sharing import shared
from workbench.labs.background import experiment
from workbench.labs.cluster import simulate_designs
from workbench.sim.cluster.knobs import ClusterKnobs
from workbench.sim.cluster.results import Run
from workbench.sim.cluster.topology import Topology
from workbench.sim.hardware import Hardware, current_hardware


def hardware() -> Hardware:
    """The shipped presets, and never the reader's edits: budgets were set against these."""
    return current_hardware(DATA)


def simulated(knobs: ClusterKnobs, topology: Topology | None = None) -> Run:
    """It waits for the result. So a page calls it from an experiment, which the reader can stop."""
    return await_experiment(shared(_simulate_once, knobs, topology))


# The cache is filled inside the shared execution. So there is no moment at which a run has ended, and yet
# cannot be found.
@experiment
@functools.lru_cache(maxsize=64)
def _simulate_once(knobs: ClusterKnobs, topology: Topology | None) -> Run:
    simulation = simulate_designs([knobs], hardware(), most_requests=MOST_SIMULATED, topology=topology)
    return await_experiment(simulation)[0]


def of_honest_users(run: Run) -> Run:
    """A flood that is refused, or an attack that is blocked, is nobody served. So judge by the others."""
    if run.knobs.spike_from == "one tenant":
        run = replace(run, visits=[visit for visit in run.visits if visit.request.tenant], load=0)
    if "moderation" in run.knobs.stages:
        harmless = [visit for visit in run.visits if visit.harm >= run.knobs.block_rate]
        run = replace(run, visits=harmless or run.visits)
    return run
