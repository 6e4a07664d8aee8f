"""The options with which `simulate` and `plan` take the user's own server."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from workbench.core.errors import InvalidInput

if TYPE_CHECKING:
    from workbench.sim.measured import MeasuredServer

Results = Annotated[
    list[Path] | None,
    typer.Option(help="Fit 'my server' to the JSON of guidellm or vllm bench serve: files, or a folder."),
]
Price = Annotated[float | None, typer.Option(help="Its dollars per hour. By default, an assumed 1.")]
Slots = Annotated[int | None, typer.Option(help="The most requests that it runs at once. Else inferred.")]
TokenBudget = Annotated[int | None, typer.Option(help="The most tokens in one of its steps. Else inferred.")]


def fitted(
    results: list[Path] | None, price: float | None, slots: int | None, token_budget: int | None
) -> "MeasuredServer | None":
    if not results:
        if (price, slots, token_budget) != (None, None, None):
            raise InvalidInput("The server's price, slots and token budget need its results: --server FILE.")
        return None
    from workbench.sim.my_server import fit_server

    server = fit_server(results, slots=slots, token_budget=token_budget)
    return server if price is None else server.priced(price)
