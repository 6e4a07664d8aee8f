"""Options and output that several commands share."""

import json
from collections.abc import Mapping
from typing import Annotated, Any

import typer

from workbench.core.errors import InvalidInput
from workbench.core.notices import notice

KnobOptions = Annotated[list[str] | None, typer.Option(metavar="NAME=VALUE", help="Set a knob.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def knob_values(pairs: list[str] | None) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for pair in pairs or ():
        name, equals, value = pair.partition("=")
        if not equals:
            raise InvalidInput(f"A knob is set as NAME=VALUE, such as max_tokens=64, and not as {pair!r}.")
        if values.get(name, value) != value:
            notice(f"The knob {name} is set twice. {value!r} is used, and {values[name]!r} is not.")
        values[name] = value
    return values


def print_figures(figures: Mapping[str, Any], as_json: bool) -> None:
    if as_json:
        print(json.dumps(figures, indent=2))
    else:
        for name, value in figures.items():
            print(f"{name:24} {_plain(value)}")


def _plain(value: object) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{name} {_plain(inner)}" for name, inner in value.items())
    return f"{value:.5g}" if isinstance(value, float) else str(value)
