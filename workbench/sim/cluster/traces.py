"""Recorded traffic: the public traces of Azure, Mooncake, Bailian, BurstGPT and Vidur, or any like them."""

import itertools
import os
import random
import re
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from workbench.core.cells import (
    SERIALS,
    ambiguous_date,
    check_not_rounded,
    date_readings,
    in_seconds,
    looks_like_date,
    read_count,
    read_number,
)
from workbench.core.errors import InvalidInput
from workbench.core.notices import notice
from workbench.core.tables import read_file, read_table
from workbench.sim.cluster.workloads import MAX_REQUESTS, PREFIX_BLOCK, Arrival, mean_rate

if TYPE_CHECKING:
    from pandas import DataFrame

TraceSource: TypeAlias = "str | os.PathLike[str] | DataFrame"

MAX_TRACE_BYTES = 200 * 2**20
_LONGEST_DAYS = 366
_MOST_TOKENS = 10**8
_TENANTS = 20
_IMPLAUSIBLE_GAP_S = 100
_NAME_THE_UNIT = "To give their unit, name the column time_s, time_ms, time_us or time_ns."

_TIMES = (
    "timestamp", "arrival", "arrival time", "arrived at", "time", "at",
    "received at", "created at", "created", "start time", "starttime", "started at", "datetime", "ts",
)  # fmt: skip
# By how many of them make a second.
_UNITS = {1: ("s", "sec", "seconds"), 10**3: ("ms",), 10**6: ("us", "µs", "μs"), 10**9: ("ns",)}
_WITH_UNIT = {
    str(count): tuple(f"{name} {unit}" for name in _TIMES for unit in units)
    for count, units in _UNITS.items()
}
_WITH_UNIT["1"] += ("seconds",)
_COLUMNS = {
    "time": (*itertools.chain(*_WITH_UNIT.values()), *_TIMES),
    "input": (
        "contexttokens", "context tokens", "input length", "input tokens", "prompt tokens", "request tokens",
        "num prefill tokens", "prompt size", "prompt len", "input len", "input",
    ),
    "output": (
        "generatedtokens", "generated tokens", "output length", "output tokens", "completion tokens",
        "response tokens", "num decode tokens", "token size", "output len", "output",
    ),
    "hash_ids": ("hash ids",),
    # The rest only show which headings were used, and so the unit of time.
    **_WITH_UNIT,
    "timestamp": ("timestamp",),
    "input_length": ("input length",),
    "chat_id": ("chat id",),
}  # fmt: skip


class _Row(NamedTuple):
    written: str
    readings: tuple[float, float]  # of its time: with the month first, and with the day first
    dated: bool
    has_unit: bool
    input: int
    output: int
    prefix: tuple[int, ...]


def load_trace(source: TraceSource) -> list[Arrival]:
    """From a file's path, or from a DataFrame with the columns that a file would have."""
    if isinstance(source, str | os.PathLike):
        return read_trace(read_file(source, MAX_TRACE_BYTES))
    return read_trace(_as_csv(source))


def _as_csv(frame: "DataFrame") -> bytes:
    """Written out, so that a DataFrame is read by the very rules of a file, and gives the same result."""
    import pandas as pd  # here, since the command line starts a second sooner without it

    if not isinstance(frame, pd.DataFrame):
        raise InvalidInput(f"A trace must be a file's path or a DataFrame, not {type(frame).__name__}.")
    if frame.empty:
        raise InvalidInput("The DataFrame is empty.")
    if len(frame) > MAX_REQUESTS:
        raise InvalidInput(f"The limit is {MAX_REQUESTS:,} rows.")

    # A time series keeps its times in the index.
    if isinstance(frame.index, pd.DatetimeIndex | pd.TimedeltaIndex) and frame.index.name is None:
        frame = frame.rename_axis("at")
    has_own_index = any(name is not None and name not in frame.columns for name in frame.index.names)
    frame = frame.reset_index(drop=not has_own_index)

    columns = []
    for name, column in frame.items():
        if column.dtype.kind == "m":  # a duration has its own unit, whatever its column is called
            column = column.dt.total_seconds().rename("time_s" if _is_a_time(str(name)) else name)
        if column.dtype.kind == "f":
            column = column.map(_written, na_action="ignore")
        elif column.dtype.kind == "O":  # numpy would print a long array of hash ids with its middle left out
            column = column.map(lambda cell: cell.tolist() if hasattr(cell, "tolist") else cell)
        columns.append(column)
    return pd.concat(columns, axis=1).to_csv(index=False).encode()


def _is_a_time(heading: str) -> bool:
    return re.sub(r"[\s_]+", " ", heading).strip().lower() in _COLUMNS["time"]


def _written(number: float) -> str:
    """With no exponent, and never with three decimals, which could be read as a group of thousands."""
    return f"{number:.0f}" if number % 1 == 0 else f"{number:.9f}"


def at_rate(trace: Sequence[Arrival], rate: float) -> list[Arrival]:
    """Every gap is stretched by one factor, so the trace keeps its bursts and its lengths."""
    own_rate = mean_rate(trace)
    if own_rate is None:
        raise InvalidInput("The trace's requests all arrive at one moment, so it has no rate to scale.")
    return [arrival._replace(at=arrival.at * own_rate / rate) for arrival in trace]


def read_trace(data: bytes) -> list[Arrival]:
    """In order of time, from 0. A trace names no tenants, so each request is dealt one."""
    kinds: set[bool] = set()

    def read_row(text: Mapping[str, str], separator: str) -> _Row:
        row = _read_row(text, separator)
        kinds.add(row.dated)
        if len(kinds) > 1:
            raise InvalidInput("The times must be all dates or all numbers.")
        return row

    rows = read_table(
        data,
        _COLUMNS,
        read_row,
        optional=list(_COLUMNS)[3:],
        lists=["hash_ids"],
        most_rows=MAX_REQUESTS,
        most_bytes=MAX_TRACE_BYTES,
    )
    rng = random.Random(0)
    timed = sorted(zip(_times(rows), rows, strict=True), key=lambda pair: pair[0])
    regroup = _regrouping(rows)
    return [
        Arrival(at, row.input, row.output, rng.randrange(_TENANTS), regroup(row.prefix)) for at, row in timed
    ]


def _regrouping(rows: list[_Row]) -> Callable[[tuple[int, ...]], tuple[int, ...]]:
    """Some traces hash smaller blocks than ours. Each of ours then stands for those in it, and all before."""

    def fits(size: int) -> bool:
        return all(abs(len(row.prefix) - row.input / size) < 1 for row in rows if row.prefix)

    per_block = PREFIX_BLOCK // next(filter(fits, (PREFIX_BLOCK, 256, 128, 64, 32, 16)), PREFIX_BLOCK)
    numbers: dict[tuple[int, ...], int] = {}

    def regroup(ids: tuple[int, ...]) -> tuple[int, ...]:
        blocks = [-1]
        for at in range(0, len(ids), per_block):
            blocks.append(numbers.setdefault((blocks[-1], *ids[at : at + per_block]), len(numbers)))
        return tuple(blocks[1:])

    return regroup if per_block > 1 else tuple


def _read_row(text: Mapping[str, str], separator: str) -> _Row:
    if missing := [name for name in ("time", "input", "output") if not text[name]]:
        raise InvalidInput(f"It has no {' or '.join(missing)}.")
    input, output = (max(1, read_count(text[name])) for name in ("input", "output"))
    if max(input, output) > _MOST_TOKENS:
        raise InvalidInput(f"A request can have at most {_MOST_TOKENS:,} tokens.")
    ids = [one.removesuffix(".0") for one in re.findall(r"[^\s,;'\[\]]+", text["hash_ids"])]
    if not all(re.fullmatch(r"-?[0-9]{1,20}", one) for one in ids):
        raise InvalidInput("hash_ids must be a list of whole numbers.")
    time = text["time"]
    dated = looks_like_date(time)
    if re.fullmatch(r"\d+:\d+[.,]\d", time):
        raise InvalidInput(f"A spreadsheet has cut the date and hour from {time}. Save the column as text.")
    check_not_rounded(time)
    unit = next((int(count) for count in _WITH_UNIT if text[count]), None)
    if not unit and text["timestamp"] and text["input_length"]:
        unit = 1 if text["chat_id"] else 1000  # Bailian's format, or Mooncake's
    readings = date_readings(time) if dated else (_seconds(time, unit, separator),) * 2
    return _Row(time, readings, dated, bool(unit), input, output, tuple(map(int, ids)))


def _seconds(time: str, in_a_second: int | None, separator: str) -> float:
    if not in_a_second:
        return in_seconds(_number(time, separator))
    is_grouped = in_a_second > 1 and re.search(r"[,.]\d{3}$", time)
    return (read_count(time) if is_grouped else _number(time, separator)) / in_a_second


def _number(text: str, separator: str) -> float:
    # Times often have three decimals, so here a comma is decimal wherever it is not the separator.
    plain = separator != "," and re.fullmatch(r"\d+[.,]\d+", text)
    return float(text.replace(",", ".") if plain else read_number(text, separator) or 0)


def _times(rows: list[_Row]) -> list[float]:
    """Within one day, it does not matter whether 05/10 is in May. Across two, only one reading is near."""
    month_first, day_first = ([row.readings[way] for row in rows] for way in (0, 1))
    spans = [max(times) - min(times) for times in (month_first, day_first)]
    days = min(spans) / 86_400
    if days > _LONGEST_DAYS:
        raise InvalidInput(
            f"The trace spans {days:,.0f} days, and the limit is {_LONGEST_DAYS}. {_NAME_THE_UNIT}"
        )
    if abs(spans[0] - spans[1]) > 1 and max(spans) < 27 * 86_400:
        raise ambiguous_date(next(row.written for row in rows if row.readings[0] != row.readings[1]))
    times = month_first if spans[0] <= spans[1] else day_first
    start = min(times)
    is_bare = not (rows[0].dated or rows[0].has_unit)
    if (
        is_bare
        and SERIALS[0] < start < SERIALS[1]
        and spans[0] < _LONGEST_DAYS
        and any(at % 1 for at in times)
    ):
        raise InvalidInput(
            "The times look like a spreadsheet's day numbers. If so, format them as dates and times. "
            f"{_NAME_THE_UNIT}"
        )
    if is_bare and start < 1e8 and len(rows) > 1 and spans[0] / (len(rows) - 1) > _IMPLAUSIBLE_GAP_S:
        notice(f"The times were read as seconds, which makes {spans[0] / 3600:,.0f} hours. {_NAME_THE_UNIT}")
    return [round(at - start, 6) for at in times]
