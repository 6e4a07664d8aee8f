"""The numbers of list items. Word, PowerPoint and HTML store only the style, and count when they draw."""

from string import ascii_lowercase

_ROMAN = {
    1000: "m", 900: "cm", 500: "d", 400: "cd", 100: "c", 90: "xc", 50: "l", 40: "xl",
    10: "x", 9: "ix", 5: "v", 4: "iv", 1: "i",
}  # fmt: skip
_LARGEST = 3_999  # Roman numerals end here


def numeral(number: int, style: str, *, repeats_letters: bool = False) -> str:
    """`style` is how the first item looks: 1, 01, a, A, i or I.

    After z and aa, HTML goes on with ab. Office repeats the letter, as bb.
    """
    if style == "01":
        return f"{number:02}"
    if style not in ("a", "A", "i", "I") or not 0 < number <= _LARGEST:
        return str(number)
    if style in ("i", "I"):
        written = _roman(number)
    elif repeats_letters:
        rounds, place = divmod(number - 1, 26)
        written = ascii_lowercase[place] * (rounds + 1)
    else:
        written = _letters(number)
    return written.upper() if style.isupper() else written


def _roman(number: int) -> str:
    written = ""
    for value, sign in _ROMAN.items():
        times, number = divmod(number, value)
        written += sign * times
    return written


def _letters(number: int) -> str:
    written = ""
    while number:
        number, place = divmod(number - 1, 26)
        written = ascii_lowercase[place] + written
    return written
