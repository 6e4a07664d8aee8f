"""From one machine to a fleet: what a step costs, an estimator, a planner and a simulated cluster.

Each builds on the one before, and that is a good order to read them in:

    shape       a model's parameters, and what a token leaves in the KV cache
    placement   where those bytes lie on a replica's GPUs, and so the largest batch
    roofline    how long one step takes there
    estimator/  whiteboard arithmetic, from users to GPUs and dollars
    cluster/    a discrete-event simulation, for the queues and failures that a formula leaves out
    planner/    a search for the cheapest fleet, which the simulation then confirms
"""
