"""Ledger events as the rows of a table, typed in or read from a spreadsheet's CSV."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from workbench.core.cells import (
    SERIALS,
    ambiguous_date,
    check_not_rounded,
    date_readings,
    exact_time,
    from_serial,
    in_seconds,
    looks_like_date,
    read_number,
)
from workbench.core.errors import InvalidInput
from workbench.core.notices import notice
from workbench.core.tables import read_table
from workbench.gateway.credits import Event, Kind, Ledger, Overspend, grant_event, spend_event

COLUMNS = ("kind", "id", "amount", "at", "expires")
MAX_EVENTS = 200_000
DATES_FROM = 1e8  # a larger time is Unix time
_DATES_UNTIL = datetime(9999, 12, 31, tzinfo=UTC).timestamp() + 86_400
_HEADINGS = {
    "kind": ("kind", "type", "event", "event type", "action"),
    "id": ("id", "event id", "transaction id"),
    "amount": ("amount", "credits", "credit", "value"),
    "at": ("at", "time", "timestamp", "date", "created at"),
    "expires": (
        "expires", "expires at", "expires on", "expiry", "expiry date", "expiration", "expiration date",
        "expire", "expire at", "valid until", "until",
    ),
}  # fmt: skip

Row = dict[str, Any]


def example() -> list[Row]:
    """In order of arrival. The last comes late, and turns a rejected spend into an accepted one."""
    rows = [
        ("grant", "trial", 6, 0, 50),
        ("spend", "s1", 2, 10, None),
        ("grant", "monthly", 8, 20, 90),
        ("spend", "s2", 3, 30, None),
        ("spend", "s3", 10, 60, None),
        ("spend", "s4", 3, 75, None),
        ("grant", "top-up", 4, 40, 70),
    ]
    return [dict(zip(COLUMNS, row, strict=True)) for row in rows]


def events_of(rows: Iterable[Mapping[str, Any]]) -> list[Event]:
    """Rows in which nothing is filled in are passed over. Events then share an id only if they are equal."""
    events = []
    for number, row in enumerate(rows, start=1):
        if all(row.get(name) in (None, "") for name in COLUMNS):
            continue
        try:
            events.append(_event(row))
        except InvalidInput as error:
            raise InvalidInput(f"Row {number}: {error}") from None
    events = _with_renewals_numbered(_with_float_times(events))
    if reused := list(_sharing_an_id(events)):
        raise InvalidInput(
            f"These ids are each used for different events: {', '.join(reused[:10])}. Give each event its "
            "own, or remove a row that is only a retry."
        )
    return events


def _with_float_times(events: list[Event]) -> list[Event]:
    """A float of Unix time moves in steps of 238 ns. Closer times get a step each, to keep their order."""
    floats: dict[float, float] = {math.inf: math.inf}
    previous = -math.inf
    for time in sorted({time for event in events for time in (event.at, event.expires)} - {math.inf}):
        previous = max(float(time), math.nextafter(previous, math.inf))
        floats[time] = previous
    return [event._replace(at=floats[event.at], expires=floats[event.expires]) for event in events]


def _with_renewals_numbered(events: list[Event]) -> list[Event]:
    """A plan's grants often go by its name. One with its own start and its own expiry cannot be a retry."""
    renamed = {}
    for id, sharing in _sharing_an_id(events).items():
        starts = {event.at for event in sharing}
        expiries = {event.expires for event in sharing}
        are_grants = all(event.kind == Kind.GRANT for event in sharing)
        starts_differ = len(starts) == len(sharing)
        expiries_differ = len(expiries) == len(sharing)
        if are_grants and starts_differ and expiries_differ:
            for number, grant in enumerate(sorted(sharing), start=1):
                renamed[grant] = grant_event(f"{id} #{number}", grant.amount, grant.at, grant.expires)
    return [renamed.get(event, event) for event in events]


def _sharing_an_id(events: list[Event]) -> dict[str, set[Event]]:
    by_id = defaultdict[str, set[Event]](set)
    for event in events:
        by_id[event.id].add(event)
    return {id: different for id, different in by_id.items() if len(different) > 1}


def ledger_of(events: Sequence[Event], overspend: Overspend) -> Ledger:
    ledger = Ledger(overspend)
    for event in events:
        ledger.record(event)
    return ledger


def read_csv(data: bytes) -> list[Row]:
    rows = read_table(data, _HEADINGS, _read_row, optional={"expires"}, most_rows=MAX_EVENTS)
    cells = [(row, name) for row in rows for name in ("at", "expires") if row[name] is not None]
    numbers = [(row, name) for row, name in cells if row[name] < DATES_FROM]
    if numbers and all(SERIALS[0] <= row[name] < SERIALS[1] for row, name in numbers):
        for row, name in numbers:
            row[name] = from_serial(row[name])
        notice("The times were taken for a spreadsheet's day numbers, and are shown as dates.")
    elif 0 < len(numbers) < len(cells):
        row, name = numbers[0]
        raise InvalidInput(
            f"Some times are dates, but that of {row['id'][:40]} is the plain number {row[name]:g}."
        )
    events_of(rows)
    return rows


def _read_row(text: Mapping[str, str], separator: str) -> Row:
    row: Row = {
        "kind": text["kind"].lower(),
        "id": text["id"],
        "amount": read_number(text["amount"], separator),
    }
    row |= {name: _time(text[name], separator) for name in ("at", "expires")}
    _event(row)
    return row


def editable(rows: list[Row]) -> tuple[list[Row], list[str]]:
    """The rows as an editor can hold them with no digit lost, and the columns that it holds as numbers."""
    shown = [dict(row) for row in rows]
    numeric = []
    for name in COLUMNS[2:]:
        filled = [row for row in shown if row[name] is not None]
        is_dates = name != "amount" and rows[0]["at"] >= DATES_FROM
        fits_floats = all(Decimal(str(float(row[name]))) == row[name] for row in filled)
        for row in filled:
            if is_dates:
                row[name] = as_date(row[name])
            elif fits_floats:
                row[name] = float(row[name])
            else:
                row[name] = f"{Decimal(row[name]):f}"
        if fits_floats and not is_dates:
            numeric.append(name)
    return shown, numeric


def as_date(unix_time: Decimal) -> str:
    """In UTC, as briefly as it can be written in full."""
    if not DATES_FROM <= unix_time < _DATES_UNTIL:
        return f"{unix_time:f}"
    seconds, fraction = divmod(unix_time, 1)
    date = f"{datetime.fromtimestamp(int(seconds), UTC):%Y-%m-%d %H:%M:%S}"
    if fraction:
        return date + f"{fraction:f}".strip("0")
    return date.removesuffix(":00").removesuffix(" 00:00")


def _time(text: str, separator: str) -> Decimal | None:
    """A number, or a date as Unix time."""
    if text.lower() in ("", "never", "none", "null", "n/a", "na", "-"):
        return None
    if not looks_like_date(text):
        check_not_rounded(text)
        return in_seconds(read_number(text, separator) or Decimal(0))
    month_first, day_first = date_readings(text)
    if month_first != day_first:
        raise ambiguous_date(text)
    return exact_time(text, month_first)


def _event(given: Mapping[str, Any]) -> Event:
    row = dict(given)
    # An editor gives back as text what it was given as text.
    if isinstance(row.get("amount"), str):
        row["amount"] = read_number(row["amount"], ",")
    for name in ("at", "expires"):
        if isinstance(row.get(name), str):
            row[name] = _time(row[name].strip(), ",")
        elif isinstance(row.get(name), float):
            row[name] = Decimal(str(row[name]))
    if missing := [name for name in COLUMNS[:4] if row.get(name) in (None, "")]:
        raise InvalidInput(f"It has no {' or '.join(missing)}.")
    if row["kind"] == "grant":
        return grant_event(row["id"], row["amount"], row["at"], row.get("expires"))
    if row["kind"] != "spend":
        raise InvalidInput(f"The kind must be grant or spend, not {row['kind'][:40]!r}.")
    if row.get("expires") is not None:
        raise InvalidInput("Only a grant can expire.")
    return spend_event(row["id"], row["amount"], row["at"])
