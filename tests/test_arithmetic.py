"""The calculator gives the right value or says what is unclear."""

import pytest

from workbench import InvalidInput
from workbench.agents.toolbox import calculator


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("2,750 * 4", "11000"),
        ("$1,234,567.50 - $0.50", "1234567"),
        ("(1,200 + 300) / 2 =", "750"),
        ("sqrt(10,000)", "100"),
        ("max(1, 500) + log(8,2)", "503"),
        ("sum([1, 2, 3])", "6"),
        ("2^3^2", "512"),
        ("-3²", "-9"),
        ("2^100", str(2**100)),
        ("6 × 7 ÷ 2 − 1", "20"),
        ("12 x 3", "36"),
        ("15% of 1,000", "150"),
        ("80 * 12.5%", "10"),
        ("200 * (1 + 10%)", "220"),
        ("17 % 5", "2"),
        ("17%5", "2"),
        ("0.1 + 0.2", "0.3"),
        ("1e16 + 1", "10000000000000001"),
        ("floor(1 / 49 * 49)", "1"),
        ("round(2.675, 2)", "2.68"),
        ("round(-2.5)", "-3"),
        ("2 / 3", "0.666666666666667"),
        ("3 +\n4", "7"),
    ],
)
def test_arithmetic_as_people_write_it(expression, value):
    assert calculator(expression) == value


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("1,5 * 2", "decimal point"),
        ("0,500 * 2", "decimal point"),
        ("1.500,25 + 1", "decimal point"),
        ("12,34,567 + 1", "decimal point"),
        ("(1, 2) * 3", "list"),
        ("sqrt(2,25)", "one number"),
        ("max(1,500, 2)", "one number or several"),
        ("200 + 10%", "percentage is of"),
        ("200 + -10%", "percentage is of"),
        ("15%(200)", "remainder"),
        ("10 % -3", "remainder"),
        ("$5 + €3", "currencies"),
        ("5 # 3", "sign"),
        ("6 & 3", "sign"),
        ("0x10", "hexadecimal"),
        ("1 500 * 2", "cannot be read"),
        ("3j * 2", "not arithmetic"),
        ("(-8)^(1/3)", "no value"),
        ("1 / 0", "zero"),
        ("9^9^9", "too large"),
        ("1e999999999", "too large"),
        ("factorial(10^9)", "too large"),
        ("round(1, 10^9)", "too large"),
        ("1+" * 600 + "1", "at most"),
        ("", "cannot be read"),
    ],
)
def test_what_has_no_single_value_is_refused_with_the_cause(expression, cause):
    with pytest.raises(InvalidInput, match=cause):
        calculator(expression)
