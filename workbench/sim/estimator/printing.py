"""Figures for a line of working, printed so that a reader with a calculator gets the line's result.

Three significant figures are enough in a product or a sum. They are not enough in two other places. Rounding
down 99.98 requests gives 99, but the rounded figures give 100. And 82.9 GB less 82.6 GB may be 260 MB.
"""

import math
from collections.abc import Callable

from workbench.core.formatting import quantity

Figure = tuple[float, str]  # a value and its unit

# Digits to print, and a factor for the last of them. 2 ÷ ⅓ is 6, but 2 ÷ 0.333… rounds up to 7 however many
# digits it has, so at last the figures are rounded the other way.
_ATTEMPTS = (*((digits, 1.0) for digits in range(3, 12)), (9, 1 + 1e-8), (9, 1 - 1e-8))


def precisely(work_out: Callable[..., float], *figures: Figure, within: float = 0) -> list[str]:
    """The figures, with the fewest digits from which `work_out` gives what their exact values give."""
    exact = work_out(*(value for value, _ in figures))
    for digits, nudge in _ATTEMPTS:
        texts = [quantity(value * nudge, unit, digits) for value, unit in figures]
        as_printed = [_read_back(text, value) for text, (value, _) in zip(texts, figures, strict=True)]
        if math.isclose(work_out(*as_printed), exact, rel_tol=within):
            break
    return texts


def _read_back(text: str, value: float) -> float:
    """What a reader takes "82.9 GB" to mean. The value that it stands for tells the size of the unit."""
    number = float(text.split()[0].replace(",", ""))
    return number * 10.0 ** round(math.log10(value / number)) if number else 0


def round_up(value: float) -> int:
    """As on paper, where 21 ÷ 0.7 is 30. In floats it is a hair more, which would buy a 31st machine."""
    return math.ceil(float(f"{value:.13g}"))


def given(value: float) -> str:
    """A number that the reader chose, with all its digits."""
    return f"{value:,.12g}"


def share(value: float) -> str:
    return f"{given(100 * value)}%"


def per_hour(dollars: float) -> str:
    return f"${dollars:,.2f}" if dollars == round(dollars, 2) else f"${given(dollars)}"
