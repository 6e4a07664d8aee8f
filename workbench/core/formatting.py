"""Numbers with their units, written the same way everywhere."""

import re
from decimal import Decimal

NOTHING = "–"
_WORDS = ((1e12, "trillion"), (1e9, "billion"), (1e6, "million"))
_PLURAL = re.compile(r"(?<=[a-z]{3})s\b")  # as in "requests/s", and not in "ms"
_SCALES = {
    "B": ((1e15, "PB"), (1e12, "TB"), (1e9, "GB"), (1e6, "MB"), (1e3, "kB"), (1, "B")),
    "s": ((1, "s"), (1e-3, "ms")),
}


def dollars(amount: Decimal | float) -> str:
    """Cents for ordinary sums, and two significant figures for the tiny ones that one request costs."""
    if not amount:
        return "$0"
    if amount < 0:
        return f"-{dollars(-amount)}"
    if amount >= 1_000:
        return f"${amount:,.0f}"
    places = max(2, 1 - Decimal(amount).adjusted())
    return f"${amount:,.{places}f}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return NOTHING
    if seconds >= 1:
        return f"{seconds:,.2f} s"
    return f"{seconds * 1000:.0f} ms" if seconds >= 0.01 else f"{seconds * 1000:.1f} ms"


def counted(count: float, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def stage_title(name: str) -> str:
    words = name.replace("_", " ").capitalize()
    return re.sub(r"(?i)\b(api|slo|kv|json)\b", lambda word: word[0].upper(), words)


def quantity(value: float, unit: str = "", digits: int = 3) -> str:
    """A few significant figures, in words or a unit that suit their size. "B" is bytes, and "$" dollars."""
    if unit == "$":
        return dollars(value)
    if unit == "%":
        return f"{quantity(value)}%"
    if unit in _SCALES:
        size, unit = next((pair for pair in _SCALES[unit] if value >= pair[0]), _SCALES[unit][-1])
        value /= size
    elif 1e6 <= value < 1e15:
        size, word = next(pair for pair in _WORDS if value >= pair[0])
        value /= size
        unit = f"{word} {unit}"
    figure = f"{value:,.0f}" if 10 ** (digits - 1) <= value < 1e15 else f"{value:,.{digits}g}"
    if 1e-9 < value < 1e-3:  # Python would write an exponent
        figure = f"{Decimal(figure):f}"
    return f"{figure} {_PLURAL.sub('', unit) if figure in ('1', '-1') else unit}".rstrip()


def percent(share: float | None) -> str:
    if share is None:
        return NOTHING
    return "<1%" if 0 < share <= 0.005 else f"{share:.0%}"
