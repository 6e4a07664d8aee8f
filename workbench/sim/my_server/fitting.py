"""Solve for the step times, find the server's limits, and measure the error.

The step times come from least squares. Two limits are not linear: the slots (vLLM's `--max-num-seqs`, or
llama.cpp's `--parallel`) and the token budget. So a few likely values of each are tried, and the one kept is
that with which the simulator best repeats the busiest loads.

A fit always looks good on the data that made it. So each load in turn is left out of the equations, and
simulated from a fit to the others. The error that is reported is that of those predictions.
"""

import functools
import math
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import numpy as np

from workbench.core.errors import InvalidInput
from workbench.core.formatting import counted
from workbench.core.notices import notice
from workbench.core.tables import read_file
from workbench.sim.calibrated import fit_weights
from workbench.sim.measured import ASSUMED_DOLLARS_PER_HOUR, Comparison, MeasuredServer, StepTimes
from workbench.sim.my_server.loads import Load, figures_of
from workbench.sim.my_server.readers import MAX_RESULT_BYTES, MOST_REQUESTS, read_loads
from workbench.sim.my_server.replay import replay
from workbench.sim.my_server.stretches import Equations, equations, joined, most_streams

MOST_SLOTS = 4_096
MOST_TOKEN_BUDGET = 2**21
_MOST_LOADS = 100
_FEWEST_REQUESTS = 20
_TOKEN_BUDGETS = (2_048, 512, 8_192, 16_384)  # the first is llama.cpp's default, and vLLM's on smaller GPUs
_BUSIEST_LOADS = 3
_CLEARLY_BETTER = 0.02  # a limit replaces a likelier one only if it takes this much off the mean error
_DISTINCT = 0.05  # a count tells something new if this share of it is no mix of the counts before it
_NEEDED = ("step", "token", "written")
_OPTIONAL = ("context", "request", "prompt", "pair")
_WHAT_TO_RUN = (
    "Measure at least 20 requests at each of several concurrencies, from 1 to more than the server runs at "
    "once, with prompts of varied lengths. docs/my-server.md has the commands."
)

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


def fit_server(
    results: Paths,
    *,
    slots: int | None = None,
    token_budget: int | None = None,
    dollars_per_hour: float = ASSUMED_DOLLARS_PER_HOUR,
) -> MeasuredServer:
    """`results` is a file, a folder of JSON files, or a list of them. A limit not given is inferred."""
    return fit_loads(_read(results), slots, token_budget).priced(dollars_per_hour)


def check_server(server: MeasuredServer, results: Paths) -> list[Comparison]:
    """Each load of other results, as measured and as the simulator predicts it."""
    return [_compare(load, server) for load in _read(results)]


def fit_loads(
    loads: Sequence[Load], slots: int | None = None, token_budget: int | None = None
) -> MeasuredServer:
    loads = _usable(loads)
    streams = max(map(most_streams, loads))
    most_sent = max(load.most_in_flight for load in loads)
    _check_limits(slots, token_budget, streams)
    requests = [one for load in loads for one in load.requests]
    unfitted = MeasuredServer(
        StepTimes(),
        slots=1,
        token_budget=1,
        model=next((load.model for load in loads if load.model), ""),
        inputs=(min(one.input for one in requests), max(one.input for one in requests)),
        longest=max(one.input + one.output for one in requests),
    )
    busiest = sorted(loads, key=lambda load: load.mean_waiting, reverse=True)[:_BUSIEST_LOADS]

    @functools.cache
    def parts(slots: int, token_budget: int) -> list[Equations]:
        return [equations(load, slots, token_budget) for load in loads]

    def fitted(slots: int, token_budget: int) -> MeasuredServer:
        token_budget = max(slots, token_budget)  # every stream needs a token of it
        times = _solve(joined(parts(slots, token_budget)))
        if times is None:
            raise InvalidInput(
                "These results cannot tell the cost of a step from that of a stream or of a prompt, since "
                f"their loads are too alike. {_WHAT_TO_RUN}"
            )
        return replace(unfitted, times=times, slots=slots, token_budget=token_budget)

    @functools.cache
    def misfit(slots: int, token_budget: int) -> float:
        server = fitted(slots, token_budget)
        errors = [error for load in busiest for error in _compare(load, server).errors.values()]
        return fmean(abs(math.log1p(error)) for error in errors)

    # The limits. A small budget can pass for few slots, so it is first found with the slots that were seen.
    slot_choices = [slots] if slots else _likely_slots(streams, most_sent)
    budget_choices = [token_budget] if token_budget else _TOKEN_BUDGETS
    first_budget = _best(budget_choices, lambda tried: misfit(slots or min(streams, MOST_SLOTS), tried))
    found_slots = _best(slot_choices, lambda tried: misfit(tried, first_budget))
    found_budget = _best(budget_choices, lambda tried: misfit(found_slots, tried))
    server = fitted(found_slots, found_budget)

    # The error.
    each = parts(server.slots, server.token_budget)
    comparisons = []
    for number, load in enumerate(loads):
        others = [*each[:number], *each[number + 1 :]]
        if others and (times := _solve(joined(others))):
            comparisons.append(_compare(load, replace(server, times=times)))
    held_out = len(comparisons) > 1
    if not held_out:
        comparisons = [_compare(load, server) for load in loads]

    notes = _notes(loads, _determined(joined(each)))
    if not slots and server.slots == most_sent:
        notes.append(
            f"No load was seen to fill the server, so it is taken to have {counted(most_sent, 'slot')}, the "
            "most that were asked of it. Give their true number, or measure a higher concurrency."
        )
    elif not slots and not any(load.is_timed for load in loads):
        notes.append("Means alone give only a rough count of the slots, so give their true number.")
    return replace(
        server,
        most_at_once=min(server.slots, most_sent),
        comparisons=tuple(comparisons),
        held_out=held_out,
        notes=tuple(notes),
    )


def _read(results: Paths) -> list[Load]:
    files = []
    for given in [results] if isinstance(results, str | os.PathLike) else results:
        path = Path(given).expanduser()
        if not path.is_dir():
            files.append(path)
        elif inside := sorted(one for one in path.iterdir() if one.suffix.lower() in (".json", ".jsonl")):
            files += inside
        else:
            raise InvalidInput(f"The folder {path} holds no JSON file.")
    return [load for file in files for load in read_loads(file.name, read_file(file, MAX_RESULT_BYTES))]


def _usable(loads: Sequence[Load]) -> list[Load]:
    # A load that was given twice would be predicted from its own copy.
    distinct: dict[object, Load] = {}
    for load in loads:
        if distinct.setdefault(load.measured, load) is not load:
            notice(f"{load.name} repeats {distinct[load.measured].name}, and counts once.")
    loads = list(distinct.values())

    models = sorted({load.model for load in loads if load.model})
    if len(models) > 1:
        raise InvalidInput(
            f"The results are of {' and '.join(models)}. Give those of one model on one server."
        )
    count = sum(len(load.requests) for load in loads)
    if count > MOST_REQUESTS or len(loads) > _MOST_LOADS:
        raise InvalidInput(
            f"That is {counted(count, 'request')} in {counted(len(loads), 'load')}. The limits are "
            f"{MOST_REQUESTS:,} and {_MOST_LOADS}."
        )
    if count < _FEWEST_REQUESTS:
        raise InvalidInput(f"The results hold only {counted(count, 'answered request')}. {_WHAT_TO_RUN}")
    if all(load.most_in_flight == 1 for load in loads):
        raise InvalidInput(
            f"Requests were sent one at a time, which says nothing of batching. {_WHAT_TO_RUN}"
        )
    return loads


def _check_limits(slots: int | None, token_budget: int | None, streams: int) -> None:
    limits = {"slots": (slots, 1, MOST_SLOTS), "token budget": (token_budget, 8, MOST_TOKEN_BUDGET)}
    for name, (value, least, most) in limits.items():
        if value is not None and not (isinstance(value, int) and least <= value <= most):
            raise InvalidInput(
                f"The server's {name} must be a whole number from {least} to {most:,}, not {value!r}."
            )
    if slots and slots < 0.75 * streams:  # a slow client can make a few more seem to overlap
        raise InvalidInput(
            f"The server cannot have {counted(slots, 'slot')}: it was writing {streams:,} answers at once."
        )


def _likely_slots(streams: int, most_sent: int) -> list[int]:
    """About as many as were seen at once, and no more than were sent. People choose powers of two."""
    power = 2 ** math.ceil(math.log2(streams))
    likely = [most_sent, power, streams, streams - 1, streams + 1, 2 * power]
    return list(dict.fromkeys(max(1, min(slots, most_sent, MOST_SLOTS)) for slots in likely))


def _best(choices: Sequence[int], misfit: Callable[[int], float]) -> int:
    """The choices come likeliest first."""
    best = choices[0]
    for choice in choices[1:]:
        if misfit(choice) < misfit(best) - _CLEARLY_BETTER:
            best = choice
    return best


def _determined(known: Equations) -> list[str]:
    """The step times that these equations can tell apart.

    If all prompts have one length, the context read rises in step with the streams, and no fit can say which
    of the two took the time. The earlier of them is then charged for both.
    """
    relative = known.counts * (np.sqrt(known.importance) / known.seconds)[:, None]
    kept: list[str] = []
    for name in (*_NEEDED, *_OPTIONAL):
        column = relative[:, StepTimes._fields.index(name)]
        earlier = relative[:, [StepTimes._fields.index(one) for one in kept]]
        unexplained = column - earlier @ np.linalg.lstsq(earlier, column)[0]
        if np.linalg.norm(unexplained) > _DISTINCT * np.linalg.norm(column):
            kept.append(name)
    return kept


def _solve(known: Equations) -> StepTimes | None:
    names = _determined(known)
    if not set(_NEEDED) <= set(names):
        return None
    columns = [StepTimes._fields.index(name) for name in names]
    weights = fit_weights(known.counts[:, columns], known.seconds, known.importance)
    return StepTimes(**dict(zip(names, weights.tolist(), strict=True)))


def _compare(load: Load, server: MeasuredServer) -> Comparison:
    longest = max(server.longest, *(one.input + one.output for one in load.requests))
    return Comparison(load.name, load.measured, figures_of(replay(load, replace(server, longest=longest))))


def _notes(loads: Sequence[Load], determined: Sequence[str]) -> list[str]:
    notes = []
    if "context" not in determined:
        notes.append(
            "The loads were too alike in length to show what a longer context costs, so trust the fit only "
            "near the lengths measured. Add a load with much longer prompts."
        )
    if "request" not in determined:
        notes.append("No prompt was timed alone, so the network's delay is unknown. Add a concurrency of 1.")
    if not all(load.is_timed for load in loads):
        notes.append(
            "Some loads have no timings of single requests, so their arrivals are assumed. A recent vLLM "
            "keeps them with --save-detailed."
        )
    return notes
