"""Fit step times to a load test of your own server. docs/my-server.md has the commands and the method.

Read the modules in this order:

    loads       what a load test measured
    readers     the files that guidellm and `vllm bench serve` write
    stretches   from a client's timings to equations in the step times
    replay      the same load, played through a simulated replica
    fitting     solving the equations, finding the server's limits, and measuring the error
"""

from workbench.sim.measured import MY_SERVER, MeasuredServer
from workbench.sim.my_server.fitting import check_server, fit_server

__all__ = ["MY_SERVER", "MeasuredServer", "check_server", "fit_server"]
