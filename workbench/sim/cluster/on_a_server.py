"""A fleet of the user's own server. It batches as it did when measured, whatever the knobs ask for."""

from statistics import fmean

from workbench.core.errors import InvalidInput
from workbench.sim.cluster.knobs import ClusterKnobs
from workbench.sim.cluster.results import Run
from workbench.sim.cluster.topology import Service, Topology, usual_topology
from workbench.sim.measured import MeasuredServer, is_my_server


def as_measured(
    server: MeasuredServer, knobs: ClusterKnobs, topology: Topology | None
) -> tuple[ClusterKnobs, Topology]:
    if knobs.small_replicas and is_my_server(knobs.gpu):
        raise InvalidInput("My server runs only the model that was measured. Set 'Small replicas' to 0.")
    limits = {"max_batch_size": server.slots, "token_budget": server.token_budget}
    topology = topology or usual_topology(knobs)
    large = tuple(group._replace(knobs=group.knobs.replace(**limits)) for group in topology.large)
    network = (Service("network", ms=1000 * server.times.request),) if server.times.request else ()
    return knobs.replace(**limits), topology._replace(services=(*topology.services, *network), large=large)


def beyond_the_fit(server: MeasuredServer, run: Run) -> list[str]:
    """A warning, if the run went outside what was measured."""
    input = fmean(visit.request.input for visit in run.visits)
    output = fmean(visit.request.output for visit in run.visits)
    batch = max(view.running for moment in run.moments for view in moment.replicas if view.pool == "large")
    return server.outside(input, output, batch)
