"""Numbers and dates in a table's cells, however a spreadsheet or a person has spelt them."""

import contextlib
import functools
import math
import re
from datetime import UTC, datetime
from decimal import Decimal
from typing import TypeVar

from dateutil import parser as dates

from workbench.core.errors import InvalidInput

SERIALS = (36_526, 73_051)  # the years 2000 to 2099, as a spreadsheet's days
# Not CST, IST or BST, each of which names more than one zone.
_ZONE_HOURS = {
    "EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "WET": 0, "WEST": 1,
    "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "MSK": 3, "SGT": 8, "HKT": 8, "JST": 9, "KST": 9,
    "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13,
}  # fmt: skip

Number = TypeVar("Number", float, Decimal)


def read_number(text: str, separator: str) -> Decimal | None:
    digits = re.sub(r"[\s$€£']", "", text)
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", digits) or (
        separator == ";" and re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", digits)
    ):
        raise InvalidInput(f"{text} could be a fraction or in the thousands. Write it as 1234, or as 1.2340.")
    if re.fullmatch(r"\d{1,3}(,\d{3})+(\.\d+)?", digits) and not digits.startswith("0"):
        digits = digits.replace(",", "")
    elif re.fullmatch(r"\d{1,3}(\.\d{3})+,\d+", digits):
        digits = digits.replace(".", "")
    if digits and not re.fullmatch(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d{1,2})?", digits):
        raise InvalidInput(f"{text[:40]!r} is not a number.")
    return Decimal(digits.replace(",", ".")) if digits else None


def read_count(text: str) -> int:
    """A count is whole, so a separator before three digits can only mark thousands."""
    if text.isascii() and text.isdigit() and len(text) < 20:
        return int(text)
    if re.fullmatch(r"[1-9]\d{0,2}([,.]\d{3})+", text):
        text = re.sub(r"[,.]", "", text)
    number = read_number(text[:40], ",")
    if number is None or number < 0 or number != int(number):
        raise InvalidInput(f"{text[:40]!r} is not a whole number, 0 or more.")
    return int(number)


def looks_like_date(text: str) -> bool:
    return bool(re.search(r"\d[-/:]\d|\d\.\d+\.\d{2}|[a-zA-Z]{3}", text))


def date_readings(text: str) -> tuple[float, float]:
    """As Unix time, with the month first and with the day first. A date without a zone is in UTC."""
    with contextlib.suppress(ValueError):
        return (_unix(datetime.fromisoformat(text)),) * 2
    # dateutil would read UTC+2 as POSIX does, two hours behind.
    parse = functools.partial(dates.parse, re.sub(r"(?i)(?:UTC|GMT) ?(?=[+-]\d)", "", text), tzinfos=_zone)
    try:
        month_first = _unix(parse(default=datetime(2000, 1, 1)))
        day_first = (
            month_first if text[:4].isdigit() else _unix(parse(default=datetime(2000, 1, 1), dayfirst=True))
        )
        is_whole = month_first == _unix(parse(default=datetime(2004, 3, 3)))
    except InvalidInput:
        raise
    except (ValueError, OverflowError):
        raise InvalidInput(f"{text[:40]!r} is neither a number nor a date.") from None
    if not (is_whole and re.search(r"\d{4}|\d+[-/.]\w+[-/.]\d+ +\d+:", text)):
        raise ambiguous_date(text)
    return month_first, day_first


def exact_time(text: str, unix_time: float) -> Decimal:
    """A date's reading with every decimal of its seconds. Python's own dates stop at the sixth."""
    if decimals := re.search(r":\d\d[.,](\d{7,18})", text):
        return math.floor(unix_time) + Decimal(f"0.{decimals[1]}")
    return Decimal(str(unix_time))


def from_serial(days: Decimal) -> Decimal:
    """A spreadsheet counts days from 30 December 1899, and its times stop at the millisecond."""
    return round((days - 25_569) * 86_400, 3)


def in_seconds(unix_time: Number) -> Number:
    """Only milliseconds, microseconds or nanoseconds since 1970 come to so many."""
    for in_a_second in (1_000_000_000, 1_000_000, 1_000):
        if unix_time > 100_000_000 * in_a_second:
            return unix_time / in_a_second
    return unix_time


def check_not_rounded(time: str) -> None:
    """A spreadsheet saves a long number as it shows it, so 1772445600100 becomes 1.77245E+12."""
    if re.fullmatch(r"\d[.,]\d{1,5}E\+(09|1\d)", time):
        raise InvalidInput(f"A spreadsheet has rounded the time {time}. Save the column as text.")


def _zone(name: str | None, offset_s: int | None) -> int | None:
    if offset_s is not None or name is None:
        return offset_s
    if name not in _ZONE_HOURS:
        raise InvalidInput(
            f"The time zone {name} is unknown, or has several meanings. Write an offset, such as -05:00."
        )
    return round(3600 * _ZONE_HOURS[name])


def ambiguous_date(text: str) -> InvalidInput:
    return InvalidInput(f"{text[:40]} could be more than one date. Write it as 2026-03-04, then any time.")


def _unix(moment: datetime) -> float:
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
