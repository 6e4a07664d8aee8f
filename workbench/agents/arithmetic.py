"""Arithmetic as people and models write it. What could mean two things is refused, and never guessed.

Python would read `1,500 * 2` as a pair, `2^3` as exclusive or, and `15% * 80` as a mistake. So the text is
first rewritten, and then only numbers, operators and a few functions are evaluated, in exact fractions.
"""

import ast
import math
import operator
import re
from collections.abc import Callable
from decimal import Context
from fractions import Fraction
from typing import Any

from workbench.core.errors import InvalidInput
from workbench.core.python_source import parse_expression

Number = Fraction | float  # a float once a root or a logarithm has made it inexact

_LONGEST_EXPRESSION = 1_000
_MOST_BITS = 13_000  # about 3,900 digits
_SIGNIFICANT_DIGITS = 15
_SIGNS = {"×": "*", "·": "*", "⋅": "*", "÷": "/", "−": "-", "–": "-", "^": "**", "π": "pi"}
_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")
_CURRENCY = re.compile(r"[$€£¥₹]")
_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_GROUPED = re.compile(r"(?<![\w.,])[1-9]\d{0,2}(?:,\d{3})+(?!\d|,\d)")  # 1,500 but not 1,5 or 0,500
_COMMAS = "Write numbers with a decimal point and no commas, such as 1500.25."

_CONSTANTS = {"pi": math.pi, "e": math.e}
_OPERATORS: dict[type[ast.operator], Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}


def calculate(expression: str) -> str:
    if len(expression) > _LONGEST_EXPRESSION:
        raise InvalidInput(f"An expression may have {_LONGEST_EXPRESSION:,} characters at most.")
    source = _as_python(expression)
    try:
        tree = parse_expression(source)
        return _written(_value(tree.body, source))
    except InvalidInput:
        raise
    except (SyntaxError, RecursionError, MemoryError):
        advice = _COMMAS if "," in source else "Write numbers and operators, such as (2 + 3) * 4."
        raise InvalidInput(f"That cannot be read as arithmetic. {advice}") from None
    except ZeroDivisionError:
        raise InvalidInput("That divides by zero.") from None
    except OverflowError:
        raise InvalidInput("A number in that is too large or too small.") from None
    except (ValueError, TypeError) as error:
        raise InvalidInput(f"That has no value: {error}.") from None


def _as_python(expression: str) -> str:
    text = " ".join(expression.split()).removesuffix("=").strip()
    if len(set(_CURRENCY.findall(text))) > 1:
        raise InvalidInput("That mixes currencies. Convert them to one first.")
    text = _CURRENCY.sub(" ", text)
    for sign, python in _SIGNS.items():
        text = text.replace(sign, python)
    text = re.sub("[⁰¹²³⁴⁵⁶⁷⁸⁹⁻]+", lambda found: f"**({found[0].translate(_SUPERSCRIPTS)})", text)
    text = re.sub(r"\bmath\.", "", text)
    if re.search(r"(?<![\d.])0[xX]\d", text):
        raise InvalidInput("0x could begin a hexadecimal number or a product. Write * to multiply.")
    text = re.sub(r"(?<=[\d)%]) *[xX] *(?=[\d(.])", " * ", text)
    if strange := re.search(r"[^\w .,+\-*/%()\[\]]", text, re.ASCII):
        raise InvalidInput(f"The calculator does not know the sign {strange[0]!r}.")
    return _with_percentages(_without_separators(text)).strip()


def _without_separators(text: str) -> str:
    def joined(number: re.Match[str]) -> str:
        if _is_in_a_list(text[: number.start()]):
            raise InvalidInput(f"{number[0]} could be one number or several. {_COMMAS}")
        return number[0].replace(",", "")

    text = _GROUPED.sub(joined, text)
    if re.search(r"\d,\d{3}(?!\d)", text):
        raise InvalidInput(f"The commas in that could be read in two ways. {_COMMAS}")
    return text


def _is_in_a_list(before: str) -> bool:
    """Whether the innermost open bracket is one in which commas also separate values."""
    opened = []
    for bracket in re.finditer(r"(\w*) *\(|\[|[)\]]", before):
        if bracket[0] not in (")", "]"):
            opened.append(bracket[0] == "[" or bracket[1] in _OF_SEVERAL)
        elif opened:
            opened.pop()
    return bool(opened) and opened[-1]


def _with_percentages(text: str) -> str:
    """With a number after it, % is the remainder, as in 10 % 3. Otherwise it means hundredths."""
    if re.search(r"% *[-+][\d.(]|\d%( +[\d.(]|\()", text):
        raise InvalidInput("That % could be a percentage or a remainder. Write 15% as 0.15, or 10 % (-3).")
    text = re.sub(r"% *of\b", "% *", text)
    return re.sub(rf"({_NUMBER}) *%(?! *[\w.(])", r"percent(\1)", text)


def _value(node: ast.expr, source: str) -> Number:
    match node:
        case ast.Constant(value=int() as whole) if not isinstance(whole, bool):
            return Fraction(whole)
        case ast.Constant(value=float()):
            digits = source[node.col_offset : node.end_col_offset]
            if re.search(r"[eE][-+]?[\d_]{4}", digits):
                raise OverflowError
            return Fraction(digits)
        case ast.Name(id=name) if name in _CONSTANTS:
            return _CONSTANTS[name]
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return -_value(operand, source)
        case ast.UnaryOp(op=ast.UAdd(), operand=operand):
            return _value(operand, source)
        case ast.BinOp(left=left, op=ast.Pow(), right=right):
            return _power(_value(left, source), _value(right, source))
        case ast.BinOp(left=left, op=sign, right=right) if type(sign) in _OPERATORS:
            first = _value(left, source)
            # 1 + 5% is 1.05 on either reading.
            if isinstance(sign, ast.Add | ast.Sub) and _is_percentage(right) and first != 1:
                raise InvalidInput("Say what the percentage is of: write 200 + 10% as 200 * (1 + 10%).")
            return _as_number(_OPERATORS[type(sign)](first, _value(right, source)))
        case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]) if name in _FUNCTIONS:
            if len(arguments) == 1 and isinstance(arguments[0], ast.List | ast.Tuple):
                arguments = arguments[0].elts
            if len(arguments) > 1 and name not in _OF_SEVERAL:
                raise InvalidInput(f"{name} takes one number. {_COMMAS}")
            return _as_number(_FUNCTIONS[name](*(_value(one, source) for one in arguments)))
        case ast.Tuple() | ast.List():
            raise InvalidInput(f"That is a list, and not one expression. {_COMMAS}")
    known = ", ".join([*_FUNCTIONS, *_CONSTANTS])
    raise InvalidInput(f"{ast.unparse(node)} is not arithmetic. There are + - * / // % ^ and {known}.")


def _is_percentage(node: ast.expr) -> bool:
    if isinstance(node, ast.UnaryOp):
        return _is_percentage(node.operand)
    return isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id == "percent"


def _as_number(result: int | Number) -> Number:
    if isinstance(result, float):
        if not math.isfinite(result):
            raise OverflowError
        return result
    exact = Fraction(result)
    if _bits(exact) > _MOST_BITS:
        raise OverflowError
    return exact


def _bits(number: Fraction) -> int:
    return max(number.numerator.bit_length(), number.denominator.bit_length())


def _power(base: Number, exponent: Number) -> Number:
    is_whole = isinstance(exponent, Fraction) and exponent.denominator == 1
    if is_whole and isinstance(base, Fraction) and (_bits(base) - 1) * abs(int(exponent)) <= _MOST_BITS // 2:
        return base ** int(exponent)
    power = math.pow(base, exponent)
    if base and not power:
        raise OverflowError
    return power


def _round(number: Number, places: Number = Fraction(0)) -> Number:
    """Halves go away from zero, as on paper. Python's own would round 2.5 to 2."""
    if places != int(places):
        raise ValueError("round takes a whole number of places")
    scale = Fraction(_power(Fraction(10), Fraction(places)))
    size = math.floor(abs(Fraction(number)) * scale + Fraction(1, 2)) / scale
    return -size if number < 0 else size


def _factorial(number: Number) -> int:
    if number != int(number):
        raise ValueError("factorial takes a whole number")
    if number > _MOST_BITS:
        raise OverflowError
    return math.factorial(int(number))


def _written(number: Number) -> str:
    if isinstance(number, float):
        return f"{number:.{_SIGNIFICANT_DIGITS}g}"
    if number.denominator == 1:
        return str(number.numerator)
    whole_digits = len(str(abs(int(number))))
    decimals = Context(prec=max(_SIGNIFICANT_DIGITS, whole_digits + 6))
    return f"{decimals.divide(number.numerator, number.denominator):g}"


_OF_SEVERAL: dict[str, Callable[..., Any]] = {
    "log": math.log,
    "pow": _power,
    "round": _round,
    "min": lambda *numbers: min(numbers),
    "max": lambda *numbers: max(numbers),
    "sum": lambda *numbers: sum(numbers),
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "sqrt": math.sqrt,
    "exp": math.exp,
    "ln": math.log,
    "log2": math.log2,
    "log10": math.log10,
    "abs": abs,
    "floor": math.floor,
    "ceil": math.ceil,
    "factorial": _factorial,
    "percent": lambda number: number / 100,
    **_OF_SEVERAL,
}
